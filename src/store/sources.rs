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
    /// The start of the last poll that finished, by the provider's clock.
    pub polled_to: Option<Millis>,
    pub swept_at: Option<Millis>,
    /// The creation time of the oldest payment that may still change unannounced.
    pub watch_from: Option<Millis>,
    /// A sweep that is under way has yet to read what was created before this.
    pub sweep_before: Option<Millis>,
    /// How far the provider's clock was ahead of ours at the last poll.
    pub clock_lead: Millis,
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
     catch_up_from, filters, polled_to, swept_at, watch_from, sweep_before, clock_lead FROM sources";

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
            sweep_before: columns.take()?,
            clock_lead: columns.take()?,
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
        "INSERT INTO sources (seq, name, provider, account, credentials, former_names,
         is_configured,
             since, catch_up_from, filters, polled_to, swept_at, watch_from)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)
         ON CONFLICT DO UPDATE SET name = ?2, account = ?4, credentials = ?5, former_names = ?6,
         is_configured = ?7,
             is_start_checked = is_start_checked
             AND since = ?8, since = ?8, catch_up_from = ?9, filters = ?10,
             polled_to = ?11, swept_at = ?12, watch_from = ?13",
        params![
            id,
            profile.name,
            profile.provider,
            profile.account,
            Json(&profile.credentials),
            Json(former_names),
            is_configured,
            since,
            catch_up_from,
            filters,
            cursor.polled_to,
            cursor.swept_at,
            cursor.watch_from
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

/// Returns how far polling had got when the former ones were set.
pub fn set_filters(db: &Db, id: SourceId, filters: &str) -> Result<Option<Millis>> {
    let former = db.value("SELECT filters_since FROM sources WHERE seq = ?", [id])?;
    db.run(
        "UPDATE sources SET filters = ?, filters_since = coalesce(polled_to, since) WHERE seq = ?",
        params![filters, id],
    )?;
    Ok(former)
}

/// The next poll reaches back to `from`.
pub fn poll_again(db: &Db, id: SourceId, from: Millis) -> Result<()> {
    db.run(
        "UPDATE sources SET watch_from = min(coalesce(watch_from, ?1), ?1) WHERE seq = ?2",
        params![from, id],
    )
}

pub fn set_cursor(db: &Db, id: SourceId, cursor: Cursor) -> Result<()> {
    let sql = "UPDATE sources SET polled_to = ?, swept_at = ?, watch_from = ?, sweep_before = ?,
               clock_lead = ? WHERE seq = ?";
    db.run(
        sql,
        params![
            cursor.polled_to,
            cursor.swept_at,
            cursor.watch_from,
            cursor.sweep_before,
            cursor.clock_lead,
            id
        ],
    )
}

/// What a decision needs to know of a source.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub since: Millis,
    pub is_start_checked: bool,
    pub has_checkouts: bool,
}

pub fn standing(db: &Db, id: SourceId) -> Result<Standing> {
    let read = |row: &Row| {
        Ok(Standing {
            since: row.get(0)?,
            is_start_checked: row.get(1)?,
            has_checkouts: row.get(2)?,
        })
    };
    let standing = db.one(
        "SELECT since, is_start_checked, has_checkouts FROM sources WHERE seq = ?",
        [id],
        read,
    )?;
    Ok(standing.unwrap_or_default())
}

pub fn note_checkout(db: &Db, id: SourceId) -> Result<()> {
    db.run(
        "UPDATE sources SET has_checkouts = 1 WHERE seq = ? AND NOT has_checkouts",
        [id],
    )
}

pub fn set_checked_start(db: &Db, id: SourceId, since: Millis) -> Result<()> {
    db.run(
        "UPDATE sources SET since = ?, is_start_checked = 1 WHERE seq = ?",
        params![since, id],
    )?;
    let sql = "UPDATE accounts SET since = ?
               WHERE (provider, account) = (SELECT provider, account FROM sources WHERE seq = ?)";
    db.run(sql, params![since, id])
}

/// For a start that may have been taken from a clock that was behind. What polling finds from before it is held.
pub fn put_off_unchecked_start(db: &Db, id: SourceId, by: Millis) -> Result<()> {
    db.run(
        "UPDATE sources SET catch_up_from = coalesce(catch_up_from, since), since = since + ?
         WHERE seq = ? AND NOT is_start_checked",
        params![by, id],
    )
}

/// For starts that were taken from a clock that was ahead, and so lie in the future.
pub fn move_unchecked_starts(db: &Db, by: Millis, now: Millis) -> Result<()> {
    db.run(
        "UPDATE sources SET since = (since + ?1) / 1000 * 1000 - 1000
         WHERE NOT is_start_checked AND since > ?2",
        [by, now],
    )
}
