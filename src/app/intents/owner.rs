//! The owner retries an intent, marks it done or cancels it; or pauses them all.

use super::change;
use crate::{
    app::{payments::refunds, restore::pools},
    context::{Error, Result, Tx, find},
    domain::intent::{
        CancelReason, Intent, State, Wait, history,
        lane::Streak,
        transition::{
            Change, IntentAction, holds_after_an_attempt, is_in_doubt_from_fresh_retry, transition,
        },
    },
    store,
    views::words,
};

/// With `seen_attempts`, nothing happens if the intent has been tried since, so a second click cannot repeat it.
pub fn act(tx: &Tx, id: &str, action: IntentAction, seen_attempts: Option<i64>) -> Result<Intent> {
    let intent = find::intent(tx, id)?;
    if is_stale(&intent, action, seen_attempts) {
        return Ok(intent);
    }
    if action == IntentAction::Retry
        && seen_attempts.is_none()
        && is_in_doubt_from_fresh_retry(&intent, tx.now)
    {
        let advice =
            "it may have happened, so check first; a further retry is taken after 10 seconds";
        return Err(Error::Conflict(format!(
            "{} has just been retried and is in doubt again: {advice}",
            words::whose_intent(tx, &intent)?
        )));
    }
    act_on(tx, &intent, action)
}

fn is_stale(intent: &Intent, action: IntentAction, seen_attempts: Option<i64>) -> bool {
    seen_attempts.is_some_and(|seen| seen != intent.attempts)
        && !holds_after_an_attempt(intent, action)
}

/// As `act`, for a person: what does not happen is an error.
pub fn act_as_seen(
    tx: &Tx,
    id: &str,
    action: IntentAction,
    seen_attempts: Option<i64>,
) -> Result<Intent> {
    let intent = find::intent(tx, id)?;
    let is_too_late = action == IntentAction::Retry && intent.state == State::Done;
    if is_stale(&intent, action, seen_attempts) || is_too_late {
        let now = words::intent_outcome(tx, &intent)?;
        return Err(Error::Conflict(format!(
            "Nothing was done, as it has changed since you looked. {now}"
        )));
    }
    act(tx, id, action, seen_attempts)
}

/// Why a retry must be refused. One of an intent that is in doubt is the owner's word that it did not happen.
fn obstacle_to(tx: &Tx, intent: &Intent, action: IntentAction) -> Result<Option<CancelReason>> {
    if action != IntentAction::Retry || matches!(intent.state, State::Done | State::Unknown(_)) {
        return Ok(None);
    }
    find::why_outdated(tx, intent)
}

pub fn allows(tx: &Tx, intent: &Intent, action: IntentAction) -> Result<bool> {
    Ok(transition(intent, Change::Owner(action), tx.now).is_ok()
        && obstacle_to(tx, intent, action)?.is_none())
}

pub fn act_on(tx: &Tx, intent: &Intent, action: IntentAction) -> Result<Intent> {
    if let Some(reason) = obstacle_to(tx, intent, action)? {
        let cause = history::why_cancelled(reason);
        return Err(Error::Conflict(format!(
            "{} cannot be retried: {cause}",
            words::whose_intent(tx, intent)?
        )));
    }
    if action == IntentAction::Retry && intent.state != State::Done {
        // The owner's word that the other side works again.
        store::lanes::set_streak(tx.db, &intent.lane, Streak::default())?;
    }

    let is_marked_done = action == IntentAction::Done && intent.state != State::Done;
    if is_marked_done {
        pools::on_marked_done(tx, intent)?;
        refunds::note_done_by_hand(tx, intent)?;
    }
    if action == IntentAction::Done && intent.state == State::Waiting(Wait::Owner) {
        super::tasks::announce_done(tx, intent)?;
    }
    let intent = change::apply(tx, intent, Change::Owner(action))?;

    // A delivery that did not happen, of an order that is now revoked, waits for that order to be paid again.
    Ok(change::cancel_if_outdated(tx, &intent)?.unwrap_or(intent))
}

/// Nothing runs until `restore::resume`.
pub fn pause(tx: &Tx) -> Result<()> {
    Ok(store::installation::set_paused(tx.db, true)?)
}
