//! Orders, and the payment ids that they list.

use rusqlite::{Row, params};

use super::{
    Db, Result,
    columns::{Columns, Json},
    search,
};
use crate::domain::{
    money::Money,
    order::{Order, OrderState},
    time::Millis,
};

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT seq, id, registered, state, amount, currency, email, items, metadata, paid_by,
             paid_at, revocations, forgotten, created_at, corrected_email, is_collected, basis,
             valid_until, ends_at, is_end_announced, endings,
             buyer, is_from_buy_page, has_checkout, expires_at, cancelled_at,
             has_changed_plan, has_changed_product FROM orders ",
            $rest
        )
    };
}

fn read(row: &Row) -> rusqlite::Result<Order> {
    let mut columns = Columns::of(row);
    Ok(Order {
        seq: columns.take()?,
        id: columns.take()?,
        registered: columns.take()?,
        state: columns.take()?,
        price: columns.money()?,
        email: columns.take()?,
        items: columns.json()?,
        metadata: columns.take()?,
        paid_by: columns.take()?,
        paid_at: columns.take()?,
        revocations: columns.take()?,
        forgotten: columns.take()?,
        created_at: columns.take()?,
        corrected_email: columns.take()?,
        is_collected: columns.take()?,
        basis: columns.take()?,
        term: columns.term()?,
        is_end_announced: columns.take()?,
        endings: columns.take()?,
        buyer: columns.take::<Option<Json<_>>>()?.map(|json| json.0),
        is_from_buy_page: columns.take()?,
        has_checkout: columns.take()?,
        expires_at: columns.take()?,
        cancelled_at: columns.take()?,
        has_changed_plan: columns.take()?,
        has_changed_product: columns.take()?,
    })
}

pub fn get(db: &Db, seq: i64) -> Result<Option<Order>> {
    db.one(select!("WHERE seq = ?"), [seq], read)
}

pub fn by_id(db: &Db, id: &str) -> Result<Option<Order>> {
    db.one(select!("WHERE id = ?"), [id], read)
}

pub fn id_of(db: &Db, seq: Option<i64>) -> Result<Option<String>> {
    db.value("SELECT id FROM orders WHERE seq = ?", [seq])
}

pub fn that_lists(db: &Db, payment_id: &str) -> Result<Option<Order>> {
    db.one(
        select!("JOIN listed_payments ON order_seq = seq WHERE payment_id = ?"),
        [payment_id],
        read,
    )
}

pub fn listed_payments(db: &Db, order_seq: i64) -> Result<Vec<String>> {
    db.values(
        "SELECT payment_id FROM listed_payments WHERE order_seq = ? ORDER BY payment_id",
        [order_seq],
    )
}

pub fn list_payment(db: &Db, order_seq: i64, payment_id: &str) -> Result<()> {
    db.run(
        "INSERT INTO listed_payments VALUES (?, ?)",
        params![payment_id, order_seq],
    )
}

/// Gives the order its row number. False if its id is taken.
pub fn insert(db: &Db, order: &mut Order) -> Result<bool> {
    let Order {
        id,
        registered,
        state,
        price,
        email,
        items,
        metadata,
        created_at,
        ..
    } = &*order;
    let inserted = db.insert(
        "INSERT INTO orders (id, registered, state, amount, currency, email, items, metadata,
         created_at, is_from_buy_page, expires_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        params![
            id,
            registered,
            state,
            price.amount_text(),
            price.currency,
            email,
            Json(items),
            metadata,
            created_at,
            order.is_from_buy_page,
            order.expires_at
        ],
    )?;
    if let Some(seq) = inserted {
        db.count_move("orders", None, state.into_str());
        order.seq = seq;
        search::index_order(db, order)?;
    }
    Ok(inserted.is_some())
}

/// Stores what a decision changes.
pub fn update(db: &Db, order: &Order, from: OrderState) -> Result<()> {
    db.count_move("orders", Some(from.into_str()), order.state.into_str());
    let sql = "UPDATE orders SET state = ?, paid_by = ?, paid_at = ?, basis = ?, cancelled_at = ?,
               revocations = ? WHERE seq = ?";
    db.run(
        sql,
        params![
            order.state,
            order.paid_by,
            order.paid_at,
            order.basis,
            order.cancelled_at,
            order.revocations,
            order.seq
        ],
    )
}

/// For a catalogue order that is not yet paid and whose quantities have only now become known.
pub fn reprice(db: &Db, order: &Order) -> Result<()> {
    let sql = "UPDATE orders SET amount = ?, currency = ?, items = ?
               WHERE seq = ? AND NOT registered AND paid_by IS NULL";
    db.run(
        sql,
        params![
            order.price.amount_text(),
            order.price.currency,
            Json(&order.items),
            order.seq
        ],
    )
}

pub fn set_corrected_email(db: &Db, order: &Order) -> Result<()> {
    db.run(
        "UPDATE orders SET corrected_email = ? WHERE seq = ?",
        params![order.corrected_email, order.seq],
    )?;
    search::index_order(db, order)
}

pub fn mark_collected(db: &Db, seq: i64) -> Result<()> {
    db.run("UPDATE orders SET is_collected = 1 WHERE seq = ?", [seq])
}

/// Registered orders that are still to be paid, with this address or, among the newest, this price.
pub fn unpaid_like(db: &Db, email: Option<&str>, price: &Money) -> Result<Vec<Order>> {
    let sql = select!(
        "WHERE registered AND paid_at IS NULL AND seq IN (
             SELECT seq FROM orders WHERE email = ?1
             UNION SELECT seq FROM orders
             WHERE seq > (SELECT max(seq) FROM orders) - 10000 AND amount = ?2 AND currency = ?3)
         ORDER BY email = ?1 DESC, seq DESC LIMIT 50"
    );
    db.all(
        sql,
        params![email, price.amount_text(), price.currency],
        read,
    )
}

/// By a backend, among the newest orders.
pub fn is_any_registered(db: &Db) -> Result<bool> {
    let sql = "SELECT 1 FROM orders WHERE seq > (SELECT max(seq) FROM orders) - 10000
               AND registered AND NOT is_from_buy_page";
    db.exists(sql, [])
}

pub fn set_term(db: &Db, order: &Order, announce_end_at: Option<Millis>) -> Result<()> {
    db.run(
        "UPDATE orders SET valid_until = ?, ends_at = ?, is_end_announced = ?, endings = ?,
         announce_end_at = ? WHERE seq = ?",
        params![
            order.term.map(|term| term.valid_until),
            order.term.map(|term| term.ends_at),
            order.is_end_announced,
            order.endings,
            announce_end_at,
            order.seq
        ],
    )
}

pub fn change_plan(db: &Db, order: &Order) -> Result<()> {
    db.run(
        "UPDATE orders SET items = ?, has_changed_plan = 1, has_changed_product = ? WHERE seq = ?",
        params![Json(&order.items), order.has_changed_product, order.seq],
    )
}

pub fn due_to_end(db: &Db, now: Millis, limit: usize) -> Result<Vec<Order>> {
    db.all(
        select!("WHERE announce_end_at <= ? LIMIT ?"),
        params![now, limit as i64],
        read,
    )
}

/// Paid orders whose access ends within this period, the soonest first.
pub fn ending(db: &Db, period: std::ops::Range<Millis>, limit: usize) -> Result<Vec<Order>> {
    let sql = select!(
        "INDEXED BY orders_by_end WHERE ends_at >= ? AND ends_at < ? AND state = 'paid'
         ORDER BY ends_at LIMIT ?"
    );
    db.all(sql, params![period.start, period.end, limit as i64], read)
}

/// Paid orders that have this address anywhere, newest first.
pub fn paid_with_address(db: &Db, email: &str) -> Result<Vec<Order>> {
    let sql = select!(
        "WHERE +state = 'paid' AND seq IN (SELECT seq FROM orders WHERE email = ?1
        UNION SELECT seq FROM orders WHERE corrected_email = ?1 COLLATE NOCASE
        UNION SELECT order_seq FROM payments WHERE email = ?1) ORDER BY seq DESC LIMIT 1000"
    );
    db.all(sql, [email], read)
}

pub fn seqs_ended_early(db: &Db, now: Millis) -> Result<Vec<i64>> {
    db.values(
        "SELECT seq FROM orders WHERE ends_at > ? AND is_end_announced AND state = 'paid'",
        [now],
    )
}

pub fn set_buyer(db: &Db, order: &Order) -> Result<()> {
    db.run(
        "UPDATE orders SET buyer = ? WHERE seq = ?",
        params![order.buyer.as_ref().map(Json), order.seq],
    )?;
    search::index_order(db, order)
}

pub fn note_checkout(db: &Db, seq: i64) -> Result<()> {
    db.run("UPDATE orders SET has_checkout = 1 WHERE seq = ?", [seq])
}

pub fn set_expiry(db: &Db, seq: i64, at: Millis) -> Result<()> {
    db.run("UPDATE orders SET expires_at = ? WHERE seq = ?", [at, seq])
}

/// It is cancelled as soon as it is open, which a held payment can put off.
pub fn expire_if_from_buy_page(db: &Db, seq: i64, now: Millis) -> Result<()> {
    db.run(
        "UPDATE orders SET expires_at = ? WHERE seq = ? AND is_from_buy_page AND paid_at IS NULL",
        [now, seq],
    )
}

pub fn due_to_expire(db: &Db, now: Millis, limit: usize) -> Result<Vec<Order>> {
    db.all(
        select!("INDEXED BY orders_to_expire WHERE expires_at <= ? AND state = 'open' LIMIT ?"),
        params![now, limit as i64],
        read,
    )
}

/// Those from a buy page that were cancelled before this time, and still have their buyer's details.
pub fn ids_abandoned(db: &Db, before: Millis) -> Result<Vec<String>> {
    db.values(
        "SELECT id FROM orders INDEXED BY orders_abandoned
         WHERE state = 'cancelled' AND is_from_buy_page AND NOT forgotten AND cancelled_at < ?
         LIMIT 10000",
        [before],
    )
}
