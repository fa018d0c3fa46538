//! Calls to Stripe's API: line items, a subscription's first payment, missed events and refunds.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{
    Stripe,
    currency::Unit,
    event::{Envelope, USED_TYPES, unusable},
    objects::{Moment, Object, TOKEN_KEY, reference},
};
use crate::{
    domain::{
        facts::{Line, Observation},
        retry::Failure,
        states::Category,
        time::{Millis, SECOND, from_seconds},
    },
    outbound::{Builder, Method},
    providers::{Catch, Meaning, Memory, RefundOrder, api::from_json},
};

#[derive(Deserialize)]
struct Page {
    data: Vec<Box<RawValue>>,
    #[serde(default)]
    has_more: bool,
}

pub fn odd(cause: &str) -> Failure {
    Failure::new(Category::Unreachable, format!("Stripe gave an odd answer: {cause}"))
}

pub fn form<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

impl Stripe {
    /// `path` ends where a query parameter can be added.
    fn each_page(
        &self,
        path: &str,
        mut visit: impl FnMut(&[Box<RawValue>]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut after = String::new();
        loop {
            let page: Page = self.api.get(&format!("{path}limit=100{after}"))?;
            visit(&page.data)?;
            if !page.has_more {
                return Ok(());
            }
            let last: Value =
                page.data.last().and_then(|item| from_json(item.get().as_bytes()).ok()).unwrap_or_default();
            let next = reference(&last).map(|id| format!("&starting_after={id}")).filter(|next| *next != after);
            after = next.ok_or_else(|| odd("a list that does not move on"))?;
        }
    }

    pub(super) fn list(&self, path: &str) -> Result<Vec<Value>, Failure> {
        let mut items = Vec::new();
        self.each_page(path, |page| {
            for item in page {
                items.push(from_json(item.get().as_bytes()).map_err(|cause| odd(&cause))?);
            }
            Ok(())
        })?;
        Ok(items)
    }

    pub(super) fn post<T: DeserializeOwned>(&self, request: Builder, form: &str) -> Result<T, Failure> {
        let reply = self.api.write_reply(request, "application/x-www-form-urlencoded", form)?;
        self.api.parse(&reply).map_err(|failure| {
            match (reply.header("stripe-should-retry"), reply.status, failure.category) {
                (Some("true"), _, Category::Refused) | (None, 409, _) => {
                    Failure { category: Category::Busy, ..failure }
                }
                (Some("false"), _, Category::Busy) => Failure { category: Category::Refused, ..failure },
                _ => failure,
            }
        })
    }

    fn line_items(&self, session: &str) -> Result<Vec<Line>, Failure> {
        let line = |item: &Value| Line {
            code: reference(&item["price"]).unwrap_or_default().to_owned(),
            quantity: item["quantity"].as_i64().filter(|quantity| *quantity > 0),
        };
        Ok(self.list(&format!("/v1/checkout/sessions/{session}/line_items?"))?.iter().map(line).collect())
    }

    /// Null for an invoice that was paid some other way, such as from the customer's credit.
    fn intent_of_invoice(&self, invoice: &str) -> Result<Value, Failure> {
        let payments = self.list(&format!("/v1/invoice_payments?invoice={invoice}&"))?;
        let best = payments.iter().filter(|payment| reference(&payment["payment"]["payment_intent"]).is_some());
        let best = best.max_by_key(|payment| (payment["status"] == "paid", payment["is_default"] == true));
        Ok(best.map(|payment| payment["payment"]["payment_intent"].clone()).unwrap_or_default())
    }
}

/// The events share a subject and so a session, whose lines and PaymentIntent are fetched once.
pub fn complete_sessions(stripe: &Stripe, bodies: &[Vec<u8>], memory: &dyn Memory) -> Result<Vec<Meaning>, Failure> {
    let (mut lines, mut intent) = (None, None);
    let complete = |body: &Vec<u8>| {
        let event = from_json::<Envelope>(body);
        let (mut session, moment) = match event.as_ref().map_err(String::clone).and_then(Envelope::snapshot) {
            Ok(snapshot) => snapshot,
            Err(cause) => return Ok(unusable(&cause)),
        };
        let session_id = session.id.clone().unwrap_or_default();
        // A session taken as a payment of its own, while there was no key, must not become a second one.
        if stripe.wants_invoice(&session) && memory.facts(&session_id)?.is_none() {
            if intent.is_none() {
                intent = Some(stripe.intent_of_invoice(session.subscription_invoice().unwrap_or_default())?);
            }
            session.payment_intent = intent.clone().unwrap_or_default();
        }
        let mut meaning = session.observe(&moment, &stripe.settings).unwrap_or_else(|cause| unusable(&cause));
        if let Meaning::Observed(observation) = &mut meaning
            && stripe.wants_lines(&session, &moment)
        {
            if lines.is_none() {
                lines = Some(stripe.line_items(&session_id)?);
            }
            observation.facts.lines = lines.clone().unwrap_or_default();
        }
        Ok(meaning)
    };
    bodies.iter().map(complete).collect()
}

/// Newest first, so that a refund is known before the sale that it undoes.
pub fn poll(stripe: &Stripe, from: Millis, catch: &mut dyn Catch) -> Result<(), Failure> {
    let from = (from / SECOND).to_string();
    let query = form(USED_TYPES.iter().map(|kind| ("types[]", *kind)).chain([("created[gte]", from.as_str())]));
    stripe.each_page(&format!("/v1/events?{query}&"), |page| {
        catch.events(page.iter().map(|event| event.get().into()).collect())
    })
}

fn observe_refund(stripe: &Stripe, refund: &Value, order: &RefundOrder) -> Result<Observation, String> {
    let at = from_seconds(refund["created"].as_i64().unwrap_or_default());
    let refund = Object::deserialize(refund).map_err(|_| "a refund that cannot be read")?;
    let moment = Moment { kind: "refund.created", at, refunds_uncaptured: false };
    let facts = refund.refund(&moment, &Unit::of(&order.money.currency, &stripe.settings)?)?;
    Ok(Observation { payment_id: order.payment_id.to_owned(), facts, is_whole: false, occurred: None })
}

pub fn find_refund(stripe: &Stripe, order: &RefundOrder) -> Result<Option<Observation>, Failure> {
    let refunds = stripe.list(&format!("/v1/refunds?payment_intent={}&", order.payment_id))?;
    let ours = refunds.iter().find(|refund| refund["metadata"][TOKEN_KEY] == order.token);
    ours.map(|refund| observe_refund(stripe, refund, order).map_err(|cause| odd(&cause))).transpose()
}

pub fn make_refund(stripe: &Stripe, order: &RefundOrder) -> Result<Observation, Failure> {
    let minor = Unit::of(&order.money.currency, &stripe.settings).ok().and_then(|unit| unit.minor(order.money.amount));
    let minor =
        minor.ok_or_else(|| Failure::new(Category::Refused, format!("Stripe cannot refund {}", order.money)))?;
    let (amount, token_field) = (minor.to_string(), format!("metadata[{TOKEN_KEY}]"));
    let fields = [("payment_intent", order.payment_id), ("amount", &amount), (&token_field, order.token)];
    let request = stripe.api.request(Method::POST, "/v1/refunds")?.header("idempotency-key", order.token);
    let refund = stripe.post(request, &form(fields))?;
    observe_refund(stripe, &refund, order).map_err(|cause| Failure { category: Category::Uncertain, ..odd(&cause) })
}
