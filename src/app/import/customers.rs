//! `customers import`: buyers from another platform, with the keys that they have. Nothing is sent or booked.

use std::hash::{BuildHasher, RandomState};

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    BATCH, Errors, decode,
    keys::check as check_key,
    refusal,
    table::{Column, Row, Table, check_not_rounded},
};
use crate::{
    app::{goods::keys, orders::unpaid_for},
    context::{App, Error, Result, Shop, Tx},
    domain::{
        catalogue::Product,
        entitlement::Entitlement,
        ids::{check_email, check_order_id},
        order::{Basis, Item, Order, OrderState},
        term::Term,
        text::{columns_not_read, count, fold, quoted},
        time::{Millis, parse_period},
    },
    store,
};

/// The other headings are those of Gumroad's sales export.
const COLUMNS: &[Column] = &[
    ("email", &["emailaddress", "purchaseemail"]),
    ("product", &["itemname"]),
    ("key", &["licencekey", "licensekey"]),
    ("validuntil", &["subscriptionenddate"]),
    ("id", &["orderid", "purchaseid"]),
    ("gifteeemail", &[]),
    ("refunded", &[]),
    ("fullyrefunded", &[]),
    ("disputed", &[]),
    ("disputewon", &[]),
    ("accessrevoked", &[]),
    ("licensekeyenabled", &[]),
    ("recurringcharge", &[]),
    ("recurrence", &[]),
];
/// Headings that may tell of lost access, in words that we cannot read.
const UNCLEAR: &[&str] = &[
    "status",
    "revoked",
    "disabled",
    "expires",
    "expiry",
    "expiresat",
];

#[derive(Default, Serialize, ToSchema)]
pub struct CustomersImported {
    pub added: usize,
    pub known: usize,
    /// Of those added: refunded, disputed or disabled, so that their keys are not valid.
    pub without_access: usize,
    /// Of those added: subscribers with no end date, whose access never ends here.
    pub open_ended: usize,
    /// Later charges of a subscription, which make no order.
    pub renewals: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored_columns: Vec<String>,
}

impl CustomersImported {
    fn count(&mut self, customer: &Customer, was_added: bool) {
        if !was_added {
            self.known += 1;
            return;
        }
        self.added += 1;
        self.without_access += usize::from(customer.is_revoked || customer.is_key_disabled);
        self.open_ended +=
            usize::from(customer.has_access_that_ends && customer.valid_until.is_none());
    }
}

impl std::fmt::Display for CustomersImported {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "Added {} ({} known already), and sent nothing.",
            count(self.added, "customer"),
            self.known
        )?;
        let remarks = [
            (
                self.without_access,
                "Refunded or disabled, and so not valid",
            ),
            (
                self.open_ended,
                "Subscribers with no end date, whose access never ends here",
            ),
            (self.renewals, "Renewals, which were left out"),
        ];
        for (number, remark) in remarks.into_iter().filter(|(number, _)| *number > 0) {
            write!(out, " {remark}: {number}.")?;
        }
        write!(out, "{}", columns_not_read(&self.ignored_columns))
    }
}

#[derive(Hash)]
struct Customer {
    id: String,
    email: String,
    product: String,
    key: Option<String>,
    valid_until: Option<Millis>,
    is_revoked: bool,
    is_key_disabled: bool,
    has_access_that_ends: bool,
}

enum Line {
    Customer(Customer),
    Renewal,
    Totals,
}

/// Checks the whole file, and then stores it in batches. `product` is that of every row.
pub fn import_customers(
    app: &App,
    file: &[u8],
    product: Option<&str>,
) -> Result<CustomersImported> {
    let text = decode(file)?;
    let table = Table::find(&text, COLUMNS, 1)?
        .ok_or_else(|| refusal(" It has no header row with an email column."))?;
    if let Some(column) = table
        .other_columns()
        .iter()
        .find(|column| UNCLEAR.contains(&column.plain.as_str()))
    {
        return Err(refusal(&format!(
            " Its column {} may say who has lost access. Turn it into `refunded` (yes or no) or \
             `valid_until`, or remove it.",
            quoted(&column.heading)
        )));
    }
    let reader = Reader {
        shop: &app.shop,
        table: &table,
        product,
    };
    let renewals = app.read(|tx| check_rows(tx, &reader))?;
    let mut imported = CustomersImported {
        renewals,
        ignored_columns: table.ignored_columns(),
        ..CustomersImported::default()
    };
    let rows = |has_key: bool| {
        let reader = &reader;
        table
            .rows_below()
            .filter_map(move |row| match reader.read(&row) {
                Ok(Line::Customer(customer)) if customer.key.is_some() == has_key => Some(customer),
                _ => None,
            })
    };
    // Those with a key come first, or one with none could draw that key from the pool.
    let mut customers = rows(true).chain(rows(false));
    while let batch = Vec::from_iter(customers.by_ref().take(BATCH))
        && !batch.is_empty()
    {
        imported = app.write_in_turn(move |tx| {
            for customer in &batch {
                imported.count(customer, add(tx, customer)?);
            }
            Ok(imported)
        })?;
    }
    Ok(imported)
}

/// Returns the number of renewals.
fn check_rows(tx: &Tx, reader: &Reader) -> Result<usize> {
    let (mut errors, mut renewals) = (Errors::default(), 0);
    // Hashes stand in for the rows, which would not fit in memory: an id or key, its line and the row's content.
    let (hasher, mut seen) = (RandomState::new(), Vec::new());
    for row in reader.table.rows_below() {
        match reader.read(&row) {
            Err(message) => errors.add(row.line, message),
            Ok(Line::Totals) => {}
            Ok(Line::Renewal) => renewals += 1,
            Ok(Line::Customer(customer)) => {
                if let Some(message) = conflict(tx, &customer)? {
                    errors.add(row.line, message);
                }
                let content = hasher.hash_one(&customer);
                seen.push((hasher.hash_one(("id", &customer.id)), row.line, content));
                seen.extend(
                    customer
                        .key
                        .map(|key| (hasher.hash_one(("key", &key)), row.line, content)),
                );
            }
        }
    }
    seen.sort_unstable();
    for pair in seen.windows(2) {
        if let [(name, earlier, content), (same_name, line, other)] = pair
            && name == same_name
            && content != other
        {
            errors.add(
                *line,
                format!("line {earlier} has the same id, key or customer, with other details"),
            );
        }
    }
    errors.finish()?;
    Ok(renewals)
}

fn conflict(tx: &Tx, customer: &Customer) -> Result<Option<&'static str>> {
    let order = store::orders::by_id(tx.db, &customer.id)?;
    let key = store::keys::get(tx.db, customer.key.as_deref().unwrap_or_default())?;
    Ok(match order {
        None => key
            .filter(|key| key.is_sold())
            .map(|_| "its key belongs to another order"),
        Some(order)
            if order.basis != Some(Basis::Import) || !order.has_product(&customer.product) =>
        {
            Some("its id is that of another order")
        }
        Some(order) => {
            let is_same = (order.state == OrderState::Revoked) == customer.is_revoked
                && order.term.map(|term| term.valid_until) == customer.valid_until
                && (customer.key.is_none()
                    || key.is_some_and(|key| {
                        let is_its_own = key.order_seq == Some(order.seq) || key.retired;
                        is_its_own && (key.disabled || !customer.is_key_disabled)
                    }));
            (!is_same).then_some(
                "it was imported before with other details; remove the row, and use \
                 `keys disable` if it has lost access",
            )
        }
    })
}

/// False if it was imported before.
fn add(tx: &Tx, customer: &Customer) -> Result<bool> {
    if store::orders::by_id(tx.db, &customer.id)?.is_some() {
        return Ok(false);
    }
    let product = tx
        .shop
        .config
        .catalogue
        .for_sale
        .get(&customer.product)
        .ok_or_else(|| Error::no_such("product", &customer.product))?;
    let items = vec![Item {
        product: product.id.clone(),
        quantity: 1,
    }];
    let order = Order {
        email: Some(customer.email.clone()),
        ..Order::new(&customer.id, false, product.no_charge(), items, tx.now)
    };
    let mut order = unpaid_for::insert(tx, order)?;
    order.pay_on(Basis::Import, tx.now);
    if customer.is_revoked {
        order.state = OrderState::Revoked;
    }
    store::orders::update(tx.db, &order, OrderState::Open)?;
    if let Some(end) = customer.valid_until {
        order.term = Some(Term::until(end));
        order.is_end_announced = end <= tx.now;
        store::orders::set_term(
            tx.db,
            &order,
            Some(end).filter(|end| *end > tx.now && !customer.is_revoked),
        )?;
    }
    let mut owned = Entitlement {
        term: order.term,
        revoked_at: customer.is_revoked.then_some(tx.now),
        ..Entitlement::grant(order.seq, product, 1, tx.now)
    };
    match &customer.key {
        Some(key) => {
            for spelling in [key, &key.to_uppercase(), &key.to_lowercase()] {
                store::keys::delete_from_pool(tx.db, spelling)?;
            }
            store::keys::add_imported(tx.db, &owned, key, customer.is_key_disabled)?;
            owned.keys_owed = 0;
        }
        None if customer.is_revoked => owned.keys_owed = 0,
        None => keys::hand_out(tx, product, &mut owned)?,
    }
    store::entitlements::save(tx.db, &owned)?;
    Ok(true)
}

struct Reader<'a> {
    shop: &'a Shop,
    table: &'a Table<'a>,
    product: Option<&'a str>,
}

impl Reader<'_> {
    fn read(&self, row: &Row) -> Result<Line, String> {
        self.table.check(row)?;
        let cell = |name| self.table.cell(row, name);
        let flag = |name| cell(name).map(|text| parse_flag(name, &text)).transpose();
        let is = |name| Ok::<_, String>(flag(name)? == Some(true));
        let Some(email) = cell("gifteeemail").or(cell("email")) else {
            let is_totals = row
                .cells()
                .iter()
                .any(|cell| cell.eq_ignore_ascii_case("totals"));
            return if is_totals {
                Ok(Line::Totals)
            } else {
                Err("email: is empty".to_owned())
            };
        };
        check_email(&email).map_err(|message| format!("email: {message}"))?;
        if is("recurringcharge")? {
            return Ok(Line::Renewal);
        }
        let product = self.find_product(self.product.map(str::to_owned).or(cell("product")))?;
        let key = cell("key");
        key.as_deref().map(check_key).transpose()?;
        let id = cell("id").unwrap_or_else(|| {
            self.shop.installation.order_id(
                "import",
                &[
                    &product.id,
                    &email.to_lowercase(),
                    key.as_deref().unwrap_or_default(),
                ],
            )
        });
        check_order_id(&id).map_err(|message| format!("id: {message}"))?;
        check_not_rounded(&id)?;
        // Where both columns are there, `refunded` also covers partial refunds.
        let is_refunded = flag("fullyrefunded")?.or(flag("refunded")?) == Some(true);
        Ok(Line::Customer(Customer {
            valid_until: cell("validuntil")
                .map(|text| parse_end(&text))
                .transpose()?,
            is_revoked: is_refunded
                || is("accessrevoked")?
                || (is("disputed")? && !is("disputewon")?),
            is_key_disabled: flag("licensekeyenabled")? == Some(false),
            has_access_that_ends: cell("recurrence").is_some() || product.term.is_some(),
            product: product.id.clone(),
            id,
            email,
            key,
        }))
    }

    /// By its id or, if that leaves no doubt, its name.
    fn find_product(&self, written: Option<String>) -> Result<&Product, String> {
        let written = written
            .ok_or("product: is empty; fill it in, or name one for every row with --product")?;
        let for_sale = &self.shop.config.catalogue.for_sale;
        let mut alike = for_sale.values().filter(|product| {
            [&product.id, &product.name]
                .iter()
                .any(|name| fold(name) == fold(&written))
        });
        match (for_sale.get(&written), alike.next(), alike.next()) {
            (Some(product), ..) | (None, Some(product), None) => Ok(product),
            _ => Err(format!(
                "product: {} is not the id or name of one of your products",
                quoted(&written)
            )),
        }
    }
}

fn parse_flag(column: &str, text: &str) -> Result<bool, String> {
    match text.to_lowercase().trim_end_matches(".0") {
        "1" | "true" | "yes" => Ok(true),
        "0" | "false" | "no" => Ok(false),
        _ => Err(format!("{column}: {} is neither yes nor no", quoted(text))),
    }
}

/// A day counts to its end.
fn parse_end(text: &str) -> Result<Millis, String> {
    let in_utc = format!("{}Z", text.trim_end_matches(" UTC"));
    let period = parse_period(text).or_else(|cause| parse_period(&in_utc).or(Err(cause)));
    period
        .map(|(_, end)| end)
        .map_err(|cause| format!("valid_until: {cause}"))
}
