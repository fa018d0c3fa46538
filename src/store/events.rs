//! The inbox.

use rusqlite::{Row, params};

use super::{Db, Result, columns::Columns, db::Deferred};
use crate::domain::{
    states::{Category, EventState},
    time::Millis,
};

/// The part of an event that changes as it is handled.
#[derive(Clone, Debug, PartialEq)]
pub struct EventStatus {
    pub state: EventState,
    pub subject: Option<String>,
    pub payment_seq: Option<i64>,
    pub attempts: i64,
    pub due_at: Option<Millis>,
    pub category: Option<Category>,
    pub error: Option<String>,
}

impl EventStatus {
    pub fn new(state: EventState, subject: Option<String>) -> Self {
        Self { state, subject, payment_seq: None, attempts: 0, due_at: None, category: None, error: None }
    }

    pub fn because(self, category: Category, error: impl Into<String>) -> Self {
        Self { category: Some(category), error: Some(error.into()), ..self }
    }
}

pub struct NewEvent<'a> {
    pub source: &'a str,
    pub event_id: &'a str,
    pub kind: &'a str,
    pub body: &'a [u8],
    /// False when polling found it.
    pub is_delivery: bool,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub seq: i64,
    pub event_id: String,
    pub source: String,
    pub kind: String,
    pub deliveries: i64,
    pub received_at: Millis,
    pub delivered_at: Millis,
    pub status: EventStatus,
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT seq, event_id, source, type, deliveries, received_at, delivered_at,
                    state, subject, payment_seq, attempts, due_at, category, error FROM events ",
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
            category: columns.take()?,
            error: columns.take()?,
        },
    })
}

impl Db<'_> {
    /// The deduplication. Returns the new event's row number; a conflict only counts the delivery.
    pub fn insert_event(&self, event: &NewEvent, status: &EventStatus, now: Millis) -> Result<Option<i64>> {
        let NewEvent { source, event_id, kind, body, is_delivery } = *event;
        let EventStatus { state, subject, payment_seq, due_at, category, error, .. } = status;
        let inserted = self.insert(
            "INSERT INTO events (event_id, source, type, deliveries, received_at, delivered_at, state, subject, payment_seq, due_at, category, error)
             VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT (event_id, source) DO NOTHING",
            params![event_id, source, kind, is_delivery, now, state, subject, payment_seq, due_at, category, error],
        )?;
        if let Some(seq) = inserted {
            self.execute("INSERT INTO bodies VALUES (?, ?)", params![seq, body])?;
            self.note_event_move(None, status);
            self.defer(Deferred::LastEvent { source: source.to_owned(), seq });
        } else if is_delivery {
            let sql =
                "UPDATE events SET deliveries = deliveries + 1, delivered_at = ? WHERE event_id = ? AND source = ?";
            self.execute(sql, params![now, event_id, source])?;
        }
        if is_delivery {
            self.count_delivery();
        }
        Ok(inserted)
    }

    pub fn set_event_status(&self, seq: i64, from: EventState, status: &EventStatus) -> Result<()> {
        let EventStatus { state, subject, payment_seq, attempts, due_at, category, error } = status;
        let changed = self.execute(
            "UPDATE events SET state = ?, subject = ?, payment_seq = ?, attempts = ?, due_at = ?, category = ?, error = ? WHERE seq = ? AND state = ?",
            params![state, subject, payment_seq, attempts, due_at, category, error, seq, from],
        )?;
        if changed == 1 {
            self.note_event_move(Some(from), status);
        }
        Ok(())
    }

    pub fn link_event(&self, seq: i64, payment_seq: i64) -> Result<()> {
        self.execute("UPDATE events SET payment_seq = ? WHERE seq = ?", [payment_seq, seq]).map(drop)
    }

    fn note_event_move(&self, from: Option<EventState>, status: &EventStatus) {
        self.count_move("events", from.map(EventState::as_str), status.state.as_str());
        if status.due_at.is_some() {
            self.defer(Deferred::WakeEvents);
        }
    }

    pub fn event(&self, seq: i64) -> Result<Option<Event>> {
        self.one(select!("WHERE seq = ?"), [seq], read)
    }

    pub fn event_by_provider_id(&self, event_id: &str) -> Result<Option<Event>> {
        self.one(select!("WHERE event_id = ?"), [event_id], read)
    }

    pub fn event_body(&self, seq: i64) -> Result<Option<Vec<u8>>> {
        self.value("SELECT body FROM bodies WHERE event_seq = ?", [seq])
    }

    /// Those that were applied to it, and those that name it and were not.
    pub fn events_of_payment(&self, payment_seq: i64, payment_id: &str) -> Result<Vec<Event>> {
        self.all(
            select!("WHERE payment_seq = ?1 OR (subject = ?2 AND state <> 'done') ORDER BY seq"),
            params![payment_seq, payment_id],
            read,
        )
    }

    pub fn undone_events_about(&self, source: &str, subject: &str) -> Result<Vec<Event>> {
        self.all(
            select!("INDEXED BY events_by_subject WHERE subject = ? AND state <> 'done' AND source = ? ORDER BY seq"),
            [subject, source],
            read,
        )
    }

    /// The events that come due first, whether or not they are due yet.
    pub fn next_due_events(&self, source: &str, limit: usize) -> Result<Vec<Event>> {
        self.all(
            select!("WHERE source = ? AND due_at IS NOT NULL ORDER BY due_at LIMIT ?"),
            params![source, limit as i64],
            read,
        )
    }

    pub fn events_held_by_setting(&self, source: &str, after: i64, limit: usize) -> Result<Vec<Event>> {
        let sql = select!(
            "INDEXED BY events_by_setting WHERE source = ? AND category = 'setting' AND seq > ?
             AND EXISTS (SELECT 1 FROM bodies WHERE event_seq = seq) ORDER BY seq LIMIT ?"
        );
        self.all(sql, params![source, after, limit as i64], read)
    }

    /// The newest event that a setting kept out.
    pub fn last_event_held_by_setting(&self, source: &str) -> Result<Option<Event>> {
        self.one(
            select!("INDEXED BY events_by_setting WHERE source = ? AND category = 'setting' ORDER BY seq DESC"),
            [source],
            read,
        )
    }

    pub fn last_event(&self, source: &str) -> Result<Option<Event>> {
        self.one(select!("WHERE seq = (SELECT total FROM counts WHERE name = 'last event of ' || ?)"), [source], read)
    }

    /// Makes a source's events due now: those waiting out an outage or, with `even_refused`, all that failed.
    pub fn hasten_events(&self, source: &str, even_refused: bool, now: Millis) -> Result<()> {
        let mut changed = self.execute(
            "UPDATE events SET due_at = ?1 WHERE source = ?2 AND due_at > ?1 AND (?3 OR category = 'unreachable' OR category = 'configuration')",
            params![now, source, even_refused],
        )?;
        if even_refused {
            let sql = "UPDATE events INDEXED BY events_by_state SET due_at = ? WHERE state <> 'done' AND state = 'failed' AND source = ?";
            changed += self.execute(sql, params![now, source])?;
        }
        if changed > 0 {
            self.defer(Deferred::WakeEvents);
        }
        Ok(())
    }

    pub fn has_stuck_events(&self, source: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM events INDEXED BY events_by_state
                   WHERE state <> 'done' AND state IN ('pending', 'failed') AND source = ? AND error IS NOT NULL";
        Ok(self.value::<i64>(sql, [source])?.is_some())
    }

    pub fn sources_with_waiting_events(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT source FROM events INDEXED BY events_by_state
                   WHERE state <> 'done' AND state IN ('pending', 'failed')";
        self.values(sql, [])
    }

    pub fn oldest_pending_event(&self) -> Result<Option<Millis>> {
        self.value("SELECT received_at FROM events WHERE state <> 'done' AND state = 'pending' ORDER BY seq", [])
    }
}
