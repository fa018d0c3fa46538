//! The ledger, as a list and as an export.

use std::io;

use serde::Serialize;
use utoipa::ToSchema;

use super::lists::{self, Listing, Page, Query, given};
use crate::{
    context::{Error, Result, Tx},
    domain::{
        payment::ledger::LedgerKind,
        text::spreadsheet_cell,
        time::{Millis, iso, parse_period},
    },
    store::{
        self,
        ledger::{LedgerRow, Stretch},
    },
};

const EXPORT_BATCH: usize = 1000;

#[derive(Serialize, ToSchema)]
pub struct LedgerView {
    pub kind: LedgerKind,
    /// Negative for money out.
    pub amount: String,
    pub currency: String,
    pub order: Option<String>,
    pub payment: String,
    pub provider: String,
    pub source: String,
    pub at: String,
}

fn view(row: &LedgerRow) -> LedgerView {
    LedgerView {
        kind: row.kind,
        amount: row.money.amount_text(),
        currency: row.money.currency.clone(),
        order: row.order.clone(),
        payment: row.payment.clone(),
        provider: row.provider.clone(),
        source: row.source.clone(),
        at: iso(row.at),
    }
}

pub fn list(tx: &Tx, query: &Query) -> Result<Page<LedgerView>> {
    lists::page(tx, Listing::Ledger, query, store::ledger::get, |_, row| {
        Ok(view(row))
    })
}

/// Both ends are included.
#[derive(Clone, Copy)]
pub struct Period {
    from: Millis,
    to: Millis,
}

impl Period {
    /// Each end is a date, a time or left out.
    pub fn parse(from: &Option<String>, to: &Option<String>) -> Result<Self> {
        let mut period = Self {
            from: 0,
            to: Millis::MAX,
        };
        if let Some(from) = given(from) {
            period.from = parse_period(from)
                .map_err(|message| Error::invalid("from", message))?
                .0;
        }
        if let Some(to) = given(to) {
            period.to = parse_period(to)
                .map_err(|message| Error::invalid("to", message))?
                .1;
        }
        if period.from > period.to {
            return Err(Error::invalid("to", "is before `from`"));
        }
        Ok(period)
    }
}

/// Reads a period in date order, as it stood at the start. It holds no connection between batches.
pub struct Export {
    stretch: Stretch,
    has_begun: bool,
}

impl Export {
    pub fn start(tx: &Tx, period: Period) -> Result<Self> {
        let stretch = Stretch {
            after: (period.from, 0),
            to: period.to,
            last_seq: store::ledger::last_seq(tx.db)?,
        };
        Ok(Self {
            stretch,
            has_begun: false,
        })
    }

    /// Empty at the end.
    pub fn next_entries(&mut self, tx: &Tx) -> Result<Vec<LedgerView>> {
        let rows = store::ledger::start_of(tx.db, self.stretch, EXPORT_BATCH)?;
        if let Some(last) = rows.last() {
            self.stretch.after = (last.at, last.seq);
        }
        Ok(rows.iter().map(view).collect())
    }

    /// The next piece of a CSV file that is safe to open in a spreadsheet. Empty at the end.
    pub fn next_csv(&mut self, tx: &Tx) -> Result<Vec<u8>> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        if !std::mem::replace(&mut self.has_begun, true) {
            let headings = [
                "at", "kind", "amount", "currency", "order", "payment", "provider", "source",
            ];
            csv.write_record(headings).map_err(io::Error::from)?;
        }
        for entry in self.next_entries(tx)? {
            let order = spreadsheet_cell(entry.order.as_deref().unwrap_or_default());
            let (payment, source) = (
                spreadsheet_cell(&entry.payment),
                spreadsheet_cell(&entry.source),
            );
            let kind = entry.kind.into_str();
            let row = [
                &entry.at,
                kind,
                &entry.amount,
                &entry.currency,
                &order,
                &payment,
                &entry.provider,
                &source,
            ];
            csv.write_record(row).map_err(io::Error::from)?;
        }
        Ok(csv.into_inner().map_err(|error| error.into_error())?)
    }
}
