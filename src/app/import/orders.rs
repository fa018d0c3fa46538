//! `orders import`.

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Errors,
    amount::plain_amount,
    decode, refusal,
    table::{Column, Table, check_not_rounded},
};
use crate::{
    app::orders::register::{NewItem, NewOrder, Registration, register, validate},
    context::{App, Error, Result},
    domain::{catalogue::Catalogue, text::quoted},
};

const COLUMNS: &[Column] = &[
    ("id", &["orderid"]),
    ("amount", &[]),
    ("currency", &[]),
    ("email", &["emailaddress"]),
    ("product", &[]),
    ("quantity", &["qty"]),
];

#[derive(Serialize, ToSchema)]
pub struct OrdersImported {
    pub added: usize,
    /// The very same order was there already.
    pub known: usize,
}

pub fn import_orders(app: &App, file: &[u8]) -> Result<OrdersImported> {
    let text = decode(file)?;
    let table = Table::find(&text, COLUMNS, 3)?
        .ok_or_else(|| refusal(" It has no header row with id, amount and currency."))?;
    let (mut errors, mut rows) = (Errors::default(), Vec::new());
    table.each_row(&mut errors, |line, cell| {
        read_row(&app.config().catalogue, cell).map(|registration| rows.push((line, registration)))
    });
    errors.finish()?;
    let rows = std::sync::Arc::new(rows);
    app.write(move |tx| {
        let (mut errors, mut imported) = (Errors::default(), OrdersImported { added: 0, known: 0 });
        for (line, registration) in rows.iter().cloned() {
            match register(tx, registration) {
                Ok(true) => imported.added += 1,
                Ok(false) => imported.known += 1,
                Err(Error::Conflict(message)) => {
                    errors.add(line, format!("{message}, here or on an earlier line"))
                }
                Err(error) => return Err(error),
            }
        }
        errors.finish().map(|()| imported)
    })
}

fn read_row(
    catalogue: &Catalogue,
    cell: &dyn Fn(&str) -> Option<String>,
) -> Result<Registration, String> {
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
