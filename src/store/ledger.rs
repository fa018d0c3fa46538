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
            "SELECT l.seq, kind, amount, currency, at, payment_id, provider, source,
             coalesce(order_id,
                    (SELECT o.id FROM payments p JOIN orders o ON o.seq = p.order_seq
                    WHERE p.seq = payment_seq))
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
        "INSERT INTO ledger (payment_seq, number, kind, amount, currency, at, payment_id,
         provider, source, order_id)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            seq,
            number,
            kind,
            money.amount_text(),
            money.currency,
            at,
            id,
            provider,
            source,
            order_id
        ],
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
    db.all(
        "SELECT number, kind, amount, currency, at FROM ledger WHERE payment_seq = ?
         ORDER BY number",
        [payment_seq],
        read,
    )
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
    let (index, of_kind, kind) = match kinds {
        Kinds::All => ("ledger_by_time", "?4 IS NULL", None),
        Kinds::Only(LedgerKind::Sale) => ("ledger_by_time", "kind = ?4", Some(LedgerKind::Sale)),
        Kinds::Only(kind) => ("ledger_by_kind", "kind <> 'sale' AND kind = ?4", Some(kind)),
        Kinds::AllButSales => ("ledger_by_kind", "kind <> 'sale' AND ?4 IS NULL", None),
    };
    let (index, of_payments) = match selection.payments {
        Some(_) => (
            "sqlite_autoindex_ledger_1",
            "payment_seq IN (SELECT value FROM json_each(?5))",
        ),
        None => (index, "?5 = 'null'"),
    };
    let (beyond, order) = match direction {
        Direction::OldestFirst => (">", "ASC"),
        Direction::NewestFirst => ("<", "DESC"),
    };
    let query = |place: &str, first: i64, second: i64, limit: usize| {
        let sql = format!(
            "{} INDEXED BY {index} WHERE {place} AND +l.seq <= ?3 AND {of_kind} AND {of_payments}
             ORDER BY at {order}, l.seq {order} LIMIT ?6",
            select!("")
        );
        let payments = Json(&selection.payments);
        db.all(
            &sql,
            params![first, second, last_seq, kind, payments, limit as i64],
            read,
        )
    };

    // The rest of that entry's own instant is read apart, as only then can SQLite seek to its row number.
    let mut rows = Vec::new();
    if let (Some(seq), Some(at)) = (
        past,
        db.value("SELECT at FROM ledger WHERE seq = ?", [past])?,
    ) {
        if (from..=to).contains(&at) {
            rows = query(&format!("at = ?1 AND l.seq {beyond} ?2"), at, seq, limit)?;
        }
        match direction {
            Direction::OldestFirst => from = from.max(at + 1),
            Direction::NewestFirst => to = to.min(at - 1),
        }
    }
    rows.extend(query("at BETWEEN ?1 AND ?2", from, to, limit - rows.len())?);
    Ok(rows)
}
