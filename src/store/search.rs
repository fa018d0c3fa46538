//! Finding records by whatever the owner has: an id, an address, a name or a licence key.

use std::collections::BTreeSet;

use rusqlite::params;

use super::{Db, Result, columns::Json, keys, lists::Listing};
use crate::domain::{order::Order, payment::Payment, text::fold};

/// Of each kind of id, so that a search for one letter does not load the whole shop.
const MOST_MATCHES: usize = 1000;

#[derive(Default)]
pub struct Matches {
    pub all: BTreeSet<i64>,
    /// Those whose own id is the very text.
    pub exact: BTreeSet<i64>,
    /// There were more than `MOST_MATCHES`, and some are left out.
    pub is_cut: bool,
}

/// Of an index's entries, for one search. Reading all that start with one letter would take a large shop seconds.
const MOST_READ: usize = 5000;

/// The row numbers in `$wanted` of the rows whose `$column` starts with the text. An entry with none gives 0.
macro_rules! starting {
    ($wanted:literal, $table:literal, $column:literal) => {
        concat!(
            "SELECT coalesce(",
            $wanted,
            ", 0) FROM ",
            $table,
            " WHERE ",
            $column,
            " >= ?1 AND ",
            $column,
            " < ?1 || char(1114111) ORDER BY ",
            $column,
            " DESC"
        )
    };
}

struct Finder<'a> {
    db: &'a Db<'a>,
    is_cut: bool,
}

impl Finder<'_> {
    fn find(&mut self, text: &str, queries: &[&str]) -> Result<BTreeSet<i64>> {
        let mut found = BTreeSet::new();
        for sql in queries {
            let mut seqs = self
                .db
                .values::<i64>(&format!("{sql} LIMIT {MOST_READ}"), [text])?;
            self.is_cut |= seqs.len() == MOST_READ;
            seqs.retain(|seq| *seq > 0);
            self.is_cut |= seqs.len() > MOST_MATCHES;
            seqs.sort_unstable();
            found.extend(seqs.into_iter().rev().take(MOST_MATCHES));
        }
        Ok(found)
    }

    /// The `wanted` column of the rows whose `known` column is one of `seqs`.
    fn follow(
        &self,
        table: &str,
        wanted: &str,
        known: &str,
        seqs: &BTreeSet<i64>,
    ) -> Result<BTreeSet<i64>> {
        let sql = format!(
            "SELECT t.{wanted} FROM json_each(?) j CROSS JOIN {table} t ON t.{known} = j.value
             WHERE t.{wanted} IS NOT NULL"
        );
        Ok(self
            .db
            .values::<i64>(&sql, [Json(seqs)])?
            .into_iter()
            .collect())
    }
}

/// For the ledger, it gives the payments whose entries are meant.
pub fn matches(db: &Db, listing: Listing, text: &str) -> Result<Matches> {
    let mut finder = Finder { db, is_cut: false };
    let (bare, term) = (text.trim_start_matches('#'), search_term(text));

    let mut exact_orders = finder.find(
        text,
        &["SELECT seq FROM orders WHERE id = ?1 OR id = ltrim(?1, '#')"],
    )?;
    exact_orders.extend(db.value::<i64>(
        "SELECT order_seq FROM search_terms WHERE term = ? AND order_seq > 0",
        [&term],
    )?);
    let exact_payments = finder.find(text, &["SELECT seq FROM payments WHERE id = ?1"])?;

    let mut orders = finder.find(
        bare,
        &[
            starting!("seq", "orders", "id"),
            starting!("seq", "orders", "email"),
            starting!("order_seq", "subscriptions", "id"),
            "SELECT order_seq FROM listed_payments WHERE payment_id = ?1",
        ],
    )?;
    // An id that is all in small letters has no search term, as it is its own.
    orders.extend(finder.find(
        &term,
        &[
            starting!("order_seq", "search_terms", "term"),
            starting!("seq", "orders", "id"),
        ],
    )?);
    orders.extend(keys::as_typed(db, text)?.and_then(|key| key.order_seq));
    orders.extend(&exact_orders);

    let mut payments = finder.find(
        bare,
        &[
            starting!("seq", "payments", "id"),
            starting!("seq", "payments", "checkout_id"),
            starting!("seq", "payments", "email"),
            starting!("seq", "payments", "open_claim"),
        ],
    )?;
    payments.extend(finder.find(&term, &[starting!("payment_seq", "search_terms", "term")])?);
    payments.extend(&exact_payments);

    let mut events = finder.find(
        text,
        &[
            starting!("seq", "events", "event_id"),
            "SELECT seq FROM events WHERE subject = ?1 AND state <> 'done'",
        ],
    )?;

    payments.extend(finder.follow("events", "payment_seq", "seq", &events)?);
    let their_orders = finder.follow("payments", "order_seq", "seq", &payments)?;
    payments.extend(finder.follow("payments", "seq", "order_seq", &orders)?);
    orders.extend(their_orders);

    let (all, exact) = match listing {
        Listing::Orders => (orders, exact_orders),
        Listing::Payments | Listing::Ledger => (payments, exact_payments),
        Listing::Events => {
            events.extend(finder.follow("events", "seq", "payment_seq", &payments)?);
            (events, BTreeSet::new())
        }
        Listing::Intents => {
            let mut intents = finder.follow("intents", "seq", "order_seq", &orders)?;
            intents.extend(finder.follow("intents", "seq", "payment_seq", &payments)?);
            (intents, BTreeSet::new())
        }
    };
    Ok(Matches {
        all,
        exact,
        is_cut: finder.is_cut,
    })
}

pub(super) fn search_term(text: &str) -> String {
    match fold(text).trim_start_matches('#') {
        // Every text starts with nothing.
        "" => text.to_owned(),
        term => term.to_owned(),
    }
}

pub(super) fn last_word(name: &str) -> &str {
    name.rsplit(' ').next().unwrap_or(name)
}

/// Adds what the order's own indexes cannot find: they ignore neither accents nor the letter case of an id.
pub(super) fn index_order(db: &Db, order: &Order) -> Result<()> {
    let id = Some(&order.id).filter(|id| order.registered && search_term(id) != **id);
    let email = order.email.as_ref().filter(|email| !email.is_ascii());
    let name = order.buyer.as_ref().and_then(|buyer| buyer.name.as_ref());
    for text in [id, email, order.corrected_email.as_ref(), name]
        .into_iter()
        .flatten()
    {
        db.run(
            "INSERT OR IGNORE INTO search_terms VALUES (?, ?, 0)",
            params![search_term(text), order.seq],
        )?;
    }
    Ok(())
}

pub(super) fn index_payment(db: &Db, payment: &Payment) -> Result<()> {
    let mut texts = Vec::from_iter(payment.email().filter(|email| !email.is_ascii()));
    if let Some(buyer) = payment.buyer() {
        for name in buyer.name.iter().chain(&buyer.payer_name) {
            texts.extend([name, last_word(name)]);
        }
    }
    for text in texts {
        db.run(
            "INSERT OR IGNORE INTO search_terms VALUES (?, 0, ?)",
            params![search_term(text), payment.seq],
        )?;
    }
    Ok(())
}

/// Of the order or payment with this row number; the other is 0.
pub(super) fn erase_terms(db: &Db, order_seq: i64, payment_seq: i64) -> Result<()> {
    db.run(
        "DELETE FROM search_terms WHERE order_seq = ? AND payment_seq = ?",
        [order_seq, payment_seq],
    )
}
