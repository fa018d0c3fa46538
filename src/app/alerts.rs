//! Telling the owner of whatever has stayed stuck for `review_delay`.

use strum::VariantArray;

use super::{
    delivery,
    intents::queue::{self, About},
    notices, restore,
    sources::refused,
};
use crate::{
    app::subscriptions::ask,
    context::{App, Result, Tx, find},
    domain::{
        intent::{Details, Occurrence, lane::Streak},
        notice::{Notice, NoticeKind},
        payment::Payment,
        trigger::Trigger,
    },
    store::{self, notices::StoredNotice},
    views,
};

const BATCH: usize = 200;

/// Fires `payment.needs_review` and `attention` for all that is due. It writes only if there is something to do.
pub fn raise(app: &App) -> Result<()> {
    restore::clear::after_catching_up(app)?;
    refused::review(app, false)?;
    if !app.read(notice_changes)?.is_empty() {
        app.write(apply_notice_changes)?;
    }
    while app.read(is_any_due)? {
        let held = app.read(|tx| Ok(store::payments::due_an_alert(tx.db, tx.now, BATCH)?))?;
        ask::trace(app, &held)?;
        let traced: Vec<i64> = held.iter().map(|payment| payment.seq).collect();
        app.write(move |tx| raise_batch(tx, &traced))?;
    }
    Ok(())
}

enum NoticeChange {
    Open(Notice),
    Close(Notice),
    /// New work waits behind a lane that had only failed work.
    LaneHoldsWork(String, Streak),
}

/// How the stored notices differ from the state of things. They are stored so that each alerts once.
fn notice_changes(tx: &Tx) -> Result<Vec<NoticeChange>> {
    let mut changes = Vec::new();
    let mut derived = views::attention::derived_notices(tx)?;
    derived.retain(|notice| notice.kind.raises_alert());
    for kind in NoticeKind::VARIANTS.iter().filter(|kind| kind.is_derived()) {
        for StoredNotice { notice, .. } in store::notices::open_of_kind(tx.db, *kind, BATCH)? {
            if !derived
                .iter()
                .any(|current| current.kind == notice.kind && current.subject == notice.subject)
            {
                changes.push(NoticeChange::Close(notice));
            }
        }
    }
    for notice in derived {
        if !notices::is_open(tx, notice.kind, &notice.subject)? {
            changes.push(NoticeChange::Open(notice));
        }
    }
    // An effect is no longer being retried once its intents have all failed or been cancelled.
    for StoredNotice { notice, .. } in
        store::notices::open_of_kind(tx.db, NoticeKind::EffectRetrying, BATCH)?
    {
        if !store::intents::has_any_under_way(tx.db, &notice.subject)? {
            changes.push(NoticeChange::Close(notice));
        }
    }
    for lane in store::intents::pending_lanes(tx.db)? {
        let streak = store::lanes::streak(tx.db, &lane)?;
        if streak.probe_at.is_some() && !notices::is_open(tx, NoticeKind::EffectRetrying, &lane)? {
            changes.push(NoticeChange::LaneHoldsWork(lane, streak));
        }
    }
    Ok(changes)
}

fn apply_notice_changes(tx: &Tx) -> Result<()> {
    for change in notice_changes(tx)? {
        match change {
            NoticeChange::Open(notice) => notices::open(tx, &notice)?,
            NoticeChange::LaneHoldsWork(lane, streak) => {
                delivery::report_retrying(tx, &lane, streak)?
            }
            NoticeChange::Close(notice) => notices::close(tx, notice.kind, &notice.subject)?,
        }
    }
    Ok(())
}

fn is_any_due(tx: &Tx) -> Result<bool> {
    Ok(!store::payments::due_an_alert(tx.db, tx.now, 1)?.is_empty()
        || !store::notices::due_an_alert(tx.db, tx.now, 1)?.is_empty())
}

fn raise_batch(tx: &Tx, payments: &[i64]) -> Result<()> {
    for seq in payments {
        if let Some(payment) = store::payments::get(tx.db, *seq)?
            && payment.alert_at.is_some_and(|at| at <= tx.now)
        {
            alert_of_payment(tx, &payment)?;
        }
    }
    for notice in store::notices::due_an_alert(tx.db, tx.now, BATCH)? {
        alert_of_notice(tx, &notice)?;
    }
    Ok(())
}

fn alert_of_payment(tx: &Tx, payment: &Payment) -> Result<()> {
    store::payments::save(
        tx.db,
        &mut Payment {
            alert_at: None,
            ..payment.clone()
        },
        Some(payment),
    )?;
    // The time tells this hold from an earlier one for the same reason.
    let reason = payment.review.map_or("", |review| review.into_str());
    let name = format!(
        "{}#{reason}#{}",
        payment.id,
        payment.alert_at.unwrap_or_default()
    );
    let order = find::order_at(tx, payment.order_seq)?;
    queue::enqueue(
        tx,
        &Occurrence::new(Trigger::PaymentNeedsReview, &name),
        About::payment(payment, order.as_ref()),
    )?;
    Ok(())
}

fn alert_of_notice(tx: &Tx, stored: &StoredNotice) -> Result<()> {
    store::notices::mark_alerted(tx.db, stored.seq)?;
    let notice = &stored.notice;
    let name = format!("{}:{}#{}", notice.kind, notice.subject, stored.opened_at);
    let occurrence = Occurrence::new(Trigger::Attention, &name).with(Details {
        notice: Some(stored.seq),
        ..Details::default()
    });
    let order = find::order_at(tx, notice.order_seq)?;
    queue::enqueue(
        tx,
        &occurrence,
        About {
            order: order.as_ref(),
            ..About::default()
        },
    )?;
    Ok(())
}
