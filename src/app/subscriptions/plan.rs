//! A subscription's change of price or quantity. Its keys stay the same.

use std::collections::{BTreeMap, BTreeSet};

use super::odd_changes;
use crate::{
    app::{
        goods::{keys, stock},
        intents::{
            change,
            queue::{self, About},
            untold,
        },
        notices,
    },
    context::{Result, Tx, find},
    domain::{
        catalogue::KeySupply,
        entitlement::Entitlement,
        intent::{Occurrence, Wait},
        matching,
        notice::{Notice, NoticeKind},
        order::{Item, Order},
        payment::Payment,
        subscription::Subscription,
        text::quoted,
        trigger::Trigger,
    },
    store,
};

pub fn follow(tx: &Tx, subscription: &Subscription, order: &mut Order) -> Result<()> {
    let catalogue = &tx.shop.config.catalogue;
    if matching::items_subscribed_to(subscription, catalogue)
        .is_ok_and(|items| items != order.items)
    {
        odd_changes::report_unpaid_change(tx, subscription, order)?;
    }
    let Ok(items) = matching::items_paid_for(subscription, catalogue) else {
        return Ok(());
    };
    if items == order.items || items.is_empty() {
        return Ok(());
    }
    // Nothing tells when it changed, so it may have been while we were away.
    let is_in_doubt =
        store::doubts::has_any(tx.db, subscription.source)? || is_just_recovered(tx, order)?;
    let mut dropped = store::entitlements::of_order(tx.db, order.seq)?;
    let owned_before = as_the_buyer_sees(&dropped);
    dropped.retain(|owned| items.iter().all(|item| item.product != owned.product));
    report_goods_never_subscribed_to(tx, subscription, order, &dropped)?;
    let before = order.clone();
    order.has_changed_product |= items.len() != before.items.len()
        || items.iter().any(|item| !before.has_product(&item.product));
    (order.items, order.has_changed_plan) = (items, true);
    store::orders::change_plan(tx.db, order)?;
    let for_sale = &catalogue.for_sale;
    let mut successions = hand_over(tx, order, &mut dropped)?;
    for item in &order.items {
        let owned = store::entitlements::get(tx.db, order.seq, &item.product)?;
        let mut counted = owned.as_ref().map_or(0, |owned| owned.quantity);
        if let Some(former) = successions.remove(&item.product) {
            store::entitlements::change_product(tx.db, &former, &item.product)?;
            // A product that has left the configuration may only have been renamed.
            if !for_sale.contains_key(&former.product) {
                counted = former.quantity;
            }
        }
        if let Some(product) = for_sale
            .get(&item.product)
            .filter(|_| item.quantity > counted)
        {
            stock::take(tx, order, product, item.quantity - counted)?;
        }
        resize(tx, order, item, is_in_doubt)?;
    }
    for mut owned in dropped {
        (owned.quantity, owned.keys_owed) = (0, 0);
        store::entitlements::save(tx.db, &owned)?;
    }
    // It may be owed fewer keys now, or those of another product.
    for product in before
        .items
        .iter()
        .filter_map(|item| tx.shop.config.catalogue.for_sale.get(&item.product))
    {
        keys::serve_waiting(tx, product)?;
    }
    change::wake_waiting(tx, &store::intents::of_order(tx.db, order.seq)?, Wait::Keys)?;
    untold::report_unheard_change(tx, subscription, &before, order)?;
    let is_only_renamed = catalogue.first_not_for_sale(&before).is_some()
        && owned_before == as_the_buyer_sees(&store::entitlements::of_order(tx.db, order.seq)?);
    let subject = format!("{}#{}", order.id, tx.now);
    let changed = Occurrence {
        is_in_doubt,
        ..Occurrence::new(Trigger::OrderChanged, &subject)
    };
    let about = |order| About {
        order: Some(order),
        payment_seq: None,
        source: Some(subscription.source),
    };
    // Those for the plan that it leaves hear of it too.
    for plan in [&before, order] {
        for effect in queue::listeners(tx, Trigger::OrderChanged, about(plan))? {
            if !(is_only_renamed && effect.writes_to_buyer()) {
                queue::enqueue_for(tx, effect, &changed, about(order))?;
            }
        }
    }
    if !is_only_renamed {
        untold::report_unsent_goods(tx, &before, order, about(order))?;
    }
    Ok(())
}

/// Gives an unpaid order the plan that the `payment`'s subscription began with, which is what was first delivered.
pub fn rewind(tx: &Tx, mut order: Order, payment: &Payment) -> Result<Order> {
    let (provider, Some(id)) = (&payment.provider, &payment.facts.subscription) else {
        return Ok(order);
    };
    let subscription = store::subscriptions::get(tx.db, provider, id)?;
    let first = store::payments::of_subscription(tx.db, provider, id)?
        .into_iter()
        .map(|payment| payment.facts)
        .filter(|facts| !facts.period_lines.is_empty())
        .min_by_key(|facts| (facts.created, facts.period_end));
    let catalogue = &tx.shop.config.catalogue;
    if !order.registered
        && let Some((subscription, first)) = subscription.zip(first)
        && let Ok(items) = matching::items_on(&first.period_lines, &subscription, catalogue)
    {
        order.items = items;
        store::orders::reprice(tx.db, &order)?;
    }
    Ok(order)
}

/// Whether the owner's answer after a restore has only now made the order a paid one.
fn is_just_recovered(tx: &Tx, order: &Order) -> Result<bool> {
    let is_in_doubt =
        |payer: Payment| payer.assessment.doubt.is_open() && !payer.assessment.accepted;
    Ok(order.paid_at == Some(tx.now) && find::payer(tx, order)?.is_some_and(is_in_doubt))
}

/// For each product that is new to the order, the one of the `dropped` whose place and keys it takes.
/// Products with keys pair with each other first. One that was given up earlier has no successor.
fn hand_over(
    tx: &Tx,
    order: &Order,
    dropped: &mut Vec<Entitlement>,
) -> Result<BTreeMap<String, Entitlement>> {
    let catalogue = &tx.shop.config.catalogue;
    let has_keys = |id: &str| {
        catalogue
            .for_sale_or_discontinued(id)
            .is_some_and(|product| product.keys.is_some())
    };
    let mut new = Vec::new();
    for item in &order.items {
        if store::entitlements::get(tx.db, order.seq, &item.product)?.is_none() {
            new.push(item.product.clone());
        }
    }
    let mut former: Vec<Entitlement> = dropped.extract_if(.., |owned| owned.quantity > 0).collect();
    new.sort_by_key(|id| (!has_keys(id), id.clone()));
    former.sort_by_key(|owned| (!has_keys(&owned.product), owned.product.clone()));

    let new_with_keys = new.iter().filter(|id| has_keys(id)).count();
    let former_with_keys = former
        .iter()
        .filter(|owned| has_keys(&owned.product))
        .count();
    if new_with_keys * former_with_keys > 1 {
        let message = format!(
            "Order {} has changed several products with keys at once. Check that each key went \
             to the right one, and if not, run `paidonce keys replace KEY`.",
            quoted(&order.id)
        );
        let notice = Notice::new(NoticeKind::BuyerShutOut, &order.id, message);
        notices::open(tx, &notice.about_order(order.seq))?;
    }
    dropped.extend(former.drain(new.len().min(former.len())..));
    Ok(new.into_iter().zip(former).collect())
}

/// A buyer knows a product by its name, and never sees its id.
fn as_the_buyer_sees(owned: &[Entitlement]) -> BTreeSet<(String, i64)> {
    owned
        .iter()
        .filter(|owned| owned.quantity > 0)
        .map(|owned| (owned.name.clone(), owned.quantity))
        .collect()
}

/// A registered order may hold more than its subscription, and loses that as soon as it is paid.
fn report_goods_never_subscribed_to(
    tx: &Tx,
    subscription: &Subscription,
    order: &Order,
    dropped: &[Entitlement],
) -> Result<()> {
    let is_just_paid = order.registered && order.paid_at == Some(tx.now);
    let Some(payer) = find::payer(tx, order)?.filter(|_| is_just_paid) else {
        return Ok(());
    };
    for owned in dropped {
        if let Some(product) = tx.shop.config.catalogue.for_sale.get(&owned.product) {
            odd_changes::report_one_off_product(
                tx,
                &payer,
                &subscription.id,
                product,
                owned.quantity,
            )?;
        }
    }
    Ok(())
}

fn resize(tx: &Tx, order: &Order, item: &Item, is_in_doubt: bool) -> Result<()> {
    let Some(product) = tx.shop.config.catalogue.for_sale.get(&item.product) else {
        return Ok(());
    };
    let mut owned = Entitlement::grant(
        order.seq,
        product,
        item.quantity,
        order.paid_at.unwrap_or(tx.now),
    );
    let held = store::keys::of_entitlement(tx.db, &owned)?.len() as i64;
    owned.keys_owed = (owned.keys_owed - held).max(0);
    store::entitlements::save(tx.db, &owned)?;
    if is_in_doubt && owned.keys_owed > 0 && product.keys == Some(KeySupply::Pool) {
        doubt_seats(tx, order, &owned)?;
    }
    keys::serve_waiting(tx, product)?;
    Ok(())
}

/// The lost database may have given the new seats their keys, which are still in our pool.
fn doubt_seats(tx: &Tx, order: &Order, owned: &Entitlement) -> Result<()> {
    store::keys::ask_about_frozen_pools(tx.db)?;
    store::keys::doubt_seats(tx.db, &owned.product, owned.keys_owed)?;
    let message = format!(
        "Order {} gained seats while paidonce was away, and gets keys for them. \
         If a lost database gave it some already, run `paidonce keys disable KEY` for those.",
        quoted(&order.id)
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::StillHasAccess, &order.id, message).about_order(order.seq),
    )
}
