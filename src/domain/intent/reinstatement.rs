//! Which effect is left believing that a reinstated order is still revoked.

use super::{Intent, State};
use crate::domain::trigger::Trigger;

/// The revocation that may have reached an effect which will not hear that it is over.
///
/// `listeners` are the effects on `order.restored`, each with its triggers. `rearmed` are those whose cancelled
/// delivery goes out after all.
pub fn uninformed<'i>(
    intents: &'i [Intent],
    listeners: &[(&str, &[Trigger])],
    rearmed: &[String],
) -> Option<&'i Intent> {
    // An effect on `order.restored` alone is taken to undo what the effects on `order.revoked` did.
    if listeners
        .iter()
        .any(|(_, on)| !on.contains(&Trigger::OrderRevoked))
    {
        return None;
    }
    let will_hear =
        |lane: &String| rearmed.contains(lane) || listeners.iter().any(|(name, _)| name == lane);
    intents
        .iter()
        .find(|intent| may_have_told_of_revocation(intent) && !will_hear(&intent.lane))
}

fn may_have_told_of_revocation(intent: &Intent) -> bool {
    let surely_did_not = matches!(intent.state, State::Cancelled(_)) && intent.doubt_at.is_none();
    intent.trigger() == Some(Trigger::OrderRevoked) && !surely_did_not
}
