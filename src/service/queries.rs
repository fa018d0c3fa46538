//! Lists, single records and the ledger's export.

use std::io::Write;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Error, Result, Service, Tx,
    views::{EventView, IntentView, LedgerView, OrderView, PaymentDetail, PaymentView},
};
use crate::{
    domain::{
        states::{EventState, IntentState, LedgerKind, OrderState, PaymentState},
        text::spreadsheet_cell,
        time::{Millis, parse_period},
    },
    store::{Filter, Listing},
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

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

impl Service {
    /// The values that a list's `state` may have.
    pub fn states_of(listing: &str) -> Vec<&'static str> {
        match listing {
            "orders" => OrderState::ALL.iter().map(|state| state.as_str()).collect(),
            "payments" => ["review"].into_iter().chain(PaymentState::ALL.iter().map(|state| state.as_str())).collect(),
            "events" => EventState::ALL.iter().map(|state| state.as_str()).collect(),
            "intents" => IntentState::ALL.iter().map(|state| state.as_str()).collect(),
            _ => LedgerKind::ALL.iter().map(|kind| kind.as_str()).collect(),
        }
    }

    fn page<T>(
        &self,
        listing: Listing,
        query: &Query,
        view: impl Fn(&Tx, i64) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        let states = Self::states_of(listing.table());
        let state =
            given(&query.state).map(|state| states.iter().copied().find(|known| known.eq_ignore_ascii_case(state)));
        let state = state
            .map(|state| state.ok_or_else(|| Error::invalid("state", format!("must be one of {}", states.join(", ")))));
        let before = given(&query.cursor)
            .map(|cursor| cursor.parse().map_err(|_| Error::invalid("cursor", "must be a page's `next`")));
        let limit = query.limit.unwrap_or(USUAL_PAGE);
        if !(1..=LONGEST_PAGE).contains(&limit) {
            return Err(Error::invalid("limit", format!("must be 1 to {LONGEST_PAGE}")));
        }
        let filter = Filter {
            state: state.transpose()?,
            search: given(&query.q),
            before: before.transpose()?,
            limit: limit + 1,
        };
        self.read(|tx| {
            let seqs = tx.db.list(listing, &filter)?;
            let items = seqs.iter().take(limit).filter_map(|seq| view(tx, *seq).transpose()).collect::<Result<_>>()?;
            Ok(Page { items, next: (seqs.len() > limit).then(|| seqs[limit - 1].to_string()) })
        })
    }

    pub fn orders(&self, query: &Query) -> Result<Page<OrderView>> {
        self.page(Listing::Orders, query, |tx, seq| tx.db.order(seq)?.map(|order| tx.order_detail(&order)).transpose())
    }

    pub fn payments(&self, query: &Query) -> Result<Page<PaymentView>> {
        self.page(Listing::Payments, query, |tx, seq| {
            tx.db.payment(seq)?.map(|payment| tx.payment_view(&payment)).transpose()
        })
    }

    pub fn events(&self, query: &Query) -> Result<Page<EventView>> {
        self.page(Listing::Events, query, |tx, seq| tx.db.event(seq)?.map(|event| tx.event_view(event)).transpose())
    }

    pub fn intents(&self, query: &Query) -> Result<Page<IntentView>> {
        self.page(Listing::Intents, query, |tx, seq| {
            tx.db.intent(seq)?.map(|intent| tx.intent_view(intent)).transpose()
        })
    }

    pub fn ledger(&self, query: &Query) -> Result<Page<LedgerView>> {
        self.page(Listing::Ledger, query, |tx, seq| Ok(tx.db.ledger_row(seq)?.map(LedgerView::from)))
    }

    pub fn order(&self, id: &str) -> Result<OrderView> {
        self.read(|tx| tx.order_detail(&tx.find_order(id)?))
    }

    pub fn payment(&self, id: &str) -> Result<PaymentDetail> {
        self.read(|tx| tx.payment_detail(&tx.find_payment(id)?))
    }

    pub fn event(&self, id: &str) -> Result<EventView> {
        self.read(|tx| tx.event_view(tx.find_event(id)?))
    }

    /// The body as it came, for as long as it is kept.
    pub fn event_body(&self, id: &str) -> Result<Option<String>> {
        self.read(|tx| {
            Ok(tx.db.event_body(tx.find_event(id)?.seq)?.map(|body| String::from_utf8_lossy(&body).into_owned()))
        })
    }

    pub fn intent(&self, id: &str) -> Result<IntentView> {
        self.read(|tx| tx.intent_view(tx.find_intent(id)?))
    }

    /// Both ends are dates or times, and both are included.
    pub fn ledger_period(from: &Option<String>, to: &Option<String>) -> Result<(Millis, Millis)> {
        let read =
            |field, text| given(text).map(parse_period).transpose().map_err(|message| Error::invalid(field, message));
        let period =
            (read("from", from)?.map_or(0, |(start, _)| start), read("to", to)?.map_or(Millis::MAX, |(_, end)| end));
        if period.0 > period.1 { Err(Error::invalid("to", "is before `from`")) } else { Ok(period) }
    }

    /// Streams the period's entries from one snapshot.
    pub fn each_ledger_entry(
        &self,
        (from, to): (Millis, Millis),
        mut visit: impl FnMut(LedgerView) -> std::io::Result<()>,
    ) -> Result<()> {
        self.read(|tx| tx.db.each_ledger_row(from, to, |row| Ok(visit(row.into())?)))
    }

    /// Writes CSV that is safe to open in a spreadsheet.
    pub fn export_ledger(&self, period: (Millis, Millis), out: impl Write) -> Result<()> {
        let mut csv = csv::WriterBuilder::new().buffer_capacity(64 * 1024).from_writer(out);
        csv.write_record(["at", "kind", "amount", "currency", "order", "payment", "provider", "source"])
            .map_err(std::io::Error::from)?;
        self.each_ledger_entry(period, |entry| {
            let [order, payment, source] =
                [entry.order.as_deref().unwrap_or_default(), &entry.payment, &entry.source].map(spreadsheet_cell);
            let cells = [
                &entry.at,
                entry.kind.as_str(),
                &entry.amount,
                &entry.currency,
                &order,
                &payment,
                entry.provider.as_str(),
                &source,
            ];
            Ok(csv.write_record(cells)?)
        })?;
        Ok(csv.flush()?)
    }
}
