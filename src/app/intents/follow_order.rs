//! What becomes of an order's intents when it is revoked or restored, or a payment moves away from it.

use super::{
    change,
    queue::{self, About},
};
use crate::{
    app::{notices, restore::doubt},
    context::{Result, Tx, find},
    domain::{
        intent::{
            CancelReason, Intent, IntentKind, IntentStatus, Occurrence, State, Wait, ordering,
            transition::Change,
        },
        notice::NoticeKind,
        order::Order,
        payment::Payment,
        trigger::Trigger,
    },
    store,
};

/// For an order that has been revoked, or whose access has ended.
pub fn on_access_lost(tx: &Tx, order: &Order) -> Result<()> {
    notices::close(tx, NoticeKind::Reinstated, &order.id)?;
    cancel_outdated(tx, order)
}

/// A delivery that goes out after its order's end was told would give access back, so the end is told once more.
pub fn repeat_end_after(tx: &Tx, delivery: &Intent, order: &Order) -> Result<()> {
    if order.is_end_announced
        && let Some(effect) = tx.shop.config.effects.get(&delivery.lane)
        && !effect.writes_to_buyer()
        && ordering::would_undo_end(delivery, &store::intents::of_order(tx.db, order.seq)?)
    {
        let name = format!("{}#{}", delivery.subject, delivery.attempts);
        let ended = Occurrence::new(Trigger::OrderEnded, &name);
        queue::enqueue_for(tx, effect, &ended, About::order(order, None))?;
    }
    Ok(())
}

/// Money of the order has gone back, or has come back. What its loss cancelled then goes out after all.
pub fn follow_money(tx: &Tx, order: &Order) -> Result<()> {
    cancel_outdated(tx, order)?;
    for intent in store::intents::of_order(tx.db, order.seq)? {
        // A new `order.restored` speaks for any earlier one.
        if matches!(intent.state, State::Cancelled(reason) if reason.can_be_undone())
            && intent.trigger() != Some(Trigger::OrderRestored)
            && find::why_outdated(tx, &intent)?.is_none()
        {
            rearm(tx, &intent)?;
        }
    }
    Ok(())
}

/// For a subscription whose first period has been taken back. An effect whose `order.paid` is still to go out
/// delivers the next period with that, so its `order.renewed` is cancelled.
pub fn let_first_delivery_cover_a_renewal(tx: &Tx, order: &Order) -> Result<()> {
    let intents = store::intents::of_order(tx.db, order.seq)?;
    let is_pending = |intent: &Intent| intent.state.status() == IntentStatus::Pending;
    let due = intents.iter().filter(|first| {
        first.trigger() == Some(Trigger::OrderPaid) && is_pending(first) && first.doubt_at.is_none()
    });
    for first in due {
        let mut renewals = Vec::new();
        for intent in intents.iter().filter(|intent| intent.lane == first.lane) {
            if intent.trigger() == Some(Trigger::OrderRenewed)
                && find::why_outdated(tx, intent)?.is_none()
            {
                renewals.push(intent);
            }
        }
        if !renewals.iter().any(|renewal| is_covered(renewal))
            && let Some(renewal) = renewals.into_iter().find(|renewal| is_pending(renewal))
            && let IntentKind::Effect(_, details) = &renewal.kind
        {
            let items = details.items.as_ref().unwrap_or(&order.items);
            store::intents::set_items(tx.db, first.seq, items)?;
            change::apply(tx, renewal, Change::Cancel(CancelReason::CoveredByFirst))?;
        }
    }
    Ok(())
}

/// For a subscription whose first period is paid for, perhaps once more. Its `order.paid` then covers no other.
pub fn uncover_renewals(tx: &Tx, order: &Order) -> Result<()> {
    for intent in store::intents::of_order(tx.db, order.seq)? {
        if is_covered(&intent) && find::why_outdated(tx, &intent)?.is_none() {
            rearm(tx, &intent)?;
        }
    }
    Ok(())
}

fn rearm(tx: &Tx, intent: &Intent) -> Result<()> {
    doubt::on_rearm(tx, &change::apply(tx, intent, Change::Rearm)?)
}

fn is_covered(renewal: &Intent) -> bool {
    renewal.state == State::Cancelled(CancelReason::CoveredByFirst)
}

pub fn cancel_outdated(tx: &Tx, order: &Order) -> Result<()> {
    // Newest first, so that cancelling one does not wake another that is about to be cancelled.
    for intent in store::intents::of_order(tx.db, order.seq)?.iter().rev() {
        change::cancel_if_outdated(tx, intent)?;
    }
    Ok(())
}

/// The payment's intents move with it. That changes the old order's queues, so what waited there is checked again.
pub fn on_payment_moved(tx: &Tx, payment: &Payment, old_order_seq: Option<i64>) -> Result<()> {
    if let Some(seq) = old_order_seq {
        change::wake_waiting(
            tx,
            &store::intents::of_order(tx.db, seq)?,
            Wait::EarlierIntent,
        )?;
    }
    Ok(store::intents::move_with_payment(
        tx.db,
        payment.seq,
        payment.order_seq,
    )?)
}
