//! What an event leaves out: a Checkout Session's line items, or the rest of a subscription.

use serde_json::Value;

use super::{
    Stripe,
    event::{Envelope, needs_lines, unusable},
    lists::List,
    objects::{self, EventInfo, Object, reference},
};
use crate::{
    domain::{
        failure::Failure,
        payment::facts::{Line, Status},
        subscription::News,
    },
    providers::{Content, KnownPayments, Lookups, api::from_json},
};

impl Lookups for Stripe {
    fn look_up(
        &self,
        subject: &str,
        bodies: &[Vec<u8>],
        known: &dyn KnownPayments,
    ) -> Result<Vec<Content>, Failure> {
        if subject.starts_with("sub_") {
            let invoice_in = |body: &Vec<u8>| from_json::<Envelope>(body).ok()?.paid_invoice();
            let (news, payment_ids) = super::subscription::read_by_invoice(
                self,
                subject,
                bodies.iter().filter_map(invoice_in).collect(),
                known,
            )?;
            let content = |body| {
                let announced_payment =
                    invoice_in(body).and_then(|invoice| payment_ids.get(&invoice.id).cloned());
                Content::Subscription(Box::new(News {
                    announced_payment,
                    ..news.clone()
                }))
            };
            return Ok(bodies.iter().map(content).collect());
        }
        // Events with one subject are about one session, so its lines are fetched once.
        let mut fetched = None;
        bodies
            .iter()
            .map(|body| complete_event(self, body, &mut fetched))
            .collect()
    }

    fn find_checkout(
        &self,
        id: &str,
        known: &dyn KnownPayments,
    ) -> Result<Option<Content>, Failure> {
        // A session is paid once any of it is captured. Only its PaymentIntent says how much.
        let path = format!("/v1/checkout/sessions/{id}?expand%5B%5D=payment_intent");
        let session: Object = self.api.get(&path)?;
        if session.id.as_deref() != Some(id)
            || objects::foreign(&session.metadata, None, &self.settings).is_some()
        {
            return Ok(None);
        }
        of_finished_session(self, session, known)
    }
}

/// None unless its buyer has finished it.
pub fn of_finished_session(
    stripe: &Stripe,
    session: Object,
    known: &dyn KnownPayments,
) -> Result<Option<Content>, Failure> {
    if !session.is_complete() {
        return Ok(None);
    }
    if let Some(id) = session.subscription() {
        return Ok(Some(Content::Subscription(Box::new(
            super::subscription::read(stripe, id, Vec::new(), known)?,
        ))));
    }
    let event = EventInfo {
        kind: "checkout.session.completed",
        at: known.now(),
        refunds_uncaptured: false,
    };
    let Content::Observation(mut observation) =
        complete_session(stripe, session, &event, &mut None)?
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
    Ok(Some(Content::Observation(observation)))
}

fn complete_event(
    stripe: &Stripe,
    body: &[u8],
    fetched: &mut Option<Vec<Line>>,
) -> Result<Content, Failure> {
    let envelope: Envelope = match from_json(body) {
        Ok(envelope) => envelope,
        Err(cause) => return Ok(unusable(&cause)),
    };
    match envelope.snapshot() {
        Ok((session, event)) => complete_session(stripe, session, &event, fetched),
        Err(cause) => Ok(unusable(&cause)),
    }
}

fn complete_session(
    stripe: &Stripe,
    session: Object,
    event: &EventInfo,
    fetched: &mut Option<Vec<Line>>,
) -> Result<Content, Failure> {
    if let Some(id) = session.subscription() {
        return Ok(Content::NeedsLookup(id.to_owned()));
    }
    let mut content = session
        .observe(event, &stripe.settings)
        .unwrap_or_else(|cause| unusable(&cause));
    if let Content::Observation(observation) = &mut content
        && needs_lines(stripe, &session, event)
    {
        if fetched.is_none() {
            *fetched = Some(line_items(
                stripe,
                session.id.as_deref().unwrap_or_default(),
            )?);
        }
        observation.facts.lines = fetched.clone().unwrap_or_default();
    }
    Ok(content)
}

pub fn line_items(stripe: &Stripe, session: &str) -> Result<Vec<Line>, Failure> {
    let items: Vec<Value> = List::new(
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
