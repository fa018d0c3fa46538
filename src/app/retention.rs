//! Letting go of bodies and of buyers' personal data. Identities and the ledger always stay.

use super::history::{self, Cause};
use crate::{
    context::{App, Error, Result, Tx, find},
    domain::{payment::Payment, text::quoted},
    store,
};

/// Removes what is older than `keep_bodies`, a small transaction at a time, until it is done or `should_stop`.
pub fn prune(app: &App, should_stop: &dyn Fn() -> bool) -> Result<()> {
    let cutoff = app.now() - app.config().keep_bodies;
    for prune_batch in [
        store::retention::prune_bodies,
        store::retention::prune_attempts,
    ] {
        let mut after = Some(0);
        while let Some(seq) = after
            && !should_stop()
        {
            after = app.write(move |tx| Ok(prune_batch(tx.db, cutoff, seq)?))?;
        }
    }
    Ok(())
}

/// Erases the buyer's details from an order, its payments, their events and what its effects sent.
pub fn forget_order(app: &App, id: &str) -> Result<()> {
    let id = id.to_owned();
    app.write(move |tx| erase_order(tx, &id))?;
    // The write-ahead log still holds the old pages.
    if !app.store.empty_log()? {
        let cause =
            "the buyer's details are out of the records, but still in the database's -wal file";
        return Err(Error::Conflict(format!(
            "{cause}; do this again when no backup, export or Litestream is reading it"
        )));
    }
    Ok(())
}

fn still_needed(order_id: &str, by: &str, seq: i64) -> Error {
    Error::Conflict(format!(
        "order {} still needs its data: settle {by} {seq} first",
        quoted(order_id)
    ))
}

fn erase_order(tx: &Tx, id: &str) -> Result<()> {
    let order = find::order(tx, id)?;
    for intent in store::intents::of_order(tx.db, order.seq)? {
        if !intent.state.is_finished() {
            return Err(still_needed(id, "intent", intent.seq));
        }
        store::retention::erase_intent_details(tx.db, intent.seq)?;
    }
    for payment in store::payments::of_order(tx.db, order.seq)? {
        erase_payment(tx, &payment, id)?;
    }
    Ok(store::retention::erase_order_details(tx.db, order.seq)?)
}

fn erase_payment(tx: &Tx, stored: &Payment, order_id: &str) -> Result<()> {
    for event in store::events::of_payment(tx.db, stored)? {
        if !event.status.is_finished() {
            return Err(still_needed(order_id, "event", event.seq));
        }
        store::retention::erase_event_body(tx.db, event.seq)?;
    }
    let mut payment = stored.clone();
    payment.forget_buyer();
    if payment != *stored {
        store::payments::save(tx.db, &mut payment, Some(stored))?;
        history::record(
            tx,
            &payment,
            Cause::Owner("you had the buyer forgotten"),
            "the buyer's details are erased",
        )?;
    }
    Ok(())
}
