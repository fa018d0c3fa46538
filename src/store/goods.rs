//! Licence keys, stock and downloads.

use rusqlite::{Row, params};

use super::{Db, Result};
use crate::domain::time::Millis;

pub struct LicenceKey {
    pub key: String,
    pub product: String,
    pub order_seq: Option<i64>,
    pub retired: bool,
}

#[derive(Default)]
pub struct DownloadUse {
    pub used: i64,
    pub last_at: Option<Millis>,
    pub renewed_at: Option<Millis>,
}

fn read_key(row: &Row) -> rusqlite::Result<LicenceKey> {
    Ok(LicenceKey { key: row.get(0)?, product: row.get(1)?, order_seq: row.get(2)?, retired: row.get(3)? })
}

impl Db<'_> {
    pub fn licence_key(&self, key: &str) -> Result<Option<LicenceKey>> {
        self.one("SELECT key, product, order_seq, retired FROM licence_keys WHERE key = ?", [key], read_key)
    }

    pub fn keys_of_order(&self, order_seq: i64) -> Result<Vec<LicenceKey>> {
        self.all(
            "SELECT key, product, order_seq, retired FROM licence_keys WHERE order_seq = ? ORDER BY product, unit",
            [order_seq],
            read_key,
        )
    }

    /// False if the key is known already, in any pool or order.
    pub fn add_pool_key(&self, product: &str, key: &str) -> Result<bool> {
        Ok(self
            .execute("INSERT INTO licence_keys (key, product) VALUES (?, ?) ON CONFLICT DO NOTHING", [key, product])?
            == 1)
    }

    pub fn add_generated_key(&self, order_seq: i64, product: &str, unit: i64, key: &str) -> Result<()> {
        let sql = "INSERT INTO licence_keys (key, product, order_seq, unit) VALUES (?, ?, ?, ?)";
        self.execute(sql, params![key, product, order_seq, unit]).map(drop)
    }

    /// Gives the pool's oldest key to a unit of an order. False if the pool is empty.
    pub fn take_pool_key(&self, order_seq: i64, product: &str, unit: i64) -> Result<bool> {
        let sql = "UPDATE licence_keys SET order_seq = ?1, unit = ?3 WHERE seq =
                   (SELECT seq FROM licence_keys INDEXED BY keys_free WHERE product = ?2 AND order_seq IS NULL AND retired = 0 ORDER BY seq LIMIT 1)";
        Ok(self.execute(sql, params![order_seq, product, unit])? == 1)
    }

    pub fn units_with_keys(&self, order_seq: i64, product: &str) -> Result<i64> {
        let sql = "SELECT max(unit) FROM licence_keys WHERE order_seq = ? AND product = ?";
        Ok(self.value(sql, params![order_seq, product])?.unwrap_or(0))
    }

    pub fn keys_left(&self, product: &str) -> Result<i64> {
        let sql = "SELECT count(*) FROM licence_keys INDEXED BY keys_free WHERE product = ? AND order_seq IS NULL AND retired = 0";
        Ok(self.value(sql, [product])?.unwrap_or(0))
    }

    pub fn retire_key(&self, product: &str, key: &str) -> Result<bool> {
        let sql =
            "UPDATE licence_keys SET retired = 1 WHERE key = ? AND product = ? AND order_seq IS NULL AND retired = 0";
        Ok(self.execute(sql, [key, product])? == 1)
    }

    pub fn retire_keys_of(&self, order_seq: i64, product: &str) -> Result<()> {
        let sql =
            "UPDATE licence_keys SET retired = 1, order_seq = NULL, unit = NULL WHERE order_seq = ? AND product = ?";
        self.execute(sql, params![order_seq, product]).map(drop)
    }

    pub fn set_key_debt(&self, order_seq: i64, product: &str, is_owed: bool) -> Result<()> {
        let sql = match is_owed {
            true => "INSERT INTO key_debts (order_seq, product) VALUES (?, ?) ON CONFLICT DO NOTHING",
            false => "DELETE FROM key_debts WHERE order_seq = ? AND product = ?",
        };
        self.execute(sql, params![order_seq, product]).map(drop)
    }

    pub fn is_owed_keys(&self, order_seq: i64) -> Result<bool> {
        Ok(self.value::<i64>("SELECT 1 FROM key_debts WHERE order_seq = ?", [order_seq])?.is_some())
    }

    /// Paid orders that wait for a product's keys, longest-waiting first.
    pub fn orders_owed_keys(&self, product: &str) -> Result<Vec<i64>> {
        let sql = "SELECT order_seq FROM key_debts d CROSS JOIN orders o ON o.seq = order_seq WHERE product = ? AND state = 'paid' ORDER BY d.seq";
        self.values(sql, [product])
    }

    pub fn freeze_pools(&self) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO frozen_pools SELECT DISTINCT product FROM licence_keys WHERE order_seq IS NULL AND retired = 0";
        self.execute(sql, []).map(drop)
    }

    pub fn thaw_pool(&self, product: &str) -> Result<()> {
        self.execute("DELETE FROM frozen_pools WHERE product = ?", [product]).map(drop)
    }

    pub fn is_pool_frozen(&self, product: &str) -> Result<bool> {
        Ok(self.value::<i64>("SELECT 1 FROM frozen_pools WHERE product = ?", [product])?.is_some())
    }

    pub fn stock(&self, product: &str) -> Result<i64> {
        Ok(self.value("SELECT quantity FROM stock WHERE product = ?", [product])?.unwrap_or(0))
    }

    pub fn set_stock(&self, product: &str, quantity: i64) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO stock VALUES (?, ?)", params![product, quantity]).map(drop)
    }

    pub fn download_use(&self, order_seq: i64, product: &str) -> Result<DownloadUse> {
        let sql = "SELECT used, last_at, renewed_at FROM downloads WHERE order_seq = ? AND product = ?";
        let read = |row: &Row| Ok(DownloadUse { used: row.get(0)?, last_at: row.get(1)?, renewed_at: row.get(2)? });
        Ok(self.one(sql, params![order_seq, product], read)?.unwrap_or_default())
    }

    pub fn set_download_use(&self, order_seq: i64, product: &str, usage: &DownloadUse) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO downloads VALUES (?, ?, ?, ?, ?)";
        self.execute(sql, params![order_seq, product, usage.used, usage.last_at, usage.renewed_at]).map(drop)
    }
}
