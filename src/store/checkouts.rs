//! The checkouts that we have created and that may still be paid, and the stock that they hold.

use rusqlite::{Row, params};

use super::{Db, Result, columns::Columns};
use crate::domain::{checkout::Checkout, order::Item, time::Millis};

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT order_seq, source_seq, started_at, id, url, is_subscription, expires_at
             FROM checkouts ",
            $rest
        )
    };
}

fn read(row: &Row) -> rusqlite::Result<Checkout> {
    let mut columns = Columns::of(row);
    Ok(Checkout {
        order_seq: columns.take()?,
        source: columns.take()?,
        started_at: columns.take()?,
        id: columns.take()?,
        url: columns.take()?,
        is_subscription: columns.take()?,
        expires_at: columns.take()?,
    })
}

pub fn of_order(db: &Db, order_seq: i64) -> Result<Option<Checkout>> {
    db.one(select!("WHERE order_seq = ?"), [order_seq], read)
}

/// It is checked when it expires. `visitor` is who opened it from a buy page.
pub fn save(db: &Db, checkout: &Checkout, visitor: Option<&str>) -> Result<()> {
    let Checkout {
        order_seq,
        source,
        started_at,
        id,
        url,
        is_subscription,
        expires_at,
    } = checkout;
    db.run(
        "INSERT INTO checkouts VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7, ?8) ON CONFLICT DO UPDATE
         SET id = ?4, url = ?5, expires_at = ?7, check_at = ?7",
        params![
            order_seq,
            source,
            started_at,
            id,
            url,
            is_subscription,
            expires_at,
            visitor
        ],
    )
}

/// Frees its stock too.
pub fn remove(db: &Db, order_seq: i64) -> Result<()> {
    release(db, order_seq)?;
    db.run("DELETE FROM checkouts WHERE order_seq = ?", [order_seq])
}

pub fn check_at(db: &Db, order_seq: i64, at: Millis) -> Result<()> {
    db.run(
        "UPDATE checkouts SET check_at = ? WHERE order_seq = ? AND id IS NOT NULL",
        [at, order_seq],
    )
}

pub fn due_a_check(db: &Db, now: Millis, limit: usize) -> Result<Vec<Checkout>> {
    db.all(
        select!("WHERE check_at <= ? ORDER BY check_at LIMIT ?"),
        params![now, limit as i64],
        read,
    )
}

/// Of those opened from buy pages, by this visitor or by anyone.
pub fn count_open(db: &Db, visitor: Option<&str>) -> Result<i64> {
    db.count(
        "SELECT count(*) FROM checkouts c JOIN orders o ON o.seq = c.order_seq
         WHERE visitor = coalesce(?, visitor) AND o.paid_at IS NULL",
        [visitor],
    )
}

pub fn reserve(db: &Db, order_seq: i64, item: &Item) -> Result<()> {
    db.run(
        "INSERT INTO reservations VALUES (?, ?, ?)",
        params![order_seq, item.product, item.quantity],
    )
}

pub fn release(db: &Db, order_seq: i64) -> Result<()> {
    db.run("DELETE FROM reservations WHERE order_seq = ?", [order_seq])
}

pub fn has_reserved(db: &Db, order_seq: i64) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM reservations WHERE order_seq = ?",
        [order_seq],
    )
}

pub fn reserved(db: &Db, product: &str) -> Result<i64> {
    db.count(
        "SELECT sum(quantity) FROM reservations WHERE product = ?",
        [product],
    )
}

pub fn reserved_by(db: &Db, product: &str, visitor: &str) -> Result<i64> {
    db.count(
        "SELECT sum(quantity) FROM reservations JOIN checkouts USING (order_seq)
         WHERE product = ? AND visitor = ?",
        [product, visitor],
    )
}
