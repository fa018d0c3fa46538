//! Orders that are fulfilled with no payment through a provider. They book nothing.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    app::{intents::queue::About, payments::apply, restore::doubt},
    context::{Error, Result, Tx, find},
    domain::{
        ids::{check_email, check_order_id},
        intent::Occurrence,
        order::{Basis, Item, Order, OrderState},
        source::SourceId,
        text::quoted,
        trigger::Trigger,
    },
    store::{self, installation::Pause},
};

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Gift {
    pub product: String,
    pub email: String,
    /// The order's id. By default it follows from the product and the address, so that a repeat gives nothing more.
    pub id: Option<String>,
}

/// Returns the order, and whether it is new.
pub fn give(tx: &Tx, gift: &Gift, basis: Basis) -> Result<(Order, bool)> {
    let email = gift.email.trim();
    check_email(email).map_err(|message| Error::invalid("email", message))?;
    let product = tx.shop.config.catalogue.for_sale.get(&gift.product);
    let product = product.ok_or_else(|| {
        Error::invalid(
            "product",
            format!(
                "there is no product {} in the configuration",
                quoted(&gift.product)
            ),
        )
    })?;
    let id = gift.id.clone().unwrap_or_else(|| {
        tx.shop
            .installation
            .order_id(basis.into_str(), &[&product.id, &email.to_lowercase()])
    });
    check_order_id(&id).map_err(|message| Error::invalid("id", message))?;
    let items = vec![Item {
        product: product.id.clone(),
        quantity: 1,
    }];
    if let Some(known) = store::orders::by_id(tx.db, &id)? {
        let has_same_address = known.forgotten
            || known
                .email
                .as_deref()
                .is_some_and(|known| known.eq_ignore_ascii_case(email));
        if known.basis == Some(basis) && known.items == items && has_same_address {
            return Ok((known, false));
        }
    }
    let order = Order {
        email: Some(email.to_owned()),
        ..Order::new(&id, false, product.no_charge(), items, tx.now)
    };
    // The owner may be doing again what a restore has lost.
    let is_in_doubt = basis == Basis::Gift && store::installation::pause(tx.db)? == Pause::Restored;
    Ok((pay(tx, insert(tx, order)?, basis, None, is_in_doubt)?, true))
}

/// For cash or a bank transfer. An order that was marked so already stays as it is.
pub fn mark_paid(tx: &Tx, id: &str) -> Result<Order> {
    let order = find::order(tx, id)?;
    if order.basis == Some(Basis::Offline) {
        return Ok(order);
    }
    let obstacle = match order.state {
        OrderState::Paid => "is paid already",
        OrderState::Revoked => "was refunded; give the product away, or register a new order",
        OrderState::Held => "has a payment that is held; accept or dismiss that first",
        _ => {
            let is_in_doubt = may_have_been_marked(tx, &order)?;
            return pay(tx, order, Basis::Offline, None, is_in_doubt);
        }
    };
    Err(Error::Conflict(format!("order {} {obstacle}", quoted(id))))
}

/// Whether a database that a restore has replaced may have known the order.
fn may_have_been_marked(tx: &Tx, order: &Order) -> Result<bool> {
    for source in &tx.shop.sources {
        if doubt::is_before_a_restore(tx, source, source.provider_time(order.created_at))? {
            return Ok(true);
        }
    }
    Ok(store::installation::pause(tx.db)? == Pause::Restored)
}

pub fn insert(tx: &Tx, mut order: Order) -> Result<Order> {
    if !store::orders::insert(tx.db, &mut order)? {
        return Err(Error::Conflict(format!(
            "there is another order {}",
            quoted(&order.id)
        )));
    }
    Ok(order)
}

pub fn pay(
    tx: &Tx,
    mut order: Order,
    basis: Basis,
    source: Option<SourceId>,
    is_in_doubt: bool,
) -> Result<Order> {
    let before = order.state;
    order.pay_on(basis, tx.now);
    store::orders::update(tx.db, &order, before)?;
    let paid = Occurrence {
        is_in_doubt,
        ..Occurrence::new(Trigger::OrderPaid, &order.id)
    };
    apply::fulfil(
        tx,
        &order,
        &paid,
        About {
            order: Some(&order),
            payment_seq: None,
            source,
        },
    )?;
    find::order(tx, &order.id)
}
