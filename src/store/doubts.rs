//! For each source, the signs of an older copy that we have not yet caught up with.

use rusqlite::params;

use super::{Db, Result};
use crate::domain::{
    restore::{Sign, Window},
    source::SourceId,
    time::Millis,
};

#[derive(Clone, Copy)]
pub struct SourceDoubt {
    pub source: SourceId,
    pub sign: Sign,
    pub noticed_at: Millis,
    /// The same moment by the provider's clock, once we have seen that.
    pub until: Option<Millis>,
    /// A whole poll has run since.
    pub is_polled: bool,
}

fn read(row: &rusqlite::Row) -> rusqlite::Result<SourceDoubt> {
    Ok(SourceDoubt {
        source: row.get(0)?,
        sign: row.get(1)?,
        noticed_at: row.get(2)?,
        until: row.get(3)?,
        is_polled: row.get(4)?,
    })
}

/// The next poll of each source is then a sweep. One that is not configured now may have been in another copy.
pub fn open_for_all(db: &Db, sign: Sign, now: Millis) -> Result<()> {
    let sql = "INSERT OR REPLACE INTO doubts (source_seq, sign, noticed_at) SELECT seq, ?, ?
               FROM sources";
    db.run(sql, params![sign, now])?;
    db.run("UPDATE sources SET swept_at = NULL", [])
}

pub fn all(db: &Db) -> Result<Vec<SourceDoubt>> {
    db.all(
        "SELECT source_seq, sign, noticed_at, until, is_polled FROM doubts",
        [],
        read,
    )
}

pub fn of_source(db: &Db, source: SourceId) -> Result<Vec<SourceDoubt>> {
    db.all(
        "SELECT source_seq, sign, noticed_at, until, is_polled FROM doubts WHERE source_seq = ?",
        [source],
        read,
    )
}

/// Does nothing if the same sign has been seen again since `doubt` was read.
pub fn update(db: &Db, doubt: &SourceDoubt) -> Result<()> {
    db.run(
        "UPDATE doubts SET until = coalesce(until, ?), is_polled = is_polled OR ?
         WHERE source_seq = ? AND sign = ? AND noticed_at = ?",
        params![
            doubt.until,
            doubt.is_polled,
            doubt.source,
            doubt.sign,
            doubt.noticed_at
        ],
    )
}

fn close(db: &Db, doubt: &SourceDoubt) -> Result<()> {
    db.run(
        "DELETE FROM doubts WHERE source_seq = ? AND sign = ?",
        params![doubt.source, doubt.sign],
    )
}

/// Our clock has jumped. Times that are not yet on the provider's clock must jump with it.
pub fn follow_clock(db: &Db, jump: Millis) -> Result<()> {
    db.run(
        "UPDATE doubts SET noticed_at = noticed_at + ? WHERE until IS NULL",
        [jump],
    )
}

/// Those that are not yet on the provider's clock, and that no server has run with.
const STILL_OPEN_ENDED: &str = "until IS NULL AND NOT has_served";

pub fn is_any_open_ended(db: &Db) -> Result<bool> {
    db.exists(
        &format!("SELECT 1 FROM doubts WHERE {STILL_OPEN_ENDED}"),
        [],
    )
}

pub fn extend_open_ended(db: &Db, now: Millis) -> Result<()> {
    db.run(
        &format!("UPDATE doubts SET noticed_at = ? WHERE {STILL_OPEN_ENDED}"),
        [now],
    )
}

pub fn mark_served(db: &Db) -> Result<()> {
    db.run("UPDATE doubts SET has_served = 1", [])
}

/// Whether a source that was last configured has yet to be polled since a restore.
pub fn is_restore_catching_up(db: &Db) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM doubts JOIN sources ON seq = source_seq
         WHERE sign = 'files' AND is_configured",
        [],
    )
}

pub fn has_any(db: &Db, source: SourceId) -> Result<bool> {
    db.exists("SELECT 1 FROM doubts WHERE source_seq = ?", [source])
}

/// As `close`, for one that may yet bear on something that polling cannot find.
pub fn close_and_remember(db: &Db, doubt: &SourceDoubt) -> Result<()> {
    // Our clock may have been wrong when the doubt began. The poll that closes it went by the provider's.
    let polled_to = super::sources::get(db, doubt.source)?.cursor.polled_to;
    let until = doubt.until.into_iter().chain(polled_to).min();
    let sql = match doubt.sign {
        Sign::Files => {
            "UPDATE sources SET restored_until = max(coalesce(restored_until, 0), ?) WHERE seq = ?"
        }
        Sign::Gap => {
            "UPDATE sources SET doubted_until = max(coalesce(doubted_until, 0), ?) WHERE seq = ?"
        }
    };
    db.run(
        sql,
        params![until.unwrap_or(doubt.noticed_at), doubt.source],
    )?;
    close(db, doubt)
}

/// The last of each sign that polling has closed.
pub fn past(db: &Db, source: SourceId) -> Result<Vec<Window>> {
    let sql = "SELECT 'files', restored_until FROM sources WHERE seq = ?1 AND restored_until
               UNION ALL SELECT 'gap', doubted_until FROM sources WHERE seq = ?1 AND doubted_until";
    db.all(sql, [source], |row| {
        Ok(Window {
            sign: row.get(0)?,
            until: row.get(1)?,
        })
    })
}

/// Lets the doubt of the last restore outlast the answer for the next, which may be a mere move.
pub fn keep_last_restore(db: &Db) -> Result<()> {
    db.run(
        "UPDATE sources SET earlier_restore_until = restored_until",
        [],
    )
}

/// Nothing was lost, so no trace of the sign is kept.
pub fn forget(db: &Db, sign: Sign) -> Result<()> {
    db.run("DELETE FROM doubts WHERE sign = ?", [sign])?;
    let sql = match sign {
        Sign::Files => "UPDATE sources SET restored_until = earlier_restore_until",
        Sign::Gap => "UPDATE sources SET doubted_until = NULL",
    };
    db.run(sql, [])
}

/// The owner's answer shows that the gaps so far were a snapshot that was put back.
pub fn count_gaps_as_restores(db: &Db) -> Result<()> {
    db.run(
        "UPDATE sources SET restored_until = max(coalesce(restored_until, 0), doubted_until)
         WHERE doubted_until IS NOT NULL",
        [],
    )?;
    db.run(
        "UPDATE payments INDEXED BY payments_in_review
         SET assessment = json_set(assessment, '$.doubt', 'files')
         WHERE review IS NOT NULL AND assessment ->> 'doubt' = 'gap'",
        [],
    )
}
