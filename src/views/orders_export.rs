//! Orders as a CSV file that is safe to open in a spreadsheet.

use std::io;

use super::{
    lists::{self, Listing, Query},
    orders,
};
use crate::{
    context::{Result, Tx},
    domain::{
        buyer::{self, email_address},
        order::Order,
        text::spreadsheet_cell,
        time::iso,
    },
    store,
};

const ADDRESS: [&str; 6] = ["line1", "line2", "city", "state", "postal_code", "country"];
const HEADINGS: [&str; 18] = [
    "id",
    "state",
    "created_at",
    "paid_at",
    "valid_until",
    "amount",
    "currency",
    "items",
    "email",
    "name",
    "phone",
    "answers",
    "line1",
    "line2",
    "city",
    "region",
    "postal_code",
    "country",
];

/// Reads what a query lists, newest first. It holds no connection between pieces.
pub struct OrdersExport {
    query: Query,
    has_begun: bool,
    has_ended: bool,
}

impl OrdersExport {
    pub fn start(tx: &Tx, query: &Query) -> Result<Self> {
        let query = Query {
            limit: Some(500),
            cursor: None,
            ..query.clone()
        };
        // A bad filter must fail before any of the file has gone out.
        lists::filter_of(tx, Listing::Orders, &query)?;
        Ok(Self {
            query,
            has_begun: false,
            has_ended: false,
        })
    }

    /// Empty at the end.
    pub fn next_csv(&mut self, tx: &Tx) -> Result<Vec<u8>> {
        if self.has_ended {
            return Ok(Vec::new());
        }
        let mut csv = csv::Writer::from_writer(Vec::new());
        if !std::mem::replace(&mut self.has_begun, true) {
            csv.write_record(HEADINGS).map_err(io::Error::from)?;
        }
        let page = lists::page(tx, Listing::Orders, &self.query, store::orders::get, row)?;
        for row in page.items {
            csv.write_record(row).map_err(io::Error::from)?;
        }
        self.has_ended = page.next.is_none();
        self.query.cursor = page.next;
        Ok(csv.into_inner().map_err(|error| error.into_error())?)
    }
}

fn row(tx: &Tx, order: &Order) -> Result<Vec<String>> {
    let payments = store::payments::that_count(tx.db, order.seq)?;
    let buyer = buyer::details(order, &payments).unwrap_or_default();
    let answers: Vec<String> = buyer
        .answers
        .iter()
        .map(|(question, answer)| format!("{question}: {answer}"))
        .collect();
    let cells = [
        order.id.clone(),
        order.state.to_string(),
        iso(order.created_at),
        order.paid_at.map(iso).unwrap_or_default(),
        order
            .term
            .map(|term| iso(term.valid_until))
            .unwrap_or_default(),
        order.price.amount_text(),
        order.price.currency.clone(),
        if order.items.is_empty() {
            String::new()
        } else {
            orders::title(tx, order)
        },
        email_address(Some(order), buyer::contact(order, &payments))
            .unwrap_or_default()
            .to_owned(),
        buyer.name.unwrap_or_default(),
        buyer.phone.unwrap_or_default(),
        answers.join(", "),
    ];
    let address = ADDRESS.map(|part| buyer.address.get(part).cloned().unwrap_or_default());
    Ok(cells
        .iter()
        .chain(&address)
        .map(|cell| spreadsheet_cell(cell))
        .collect())
}
