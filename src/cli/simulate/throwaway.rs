//! The user's configuration, made safe to play against.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};

use super::{ORDER, Simulate};
use crate::{
    app::{
        goods::{keys, stock},
        orders::register::{NewItem, NewOrder, register, validate},
    },
    cli::{Context, output::print},
    clock::Clock,
    config::{Config, Source},
    context::App,
    domain::{
        catalogue::{KeySupply, Product},
        money::Money,
    },
    providers::{Connection, Registry},
    sandbox::{self, API_KEY, SECRET, Sale, StandIn},
    settings::{ConfigFile, Network, Secret},
};

const SAMPLE_EFFECT: &str = r#"
[effects.sample]
on = ["order.paid", "order.revoked", "payment.needs_review"]
type = "http"
url = "http://127.0.0.1:9000"
"#;

/// A configuration with one source, which points at a stand-in, and a database of its own.
pub struct Throwaway {
    pub config: Config,
    pub source: String,
    pub provider: Box<dyn StandIn>,
}

fn parse(context: &Context, tables: &str) -> Result<Config> {
    let text = format!("admin_token = \"{SECRET}-admin\"\n{tables}");
    Ok(Config::parse(&context.config, &text, &Registry::default())?)
}

/// The admin token and the providers' keys are never used, so they need not be set.
fn load(context: &Context) -> Result<Config> {
    let path = &context.config;
    let as_written = match Config::load(path) {
        Ok(config) => return Ok(config),
        Err(error) => error,
    };
    let text = std::fs::read_to_string(path)?;
    let mut settings = ConfigFile::parse::<toml::Table>(path, &text)?.1;
    settings.insert("admin_token".to_owned(), Secret::random().expose().into());
    let sources = settings
        .get_mut("sources")
        .and_then(toml::Value::as_table_mut);
    for (_, source) in sources.into_iter().flatten() {
        for (key, pretend) in [("api_key", API_KEY), ("secret", SECRET)] {
            if let Some(value) = source.get_mut(key) {
                *value = pretend.into();
            }
        }
    }
    match Config::parse(path, &settings.to_string(), &Registry::default()) {
        Ok(config) => Ok(config),
        // Only the first error has a line of the user's file.
        Err(error) if error.cause() == as_written.cause() => Err(as_written.into()),
        Err(error) => bail!("{}: {}", path.display(), error.cause()),
    }
}

pub fn configure(simulate: &Simulate, context: &Context, dir: &Path) -> Result<Throwaway> {
    let mut config = if context.config.exists() {
        load(context)?
    } else {
        if !context.out.is_json {
            print(&format!(
                "There is no {}, so a sample effect stands in for yours.",
                context.config.display()
            ))?;
        }
        ensure!(
            !simulate.send_effects,
            "there are no effects of yours to send"
        );
        parse(context, SAMPLE_EFFECT)?
    };
    let (mut source, provider) = choose_source(simulate, context, &config)?;
    source.since = None;
    source.connection = Connection {
        url: Some(provider.url()),
        api_key: source.connection.api_key.map(|_| Secret::new(API_KEY)),
        secrets: vec![Secret::new(SECRET)],
        network: Network::default(),
    };
    let name = source.name.clone();
    config.sources = [(name.clone(), source)].into();
    config.database = dir.join("simulation.db");
    config.backup = None;
    config.review_delay = 0;
    config.listen = ([127, 0, 0, 1], 0).into();
    config.admin_listen = config.listen;
    Ok(Throwaway {
        config,
        source: name,
        provider,
    })
}

/// The first of the user's sources that fits the flags, or a made-up one, with a stand-in for its provider.
fn choose_source(
    simulate: &Simulate,
    context: &Context,
    config: &Config,
) -> Result<(Source, Box<dyn StandIn>)> {
    let fits = |source: &&Source| {
        simulate
            .source
            .as_ref()
            .is_none_or(|name| source.name == *name)
            && simulate
                .provider
                .is_none_or(|provider| source.provider.name() == provider)
    };
    if let Some(source) = config.sources.values().find(fits) {
        let provider = sandbox::start(
            source.provider.name(),
            &source.own_values,
            &Clock::default(),
            0,
        )?;
        return Ok((source.clone(), provider));
    }
    if let Some(name) = &simulate.source {
        bail!("there is no source {name}");
    }
    let name = simulate.provider.unwrap_or(sandbox::DEFAULT_PROVIDER);
    let provider = sandbox::start(name, &toml::Table::new(), &Clock::default(), 0)?;
    let made_up = parse(
        context,
        &format!("[sources.sample]\n{}", provider.source_lines()),
    )?;
    Ok((
        made_up
            .sources
            .into_values()
            .next()
            .context("there is no source")?,
        provider,
    ))
}

/// A sale from the catalogue where the provider can make one, and otherwise a registered order.
pub fn prepare_sale(simulate: &Simulate, app: &App, provider: &dyn StandIn) -> Result<Sale> {
    let config = app.config();
    let product = match &simulate.product {
        Some(id) => Some(
            config
                .catalogue
                .for_sale
                .get(id)
                .with_context(|| format!("there is no product {id}"))?,
        ),
        None => config.catalogue.for_sale.values().next(),
    };
    let price = product.and_then(|product| {
        product
            .prices
            .iter()
            .find(|price| provider.takes(&price.currency))
    });
    let mut sale = Sale::of(price.cloned().unwrap_or(Money::new(25.into(), "USD")));
    sale.name = Some("Test Buyer".to_owned());
    let sender = config.smtp.as_ref().map(|smtp| smtp.from.email.to_string());
    sale.email = simulate.to.clone().or(sender).or(sale.email);

    if let Some(product) = product {
        put_one_in_stock(app, product)?;
        let has_api_key = app.shop.sources.iter().all(|source| source.has_api_key());
        if price.is_some()
            && let Some(listing) = product.listings.get(provider.name())
            && let Some(sale) = provider.catalogue_sale(sale.clone(), listing, has_api_key)
        {
            return Ok(sale);
        }
    }
    let order = NewOrder {
        amount: sale.price.amount_text(),
        currency: sale.price.currency.clone(),
        items: product
            .iter()
            .map(|product| NewItem {
                product: product.id.clone(),
                quantity: None,
            })
            .collect(),
        ..NewOrder::default()
    };
    let registration = validate(ORDER, order, &config.catalogue)?;
    app.write(|tx| register(tx, registration))?;
    Ok(sale.for_order(ORDER))
}

fn put_one_in_stock(app: &App, product: &Product) -> Result<()> {
    let product = product.clone();
    Ok(app.write(move |tx| {
        if product.keys == Some(KeySupply::Pool) {
            keys::add_to_pool(tx, &product.id, &["TEST-KEY-NOT-FROM-YOUR-POOL".to_owned()])?;
        }
        if product.track_stock {
            stock::set(tx, &product.id, 1)?;
        }
        Ok(())
    })?)
}
