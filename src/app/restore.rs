//! A database that turns out to be an older copy: putting its work in doubt, and the owner's answer.

use super::{
    goods::keys,
    history::Cause,
    intents::{change, owner},
    payments::apply,
};
use crate::{
    context::{Result, Tx, find},
    domain::{
        intent::{
            Doubt, Intent, IntentStatus, State,
            transition::{Change, IntentAction, transition},
        },
        notice::NoticeKind,
        payment::{Payment, Review},
        restore::AfterRestore,
        time::Millis,
        trigger::Trigger,
    },
    store::{self, Db},
};

/// This copy does not know what was delivered after it was made, so nothing unfinished may go out unasked.
pub fn quarantine(db: &Db, marker_progress: i64, now: Millis) -> store::Result<()> {
    store::installation::record_restore(db, marker_progress, now)?;
    store::keys::freeze_pools(db)?;
    for status in [
        IntentStatus::Pending,
        IntentStatus::Running,
        IntentStatus::Failed,
        IntentStatus::Cancelled,
    ] {
        for seq in store::intents::seqs_with_status(db, status)? {
            if let Some(intent) = store::intents::get(db, seq)?
                && let Ok(doubted) = transition(&intent, Change::Doubt, now)
            {
                store::intents::update(db, &doubted, status, now)?;
                store::notices::close(db, NoticeKind::WaitingIntent, &seq.to_string(), now)?;
            }
        }
    }
    db.log(log::Level::Warn, || {
        "the database is an older copy, so effects are paused; see `paidonce resume --help`"
            .to_owned()
    });
    Ok(())
}

/// Ends a pause. Returns how many payments and intents the `answer` settled.
pub fn resume(tx: &Tx, answer: Option<AfterRestore>) -> Result<usize> {
    let mut settled = 0;
    if let Some(answer) = answer {
        settled += settle_payments(tx, answer)?;
        settled += settle_intents(tx, answer)?;
    }
    store::installation::set_paused(tx.db, false)?;
    Ok(settled)
}

fn settle_payments(tx: &Tx, answer: AfterRestore) -> Result<usize> {
    let mut settled = 0;
    for seq in store::payments::seqs_held_for(tx.db, Review::AfterRestore)? {
        // Settling one payment can settle another of the same order.
        if let Some(payment) = store::payments::get(tx.db, seq)?
            && payment.review == Some(Review::AfterRestore)
        {
            settle_payment(tx, payment, answer)?;
            settled += 1;
        }
    }
    Ok(settled)
}

/// It passed every check but the restore's, so it now counts as having passed.
fn settle_payment(tx: &Tx, stored: Payment, answer: AfterRestore) -> Result<()> {
    let order = find::order_at(tx, stored.order_seq)?;
    let mut payment = stored.clone();
    payment.assessment.passed = true;
    apply::redecide(tx, payment, stored, Cause::Owner("you settled the restore"))?;

    if let Some(order) = order
        && order.paid_at.is_none()
        && answer == AfterRestore::Delivered
    {
        keys::write_off(tx, &order)?;
        for intent in store::intents::of_order(tx.db, order.seq)? {
            if intent.trigger() == Some(Trigger::OrderPaid)
                && intent.state.status() == IntentStatus::Pending
            {
                owner::act_on(tx, &intent, IntentAction::Done)?;
            }
        }
    }
    Ok(())
}

fn settle_intents(tx: &Tx, answer: AfterRestore) -> Result<usize> {
    let mut settled = 0;
    for seq in store::intents::seqs_with_status(tx.db, IntentStatus::Unknown)? {
        if let Some(intent) = store::intents::get(tx.db, seq)?
            && intent.state == State::Unknown(Doubt::OlderCopy)
        {
            settle_intent(tx, &intent, answer)?;
            settled += 1;
        }
    }
    Ok(settled)
}

fn settle_intent(tx: &Tx, intent: &Intent, answer: AfterRestore) -> Result<Intent> {
    // A refund looks for itself at the provider, so it need not be guessed at.
    if answer == AfterRestore::Delivered && !intent.is_refund() {
        return owner::act_on(tx, intent, IntentAction::Done);
    }
    match change::outdated(tx, intent)? {
        Some(reason) => change::apply(tx, intent, Change::Cancel(reason)),
        None => owner::act_on(tx, intent, IntentAction::Retry),
    }
}
