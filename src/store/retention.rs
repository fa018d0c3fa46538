//! Removing what is no longer needed or wanted. Identities, the ledger and unfinished work always stay.

use super::{Db, Result, intents};
use crate::domain::time::Millis;

/// Rows looked at in one transaction, so that webhooks never wait long behind it.
const BATCH: i64 = 500;

/// Prunes one batch of event bodies from beyond row `after`. Returns where to go on, or None at the cut-off.
pub fn prune_bodies(db: &Db, cutoff: Millis, after: i64) -> Result<Option<i64>> {
    let rows: Vec<(i64, Millis, bool)> = db.all(
        "SELECT seq, received_at, state = 'done' OR state = 'ignored' FROM bodies
         CROSS JOIN events ON seq = event_seq
         WHERE event_seq > ? ORDER BY event_seq LIMIT ?",
        [after, BATCH],
        |row| row.try_into(),
    )?;
    prune(&rows, cutoff, |seq| {
        db.run("DELETE FROM bodies WHERE event_seq = ?", [seq])
    })
}

/// As `prune_bodies`, for payloads and the replies to attempts.
pub fn prune_attempts(db: &Db, cutoff: Millis, after: i64) -> Result<Option<i64>> {
    // A delivery cancelled by a refund can be armed again, and must then send the same body.
    let rows: Vec<(i64, Millis, bool)> = db.all(
        "SELECT seq, created_at, updated_at < ? AND (state = 'done' OR (state = 'cancelled'
         AND doubt_at IS NULL))
         FROM (SELECT DISTINCT intent_seq FROM attempts WHERE detail <> '' AND intent_seq > ?
         ORDER BY intent_seq LIMIT ?)
         CROSS JOIN intents ON seq = intent_seq ORDER BY seq",
        [cutoff, after, BATCH],
        |row| row.try_into(),
    )?;
    prune(&rows, cutoff, |seq| erase_intent_details(db, seq))
}

pub fn erase_intent_details(db: &Db, intent_seq: i64) -> Result<()> {
    intents::drop_payload(db, intent_seq)?;
    db.execute(
        "UPDATE attempts SET detail = '' WHERE intent_seq = ?",
        [intent_seq],
    )?;
    db.run(
        "UPDATE intents SET details = json_remove(details, '$.to', '$.note'), error = NULL
         WHERE seq = ?",
        [intent_seq],
    )
}

pub fn erase_event_body(db: &Db, event_seq: i64) -> Result<()> {
    db.run("DELETE FROM bodies WHERE event_seq = ?", [event_seq])
}

pub fn erase_order_details(db: &Db, order_seq: i64) -> Result<()> {
    let sql = "UPDATE orders SET email = NULL, corrected_email = NULL, buyer = NULL,
               metadata = NULL, forgotten = 1 WHERE seq = ?";
    db.run(sql, [order_seq])?;
    super::activations::erase_names(db, order_seq)?;
    super::search::erase_terms(db, order_seq, 0)?;
    match super::orders::get(db, order_seq)? {
        Some(order) => super::search::index_order(db, &order),
        None => Ok(()),
    }
}

fn prune(
    rows: &[(i64, Millis, bool)],
    cutoff: Millis,
    remove: impl Fn(i64) -> Result<()>,
) -> Result<Option<i64>> {
    for &(seq, at, is_finished) in rows {
        if at >= cutoff {
            return Ok(None);
        }
        if is_finished {
            remove(seq)?;
        }
    }
    Ok(rows.last().map(|(seq, ..)| *seq))
}
