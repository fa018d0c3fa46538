//! A buyer who gave no address, and has had everything from their order's page.

use crate::{
    app::intents::change,
    context::{Result, Tx, find},
    domain::{
        catalogue::Product,
        intent::{State, Wait, transition::Change},
        order::{Item, Order},
    },
    store,
};

/// Whether a visit by the order's buyer would be worth noting.
pub fn is_news(tx: &Tx, token: &str) -> Result<bool> {
    let order = find::order_by_token(tx, token)?;
    let has_address = find::recipient(tx, &order, None)?.is_some();
    let is_complete = store::entitlements::of_order(tx.db, order.seq)?
        .iter()
        .all(|owned| owned.keys_owed == 0);
    Ok(!order.is_collected && !has_address && is_complete && has_goods(tx, &order))
}

fn has_goods(tx: &Tx, order: &Order) -> bool {
    let catalogue = &tx.shop.config.catalogue;
    let has_goods = |item: &Item| {
        catalogue
            .for_sale_or_discontinued(&item.product)
            .is_some_and(Product::has_goods)
    };
    !order.items.is_empty() && order.items.iter().all(has_goods)
}

/// Its receipt then needs no address, and the owner no alert.
pub fn note(tx: &Tx, token: &str) -> Result<()> {
    let order = find::order_by_token(tx, token)?;
    store::orders::mark_collected(tx.db, order.seq)?;
    for intent in store::intents::of_order(tx.db, order.seq)? {
        if intent.state == State::Waiting(Wait::Address) {
            change::apply(tx, &intent, Change::Wake)?;
        }
    }
    Ok(())
}
