//! Changes to a subscription that only the owner can settle.

use crate::{
    app::notices,
    context::{Result, Tx, find},
    domain::{
        catalogue::Product,
        matching,
        notice::{Notice, NoticeKind},
        order::Order,
        payment::{Payment, PaymentState},
        subscription::{Debt, Subscription, SubscriptionStatus},
        term::Term,
        text::quoted,
        time::iso_date,
    },
    store,
};

/// For a subscription whose access follows its `payments`, and runs for `term`.
pub fn report_on_payments(
    tx: &Tx,
    subscription: &Subscription,
    order: &Order,
    payments: &[Payment],
    term: Term,
) -> Result<()> {
    report_refunded_changes(tx, order, payments)?;
    report_payments_spent_elsewhere(tx, order, payments)?;
    if term.is_over(tx.now) {
        return report_if_shut_out(tx, subscription, order, payments, term);
    }
    report_access_without_money(tx, order, payments)?;
    report_unpaid_long_line(tx, subscription, order, payments)?;
    report_unpaid_line(tx, subscription, order, payments, term)
}

/// The provider keeps the new plan when the payment for the change goes back, and so do we.
fn report_refunded_changes(tx: &Tx, order: &Order, payments: &[Payment]) -> Result<()> {
    for payment in payments {
        let kind = NoticeKind::StillHasAccess;
        if payment.state == PaymentState::Reversed
            && payment.is_renewal()
            && (payment.facts.is_for_a_change || payment.facts.period_end.is_none())
        {
            let message = format!(
                "Payment {} was taken back, but order {} keeps its plan for the time that is \
                 still paid for. If it paid for an upgrade, change the plan back at the \
                 provider.",
                payment.id,
                quoted(&order.id)
            );
            notices::open_once(
                tx,
                &Notice::new(kind, &payment.id, message).about_order(order.seq),
            )?;
        }
    }
    Ok(())
}

/// A renewal can look like a stranger's payment at first, and the owner may have accepted it for something else.
fn report_payments_spent_elsewhere(tx: &Tx, order: &Order, payments: &[Payment]) -> Result<()> {
    for payment in payments {
        if payment.is_good()
            && payment.is_bound()
            && let Some(other) =
                find::order_at(tx, payment.order_seq.filter(|seq| *seq != order.seq))?
        {
            let message = format!(
                "Payment {} has paid order {}, but is also for the subscription of order {}, so \
                 its buyer has both. Take back the one that they should not have.",
                payment.id,
                quoted(&other.id),
                quoted(&order.id)
            );
            let notice = Notice::new(NoticeKind::SharedPayment, &payment.id, message);
            notices::open_once(tx, &notice.about_order(other.seq))?;
        }
    }
    Ok(())
}

/// All of an order's access ends together, so a line that is paid for longer keeps the others open.
fn report_unpaid_line(
    tx: &Tx,
    subscription: &Subscription,
    order: &Order,
    payments: &[Payment],
    term: Term,
) -> Result<()> {
    let snapshot = &subscription.snapshot;
    if snapshot.status != SubscriptionStatus::PastDue
        || snapshot.lines.len() < 2
        || snapshot.unpaid_change.is_some()
        || term.valid_until <= subscription.checked_at
    {
        return Ok(());
    }
    let message = format!(
        "The subscription of order {} is past due, but part of it is paid for until {}, so all \
         of it stays open. Collect the debt, or take the unpaid part off at the provider.",
        quoted(&order.id),
        iso_date(term.valid_until)
    );
    let subject = format!("{}#{}", subscription.id, payments.len());
    notices::open_once(
        tx,
        &Notice::new(NoticeKind::StillHasAccess, &subject, message).about_order(order.seq),
    )
}

/// The same for a yearly line that a monthly one keeps open.
fn report_unpaid_long_line(
    tx: &Tx,
    subscription: &Subscription,
    order: &Order,
    payments: &[Payment],
) -> Result<()> {
    let Some(last) = subscription.lapsed_long_period(payments) else {
        return Ok(());
    };
    let message = format!(
        "The longest item on the subscription of order {} is no longer paid for, but a shorter \
         one keeps all of it open. Collect the debt, or take that item off at the provider.",
        quoted(&order.id)
    );
    let subject = format!("{}#lapsed", last.id);
    let notice = Notice::new(NoticeKind::StillHasAccess, &subject, message);
    notices::open_once(tx, &notice.about_order(order.seq))
}

/// For an order whose access goes on. A free extension, or credit, can outlast the payment that it came from.
fn report_access_without_money(tx: &Tx, order: &Order, payments: &[Payment]) -> Result<()> {
    let has_money = |payment: &&Payment| payment.is_good() && !payment.facts.received().is_zero();
    let is_running = |payment: &Payment| payment.facts.period_end > Some(tx.now);
    let kept: Vec<&Payment> = payments.iter().filter(has_money).collect();
    let is_unexplained = |lost: &&Payment| {
        // What is left of the same invoice does not pay for its period.
        let pays_for_today =
            |kept: &&Payment| is_running(kept) && kept.facts.period_end != lost.facts.period_end;
        lost.state == PaymentState::Reversed
            && (kept.is_empty() || is_running(lost))
            && !kept.iter().any(pays_for_today)
    };
    let Some(payment) = payments.iter().rfind(is_unexplained) else {
        return Ok(());
    };
    let message = format!(
        "Payment {} was taken back, but order {} still has access, through a free period or \
         credit, or another part of that invoice. To end it, cancel its subscription at the \
         provider.",
        payment.id,
        quoted(&order.id)
    );
    notices::open_once(
        tx,
        &Notice::new(NoticeKind::StillHasAccess, &payment.id, message).about_order(order.seq),
    )
}

/// For a subscription whose plan is no longer its order's.
pub fn report_unpaid_change(tx: &Tx, subscription: &Subscription, order: &Order) -> Result<()> {
    let Some(change) = &subscription.snapshot.unpaid_change else {
        return Ok(());
    };
    let outcome = match change.debt {
        Debt::Open => return Ok(()),
        Debt::InTheWay => {
            "They have paid for a later change, and get neither until that invoice is paid or void."
        }
        Debt::WrittenOff => "The buyer keeps what they had until they pay it, or a renewal.",
        Debt::Replaced => {
            "They have paid a smaller one since, and so get the new plan. Check that it covers \
             that plan."
        }
    };
    let message = format!(
        "The subscription of order {} has changed its plan, but invoice {} for that was not \
         paid. {outcome}",
        quoted(&order.id),
        change.invoice
    );
    let subject = format!("{}#{:?}", change.invoice, change.debt);
    notices::open_once(
        tx,
        &Notice::new(NoticeKind::ChangeUnpaid, &subject, message).about_order(order.seq),
    )
}

/// A subscription's order ends with it, and so cannot hold what was bought for good.
pub fn report_one_off_product(
    tx: &Tx,
    payment: &Payment,
    subscription: &str,
    product: &Product,
    quantity: i64,
) -> Result<()> {
    let message = format!(
        "Subscription {subscription} was paid together with {} (quantity {quantity}), which is \
         not part of it. Send each one with `paidonce orders give`, and a new `--id`.",
        product.name
    );
    let subject = format!("{}#{}", payment.seq, product.id);
    notices::open_once(
        tx,
        &Notice::new(NoticeKind::NothingToDeliver, &subject, message),
    )
}

/// For a subscription whose lines have just changed.
pub fn report_if_not_ours(tx: &Tx, subscription: &Subscription) -> Result<()> {
    let Err(cause) = matching::items_subscribed_to(subscription, &tx.shop.config.catalogue) else {
        return notices::close(tx, NoticeKind::UnmatchedSubscriber, &subscription.id);
    };
    let Some(order) = find::order_at(tx, subscription.order_seq)? else {
        return Ok(());
    };
    let outcome = if order.items.is_empty() {
        "the order holds no product, so no effect was told. Check that its buyer has what they \
         now pay for."
            .to_owned()
    } else {
        format!(
            "{cause}. The buyer keeps what they had until a product has that price or plan, and \
             you reload the configuration."
        )
    };
    let message = format!(
        "The subscription of order {} has changed its plan, but {outcome}",
        quoted(&order.id)
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::UnmatchedSubscriber, &subscription.id, message)
            .about_order(order.seq),
    )
}

/// For an order whose access has ended.
fn report_if_shut_out(
    tx: &Tx,
    subscription: &Subscription,
    order: &Order,
    payments: &[Payment],
    term: Term,
) -> Result<()> {
    let id = quoted(&order.id);
    let (subject, message) = if let Some(payment) = subscription.paid_after_its_end(payments) {
        let amount = payment.facts.money(payment.facts.received());
        (
            payment.id.clone(),
            format!(
                "Order {id} was paid {amount} after its subscription was cancelled, which gives \
                 no access. Refund payment {}, or make it up to the buyer.",
                payment.id
            ),
        )
    } else if let Some(until) = subscription.paid_beyond_its_suspension(payments) {
        let remedy = match subscription.snapshot.status {
            SubscriptionStatus::Canceled => "Start a new one for that time",
            _ => "Void that debt",
        };
        (
            format!("{}#{until}", subscription.id),
            format!(
                "The access of order {id} has ended, as its provider has stopped its subscription \
                 over a debt. But it is paid for until {}. {remedy}, or refund the rest.",
                iso_date(until)
            ),
        )
    } else if subscription.is_active_unpaid(payments, term) {
        (
            format!("{}#{}", subscription.id, term.valid_until),
            format!(
                "The access of order {id} has ended, as no payment covers the time since {}. \
                 Its provider still calls its subscription active, so look at its invoices \
                 there.",
                iso_date(term.valid_until)
            ),
        )
    } else {
        return Ok(());
    };
    notices::open_once(
        tx,
        &Notice::new(NoticeKind::BuyerShutOut, &subject, message).about_order(order.seq),
    )
}

/// For one with no order, whose plan has just changed. Its payments are for what it was before.
pub fn report_if_now_ours(tx: &Tx, provider: &str, id: &str) -> Result<()> {
    let Some(subscription) = store::subscriptions::get(tx.db, provider, id)? else {
        return Ok(());
    };
    let snapshot = &subscription.snapshot;
    let payments = store::payments::of_subscription(tx.db, provider, id)?;
    if subscription.order_seq.is_some()
        || snapshot.account.is_some()
        || !snapshot.status.gives_access()
        || payments.iter().any(|payment| payment.review.is_some())
        || matching::items_subscribed_to(&subscription, &tx.shop.config.catalogue).is_err()
    {
        return Ok(());
    }
    let message = format!(
        "Subscription {id} has moved to a product of yours, and has no order. To deliver it, run \
         `paidonce payments accept ID --product NAME` on its last payment."
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::UnmatchedSubscriber, id, message),
    )
}
