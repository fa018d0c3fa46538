//! Orders, and the payment ids that they list.

use rusqlite::{Row, params};

use super::{
    Db, Result,
    columns::{Columns, Json},
};
use crate::domain::order::{Order, OrderState};

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT seq, id, registered, state, amount, currency, email, items, metadata, paid_by, paid_at, revocations, forgotten, created_at FROM orders ",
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
        "INSERT INTO orders (id, registered, state, amount, currency, email, items, metadata, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        params![id, registered, state, price.amount_text(), price.currency, email, Json(items), metadata, created_at],
    )?;
    if let Some(seq) = inserted {
        db.count_move("orders", None, state.into_str());
        order.seq = seq;
    }
    Ok(inserted.is_some())
}

/// Stores what a decision changes.
pub fn update(db: &Db, order: &Order, from: OrderState) -> Result<()> {
    db.count_move("orders", Some(from.into_str()), order.state.into_str());
    let sql =
        "UPDATE orders SET state = ?, paid_by = ?, paid_at = ?, revocations = ? WHERE seq = ?";
    db.run(
        sql,
        params![
            order.state,
            order.paid_by,
            order.paid_at,
            order.revocations,
            order.seq
        ],
    )
}

/// For a catalogue order that is not yet paid and whose quantities have only now become known.
pub fn reprice(db: &Db, order: &Order) -> Result<()> {
    let sql = "UPDATE orders SET amount = ?, currency = ?, items = ? WHERE seq = ? AND NOT registered AND paid_by IS NULL";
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
