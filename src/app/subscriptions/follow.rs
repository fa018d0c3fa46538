//! Keeping a subscription's order in step with it. The rules are in `domain::subscription`.

use super::{odd_changes, period_prices, plan};
use crate::{
    app::{
        goods::{downloads, entitlements, stock, terms},
        history::Cause,
        intents::{
            follow_order,
            queue::{self, About},
        },
        notices,
        payments::apply,
        restore::lost_word,
    },
    context::{Result, Tx, find},
    domain::{
        intent::{Details, Occurrence},
        matching,
        notice::NoticeKind,
        order::{Order, OrderState},
        payment::{Payment, PaymentState, facts::have_a_code_in_common, payer_of},
        subscription::{Subscription, is_cut_short_by_refund},
        time::Millis,
        trigger::Trigger,
    },
    store,
};

/// For a payment that has just been decided on.
pub fn after_decision(tx: &Tx, payment: &Payment) -> Result<()> {
    let Some(id) = &payment.facts.subscription else {
        return Ok(());
    };
    if payment.facts.buys_credit
        && payment.state == PaymentState::Settled
        && payment.assessment.settled_at == Some(tx.now)
    {
        // The subscriber's own webhook may have been lost.
        let stored = store::subscriptions::get(tx.db, &payment.provider, id)?;
        let subscription =
            stored.unwrap_or_else(|| Subscription::new(id, &payment.provider, payment.source));
        return Ok(store::subscriptions::save(
            tx.db,
            &Subscription {
                check_at: Some(tx.now),
                ..subscription
            },
        )?);
    }
    keep_in_step(tx, &payment.provider, id)
}

pub fn keep_in_step(tx: &Tx, provider: &str, id: &str) -> Result<()> {
    join_payments(tx, provider, id)?;
    let Some(mut subscription) = store::subscriptions::get(tx.db, provider, id)? else {
        return Ok(());
    };
    let Some(mut order) =
        find::order_at(tx, subscription.order_seq)?.filter(|order| order.state == OrderState::Paid)
    else {
        return Ok(());
    };
    follow_order::follow_money(tx, &order)?;
    let payments = store::payments::of_subscription(tx.db, provider, id)?;
    if !is_ended_by_refund(tx, &subscription, &order, &payments) {
        plan::follow(tx, &subscription, &mut order)?;
    }
    period_prices::learn_from_payments(tx, &order, &payments)?;
    let renewals = subscription.take_renewals(&payments);
    announce_renewals(tx, &renewals, &subscription, &order, &payments)?;
    if subscription.has_lost_first_period(&payments) {
        follow_order::let_first_delivery_cover_a_renewal(tx, &order)?;
    } else {
        follow_order::uncover_renewals(tx, &order)?;
    }

    let grace = tx.shop.config.catalogue.grace_for(&order.items);
    let term = subscription.term(&payments, grace);
    if term.is_none_or(|term| !term.is_over(tx.now)) {
        lost_word::report_lapse(tx, &order, &payments, grace)?;
    }
    if !renewals.is_empty() && term.is_some_and(|term| term.is_over(tx.now)) {
        // We hear of a period that has run out already. The last word must be that it has.
        terms::withdraw_end(tx, &mut order)?;
    }
    if let Some(term) = term.filter(|_| subscription.snapshot.account.is_none()) {
        odd_changes::report_on_payments(tx, &subscription, &order, &payments, term)?;
    }
    let ask_at = term
        .filter(|term| subscription.must_ask_before(*term))
        .map(|term| term.ends_at);
    // A check that is due already still stands.
    subscription.check_at = subscription.check_at.filter(|at| *at <= tx.now).or(ask_at);
    let snapshot = &subscription.snapshot;
    if snapshot.is_period_unpaid
        && subscription.checked_at < tx.now
        && payments.iter().any(|payment| snapshot.is_given_by(payment))
    {
        // A change of plan may have waited for that period.
        subscription.check_at = Some(tx.now);
    }
    store::subscriptions::save(tx.db, &subscription)?;
    store::entitlements::set_term(tx.db, order.seq, term)?;
    terms::set(tx, order, term, ask_at.is_none())
}

/// The provider still calls its period paid, and would let it change to any plan.
fn is_ended_by_refund(
    tx: &Tx,
    subscription: &Subscription,
    order: &Order,
    payments: &[Payment],
) -> bool {
    let grace = tx.shop.config.catalogue.grace_for(&order.items);
    subscription
        .term(payments, grace)
        .is_some_and(|term| term.is_over(tx.now) && is_cut_short_by_refund(term, payments))
}

/// An order whose payments are not all of one subscription follows that of its payer, or none if it has none.
pub fn follow_payer(tx: &Tx, order_seq: Option<i64>) -> Result<()> {
    let Some(order) = find::order_at(tx, order_seq)? else {
        return Ok(());
    };
    let (Some(payer), Some(former)) = (
        find::payer(tx, &order)?,
        store::subscriptions::of_order(tx.db, order.seq)?,
    ) else {
        return Ok(());
    };
    if !payer.is_good() || payer.facts.subscription.as_ref() == Some(&former.id) {
        return Ok(());
    }
    store::subscriptions::save(
        tx.db,
        &Subscription {
            order_seq: None,
            check_at: None,
            ..former
        },
    )?;
    match &payer.facts.subscription {
        Some(id) => keep_in_step(tx, &payer.provider, id),
        None => {
            let start = entitlements::start_of_access(tx, Some(payer.source));
            entitlements::start_terms_at(tx, order.seq, start)
        }
    }
}

/// The order that one of the `payments` pays, unless it has a subscription already.
fn order_to_join(tx: &Tx, payments: &[Payment]) -> Result<Option<i64>> {
    let spent = payments.iter().find(|payment| payment.spent);
    let Some(order) = find::order_at(tx, spent.and_then(|payment| payment.order_seq))? else {
        return Ok(None);
    };
    let is_free = store::subscriptions::of_order(tx.db, order.seq)?.is_none();
    Ok((is_free && payer_of(&order, payments).is_some()).then_some(order.seq))
}

/// The first payment to pay an order ties the subscription to it. The others then follow.
fn join_payments(tx: &Tx, provider: &str, id: &str) -> Result<()> {
    let Some(mut subscription) = store::subscriptions::get(tx.db, provider, id)? else {
        return Ok(());
    };
    let payments = store::payments::of_subscription(tx.db, provider, id)?;
    let first = payments.iter().find(|payment| payment.spent);
    if subscription.order_seq.is_none() {
        subscription.order_seq = order_to_join(tx, &payments)?;
        if subscription.order_seq.is_none() {
            return Ok(());
        }
        store::subscriptions::save(tx.db, &subscription)?;
        // Its plan may have changed before we heard of it.
        if first.is_some_and(|first| first.facts.lines != subscription.snapshot.lines) {
            odd_changes::report_if_not_ours(tx, &subscription)?;
        }
    }
    let is_for_an_earlier_plan = |payment: &Payment| {
        first.is_some_and(|first| {
            let (own, ours) = (&payment.facts.lines, &first.facts.lines);
            payment.seq < first.seq && !own.is_empty() && !have_a_code_in_common(own, ours)
        })
    };
    let joining = payments.iter().filter(|payment| {
        !is_for_an_earlier_plan(payment) && payment.assessment.dismissed.is_none()
    });
    for seq in joining.map(|payment| payment.seq) {
        // Deciding on one may have decided on the next.
        if let Some(payment) = store::payments::get(tx.db, seq)?
            && !payment.is_bound()
            && !payment.is_renewal()
        {
            apply::redecide(
                tx,
                payment.clone(),
                payment,
                Cause::News("its subscription's order was found"),
            )?;
        }
    }
    Ok(())
}

fn announce_renewals(
    tx: &Tx,
    period_ends: &[Millis],
    subscription: &Subscription,
    order: &Order,
    payments: &[Payment],
) -> Result<()> {
    for &end in period_ends {
        let payment = payments
            .iter()
            .filter(|payment| payment.is_good() && !payment.facts.is_no_renewal)
            .find(|payment| payment.facts.renews_until() == Some(end));
        // The plan may have changed again before we heard of this period.
        let billed = payment.and_then(|payment| {
            let catalogue = &tx.shop.config.catalogue;
            matching::items_on(&payment.facts.period_lines, subscription, catalogue).ok()
        });
        let billed = billed.filter(|items| !items.is_empty());
        let as_billed = Order {
            items: billed.clone().unwrap_or_else(|| order.items.clone()),
            ..order.clone()
        };
        let renewed = Occurrence {
            details: Details {
                items: billed,
                ..Details::default()
            },
            is_in_doubt: match payment {
                Some(payment) => payment.assessment.doubt.is_open(),
                // Nothing tells when it was renewed, so it may have been while we were away.
                None => store::doubts::has_any(tx.db, subscription.source)?,
            },
            ..Occurrence::new(Trigger::OrderRenewed, &format!("{}#{end}", order.id))
        };
        let payment_seq = payment
            .filter(|payment| payment.order_seq == Some(order.seq))
            .map(|payment| payment.seq);
        queue::enqueue(
            tx,
            &renewed,
            About {
                order: Some(&as_billed),
                payment_seq,
                source: Some(subscription.source),
            },
        )?;
        downloads::start_afresh(tx, order)?;
        stock::take_parcels(tx, &as_billed)?;
    }
    Ok(())
}

/// For subscribers who changed to a plan that was not in the configuration then.
pub fn apply_plans_now_known(tx: &Tx) -> Result<()> {
    for subscription in store::subscriptions::with_plan_once_unknown(tx.db)? {
        if matching::items_subscribed_to(&subscription, &tx.shop.config.catalogue).is_ok() {
            notices::close(tx, NoticeKind::UnmatchedSubscriber, &subscription.id)?;
            keep_in_step(tx, &subscription.provider, &subscription.id)?;
        }
    }
    Ok(())
}
