//! The story of an order, payment or intent, in the order in which it happened.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Result, Service, Tx};
use crate::{
    domain::{
        order::Order,
        payment::Payment,
        states::{Category, EventState},
        text::count,
        time::{Millis, iso},
    },
    store::Intent,
};

#[derive(Serialize, ToSchema)]
pub struct Moment {
    pub at: String,
    /// One of `order`, `event`, `decision`, `attempt`, `trouble` and `owner`.
    pub kind: &'static str,
    pub title: String,
    pub detail: String,
    #[serde(skip)]
    millis: Millis,
}

fn moment(millis: Millis, kind: &'static str, title: String, detail: String) -> Moment {
    Moment { at: iso(millis), kind, title, detail, millis }
}

impl Service {
    pub fn order_timeline(&self, id: &str) -> Result<Vec<Moment>> {
        self.read(|tx| {
            let order = tx.find_order(id)?;
            tx.timeline(Some(&order), &tx.db.payments_of_order(order.seq)?)
        })
    }

    pub fn payment_timeline(&self, id: &str) -> Result<Vec<Moment>> {
        self.read(|tx| tx.timeline(None, &[tx.find_payment(id)?]))
    }

    pub fn intent_timeline(&self, id: &str) -> Result<Vec<Moment>> {
        self.read(|tx| tx.attempts(&tx.find_intent(id)?))
    }
}

impl Tx<'_> {
    fn timeline(&self, order: Option<&Order>, payments: &[Payment]) -> Result<Vec<Moment>> {
        let registered = order.filter(|order| order.registered);
        let mut moments = Vec::from_iter(
            registered
                .map(|order| moment(order.created_at, "order", "Order registered".into(), order.price.to_string())),
        );
        for payment in payments {
            for event in self.db.events_of_payment(payment.seq, &payment.id)? {
                let title =
                    format!("{} {}", event.kind, if event.deliveries == 0 { "found by polling" } else { "arrived" });
                let trouble = event.status.error.filter(|_| event.status.state != EventState::Done);
                let trouble = trouble.map(|error| format!(" is {}: {error}", event.status.state)).unwrap_or_default();
                moments.push(moment(event.received_at, "event", title, format!("{}{trouble}", event.event_id)));
                if event.deliveries > 1 {
                    let title = format!("{} came again", event.kind);
                    moments.push(moment(
                        event.delivered_at,
                        "event",
                        title,
                        format!("{}, which changed nothing", count(event.deliveries - 1, "duplicate")),
                    ));
                }
            }
            let which = if payments.len() > 1 { format!("payment {}: ", payment.id) } else { String::new() };
            for step in self.db.decisions(payment.seq)? {
                let kind = if step.what.starts_with("you") { "owner" } else { "decision" };
                moments.push(moment(
                    step.at,
                    kind,
                    format!("Decided after {}", step.what),
                    format!("{which}{}", step.detail),
                ));
            }
        }
        for intent in self.intents_around(order, payments)? {
            moments.extend(self.attempts(&intent)?);
        }
        // The sort is stable, so what shares a millisecond stays as event, decision, attempt.
        moments.sort_by_key(|moment| moment.millis);
        Ok(moments)
    }

    fn attempts(&self, intent: &Intent) -> Result<Vec<Moment>> {
        let moments = self.db.attempts(intent.seq)?.into_iter().map(|step| {
            let (kind, what) = match step.what.parse() {
                Ok(Category::Owner) => ("owner", "your action"),
                Ok(Category::Uncertain) => ("trouble", "may have got through"),
                Ok(Category::Unreachable | Category::Busy) => ("trouble", "did not get through"),
                Ok(_) => ("trouble", step.what.as_str()),
                _ => ("attempt", step.what.as_str()),
            };
            moment(step.at, kind, format!("Effect {}: {what}", intent.effect), step.detail)
        });
        Ok(moments.collect())
    }
}
