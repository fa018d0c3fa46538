//! What is remembered of each source: its start, its settings and how far polling has got.

use rusqlite::params;

use super::{Db, Result};
use crate::domain::time::Millis;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    pub polled_to: Option<Millis>,
    pub swept_at: Option<Millis>,
    pub watch_from: Option<Millis>,
}

pub struct SourceRow {
    pub identity: String,
    pub since: Millis,
    pub settings: String,
    pub cursor: Cursor,
}

impl Db<'_> {
    pub fn source(&self, name: &str) -> Result<Option<SourceRow>> {
        let sql = "SELECT identity, since, settings, polled_to, swept_at, watch_from FROM sources JOIN accounts USING (identity) WHERE name = ?";
        self.one(sql, [name], |row| {
            let cursor = Cursor { polled_to: row.get(3)?, swept_at: row.get(4)?, watch_from: row.get(5)? };
            Ok(SourceRow { identity: row.get(0)?, since: row.get(1)?, settings: row.get(2)?, cursor })
        })
    }

    /// Points a source at a store or account. One that we know already keeps its first `since`.
    pub fn enrol_source(&self, name: &str, identity: &str, since: Millis) -> Result<()> {
        self.execute("INSERT INTO accounts VALUES (?, ?) ON CONFLICT DO NOTHING", params![identity, since])?;
        self.execute("INSERT OR REPLACE INTO sources (name, identity, settings) VALUES (?, ?, '')", [name, identity])
            .map(drop)
    }

    pub fn set_source_settings(&self, name: &str, settings: &str) -> Result<()> {
        self.execute("UPDATE sources SET settings = ? WHERE name = ?", [settings, name]).map(drop)
    }

    pub fn set_cursor(&self, name: &str, cursor: Cursor) -> Result<()> {
        let sql = "UPDATE sources SET polled_to = ?, swept_at = ?, watch_from = ? WHERE name = ?";
        self.execute(sql, params![cursor.polled_to, cursor.swept_at, cursor.watch_from, name]).map(drop)
    }
}
