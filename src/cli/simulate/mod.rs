//! `simulate`.

mod handler;
mod rehearsal;
mod throwaway;

use anyhow::Result;

use super::{Context, parse_provider};
use crate::sandbox::{
    SECRET,
    scenario::{Delivery, Scenario},
};

const EXAMPLES: &str = "It never touches your database or a real provider.

Examples:
  paidonce simulate duplicate               show what your effects would send
  paidonce simulate refund --send-effects   really send, marked as a test
  paidonce simulate concurrent --provider stripe --url http://127.0.0.1:3000/webhook";

const ORDER: &str = "simulated-1";

/// Play what providers really do against your configuration, or a handler of your own
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Simulate {
    scenario: Scenario,
    /// btcpay or stripe; by default that of your first source
    #[arg(long, value_parser = parse_provider)]
    provider: Option<&'static str>,
    /// The source to play
    #[arg(long, conflicts_with_all = ["provider", "url"])]
    source: Option<String>,
    /// The product to buy; by default your first
    #[arg(long, conflicts_with = "url")]
    product: Option<String>,
    /// Really run the effects. Payloads carry "test": true, and subjects start with [TEST]
    #[arg(long, conflicts_with = "url")]
    send_effects: bool,
    /// The buyer's address; by default your [smtp] from
    #[arg(long, value_name = "EMAIL")]
    to: Option<String>,
    /// Send the webhooks to this handler instead of paidonce
    #[arg(long)]
    url: Option<String>,
    /// The signing secret that the handler at --url expects
    #[arg(long, requires = "url", default_value = SECRET)]
    secret: String,
    /// The port of the provider's stand-in API, for a handler that looks payments up
    #[arg(long, requires = "url", value_name = "PORT", default_value_t = 0)]
    api_port: u16,
}

fn list(deliveries: &[Delivery]) -> String {
    let line = |delivery: &Delivery| {
        let status = delivery
            .status
            .map_or_else(|| "no answer:".to_owned(), |status| status.to_string());
        format!("\n  {}\n    → {status} {}", delivery.what, delivery.answer)
    };
    if deliveries.is_empty() {
        "\n  (no webhook is sent)".to_owned()
    } else {
        deliveries.iter().map(line).collect()
    }
}

impl Simulate {
    pub fn run(self, context: &Context) -> Result<()> {
        match &self.url {
            Some(url) => handler::aim_at(&self, url, context),
            None => rehearsal::rehearse(&self, context),
        }
    }
}
