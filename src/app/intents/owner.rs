//! The owner retries an intent, marks it done or cancels it; or pauses them all.

use super::change;
use crate::{
    context::{App, Error, Result, Tx, find},
    domain::intent::{
        Intent, IntentStatus, State,
        transition::{Change, IntentAction, is_in_doubt_from_fresh_retry},
    },
    store,
};

const BATCH: usize = 500;

/// With `seen_attempts`, nothing happens if the intent has been tried since, so a second click cannot repeat it.
pub fn act(tx: &Tx, id: &str, action: IntentAction, seen_attempts: Option<i64>) -> Result<Intent> {
    let intent = find::intent(tx, id)?;
    if seen_attempts.is_some_and(|seen| seen != intent.attempts) {
        return Ok(intent);
    }
    if action == IntentAction::Retry
        && seen_attempts.is_none()
        && is_in_doubt_from_fresh_retry(&intent, tx.now)
    {
        let advice =
            "it may have happened, so check first; a further retry is taken after 10 seconds";
        return Err(Error::Conflict(format!(
            "intent {id} has just been retried and is in doubt again: {advice}"
        )));
    }
    act_on(tx, &intent, action)
}

pub fn act_on(tx: &Tx, intent: &Intent, action: IntentAction) -> Result<Intent> {
    if action == IntentAction::Retry
        && intent.state != State::Done
        && change::outdated(tx, intent)?.is_some()
    {
        let cause = "its order has since been revoked or reinstated";
        return Err(Error::Conflict(format!(
            "intent {} cannot be retried: {cause}",
            intent.seq
        )));
    }
    change::apply(tx, intent, Change::Owner(action))
}

/// Retries every `failed` intent, and returns how many. Each `unknown` one needs the owner's own decision.
pub fn retry_all_failed(app: &App) -> Result<usize> {
    let failed = app.read(|tx| {
        Ok(store::intents::seqs_with_status(
            tx.db,
            IntentStatus::Failed,
        )?)
    })?;
    for batch in failed.chunks(BATCH).map(<[i64]>::to_vec) {
        app.write(move |tx| {
            for seq in batch {
                if let Some(intent) = store::intents::get(tx.db, seq)?
                    && intent.state.status() == IntentStatus::Failed
                {
                    act_on(tx, &intent, IntentAction::Retry)?;
                }
            }
            Ok(())
        })?;
    }
    Ok(failed.len())
}

/// Nothing runs until `restore::resume`.
pub fn pause(tx: &Tx) -> Result<()> {
    Ok(store::installation::set_paused(tx.db, true)?)
}
