//! The owner accepts or dismisses a held payment. The rules are in `domain::payment::owner`.

use super::{apply, matching};
use crate::{
    app::history::Cause,
    context::{Error, Result, Tx, find},
    domain::{
        payment::{Match, Payment, owner},
        text::quoted,
    },
    store,
};

/// Lets the payment pay the order named or, with none, the order that it matches.
pub fn accept(tx: &Tx, id: &str, order_id: Option<&str>) -> Result<Payment> {
    let stored = find::payment(tx, id)?;
    let mut payment = stored.clone();
    let order = match order_id {
        Some(order_id) => store::orders::by_id(tx.db, order_id)?.ok_or_else(|| {
            Error::invalid("order", format!("there is no order {}", quoted(order_id)))
        })?,
        None => matching::assign(tx, &mut payment)?
            .ok_or_else(|| Error::invalid("order", "the payment matches no order, so name one"))?,
    };
    owner::accept(&mut payment, &order)
        .map_err(|refusal| Error::Conflict(format!("payment {} {refusal}", stored.id)))?;
    if order_id.is_some() && !payment.spent {
        payment.assign(order.seq, Match::Owner);
    }
    apply::redecide(tx, payment, stored, Cause::Owner("you accepted it"))
}

/// Takes it off the owner's list. It delivers nothing, and stays in the ledger.
pub fn dismiss(tx: &Tx, id: &str) -> Result<Payment> {
    let stored = find::payment(tx, id)?;
    let mut payment = stored.clone();
    owner::dismiss(&mut payment)
        .map_err(|refusal| Error::Conflict(format!("payment {id} {refusal}")))?;
    if payment == stored {
        return Ok(payment);
    }
    apply::redecide(tx, payment, stored, Cause::Owner("you dismissed it"))
}
