//! The machines on which each licence key is activated.

use rusqlite::params;

use super::{Db, Result};
use crate::domain::time::Millis;

pub struct Activation {
    pub machine: String,
    pub name: Option<String>,
    pub at: Millis,
}

pub fn of_key(db: &Db, key_seq: i64) -> Result<Vec<Activation>> {
    db.all(
        "SELECT machine, name, at FROM activations WHERE key_seq = ?",
        [key_seq],
        |row| {
            Ok(Activation {
                machine: row.get(0)?,
                name: row.get(1)?,
                at: row.get(2)?,
            })
        },
    )
}

pub fn count(db: &Db, key_seq: i64) -> Result<i64> {
    db.count(
        "SELECT count(*) FROM activations WHERE key_seq = ?",
        [key_seq],
    )
}

pub fn exists(db: &Db, key_seq: i64, machine: &str) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM activations WHERE key_seq = ? AND machine = ?",
        params![key_seq, machine],
    )
}

pub fn add(db: &Db, key_seq: i64, activation: &Activation) -> Result<()> {
    db.run(
        "INSERT INTO activations VALUES (?, ?, ?, ?)",
        params![key_seq, activation.machine, activation.name, activation.at],
    )
}

pub fn remove(db: &Db, key_seq: i64, machine: &str) -> Result<()> {
    db.run(
        "DELETE FROM activations WHERE key_seq = ? AND machine = ?",
        params![key_seq, machine],
    )
}

/// A machine's name often holds its owner's.
pub(super) fn erase_names(db: &Db, order_seq: i64) -> Result<()> {
    db.run(
        "UPDATE activations SET name = NULL WHERE key_seq IN (SELECT seq FROM licence_keys
         WHERE order_seq = ?)",
        [order_seq],
    )
}
