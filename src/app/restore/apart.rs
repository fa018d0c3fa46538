//! Keeping the intents that a restore put in doubt apart from the answer for a later stop or move.

use super::doubt;
use crate::{
    app::intents::change,
    context::{Result, Tx},
    domain::{
        failure::{Failure, FailureKind},
        intent::{
            Doubt, Intent, IntentStatus, State,
            transition::{Change, transition},
        },
        restore::{CopyDoubt, Sign},
        time::Millis,
    },
    store::{self, Db},
};

const REPLACED: &str = "a database that was since replaced may have sent it";

/// For an intent that is in doubt from its start. A restore can bring one in long after its answer.
pub fn single_out_if_from_restore(tx: &Tx, intent: &Intent) -> Result<()> {
    if intent.state == State::Unknown(Doubt::OlderCopy)
        && !intent.is_alert()
        && store::installation::is_restore_set_apart(tx.db)?
        && !is_only_from_a_gap(tx, intent)?
    {
        let why = Failure::new(FailureKind::Uncertain, REPLACED);
        change::apply(tx, intent, Change::SingleOut(&why))?;
    }
    Ok(())
}

fn is_only_from_a_gap(tx: &Tx, intent: &Intent) -> Result<bool> {
    let payments = store::payments::that_count(tx.db, intent.order_seq.unwrap_or_default())?;
    let marks: Vec<CopyDoubt> = payments
        .iter()
        .flat_map(|payment| {
            [
                payment.assessment.doubt,
                payment.assessment.was_awaited_in_copy,
            ]
        })
        .collect();
    if marks.contains(&CopyDoubt::Files) || doubt::is_catching_up(tx, Sign::Files)? {
        return Ok(false);
    }
    Ok(marks.contains(&CopyDoubt::Gap) || doubt::is_gap_open(tx)?)
}

pub(super) fn single_out_what_a_restore_left(db: &Db, now: Millis) -> store::Result<()> {
    // That gap has singled them out, and those in doubt now are its own.
    if store::installation::has_unanswered_gap(db)? {
        return Ok(());
    }
    let unknown = store::intents::seqs_with_status(db, IntentStatus::Unknown)?;
    single_out(db, unknown, REPLACED, now)
}

/// Those of the intents that the owner's one answer would cover must each be settled by themselves.
/// A refund needs no such care, as its provider is asked first.
pub(super) fn single_out(db: &Db, seqs: Vec<i64>, why: &str, now: Millis) -> store::Result<()> {
    let why = Failure::new(FailureKind::Uncertain, why);
    for seq in seqs {
        if let Some(intent) = store::intents::get(db, seq)?
            && intent.state == State::Unknown(Doubt::OlderCopy)
            && !intent.is_refund()
            && let Ok(singled_out) = transition(&intent, Change::SingleOut(&why), now)
        {
            store::intents::update(db, &singled_out, IntentStatus::Unknown, now)?;
            store::intents::add_history(db, seq, why.kind.into(), &why.message, now)?;
        }
    }
    Ok(())
}
