//! Planned times, across all tables.

use super::{Db, Result, db::Deferred, lanes};
use crate::domain::{checkout::CREATION_TIMEOUT, time::Millis};

/// Moves back what was planned while the clock was ahead, as it would otherwise wait until that time came.
pub fn undo_future_plans(db: &Db, now: Millis, review_delay: Millis) -> Result<()> {
    db.run(
        "UPDATE intents INDEXED BY intents_unfinished
         SET due_at = ?1 + max(due_at - updated_at, 0), doubt_at = min(doubt_at, ?1),
             retried_at = min(retried_at, ?1), updated_at = ?1
         WHERE state <> 'done' AND updated_at > ?1",
        [now],
    )?;
    db.run("UPDATE events SET due_at = ?1 WHERE due_at > ?1", [now])?;
    db.run(
        "UPDATE payments SET alert_at = ?1 WHERE alert_at > ?1",
        [now + review_delay],
    )?;
    db.run(
        "UPDATE notices SET alert_at = ?1 + ?2 WHERE alert_at > ?1 + ?2 AND opened_at > ?1",
        [now, review_delay],
    )?;
    db.run(
        "UPDATE checkouts SET check_at = ?1 WHERE check_at > ?1",
        [now + CREATION_TIMEOUT],
    )?;
    lanes::probe_now(db, now)?;
    db.defer(Deferred::WakeIntents);
    db.defer(Deferred::WakeEvents);
    Ok(())
}
