//! Orders, and the payment ids that they list.

use rusqlite::{Row, params};

use super::{
    Db, Result,
    columns::{Columns, Json},
};
use crate::domain::{order::Order, states::OrderState};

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

impl Db<'_> {
    pub fn order(&self, seq: i64) -> Result<Option<Order>> {
        self.one(select!("WHERE seq = ?"), [seq], read)
    }

    pub fn order_by_id(&self, id: &str) -> Result<Option<Order>> {
        self.one(select!("WHERE id = ?"), [id], read)
    }

    pub fn order_id(&self, seq: Option<i64>) -> Result<Option<String>> {
        self.value("SELECT id FROM orders WHERE seq = ?", [seq])
    }

    pub fn order_listing(&self, payment_id: &str) -> Result<Option<Order>> {
        self.one(select!("JOIN listed_payments ON order_seq = seq WHERE payment_id = ?"), [payment_id], read)
    }

    pub fn listed_payments(&self, order_seq: i64) -> Result<Vec<String>> {
        self.values("SELECT payment_id FROM listed_payments WHERE order_seq = ? ORDER BY payment_id", [order_seq])
    }

    pub fn list_payment(&self, order_seq: i64, payment_id: &str) -> Result<()> {
        self.execute("INSERT INTO listed_payments VALUES (?, ?)", params![payment_id, order_seq]).map(drop)
    }

    /// Gives the order its row number. False if its id is taken.
    pub fn insert_order(&self, order: &mut Order) -> Result<bool> {
        let Order { id, registered, state, price, email, items, metadata, created_at, .. } = &*order;
        let inserted = self.insert(
            "INSERT INTO orders (id, registered, state, amount, currency, email, items, metadata, created_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            params![
                id,
                registered,
                state,
                price.amount_text(),
                price.currency,
                email,
                Json(items),
                metadata,
                created_at
            ],
        )?;
        if let Some(seq) = inserted {
            self.count_move("orders", None, state.as_str());
            order.seq = seq;
        }
        Ok(inserted.is_some())
    }

    /// Stores what a decision changes.
    pub fn update_order(&self, order: &Order, from: OrderState) -> Result<()> {
        self.count_move("orders", Some(from.as_str()), order.state.as_str());
        let sql = "UPDATE orders SET state = ?, paid_by = ?, paid_at = ?, revocations = ? WHERE seq = ?";
        self.execute(sql, params![order.state, order.paid_by, order.paid_at, order.revocations, order.seq]).map(drop)
    }

    /// For a catalogue order that is not yet paid and whose quantities have only now become known.
    pub fn reprice_order(&self, order: &Order) -> Result<()> {
        let sql = "UPDATE orders SET amount = ?, currency = ?, items = ? WHERE seq = ? AND NOT registered AND paid_by IS NULL";
        self.execute(sql, params![order.price.amount_text(), order.price.currency, Json(&order.items), order.seq])
            .map(drop)
    }
}
