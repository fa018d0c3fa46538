//! Keeping back what a paid order has not had yet, while the money for it is on its way back.

use super::entitlements;
use crate::{
    app::{intents::change, notices},
    context::{Result, Tx, find},
    domain::{
        intent::{Intent, State, Wait, transition::Change},
        notice::{Notice, NoticeKind},
        order::{Order, OrderState},
        payment::Payment,
        refund,
        text::quoted,
        trigger::Trigger,
    },
    store,
};

/// For an order whose payments or refunds may have changed.
pub fn follow_refunds(tx: &Tx, order_seq: Option<i64>) -> Result<()> {
    let Some(order) = find::order_at(tx, order_seq)? else {
        return Ok(());
    };
    let is_withheld = is_all_going_back(tx, &order)?;
    if store::entitlements::set_withheld(tx.db, order.seq, is_withheld)? {
        entitlements::requeue_for_keys(tx, &order)?;
        let owned = store::entitlements::of_order(tx.db, order.seq)?;
        if is_withheld && owned.iter().any(|owned| owned.keys_owed > 0) {
            report(tx, &order)?;
        }
    }
    let mut is_any_waiting = is_withheld;
    // An intent that is due is stopped when its turn comes.
    for intent in store::intents::of_order(tx.db, order.seq)? {
        let State::Waiting(wait @ (Wait::Keys | Wait::Owner | Wait::Refund)) = intent.state else {
            continue;
        };
        if must_wait(tx, &intent)? {
            is_any_waiting = true;
            change::apply(tx, &intent, Change::Wait(Wait::Refund))?;
        } else if wait == Wait::Refund {
            change::apply(tx, &intent, Change::Wake)?;
        }
    }
    if !is_any_waiting {
        notices::close(tx, NoticeKind::GoodsWithheld, &order.id)?;
    }
    Ok(())
}

/// A renewal goes by its own payment, and all else by its order's.
pub fn must_wait(tx: &Tx, intent: &Intent) -> Result<bool> {
    let (Some(trigger), Some(order_seq)) = (intent.trigger(), intent.order_seq) else {
        return Ok(false);
    };
    if trigger == Trigger::OrderRenewed
        && let Some(payment) = find::payment_at(tx, intent.payment_seq)?
    {
        return is_going_back(tx, &payment);
    }
    Ok(trigger.grants_access() && store::entitlements::is_withheld(tx.db, order_seq)?)
}

fn is_going_back(tx: &Tx, payment: &Payment) -> Result<bool> {
    let intents = store::intents::of_payment(tx.db, payment.seq)?;
    Ok(payment.is_good() && refund::is_going_back(payment, &intents, &tx.shop.installation))
}

fn is_all_going_back(tx: &Tx, order: &Order) -> Result<bool> {
    if order.state != OrderState::Paid || order.basis.is_some() {
        return Ok(false);
    }
    for payment in store::payments::that_count(tx.db, order.seq)? {
        if payment.is_good() && !is_going_back(tx, &payment)? {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn report(tx: &Tx, order: &Order) -> Result<()> {
    let message = format!(
        "Order {} has not had everything, and gets nothing more while a full refund is under \
         way. To deliver it after all, withdraw the refund.",
        quoted(&order.id)
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::GoodsWithheld, &order.id, message).about_order(order.seq),
    )
}
