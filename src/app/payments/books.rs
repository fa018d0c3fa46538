//! Bringing a payment's ledger entries up to date. The rule is `domain::payment::ledger`.

use crate::domain::payment::ledger::Entry;

use super::watch;
use crate::{
    context::{App, Result, Tx},
    domain::payment::{Payment, ledger},
    store,
};

const BATCH: usize = 200;

/// Counts them on the payment, which the caller stores before it calls `append`.
pub fn entries_due(tx: &Tx, payment: &mut Payment) -> Result<Vec<Entry>> {
    let mut booked = Vec::new();
    if payment.assessment.booked.entries > 0 {
        booked = store::ledger::of_payment(tx.db, payment.seq)?;
    }
    let entries = ledger::entries_due(payment, &booked, tx.now);
    payment.assessment.booked.entries += entries.len() as i64;
    Ok(entries)
}

pub fn append(tx: &Tx, payment: &Payment, order_id: Option<&str>, entries: &[Entry]) -> Result<()> {
    for entry in entries {
        store::ledger::append(
            tx.db,
            payment,
            &tx.source_name(payment.source)?,
            order_id,
            entry,
        )?;
    }
    Ok(())
}

/// Corrects the books of the payments that a migration has listed, and reports their open disputes.
pub fn review_after_upgrade(app: &App) -> Result<()> {
    while !app
        .read(|tx| Ok(store::payments::seqs_to_rebook(tx.db, 1)?))?
        .is_empty()
    {
        app.write(|tx| {
            for seq in store::payments::seqs_to_rebook(tx.db, BATCH)? {
                if let Some(stored) = store::payments::get(tx.db, seq)? {
                    rebook(tx, &stored)?;
                }
                store::payments::mark_rebooked(tx.db, seq)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn rebook(tx: &Tx, stored: &Payment) -> Result<()> {
    let mut payment = stored.clone();
    let entries = entries_due(tx, &mut payment)?;
    store::payments::save(tx.db, &mut payment, Some(stored))?;
    append(
        tx,
        &payment,
        store::orders::id_of(tx.db, payment.order_seq)?.as_deref(),
        &entries,
    )?;
    watch::disputes(tx, &payment, None)
}
