//! Intents, their frozen payloads and their history.

use rusqlite::{Row, params, types::FromSqlError};

use super::{
    Db, Result,
    columns::{Columns, Json},
    db::Deferred,
};
use crate::domain::{
    failure::Failure,
    intent::{
        Details, Doubt, Intent, IntentKind, IntentStatus, State,
        history::{HistoryLine, Outcome},
    },
    is_default,
    order::Item,
    time::Millis,
    trigger::Trigger,
};

// `state <> 'done'` in the queries below lets SQLite use the partial index.
macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT seq, lane, subject, trigger, details, order_seq, payment_seq, state, due_at,
             reason, error,
             attempts, doubt_at, retried_at, created_at FROM intents ",
            $rest
        )
    };
}

fn read(row: &Row) -> rusqlite::Result<Intent> {
    let mut columns = Columns::of(row);
    let unreadable = || rusqlite::Error::from(FromSqlError::InvalidType);
    Ok(Intent {
        seq: columns.take()?,
        lane: columns.take()?,
        subject: columns.take()?,
        kind: kind_from(columns.take()?, columns.take()?).ok_or_else(unreadable)?,
        order_seq: columns.take()?,
        payment_seq: columns.take()?,
        state: state_from(
            columns.take()?,
            columns.take()?,
            columns.take()?,
            columns.take()?,
        )
        .ok_or_else(unreadable)?,
        attempts: columns.take()?,
        doubt_at: columns.take()?,
        retried_at: columns.take()?,
        created_at: columns.take()?,
    })
}

fn kind_from(trigger: Option<Trigger>, details: Option<Json<Details>>) -> Option<IntentKind> {
    let details = details.map(|json| json.0).unwrap_or_default();
    Some(match trigger {
        Some(trigger) => IntentKind::Effect(trigger, details),
        None => IntentKind::Refund {
            amount: details.money?,
            in_doubt: details.in_doubt.unwrap_or_default(),
        },
    })
}

fn state_from(
    status: IntentStatus,
    due_at: Option<Millis>,
    reason: Option<String>,
    error: Option<String>,
) -> Option<State> {
    let reason = reason.unwrap_or_default();
    let failure = reason
        .parse()
        .ok()
        .map(|kind| Failure::new(kind, error.unwrap_or_default()));
    Some(match (status, due_at) {
        (IntentStatus::Pending, Some(at)) => State::Due {
            at,
            last_failure: failure,
        },
        (IntentStatus::Pending, None) => State::Waiting(reason.parse().ok()?),
        (IntentStatus::Running, _) => State::Running,
        (IntentStatus::Done, _) => State::Done,
        (IntentStatus::Failed, _) => State::Failed(failure?),
        (IntentStatus::Unknown, _) => {
            State::Unknown(failure.map_or(Doubt::OlderCopy, Doubt::Attempt))
        }
        (IntentStatus::Cancelled, _) => State::Cancelled(reason.parse().ok()?),
    })
}

/// Stores a new intent and gives it its row number. False if its lane has one for the subject already.
pub fn insert(db: &Db, intent: &mut Intent) -> Result<bool> {
    let details = match &intent.kind {
        IntentKind::Effect(_, details) => details.clone(),
        IntentKind::Refund { amount, in_doubt } => Details {
            money: Some(amount.clone()),
            in_doubt: Some(in_doubt.clone()),
            ..Details::default()
        },
    };
    let details = if is_default(&details) {
        None
    } else {
        Some(Json(details))
    };
    let Intent {
        lane,
        subject,
        order_seq,
        payment_seq,
        created_at,
        ..
    } = &*intent;
    let inserted = db.insert(
        "INSERT INTO intents (lane, subject, trigger, details, order_seq, payment_seq, state,
         due_at, created_at, updated_at)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, 'pending', ?8, ?7, ?7) ON CONFLICT DO NOTHING",
        params![
            lane,
            subject,
            intent.trigger(),
            details,
            order_seq,
            payment_seq,
            created_at,
            intent.state.next_attempt_at()
        ],
    )?;
    let Some(seq) = inserted else {
        return Ok(false);
    };
    intent.seq = seq;
    db.count_move("intents", None, IntentStatus::Pending.into_str());
    db.defer(Deferred::WakeIntents);
    Ok(true)
}

/// Stores a transition. False if the intent's status is no longer `from`.
pub fn update(db: &Db, intent: &Intent, from: IntentStatus, now: Millis) -> Result<bool> {
    let Intent {
        seq,
        state,
        attempts,
        doubt_at,
        retried_at,
        ..
    } = intent;
    let (status, due_at) = (state.status(), state.next_attempt_at());
    let error = state.failure().map(|failure| &failure.message);
    let changed = db.execute(
        "UPDATE intents SET state = ?, due_at = ?, reason = ?, error = ?, attempts = ?,
         doubt_at = ?, retried_at = ?, updated_at = ?
         WHERE seq = ? AND state = ?",
        params![
            status,
            due_at,
            state.category(),
            error,
            attempts,
            doubt_at,
            retried_at,
            now,
            seq,
            from
        ],
    )?;
    if changed == 0 {
        return Ok(false);
    }
    db.count_move("intents", Some(from.into_str()), status.into_str());
    if due_at.is_some_and(|due| due <= now) {
        db.defer(Deferred::WakeIntents);
    }
    Ok(true)
}

/// A payment takes its intents along when it moves to another order.
pub fn move_with_payment(db: &Db, payment_seq: i64, order_seq: Option<i64>) -> Result<()> {
    db.run(
        "UPDATE intents SET order_seq = ? WHERE payment_seq = ?",
        params![order_seq, payment_seq],
    )
}

pub fn get(db: &Db, seq: i64) -> Result<Option<Intent>> {
    db.one(select!("WHERE seq = ?"), [seq], read)
}

/// Those about the order and those about its payments, oldest first.
pub fn of_order(db: &Db, order_seq: i64) -> Result<Vec<Intent>> {
    db.all(
        select!("WHERE order_seq = ? ORDER BY seq"),
        [order_seq],
        read,
    )
}

pub fn of_payment(db: &Db, payment_seq: i64) -> Result<Vec<Intent>> {
    db.all(
        select!("WHERE payment_seq = ? ORDER BY seq"),
        [payment_seq],
        read,
    )
}

/// The other unfinished intents of the same lane and order, oldest first.
pub fn siblings(db: &Db, intent: &Intent) -> Result<Vec<Intent>> {
    let sql = select!(
        "INDEXED BY intents_of_order
         WHERE order_seq = ? AND lane = ? AND seq <> ? AND state <> 'done'
         AND state <> 'cancelled'"
    );
    let mut siblings = db.all(
        sql,
        params![intent.order_seq, intent.lane, intent.seq],
        read,
    )?;
    // Nearly always there are none, and SQLite would set up a sorter all the same.
    siblings.sort_by_key(|sibling| sibling.seq);
    Ok(siblings)
}

/// For any status but `done`.
pub fn seqs_with_status(db: &Db, status: IntentStatus) -> Result<Vec<i64>> {
    db.values(
        "SELECT seq FROM intents WHERE state <> 'done' AND state = ?",
        [status],
    )
}

/// Which of a lane's pending intents may run.
#[derive(Clone, Copy, PartialEq)]
pub enum Runnable {
    All,
    AlertsOnly,
}

pub fn due(db: &Db, lane: &str, which: Runnable, now: Millis, limit: usize) -> Result<Vec<Intent>> {
    let sql = select!(
        "WHERE state <> 'done' AND state = 'pending' AND lane = ? AND due_at <= ?
           AND (? OR trigger IN ('payment.needs_review', 'intent.failed', 'attention'))
         ORDER BY due_at LIMIT ?"
    );
    db.all(
        sql,
        params![lane, now, which == Runnable::All, limit as i64],
        read,
    )
}

pub fn seqs_untried(db: &Db, lane: &str, trigger: Trigger) -> Result<Vec<i64>> {
    let sql = "SELECT seq FROM intents WHERE state <> 'done' AND state = 'pending' AND lane = ?
               AND trigger = ? AND attempts = 0";
    db.values(sql, params![lane, trigger])
}

pub fn is_any_running(db: &Db, lane: &str) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM intents WHERE state <> 'done' AND state = 'running' AND lane = ?",
        [lane],
    )
}

pub fn has_any_in_doubt_of_copy(db: &Db) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM intents WHERE state <> 'done' AND state = 'unknown' AND reason = 'restored'",
        [],
    )
}

pub fn waiting(db: &Db, lane: &str) -> Result<Vec<Intent>> {
    db.all(
        select!("WHERE state <> 'done' AND state = 'pending' AND lane = ? AND due_at IS NULL"),
        [lane],
        read,
    )
}

/// Takes one index seek for each lane, however many intents wait.
pub fn pending_lanes(db: &Db) -> Result<Vec<String>> {
    let sql = "SELECT lane FROM intents WHERE state <> 'done' AND state = 'pending' AND lane > ?
               ORDER BY lane LIMIT 1";
    let mut lanes: Vec<String> = Vec::new();
    while let Some(lane) = db.value(sql, [lanes.last().map_or("", String::as_str)])? {
        lanes.push(lane);
    }
    Ok(lanes)
}

pub fn first_due_at(db: &Db, lane: &str, which: Runnable) -> Result<Option<Millis>> {
    let sql = "SELECT due_at FROM intents
               WHERE state <> 'done' AND state = 'pending' AND lane = ? AND due_at IS NOT NULL
                 AND (? OR trigger IN ('payment.needs_review', 'intent.failed', 'attention'))
               ORDER BY due_at";
    db.value(sql, params![lane, which == Runnable::All])
}

pub fn has_any_under_way(db: &Db, lane: &str) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM intents WHERE state <> 'done' AND state IN ('pending', 'running')
         AND lane = ?",
        [lane],
    )
}

pub fn has_any_retry_planned(db: &Db, lane: &str, now: Millis) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM intents WHERE state <> 'done' AND state = 'pending'
         AND lane = ? AND due_at > ? AND attempts > 0",
        params![lane, now],
    )
}

pub fn oldest_pending_since(db: &Db) -> Result<Option<Millis>> {
    let sql = "SELECT created_at FROM intents
               WHERE seq = (SELECT min(+seq) FROM intents
               WHERE state <> 'done' AND state = 'pending' AND reason IS NOT 'to_do')";
    db.value(sql, [])
}

pub fn frozen_payload(db: &Db, seq: i64) -> Result<Option<String>> {
    db.value("SELECT payload FROM payloads WHERE intent_seq = ?", [seq])
}

pub fn freeze_payload(db: &Db, seq: i64, payload: &str) -> Result<()> {
    db.run("INSERT INTO payloads VALUES (?, ?)", params![seq, payload])
}

pub fn drop_payload(db: &Db, seq: i64) -> Result<()> {
    db.run("DELETE FROM payloads WHERE intent_seq = ?", [seq])
}

pub fn add_history(db: &Db, seq: i64, outcome: Outcome, detail: &str, at: Millis) -> Result<()> {
    let sql = "INSERT INTO attempts
               VALUES (?1, (SELECT coalesce(max(number), 0) + 1 FROM attempts
               WHERE intent_seq = ?1), ?2, ?3, ?4)";
    db.run(sql, params![seq, at, outcome, detail])
}

pub fn history(db: &Db, seq: i64) -> Result<Vec<HistoryLine>> {
    let read = |row: &Row| {
        Ok(HistoryLine {
            at: row.get(0)?,
            outcome: row.get(1)?,
            detail: row.get(2)?,
        })
    };
    db.all(
        "SELECT at, outcome, detail FROM attempts WHERE intent_seq = ? ORDER BY number",
        [seq],
        read,
    )
}

pub fn updated_at(db: &Db, seq: i64) -> Result<Millis> {
    db.count("SELECT updated_at FROM intents WHERE seq = ?", [seq])
}

/// Oldest first.
pub fn to_do(db: &Db, limit: usize) -> Result<Vec<Intent>> {
    db.all(
        select!("INDEXED BY intents_to_do WHERE reason = 'to_do' ORDER BY seq LIMIT ?"),
        [limit as i64],
        read,
    )
}

pub fn count_to_do(db: &Db) -> Result<i64> {
    db.count("SELECT count(*) FROM intents WHERE reason = 'to_do'", [])
}

pub fn set_note(db: &Db, seq: i64, note: &str) -> Result<()> {
    db.run(
        "UPDATE intents SET details = json_set(coalesce(details, '{}'), '$.note', ?) WHERE seq = ?",
        params![note, seq],
    )
}

pub fn set_items(db: &Db, seq: i64, items: &[Item]) -> Result<()> {
    db.run(
        "UPDATE intents SET details = json_set(coalesce(details, '{}'), '$.items', json(?))
         WHERE seq = ?",
        params![Json(items), seq],
    )
}
