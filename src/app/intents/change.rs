//! Storing a change to an intent's state, with all that follows from it.

use super::queue;
use crate::{
    app::{goods::withholding, notices},
    context::{Error, Result, Tx, find},
    domain::{
        intent::{
            Doubt, Intent, State, Wait, history, ordering,
            transition::{Change, transition},
        },
        notice::{Notice, NoticeKind},
        text::sentence,
    },
    store,
    views::words,
};

/// Returns the intent as it then stands.
pub fn apply(tx: &Tx, intent: &Intent, change: Change) -> Result<Intent> {
    let next = match transition(intent, change, tx.now) {
        Ok(next) => next,
        Err(refusal) => {
            return Err(Error::Conflict(format!(
                "{} {refusal}",
                words::whose_intent(tx, intent)?
            )));
        }
    };
    if next == *intent || !store::intents::update(tx.db, &next, intent.state.status(), tx.now)? {
        return Ok(intent.clone());
    }
    if let Some((outcome, detail)) = history::line_for(change) {
        store::intents::add_history(tx.db, intent.seq, outcome, detail, tx.now)?;
    }
    // What is done is never sent again.
    if next.state == State::Done {
        store::intents::drop_payload(tx.db, intent.seq)?;
    }
    // Its order may have been revoked or restored during the attempt.
    if intent.state == State::Running
        && let Some(cancelled) = cancel_if_outdated(tx, &next)?
    {
        wake_next_in_line(tx, &cancelled)?;
        return Ok(cancelled);
    }
    tell_owner(tx, intent, &next)?;
    if intent.is_refund() {
        withholding::follow_refunds(tx, intent.order_seq)?;
    }
    if intent.state == State::Running
        || (ordering::blocks_later(intent) && !ordering::blocks_later(&next))
    {
        wake_next_in_line(tx, &next)?;
    }
    Ok(next)
}

/// Returns the intent if it was cancelled.
pub fn cancel_if_outdated(tx: &Tx, intent: &Intent) -> Result<Option<Intent>> {
    if ordering::is_cancelled_when_outdated(intent)
        && let Some(reason) = find::why_outdated(tx, intent)?
    {
        return Ok(Some(apply(tx, intent, Change::Cancel(reason))?));
    }
    Ok(None)
}

/// Makes due those of the intents that wait for this.
pub fn wake_waiting(tx: &Tx, intents: &[Intent], wait: Wait) -> Result<()> {
    for intent in intents
        .iter()
        .filter(|intent| intent.state == State::Waiting(wait))
    {
        apply(tx, intent, Change::Wake)?;
    }
    Ok(())
}

fn wake_next_in_line(tx: &Tx, changed: &Intent) -> Result<()> {
    if !ordering::is_sequenced(changed) {
        return Ok(());
    }
    let mut line = store::intents::siblings(tx.db, changed)?;
    if line.is_empty() {
        return Ok(());
    }
    line.insert(
        line.partition_point(|other| other.seq < changed.seq),
        changed.clone(),
    );
    if let Some(next) = ordering::next_in_line(&line) {
        apply(tx, next, Change::Wake)?;
    }
    Ok(())
}

fn tell_owner(tx: &Tx, before: &Intent, intent: &Intent) -> Result<()> {
    let (seq, lane) = (intent.seq, &intent.lane);
    if before.state == State::Waiting(Wait::Address) {
        notices::close(tx, NoticeKind::WaitingIntent, &seq.to_string())?;
    }
    match &intent.state {
        State::Waiting(Wait::Address) => {
            let message = sentence(&format!(
                "{} is waiting: the buyer gave no usable email address.",
                words::whose_intent(tx, intent)?
            ));
            let notice = Notice::new(NoticeKind::WaitingIntent, &seq.to_string(), message);
            notices::open(
                tx,
                &Notice {
                    order_seq: intent.order_seq,
                    ..notice
                },
            )
        }
        State::Waiting(Wait::Refund) => match find::order_at(tx, intent.order_seq)? {
            Some(order) => withholding::report(tx, &order),
            None => Ok(()),
        },
        State::Failed(failure) | State::Unknown(Doubt::Attempt(failure)) => {
            // The other side's words may quote the buyer, so they stay out of the log.
            let (status, kind) = (intent.state.status(), failure.kind);
            tx.db.log(log::Level::Warn, || {
                format!(
                    "{lane}: intent {seq} is {status} ({kind}); see `paidonce intents show {seq}`"
                )
            });
            queue::alert_of_failure(tx, intent)
        }
        _ => Ok(()),
    }
}
