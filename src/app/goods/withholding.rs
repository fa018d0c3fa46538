//! Keeping back what a paid order has not had yet, while all of its money is on its way back.

use super::entitlements;
use crate::{
    app::{intents::change, notices},
    context::{Result, Tx, find},
    domain::{
        intent::{Intent, State, Wait, transition::Change},
        notice::{Notice, NoticeKind},
        order::{Order, OrderState},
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
    if !store::entitlements::set_withheld(tx.db, order.seq, is_withheld)? {
        return Ok(());
    }
    let intents = store::intents::of_order(tx.db, order.seq)?;
    if is_withheld {
        withhold(tx, &order, &intents)?;
    } else {
        notices::close(tx, NoticeKind::GoodsWithheld, &order.id)?;
        change::wake_waiting(tx, &intents, Wait::Refund)?;
    }
    entitlements::requeue_for_keys(tx, &order)
}

fn is_all_going_back(tx: &Tx, order: &Order) -> Result<bool> {
    if order.state != OrderState::Paid || order.basis.is_some() {
        return Ok(false);
    }
    for payment in store::payments::that_count(tx.db, order.seq)? {
        let intents = store::intents::of_payment(tx.db, payment.seq)?;
        if payment.is_good() && !refund::is_going_back(&payment, &intents, &tx.shop.installation) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// An intent that is due is stopped when its turn comes.
fn withhold(tx: &Tx, order: &Order, intents: &[Intent]) -> Result<()> {
    for intent in intents {
        if matches!(intent.state, State::Waiting(Wait::Keys | Wait::Owner))
            && intent.trigger().is_some_and(Trigger::grants_access)
        {
            change::apply(tx, intent, Change::Wait(Wait::Refund))?;
        }
    }
    let owned = store::entitlements::of_order(tx.db, order.seq)?;
    if owned.iter().any(|owned| owned.keys_owed > 0) {
        report(tx, order)?;
    }
    Ok(())
}

pub fn report(tx: &Tx, order: &Order) -> Result<()> {
    let message = format!(
        "Order {} has not had everything, and gets nothing more while its full refund is under \
         way. To deliver it after all, withdraw the refund.",
        quoted(&order.id)
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::GoodsWithheld, &order.id, message).about_order(order.seq),
    )
}
