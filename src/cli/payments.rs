//! `payments …`.

use anyhow::Result;

use super::{
    Context, ListArgs,
    output::{fields, section, timeline_section},
};
use crate::{
    app::{
        bulk::{self, PaymentFilter},
        payments::{refunds, review},
        restore, retention,
    },
    domain::{money::parse_amount, text::count},
    views::{self, words},
};

const EXAMPLES: &str = "Examples:
  paidonce payments list --state review
  paidonce payments accept pi_3Nx --order 1001
  paidonce payments refund pi_3Nx --amount 10.00";

/// Review and refund payments
#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub enum Payments {
    /// List payments, newest first; --state review shows the held ones
    List(ListArgs),
    /// Show a payment and its story
    Show { id: String },
    /// Let a held payment pay an order, which is then delivered
    Accept {
        id: String,
        /// By default, the order that the payment matches
        #[arg(long)]
        order: Option<String>,
        /// Make an order of this product for it
        #[arg(long, conflicts_with = "order")]
        product: Option<String>,
        /// How many of that product
        #[arg(long, requires = "product")]
        quantity: Option<i64>,
    },
    /// After a restore: count a held payment as delivered already, so that its link and generated keys work
    Delivered {
        id: String,
        /// What was bought, if its order was lost too
        #[arg(long)]
        product: Option<String>,
        /// How many of that product
        #[arg(long, requires = "product")]
        quantity: Option<i64>,
    },
    /// Erase the payer's personal data for good
    Forget { id: String },
    /// Take a held payment off your list, delivering nothing
    Dismiss {
        #[arg(required_unless_present = "review")]
        id: Option<String>,
        /// Every payment that is held for this reason, such as unmatched
        #[arg(long, value_name = "REASON", conflicts_with = "id")]
        review: Option<String>,
    },
    /// Ask the provider for a refund. The same command twice makes one refund
    Refund {
        id: String,
        /// By default, all that remains
        #[arg(long)]
        amount: Option<String>,
        /// Any new word makes this a further refund of the same amount
        #[arg(long, alias = "idempotency-key")]
        key: Option<String>,
    },
}

impl Payments {
    pub fn run(self, context: &Context) -> Result<()> {
        let (app, out) = (context.open()?, &context.out);
        match self {
            Self::List(list) => out.page(
                &app.read(|tx| views::payments::list(tx, &list.query()))?,
                &[
                    "id",
                    "source",
                    "state",
                    "amount",
                    "currency",
                    "order",
                    "review",
                    "created_at",
                ],
            ),
            Self::Show { id } => {
                let (payment, timeline) = (
                    app.read(|tx| views::payments::get(tx, &id))?,
                    app.read(|tx| views::timeline::of_payment(tx, &id))?,
                );
                out.either(&payment, |payment| {
                    fields(
                        payment,
                        &[
                            "id",
                            "source",
                            "state",
                            "amount",
                            "currency",
                            "refunded",
                            "refundable",
                            "order",
                            "review",
                            "note",
                            "email",
                            "buyer",
                            "disputes",
                        ],
                    ) + &section(
                        "Refunds (a claim URL is for the buyer alone)",
                        &payment.refunds,
                        &["amount", "paid", "currency", "failed", "claim_url"],
                    ) + &timeline_section(&timeline)
                })
            }
            Self::Accept {
                id,
                order,
                product,
                quantity,
            } => {
                let (payment, news) = app.write(move |tx| {
                    let payment = review::accept_as_told(
                        tx,
                        &id,
                        order.as_deref(),
                        review::Goods { product, quantity },
                    )?;
                    Ok((
                        views::payments::view(tx, &payment)?,
                        words::acceptance(tx, &payment)?,
                    ))
                })?;
                out.either(&payment, |_| news)
            }
            Self::Delivered {
                id,
                product,
                quantity,
            } => {
                let (news, payment) = app.write(move |tx| {
                    Ok((
                        words::counted_as_delivered(restore::count_payment_as_delivered(
                            tx,
                            &id,
                            review::Goods { product, quantity },
                        )?),
                        views::payments::get(tx, &id)?,
                    ))
                })?;
                out.either(&payment, |_| news)
            }
            Self::Forget { id } => {
                retention::forget_payer(&app, &id)?;
                out.either(&app.read(|tx| views::payments::get(tx, &id))?, |_| {
                    "The payer's details are erased. Backups and the provider still hold them."
                        .to_owned()
                })
            }
            Self::Dismiss { id: None, review } => {
                let filter = PaymentFilter {
                    review: review.unwrap_or_default(),
                    ..PaymentFilter::default()
                };
                out.either(&bulk::dismiss_payments(&app, filter)?, |result| {
                    format!("Dismissed {}.", count(result.changed, "payment"))
                })
            }
            Self::Dismiss { id: Some(id), .. } => {
                let (payment, news) = app.write(move |tx| {
                    let payment = review::dismiss(tx, &id)?;
                    Ok((
                        views::payments::view(tx, &payment)?,
                        words::dismissal(tx, &payment)?,
                    ))
                })?;
                out.either(&payment, |_| news)
            }
            Self::Refund { id, amount, key } => {
                let key = key.unwrap_or_else(|| default_key(amount.as_deref()));
                let requested =
                    app.write(move |tx| refunds::request(tx, &id, &key, amount.as_deref()))?;
                let news = app.read(|tx| words::intent_outcome(tx, &requested.intent))?;
                out.either(&app.read(|tx| views::intents::view(tx, &requested.intent))?, |intent| {
if requested.is_new { format!("{news} Follow it with `paidonce payments show {}`.", intent.payment.as_deref().unwrap_or_default()) }
else { format!("You asked for this refund before. {news} For a further one, add --key and any new word.") }
})
            }
        }
    }
}

/// The same command twice has the same key, and so makes one refund.
fn default_key(amount: Option<&str>) -> String {
    match amount.map(parse_amount) {
        Some(Ok(amount)) => format!("cli-{amount}"),
        _ => "cli-all".to_owned(),
    }
}
