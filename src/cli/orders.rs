//! `orders …`.

use std::{io::Write, path::PathBuf};

use anyhow::{Context as _, Result};

use super::{
    Context, ListArgs,
    output::{fields, section, timeline_section, while_showing},
    read_import,
};
use crate::{
    app::{
        goods::downloads,
        import::import_orders,
        orders::{
            cancel,
            register::{NewItem, NewOrder, register, validate},
            resend::{Resend, resend},
            unpaid_for::{self, Gift},
        },
        retention,
    },
    domain::{
        order::Basis,
        text::{columns_not_read, count},
    },
    settings::Secret,
    views::{
        self,
        lists::{Page, Query},
        orders_export::OrdersExport,
    },
};

const EXAMPLES: &str = "Examples:
  paidonce orders add 1001 19.00 USD --email zoe@example.com --item guide:2
  paidonce orders import orders.csv
  paidonce orders list --state held
  paidonce orders show 1001
  paidonce orders resend 1001 --to zoe@example.org";

/// Register, find and resend orders
#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub enum Orders {
    /// Register an order
    Add {
        id: String,
        /// In major units, such as 19.00
        #[arg(required_unless_present = "amount_flag")]
        amount: Option<String>,
        #[arg(required_unless_present = "currency_flag")]
        currency: Option<String>,
        /// The same, by name
        #[arg(long = "amount", value_name = "AMOUNT", conflicts_with = "amount")]
        amount_flag: Option<String>,
        #[arg(
            long = "currency",
            value_name = "CURRENCY",
            conflicts_with = "currency"
        )]
        currency_flag: Option<String>,
        #[arg(long)]
        email: Option<String>,
        /// A product in it; repeat for more
        #[arg(long = "item", alias = "product", value_name = "PRODUCT[:QUANTITY]", value_parser = parse_item)]
        items: Vec<NewItem>,
        /// An invoice, PaymentIntent or Checkout Session that you made for it; repeat for more
        #[arg(long = "payment", value_name = "ID")]
        payments: Vec<String>,
        /// If it is still unpaid then, it is cancelled
        #[arg(long, value_name = "TIME")]
        expires_at: Option<String>,
        /// A JSON object that effects get back
        #[arg(long, value_name = "JSON")]
        metadata: Option<String>,
    },
    /// Register all the orders of a CSV file, or none
    ///
    /// Its columns are id, amount and currency, and optionally email, product and quantity. It is safe to repeat.
    Import { file: PathBuf },
    /// Give a product away. The same command twice gives it once
    Give {
        product: String,
        #[arg(long)]
        email: String,
        /// The order's id; a new one makes this a further gift
        #[arg(long)]
        id: Option<String>,
    },
    /// Deliver an order that was paid by cash or transfer
    MarkPaid { id: String },
    /// Cancel an unpaid order
    Cancel { id: String },
    /// Write orders as CSV, with their items and addresses
    Export {
        /// Only those in this state
        #[arg(long)]
        state: Option<String>,
        /// A new file to write; by default, standard output
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// List orders, newest first
    List(ListArgs),
    /// Show an order and its whole story
    Show { id: String },
    /// Send a paid order again, with the same licence keys
    Resend {
        id: String,
        /// Another address for the emails to the buyer
        #[arg(long, value_name = "EMAIL")]
        to: Option<String>,
        /// By default the emails to the buyer or, failing any, every order.paid effect
        #[arg(long)]
        effect: Option<String>,
        /// Names this resend, so that a script can repeat the command safely
        #[arg(long)]
        key: Option<String>,
    },
    /// Give an order's downloads their full count and time again
    Renew { id: String },
    /// Erase the buyer's personal data for good; ids, keys and the ledger stay
    Forget { id: String },
}

fn parse_item(text: &str) -> Result<NewItem, String> {
    let (product, quantity) = text
        .split_once(':')
        .map_or((text, None), |(product, quantity)| {
            (product, Some(quantity.parse()))
        });
    Ok(NewItem {
        product: product.to_owned(),
        quantity: quantity
            .transpose()
            .map_err(|_| "the quantity must be a whole number")?,
    })
}

impl Orders {
    pub fn run(self, context: &Context) -> Result<()> {
        let (app, out) = (context.open()?, &context.out);
        match self {
            Self::Add {
                id,
                amount,
                currency,
                amount_flag,
                currency_flag,
                email,
                items,
                payments,
                expires_at,
                metadata,
            } => {
                let metadata = metadata
                    .map(serde_json::value::RawValue::from_string)
                    .transpose()
                    .context("metadata: is not JSON")?;
                let (amount, currency) = (
                    amount.or(amount_flag).unwrap_or_default(),
                    currency.or(currency_flag).unwrap_or_default(),
                );
                let order = NewOrder {
                    amount,
                    currency,
                    email,
                    items,
                    payments,
                    expires_at,
                    metadata,
                };
                let registration = validate(&id, order, &app.config().catalogue)?;
                let is_new = app.write(|tx| register(tx, registration))?;
                let order = app.read(|tx| views::orders::get(tx, &id))?;
                let news = if is_new {
                    "is registered"
                } else {
                    "was registered already"
                };
                out.either(&order, |order| {
                    format!(
                        "Order {} {news}, and is {}. The buyer's page:\n{}",
                        order.id, order.state, order.page_url
                    )
                })
            }
            Self::Import { file } => {
                let file = read_import(&file)?;
                let imported = while_showing("Importing orders", || import_orders(&app, &file))?;
                out.either(&imported, |imported| {
                    format!(
                        "Added {} ({} known already).{}",
                        count(imported.added, "order"),
                        imported.known,
                        columns_not_read(&imported.ignored_columns)
                    )
                })
            }
            Self::Give { product, email, id } => {
                let given = app.write(move |tx| {
                    unpaid_for::give(tx, &Gift { product, email, id }, Basis::Gift)
                })?;
                out.either(
                    &app.read(|tx| views::orders::view(tx, &given.0))?,
                    |order| {
                        format!(
                            "{} Its page:\n{}",
                            views::words::gift(&given),
                            order.page_url
                        )
                    },
                )
            }
            Self::MarkPaid { id } => {
                let (order, news) = app.write(move |tx| {
                    let order = unpaid_for::mark_paid(tx, &id)?;
                    Ok((
                        views::orders::view(tx, &order)?,
                        views::words::marked_paid(tx, &order)?,
                    ))
                })?;
                out.either(&order, |_| news.clone())
            }
            Self::Cancel { id } => {
                let order =
                    app.write(move |tx| views::orders::view(tx, &cancel::cancel(tx, &id)?))?;
                out.either(&order, |order| format!("Order {} is cancelled.", order.id))
            }
            Self::Export { state, output } => {
                let mut export = app.read(|tx| {
                    OrdersExport::start(
                        tx,
                        &Query {
                            state,
                            ..Query::default()
                        },
                    )
                })?;
                let mut file = super::output::create(output.as_deref())?;
                while let csv = app.read(|tx| export.next_csv(tx))?
                    && !csv.is_empty()
                {
                    file.write_all(&csv)?;
                }
                Ok(file.flush()?)
            }
            Self::List(list) => out.page(
                &app.read(|tx| views::orders::list(tx, &list.query()))?,
                &["id", "state", "amount", "currency", "email", "created_at"],
            ),
            Self::Show { id } => {
                let (order, timeline) = (
                    app.read(|tx| views::orders::get(tx, &id))?,
                    app.read(|tx| views::timeline::of_order(tx, &id))?,
                );
                out.either(&order, |order| {
                    fields(
                        order,
                        &[
                            "id",
                            "state",
                            "access",
                            "valid_until",
                            "subscription",
                            "amount",
                            "currency",
                            "email",
                            "buyer",
                            "items",
                            "metadata",
                            "page_url",
                        ],
                    ) + &section("Keys", &order.keys, &["product", "key", "revoked"])
                        + &section(
                            "Payments",
                            &order.payments,
                            &[
                                "id", "source", "state", "amount", "currency", "refunded", "review",
                            ],
                        )
                        + &section(
                            "Intents",
                            order.intents.as_deref().unwrap_or_default(),
                            &["id", "effect", "state", "attempts", "next_action"],
                        )
                        + &timeline_section(&timeline)
                })
            }
            Self::Resend {
                id,
                to,
                effect,
                key,
            } => {
                let key = key.unwrap_or_else(|| Secret::random().expose().to_owned());
                let (order_id, request) = (id.clone(), Resend { effect, to });
                let (intents, warning) = app.write(move |tx| {
                    let resent = resend(tx, &order_id, &key, &request)?;
                    Ok((
                        Page::whole(views::intents::views(tx, &resent.intents)?),
                        resent.warning,
                    ))
                })?;
                let warning = warning
                    .map(|warning| format!(" {warning}"))
                    .unwrap_or_default();
                out.either(&intents, |intents| {
                    format!(
                        "The server sends order {id} again.{warning}{}",
                        section("Intents", &intents.items, &["id", "effect", "state"])
                    )
                })
            }
            Self::Renew { id } => {
                let order =
                    app.write(move |tx| views::orders::view(tx, &downloads::renew(tx, &id)?))?;
                out.either(&order, |order| {
                    format!("The downloads are open again at {}", order.page_url)
                })
            }
            Self::Forget { id } => {
                retention::forget_order(&app, &id)?;
                out.either(&app.read(|tx| views::orders::get(tx, &id))?, |_| {
                    "The buyer's details are erased. Backups and the provider still hold them."
                        .to_owned()
                })
            }
        }
    }
}
