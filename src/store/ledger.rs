//! The append-only ledger.

use rusqlite::{Row, params};

use super::{Db, Error, Result, columns::Columns, db::Deferred};
use crate::domain::{
    money::Money,
    payment::{
        Payment,
        ledger::{Entry, LedgerKind},
    },
    time::{DAY, Millis},
};

pub struct LedgerRow {
    pub kind: LedgerKind,
    pub money: Money,
    pub at: Millis,
    pub payment: String,
    pub provider: String,
    /// Its name when the entry was booked.
    pub source: String,
    pub order: Option<String>,
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT kind, amount, currency, at, payment_id, provider, source, coalesce(order_id,
                    (SELECT o.id FROM payments p JOIN orders o ON o.seq = p.order_seq WHERE p.seq = payment_seq))
             FROM ledger l ",
            $rest
        )
    };
}

fn read(row: &Row) -> rusqlite::Result<LedgerRow> {
    let mut columns = Columns::of(row);
    Ok(LedgerRow {
        kind: columns.take()?,
        money: columns.money()?,
        at: columns.take()?,
        payment: columns.take()?,
        provider: columns.take()?,
        source: columns.take()?,
        order: columns.take()?,
    })
}

pub fn append(
    db: &Db,
    payment: &Payment,
    source: &str,
    order_id: Option<&str>,
    entry: &Entry,
) -> Result<()> {
    let Entry {
        number,
        kind,
        money,
        at,
    } = entry;
    let Payment {
        seq, id, provider, ..
    } = payment;
    // A payment that has not paid its order may yet move to another.
    let order_id = order_id.filter(|_| payment.spent);
    db.execute(
        "INSERT INTO ledger (payment_seq, number, kind, amount, currency, at, payment_id, provider, source, order_id)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![seq, number, kind, money.amount_text(), money.currency, at, id, provider, source, order_id],
    )?;
    let total = money
        .amount_in("BTC")
        .map_or_else(|| money.clone(), |amount| Money::new(amount, "BTC"));
    let sales = i64::from(*kind == LedgerKind::Sale);
    db.defer(Deferred::Takings {
        day: at / DAY,
        currency: total.currency,
        net: total.amount,
        sales,
    });
    Ok(())
}

pub fn get(db: &Db, seq: i64) -> Result<Option<LedgerRow>> {
    db.one(select!("WHERE l.seq = ?"), [seq], read)
}

/// Streams the entries of a period in the order in which they were booked.
pub fn each_in_period<E: From<Error>>(
    db: &Db,
    from: Millis,
    to: Millis,
    mut visit: impl FnMut(LedgerRow) -> Result<(), E>,
) -> Result<(), E> {
    let mut statement = db
        .connection
        .prepare(select!("WHERE l.at BETWEEN ? AND ? ORDER BY l.seq"))
        .map_err(Error::from)?;
    for row in statement.query_map([from, to], read).map_err(Error::from)? {
        visit(row.map_err(Error::from)?)?;
    }
    Ok(())
}
