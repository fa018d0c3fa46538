//! BTCPay's keys in the configuration, and its questions in `init`.

use std::{io, sync::Arc};

use super::Btcpay;
use crate::{
    domain::{
        catalogue::{Catalogue, Listing},
        ids::is_plain_id,
        source::Wording,
        time::{MINUTE, Millis},
    },
    providers::{Connection, Guide, Prompt, Provider, ProviderType, SourceSettings, api::Api},
    settings::{ConfigError, Table},
};

const ITEM_KEY: &str = "btcpay_item";
const PLAN_KEY: &str = "btcpay_plan";

pub struct BtcpayType;

struct Settings {
    store_id: String,
    allow_zero_conf: bool,
    browser_url: Option<String>,
}

impl ProviderType for BtcpayType {
    fn name(&self) -> &'static str {
        "btcpay"
    }

    fn title(&self) -> &'static str {
        "BTCPay Server"
    }

    fn wording(&self) -> Wording {
        Wording {
            provider: "BTCPay",
            ..Wording::default()
        }
    }

    fn checkout_placeholder(&self) -> &'static str {
        "{InvoiceId}"
    }

    fn way_to_pay(&self) -> &'static str {
        "with bitcoin"
    }

    fn default_poll(&self) -> Option<Millis> {
        Some(MINUTE)
    }

    fn source_keys(&self) -> &'static [&'static str] {
        &["store_id", "allow_zero_conf", "browser_url"]
    }

    fn read_source(
        &self,
        table: &Table,
        connection: &Connection,
    ) -> Result<Arc<dyn SourceSettings>, ConfigError> {
        let store_id = table.require::<String>("store_id")?.trim().to_owned();
        if !is_plain_id(&store_id) {
            return Err(table.error(
                "store_id",
                "must be the Store Id shown under the store's Settings > General",
            ));
        }
        let Some(api_key) = &connection.api_key else {
            let fix = "is missing; BTCPay's webhooks carry no amount, so paidonce needs a key \
                       that can view invoices";
            return Err(table.error("api_key", fix));
        };
        if connection
            .secrets
            .iter()
            .any(|secret| secret.expose() == api_key.expose())
        {
            return Err(table.error(
                "secret",
                "is the API key; use the secret shown on the webhook's own page",
            ));
        }
        table.required("url", connection.url.as_ref())?;
        let browser_url = match table.get::<String>("browser_url")? {
            Some(url) => Some(table.base_url("browser_url", &url)?),
            None => None,
        };
        Ok(Arc::new(Settings {
            store_id,
            browser_url,
            allow_zero_conf: table.get("allow_zero_conf")?.unwrap_or(false),
        }))
    }

    fn item_key(&self) -> Option<&'static str> {
        Some(ITEM_KEY)
    }

    fn read_listing(&self, table: &Table, product_id: &str) -> Result<Listing, ConfigError> {
        let (item, plan): (Option<String>, Option<String>) =
            (table.get(ITEM_KEY)?, table.get(PLAN_KEY)?);
        // One payment at a Point of Sale must not buy for good what is meant to be subscribed to.
        let item = item.or(plan.is_none().then(|| product_id.to_owned()));
        Ok(Listing {
            items: Vec::from_iter(item),
            plan,
            link: None,
        })
    }

    fn plan_key(&self) -> Option<&'static str> {
        Some(PLAN_KEY)
    }

    fn guide(&self) -> Option<&dyn Guide> {
        Some(self)
    }
}

impl SourceSettings for Settings {
    fn connect(&self, connection: &Connection, catalogue: &Catalogue) -> Box<dyn Provider> {
        let url = connection.url.as_deref().unwrap_or_default();
        Box::new(Btcpay {
            api: Api::new("BTCPay", url, connection, "token", Vec::new()),
            store_id: self.store_id.clone(),
            allows_zero_conf: self.allow_zero_conf,
            has_buy_pages: catalogue
                .for_sale
                .values()
                .any(|product| product.buy.is_some()),
            sells_plans: catalogue
                .listings_at(BtcpayType.name())
                .any(|(_, listing)| listing.plan.is_some()),
            browser_url: self.browser_url.as_deref().unwrap_or(url).to_owned(),
            // Anywhere, so that frequent restarts leave none out.
            refund_turn: fastrand::usize(..1 << 16).into(),
            finished_strays: Default::default(),
        })
    }

    fn account(&self) -> Option<&str> {
        Some(&self.store_id)
    }

    fn filters(&self) -> String {
        self.store_id.clone()
    }

    fn allows_zero_conf(&self) -> bool {
        self.allow_zero_conf
    }
}

impl Guide for BtcpayType {
    fn ask_about_source(&self, prompt: &mut dyn Prompt) -> io::Result<()> {
        let url = prompt.ask(
            "url",
            "BTCPay's address, such as https://btcpay.example.com",
            "",
        )?;
        if url.is_some_and(|url| url.contains(".onion")) {
            prompt.ask("proxy", "Tor's SOCKS proxy", "socks5h://127.0.0.1:9050")?;
        }
        prompt.ask("store_id", "The Store Id (Settings > General)", "")?;
        prompt.ask_hidden(
            "api_key",
            "An API key that can view invoices (Account > API Keys)",
        )?;
        Ok(())
    }

    fn product_question(&self) -> &'static str {
        "A short id for your first product (at a Point of Sale, its item id), or nothing to skip"
    }

    fn complete_product(
        &self,
        product: &mut toml::Table,
        id: &str,
        typed_id: &str,
    ) -> Result<(), String> {
        if typed_id != id {
            product.insert(ITEM_KEY.to_owned(), typed_id.into());
        }
        Ok(())
    }
}
