//! Access that a lost database may have taken away, and that this one sees as never having gone.

use crate::{
    app::{
        intents::queue::{self, About},
        notices,
    },
    config::Action,
    context::{Result, Tx, find},
    domain::{
        notice::{Notice, NoticeKind},
        order::{Order, OrderState},
        payment::{Payment, PaymentState},
        restore::CopyDoubt,
        text::quoted,
        time::Millis,
        trigger::Trigger,
    },
    store,
};

/// For a subscription's order whose term has not yet been moved on by its `payments`.
pub fn report_lapse(tx: &Tx, order: &Order, payments: &[Payment], grace: Millis) -> Result<()> {
    if order.is_end_announced {
        return Ok(());
    }
    let mut lost: Vec<&Payment> = payments
        .iter()
        .filter(|payment| payment.is_good() && payment.assessment.doubt != CopyDoubt::None)
        .collect();
    lost.sort_by_key(|payment| payment.facts.paid_at);
    // An order that the copy lacked has no term yet.
    let mut covered_until = order.term.map(|term| term.ends_at);
    for Payment { facts, .. } in lost {
        if covered_until.is_some() && facts.paid_at > covered_until {
            return report(
                tx,
                order,
                Trigger::OrderEnded,
                "ran out, and was then paid for",
            );
        }
        let end = facts.period_end.map_or(Millis::MAX, |end| end + grace);
        covered_until = covered_until.max(Some(end));
    }
    Ok(())
}

/// For a payment that the owner has counted as delivered.
pub fn report_if_paid_again(tx: &Tx, payment_seq: i64) -> Result<()> {
    let Some(payment) = store::payments::get(tx.db, payment_seq)? else {
        return Ok(());
    };
    let order = find::order_at(tx, payment.order_seq)?;
    let Some(order) = order.filter(|order| order.state == OrderState::Paid) else {
        return Ok(());
    };
    let came_later = |payer: Payment| payer.facts.paid_at >= payment.facts.taken_back_at();
    if payment.state == PaymentState::Reversed && find::payer(tx, &order)?.is_some_and(came_later) {
        return report(
            tx,
            &order,
            Trigger::OrderRevoked,
            "was refunded, and then paid again",
        );
    }
    Ok(())
}

/// For an order that the owner has counted as delivered. This copy may have let it expire before hearing of its payment.
pub fn report_if_cancelled_since(tx: &Tx, order: &Order, payment_seq: i64) -> Result<()> {
    let payment = store::payments::get(tx.db, payment_seq)?;
    let paid_at = payment.and_then(|payment| payment.facts.paid_at);
    let was_told = store::intents::of_order(tx.db, order.seq)?
        .iter()
        .any(|intent| {
            intent.trigger() == Some(Trigger::OrderCancelled)
                && intent.attempts > 0
                && Some(intent.created_at) > paid_at
        });
    if !was_told {
        return Ok(());
    }
    let message = format!(
        "Order {} was announced as cancelled after a lost database had delivered it. It is paid, \
         so undo whatever that cancellation did.",
        quoted(&order.id)
    );
    let notice = Notice::new(NoticeKind::Reinstated, &order.id, message);
    notices::open(tx, &notice.about_order(order.seq))
}

/// For a held payment that the owner lets go out again. A refunded one does not, but it may have gone out before.
pub fn report_if_refunded(tx: &Tx, payment: &Payment) -> Result<()> {
    if payment.state != PaymentState::Reversed || payment.assessment.doubt != CopyDoubt::Files {
        return Ok(());
    }
    let message = payment.redact_checkout_id(format!(
        "Payment {} has been taken back, so it is not delivered now. If a lost database delivered \
         it, take its access away by hand, and run `paidonce keys disable KEY` for its keys.",
        payment.id
    ));
    let notice = Notice {
        order_seq: payment.order_seq,
        ..Notice::new(NoticeKind::StillHasAccess, &payment.id, message)
    };
    notices::open(tx, &notice)
}

/// `loss` is what the lost database may have announced.
fn report(tx: &Tx, order: &Order, loss: Trigger, what: &str) -> Result<()> {
    let effects = queue::listeners(tx, loss, About::stored_order(tx, order)?)?;
    if effects
        .iter()
        .all(|effect| matches!(effect.action, Action::Email(_)))
    {
        return Ok(());
    }
    let message = format!(
        "While paidonce was away, order {} {what}. If you have put a backup or snapshot back, \
         the lost database may have sent {loss} and nothing after it. \
         Check that its buyer has access, and if not, give it back by hand.",
        quoted(&order.id)
    );
    let notice = Notice::new(NoticeKind::Reinstated, &order.id, message);
    notices::open(tx, &notice.about_order(order.seq))
}
