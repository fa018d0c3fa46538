//! The inbox.

use rusqlite::{Row, params};

use super::{
    Db, Result,
    bodies::{self, Body},
    columns::Columns,
    db::Deferred,
};
use crate::domain::{
    event::{Event, EventState, EventStatus},
    payment::Payment,
    source::SourceId,
    time::Millis,
};

pub struct NewEvent<'a> {
    pub source: SourceId,
    pub event_id: &'a str,
    pub kind: &'a str,
    pub body: &'a Body,
    /// False when polling found it.
    pub is_delivery: bool,
}

// `state <> 'done'` in the queries below lets SQLite use the partial indexes.
macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT seq, event_id, source_seq, type, deliveries, received_at, delivered_at,
                    state, subject, payment_seq, attempts, due_at, reason, error FROM events ",
            $rest
        )
    };
}

fn read(row: &Row) -> rusqlite::Result<Event> {
    let mut columns = Columns::of(row);
    Ok(Event {
        seq: columns.take()?,
        event_id: columns.take()?,
        source: columns.take()?,
        kind: columns.take()?,
        deliveries: columns.take()?,
        received_at: columns.take()?,
        delivered_at: columns.take()?,
        status: EventStatus {
            state: columns.take()?,
            subject: columns.take()?,
            payment_seq: columns.take()?,
            attempts: columns.take()?,
            due_at: columns.take()?,
            reason: columns.take()?,
            error: columns.take()?,
        },
    })
}

/// The deduplication. Returns the new event's row number; a duplicate only has its delivery counted.
pub fn insert(db: &Db, event: &NewEvent, status: &EventStatus, now: Millis) -> Result<Option<i64>> {
    let NewEvent {
        source,
        event_id,
        kind,
        body,
        is_delivery,
    } = *event;
    let EventStatus {
        state,
        subject,
        payment_seq,
        due_at,
        reason,
        error,
        ..
    } = status;
    let inserted = db.insert(
        "INSERT INTO events (event_id, source_seq, type, deliveries, received_at, delivered_at,
                             state, subject, payment_seq, due_at, reason, error)
         VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
         ON CONFLICT (event_id, source_seq) DO NOTHING",
        params![
            event_id,
            source,
            kind,
            is_delivery,
            now,
            state,
            subject,
            payment_seq,
            due_at,
            reason,
            error
        ],
    )?;
    if let Some(seq) = inserted {
        bodies::insert(db, seq, body)?;
        after_status_change(db, None, status);
        db.defer(Deferred::LastEvent { source, seq });
    } else if is_delivery {
        let sql = "UPDATE events SET deliveries = deliveries + 1, delivered_at = ?
                   WHERE event_id = ? AND source_seq = ?";
        db.run(sql, params![now, event_id, source])?;
    }
    if is_delivery {
        db.defer(Deferred::Delivery);
    }
    Ok(inserted)
}

/// Does nothing if the event's state has changed since it was read.
pub fn set_status(db: &Db, event: &Event, status: &EventStatus) -> Result<()> {
    let EventStatus {
        state,
        subject,
        payment_seq,
        attempts,
        due_at,
        reason,
        error,
    } = status;
    let changed = db.execute(
        "UPDATE events SET state = ?, subject = ?, payment_seq = ?, attempts = ?, due_at = ?,
         reason = ?, error = ?
         WHERE seq = ? AND state = ?",
        params![
            state,
            subject,
            payment_seq,
            attempts,
            due_at,
            reason,
            error,
            event.seq,
            event.status.state
        ],
    )?;
    if changed == 1 {
        after_status_change(db, Some(event.status.state), status);
    }
    Ok(())
}

fn after_status_change(db: &Db, from: Option<EventState>, status: &EventStatus) {
    db.count_move(
        "events",
        from.map(|state| state.into_str()),
        status.state.into_str(),
    );
    if status.due_at.is_some() {
        db.defer(Deferred::WakeEvents);
    }
}

pub fn link_to_payment(db: &Db, seq: i64, payment_seq: i64) -> Result<()> {
    db.run(
        "UPDATE events SET payment_seq = ? WHERE seq = ?",
        [payment_seq, seq],
    )
}

pub fn get(db: &Db, seq: i64) -> Result<Option<Event>> {
    db.one(select!("WHERE seq = ?"), [seq], read)
}

pub fn by_provider_id(db: &Db, event_id: &str) -> Result<Option<Event>> {
    db.one(select!("WHERE event_id = ?"), [event_id], read)
}

/// Those that were applied to it, and those that name it and were not.
pub fn of_payment(db: &Db, payment: &Payment) -> Result<Vec<Event>> {
    let sql = select!("WHERE payment_seq = ?1 OR (subject = ?2 AND state <> 'done') ORDER BY seq");
    db.all(sql, params![payment.seq, payment.id], read)
}

pub fn unapplied_about(db: &Db, source: SourceId, subject: &str) -> Result<Vec<Event>> {
    let sql = select!(
        "INDEXED BY events_by_subject WHERE subject = ? AND state <> 'done' AND source_seq = ?
         ORDER BY seq"
    );
    db.all(sql, params![subject, source], read)
}

/// The events that come due first, whether or not they are due yet.
pub fn next_due(db: &Db, source: SourceId, limit: usize) -> Result<Vec<Event>> {
    let sql = select!("WHERE source_seq = ? AND due_at IS NOT NULL ORDER BY due_at LIMIT ?");
    db.all(sql, params![source, limit as i64], read)
}

/// Only those that still have their bodies.
pub fn kept_out_by_setting(
    db: &Db,
    source: SourceId,
    after: i64,
    limit: usize,
) -> Result<Vec<Event>> {
    let sql = select!(
        "INDEXED BY events_by_setting WHERE source_seq = ? AND reason = 'setting' AND seq > ?
         AND EXISTS (SELECT 1 FROM bodies WHERE event_seq = seq) ORDER BY seq LIMIT ?"
    );
    db.all(sql, params![source, after, limit as i64], read)
}

pub fn last_kept_out_by_setting(db: &Db, source: SourceId) -> Result<Option<Event>> {
    let sql = select!(
        "INDEXED BY events_by_setting WHERE source_seq = ? AND reason = 'setting' ORDER BY seq DESC"
    );
    db.one(sql, [source], read)
}

pub fn last(db: &Db, source: SourceId) -> Result<Option<Event>> {
    db.one(
        select!("WHERE seq = (SELECT total FROM counts WHERE name = 'last event of source ' || ?)"),
        [source],
        read,
    )
}

/// Makes the events that are waiting out an outage due now.
pub fn retry_after_outage(db: &Db, source: SourceId, now: Millis) -> Result<()> {
    let sql = "UPDATE events SET due_at = ?1
               WHERE source_seq = ?2 AND due_at > ?1 AND (reason = 'unreachable'
               OR reason = 'configuration')";
    if db.execute(sql, params![now, source])? > 0 {
        db.defer(Deferred::WakeEvents);
    }
    Ok(())
}

/// Makes every event that needs a lookup due now, even those that the provider refused.
pub fn retry_all(db: &Db, source: SourceId, now: Millis) -> Result<()> {
    db.defer(Deferred::WakeEvents);
    let sql = "UPDATE events INDEXED BY events_by_state SET due_at = min(?1, coalesce(due_at, ?1))
               WHERE state <> 'done' AND state IN ('pending', 'failed') AND source_seq = ?2";
    db.run(sql, params![now, source])
}

/// The oldest that still needs a lookup, and whose last one failed.
pub fn first_stuck(db: &Db, source: SourceId) -> Result<Option<Event>> {
    let sql = select!(
        "INDEXED BY events_by_state
         WHERE state <> 'done' AND state IN ('pending', 'failed') AND source_seq = ?
         AND error IS NOT NULL"
    );
    db.one(sql, [source], read)
}

pub fn sources_needing_lookups(db: &Db) -> Result<Vec<SourceId>> {
    let sql = "SELECT DISTINCT source_seq FROM events INDEXED BY events_by_state
               WHERE state <> 'done' AND state IN ('pending', 'failed')";
    db.values(sql, [])
}

pub fn oldest_pending_since(db: &Db) -> Result<Option<Millis>> {
    db.value(
        "SELECT received_at FROM events WHERE state <> 'done' AND state = 'pending' ORDER BY seq",
        [],
    )
}

pub fn of_source(db: &Db, source: SourceId, event_id: &str) -> Result<Option<Event>> {
    db.one(
        select!("WHERE event_id = ? AND source_seq = ?"),
        params![event_id, source],
        read,
    )
}

pub fn note_foreign_checkout(db: &Db, checkout_id: &str, payment_id: &str) -> Result<()> {
    db.run(
        "INSERT OR REPLACE INTO foreign_checkouts VALUES (?, ?)",
        [checkout_id, payment_id],
    )
}

/// Those that were set aside as another shop's, by the id of their payment or its checkout.
pub fn foreign_about(db: &Db, id: &str) -> Result<Vec<Event>> {
    let sql = select!(
        "INDEXED BY events_by_subject WHERE state <> 'done' AND reason = 'setting'
         AND subject = coalesce((SELECT payment_id FROM foreign_checkouts
         WHERE checkout_id = ?1), ?1)
         AND EXISTS (SELECT 1 FROM bodies WHERE event_seq = seq)"
    );
    db.all(sql, [id], read)
}

pub fn has_invalid(db: &Db, source: SourceId) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM events WHERE state <> 'done' AND state = 'invalid' AND source_seq = ?",
        [source],
    )
}
