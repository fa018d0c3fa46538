//! What holds for the database as a whole.

use rusqlite::params;

use super::{Db, Error, Result, db::Deferred};
use crate::domain::{ids::Installation, review::Restore, time::Millis};

const INVARIANTS: &str = include_str!("../../sql/invariants.sql");

impl Db<'_> {
    pub(super) fn identity(&self) -> Result<(Installation, i64)> {
        let secret = self.value("SELECT secret FROM installation", [])?;
        let secret = secret.ok_or_else(|| Error::Unavailable("its installation row is missing".to_owned()))?;
        Ok((Installation(secret), self.progress()?))
    }

    pub fn is_paused(&self) -> Result<bool> {
        Ok(self.value("SELECT paused FROM installation", [])?.unwrap_or(false))
    }

    /// Resuming also ends a restore's quarantine.
    pub fn set_paused(&self, paused: bool) -> Result<()> {
        self.defer(Deferred::WakeIntents);
        self.execute("UPDATE installation SET paused = ?1, restore_open = restore_open AND ?1", [paused]).map(drop)
    }

    pub fn restore(&self) -> Result<Option<Restore>> {
        let sql = "SELECT restored_at, restore_open FROM installation WHERE restored_at IS NOT NULL";
        self.one(sql, [], |row| Ok(Restore { at: row.get(0)?, is_open: row.get(1)? }))
    }

    /// Moves progress past the marker's, so that the database this one replaced would itself count as restored.
    pub fn record_restore(&self, marker_progress: i64, now: Millis) -> Result<()> {
        self.execute("UPDATE installation SET paused = 1, restore_open = 1, restored_at = ?", params![now])?;
        self.add_to_count("progress", (marker_progress - self.progress()?).max(0) + 1)
    }

    /// Leaves the write-ahead log not empty, which is how a copy shows that it was taken from a running server.
    pub fn mark_in_use(&self) -> Result<()> {
        self.add_to_count("progress", 1)
    }

    /// Each rule of `sql/invariants.sql` that is broken, with the number of rows that break it.
    pub fn broken_invariants(&self) -> Result<Vec<String>> {
        let mut broken = Vec::new();
        for (rule, query) in INVARIANTS.split("\n\n-- ").skip(1).filter_map(|block| block.split_once('\n')) {
            let rows: i64 = self.connection.query_row(query, [], |row| row.get(0))?;
            if rows > 0 {
                broken.push(format!("{rule}: not so for {rows}"));
            }
        }
        Ok(broken)
    }
}
