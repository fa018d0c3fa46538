//! The owner's one answer for all that is in doubt.

use super::{clear, doubt, lost_word, pools};
use crate::{
    app::{
        goods::{entitlements, terms, withholding},
        history::Cause,
        intents::{change, owner},
        payments::{apply, review},
        subscriptions::plan,
    },
    context::{Error, Result, Tx, find},
    domain::{
        failure::{Failure, FailureKind},
        intent::{
            Doubt, Intent, IntentStatus, State, Wait,
            transition::{Change, IntentAction},
        },
        order::Order,
        payment::{Payment, PaymentState, Review},
        restore::{AfterRestore, Circumstances, CopyDoubt, Sign},
        trigger::Trigger,
    },
    store::{self, installation::Pause, keys::Freeze},
    views::attention,
};

/// Ends a pause. Returns how many payments and intents the `answer` settled.
pub fn resume(tx: &Tx, answer: Option<AfterRestore>) -> Result<usize> {
    if answer == Some(AfterRestore::DeliverAgain) {
        for sign in signs_ruled_out(tx)? {
            store::doubts::forget(tx.db, *sign)?;
        }
        store::keys::end_doubt_of_seats(tx.db)?;
        store::keys::thaw_pools(tx.db, Freeze::UntilAnswered)?;
        clear::thaw_pools(tx)?;
    } else if attention::gap_needs_answer(tx)? {
        store::keys::keep_pools_frozen(tx.db)?;
    }

    // In the middle of a restore "delivered" is not said of a gap, which is asked about next.
    let covers_gaps = !doubt::is_restore_unanswered(tx.db)?;
    let mut settled = 0;
    if let Some(answer) = answer {
        // Payments first, as settling one can bring more intents that are in doubt.
        settled += resolve_payments(tx, answer, covers_gaps)?;
        settled += resolve_intents(tx, answer)?;
        // What the lost database may have ended is recorded with the answer, and so cannot be missed.
        while terms::announce_some(tx)? {}
        store::installation::record_answer(tx.db)?;
    }
    if answer == Some(AfterRestore::Delivered) {
        if covers_gaps {
            store::doubts::count_gaps_as_restores(tx.db)?;
        }
        store::installation::set_restore_apart(tx.db)?;
    }
    // Some may have waited only for the pause to end.
    store::subscriptions::check_those_with_no_order(tx.db, tx.now)?;
    store::lanes::open_all(tx.db)?;
    store::installation::set_paused(tx.db, false)?;
    Ok(settled)
}

/// What "deliver again" says was no loss.
fn signs_ruled_out(tx: &Tx) -> Result<&'static [Sign]> {
    Ok(if store::installation::is_restore_set_apart(tx.db)? {
        &[Sign::Gap]
    } else {
        &[Sign::Gap, Sign::Files]
    })
}

/// The owner says of one payment that a lost database delivered it. `goods` are for one whose order was lost too.
/// Saying so again changes nothing. Returns the hold that this has overruled, if there was one besides the restore.
pub fn count_payment_as_delivered(
    tx: &Tx,
    id: &str,
    goods: review::Goods,
) -> Result<Option<String>> {
    let payment = find::payment(tx, id)?;
    if !payment.assessment.doubt.is_open() && payment.review != Some(Review::AfterRestore) {
        return Err(Error::Conflict(format!(
            "payment {} is not from before a restore",
            payment.id
        )));
    }
    store::keys::keep_pools_frozen(tx.db)?;
    if payment.review == Some(Review::AfterRestore) {
        resolve_payment(tx, payment, AfterRestore::Delivered)?;
        return Ok(None);
    }

    // The lost database can have delivered it only if the owner accepted it there.
    let overruled = payment
        .note
        .clone()
        .filter(|_| !payment.spent && payment.order_seq.is_some());
    let accepted = if payment.spent {
        payment
    } else {
        review::accept_as_told(tx, id, None, goods)?
    };
    if let Some(order) = find::order_at(tx, accepted.order_seq)? {
        count_as_delivered(tx, &order, accepted.seq)?;
    }
    Ok(overruled)
}

fn resolve_payments(tx: &Tx, answer: AfterRestore, covers_gaps: bool) -> Result<usize> {
    let mut settled = 0;
    let mut held = Vec::new();
    for seq in store::payments::seqs_held_for(tx.db, Review::AfterRestore)? {
        held.extend(
            store::payments::get(tx.db, seq)?
                .map(|payment| (payment.state == PaymentState::Reversed, seq)),
        );
    }
    let spared = match answer {
        AfterRestore::Delivered if !covers_gaps => Some(CopyDoubt::Gap),
        AfterRestore::DeliverAgain if store::installation::is_restore_set_apart(tx.db)? => {
            Some(CopyDoubt::Files)
        }
        _ => None,
    };
    // Refunded ones come last, or one would revoke an order that another still pays.
    held.sort();
    for &(_, seq) in &held {
        // Resolving one payment can resolve another of the same order.
        if let Some(payment) = store::payments::get(tx.db, seq)?
            && payment.review == Some(Review::AfterRestore)
            && Some(payment.assessment.doubt) != spared
        {
            resolve_payment(tx, payment, answer)?;
            settled += 1;
        }
    }
    if answer == AfterRestore::Delivered {
        for (_, seq) in held {
            lost_word::report_if_paid_again(tx, seq)?;
        }
    } else {
        for sign in signs_ruled_out(tx)? {
            store::payments::end_doubt(tx.db, *sign)?;
        }
    }
    Ok(settled)
}

/// It passed every other check, so it now counts as having passed.
fn resolve_payment(tx: &Tx, stored: Payment, answer: AfterRestore) -> Result<()> {
    let order = find::order_at(tx, stored.order_seq)?.filter(|_| answer == AfterRestore::Delivered);
    if let Some(order) = &order
        && is_about_to_go_out_for_another(tx, order)?
    {
        count_as_delivered(tx, order, stored.seq)?;
    }
    if answer == AfterRestore::DeliverAgain {
        lost_word::report_if_refunded(tx, &stored)?;
    }
    let delivered = order.filter(|order| order.paid_at.is_none());
    let mut payment = stored.clone();
    payment.assessment.passed = true;
    let cause = Cause::Owner("you said what had been delivered");

    match delivered {
        None => _ = apply::redecide(tx, payment, stored, cause)?,
        // The delivery is recorded first, so that a refund or a change of plan follows it as news.
        Some(order)
            if payment.state == PaymentState::Reversed || payment.facts.subscription.is_some() =>
        {
            let order = plan::rewind(tx, order, &payment)?;
            apply::record_as_paid(tx, order.clone(), &payment)?;
            count_as_delivered(tx, &order, payment.seq)?;
            apply::redecide(tx, payment, stored, cause)?;
        }
        Some(order) => {
            let payment = apply::redecide(tx, payment, stored, cause)?;
            count_as_delivered(tx, &order, payment.seq)?;
            if let Some(paid_at) = payment.facts.paid_at {
                // Its terms have run since the lost database delivered it.
                entitlements::start_terms_at(tx, order.seq, paid_at)?;
            }
        }
    }
    Ok(())
}

/// A second payment has paid the order since the restore, before its first was found.
fn is_about_to_go_out_for_another(tx: &Tx, order: &Order) -> Result<bool> {
    let is_new = |payer: Payment| !payer.assessment.accepted && !payer.assessment.doubt.is_open();
    let is_untried = |intent: &Intent| {
        intent.trigger() == Some(Trigger::OrderPaid)
            && intent.state.status() == IntentStatus::Pending
            && intent.attempts == 0
            && intent.doubt_at.is_none()
    };
    Ok(store::installation::pause(tx.db)? == Pause::Restored
        && find::payer(tx, order)?.is_some_and(is_new)
        && store::intents::of_order(tx.db, order.seq)?
            .iter()
            .any(is_untried))
}

fn count_as_delivered(tx: &Tx, order: &Order, payment_seq: i64) -> Result<()> {
    pools::write_off(tx, order)?;
    lost_word::report_if_cancelled_since(tx, order, payment_seq)?;
    for intent in store::intents::of_order(tx.db, order.seq)? {
        let is_about_the_sale = match intent.trigger() {
            Some(Trigger::OrderPaid) => true,
            Some(Trigger::PaymentSettled) => intent.payment_seq == Some(payment_seq),
            _ => false,
        };
        let is_in_doubt =
            intent.state == State::Unknown(Doubt::OlderCopy) || intent.is_in_doubt_from_the_start();
        let is_new = intent.state.status() == IntentStatus::Pending;
        if is_about_the_sale && (is_in_doubt || is_new) {
            settle(tx, &intent, AfterRestore::Delivered, true)?;
        }
    }
    Ok(())
}

fn was_stuck(tx: &Tx, intent: &Intent) -> Result<bool> {
    let has_failed = store::intents::history(tx.db, intent.seq)?
        .last()
        .is_some_and(|line| line.outcome.is_failure());
    let owned = store::entitlements::of_order(tx.db, intent.order_seq.unwrap_or_default())?;
    Ok(has_failed
        || store::installation::was_copy_paused(tx.db)?
        || withholding::must_wait(tx, intent)?
        || store::lanes::streak(tx.db, &intent.lane)?
            .probe_at
            .is_some()
        || owned.iter().any(|owned| owned.keys_owed > 0))
}

fn lacks_address(tx: &Tx, intent: &Intent) -> Result<bool> {
    let subjects = find::subjects_of(tx, intent)?;
    let is_collected = subjects
        .order
        .as_ref()
        .is_some_and(|order| order.is_collected);
    Ok(!is_collected && subjects.recipient(intent).is_none())
}

fn resolve_intents(tx: &Tx, answer: AfterRestore) -> Result<usize> {
    let last_before_gap = store::installation::last_intent_before_gap(tx.db)?;
    // A gap alone leaves to-dos on their list. This answer says that there was a snapshot.
    if answer == AfterRestore::Delivered {
        for seq in store::intents::seqs_with_status(tx.db, IntentStatus::Pending)? {
            if last_before_gap.is_some_and(|last| seq <= last)
                && let Some(intent) = store::intents::get(tx.db, seq)?
                && intent.state == State::Waiting(Wait::Owner)
            {
                settle(tx, &intent, answer, false)?;
            }
        }
    }
    let mut settled = 0;
    for seq in store::intents::seqs_with_status(tx.db, IntentStatus::Unknown)? {
        if let Some(intent) = store::intents::get(tx.db, seq)?
            && intent.state == State::Unknown(Doubt::OlderCopy)
        {
            settled += usize::from(settle(tx, &intent, answer, false)?);
        }
    }
    Ok(settled)
}

/// False if the answer does not cover the intent, which is then left for the owner to settle by itself.
fn settle(
    tx: &Tx,
    intent: &Intent,
    answer: AfterRestore,
    is_about_a_delivered_sale: bool,
) -> Result<bool> {
    let known = Circumstances {
        is_to_do: tx.shop.config.is_manual(&intent.lane),
        lacks_address: tx.shop.config.writes_to_buyer(&intent.lane) && lacks_address(tx, intent)?,
        was_stuck: was_stuck(tx, intent)?,
        is_about_a_delivered_sale,
    };
    if let Some(why) = answer.exception(intent, known) {
        change::apply(
            tx,
            intent,
            Change::SingleOut(&Failure::new(FailureKind::Uncertain, why)),
        )?;
        return Ok(false);
    }
    let action = if answer.counts_as_done(intent) {
        IntentAction::Done
    } else {
        IntentAction::Retry
    };
    owner::act_on(tx, intent, action)?;
    Ok(true)
}
