//! Which effects are left believing that an order's access is gone, after it has come back.

use std::collections::BTreeSet;

use super::{Intent, State};
use crate::domain::trigger::Trigger;

/// The lanes that may have heard that access was gone, and will not hear that it is back. `intents` are the order's.
///
/// `only_grants` is true of a lane that never hears of lost access. On `order.restored`, such a lane is taken
/// to undo what the others did.
pub fn uninformed(intents: &[Intent], only_grants: impl Fn(&str) -> bool) -> BTreeSet<&str> {
    let undoes = |grant: &Intent, loss: &Intent| {
        let is_for_all =
            grant.trigger() == Some(Trigger::OrderRestored) && only_grants(&grant.lane);
        (grant.lane == loss.lane || is_for_all) && gives_access_after(grant, loss)
    };
    intents
        .iter()
        .filter(|loss| may_have_told_of_loss(loss))
        .filter(|loss| !intents.iter().any(|grant| undoes(grant, loss)))
        .map(|loss| loss.lane.as_str())
        .collect()
}

fn is_called_off(intent: &Intent) -> bool {
    matches!(intent.state, State::Cancelled(_))
}

fn may_have_told_of_loss(intent: &Intent) -> bool {
    let surely_did_not = is_called_off(intent) && intent.doubt_at.is_none();
    intent.trigger().is_some_and(Trigger::ends_access) && !surely_did_not
}

fn gives_access_after(grant: &Intent, loss: &Intent) -> bool {
    // One that is armed again is news only if no earlier attempt can have got through.
    let is_still_to_come = matches!(grant.state, State::Due { .. }) && grant.doubt_at.is_none();
    grant.trigger().is_some_and(Trigger::grants_access)
        && !is_called_off(grant)
        && (grant.seq > loss.seq || is_still_to_come)
}
