//! The append-only ledger.

use rusqlite::{Row, params};

use super::{Db, Result, columns::Columns, db::Deferred};
use crate::domain::{
    money::Money,
    payment::{
        Payment,
        ledger::{Entry, LedgerKind},
    },
    time::{DAY, Millis},
};

pub struct LedgerRow {
    pub seq: i64,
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
            "SELECT l.seq, kind, amount, currency, at, payment_id, provider, source, coalesce(order_id,
                    (SELECT o.id FROM payments p JOIN orders o ON o.seq = p.order_seq WHERE p.seq = payment_seq))
             FROM ledger l ",
            $rest
        )
    };
}

fn read(row: &Row) -> rusqlite::Result<LedgerRow> {
    let mut columns = Columns::of(row);
    Ok(LedgerRow {
        seq: columns.take()?,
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

pub fn of_payment(db: &Db, payment_seq: i64) -> Result<Vec<Entry>> {
    let read = |row: &Row| {
        let mut columns = Columns::of(row);
        Ok(Entry {
            number: columns.take()?,
            kind: columns.take()?,
            money: columns.money()?,
            at: columns.take()?,
        })
    };
    db.all("SELECT number, kind, amount, currency, at FROM ledger WHERE payment_seq = ? ORDER BY number", [payment_seq], read)
}

pub fn last_seq(db: &Db) -> Result<i64> {
    db.count("SELECT max(seq) FROM ledger", [])
}

/// A stretch of the ledger, by time and then by row number.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub after: (Millis, i64),
    pub to: Millis,
    /// Entries are only ever added, so leaving out later ones gives the ledger as it once stood.
    pub last_seq: i64,
}

pub fn start_of(db: &Db, stretch: Stretch, limit: usize) -> Result<Vec<LedgerRow>> {
    let Stretch {
        after: (at, seq),
        to,
        last_seq,
    } = stretch;
    let sql = select!("INDEXED BY ledger_by_time WHERE at BETWEEN ?1 AND ?3 AND (at > ?1 OR l.seq > ?2) AND l.seq <= ?4
         ORDER BY at, l.seq LIMIT ?5");
    db.all(sql, [at, seq, to, last_seq, limit as i64], read)
}
