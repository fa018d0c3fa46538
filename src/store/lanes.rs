//! What is remembered of each lane: its failures in a row, and how many alerts it has lately sent.

use rusqlite::params;

use super::{Db, Result, db::Deferred};
use crate::domain::{
    intent::{digest::Pace, lane::Streak},
    time::Millis,
    trigger::Trigger,
};

pub fn streak(db: &Db, lane: &str) -> Result<Streak> {
    let read = |row: &rusqlite::Row| {
        Ok(Streak {
            failures: row.get(0)?,
            probes: row.get(1)?,
            spent_probes: row.get(2)?,
            probe_at: row.get(3)?,
        })
    };
    let streak = db.one(
        "SELECT failures, probes, spent_probes, probe_at FROM failing_lanes WHERE lane = ?",
        [lane],
        read,
    )?;
    Ok(streak.unwrap_or_default())
}

pub fn set_streak(db: &Db, lane: &str, streak: Streak) -> Result<()> {
    if streak == Streak::default() {
        if db.execute("DELETE FROM failing_lanes WHERE lane = ?", [lane])? > 0 {
            db.defer(Deferred::WakeIntents);
        }
        return Ok(());
    }
    db.run(
        "INSERT OR REPLACE INTO failing_lanes VALUES (?, ?, ?, ?, ?)",
        params![
            lane,
            streak.failures,
            streak.probes,
            streak.spent_probes,
            streak.probe_at
        ],
    )
}

pub fn open_all(db: &Db) -> Result<()> {
    db.run("DELETE FROM failing_lanes", [])
}

/// Lets each failing lane make its next call now.
pub fn probe_now(db: &Db, now: Millis) -> Result<()> {
    db.run(
        "UPDATE failing_lanes SET probe_at = ?1 WHERE probe_at > ?1",
        [now],
    )
}

pub fn pace(db: &Db, lane: &str, trigger: Trigger) -> Result<Pace> {
    let read = |row: &rusqlite::Row| {
        Ok(Pace {
            sent: row.get(0)?,
            last_at: row.get(1)?,
        })
    };
    let pace = db.one(
        "SELECT sent, last_at FROM alert_paces WHERE lane = ? AND trigger = ?",
        params![lane, trigger],
        read,
    )?;
    Ok(pace.unwrap_or_default())
}

pub fn set_pace(db: &Db, lane: &str, trigger: Trigger, pace: Pace) -> Result<()> {
    db.run(
        "INSERT OR REPLACE INTO alert_paces VALUES (?, ?, ?, ?)",
        params![lane, trigger, pace.sent, pace.last_at],
    )
}
