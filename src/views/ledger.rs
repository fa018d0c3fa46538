//! The ledger, as a list and as an export.

use std::io::{self, Write};

use serde::Serialize;
use utoipa::ToSchema;

use super::lists::{self, Listing, Page, Query, given};
use crate::{
    context::{App, Error, Result, Tx},
    domain::{
        payment::ledger::LedgerKind,
        text::spreadsheet_cell,
        time::{Millis, iso, parse_period},
    },
    store::{self, ledger::LedgerRow},
};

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

/// Streams the period's entries from one snapshot.
pub fn each_entry(
    app: &App,
    period: Period,
    mut visit: impl FnMut(LedgerView) -> io::Result<()>,
) -> Result<()> {
    app.read(|tx| {
        store::ledger::each_in_period(tx.db, period.from, period.to, |row| Ok(visit(view(&row))?))
    })
}

/// Writes CSV that is safe to open in a spreadsheet.
pub fn export_csv(app: &App, period: Period, out: impl Write) -> Result<()> {
    let mut csv = csv::WriterBuilder::new()
        .buffer_capacity(64 * 1024)
        .from_writer(out);
    let headings = [
        "at", "kind", "amount", "currency", "order", "payment", "provider", "source",
    ];
    csv.write_record(headings).map_err(io::Error::from)?;
    each_entry(app, period, |entry| {
        let order = spreadsheet_cell(entry.order.as_deref().unwrap_or_default());
        let (payment, source) = (
            spreadsheet_cell(&entry.payment),
            spreadsheet_cell(&entry.source),
        );
        let kind = entry.kind.into_str();
        Ok(csv.write_record([
            &entry.at,
            kind,
            &entry.amount,
            &entry.currency,
            &order,
            &payment,
            &entry.provider,
            &source,
        ])?)
    })?;
    Ok(csv.flush()?)
}
