//! Helping the owner to say what a payment is for.

use serde::Serialize;

use super::orders::{self, OrderRow};
use crate::{
    context::{Error, Result, Tx, find},
    domain::{buyer::email_address, fit, order::Order, payment::Payment},
    store,
};

const ORDERS_OFFERED: usize = 5;

/// An order that the owner has named, beside the payment.
#[derive(Serialize)]
pub struct Proposal {
    order: OrderRow,
    /// Why they may not belong together.
    misfits: Vec<String>,
    /// Why the payment cannot pay it at all.
    obstacle: Option<String>,
}

pub fn proposal(tx: &Tx, payment: &Payment, order: &Order) -> Result<Proposal> {
    let obstacle = crate::domain::payment::owner::accept(&mut payment.clone(), order).err();
    Ok(Proposal {
        order: orders::row(tx, order)?,
        misfits: fit::misfits(payment, order),
        obstacle: obstacle.map(|refusal| format!("This payment {refusal}.")),
    })
}

/// Unpaid orders with the payer's address or the payment's amount, the best fit first.
pub fn likely_orders(tx: &Tx, payment: &Payment) -> Result<Vec<OrderRow>> {
    let received = payment.facts.money(payment.facts.received());
    let mut likely = store::orders::unpaid_like(tx.db, payment.email(), &received)?;
    likely.sort_by_key(|order| {
        (
            fit::misfits(payment, order).len(),
            email_address(Some(order), None).is_none(),
        )
    });
    likely
        .iter()
        .take(ORDERS_OFFERED)
        .map(|order| orders::row(tx, order))
        .collect()
}

/// None if there is no such order. It may be typed with a `#`.
pub fn typed_order(tx: &Tx, typed: &str) -> Result<Option<Order>> {
    match find::order(tx, typed) {
        Err(Error::NotFound(_)) => Ok(store::orders::by_id(tx.db, typed.trim_start_matches('#'))?),
        found => found.map(Some),
    }
}
