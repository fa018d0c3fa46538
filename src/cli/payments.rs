//! `payments …`.

use anyhow::Result;

use super::{
    Context, ListArgs,
    output::{fields, section, story},
};
use crate::domain::money::parse_amount;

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
    },
    /// Take a held payment off your list, delivering nothing
    Dismiss { id: String },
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
        let (service, out) = (context.open()?, &context.out);
        match self {
            Self::List(list) => out.page(
                &service.payments(&list.query())?,
                &["id", "source", "state", "amount", "currency", "order", "review", "created_at"],
            ),
            Self::Show { id } => {
                let (payment, timeline) = (service.payment(&id)?, service.payment_timeline(&id)?);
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
                    ) + &story(&timeline)
                })
            }
            Self::Accept { id, order } => out.either(&service.accept_payment(&id, order)?, |payment| {
                format!("Accepted: order {} is paid.", payment.order.as_deref().unwrap_or_default())
            }),
            Self::Dismiss { id } => {
                out.either(&service.dismiss_payment(&id)?, |_| format!("Payment {id} is dismissed."))
            }
            Self::Refund { id, amount, key } => {
                let asked = amount
                    .as_deref()
                    .and_then(|amount| parse_amount(amount).ok())
                    .map_or_else(|| "all".to_owned(), |amount| amount.to_string());
                let (is_new, intent) =
                    service.refund_payment(&id, &key.unwrap_or(format!("cli-{asked}")), amount.as_deref())?;
                out.either(&intent, |intent| match is_new {
                    true => format!("The server asks the provider for the refund, as intent {}. Follow it with `paidonce payments show {id}`.", intent.id),
                    false => format!("You asked for this refund before: intent {} is {}. For a further one, add --key and any new word.", intent.id, intent.state),
                })
            }
        }
    }
}
