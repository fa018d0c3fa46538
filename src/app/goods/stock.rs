//! Stock.

use super::products;
use crate::{
    app::notices,
    context::{Error, Result, Tx},
    domain::{
        catalogue::Product,
        notice::{Notice, NoticeKind},
        order::Order,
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

/// The owner is told of an oversale.
pub(super) fn take(tx: &Tx, order: &Order, product: &Product, quantity: i64) -> Result<()> {
    if !product.track_stock {
        return Ok(());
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
    let subject = format!("{}/{}", product.id, order.id);
    notices::open(
        tx,
        &Notice::new(NoticeKind::Oversale, &subject, message).about_order(order.seq),
    )
}
