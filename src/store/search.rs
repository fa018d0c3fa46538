//! Lists and search. Every query walks an index, so a large shop is as quick as a new one.

use std::collections::BTreeSet;

use rusqlite::params;

use super::{Db, Result, columns::Json};

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, serde::Deserialize)]
#[strum(serialize_all = "snake_case", const_into_str)]
#[serde(rename_all = "snake_case")]
pub enum Listing {
    Orders,
    Payments,
    Events,
    Intents,
    Ledger,
}

#[derive(Default)]
pub struct Filter<'a> {
    /// A state; for payments also `review`; for the ledger a kind.
    pub state: Option<&'a str>,
    /// An intent's lane, or a payment's review reason.
    pub narrowed_to: Option<&'a str>,
    pub search: Option<&'a str>,
    pub before: Option<i64>,
    pub limit: usize,
}

/// Rows whose `$column` starts with the text. A prefix as short as one letter must not cost a scan, hence the limit.
macro_rules! starting {
    ($table:literal, $column:literal) => {
        concat!(
            "SELECT seq FROM ",
            $table,
            " WHERE ",
            $column,
            " >= ?1 AND ",
            $column,
            " < ?1 || char(1114111) LIMIT 1000"
        )
    };
}

/// Row numbers, newest first.
pub fn list(db: &Db, listing: Listing, filter: &Filter) -> Result<Vec<i64>> {
    let table = listing.into_str();
    // The repeated terms let SQLite use the partial indexes, which leave out the common state.
    let (index, condition) = match (listing, filter.state) {
        (_, None) => ("", "?1 IS NULL"),
        (Listing::Payments, Some("review")) => (
            "INDEXED BY payments_in_review",
            "?1 IS NOT NULL AND review IS NOT NULL",
        ),
        (Listing::Ledger, Some("sale")) => ("", "kind = ?1"),
        (Listing::Ledger, _) => ("INDEXED BY ledger_by_kind", "kind <> 'sale' AND kind = ?1"),
        (_, Some("paid" | "settled" | "done")) => ("", "state = ?1"),
        (Listing::Orders, _) => (
            "INDEXED BY orders_by_state",
            "state <> 'paid' AND state = ?1",
        ),
        (Listing::Payments, _) => (
            "INDEXED BY payments_by_state",
            "state <> 'settled' AND state = ?1",
        ),
        (Listing::Events, _) => (
            "INDEXED BY events_by_state",
            "state <> 'done' AND state = ?1",
        ),
        (Listing::Intents, _) => (
            "INDEXED BY intents_unfinished",
            "state <> 'done' AND state = ?1",
        ),
    };
    let (before, limit) = (filter.before.unwrap_or(i64::MAX), filter.limit as i64);
    let narrowed = match listing {
        Listing::Intents => "lane",
        Listing::Payments => "review",
        _ => "NULL",
    };
    let page = format!(
        "{condition} AND (?4 IS NULL OR {narrowed} = ?4) AND seq < ?2 ORDER BY seq DESC LIMIT ?3"
    );
    match filter.search {
        None => {
            db.values(&format!("SELECT seq FROM {table} {index} WHERE {page}"), params![filter.state, before, limit, filter.narrowed_to])
        }
        Some(text) => db.values(
            &format!("SELECT seq FROM {table} NOT INDEXED WHERE seq IN (SELECT value FROM json_each(?5)) AND {page}"), params![filter.state, before, limit, filter.narrowed_to, Json(matches(db, listing, text)?)],
        ),
    }
}

/// Finds an order id, provider id, event id or email by its start, or a whole licence key, then follows the links.
fn matches(db: &Db, listing: Listing, text: &str) -> Result<BTreeSet<i64>> {
    let find = |queries: &[&str]| -> Result<BTreeSet<i64>> {
        let mut found = BTreeSet::new();
        for sql in queries {
            found.extend(db.values::<i64>(sql, [text])?);
        }
        Ok(found)
    };
    let follow = |table: &str, wanted: &str, known: &str, seqs: &BTreeSet<i64>| {
        let sql = format!(
            "SELECT t.{wanted} FROM json_each(?) j CROSS JOIN {table} t ON t.{known} = j.value WHERE t.{wanted} IS NOT NULL"
        );
        db.values::<i64>(&sql, [Json(seqs)])
    };
    let mut orders = find(&[
        starting!("orders", "id"),
        starting!("orders", "email"),
        "SELECT order_seq FROM licence_keys WHERE (key = ?1 OR key = upper(?1)) AND order_seq IS NOT NULL",
        "SELECT order_seq FROM listed_payments WHERE payment_id = ?1",
    ])?;
    let mut payments = find(&[
        starting!("payments", "id"),
        starting!("payments", "checkout_id"),
        starting!("payments", "email"),
        starting!("payments", "open_claim"),
    ])?;
    let mut events = find(&[
        starting!("events", "event_id"),
        "SELECT seq FROM events WHERE subject = ?1 AND state <> 'done' LIMIT 1000",
    ])?;
    payments.extend(follow("events", "payment_seq", "seq", &events)?);
    let their_orders = follow("payments", "order_seq", "seq", &payments)?;
    payments.extend(follow("payments", "seq", "order_seq", &orders)?);
    orders.extend(their_orders);
    Ok(match listing {
        Listing::Orders => orders,
        Listing::Payments => payments,
        Listing::Events => {
            events.extend(follow("events", "seq", "payment_seq", &payments)?);
            events
        }
        Listing::Intents => {
            let of_orders = follow("intents", "seq", "order_seq", &orders)?;
            of_orders
                .into_iter()
                .chain(follow("intents", "seq", "payment_seq", &payments)?)
                .collect()
        }
        Listing::Ledger => follow("ledger", "seq", "payment_seq", &payments)?
            .into_iter()
            .collect(),
    })
}
