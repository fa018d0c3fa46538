//! The history of an order, payment or intent, in the order in which it happened.

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    context::{Result, Tx, find},
    domain::{
        event::{Event, EventState},
        intent::{Intent, history::Outcome},
        order::{Basis, Order},
        payment::Payment,
        text::{count, sentence},
        time::{Millis, iso},
    },
    store,
};

#[derive(Serialize, ToSchema)]
#[schema(as = Moment)]
pub struct TimelineEntry {
    pub at: String,
    /// One of `order`, `event`, `decision`, `attempt`, `trouble` and `owner`.
    pub kind: &'static str,
    pub title: String,
    pub detail: String,
    #[serde(skip)]
    millis: Millis,
}

fn entry(millis: Millis, kind: &'static str, title: String, detail: String) -> TimelineEntry {
    TimelineEntry {
        at: iso(millis),
        kind,
        title,
        detail,
        millis,
    }
}

pub fn of_order(tx: &Tx, id: &str) -> Result<Vec<TimelineEntry>> {
    let order = find::order(tx, id)?;
    let payments = store::payments::of_order(tx.db, order.seq)?;
    of_parts(
        tx,
        &order,
        &payments,
        &store::intents::of_order(tx.db, order.seq)?,
    )
}

/// An order's story, as far as these payments and intents tell it.
pub fn of_parts(
    tx: &Tx,
    order: &Order,
    payments: &[Payment],
    intents: &[Intent],
) -> Result<Vec<TimelineEntry>> {
    let mut entries = Vec::new();
    if order.registered {
        entries.push(entry(
            order.created_at,
            "order",
            "Order registered".to_owned(),
            order.price.to_string(),
        ));
    }
    entries.extend(order.cancelled_at.map(|at| {
        entry(
            at,
            "order",
            "It was cancelled, or ran out unpaid".to_owned(),
            String::new(),
        )
    }));
    if let (Some(basis), Some(paid_at)) = (order.basis, order.paid_at) {
        let title = match basis {
            Basis::Free => "It was asked for, free of charge",
            Basis::Gift => "You gave it away",
            Basis::Offline => "You marked it paid",
            Basis::Import => "You imported it",
            Basis::Subscriber => "Its subscriber became active",
        };
        entries.push(entry(paid_at, "order", title.to_owned(), String::new()));
    }
    merge(tx, entries, payments, intents)
}

pub fn of_payment(tx: &Tx, id: &str) -> Result<Vec<TimelineEntry>> {
    let payment = find::payment(tx, id)?;
    let intents = store::intents::of_payment(tx.db, payment.seq)?;
    merge(tx, Vec::new(), &[payment], &intents)
}

pub fn of_intent(tx: &Tx, id: &str) -> Result<Vec<TimelineEntry>> {
    attempts(tx, &find::intent(tx, id)?)
}

fn merge(
    tx: &Tx,
    mut entries: Vec<TimelineEntry>,
    payments: &[Payment],
    intents: &[Intent],
) -> Result<Vec<TimelineEntry>> {
    for payment in payments {
        for event in store::events::of_payment(tx.db, payment)? {
            entries.extend(deliveries(&event));
        }
        let which = if payments.len() > 1 {
            format!("payment {}: ", payment.id)
        } else {
            String::new()
        };
        for line in store::payments::decisions(tx.db, payment.seq)? {
            let kind = if line.by_owner { "owner" } else { "decision" };
            entries.push(entry(
                line.at,
                kind,
                format!("Decided after {}", line.cause),
                format!("{which}{}", line.outcome),
            ));
        }
    }
    for intent in intents {
        entries.extend(attempts(tx, intent)?);
    }
    // The sort is stable, so what shares a millisecond stays as event, decision, attempt.
    entries.sort_by_key(|entry| entry.millis);
    Ok(entries)
}

fn deliveries(event: &Event) -> Vec<TimelineEntry> {
    let how = if event.deliveries == 0 {
        "found by polling"
    } else {
        "arrived"
    };
    let detail = match (&event.status.error, event.status.state) {
        (None, _) | (_, EventState::Done) => event.event_id.clone(),
        (Some(error), state) => format!("{} is {state}: {error}", event.event_id),
    };
    let mut entries = vec![entry(
        event.received_at,
        "event",
        format!("{} {how}", event.kind),
        detail,
    )];
    if event.deliveries > 1 {
        let detail = format!(
            "{}, which changed nothing",
            count(event.deliveries - 1, "duplicate")
        );
        entries.push(entry(
            event.delivered_at,
            "event",
            format!("{} came again", event.kind),
            detail,
        ));
    }
    entries
}

fn attempts(tx: &Tx, intent: &Intent) -> Result<Vec<TimelineEntry>> {
    let entries = store::intents::history(tx.db, intent.seq)?
        .into_iter()
        .map(|line| {
            let (kind, what) = match line.outcome {
                Outcome::Owner => ("owner", "your action"),
                Outcome::Uncertain => ("trouble", "may have got through"),
                Outcome::Unreachable | Outcome::Busy => ("trouble", "did not get through"),
                Outcome::Refused | Outcome::Configuration => ("trouble", line.outcome.into_str()),
                Outcome::Done | Outcome::Cancelled | Outcome::Armed => {
                    ("attempt", line.outcome.into_str())
                }
            };
            entry(
                line.at,
                kind,
                sentence(&format!(
                    "{}: {what}",
                    super::words::intent(tx.shop, intent)
                )),
                line.detail,
            )
        });
    Ok(entries.collect())
}
