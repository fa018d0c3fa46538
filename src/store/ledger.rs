//! The append-only ledger.

use std::collections::BTreeSet;

use rusqlite::{Row, params};

use super::{
    Db, Result,
    columns::{Columns, Json},
    db::Deferred,
};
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
    let total = money.for_totals();
    let sales = i64::from(*kind == LedgerKind::Sale);
    db.defer(Deferred::Takings {
        day: at / DAY,
        currency: total.currency,
        net: total.amount,
        sales,
    });
    Ok(())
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

/// Some of the ledger's entries. Both ends of the period are included.
#[derive(Clone)]
pub struct Selection {
    pub from: Millis,
    pub to: Millis,
    pub kinds: Kinds,
    /// Only those of these payments.
    pub payments: Option<BTreeSet<i64>>,
    /// Entries are only ever added, so leaving out later ones gives the ledger as it once stood.
    pub last_seq: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kinds {
    All,
    Only(LedgerKind),
    AllButSales,
}

#[derive(Clone, Copy)]
pub enum Direction {
    OldestFirst,
    NewestFirst,
}

/// In the order of their times, and then of their row numbers, from beyond the entry `past`.
pub fn select(
    db: &Db,
    selection: &Selection,
    direction: Direction,
    past: Option<i64>,
    limit: usize,
) -> Result<Vec<LedgerRow>> {
    let Selection {
        mut from,
        mut to,
        kinds,
        last_seq,
        ..
    } = *selection;
    let past_at: Option<Millis> = db.value("SELECT at FROM ledger WHERE seq = ?", [past])?;
    let (beyond, order) = match direction {
        Direction::OldestFirst => {
            from = past_at.map_or(from, |at| at.max(from));
            (">", "ASC")
        }
        Direction::NewestFirst => {
            to = past_at.map_or(to, |at| at.min(to));
            ("<", "DESC")
        }
    };
    let (index, of_kind, kind) = match kinds {
        Kinds::All => ("ledger_by_time", "?6 IS NULL", None),
        Kinds::Only(LedgerKind::Sale) => ("ledger_by_time", "kind = ?6", Some(LedgerKind::Sale)),
        Kinds::Only(kind) => ("ledger_by_kind", "kind <> 'sale' AND kind = ?6", Some(kind)),
        Kinds::AllButSales => ("ledger_by_kind", "kind <> 'sale' AND ?6 IS NULL", None),
    };
    let (index, of_payments) = match selection.payments {
        Some(_) => (
            "sqlite_autoindex_ledger_1",
            "payment_seq IN (SELECT value FROM json_each(?7))",
        ),
        None => (index, "?7 = 'null'"),
    };
    let sql = format!(
        "{} INDEXED BY {index} WHERE at BETWEEN ?1 AND ?2 AND l.seq <= ?3 AND (at IS NOT ?4 OR l.seq {beyond} ?5)
            AND {of_kind} AND {of_payments} ORDER BY at {order}, l.seq {order} LIMIT ?8",
        select!("")
    );
    db.all(
        &sql,
        params![
            from,
            to,
            last_seq,
            past_at,
            past,
            kind,
            Json(&selection.payments),
            limit as i64
        ],
        read,
    )
}
