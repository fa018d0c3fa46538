//! Payments, and the decisions made about them.

use rusqlite::{Row, params};

use super::search;
use super::{
    Db, Result,
    columns::{Columns, Json},
};
use crate::domain::{
    payment::{Match, Payment, Review},
    restore::Sign,
    source::SourceId,
    time::Millis,
};

/// One line of a payment's history.
pub struct DecisionLine {
    pub at: Millis,
    pub by_owner: bool,
    pub cause: String,
    pub outcome: String,
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT seq, id, provider, source_seq, state, order_seq, spent, review, note,
             alert_at, facts, assessment,
             first_seen_at, updated_at FROM payments ",
            $rest
        )
    };
}

fn read(row: &Row) -> rusqlite::Result<Payment> {
    let mut columns = Columns::of(row);
    Ok(Payment {
        seq: columns.take()?,
        id: columns.take()?,
        provider: columns.take()?,
        source: columns.take()?,
        state: columns.take()?,
        order_seq: columns.take()?,
        spent: columns.take()?,
        review: columns.take()?,
        note: columns.take()?,
        alert_at: columns.take()?,
        facts: columns.json()?,
        assessment: columns.json()?,
        first_seen_at: columns.take()?,
        updated_at: columns.take()?,
    })
}

pub fn get(db: &Db, seq: i64) -> Result<Option<Payment>> {
    db.one(select!("WHERE seq = ?"), [seq], read)
}

pub fn by_id(db: &Db, provider: &str, id: &str) -> Result<Option<Payment>> {
    db.one(
        select!("WHERE id = ? AND provider = ?"),
        [id, provider],
        read,
    )
}

/// Those of any provider that have this id or this checkout, likeliest first.
/// A checkout can be stored as a payment of its own, and then gives way to the payment that it led to.
pub fn known_as(db: &Db, id: &str) -> Result<Vec<Payment>> {
    db.all(
        select!("WHERE id = ?1 OR checkout_id = ?1 ORDER BY spent DESC, id = ?1"),
        [id],
        read,
    )
}

pub fn by_checkout(db: &Db, provider: &str, checkout_id: &str) -> Result<Option<Payment>> {
    let is_it = |payment: &Payment| {
        payment.provider == provider && payment.facts.checkout_id.as_deref() == Some(checkout_id)
    };
    Ok(known_as(db, checkout_id)?.into_iter().find(is_it))
}

pub fn of_order(db: &Db, order_seq: i64) -> Result<Vec<Payment>> {
    db.all(
        select!("WHERE order_seq = ? ORDER BY seq"),
        [order_seq],
        read,
    )
}

pub fn of_subscription(db: &Db, provider: &str, id: &str) -> Result<Vec<Payment>> {
    db.all(
        select!("WHERE subscription = ? AND provider = ? ORDER BY seq"),
        [id, provider],
        read,
    )
}

/// Leaves out abandoned checkouts, which anyone can make in any number and which decide nothing.
pub fn that_count(db: &Db, order_seq: i64) -> Result<Vec<Payment>> {
    let sql = select!(
        "WHERE order_seq = ? AND (review IS NOT NULL OR (state <> 'pending'
         AND state <> 'failed') OR assessment ->> 'is_part') ORDER BY seq"
    );
    db.all(sql, [order_seq], read)
}

pub fn processing_at(db: &Db, source: SourceId) -> Result<Vec<Payment>> {
    db.all(
        select!("WHERE state <> 'settled' AND state = 'processing' AND source_seq = ?"),
        [source],
        read,
    )
}

/// Those that name the order, and have paid no other that was registered.
pub fn seqs_claiming(db: &Db, order_id: &str) -> Result<Vec<i64>> {
    db.values(
        "SELECT seq FROM payments WHERE open_claim = ? ORDER BY seq",
        [order_id],
    )
}

pub fn seqs_held_for(db: &Db, review: Review) -> Result<Vec<i64>> {
    db.values(
        "SELECT seq FROM payments INDEXED BY payments_in_review
         WHERE review IS NOT NULL AND review = ?",
        [review],
    )
}

/// Whether any waits for the owner's answer, or may have been given a key that is still in our pool.
pub fn is_any_held_in_doubt(db: &Db) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM payments INDEXED BY payments_held_in_doubt
         WHERE review IS NOT NULL AND assessment ->> 'doubt' IN ('files', 'gap')
         AND CASE assessment ->> 'doubt'
           -- What is left of a restore that is set apart counts again while a later gap is unanswered.
           WHEN 'files' THEN (
             SELECT NOT is_restore_set_apart OR last_intent_before_gap IS NOT NULL FROM installation)
           -- One from a gap counts if it would be delivered, or could have taken a pool's key.
           ELSE review IN ('after_restore', 'order_missing') OR EXISTS (
             SELECT 1 FROM products WHERE keys = 'pool' AND (payments.order_seq IS NULL OR id IN (
               SELECT item.value ->> 'product' FROM orders, json_each(orders.items) AS item
               WHERE orders.seq = payments.order_seq AND orders.paid_at IS NULL)))
         END",
        [],
    )
}

/// Whether a payment that a restore put in doubt is still held, for whatever reason.
pub fn is_any_held_since_a_restore(db: &Db) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM payments INDEXED BY payments_in_review
         WHERE review IS NOT NULL AND assessment ->> 'doubt' = 'files'",
        [],
    )
}

pub fn seqs_held_with_no_order(db: &Db, source: SourceId) -> Result<Vec<i64>> {
    db.values(
        "SELECT seq FROM payments INDEXED BY payments_in_review
         WHERE review IS NOT NULL AND order_seq IS NULL AND source_seq = ?",
        [source],
    )
}

/// For those with money that could still be let pay an order.
pub fn doubt_all_unspent(db: &Db) -> Result<()> {
    db.run(
        "UPDATE payments SET assessment = json_set(assessment, '$.doubt', 'files')
         WHERE NOT spent AND (state = 'settled' OR note IS NOT NULL)",
        [],
    )
}

/// For those whose money has not come, or not settled. A restore's mark outlasts a gap's.
pub fn mark_awaited_in_copy(db: &Db, sign: Sign) -> Result<()> {
    db.run(
        "UPDATE payments SET assessment = json_set(assessment, '$.was_awaited_in_copy', ?)
         WHERE state <> 'settled' AND state IN ('pending', 'processing')
         AND assessment ->> 'was_awaited_in_copy' IS NOT 'files'",
        [sign],
    )
}

/// Another copy may have let any of them pay its order.
pub fn doubt_held(db: &Db) -> Result<()> {
    db.run(
        "UPDATE payments INDEXED BY payments_in_review
         SET assessment = json_set(assessment, '$.doubt', 'gap', '$.was_held_in_copy', json('true'))
         WHERE review IS NOT NULL AND NOT spent AND assessment ->> 'doubt' IS NULL",
        [],
    )
}

/// What cleared a payment after one gap says nothing of the next.
pub fn forget_clearances(db: &Db) -> Result<()> {
    db.run(
        "UPDATE payments INDEXED BY payments_in_review
         SET assessment = json_remove(assessment, '$.doubt')
         WHERE review IS NOT NULL AND assessment ->> 'doubt' = 'cleared'",
        [],
    )
}

pub fn end_doubt(db: &Db, sign: Sign) -> Result<()> {
    db.run(
        "UPDATE payments SET assessment = json_remove(assessment, '$.was_awaited_in_copy')
         WHERE NOT spent AND assessment ->> 'was_awaited_in_copy' = ?",
        [sign],
    )?;
    db.run(
        "UPDATE payments SET assessment = json_remove(assessment, '$.doubt')
         WHERE NOT spent AND assessment ->> 'doubt' = ?",
        [sign],
    )
}

pub fn seqs_to_rebook(db: &Db, limit: usize) -> Result<Vec<i64>> {
    db.values(
        "SELECT payment_seq FROM payments_to_rebook LIMIT ?",
        [limit as i64],
    )
}

pub fn mark_rebooked(db: &Db, seq: i64) -> Result<()> {
    db.run(
        "DELETE FROM payments_to_rebook WHERE payment_seq = ?",
        [seq],
    )
}

pub fn due_an_alert(db: &Db, now: Millis, limit: usize) -> Result<Vec<Payment>> {
    db.all(
        select!("WHERE alert_at <= ? LIMIT ?"),
        params![now, limit as i64],
        read,
    )
}

pub fn by_refund(db: &Db, provider: &str, refund_id: &str) -> Result<Option<Payment>> {
    let sql =
        select!("JOIN refund_links ON payment_seq = seq WHERE refund_id = ? AND provider = ?");
    db.one(sql, [refund_id, provider], read)
}

/// Updates what was `stored`, or inserts the payment and gives it its row number.
pub fn save(db: &Db, payment: &mut Payment, stored: Option<&Payment>) -> Result<()> {
    let Payment {
        id,
        provider,
        source,
        state,
        order_seq,
        spent,
        review,
        note,
        alert_at,
        facts,
        assessment,
        ..
    } = &*payment;
    let open_claim = facts
        .claim
        .as_ref()
        .filter(|_| !spent || assessment.matched == Some(Match::Catalogue))
        .map(|claim| &claim.order_id);
    let checkout_id = facts
        .checkout_id
        .as_ref()
        .filter(|checkout_id| *checkout_id != id);
    let changing = params![
        source,
        state,
        order_seq,
        spent,
        review,
        note,
        alert_at,
        Json(facts),
        Json(assessment),
        payment.updated_at,
        open_claim,
        checkout_id,
        payment.email(),
        facts.subscription
    ];
    let seq = if let Some(stored) = stored {
        db.run(
            "UPDATE payments SET source_seq = ?, state = ?, order_seq = ?, spent = ?, review = ?,
             note = ?, alert_at = ?,
             facts = ?, assessment = ?, updated_at = ?, open_claim = ?, checkout_id = ?,
             email = ?, subscription = ? WHERE seq = ?",
            &*[changing, params![stored.seq]].concat(),
        )?;
        stored.seq
    } else {
        db.run(
            "INSERT INTO payments (source_seq, state, order_seq, spent, review, note, alert_at,
             facts, assessment, updated_at,
                                   open_claim, checkout_id, email, subscription, id, provider,
                                   first_seen_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            &*[changing, params![id, provider, payment.first_seen_at]].concat(),
        )?;
        db.connection.last_insert_rowid()
    };
    for refund_id in facts.refunds.keys() {
        db.run(
            "INSERT INTO refund_links VALUES (?, ?) ON CONFLICT DO NOTHING",
            params![refund_id, seq],
        )?;
    }
    db.count_move(
        "payments",
        stored.map(|stored| stored.state.into_str()),
        state.into_str(),
    );
    payment.seq = seq;
    if stored
        .is_none_or(|stored| (stored.email(), stored.buyer()) != (payment.email(), payment.buyer()))
    {
        if payment.assessment.forgotten {
            search::erase_terms(db, 0, seq)?;
        }
        search::index_payment(db, payment)?;
    }
    Ok(())
}

pub fn add_decision(db: &Db, seq: i64, line: &DecisionLine) -> Result<()> {
    let sql = "INSERT INTO decisions
               VALUES (?1, (SELECT coalesce(max(number), 0) + 1 FROM decisions
               WHERE payment_seq = ?1), ?2, ?3, ?4, ?5)";
    db.run(
        sql,
        params![seq, line.at, line.cause, line.outcome, line.by_owner],
    )
}

pub fn decisions(db: &Db, seq: i64) -> Result<Vec<DecisionLine>> {
    let read = |row: &Row| {
        Ok(DecisionLine {
            at: row.get(0)?,
            by_owner: row.get(1)?,
            cause: row.get(2)?,
            outcome: row.get(3)?,
        })
    };
    db.all(
        "SELECT at, by_owner, cause, outcome FROM decisions WHERE payment_seq = ? ORDER BY number",
        [seq],
        read,
    )
}

pub fn count_in_review(db: &Db) -> Result<i64> {
    db.count("SELECT count(*) FROM payments WHERE review IS NOT NULL", [])
}
