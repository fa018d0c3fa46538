//! What is remembered of each source: who it is, when it started and how far polling has got.

use rusqlite::{Row, params};

use super::{
    Db, Result,
    columns::{Columns, Json},
};
use crate::domain::{
    source::{SourceId, SourceProfile},
    time::Millis,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    /// The start of the last poll that finished.
    pub polled_to: Option<Millis>,
    pub swept_at: Option<Millis>,
    /// The creation time of the oldest payment that may still change unannounced.
    pub watch_from: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceRecord {
    pub id: SourceId,
    pub profile: SourceProfile,
    pub former_names: Vec<String>,
    pub is_configured: bool,
    /// When its store or account was first configured.
    pub since: Millis,
    /// Where the source that it may have replaced had got to.
    pub catch_up_from: Option<Millis>,
    /// The settings under which its events were last read.
    pub filters: String,
    pub cursor: Cursor,
}

const SELECT: &str =
    "SELECT seq, name, provider, account, credentials, former_names, is_configured, since,
                      catch_up_from, filters, polled_to, swept_at, watch_from FROM sources";

fn read(row: &Row) -> rusqlite::Result<SourceRecord> {
    let mut columns = Columns::of(row);
    Ok(SourceRecord {
        id: columns.take()?,
        profile: SourceProfile {
            name: columns.take()?,
            provider: columns.take()?,
            account: columns.take()?,
            credentials: columns.json()?,
        },
        former_names: columns.json()?,
        is_configured: columns.take()?,
        since: columns.take()?,
        catch_up_from: columns.take()?,
        filters: columns.take()?,
        cursor: Cursor {
            polled_to: columns.take()?,
            swept_at: columns.take()?,
            watch_from: columns.take()?,
        },
    })
}

/// Those that were in the configuration last come first.
pub fn all(db: &Db) -> Result<Vec<SourceRecord>> {
    db.all(
        &format!("{SELECT} ORDER BY is_configured DESC, seq"),
        [],
        read,
    )
}

pub fn get(db: &Db, id: SourceId) -> Result<SourceRecord> {
    let record = db.one(&format!("{SELECT} WHERE seq = ?"), [id], read)?;
    Ok(record.ok_or(rusqlite::Error::QueryReturnedNoRows)?)
}

pub fn save(db: &Db, record: &SourceRecord) -> Result<()> {
    let SourceRecord {
        id,
        profile,
        former_names,
        is_configured,
        since,
        catch_up_from,
        filters,
        cursor,
    } = record;
    db.run(
        "INSERT OR REPLACE INTO sources (seq, name, provider, account, credentials, former_names, is_configured, since,
                catch_up_from, filters, polled_to, swept_at, watch_from) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            id, profile.name, profile.provider, profile.account, Json(&profile.credentials), Json(former_names),
            is_configured, since, catch_up_from, filters, cursor.polled_to, cursor.swept_at, cursor.watch_from
        ],
    )?;
    if let Some(account) = &profile.account {
        db.run(
            "INSERT OR IGNORE INTO accounts VALUES (?, ?, ?)",
            params![profile.provider, account, since],
        )?;
    }
    Ok(())
}

/// When the profile's store or account was first configured, under any name.
pub fn account_since(db: &Db, profile: &SourceProfile) -> Result<Option<Millis>> {
    db.value(
        "SELECT since FROM accounts WHERE provider = ? AND account = ?",
        params![profile.provider, profile.account],
    )
}

pub fn set_filters(db: &Db, id: SourceId, filters: &str) -> Result<()> {
    db.run(
        "UPDATE sources SET filters = ? WHERE seq = ?",
        params![filters, id],
    )
}

pub fn set_cursor(db: &Db, id: SourceId, cursor: Cursor) -> Result<()> {
    let sql = "UPDATE sources SET polled_to = ?, swept_at = ?, watch_from = ? WHERE seq = ?";
    db.run(
        sql,
        params![cursor.polled_to, cursor.swept_at, cursor.watch_from, id],
    )
}
