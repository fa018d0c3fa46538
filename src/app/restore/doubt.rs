//! Putting in doubt what another copy of the database may have done.

use super::apart;
use crate::{
    app::{intents::change, sources::clock},
    context::{LiveSource, Result, Tx},
    domain::{
        catalogue::KeySupply,
        intent::{
            Intent, IntentStatus,
            transition::{Change, transition},
        },
        notice::NoticeKind,
        payment::{Payment, Review},
        restore::{CopyDoubt, Sign, gap_puts_in_doubt},
        time::{Millis, rough_duration},
    },
    store::{self, Db, installation::Pause, keys::Freeze},
};

/// The files are not as we left them, so nothing unfinished may go out unasked.
pub fn quarantine(db: &Db, marker_progress: i64, now: Millis) -> store::Result<()> {
    // "It was only moved" must not cover what an earlier restore has left in doubt.
    apart::single_out_what_a_restore_left(db, now)?;
    let awaits_answer = store::installation::pause(db)? == Pause::Restored;
    let has_left_any = has_restore_left_sales(db)?
        || store::doubts::is_restore_catching_up(db)?
        || (!awaits_answer && store::payments::is_any_held_since_a_restore(db)?);
    if !awaits_answer {
        store::doubts::keep_last_restore(db)?;
    }
    store::installation::record_restore(db, marker_progress)?;
    if has_left_any {
        store::installation::set_restore_apart(db)?;
    }
    store::doubts::open_for_all(db, Sign::Files, now)?;
    store::payments::doubt_all_unspent(db)?;
    store::payments::mark_awaited_in_copy(db, Sign::Files)?;
    store::keys::freeze_pools(db, Freeze::UntilConfirmed)?;
    for status in [
        IntentStatus::Pending,
        IntentStatus::Running,
        IntentStatus::Failed,
        IntentStatus::Cancelled,
    ] {
        // Money goes out only if the owner's request still stood. Polling finds any refund that was made since.
        let is_standing = matches!(status, IntentStatus::Pending | IntentStatus::Running);
        let doubted = doubt_intents(db, status, now, |intent| is_standing || !intent.is_refund())?;
        if status == IntentStatus::Running {
            let why = "it was going out when the copy was made, or when paidonce stopped";
            apart::single_out(db, doubted, why, now)?;
        }
    }
    db.log(log::Level::Warn, || {
        "the database was moved or is an older copy, so effects are paused; \
         see `paidonce resume --help`"
            .to_owned()
    });
    Ok(())
}

/// We were away for long enough to have been replaced by a snapshot. New sales go on.
pub fn after_gap(tx: &Tx, away_for: Millis) -> Result<()> {
    let awaits_answer = is_restore_unanswered(tx.db)?;
    // "It was only switched off" must not cover what a restore has left in doubt.
    apart::single_out_what_a_restore_left(tx.db, tx.now)?;
    store::installation::set_restore_apart(tx.db)?;
    store::installation::record_gap(tx.db, tx.now - away_for)?;
    store::payments::forget_clearances(tx.db)?;
    store::payments::doubt_held(tx.db)?;
    store::payments::mark_awaited_in_copy(tx.db, Sign::Gap)?;
    store::doubts::open_for_all(tx.db, Sign::Gap, tx.now)?;
    store::keys::freeze_pools(tx.db, Freeze::UntilCaughtUp)?;
    if may_have_lost_keys_unseen(tx)? {
        store::keys::ask_about_frozen_pools(tx.db)?;
    }
    for status in [IntentStatus::Pending, IntentStatus::Failed] {
        let doubted = doubt_intents(tx.db, status, tx.now, |intent| {
            let effect = tx.shop.config.effects.get(&intent.lane);
            gap_puts_in_doubt(intent, effect.is_some_and(|effect| effect.idempotent))
        })?;
        // The answer for the restore is about another time, and must not cover these.
        if awaits_answer {
            let why = "it was waiting for you to resume when paidonce stopped; unless you have \
                       put a snapshot back since, it did not go out, so retry it";
            apart::single_out(tx.db, doubted, why, tx.now)?;
        }
    }
    tx.db.log(log::Level::Info, || {
        format!(
            "paidonce was away for {}, and checks that nothing would go out twice",
            rough_duration(away_for)
        )
    });
    Ok(())
}

/// No poll shows a key that was free, or went with a trial. Nor does a provider that was put back with us show its sale.
fn may_have_lost_keys_unseen(tx: &Tx) -> Result<bool> {
    for source in &tx.shop.sources {
        if source.provider.is_self_hosted()
            && !store::payments::processing_at(tx.db, source.id)?.is_empty()
        {
            return Ok(true);
        }
    }
    let products = tx.shop.config.catalogue.for_sale.values();
    let mut pooled = products.filter(|product| product.keys == Some(KeySupply::Pool));
    Ok(pooled.any(|product| {
        product.is_free()
            || product
                .listings
                .values()
                .any(|listing| listing.plan.is_some())
    }))
}

/// Whether a source has yet to be polled since this sign. One that is never polled would count for ever, and does not.
pub fn is_catching_up(tx: &Tx, sign: Sign) -> Result<bool> {
    Ok(store::doubts::all(tx.db)?.iter().any(|doubt| {
        let source = tx.shop.source_by_id(doubt.source);
        doubt.sign == sign && source.is_some_and(|source| source.config.poll.is_some())
    }))
}

/// The owner may have resumed with no answer, and left its sales held.
pub fn is_restore_unanswered(db: &Db) -> store::Result<bool> {
    Ok(store::installation::pause(db)? == Pause::Restored
        || has_restore_left(db, Review::AfterRestore)?)
}

fn has_restore_left_sales(db: &Db) -> store::Result<bool> {
    Ok(has_restore_left(db, Review::AfterRestore)? || has_restore_left(db, Review::OrderMissing)?)
}

fn has_restore_left(db: &Db, hold: Review) -> store::Result<bool> {
    for seq in store::payments::seqs_held_for(db, hold)? {
        let payment = store::payments::get(db, seq)?;
        if payment.is_some_and(|payment| payment.assessment.doubt == CopyDoubt::Files) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn doubt_intents(
    db: &Db,
    status: IntentStatus,
    now: Millis,
    is_chosen: impl Fn(&Intent) -> bool,
) -> store::Result<Vec<i64>> {
    let mut seqs = Vec::new();
    for seq in store::intents::seqs_with_status(db, status)? {
        if let Some(intent) = store::intents::get(db, seq)?
            && is_chosen(&intent)
            && let Ok(doubted) = transition(&intent, Change::Doubt, now)
        {
            store::intents::update(db, &doubted, status, now)?;
            store::notices::close(db, NoticeKind::WaitingIntent, &seq.to_string(), now)?;
            seqs.push(seq);
        }
    }
    Ok(seqs)
}

/// For a cancelled intent that is due again. A snapshot's lost database may have heard the same news, and sent it.
pub fn on_rearm(tx: &Tx, intent: &Intent) -> Result<()> {
    let effect = tx.shop.config.effects.get(&intent.lane);
    let is_idempotent = effect.is_some_and(|effect| effect.idempotent);
    if is_gap_open(tx)? && gap_puts_in_doubt(intent, is_idempotent) {
        change::apply(tx, intent, Change::Doubt)?;
    }
    Ok(())
}

/// Whether news from a gap may still come in.
pub(super) fn is_gap_open(tx: &Tx) -> Result<bool> {
    Ok(store::doubts::all(tx.db)?
        .iter()
        .any(|doubt| doubt.sign == Sign::Gap && tx.shop.source_by_id(doubt.source).is_some()))
}

/// For a held or ignored payment that is judged again. Whatever lifts its hold now may have lifted it in another copy too.
pub fn on_review(tx: &Tx, payment: &mut Payment) -> Result<()> {
    if let Some(source) = tx.shop.source_by_id(payment.source) {
        for window in clock::windows(tx, source)? {
            window.cast_doubt(payment);
        }
    }
    if payment.assessment.ignored {
        doubt_by_past(tx, payment)?;
    }
    Ok(())
}

/// Marks the payment if another copy may have delivered it. True if that copy may have heard this news of it too.
pub fn on_news(
    tx: &Tx,
    source: &LiveSource,
    payment: &mut Payment,
    changed_at: Option<Millis>,
) -> Result<bool> {
    let mut is_in_doubt = false;
    for window in clock::windows(tx, source)? {
        let is_catching_up =
            source.config.poll.is_some() || store::installation::pause(tx.db)? == Pause::Restored;
        window.cast_doubt(payment);
        is_in_doubt |= window.covers_change(&payment.facts, changed_at, is_catching_up);
    }
    // A sweep leaves nothing out.
    let polling = source.provider.polling();
    if polling.is_some_and(|polling| polling.sweeps().is_none()) {
        doubt_by_past(tx, payment)?;
    }
    // A provider that was put back too tells of old money as if it had only just come.
    if source.provider.is_self_hosted()
        && payment.assessment.doubt == CopyDoubt::None
        && !payment.is_approved()
        && is_before_a_restore(tx, source, payment.facts.created.unwrap_or(Millis::MAX))?
    {
        payment.assessment.was_awaited_in_copy = CopyDoubt::Files;
    }
    payment.assessment.is_reversal_in_doubt |= is_in_doubt && payment.facts.is_taken_back();
    if payment.assessment.doubt == CopyDoubt::Gap
        && !payment.is_approved()
        && payment.facts.is_taken_back()
    {
        // It will never be held, but it may have been given a key before its refund.
        store::keys::ask_about_frozen_pools(tx.db)?;
    }
    Ok(is_in_doubt)
}

/// Whether a database that a restore has replaced may have been at work after this instant, by the source's clock.
pub fn is_before_a_restore(tx: &Tx, source: &LiveSource, instant: Millis) -> Result<bool> {
    let mut windows = clock::windows(tx, source)?;
    windows.extend(store::doubts::past(tx.db, source.id)?);
    Ok(windows
        .iter()
        .any(|window| window.sign == Sign::Files && instant < window.until))
}

/// For a payment that catching up did not put in doubt, as it was too old to be listed or seemed another shop's.
fn doubt_by_past(tx: &Tx, payment: &mut Payment) -> Result<()> {
    for window in store::doubts::past(tx.db, payment.source)? {
        window.cast_doubt(payment);
    }
    Ok(())
}
