//! `orders import`.

use std::hash::{BuildHasher, RandomState};

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    BATCH, Errors,
    amount::plain_amount,
    decode, refusal,
    table::{Column, Row, Table, check_not_rounded},
};
use crate::{
    app::orders::register::{
        NewItem, NewOrder, Registration, check_same_as_stored, register, validate,
    },
    context::{App, Error, Result, Tx},
    domain::{catalogue::Catalogue, order::Order, text::quoted},
};

const COLUMNS: &[Column] = &[
    ("id", &["orderid"]),
    ("amount", &[]),
    ("currency", &[]),
    ("email", &["emailaddress"]),
    ("product", &[]),
    ("quantity", &["qty"]),
];

const MOST_ROWS: usize = 1_000_000;
/// Headings that tell of an order which is paid already. This import makes unpaid ones.
const OF_PAID_ORDERS: &[&str] = &[
    "key",
    "keys",
    "licencekey",
    "licensekey",
    "state",
    "status",
    "paid",
    "paidat",
    "refunded",
];

#[derive(Default, Serialize, ToSchema)]
pub struct OrdersImported {
    pub added: usize,
    /// The very same order was there already.
    pub known: usize,
    /// The headings of the columns that were not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored_columns: Vec<String>,
}

/// Checks the whole file, and then stores it in batches. If that is cut short, importing it again does the rest.
pub fn import_orders(app: &App, file: &[u8]) -> Result<OrdersImported> {
    let text = decode(file)?;
    let table = Table::find(&text, COLUMNS, 3)?
        .ok_or_else(|| refusal(" It has no header row with id, amount and currency."))?;
    if let Some(column) = table
        .other_columns()
        .iter()
        .find(|column| OF_PAID_ORDERS.contains(&column.plain.as_str()))
    {
        let heading = quoted(&column.heading);
        return Err(refusal(&format!(
            " Its column {heading} would be lost: this import makes orders that are still to be \
             paid. Remove the column if that is what you want. For paid ones, use \
             `paidonce customers import`."
        )));
    }
    app.read(|tx| check_rows(tx, &table))?;

    let mut imported = OrdersImported {
        ignored_columns: table.ignored_columns(),
        ..OrdersImported::default()
    };
    let mut orders = table
        .rows_below()
        .filter_map(|row| read_row(&app.config().catalogue, &table, &row).ok());
    while let batch = Vec::from_iter(orders.by_ref().take(BATCH))
        && !batch.is_empty()
    {
        let rows = batch.len();
        let added = app.write_in_turn(move |tx| {
            let mut added = 0;
            for registration in batch {
                added += usize::from(register(tx, registration)?);
            }
            Ok(added)
        })?;
        imported.added += added;
        imported.known += rows - added;
    }
    Ok(imported)
}

fn check_rows(tx: &Tx, table: &Table) -> Result<()> {
    let mut errors = Errors::default();
    // Hashes stand in for the rows, which would not fit in memory: each order's id, its line and its content.
    let mut seen = Vec::new();
    let hasher = RandomState::new();
    for row in table.rows_below() {
        if seen.len() + errors.total >= MOST_ROWS {
            return Err(refusal(" It has more than a million rows; split it."));
        }
        let registration = match read_row(&tx.shop.config.catalogue, table, &row) {
            Ok(registration) => registration,
            Err(message) => {
                errors.add(row.line, message);
                continue;
            }
        };
        match check_same_as_stored(tx, &registration) {
            Err(Error::Conflict(message)) => errors.add(row.line, message),
            checked => checked?,
        }
        let Order {
            id,
            price,
            email,
            items,
            ..
        } = registration.order();
        seen.push((
            hasher.hash_one(id),
            row.line,
            hasher.hash_one((price, email, items)),
        ));
    }

    seen.sort_unstable();
    for pair in seen.windows(2) {
        if let [(id, earlier, content), (same_id, line, other_content)] = pair
            && id == same_id
            && content != other_content
        {
            errors.add(
                *line,
                format!(
                    "its id is on line {earlier} too, with a different amount, email or product"
                ),
            );
        }
    }
    errors.finish()
}

fn read_row(catalogue: &Catalogue, table: &Table, row: &Row) -> Result<Registration, String> {
    table.check(row)?;
    let cell = |name| table.cell(row, name);
    let required = |name| cell(name).ok_or_else(|| format!("{name}: is empty"));
    let (id, amount, currency) = (required("id")?, required("amount")?, required("currency")?);
    check_not_rounded(&id)?;
    let whole = |text: String| {
        let digits = text
            .split_once(['.', ','])
            .filter(|(_, zeros)| ["0", "00"].contains(zeros))
            .map_or(&*text, |(digits, _)| digits);
        digits
            .parse()
            .map_err(|_| format!("quantity: {} is not a whole number", quoted(&text)))
    };
    let quantity = cell("quantity").map(whole).transpose()?;
    let items = match cell("product") {
        None if quantity.is_some_and(|quantity| quantity != 1) => {
            return Err("quantity: is given without a product".to_owned());
        }
        None => Vec::new(),
        Some(product) => vec![NewItem {
            product: spelt_as_configured(catalogue, product),
            quantity,
        }],
    };
    let amount =
        plain_amount(&amount, &currency).map_err(|message| format!("amount: {message}"))?;
    let order = NewOrder {
        amount,
        currency,
        email: cell("email"),
        items,
        ..NewOrder::default()
    };
    validate(&id, order, catalogue).map_err(|error| match error {
        Error::Invalid { field, message } if field == "items" => format!("product: {message}"),
        error => error.to_string(),
    })
}

/// Letter case may differ, if that leaves no doubt.
fn spelt_as_configured(catalogue: &Catalogue, written: String) -> String {
    let mut alike = catalogue
        .for_sale
        .values()
        .filter(|product| product.id.eq_ignore_ascii_case(&written));
    match (alike.next(), alike.next()) {
        (Some(only), None) => only.id.clone(),
        _ => written,
    }
}
