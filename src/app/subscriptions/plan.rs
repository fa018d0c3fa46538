//! A subscription's change of price or quantity. Its keys stay the same.

use crate::{
    app::{
        goods::keys,
        intents::queue::{self, About},
        notices,
    },
    context::{Result, Tx, find},
    domain::{
        entitlement::Entitlement,
        intent::Occurrence,
        matching,
        notice::{Notice, NoticeKind},
        order::{Item, Order},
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
    let mut dropped = store::entitlements::of_order(tx.db, order.seq)?;
    dropped.retain(|owned| items.iter().all(|item| item.product != owned.product));
    for item in &items {
        if store::entitlements::get(tx.db, order.seq, &item.product)?.is_none()
            && let Some(former) = dropped.pop()
        {
            store::entitlements::change_product(tx.db, &former, &item.product)?;
        }
        resize(tx, order, item)?;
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
    order.items = items;
    store::orders::set_items(tx.db, order)?;
    let changed = Occurrence::new(
        Trigger::OrderChanged,
        &format!("{}#{}", order.id, subscription.checked_at),
    );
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

fn resize(tx: &Tx, order: &Order, item: &Item) -> Result<()> {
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
    keys::serve_waiting(tx, product)?;
    Ok(())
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
