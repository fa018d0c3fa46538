//! Events.

use serde::Serialize;
use utoipa::ToSchema;

use super::lists::{self, Listing, Page, Query};
use crate::{
    context::{Result, Tx, find},
    domain::{
        event::{Event, EventReason, EventState},
        time::iso,
    },
    store,
};

#[derive(Serialize, ToSchema)]
pub struct EventView {
    pub id: String,
    /// The provider's own.
    pub event_id: String,
    pub source: String,
    pub r#type: String,
    pub state: EventState,
    /// 0 if only polling has seen it.
    pub deliveries: i64,
    pub attempts: i64,
    pub category: Option<&'static str>,
    /// Why it is ignored, invalid or stuck.
    pub error: Option<String>,
    pub next_attempt_at: Option<String>,
    pub next_action: Option<&'static str>,
    pub payment: Option<String>,
    pub received_at: String,
}

pub fn view(tx: &Tx, event: &Event) -> Result<EventView> {
    let status = &event.status;
    Ok(EventView {
        id: event.seq.to_string(),
        event_id: event.event_id.clone(),
        source: tx.source_name(event.source)?.into_owned(),
        r#type: event.kind.clone(),
        state: status.state,
        deliveries: event.deliveries,
        attempts: status.attempts,
        category: status.reason.map(|reason| reason.into_str()),
        error: status.error.clone(),
        next_attempt_at: status.due_at.map(iso),
        next_action: next_action(tx, event),
        payment: find::payment_at(tx, status.payment_seq)?.map(|payment| payment.id),
        received_at: iso(event.received_at),
    })
}

fn next_action(tx: &Tx, event: &Event) -> Option<&'static str> {
    if event.status.needs_lookup() && tx.shop.source_by_id(event.source).is_none() {
        return Some("Put its source back in the configuration, or dismiss it.");
    }
    Some(match (event.status.state, event.status.reason) {
        (EventState::Pending, _) => "None: it is being looked up, and is tried again by itself.",
        (EventState::Failed, Some(EventReason::Refused)) => {
            "Fix the cause and retry it, or dismiss it."
        }
        (EventState::Failed, _) => {
            "Fix the cause. It recovers by itself once the provider answers."
        }
        (EventState::Invalid, _) => {
            "Look the payment up at the provider; `paidonce sync` reads it from there."
        }
        (_, Some(EventReason::Setting)) => {
            "If it should count, change the setting and reload the configuration."
        }
        _ => return None,
    })
}

pub fn get(tx: &Tx, id: &str) -> Result<EventView> {
    view(tx, &find::event(tx, id)?)
}

/// The body as it came, for as long as it is kept.
pub fn body(tx: &Tx, id: &str) -> Result<Option<String>> {
    let body = store::bodies::get(tx.db, find::event(tx, id)?.seq)?;
    Ok(body.map(String::from_utf8_lossy_owned))
}

pub fn list(tx: &Tx, query: &Query) -> Result<Page<EventView>> {
    lists::page(tx, Listing::Events, query, store::events::get, view)
}
