//! Licence keys: those in pools, and those that orders hold.

use rusqlite::{Row, params};

use super::{Db, Result, columns::Columns};
use crate::domain::{
    entitlement::Entitlement,
    ids::{as_generated_key, fold_key},
    licence::LicenceKey,
};

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT seq, key, product, order_seq, unit, retired, disabled FROM licence_keys ",
            $rest
        )
    };
}

fn read(row: &Row) -> rusqlite::Result<LicenceKey> {
    let mut columns = Columns::of(row);
    Ok(LicenceKey {
        seq: columns.take()?,
        key: columns.take()?,
        product: columns.take()?,
        order_seq: columns.take()?,
        unit: columns.take()?,
        retired: columns.take()?,
        disabled: columns.take()?,
    })
}

pub fn get(db: &Db, key: &str) -> Result<Option<LicenceKey>> {
    db.one(select!("WHERE key = ?"), [key], read)
}

/// The key that a person means. If several sold ones look alike, only the exact text finds one.
pub fn as_typed(db: &Db, typed: &str) -> Result<Option<LicenceKey>> {
    for text in [typed.trim(), &as_generated_key(typed)] {
        if let Some(key) = get(db, text)? {
            return Ok(Some(key));
        }
    }
    let by_alias = select!("WHERE seq = (SELECT key_seq FROM key_aliases WHERE alias = ?)");
    if let Some(key) = db.one(by_alias, [as_generated_key(typed)], read)? {
        return Ok(Some(key));
    }
    let sql = select!(
        "INDEXED BY keys_as_typed
               WHERE folded = ? AND (order_seq IS NOT NULL OR retired) LIMIT 2"
    );
    let mut alike = db.all(sql, [fold_key(typed)], read)?;
    Ok(if alike.len() == 1 { alike.pop() } else { None })
}

pub fn of_order(db: &Db, order_seq: i64) -> Result<Vec<LicenceKey>> {
    let sql = select!("WHERE order_seq = ? ORDER BY product, unit");
    db.all(sql, [order_seq], read)
}

pub fn of_entitlement(db: &Db, entitlement: &Entitlement) -> Result<Vec<String>> {
    let sql = "SELECT key FROM licence_keys WHERE order_seq = ? AND product = ? ORDER BY unit";
    db.values(sql, params![entitlement.order_seq, entitlement.product])
}

/// Whether the key `own` was sold in another letter case, or with no dashes.
macro_rules! was_sold_in_another_spelling {
    () => {
        "EXISTS (SELECT 1 FROM licence_keys AS sold INDEXED BY keys_as_typed
           WHERE sold.folded = own.folded AND (sold.order_seq IS NOT NULL OR sold.retired)
             AND (own.key COLLATE NOCASE IN (sold.key, replace(sold.key, '-', ''))
               OR sold.key COLLATE NOCASE = replace(own.key, '-', '')))"
    };
}

/// False if the key is known already, in any pool or order, or was sold in another spelling.
pub fn add_to_pool(db: &Db, product: &str, key: &str) -> Result<bool> {
    let sql = concat!(
        "INSERT INTO licence_keys (key, product, folded)
         SELECT * FROM (SELECT ? AS key, ?, ? AS folded) AS own WHERE NOT ",
        was_sold_in_another_spelling!(),
        " ON CONFLICT DO NOTHING"
    );
    Ok(db.execute(sql, [key, product, &fold_key(key)])? == 1)
}

/// False unless the key is unsold.
pub fn move_to_pool(db: &Db, product: &str, key: &str) -> Result<bool> {
    let sql =
        "UPDATE licence_keys SET product = ? WHERE key = ? AND order_seq IS NULL AND retired = 0";
    Ok(db.execute(sql, [product, key])? == 1)
}

pub fn add_to_order(db: &Db, order_seq: i64, product: &str, unit: i64, key: &str) -> Result<()> {
    let sql = "INSERT INTO licence_keys (key, product, order_seq, unit) VALUES (?, ?, ?, ?)";
    db.run(sql, params![key, product, order_seq, unit])
}

pub fn add_alias(db: &Db, key: &str, alias: &str) -> Result<()> {
    db.run(
        "INSERT OR IGNORE INTO key_aliases SELECT ?, seq FROM licence_keys WHERE key = ?",
        [alias, key],
    )
}

/// Gives the pool's oldest key to a unit of an order. False if the pool is empty.
/// One that was sold in another spelling is dropped instead.
pub fn take_from_pool(db: &Db, order_seq: i64, product: &str, unit: i64) -> Result<bool> {
    macro_rules! oldest {
        () => {
            "seq = (SELECT seq FROM licence_keys INDEXED BY keys_free
             WHERE product = ?1 AND order_seq IS NULL AND retired = 0 ORDER BY seq LIMIT 1)"
        };
    }
    let take = concat!(
        "UPDATE licence_keys AS own SET order_seq = ?2, unit = ?3 WHERE ",
        oldest!(),
        " AND NOT ",
        was_sold_in_another_spelling!()
    );
    let drop_oldest = concat!("DELETE FROM licence_keys WHERE ", oldest!());
    while db.execute(take, params![product, order_seq, unit])? == 0 {
        if db.execute(drop_oldest, [product])? == 0 {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn count_in_pool(db: &Db, product: &str) -> Result<i64> {
    let sql = "SELECT count(*) FROM licence_keys INDEXED BY keys_free
               WHERE product = ? AND order_seq IS NULL AND retired = 0";
    db.count(sql, [product])
}

pub fn delete_from_pool(db: &Db, key: &str) -> Result<()> {
    db.run(
        "DELETE FROM licence_keys WHERE key = ? AND order_seq IS NULL AND retired = 0",
        [key],
    )
}

/// In the order in which they will be sold, with their row numbers.
pub fn in_pool(db: &Db, product: &str, after: i64, limit: usize) -> Result<Vec<(i64, String)>> {
    let sql = "SELECT seq, key FROM licence_keys INDEXED BY keys_free
               WHERE product = ? AND order_seq IS NULL AND retired = 0 AND seq > ?
               ORDER BY seq LIMIT ?";
    db.all(sql, params![product, after, limit as i64], |row| {
        row.try_into()
    })
}

pub fn retire_from_pool(db: &Db, key: &str) -> Result<()> {
    db.run(
        "UPDATE licence_keys SET retired = 1 WHERE key = ? AND order_seq IS NULL",
        [key],
    )
}

pub fn retire_from_order(db: &Db, order_seq: i64, product: &str) -> Result<()> {
    let sql = "UPDATE licence_keys SET retired = 1, order_seq = NULL, unit = NULL
               WHERE order_seq = ? AND product = ?";
    db.run(sql, params![order_seq, product])
}

/// How long a pool stays out of use, because another copy of the database may have sold its keys.
#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Freeze {
    /// Until polling shows that nothing was sold during a gap.
    UntilCaughtUp,
    /// Until the owner says whether the gap was only a stop.
    UntilAnswered,
    UntilConfirmed,
}

/// An empty pool is frozen too, as the other copy may have filled it and sold from it.
pub fn freeze_pools(db: &Db, until: Freeze) -> Result<()> {
    // An order that waits behind an earlier doubt came after the sales in that doubt.
    db.run(
        "INSERT OR IGNORE INTO waiting_in_copy SELECT product, order_seq FROM entitlements
         WHERE keys_owed > 0 AND revoked_at IS NULL AND order_seq NOT IN withheld_orders
         AND product NOT IN (
           SELECT product FROM frozen_pools UNION SELECT product FROM keys_to_write_off
           WHERE quantity > 0)",
        [],
    )?;
    db.run(
        "INSERT OR IGNORE INTO frozen_pools (product, until) SELECT id, ? FROM products
         WHERE keys = 'pool'",
        [until],
    )?;
    if until == Freeze::UntilConfirmed {
        keep_pools_frozen(db)?;
    }
    Ok(())
}

pub fn was_waiting_in_copy(db: &Db, owned: &Entitlement) -> Result<bool> {
    let sql = "SELECT 1 FROM waiting_in_copy WHERE product = ? AND order_seq = ?";
    db.exists(sql, params![owned.product, owned.order_seq])
}

/// Every frozen pool then needs the owner's word.
pub fn keep_pools_frozen(db: &Db) -> Result<()> {
    db.run(
        "UPDATE frozen_pools SET until = ?",
        [Freeze::UntilConfirmed],
    )
}

pub fn ask_about_frozen_pools(db: &Db) -> Result<()> {
    db.run(
        "UPDATE frozen_pools SET until = ? WHERE until = ?",
        [Freeze::UntilAnswered, Freeze::UntilCaughtUp],
    )
}

pub fn has_pools_frozen(db: &Db, until: Freeze) -> Result<bool> {
    db.exists("SELECT 1 FROM frozen_pools WHERE until = ?", [until])
}

pub fn thaw_pools(db: &Db, until: Freeze) -> Result<()> {
    db.run("DELETE FROM frozen_pools WHERE until = ?", [until])
}

pub fn thaw_pool(db: &Db, product: &str) -> Result<()> {
    db.run("DELETE FROM frozen_pools WHERE product = ?", [product])
}

pub fn is_pool_frozen(db: &Db, product: &str) -> Result<bool> {
    db.exists("SELECT 1 FROM frozen_pools WHERE product = ?", [product])
}

pub fn doubt_seats(db: &Db, product: &str, seats: i64) -> Result<()> {
    let sql = "UPDATE frozen_pools SET seats_in_doubt = seats_in_doubt + ? WHERE product = ?";
    db.run(sql, params![seats, product])
}

pub fn seats_in_doubt(db: &Db, product: &str) -> Result<i64> {
    db.count(
        "SELECT seats_in_doubt FROM frozen_pools WHERE product = ?",
        [product],
    )
}

pub fn end_doubt_of_seats(db: &Db) -> Result<()> {
    db.run("UPDATE frozen_pools SET seats_in_doubt = 0", [])
}

/// Keys that a lost database sold, and that were not in our pool when the owner said so.
pub fn add_write_off(db: &Db, product: &str, keys: i64) -> Result<()> {
    let sql = "INSERT INTO keys_to_write_off VALUES (?1, max(?2, 0))
               ON CONFLICT DO UPDATE SET quantity = max(quantity + ?2, 0)";
    db.run(sql, params![product, keys])
}

pub fn has_write_off(db: &Db, product: &str) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM keys_to_write_off WHERE product = ? AND quantity > 0",
        [product],
    )
}

/// Retires the pool's oldest keys, for as many as are still to be written off.
pub fn settle_write_off(db: &Db, product: &str) -> Result<()> {
    let sql = "UPDATE licence_keys SET retired = 1 WHERE seq IN (
                 SELECT seq FROM licence_keys INDEXED BY keys_free
                 WHERE product = ?1 AND order_seq IS NULL AND retired = 0 ORDER BY seq
                 LIMIT coalesce((SELECT quantity FROM keys_to_write_off WHERE product = ?1), 0))";
    let retired = db.execute(sql, [product])?;
    add_write_off(db, product, -(retired as i64))
}

/// Whether a lost database gave the entitlement keys from a pool, and we do not know which.
pub fn has_lost_some(db: &Db, owned: &Entitlement) -> Result<bool> {
    let known = of_entitlement(db, owned)?.len() as i64;
    Ok(known < owned.quantity - owned.keys_owed
        && db.exists(
            "SELECT 1 FROM keys_to_write_off WHERE product = ?",
            [&owned.product],
        )?)
}

pub fn add_imported(db: &Db, owned: &Entitlement, key: &str, disabled: bool) -> Result<()> {
    let sql = "INSERT INTO licence_keys (key, folded, product, order_seq, unit, disabled)
               VALUES (?, ?, ?, ?, 1, ?)";
    db.run(
        sql,
        params![key, fold_key(key), owned.product, owned.order_seq, disabled],
    )
}

pub fn set_disabled(db: &Db, seq: i64, disabled: bool) -> Result<()> {
    db.run(
        "UPDATE licence_keys SET disabled = ? WHERE seq = ?",
        params![disabled, seq],
    )
}

pub fn retire_and_disable(db: &Db, seq: i64) -> Result<()> {
    db.run(
        "UPDATE licence_keys SET retired = 1, disabled = 1, order_seq = NULL, unit = NULL
         WHERE seq = ?",
        [seq],
    )
}
