//! Paging, filtering and searching, for every list.

use std::io;

use serde::{Deserialize, Serialize};
use strum::VariantNames;
use utoipa::{IntoParams, ToSchema};

use crate::{
    context::{Error, Result, Tx},
    domain::{
        event::EventState,
        intent::IntentStatus,
        order::OrderState,
        payment::{PaymentState, Review, ledger::LedgerKind},
        text::parse_name,
    },
    store::{self, Db, lists::Filter},
};

pub use crate::store::lists::Listing;

const USUAL_PAGE: usize = 50;
const LONGEST_PAGE: usize = 500;
/// In bytes of JSON. A page of very large records ends early.
const LARGEST_PAGE: usize = 2 << 20;

#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Query {
    /// A state; for orders also `subscribed`; for payments also `review`; for the ledger a kind.
    pub state: Option<String>,
    /// For intents: only this effect's.
    pub effect: Option<String>,
    /// For payments: only those held for this reason.
    pub review: Option<String>,
    /// The start of an id, name or email; a whole licence key; or the link to a buyer's page.
    pub q: Option<String>,
    /// For the ledger: the first UTC day, as 2027-01-01, or a time.
    pub from: Option<String>,
    /// The last, included.
    pub to: Option<String>,
    /// The `next` of the page before.
    #[serde(alias = "next")]
    pub cursor: Option<String>,
    #[param(minimum = 1, maximum = 500)]
    pub limit: Option<usize>,
}

impl Query {
    pub(super) fn limit(&self) -> Result<usize> {
        match self.limit.unwrap_or(USUAL_PAGE) {
            limit @ 1..=LONGEST_PAGE => Ok(limit),
            _ => Err(Error::invalid(
                "limit",
                format!("must be 1 to {LONGEST_PAGE}"),
            )),
        }
    }

    pub(super) fn cursor(&self) -> Result<Option<i64>> {
        given(&self.cursor)
            .map(str::parse)
            .transpose()
            .map_err(|_| Error::invalid("cursor", "must be a page's `next`"))
    }
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
    /// A search had over 1,000 matches, and some are left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
}

impl<T> Page<T> {
    pub fn whole(items: Vec<T>) -> Self {
        Self {
            items,
            next: None,
            is_cut: false,
        }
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
        Listing::Orders => [OrderState::VARIANTS, &["subscribed"]].concat(),
        Listing::Payments => [&["review"], PaymentState::VARIANTS].concat(),
        Listing::Events => EventState::VARIANTS.to_vec(),
        Listing::Intents => IntentStatus::VARIANTS.to_vec(),
        Listing::Ledger => LedgerKind::VARIANTS.to_vec(),
    }
}

/// What is meant by a text that was pasted from an email: `Name <address>`, or a link to one of our pages.
fn meaning_of(tx: &Tx, pasted: &str) -> String {
    let text = match pasted.rsplit_once('<') {
        Some((_, rest)) if rest.ends_with('>') && rest.contains(['@', '/']) => {
            rest.trim_end_matches('>')
        }
        _ => pasted,
    };
    // Lists shorten a long id in its middle.
    let text = text
        .trim_start_matches("mailto:")
        .split('…')
        .find(|start| !start.is_empty())
        .unwrap_or(text);
    let segment_after = |start: &str| text.split_once(start)?.1.split(['?', '#']).next();
    if let Some(token) = segment_after("/orders/").and_then(|path| path.split('/').next())
        && let Some(id) = tx.shop.installation.order_of_token(token)
    {
        return id;
    }
    segment_after("/return/")
        .and_then(|path| path.split('/').nth(1))
        .filter(|id| !id.is_empty())
        .unwrap_or(text)
        .to_owned()
}

pub(super) fn filter_of<'q>(tx: &Tx, listing: Listing, query: &'q Query) -> Result<Filter<'q>> {
    let mut filter = Filter {
        limit: query.limit()?,
        before: query.cursor()?,
        ..Filter::default()
    };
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
    if let Some(text) = given(&query.q) {
        filter.matches = Some(store::search::matches(
            tx.db,
            listing,
            &meaning_of(tx, text),
        )?);
    }
    match (listing, given(&query.effect), given(&query.review)) {
        (_, None, None) => {}
        (Listing::Intents, effect, None) => filter.narrowed_to = effect,
        (Listing::Payments, None, Some(review)) => {
            let review: Review =
                parse_name(review).map_err(|message| Error::invalid("review", message))?;
            (filter.state, filter.narrowed_to) = (Some("review"), Some(review.into_str()));
        }
        _ => {
            return Err(Error::invalid(
                "query",
                "`effect` is for intents, and `review` for payments",
            ));
        }
    }
    Ok(filter)
}

/// The row numbers of all that the query lists, newest first.
pub fn all_seqs(tx: &Tx, listing: Listing, query: &Query) -> Result<Vec<i64>> {
    let filter = Filter {
        limit: i32::MAX as usize,
        before: None,
        ..filter_of(tx, listing, query)?
    };
    Ok(store::lists::list(tx.db, listing, &filter)?)
}

/// `load` fetches a record by its row number, and `view` shows it.
pub(super) fn page<Record, View: Serialize>(
    tx: &Tx,
    listing: Listing,
    query: &Query,
    load: fn(&Db, i64) -> crate::store::Result<Option<Record>>,
    view: fn(&Tx, &Record) -> Result<View>,
) -> Result<Page<View>> {
    let mut filter = filter_of(tx, listing, query)?;
    let limit = filter.limit;
    // One more than fits tells whether there is a next page.
    filter.limit += 1;
    let seqs = store::lists::list(tx.db, listing, &filter)?;
    let matches = filter.matches.unwrap_or_default();

    let mut page = Page {
        is_cut: matches.is_cut,
        ..Page::whole(Vec::new())
    };
    let mut size = ByteCount(0);
    for (position, seq) in seqs.iter().enumerate() {
        if position == limit || size.0 > LARGEST_PAGE {
            // An exact match stands out of its order.
            let last = seqs[position - 1];
            page.next = Some(
                if matches.exact.contains(&last) {
                    i64::MAX
                } else {
                    last
                }
                .to_string(),
            );
            break;
        }
        if let Some(record) = load(tx.db, *seq)? {
            let item = view(tx, &record)?;
            serde_json::to_writer(&mut size, &item).map_err(io::Error::from)?;
            page.items.push(item);
        }
    }
    Ok(page)
}

struct ByteCount(usize);

impl io::Write for ByteCount {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
