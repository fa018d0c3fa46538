//! `init`: a configuration from flags, from answers on a terminal or, failing both, the starter file.

mod answers;
mod questions;

use std::{
    io::{IsTerminal, Write},
    path::Path,
};

use anyhow::{Context as _, Result, bail, ensure};

use self::answers::{Answers, table};
use super::{Context, connect::Connect, doctor::describe, output::print, parse_provider};
use crate::{
    app::doctor::{Severity, examine_key},
    config::{Config, check_readable, starter},
    providers::Registry,
    settings::Secret,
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
    #[arg(long, value_parser = parse_provider)]
    provider: Option<&'static str>,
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
    /// Your shop's name, for buyers' pages and receipts
    #[arg(long, requires = "provider", value_name = "NAME")]
    shop_name: Option<String>,
    /// Where buyers write with questions; by default --from
    #[arg(long, requires = "provider", value_name = "EMAIL")]
    support_email: Option<String>,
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
    /// Give it a buy page, to link to from any site
    #[arg(long, requires = "product")]
    buy: bool,
    /// A file that buyers download
    #[arg(long, requires = "product")]
    file: Option<String>,
    /// A mail server, for receipts to buyers and alerts to you
    #[arg(
        long,
        value_name = "URL",
        env = "PAIDONCE_SMTP_URL",
        hide_env_values = true
    )]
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
    write(path, &starter::text(&new_basics()?))
}

/// The container image sets the variable, as nothing reaches a container's loopback.
fn new_basics() -> Result<String> {
    let host = match std::env::var("PAIDONCE_LISTEN_HOST") {
        Ok(host) => host
            .parse()
            .context("PAIDONCE_LISTEN_HOST must be an address such as 0.0.0.0")?,
        Err(_) => std::net::Ipv4Addr::LOCALHOST.into(),
    };
    Ok(starter::basics(host, Secret::random().expose()))
}

impl Init {
    pub fn run(self, context: &Context) -> Result<()> {
        let path = &context.config;
        let basics = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => new_basics()?,
            text => match starter::basics_if_unedited(
                &text.with_context(|| format!("cannot read {}", path.display()))?,
            ) {
                Some(basics) => basics.to_owned(),
                None => bail!(
                    "{} exists and is not an unedited starter file; \
                     edit it, or name another with --config",
                    path.display()
                ),
            },
        };
        let mut answers = self.answers();
        let mut connects = self.connect;
        if self.provider.is_some() {
            ensure!(
                self.smtp_url.is_none() || self.from.is_some(),
                "a mail server is given, so add --from and your address"
            );
            check(&answers, path, &basics, true)?;
        } else if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
            connects = questions::ask(&mut answers, path, &basics)?;
        } else {
            write(path, &starter::text(&basics))?;
            return print(&format!(
                "Wrote a starter configuration to {}. Next: add a source to it, then run \
                 `paidonce serve`.",
                path.display()
            ));
        }
        write(path, &answers.to_toml(&basics)?)?;
        // Opening the database fixes the source's start: payments from now on count.
        let app = context.open()?;
        print(&format!("Wrote {}.", path.display()))?;
        for url in app
            .config()
            .catalogue
            .for_sale
            .values()
            .filter_map(|product| app.config().buy_url(product))
        {
            print(&format!(
                "Its buy page is {url}. To buy from it with pretend money, run `paidonce try`."
            ))?;
        }
        drop(app);
        if connects {
            Connect {
                source: SOURCE.to_owned(),
            }
            .run(context)?;
        }
        let polling = format!(
            " It works by polling until you set public_url and run `paidonce connect {SOURCE}`."
        );
        print(&format!(
            "Next: run `paidonce serve` or, if it is running, reload the configuration from its \
             dashboard.{}",
            if connects || answers.source.contains_key("secret") {
                ""
            } else {
                &polling
            }
        ))
    }

    fn answers(&self) -> Answers {
        Answers {
            provider: self
                .provider
                .and_then(|name| Registry::default().find(name).ok()),
            top: table([
                ("public_url", self.public_url.clone()),
                ("shop_name", self.shop_name.clone()),
                ("support_email", self.support_email.clone()),
            ]),
            source: table([
                ("url", self.url.clone()),
                ("store_id", self.store_id.clone()),
                ("api_key", self.api_key.clone()),
                ("secret", self.secret.clone()),
                ("proxy", self.proxy.clone()),
                ("ca_file", self.ca_file.clone()),
            ]),
            product_id: self.product.clone(),
            product: table([
                ("name", self.name.clone()),
                ("price", self.price.clone()),
                ("stripe_link", self.stripe_link.clone()),
                (
                    "keys",
                    if self.keys {
                        Some("generate".to_owned())
                    } else {
                        None
                    },
                ),
                ("file", self.file.clone()),
                ("buy", self.buy.then(|| SOURCE.to_owned())),
            ]),
            smtp: table([("url", self.smtp_url.clone()), ("from", self.from.clone())]),
        }
    }
}

/// Checks the answers so far as a configuration and, with `asks_provider`, against the provider.
fn check(answers: &Answers, path: &Path, basics: &str, asks_provider: bool) -> Result<()> {
    let config = Config::parse(path, &answers.to_toml(basics)?, &Registry::default());
    let config = config.map_err(|error| anyhow::anyhow!("{}", error.cause()))?;
    for file in config
        .catalogue
        .for_sale
        .values()
        .flat_map(|product| product.files())
    {
        check_readable(file).map_err(|cause| anyhow::anyhow!("file: {cause}"))?;
    }
    if !asks_provider {
        return Ok(());
    }
    let findings = examine_key(&config.sources[SOURCE], &config);
    for finding in &findings {
        print(&describe(finding))?;
    }
    ensure!(
        findings
            .iter()
            .all(|finding| finding.severity != Severity::Fault),
        "the provider did not accept those details, so nothing was written"
    );
    Ok(())
}
