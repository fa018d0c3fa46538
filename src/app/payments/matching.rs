//! Loading the orders that a payment could be for, and storing the one that it makes. The rule is `domain::matching`.

use crate::{
    context::{Result, Tx, find},
    domain::{
        matching::{self, Found},
        order::Order,
        payment::{
            Match, Payment,
            facts::{Facts, Firmness},
        },
        subscription::{Subscription, SubscriptionStatus},
    },
    store,
};

/// Assigns the payment to its order, and returns that order.
pub fn assign(tx: &Tx, payment: &mut Payment) -> Result<Option<Order>> {
    if payment.is_bound() {
        return find::order_at(tx, payment.order_seq);
    }
    if let Some(id) = &payment.facts.subscription
        && let Some(order_seq) = store::subscriptions::get(tx.db, &payment.provider, id)?
            .filter(|subscription| !may_be_for_a_new_order(payment, subscription))
            .and_then(|subscription| subscription.order_seq)
    {
        payment.assign(order_seq, Match::Subscription);
        return find::order_at(tx, Some(order_seq));
    }
    if payment.facts.buys_credit {
        payment.unassign();
        return Ok(None);
    }
    let order_listing_payment = order_that_lists(tx, &payment.id, payment.facts.other_ids())?;
    let claimed = match &payment.facts.claim {
        Some(claim) => store::orders::by_id(tx.db, &claim.order_id)?,
        None => None,
    };
    let (order, matched) = match matching::find_order(
        payment,
        order_listing_payment,
        claimed,
        &tx.shop.config.catalogue,
        tx.now,
    ) {
        Found::Registered(order, matched) => (Some(order), matched),
        Found::FromCatalogue(order) => {
            (store_catalogue_order(tx, payment, order)?, Match::Catalogue)
        }
        Found::Nothing => (None, Match::Catalogue),
    };
    match &order {
        Some(order) => payment.assign(order.seq, matched),
        None => payment.unassign(),
    }
    Ok(order)
}

/// A subscriber who was deleted, and buys credit again, has come back.
fn may_be_for_a_new_order(payment: &Payment, subscription: &Subscription) -> bool {
    payment.facts.buys_credit
        && payment.order_seq.is_none()
        && subscription.snapshot.status == SubscriptionStatus::Canceled
}

/// The order that was registered with the payment's id or, failing that, with one of its `other_ids`.
pub fn order_that_lists<'i>(
    tx: &Tx,
    payment_id: &'i str,
    other_ids: impl IntoIterator<Item = &'i str>,
) -> Result<Option<Order>> {
    let other_ids = other_ids.into_iter().filter(|id| *id != payment_id);
    for id in [payment_id].into_iter().chain(other_ids) {
        if let Some(order) = store::orders::that_lists(tx.db, id)? {
            return Ok(Some(order));
        }
    }
    Ok(None)
}

/// The registered order that these facts are firmly for.
pub fn order_named(tx: &Tx, payment_id: &str, facts: &Facts) -> Result<Option<Order>> {
    if let Some(order) = order_that_lists(tx, payment_id, facts.other_ids())? {
        return Ok(Some(order));
    }
    match &facts.claim {
        Some(claim) if claim.firmness == Firmness::Final => {
            Ok(store::orders::by_id(tx.db, &claim.order_id)?.filter(|order| order.registered))
        }
        _ => Ok(None),
    }
}

/// A buyer can make a buy page's id up, so two purchases can both lead to the id of the `fresh` order.
fn is_id_taken_by_another_purchase(tx: &Tx, payment: &Payment, fresh: &Order) -> Result<bool> {
    let Some(stored) = store::orders::by_id(tx.db, &fresh.id)?.filter(|order| !order.registered)
    else {
        return Ok(false);
    };
    let subscription = &payment.facts.subscription;
    let is_the_same_purchase = |other: &Payment| {
        other.id == payment.id
            || (other.facts.subscription == *subscription
                && (subscription.is_some() || stored.items == fresh.items))
    };
    let others = store::payments::that_count(tx.db, stored.seq)?;
    Ok(stored.basis.is_some() || !others.iter().all(is_the_same_purchase))
}

/// None if a registered order has taken its id.
pub(super) fn store_catalogue_order(
    tx: &Tx,
    payment: &Payment,
    mut order: Order,
) -> Result<Option<Order>> {
    if matching::buy_page_order(payment).is_some()
        && is_id_taken_by_another_purchase(tx, payment, &order)?
    {
        order.id = matching::id_of_purchase(payment).to_owned();
    }
    if store::orders::insert(tx.db, &mut order)? {
        return Ok(Some(order));
    }
    let stored = match store::orders::by_id(tx.db, &order.id)? {
        Some(stored) if !stored.registered => stored,
        _ => return Ok(None),
    };
    let Some(repriced) = matching::reprice(&stored, order) else {
        return Ok(Some(stored));
    };
    store::orders::reprice(tx.db, &repriced)?;
    Ok(Some(repriced))
}
