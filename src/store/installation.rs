//! What holds for the database as a whole.

use super::{Db, Error, Result, db::Deferred, totals};
use crate::domain::{ids::InstallationSecret, time::Millis};

const INVARIANTS: &str = include_str!("../../sql/invariants.sql");

pub(super) fn secret(db: &Db) -> Result<InstallationSecret> {
    let secret = db.value("SELECT secret FROM installation", [])?;
    secret
        .map(InstallationSecret)
        .ok_or_else(|| Error::Unavailable("its installation row is missing".to_owned()))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    No,
    ByOwner,
    /// The files were not as we left them, and the owner has not yet resumed.
    Restored,
}

pub fn pause(db: &Db) -> Result<Pause> {
    Ok(
        match db.one("SELECT paused, restore_open FROM installation", [], |row| {
            row.try_into()
        })? {
            Some((true, true)) => Pause::Restored,
            Some((true, false)) => Pause::ByOwner,
            _ => Pause::No,
        },
    )
}

/// Resuming also ends a restore's quarantine.
pub fn set_paused(db: &Db, paused: bool) -> Result<()> {
    db.defer(Deferred::WakeIntents);
    db.run(
        "UPDATE installation SET paused = ?1, restore_open = restore_open AND ?1",
        [paused],
    )
}

pub fn alive_at(db: &Db) -> Result<Option<Millis>> {
    db.value("SELECT alive_at FROM installation", [])
}

pub fn set_alive_at(db: &Db, now: Millis) -> Result<()> {
    db.run("UPDATE installation SET alive_at = ?", [now])
}

/// Moves progress past the marker's, so that the database this one replaced would itself count as restored.
pub fn record_restore(db: &Db, marker_progress: i64) -> Result<()> {
    // The doubt that this starts covers any gap too.
    // If a gap or restore is still unanswered, the copy keeps the date that it was given then.
    db.run(
        "UPDATE installation SET paused = 1, restore_open = 1, alive_at = NULL,
         was_copy_paused = paused OR EXISTS (SELECT 1 FROM intents
            WHERE state <> 'done' AND state = 'unknown' AND reason = 'restored'),
         is_restore_set_apart = 0, last_intent_before_gap = NULL,
         copy_made_at = coalesce(
            iif(restore_open OR last_intent_before_gap IS NOT NULL, copy_made_at),
            nullif(max(coalesce(alive_at, 0), coalesce((SELECT max(updated_at) FROM payments), 0)), 0))",
        [],
    )?;
    totals::add_progress(db, (marker_progress - totals::progress(db)?).max(0) + 1)
}

/// While a restore awaits its answer: the time after which the copy knows nothing.
pub fn copy_made_at(db: &Db) -> Result<Option<Millis>> {
    db.value(
        "SELECT copy_made_at FROM installation WHERE restore_open",
        [],
    )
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

/// It may later turn out to have been a snapshot, which was then made at `began_at`.
pub fn record_gap(db: &Db, began_at: Millis) -> Result<()> {
    db.run(
        "UPDATE installation SET last_event_before_gap = (SELECT coalesce(max(seq), 0)
         FROM events), last_intent_before_gap = (SELECT coalesce(max(seq), 0) FROM intents),
         copy_made_at = iif(restore_open OR last_intent_before_gap IS NOT NULL, copy_made_at, ?)",
        [began_at],
    )
}

pub fn last_event_before_gap(db: &Db) -> Result<i64> {
    db.count("SELECT last_event_before_gap FROM installation", [])
}

/// None unless a gap awaits the owner's answer.
pub fn last_intent_before_gap(db: &Db) -> Result<Option<i64>> {
    db.value("SELECT last_intent_before_gap FROM installation", [])
}

pub fn has_unanswered_gap(db: &Db) -> Result<bool> {
    Ok(last_intent_before_gap(db)?.is_some())
}

/// Forgets what was kept only for the owner's answer.
pub fn record_answer(db: &Db) -> Result<()> {
    db.run(
        "UPDATE installation SET last_intent_before_gap = NULL, was_copy_paused = 0",
        [],
    )
}

/// From now on "deliver again" is about a later gap or move, and says nothing of what the last restore left in doubt.
pub fn set_restore_apart(db: &Db) -> Result<()> {
    db.run("UPDATE installation SET is_restore_set_apart = 1", [])
}

pub fn is_restore_set_apart(db: &Db) -> Result<bool> {
    db.exists("SELECT 1 FROM installation WHERE is_restore_set_apart", [])
}

/// Whether calls were waiting for the owner when the copy that awaits its answer was made.
pub fn was_copy_paused(db: &Db) -> Result<bool> {
    db.exists("SELECT 1 FROM installation WHERE was_copy_paused", [])
}
