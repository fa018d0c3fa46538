//! What a Checkout Session's event leaves out: its line items, and a subscription's first payment.

use serde_json::Value;

use super::{
    Stripe,
    event::{Envelope, needs_invoice, needs_lines, unusable},
    lists::List,
    objects::{self, EventInfo, Object, reference},
};
use crate::{
    domain::{
        failure::Failure,
        payment::facts::{Line, Observation, Status},
    },
    providers::{Content, KnownPayments, Lookups, api::from_json},
};

/// Events with one subject are about one session, so each of these is fetched once.
#[derive(Default)]
struct Fetched {
    lines: Option<Vec<Line>>,
    payment_intent: Option<Value>,
}

impl Lookups for Stripe {
    fn look_up(
        &self,
        _subject: &str,
        bodies: &[Vec<u8>],
        known: &dyn KnownPayments,
    ) -> Result<Vec<Content>, Failure> {
        let mut fetched = Fetched::default();
        bodies
            .iter()
            .map(|body| complete_event(self, body, &mut fetched, known))
            .collect()
    }

    fn find_checkout(
        &self,
        id: &str,
        known: &dyn KnownPayments,
    ) -> Result<Option<Observation>, Failure> {
        let session: Object = self.api.get(&format!("/v1/checkout/sessions/{id}"))?;
        if !session.is_complete()
            || session.id.as_deref() != Some(id)
            || objects::foreign(&session.metadata, None, &self.settings).is_some()
        {
            return Ok(None);
        }
        let event = EventInfo {
            kind: "checkout.session.completed",
            at: known.now(),
            refunds_uncaptured: false,
        };
        let Content::Observation(mut observation) =
            complete_session(self, session, &event, &mut Fetched::default(), known)?
        else {
            return Ok(None);
        };
        // A session does not say when it was paid. Its event will.
        observation.facts.paid_at = None;
        observation.occurred = None;
        if observation.facts.status() != Status::Settled {
            // Any event that tells of its progress knows better.
            observation.facts.progress.0 = 0;
        }
        Ok(Some(*observation))
    }
}

fn complete_event(
    stripe: &Stripe,
    body: &[u8],
    fetched: &mut Fetched,
    known: &dyn KnownPayments,
) -> Result<Content, Failure> {
    let envelope: Envelope = match from_json(body) {
        Ok(envelope) => envelope,
        Err(cause) => return Ok(unusable(&cause)),
    };
    match envelope.snapshot() {
        Ok((session, event)) => complete_session(stripe, session, &event, fetched, known),
        Err(cause) => Ok(unusable(&cause)),
    }
}

fn complete_session(
    stripe: &Stripe,
    mut session: Object,
    event: &EventInfo,
    fetched: &mut Fetched,
    known: &dyn KnownPayments,
) -> Result<Content, Failure> {
    let session_id = session.id.clone().unwrap_or_default();
    // With no API key, the session was stored as a payment of its own. It must not become a second one now.
    if needs_invoice(stripe, &session) && known.facts(&session_id)?.is_none() {
        if fetched.payment_intent.is_none() {
            let invoice = session.subscription_invoice().unwrap_or_default();
            fetched.payment_intent = Some(payment_intent_of_invoice(stripe, invoice)?);
        }
        session.payment_intent = fetched.payment_intent.clone().unwrap_or_default();
    }
    let mut content = session
        .observe(event, &stripe.settings)
        .unwrap_or_else(|cause| unusable(&cause));
    if let Content::Observation(observation) = &mut content
        && needs_lines(stripe, &session, event)
    {
        if fetched.lines.is_none() {
            fetched.lines = Some(line_items(stripe, &session_id)?);
        }
        observation.facts.lines = fetched.lines.clone().unwrap_or_default();
    }
    Ok(content)
}

fn line_items(stripe: &Stripe, session: &str) -> Result<Vec<Line>, Failure> {
    let items = List::new(
        &stripe.api,
        format!("/v1/checkout/sessions/{session}/line_items?"),
    )
    .all()?;
    let line = |item: &Value| Line {
        code: reference(&item["price"]).unwrap_or_default().to_owned(),
        quantity: item["quantity"].as_i64().filter(|quantity| *quantity > 0),
    };
    Ok(items.iter().map(line).collect())
}

/// Null for an invoice that was paid some other way, such as from the customer's credit.
fn payment_intent_of_invoice(stripe: &Stripe, invoice: &str) -> Result<Value, Failure> {
    let payments = List::new(
        &stripe.api,
        format!("/v1/invoice_payments?invoice={invoice}&"),
    )
    .all()?;
    let with_intent = payments
        .iter()
        .filter(|payment| reference(&payment["payment"]["payment_intent"]).is_some());
    let best = with_intent
        .max_by_key(|payment| (payment["status"] == "paid", payment["is_default"] == true));
    Ok(best
        .map(|payment| payment["payment"]["payment_intent"].clone())
        .unwrap_or_default())
}
