//! Which effects a resend runs, and which earlier deliveries it replaces.

use super::{Intent, State};
use crate::domain::trigger::Trigger;

/// The emails to the buyer if there are any, or if the resend has an address. Otherwise all of `effects`.
pub fn choose_effects<E>(
    mut effects: Vec<E>,
    writes_to_buyer: impl Fn(&E) -> bool,
    has_address: bool,
) -> Vec<E> {
    if has_address || effects.iter().any(&writes_to_buyer) {
        effects.retain(writes_to_buyer);
    }
    effects
}

/// A resend takes the place of its effect's deliveries that have not finished, so that only one goes out.
pub fn replaces(effect: &str, earlier: &Intent) -> bool {
    let is_same_delivery = earlier.lane == effect && earlier.trigger() == Some(Trigger::OrderPaid);
    is_same_delivery && !earlier.state.is_finished() && earlier.state != State::Running
}

pub fn may_have_gone_out(delivery: &Intent) -> bool {
    let is_out = matches!(
        delivery.state,
        State::Running | State::Done | State::Unknown(_)
    ) || delivery.doubt_at.is_some();
    is_out && delivery.trigger() == Some(Trigger::OrderPaid)
}
