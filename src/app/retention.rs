//! Letting go of bodies and of buyers' personal data. Identities and the ledger always stay.

use super::history::{self, Cause};
use crate::{
    context::{App, Error, Result, Tx, find},
    domain::{
        intent::Intent,
        payment::Payment,
        time::{DAY, Millis},
    },
    store,
    views::words,
};

/// Money can come for an abandoned order long after, and its buyer must then be found.
const ABANDONED_KEPT: Millis = 30 * DAY;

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
    forget_abandoned(app, cutoff.max(app.now() - ABANDONED_KEPT), should_stop)
}

fn forget_abandoned(app: &App, before: Millis, should_stop: &dyn Fn() -> bool) -> Result<()> {
    for id in app
        .read(|tx| Ok(store::orders::ids_abandoned(tx.db, before)?))?
        .into_iter()
        .take_while(|_| !should_stop())
    {
        match app.write(move |tx| erase_order(tx, &id)) {
            // Something still needs them, so they wait for the next round.
            Ok(()) | Err(Error::Conflict(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Erases the buyer's details from an order, its payments, their events and what its effects sent.
pub fn forget_order(app: &App, id: &str) -> Result<()> {
    let id = id.to_owned();
    app.write(move |tx| erase_order(tx, &id))?;
    empty_log(app)
}

/// The same for one payment, such as one that has no order.
pub fn forget_payer(app: &App, id: &str) -> Result<()> {
    let id = id.to_owned();
    app.write(move |tx| {
        let payment = find::payment(tx, &id)?;
        erase_intents(tx, store::intents::of_payment(tx.db, payment.seq)?)?;
        match find::order_at(tx, payment.order_seq)? {
            // What the order's effects sent holds its payer's details too.
            Some(order) if payment.is_payer_of(&order) => erase_order(tx, &order.id),
            _ => erase_payment(tx, &payment),
        }
    })?;
    empty_log(app)
}

fn empty_log(app: &App) -> Result<()> {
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

fn erase_intents(tx: &Tx, intents: Vec<Intent>) -> Result<()> {
    for intent in intents {
        if !intent.state.is_finished() {
            let what = words::whose_intent(tx, &intent)?;
            return Err(Error::Conflict(format!(
                "{what} still needs the buyer's data: settle intent {} first",
                intent.seq
            )));
        }
        store::retention::erase_intent_details(tx.db, intent.seq)?;
    }
    Ok(())
}

fn erase_order(tx: &Tx, id: &str) -> Result<()> {
    let order = find::order(tx, id)?;
    erase_intents(tx, store::intents::of_order(tx.db, order.seq)?)?;
    for payment in store::payments::of_order(tx.db, order.seq)? {
        erase_payment(tx, &payment)?;
    }
    Ok(store::retention::erase_order_details(tx.db, order.seq)?)
}

fn erase_payment(tx: &Tx, stored: &Payment) -> Result<()> {
    for event in store::events::of_payment(tx.db, stored)? {
        if !event.status.is_finished() {
            return Err(Error::Conflict(format!(
                "a webhook still needs the buyer's data: settle event {} first",
                event.seq
            )));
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
