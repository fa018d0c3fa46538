//! What holds for the database as a whole.

use rusqlite::params;

use super::{Db, Error, Result, db::Deferred, totals};
use crate::domain::{ids::InstallationSecret, restore::Restore, time::Millis};

const INVARIANTS: &str = include_str!("../../sql/invariants.sql");

pub(super) fn secret(db: &Db) -> Result<InstallationSecret> {
    let secret = db.value("SELECT secret FROM installation", [])?;
    secret
        .map(InstallationSecret)
        .ok_or_else(|| Error::Unavailable("its installation row is missing".to_owned()))
}

pub fn is_paused(db: &Db) -> Result<bool> {
    Ok(db
        .value("SELECT paused FROM installation", [])?
        .unwrap_or(false))
}

/// Resuming also ends a restore's quarantine.
pub fn set_paused(db: &Db, paused: bool) -> Result<()> {
    db.defer(Deferred::WakeIntents);
    db.run(
        "UPDATE installation SET paused = ?1, restore_open = restore_open AND ?1",
        [paused],
    )
}

pub fn restore(db: &Db) -> Result<Option<Restore>> {
    let sql = "SELECT restored_at, restore_open FROM installation WHERE restored_at IS NOT NULL";
    db.one(sql, [], |row| {
        Ok(Restore {
            at: row.get(0)?,
            is_open: row.get(1)?,
        })
    })
}

/// Moves progress past the marker's, so that the database this one replaced would itself count as restored.
pub fn record_restore(db: &Db, marker_progress: i64, now: Millis) -> Result<()> {
    db.execute(
        "UPDATE installation SET paused = 1, restore_open = 1, restored_at = ?",
        params![now],
    )?;
    totals::add_progress(db, (marker_progress - totals::progress(db)?).max(0) + 1)
}

/// Leaves the write-ahead log not empty, which is how a copy shows that it was taken from a running server.
pub fn mark_in_use(db: &Db) -> Result<()> {
    totals::add_progress(db, 1)
}

/// Each rule of `sql/invariants.sql` that is broken, with the number of rows that break it.
pub fn broken_invariants(db: &Db) -> Result<Vec<String>> {
    let mut broken = Vec::new();
    for (rule, query) in INVARIANTS
        .split("\n\n-- ")
        .skip(1)
        .filter_map(|block| block.split_once('\n'))
    {
        let rows: i64 = db.connection.query_row(query, [], |row| row.get(0))?;
        if rows > 0 {
            broken.push(format!("{rule}: not so for {rows}"));
        }
    }
    Ok(broken)
}
