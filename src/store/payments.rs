//! Payments, and the decisions made about them.

use rusqlite::{Row, params};

use super::{
    Db, Result, Step,
    columns::{Columns, Json},
};
use crate::domain::{
    facts::value,
    order::Order,
    payment::Payment,
    states::{ProviderKind, Review},
    time::Millis,
};

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT seq, id, provider, source, state, order_seq, spent, review, note, alert_at, facts, standing, first_seen_at, updated_at FROM payments ",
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
        standing: columns.json()?,
        first_seen_at: columns.take()?,
        updated_at: columns.take()?,
    })
}

impl Db<'_> {
    pub fn payment(&self, seq: i64) -> Result<Option<Payment>> {
        self.one(select!("WHERE seq = ?"), [seq], read)
    }

    pub fn payment_at(&self, provider: ProviderKind, id: &str) -> Result<Option<Payment>> {
        self.one(select!("WHERE id = ? AND provider = ?"), params![id, provider], read)
    }

    /// By its own id or its Checkout Session's. A session can also be a payment of its own, which then gives way.
    pub fn payment_known_as(&self, id: &str) -> Result<Option<Payment>> {
        self.one(select!("WHERE id = ?1 OR checkout_id = ?1 ORDER BY spent DESC, id = ?1"), [id], read)
    }

    pub fn payer_of(&self, order: &Order) -> Result<Option<Payment>> {
        self.one(
            select!("INDEXED BY payments_by_order WHERE order_seq = ? AND id = ?"),
            params![order.seq, order.paid_by],
            read,
        )
    }

    pub fn payments_of_order(&self, order_seq: i64) -> Result<Vec<Payment>> {
        self.all(select!("WHERE order_seq = ? ORDER BY seq"), [order_seq], read)
    }

    /// Leaves out abandoned ones, which anyone can make in any number and which decide nothing.
    pub fn payments_that_count(&self, order_seq: i64) -> Result<Vec<Payment>> {
        let sql = select!(
            "WHERE order_seq = ? AND (review IS NOT NULL OR (state <> 'pending' AND state <> 'failed')) ORDER BY seq"
        );
        self.all(sql, [order_seq], read)
    }

    pub fn unspent_payments_claiming(&self, order_id: &str) -> Result<Vec<i64>> {
        self.values("SELECT seq FROM payments WHERE open_claim = ? ORDER BY seq", [order_id])
    }

    pub fn payments_due_an_alert(&self, now: Millis, limit: usize) -> Result<Vec<Payment>> {
        self.all(select!("WHERE alert_at <= ? LIMIT ?"), params![now, limit as i64], read)
    }

    pub fn payments_held_for(&self, review: Review) -> Result<Vec<i64>> {
        self.values(
            "SELECT seq FROM payments INDEXED BY payments_in_review WHERE review IS NOT NULL AND review = ?",
            [review],
        )
    }

    pub fn payment_of_refund(&self, refund_id: &str) -> Result<Option<Payment>> {
        self.one(select!("JOIN refund_links ON payment_seq = seq WHERE refund_id = ?"), [refund_id], read)
    }

    /// Inserts it and gives it its row number, or updates what was `stored`.
    pub fn save_payment(&self, payment: &mut Payment, stored: Option<&Payment>) -> Result<()> {
        let Payment { id, provider, source, state, order_seq, spent, review, note, alert_at, facts, standing, .. } =
            &*payment;
        let open_claim = facts.claim.as_ref().filter(|_| !spent).map(|claim| &claim.order_id);
        let changing = params![
            state,
            order_seq,
            spent,
            review,
            note,
            alert_at,
            Json(facts),
            Json(standing),
            payment.updated_at,
            open_claim,
            facts.checkout_id,
            value(&facts.email)
        ];
        let seq = if let Some(stored) = stored {
            self.execute(
                "UPDATE payments SET state = ?, order_seq = ?, spent = ?, review = ?, note = ?, alert_at = ?, facts = ?, standing = ?,
                        updated_at = ?, open_claim = ?, checkout_id = ?, email = ? WHERE seq = ?",
                &*[changing, params![stored.seq]].concat(),
            )?;
            stored.seq
        } else {
            self.execute(
                "INSERT INTO payments (state, order_seq, spent, review, note, alert_at, facts, standing, updated_at, open_claim, checkout_id, email,
                        id, provider, source, first_seen_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                &*[changing, params![id, provider, source, payment.first_seen_at]].concat(),
            )?;
            self.connection.last_insert_rowid()
        };
        for refund_id in facts.refunds.keys() {
            self.execute("INSERT INTO refund_links VALUES (?, ?) ON CONFLICT DO NOTHING", params![refund_id, seq])?;
        }
        self.count_move("payments", stored.map(|stored| stored.state.as_str()), state.as_str());
        payment.seq = seq;
        Ok(())
    }

    pub fn record_decision(&self, payment_seq: i64, cause: &str, outcome: &str, now: Millis) -> Result<()> {
        let sql = "INSERT INTO decisions VALUES (?1, (SELECT coalesce(max(number), 0) + 1 FROM decisions WHERE payment_seq = ?1), ?2, ?3, ?4)";
        self.execute(sql, params![payment_seq, now, cause, outcome]).map(drop)
    }

    pub fn decisions(&self, payment_seq: i64) -> Result<Vec<Step>> {
        self.all(
            "SELECT at, cause, outcome FROM decisions WHERE payment_seq = ? ORDER BY number",
            [payment_seq],
            Step::read,
        )
    }

    pub fn count_in_review(&self) -> Result<i64> {
        Ok(self.value("SELECT count(*) FROM payments WHERE review IS NOT NULL", [])?.unwrap_or(0))
    }
}
