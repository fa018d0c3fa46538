//! What each paid order's buyer owns, and what they have downloaded.

use rusqlite::{Row, params};

use super::{Db, Result, columns::Columns};
use crate::domain::{
    entitlement::{DownloadUse, Entitlement, Share},
    term::Term,
    time::Millis,
};

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT order_seq, product, coalesce(name, product), quantity, keys_owed, granted_at,
             valid_until, ends_at, revoked_at FROM entitlements ",
            $rest
        )
    };
}

fn read(row: &Row) -> rusqlite::Result<Entitlement> {
    let mut columns = Columns::of(row);
    Ok(Entitlement {
        order_seq: columns.take()?,
        product: columns.take()?,
        name: columns.take()?,
        quantity: columns.take()?,
        keys_owed: columns.take()?,
        granted_at: columns.take()?,
        term: columns.term()?,
        revoked_at: columns.take()?,
    })
}

pub fn get(db: &Db, order_seq: i64, product: &str) -> Result<Option<Entitlement>> {
    db.one(
        select!("WHERE order_seq = ? AND product = ?"),
        params![order_seq, product],
        read,
    )
}

pub fn of_order(db: &Db, order_seq: i64) -> Result<Vec<Entitlement>> {
    db.all(
        select!("WHERE order_seq = ? ORDER BY product"),
        [order_seq],
        read,
    )
}

pub fn save(db: &Db, entitlement: &Entitlement) -> Result<()> {
    let Entitlement {
        order_seq,
        product,
        name,
        quantity,
        keys_owed,
        granted_at,
        term,
        revoked_at,
    } = entitlement;
    let (valid_until, ends_at) = term.map(|term| (term.valid_until, term.ends_at)).unzip();
    db.run(
        "INSERT OR REPLACE INTO entitlements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            order_seq,
            product,
            name,
            quantity,
            keys_owed,
            granted_at,
            valid_until,
            ends_at,
            revoked_at
        ],
    )
}

/// For all of an order's.
pub fn set_term(db: &Db, order_seq: i64, term: Option<Term>) -> Result<()> {
    let (valid_until, ends_at) = term.map(|term| (term.valid_until, term.ends_at)).unzip();
    db.run(
        "UPDATE entitlements SET valid_until = ?, ends_at = ? WHERE order_seq = ?",
        params![valid_until, ends_at, order_seq],
    )
}

/// Its keys go with it.
pub fn change_product(db: &Db, entitlement: &Entitlement, product: &str) -> Result<()> {
    let params = params![product, entitlement.order_seq, entitlement.product];
    db.run(
        "UPDATE entitlements SET product = ? WHERE order_seq = ? AND product = ?",
        params,
    )?;
    db.run(
        "UPDATE licence_keys SET product = ? WHERE order_seq = ? AND product = ?",
        params,
    )
}

pub fn set_revoked(db: &Db, order_seq: i64, revoked_at: Option<Millis>) -> Result<()> {
    db.run(
        "UPDATE entitlements SET revoked_at = ? WHERE order_seq = ?",
        params![revoked_at, order_seq],
    )
}

pub fn set_keys_owed(db: &Db, entitlement: &Entitlement) -> Result<()> {
    let sql = "UPDATE entitlements SET keys_owed = ? WHERE order_seq = ? AND product = ?";
    db.run(
        sql,
        params![
            entitlement.keys_owed,
            entitlement.order_seq,
            entitlement.product
        ],
    )
}

pub fn is_withheld(db: &Db, order_seq: i64) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM withheld_orders WHERE order_seq = ?",
        [order_seq],
    )
}

/// False if it was so already.
pub fn set_withheld(db: &Db, order_seq: i64, is_withheld: bool) -> Result<bool> {
    let sql = if is_withheld {
        "INSERT OR IGNORE INTO withheld_orders VALUES (?)"
    } else {
        "DELETE FROM withheld_orders WHERE order_seq = ?"
    };
    Ok(db.execute(sql, [order_seq])? > 0)
}

/// The one that has waited longest for a product's keys.
pub fn first_owed_keys(db: &Db, product: &str) -> Result<Option<Entitlement>> {
    let sql = select!(
        "INDEXED BY entitlements_owed_keys
         WHERE product = ? AND keys_owed > 0 AND revoked_at IS NULL
         AND order_seq NOT IN withheld_orders ORDER BY granted_at, order_seq"
    );
    db.one(sql, [product], read)
}

/// Of those that were already waiting in a copy that was put back.
pub fn first_owed_keys_in_copy(db: &Db, product: &str) -> Result<Option<Entitlement>> {
    let sql = select!(
        "WHERE product = ?1 AND keys_owed > 0 AND revoked_at IS NULL
         AND order_seq IN (SELECT order_seq FROM waiting_in_copy WHERE product = ?1)
         ORDER BY granted_at, order_seq"
    );
    db.one(sql, [product], read)
}

pub fn count_owed_keys(db: &Db, product: &str) -> Result<i64> {
    db.count(
        "SELECT count(*) FROM entitlements INDEXED BY entitlements_owed_keys
         WHERE product = ? AND keys_owed > 0 AND revoked_at IS NULL
         AND order_seq NOT IN withheld_orders",
        [product],
    )
}

/// Products that were sold before their names were recorded, which format 1 did not do.
pub fn unnamed_products(db: &Db) -> Result<Vec<String>> {
    db.values(
        "SELECT DISTINCT product FROM entitlements INDEXED BY entitlements_unnamed
         WHERE name IS NULL",
        [],
    )
}

pub fn fill_in_name(db: &Db, product: &str, name: &str) -> Result<()> {
    db.run(
        "UPDATE entitlements SET name = ? WHERE product = ? AND name IS NULL",
        [name, product],
    )
}

pub fn download_use(db: &Db, order_seq: i64, file: &str) -> Result<DownloadUse> {
    let sql = "SELECT used_millionths, last_at, renewed_at FROM downloads
               WHERE order_seq = ? AND file = ?";
    let read = |row: &Row| {
        Ok(DownloadUse {
            used: Share(row.get(0)?),
            last_at: row.get(1)?,
            renewed_at: row.get(2)?,
        })
    };
    Ok(db
        .one(sql, params![order_seq, file], read)?
        .unwrap_or_default())
}

pub fn set_download_use(db: &Db, order_seq: i64, file: &str, usage: &DownloadUse) -> Result<()> {
    db.run(
        "INSERT OR REPLACE INTO downloads VALUES (?, ?, ?, ?, ?)",
        params![
            order_seq,
            file,
            usage.used.0,
            usage.last_at,
            usage.renewed_at
        ],
    )
}

pub fn was_sold_since(db: &Db, product: &str, since: Millis) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM entitlements WHERE product = ? AND granted_at >= ? AND revoked_at IS NULL",
        params![product, since],
    )
}
