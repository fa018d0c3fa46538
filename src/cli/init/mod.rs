//! `init`: a configuration from flags, from answers on a terminal or, failing both, the starter file.

mod questions;

use std::{
    io::{IsTerminal, Write},
    path::Path,
};

use anyhow::{Context as _, Result, bail, ensure};
use toml::Value;

use super::{Context, connect::Connect, doctor::describe, output::print};
use crate::{
    config::{Config, Secret, starter},
    domain::states::ProviderKind,
    service::{Severity, examine_key},
};

const EXAMPLES: &str = "On a terminal it asks; elsewhere, with no flags, it writes a commented starter file.
It replaces only a starter file that nobody has edited.

Examples:
  paidonce init
  PAIDONCE_API_KEY=… paidonce init --provider btcpay --url https://btcpay.example.com --store-id STORE \\
      --product app --price '49.00 USD' --keys --smtp-url smtps://me:pw@mail.example.com --from shop@example.com";

const SOURCE: &str = "shop";

/// Write a configuration, checking each answer with the provider
#[derive(Default, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Init {
    /// btcpay or stripe
    #[arg(long)]
    provider: Option<ProviderKind>,
    /// BTCPay's address
    #[arg(long, requires = "provider")]
    url: Option<String>,
    #[arg(long, requires = "provider")]
    store_id: Option<String>,
    /// The provider's API key. The variable keeps it out of the process list
    #[arg(long, env = "PAIDONCE_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// The signing secret of a webhook that you made yourself
    #[arg(long, requires = "provider")]
    secret: Option<String>,
    /// A SOCKS proxy, for an onion address
    #[arg(long, requires = "provider")]
    proxy: Option<String>,
    /// A private CA's certificate
    #[arg(long, requires = "provider", value_name = "FILE")]
    ca_file: Option<String>,
    /// Where providers and buyers reach paidonce
    #[arg(long, requires = "provider", value_name = "URL")]
    public_url: Option<String>,
    /// A first product: its item id at BTCPay's Point of Sale, or any short name for Stripe
    #[arg(long, requires_all = ["provider", "price"], value_name = "ID")]
    product: Option<String>,
    /// Its name for buyers
    #[arg(long, requires = "product")]
    name: Option<String>,
    /// Such as '25.00 USD'
    #[arg(long, requires = "product")]
    price: Option<String>,
    /// Its Payment Link's id
    #[arg(long, requires = "product", value_name = "PLINK")]
    stripe_link: Option<String>,
    /// Give each buyer a generated licence key
    #[arg(long, requires = "product")]
    keys: bool,
    /// A file that buyers download
    #[arg(long, requires = "product")]
    file: Option<String>,
    /// A mail server, for receipts to buyers and alerts to you
    #[arg(long, value_name = "URL", env = "PAIDONCE_SMTP_URL", hide_env_values = true)]
    smtp_url: Option<String>,
    /// Your address: receipts come from it, and alerts go to it
    #[arg(long, requires_all = ["provider", "smtp_url"], value_name = "EMAIL")]
    from: Option<String>,
    /// Also create the provider's webhook
    #[arg(long, requires = "provider")]
    connect: bool,
}

/// With mode 0600, and all at once.
pub fn write(path: &Path, text: &str) -> Result<()> {
    let written = std::path::absolute(path).and_then(|path| {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(text.as_bytes())?;
        file.persist(&path)?.sync_all()
    });
    written.with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_starter(path: &Path) -> Result<()> {
    write(path, &starter::text(Secret::random().expose()))
}

/// A table with those of its keys that have a value.
fn table(name: &str, keys: &[(&str, Option<Value>)]) -> String {
    let lines: String = keys.iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value.as_ref()?))).collect();
    if name.is_empty() { lines } else { format!("\n[{name}]\n{lines}") }
}

impl Init {
    pub fn run(mut self, context: &Context) -> Result<()> {
        let path = &context.config;
        let token = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Secret::random().expose().to_owned(),
            text => match text.as_deref().ok().and_then(starter::token_if_unedited) {
                Some(token) => token.to_owned(),
                None => bail!(
                    "{} exists and is not an unedited starter file; edit it, or name another with --config",
                    path.display()
                ),
            },
        };
        if self.provider.is_some() {
            ensure!(
                self.smtp_url.is_none() || self.from.is_some(),
                "a mail server is given, so add --from and your address"
            );
            self.check(path, &token, true)?;
        } else if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
            self.ask(path, &token)?;
        } else {
            write(path, &starter::text(&token))?;
            return print(&format!(
                "Wrote a starter configuration to {}. Next: add a source to it, then run `paidonce serve`.",
                path.display()
            ));
        }
        write(path, &self.text(&token))?;
        // Opening the database fixes the source's start: payments from now on count.
        context.open()?;
        print(&format!("Wrote {}.", path.display()))?;
        if self.connect {
            Connect { source: SOURCE.to_owned() }.run(context)?;
        }
        let polling = format!(" It works by polling until you set public_url and run `paidonce connect {SOURCE}`.");
        print(&format!("Next: `paidonce serve`.{}", if self.connect || self.secret.is_some() { "" } else { &polling }))
    }

    fn text(&self, token: &str) -> String {
        let text = |value: &Option<String>| value.clone().map(Value::from);
        let fixed = |value: &str| Some(Value::from(value));
        let mut file =
            "# Paths are relative to this file. Restart after a change; `paidonce doctor` checks it.\n".to_owned();
        let ports = [("listen", fixed("127.0.0.1:8787")), ("admin_listen", fixed("127.0.0.1:8788"))];
        file += &table(
            "",
            &[&ports[..], &[("admin_token", fixed(token)), ("public_url", text(&self.public_url))]].concat(),
        );
        let is_test_key = self.api_key.as_ref().is_some_and(|key| key.get(2..8) == Some("_test_"));
        let source = [
            ("provider", self.provider.and_then(|provider| fixed(provider.as_str()))),
            ("url", text(&self.url)),
            ("store_id", text(&self.store_id)),
            ("api_key", text(&self.api_key)),
            ("secret", text(&self.secret)),
            ("proxy", text(&self.proxy)),
            ("ca_file", text(&self.ca_file)),
            ("live", is_test_key.then_some(false.into())),
        ];
        file += &table(&format!("sources.{SOURCE}"), &source);
        if let Some(id) = &self.product {
            // BTCPay's item ids can hold what ours cannot.
            let own_id = id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
            let product = [
                ("name", text(&self.name).or(fixed(id))),
                ("price", text(&self.price)),
                ("btcpay_item", fixed(id).filter(|_| own_id != *id)),
                ("stripe_link", text(&self.stripe_link)),
                ("keys", fixed("generate").filter(|_| self.keys)),
                ("file", text(&self.file)),
            ];
            file += &table(&format!("products.{own_id}"), &product);
        }
        if self.smtp_url.is_some() {
            let alerts = Some(vec!["payment.needs_review", "intent.failed", "attention"].into());
            file += &table("smtp", &[("url", text(&self.smtp_url)), ("from", text(&self.from))]);
            file += &table("effects.receipt", &[("on", fixed("order.paid")), ("type", fixed("email"))]);
            file += &table("effects.alerts", &[("on", alerts), ("type", fixed("email")), ("to", text(&self.from))]);
        }
        file
    }

    /// Checks the answers so far as a configuration and, with `asks_provider`, against the provider.
    fn check(&self, path: &Path, token: &str, asks_provider: bool) -> Result<()> {
        let config = Config::parse(path, &self.text(token)).map_err(|error| anyhow::anyhow!("{}", error.cause()))?;
        let needs_link = self.provider == Some(ProviderKind::Stripe) && self.product.is_some();
        ensure!(
            !needs_link || self.stripe_link.is_some(),
            "a product sold through Stripe needs its Payment Link's id (--stripe-link)"
        );
        let findings = if asks_provider { examine_key(&config, SOURCE) } else { Vec::new() };
        findings.iter().try_for_each(|finding| print(&describe(finding)))?;
        ensure!(
            findings.iter().all(|finding| finding.severity != Severity::Fault),
            "the provider did not accept those details, so nothing was written"
        );
        Ok(())
    }
}
