//! Stock.

use super::products;
use crate::{
    app::notices,
    context::{Error, Result, Tx},
    domain::{
        catalogue::Product,
        notice::{Notice, NoticeKind},
        order::Order,
        payment::{Payment, Review},
        stock::{self, Taken},
        text::quoted,
    },
    store,
};

const MOST_STOCK: i64 = 1_000_000_000;

pub fn set<'t>(tx: &Tx<'t>, product: &str, quantity: i64) -> Result<&'t Product> {
    let product = products::find(tx, product)?;
    if !product.track_stock {
        return Err(Error::Conflict(format!(
            "product {} needs track_stock = true",
            product.id
        )));
    }
    if !(0..=MOST_STOCK).contains(&quantity) {
        return Err(Error::invalid(
            "quantity",
            format!("must be 0 to {MOST_STOCK}"),
        ));
    }
    store::products::set_stock(tx.db, &product.id, quantity)?;
    Ok(product)
}

/// None unless it is tracked.
pub fn tracked(tx: &Tx, product: &Product) -> Result<Option<i64>> {
    Ok(product
        .track_stock
        .then(|| store::products::stock(tx.db, &product.id))
        .transpose()?)
}

/// What is in stock and not reserved.
pub fn available(tx: &Tx, product: &Product) -> Result<Option<i64>> {
    let Some(in_stock) = tracked(tx, product)? else {
        return Ok(None);
    };
    Ok(Some(
        in_stock - store::checkouts::reserved(tx.db, &product.id)?,
    ))
}

pub fn check_available(tx: &Tx, product: &Product, quantity: i64) -> Result<()> {
    match available(tx, product)? {
        Some(..=0) => Err(Error::Conflict(format!("{} is sold out.", product.name))),
        Some(left) if left < quantity => Err(Error::Conflict(format!(
            "{} has only {left} left.",
            product.name
        ))),
        _ => Ok(()),
    }
}

pub fn check_can_be_sold(tx: &Tx, product: &Product, quantity: i64) -> Result<()> {
    // An older copy has not heard of every sale, so its count is too high.
    if product.track_stock && super::terms::is_after_restore(tx)? {
        return Err(Error::Conflict(format!(
            "{} is not on sale just now. Please try again later.",
            product.name
        )));
    }
    check_available(tx, product, quantity)
}

pub fn reserve(tx: &Tx, order: &Order) -> Result<()> {
    for item in &order.items {
        if let Some(product) = tx.shop.config.catalogue.for_sale.get(&item.product)
            && product.track_stock
        {
            check_can_be_sold(tx, product, item.quantity)?;
            store::checkouts::reserve(tx.db, order.seq, item)?;
        }
    }
    Ok(())
}

/// Whether it is an unpaid order that we could turn away.
fn is_guarded(order: &Order) -> bool {
    order.paid_at.is_none() && (order.has_checkout || order.cancelled_at.is_some())
}

/// A payment that is held only for doubt of an older copy may have been delivered, so its stock is kept for it.
pub fn follow_doubt(tx: &Tx, order: &Order, payments: &[Payment]) -> Result<()> {
    if !is_guarded(order) {
        return Ok(());
    }
    if payments
        .iter()
        .any(|payment| payment.review == Some(Review::AfterRestore))
    {
        store::checkouts::release(tx.db, order.seq)?;
        for item in &order.items {
            store::checkouts::reserve(tx.db, order.seq, item)?;
        }
    } else if store::checkouts::of_order(tx.db, order.seq)?.is_none() {
        store::checkouts::release(tx.db, order.seq)?;
    }
    Ok(())
}

/// Whether an order that we could have turned away has no stock left to it.
pub fn is_sold_out(tx: &Tx, order: &Order) -> Result<bool> {
    if !is_guarded(order) || store::checkouts::has_reserved(tx.db, order.seq)? {
        return Ok(false);
    }
    for item in &order.items {
        if let Some(product) = tx.shop.config.catalogue.for_sale.get(&item.product)
            && available(tx, product)?.is_some_and(|left| left < item.quantity)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The owner is told of an oversale.
pub fn take(tx: &Tx, order: &Order, product: &Product, quantity: i64) -> Result<()> {
    if !product.track_stock {
        return report_uncounted(tx, order, product, quantity);
    }
    let Taken { left, oversold } =
        stock::take(store::products::stock(tx.db, &product.id)?, quantity);
    store::products::set_stock(tx.db, &product.id, left)?;
    if oversold == 0 {
        return Ok(());
    }
    let message = format!(
        "Order {} is paid, but its {} is oversold by {oversold}.",
        quoted(&order.id),
        product.name
    );
    report(tx, order, product, message)
}

/// For a renewal. A parcel is sent again, but a seat is only kept.
pub fn take_parcels(tx: &Tx, order: &Order) -> Result<()> {
    for item in &order.items {
        let product = tx.shop.config.catalogue.for_sale.get(&item.product);
        if let Some(product) = product.filter(|product| product.is_parcel()) {
            take(tx, order, product, item.quantity)?;
        }
    }
    Ok(())
}

/// A product that had stock and has left the configuration may be on sale under another id, with the same units.
fn report_uncounted(tx: &Tx, order: &Order, product: &Product, quantity: i64) -> Result<()> {
    let catalogue = &tx.shop.config.catalogue;
    if catalogue.for_sale.contains_key(&product.id)
        || !catalogue.tracks_any_stock()
        || !store::products::has_stock(tx.db, &product.id)?
    {
        return Ok(());
    }
    let message = format!(
        "Order {} took {quantity} of product {}, which has left the configuration. \
         If you renamed it, take that off the new product's stock.",
        quoted(&order.id),
        quoted(&product.id)
    );
    report(tx, order, product, message)
}

fn report(tx: &Tx, order: &Order, product: &Product, message: String) -> Result<()> {
    let subject = format!("{}/{}", product.id, order.id);
    notices::open(
        tx,
        &Notice::new(NoticeKind::Oversale, &subject, message).about_order(order.seq),
    )
}
