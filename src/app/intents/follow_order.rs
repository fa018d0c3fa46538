//! What becomes of an order's intents when it is revoked or restored, or a payment moves away from it.

use super::{
    change,
    queue::{self, About},
};
use crate::{
    app::notices,
    context::{Result, Tx},
    domain::{
        intent::{
            CancelReason, Intent, Occurrence, State, Wait, ordering, reinstatement,
            transition::Change,
        },
        notice::{Notice, NoticeKind},
        order::Order,
        payment::Payment,
        text::quoted,
        trigger::Trigger,
    },
    store,
};

pub fn on_revoked(tx: &Tx, order: &Order) -> Result<()> {
    notices::close(tx, NoticeKind::Reinstated, &order.id)?;
    cancel_outdated(tx, order)
}

/// A delivery that is retried or resent after its order's end was told would give access back, so the end is told once more.
pub fn repeat_end_after(tx: &Tx, retried: &Intent) -> Result<()> {
    let order = crate::context::find::order_at(tx, retried.order_seq)?
        .filter(|order| order.is_end_announced);
    let (Some(order), Some(effect)) = (order, tx.shop.config.effects.get(&retried.lane)) else {
        return Ok(());
    };
    if !effect.writes_to_buyer()
        && ordering::would_undo_end(retried, &store::intents::of_order(tx.db, order.seq)?)
    {
        let ended = Occurrence::new(
            Trigger::OrderEnded,
            &format!("{}#{}", retried.subject, retried.attempts),
        );
        queue::enqueue_for(tx, effect, &ended, About::order(&order, None))?;
    }
    Ok(())
}

/// Deliveries that the revocation cancelled go out after all.
pub fn on_reinstated(tx: &Tx, order: &Order, about: About) -> Result<()> {
    cancel_outdated(tx, order)?;
    let intents = store::intents::of_order(tx.db, order.seq)?;
    let mut rearmed = Vec::new();
    for intent in &intents {
        if intent.trigger() == Some(Trigger::OrderPaid)
            && intent.state == State::Cancelled(CancelReason::OrderRevoked)
        {
            rearmed.push(change::apply(tx, intent, Change::Rearm)?.lane);
        }
    }
    let listeners = queue::listeners(tx, Trigger::OrderRestored, about)?;
    let listeners: Vec<_> = listeners
        .iter()
        .map(|effect| (effect.name.as_str(), effect.on.as_slice()))
        .collect();
    if let Some(uninformed) = reinstatement::uninformed(&intents, &listeners, &rearmed) {
        let message = format!(
            "Order {} is paid again, but your {} was told of its revocation. Undo that by hand, \
             and add order.restored to the effect's `on` for next time.",
            quoted(&order.id),
            crate::views::words::effect(tx.shop, &uninformed.lane)
        );
        notices::open(
            tx,
            &Notice::new(NoticeKind::Reinstated, &order.id, message).about_order(order.seq),
        )?;
    }
    Ok(())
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
