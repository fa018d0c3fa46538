//! Paging, filtering and searching, for every list.

use serde::{Deserialize, Serialize};
use strum::VariantNames;
use utoipa::{IntoParams, ToSchema};

pub use crate::store::search::Listing;
use crate::{
    context::{Error, Result, Tx},
    domain::{
        event::EventState,
        intent::IntentStatus,
        order::OrderState,
        payment::{PaymentState, ledger::LedgerKind},
    },
    store::search::{self, Filter},
};

const USUAL_PAGE: usize = 50;
const LONGEST_PAGE: usize = 500;

#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Query {
    /// A state; for payments also `review`; for the ledger a kind.
    pub state: Option<String>,
    /// The start of an order id, provider id, event id or email, or a whole licence key.
    pub q: Option<String>,
    /// The `next` of the page before.
    #[serde(alias = "next")]
    pub cursor: Option<String>,
    #[param(minimum = 1, maximum = 500)]
    pub limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

impl<T> Page<T> {
    pub fn whole(items: Vec<T>) -> Self {
        Self { items, next: None }
    }
}

/// An empty field of a form counts as left out.
pub(super) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

/// The values that a list's `state` may have.
pub fn states_of(listing: Listing) -> Vec<&'static str> {
    match listing {
        Listing::Orders => OrderState::VARIANTS.to_vec(),
        Listing::Payments => [&["review"], PaymentState::VARIANTS].concat(),
        Listing::Events => EventState::VARIANTS.to_vec(),
        Listing::Intents => IntentStatus::VARIANTS.to_vec(),
        Listing::Ledger => LedgerKind::VARIANTS.to_vec(),
    }
}

fn filter_of(listing: Listing, query: &Query) -> Result<Filter<'_>> {
    let mut filter = Filter {
        search: given(&query.q),
        limit: query.limit.unwrap_or(USUAL_PAGE),
        ..Filter::default()
    };
    if !(1..=LONGEST_PAGE).contains(&filter.limit) {
        return Err(Error::invalid(
            "limit",
            format!("must be 1 to {LONGEST_PAGE}"),
        ));
    }
    if let Some(state) = given(&query.state) {
        let states = states_of(listing);
        filter.state = states
            .iter()
            .copied()
            .find(|known| known.eq_ignore_ascii_case(state));
        if filter.state.is_none() {
            return Err(Error::invalid(
                "state",
                format!("must be one of {}", states.join(", ")),
            ));
        }
    }
    if let Some(cursor) = given(&query.cursor) {
        filter.before = Some(
            cursor
                .parse()
                .map_err(|_| Error::invalid("cursor", "must be a page's `next`"))?,
        );
    }
    Ok(filter)
}

/// `load` fetches a record by its row number, and `view` shows it.
pub(super) fn page<Record, View>(
    tx: &Tx,
    listing: Listing,
    query: &Query,
    load: fn(&crate::store::Db, i64) -> crate::store::Result<Option<Record>>,
    view: fn(&Tx, &Record) -> Result<View>,
) -> Result<Page<View>> {
    let filter = filter_of(listing, query)?;
    let limit = filter.limit;
    // One more than fits tells whether there is a next page.
    let seqs = search::list(
        tx.db,
        listing,
        &Filter {
            limit: limit + 1,
            ..filter
        },
    )?;
    let mut page = Page::whole(Vec::new());
    for seq in seqs.iter().take(limit) {
        if let Some(record) = load(tx.db, *seq)? {
            page.items.push(view(tx, &record)?);
        }
    }
    if seqs.len() > limit {
        page.next = Some(seqs[limit - 1].to_string());
    }
    Ok(page)
}
