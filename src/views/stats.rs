//! The shop's totals.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::VariantNames;
use utoipa::ToSchema;

use super::attention;
use crate::{
    context::{Result, Tx},
    domain::{
        event::EventState, intent::IntentStatus, order::OrderState, payment::PaymentState,
        time::SECOND,
    },
    store::{self, installation::Pause},
};

type Counts = BTreeMap<&'static str, i64>;

#[derive(Serialize, ToSchema)]
pub struct Stats {
    pub deliveries: i64,
    pub events: i64,
    pub event_states: Counts,
    pub orders: Counts,
    pub payments: Counts,
    pub intents: Counts,
    pub payments_in_review: i64,
    pub notices: i64,
    /// Of the pending intents, those that are yours to do by hand.
    pub to_do: i64,
    pub paused: bool,
    /// The database is an older copy, and the owner has not yet resumed.
    pub restored: bool,
    /// Some orders wait because another copy of the database may have delivered them.
    pub in_doubt: bool,
    pub writes_failing: bool,
    pub oldest_pending_event_seconds: Option<i64>,
    pub oldest_pending_intent_seconds: Option<i64>,
}

pub fn get(tx: &Tx) -> Result<Stats> {
    let counts = store::totals::counts(tx.db)?;
    let total = |name: &str| counts.get(name).copied().unwrap_or(0);
    let by_state = |table: &str, states: &[&'static str]| -> Counts {
        states
            .iter()
            .map(|state| (*state, total(&format!("{table}.{state}"))))
            .collect()
    };
    let event_states = by_state("events", EventState::VARIANTS);
    let pause = store::installation::pause(tx.db)?;
    let age = |at: i64| (tx.now - at).max(0) / SECOND;
    Ok(Stats {
        deliveries: total("deliveries"),
        events: event_states.values().sum(),
        event_states,
        orders: by_state("orders", OrderState::VARIANTS),
        payments: by_state("payments", PaymentState::VARIANTS),
        intents: by_state("intents", IntentStatus::VARIANTS),
        payments_in_review: store::payments::count_in_review(tx.db)?,
        notices: attention::count_notices(tx)?,
        to_do: store::intents::count_to_do(tx.db)?,
        paused: pause != Pause::No,
        restored: pause == Pause::Restored,
        in_doubt: attention::gap_needs_answer(tx)?,
        writes_failing: tx.shop.health.fault().is_some(),
        oldest_pending_event_seconds: store::events::oldest_pending_since(tx.db)?.map(age),
        oldest_pending_intent_seconds: store::intents::oldest_pending_since(tx.db)?.map(age),
    })
}
