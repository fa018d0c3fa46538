//! Lists, newest first. Every query walks an index, so a large shop is as quick as a new one.

use rusqlite::params;

use super::{Db, Result, columns::Json, search::Matches};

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
    pub matches: Option<Matches>,
    pub before: Option<i64>,
    pub limit: usize,
}

/// Row numbers. The first page of a search starts with its exact matches. The ledger has its own, by date.
pub fn list(db: &Db, listing: Listing, filter: &Filter) -> Result<Vec<i64>> {
    let table = listing.into_str();
    // The repeated terms let SQLite use the partial indexes, which leave out the common state.
    let (index, condition) = match (listing, filter.state) {
        // Abandoned checkouts are shown only when they are asked for.
        (Listing::Orders, None) if filter.matches.is_none() => (
            "",
            "?1 IS NULL AND NOT (is_from_buy_page AND state = 'cancelled')",
        ),
        (Listing::Ledger, _) | (_, None) => ("", "?1 IS NULL"),
        (Listing::Orders, Some("subscribed")) => (
            "",
            "?1 IS NOT NULL AND seq IN (SELECT order_seq FROM subscriptions WHERE order_seq < ?2)",
        ),
        (Listing::Payments, Some("review")) => (
            "INDEXED BY payments_in_review",
            "?1 IS NOT NULL AND review IS NOT NULL",
        ),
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
    let narrowed = match listing {
        Listing::Intents => "lane",
        Listing::Payments => "review",
        _ => "NULL",
    };
    let page = format!(
        "{condition} AND (?4 IS NULL OR {narrowed} = ?4) AND seq < ?2 ORDER BY seq DESC LIMIT ?3"
    );
    let (before, limit) = (filter.before.unwrap_or(i64::MAX), filter.limit as i64);
    let page_params = params![filter.state, before, limit, filter.narrowed_to];

    let Some(Matches { all, exact, .. }) = &filter.matches else {
        return db.values(
            &format!("SELECT seq FROM {table} {index} WHERE {page}"),
            page_params,
        );
    };
    let sql = format!(
        "SELECT seq FROM {table} NOT INDEXED
         WHERE seq IN (SELECT value FROM json_each(?5)) AND {page}"
    );
    let among =
        |seqs: Vec<&i64>| db.values::<i64>(&sql, &*[page_params, params![Json(seqs)]].concat());
    let mut seqs = Vec::new();
    if filter.before.is_none() {
        seqs = among(exact.iter().collect())?;
    }
    seqs.extend(among(all.difference(exact).collect())?);
    Ok(seqs)
}
