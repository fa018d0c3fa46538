//! The ledger, as a list and as an export.

use std::{collections::BTreeMap, io};

use rust_decimal::Decimal;
use serde::Serialize;
use utoipa::ToSchema;

use super::lists::{self, Listing, Page, Query, given};
use crate::{
    context::{Error, Result, Tx},
    domain::{
        money::Money,
        payment::ledger::LedgerKind,
        text::spreadsheet_cell,
        time::{DAY, Millis, iso, iso_date, parse_period},
    },
    store::{
        self,
        ledger::{Direction, Kinds, LedgerRow, Selection},
    },
};

const EXPORT_BATCH: usize = 1000;
const TOTALS_BATCH: usize = 50_000;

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

/// Newest first, by when the money moved.
pub fn list(tx: &Tx, query: &Query) -> Result<Page<LedgerView>> {
    let limit = query.limit()?;
    let rows = store::ledger::select(
        tx.db,
        &selection(tx, query)?,
        Direction::NewestFirst,
        query.cursor()?,
        limit + 1,
    )?;
    let mut page = Page::whole(rows.iter().take(limit).map(view).collect());
    if rows.len() > limit {
        page.next = Some(rows[limit - 1].seq.to_string());
    }
    Ok(page)
}

fn selection(tx: &Tx, query: &Query) -> Result<Selection> {
    let Period { from, to } = Period::parse(&query.from, &query.to)?;
    let filter = lists::filter_of(tx, Listing::Ledger, query)?;
    Ok(Selection {
        from,
        to,
        kinds: filter
            .state
            .and_then(|kind| kind.parse().ok())
            .map_or(Kinds::All, Kinds::Only),
        payments: filter.matches.map(|matches| matches.all),
        last_seq: store::ledger::last_seq(tx.db)?,
    })
}

/// The sum of all that the query lists, in each currency.
pub fn totals(tx: &Tx, query: &Query) -> Result<Vec<String>> {
    let selection = selection(tx, query)?;
    let mut totals = BTreeMap::<String, Decimal>::new();
    let mut add = |money: Money, sign: Decimal| {
        let total = totals.entry(money.currency).or_default();
        *total = total.saturating_add(money.amount * sign);
    };

    // Sales are too many to read one by one, so whole days come from the daily totals.
    let is_whole_days =
        selection.from % DAY == 0 && (selection.to == Millis::MAX || (selection.to + 1) % DAY == 0);
    let has_sales = matches!(selection.kinds, Kinds::All | Kinds::Only(LedgerKind::Sale));
    if !is_whole_days || !has_sales || selection.payments.is_some() {
        each_amount(tx, &selection, |money| add(money, Decimal::ONE))?;
    } else {
        for day in store::totals::daily(tx.db, selection.from / DAY)? {
            if day.day <= selection.to / DAY {
                add(day.net, Decimal::ONE);
            }
        }
        if selection.kinds != Kinds::All {
            each_amount(
                tx,
                &Selection {
                    kinds: Kinds::AllButSales,
                    ..selection
                },
                |money| add(money, Decimal::NEGATIVE_ONE),
            )?;
        }
    }
    Ok(totals
        .into_iter()
        .map(|(currency, amount)| Money { amount, currency }.to_string())
        .collect())
}

fn each_amount(tx: &Tx, selection: &Selection, mut visit: impl FnMut(Money)) -> Result<()> {
    let mut past = None;
    while let rows =
        store::ledger::select(tx.db, selection, Direction::OldestFirst, past, TOTALS_BATCH)?
        && !rows.is_empty()
    {
        past = rows.last().map(|row| row.seq);
        rows.iter().for_each(|row| visit(row.money.for_totals()));
    }
    Ok(())
}

/// Both ends are included.
#[derive(Clone, Copy)]
struct Period {
    from: Millis,
    to: Millis,
}

impl Period {
    /// Each end is a date, a time or left out.
    fn parse(from: &Option<String>, to: &Option<String>) -> Result<Self> {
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
            return Err(Error::invalid(
                "to",
                "is before the first day; swap the two dates",
            ));
        }
        Ok(period)
    }
}

/// Reads what a query lists in date order, as it stood at the start. It holds no connection between batches.
pub struct Export {
    selection: Selection,
    past: Option<i64>,
    has_begun: bool,
}

impl Export {
    pub fn start(tx: &Tx, query: &Query) -> Result<Self> {
        Ok(Self {
            selection: selection(tx, query)?,
            past: None,
            has_begun: false,
        })
    }

    /// Such as `ledger-2027-01-01-to-2027-03-31.csv`.
    pub fn file_name(&self, now: Millis) -> String {
        let Selection {
            from, to, kinds, ..
        } = self.selection;
        let kind = match kinds {
            Kinds::Only(kind) => format!("-{}", kind.into_str()),
            _ => String::new(),
        };
        let from = if from > 0 {
            format!("-{}", iso_date(from))
        } else {
            String::new()
        };
        format!(
            "ledger{kind}{from}-to-{}.csv",
            iso_date(if to == Millis::MAX { now } else { to })
        )
    }

    /// Empty at the end.
    pub fn next_entries(&mut self, tx: &Tx) -> Result<Vec<LedgerView>> {
        let rows = store::ledger::select(
            tx.db,
            &self.selection,
            Direction::OldestFirst,
            self.past,
            EXPORT_BATCH,
        )?;
        self.past = rows.last().map(|row| row.seq).or(self.past);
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
