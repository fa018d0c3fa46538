//! A subscription's change of price or quantity. Its keys stay the same.

use crate::{
    app::{
        goods::keys,
        intents::queue::{self, About},
        notices,
    },
    context::{Result, Tx, find},
    domain::{
        catalogue::KeySupply,
        entitlement::Entitlement,
        intent::Occurrence,
        matching,
        notice::{Notice, NoticeKind},
        order::{Item, Order},
        payment::{Payment, PaymentState},
        subscription::Subscription,
        text::quoted,
        trigger::Trigger,
    },
    store,
};

pub fn follow(tx: &Tx, subscription: &Subscription, order: &mut Order) -> Result<()> {
    let Ok(items) = matching::items_subscribed_to(subscription, &tx.shop.config.catalogue) else {
        return Ok(());
    };
    if items == order.items || items.is_empty() || !subscription.has_current_lines() {
        return Ok(());
    }
    // Nothing tells when it changed, so it may have been while we were away.
    let is_in_doubt = !store::doubts::of_source(tx.db, subscription.source)?.is_empty();
    let mut dropped = store::entitlements::of_order(tx.db, order.seq)?;
    dropped.retain(|owned| items.iter().all(|item| item.product != owned.product));
    // A key that is in use moves before one that was given up.
    dropped.sort_by_key(|owned| owned.quantity > 0);
    for item in &items {
        if store::entitlements::get(tx.db, order.seq, &item.product)?.is_none()
            && let Some(former) = dropped.pop()
        {
            store::entitlements::change_product(tx.db, &former, &item.product)?;
        }
        resize(tx, order, item, is_in_doubt)?;
    }
    for owned in dropped {
        store::entitlements::save(
            tx.db,
            &Entitlement {
                quantity: 0,
                keys_owed: 0,
                ..owned
            },
        )?;
    }
    let before = order.clone();
    order.items = items;
    report_untold_change(tx, subscription, &before, order)?;
    store::orders::set_items(tx.db, order)?;
    let subject = format!("{}#{}", order.id, subscription.checked_at);
    let changed = Occurrence {
        is_in_doubt,
        ..Occurrence::new(Trigger::OrderChanged, &subject)
    };
    queue::enqueue(
        tx,
        &changed,
        About {
            order: Some(order),
            payment_seq: None,
            source: Some(subscription.source),
        },
    )?;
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

/// An effect for only some products may gain or lose the order, and hear nothing of it.
fn report_untold_change(
    tx: &Tx,
    subscription: &Subscription,
    before: &Order,
    after: &Order,
) -> Result<()> {
    let source = tx.source_name(subscription.source)?;
    for effect in tx.shop.config.effects.values() {
        let covers = |order| {
            effect
                .on
                .iter()
                .any(|trigger| effect.fires_for(*trigger, Some(order), Some(&source)))
        };
        if covers(before) != covers(after)
            && !effect.writes_to_buyer()
            && !effect.on.contains(&Trigger::OrderChanged)
        {
            let message = format!(
                "Order {} has changed its plan, but your {} does not listen for order.changed. Give or take that access by hand.",
                quoted(&after.id),
                crate::views::words::effect(tx.shop, &effect.name)
            );
            let subject = format!("{}#{}", after.id, effect.name);
            notices::open(
                tx,
                &Notice::new(NoticeKind::RevocationUntold, &subject, message)
                    .about_order(after.seq),
            )?;
        }
    }
    Ok(())
}

/// The provider keeps the new plan when the payment for the change goes back, and so do we.
pub fn report_refunded_changes(tx: &Tx, order: &Order, payments: &[Payment]) -> Result<()> {
    for payment in payments {
        let kind = NoticeKind::RevocationUntold;
        if payment.state == PaymentState::Reversed
            && payment.is_renewal()
            && payment.facts.period_end.is_none()
            && store::notices::last_opened_at(tx.db, kind, &payment.id)?.is_none()
        {
            let message = format!(
                "Payment {} was taken back, but it bought no period, so order {} keeps its plan. If it paid for an upgrade, change the plan back at the provider.",
                payment.id,
                quoted(&order.id)
            );
            notices::open(
                tx,
                &Notice::new(kind, &payment.id, message).about_order(order.seq),
            )?;
        }
    }
    Ok(())
}

/// A subscription's order ends with it, and so cannot hold what was bought for good.
pub fn report_one_off_products(
    tx: &Tx,
    subscription: &Subscription,
    codes: &[String],
) -> Result<()> {
    for code in codes {
        if let Some(product) = tx
            .shop
            .config
            .catalogue
            .by_item(&subscription.provider, code)
        {
            let message = format!(
                "Subscription {} was paid together with {}, which is not part of it. Send that with `paidonce orders give`.",
                subscription.id, product.name
            );
            let subject = format!("{}#{}", subscription.id, product.id);
            if store::notices::last_opened_at(tx.db, NoticeKind::NothingToDeliver, &subject)?
                .is_none()
            {
                notices::open(
                    tx,
                    &Notice::new(NoticeKind::NothingToDeliver, &subject, message),
                )?;
            }
        }
    }
    Ok(())
}

/// The lost database may have given the new seats their keys, which are still in our pool.
fn doubt_seats(tx: &Tx, order: &Order, owned: &Entitlement) -> Result<()> {
    store::keys::ask_about_frozen_pools(tx.db)?;
    store::keys::doubt_seats(tx.db, &owned.product, owned.keys_owed)?;
    let message = format!(
        "Order {} gained seats while paidonce was away, and gets keys for them. If a lost database gave it some already, run `paidonce keys disable KEY` for those.",
        quoted(&order.id)
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::Oversale, &order.id, message).about_order(order.seq),
    )
}

/// For a subscription whose lines have just changed.
pub fn report_if_not_ours(tx: &Tx, subscription: &Subscription) -> Result<()> {
    let Err(cause) = matching::items_subscribed_to(subscription, &tx.shop.config.catalogue) else {
        return notices::close(tx, NoticeKind::UnmatchedSubscriber, &subscription.id);
    };
    let Some(order) =
        find::order_at(tx, subscription.order_seq)?.filter(|order| !order.items.is_empty())
    else {
        return Ok(());
    };
    let message = format!(
        "The subscription of order {} has changed its plan, but {cause}. The buyer keeps what they had.",
        quoted(&order.id)
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::UnmatchedSubscriber, &subscription.id, message)
            .about_order(order.seq),
    )
}
