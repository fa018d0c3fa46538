//! `[products.NAME]`: the catalogue. Each provider reads its own references to a product.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf};

use crate::{
    domain::{
        catalogue::{Catalogue, DownloadTerms, Product, file_name},
        money::Money,
        time::DAY,
    },
    providers::Registry,
    settings::{ConfigError, ConfigFile, OneOrMany, Table},
};

/// In bytes. Encoding adds a third, and many servers stop at 20 MB.
const LARGEST_ATTACHMENTS: u64 = 15_000_000;
const KEYS: &[&str] = &[
    "name",
    "price",
    "file",
    "download_limit",
    "download_expiry",
    "keys",
    "track_stock",
    "attach",
    "term",
    "grace",
    "activations",
    "buy",
    "ship_to",
];

pub(super) fn read_catalogue(
    file: &ConfigFile,
    tables: BTreeMap<String, toml::Table>,
    registry: &Registry,
) -> Result<Catalogue, ConfigError> {
    let for_sale = file.each("products", tables, |section, id, values| {
        read(&Table::new(section, &values), id, registry)
    })?;
    let catalogue = Catalogue {
        for_sale,
        ..Catalogue::default()
    };
    refuse_shared_references(file, &catalogue, registry)?;
    Ok(catalogue)
}

fn refuse_shared_references(
    file: &ConfigFile,
    catalogue: &Catalogue,
    registry: &Registry,
) -> Result<(), ConfigError> {
    let mut owners = BTreeMap::new();
    for provider in registry.all() {
        for (product, listing) in catalogue.listings_at(provider.name()) {
            let items = listing
                .items
                .iter()
                .map(|item| (provider.item_key(), Some(item)));
            for reference in items.chain([
                (provider.link_key(), listing.link.as_ref()),
                (provider.plan_key(), listing.plan.as_ref()),
            ]) {
                if let (Some(key), Some(code)) = reference
                    && let Some(other) = owners.insert((key, code), &product.id)
                {
                    let message = format!("is already used by product {other}");
                    return Err(file.error(&format!("products.{}.{key}", product.id), message));
                }
            }
        }
    }
    Ok(())
}

fn read(table: &Table, id: &str, registry: &Registry) -> Result<Product, ConfigError> {
    let mut keys = KEYS.to_vec();
    keys.extend(
        registry
            .all()
            .flat_map(|provider| {
                [
                    provider.item_key(),
                    provider.link_key(),
                    provider.plan_key(),
                ]
            })
            .flatten(),
    );
    table.refuse_keys_but(&keys)?;
    let mut listings = BTreeMap::new();
    let mut is_priced_elsewhere = false;
    for provider in registry.all() {
        let listing = provider.read_listing(table, id)?;
        is_priced_elsewhere |=
            listing.plan.is_some() || (provider.keeps_prices() && !listing.items.is_empty());
        listings.insert(provider.name(), listing);
    }
    let prices = read_prices(table)?;
    if !is_priced_elsewhere {
        table.required("price", prices.first())?;
    }
    let key_supply = table.get("keys")?;
    if key_supply.is_none() {
        table.forbid(&["activations"], "a product with no keys")?;
    }
    Ok(Product {
        id: id.to_owned(),
        name: table.require("name")?,
        prices,
        former_prices: Vec::new(),
        listings,
        download: read_download(table)?,
        keys: key_supply,
        buy: table.get::<OneOrMany>("buy")?.map(|sources| sources.0),
        ship_to: read_countries(table)?,
        term: table.interval("term", table.get("term")?)?,
        grace: table.duration("grace", table.get("grace")?)?,
        activations: table
            .get::<NonZeroU32>("activations")?
            .map(|limit| limit.get().into()),
        track_stock: table.get("track_stock")?.unwrap_or(false),
    })
}

fn read_countries(table: &Table) -> Result<Vec<String>, ConfigError> {
    let codes = table.get::<OneOrMany>("ship_to")?.unwrap_or_default().0;
    if codes
        .iter()
        .any(|code| code.len() != 2 || !code.bytes().all(|byte| byte.is_ascii_alphabetic()))
    {
        return Err(table.error(
            "ship_to",
            "must be two-letter country codes, such as [\"DE\", \"FR\"]",
        ));
    }
    Ok(codes.iter().map(|code| code.to_ascii_uppercase()).collect())
}

pub(super) fn check_buy_pages(config: &super::Config) -> Result<(), ConfigError> {
    for product in config.catalogue.for_sale.values() {
        let Some(sources) = &product.buy else {
            continue;
        };
        let refuse = |message: String| {
            Err(config
                .file
                .error(&format!("products.{}.buy", product.id), message))
        };
        if sources.is_empty() && !product.is_free() {
            return refuse("must name at least one source".to_owned());
        }
        for name in sources {
            match config.sources.get(name) {
                None => return refuse(format!("there is no [sources.{name}]")),
                Some(source) if source.connection.api_key.is_none() => {
                    return refuse(format!(
                        "source {name} needs an api_key to create checkouts"
                    ));
                }
                Some(_) => {}
            }
        }
    }
    Ok(())
}

fn read_prices(table: &Table) -> Result<Vec<Money>, ConfigError> {
    let mut prices: Vec<Money> = Vec::new();
    for text in table.get::<OneOrMany>("price")?.unwrap_or_default().0 {
        let price = table.check("price", parse_price(&text))?;
        if prices
            .iter()
            .any(|known| known.amount_in(&price.currency).is_some())
        {
            return Err(table.error("price", format!("has two prices in {}", price.currency)));
        }
        prices.push(price);
    }
    Ok(prices)
}

fn parse_price(text: &str) -> Result<Money, String> {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [amount, currency] => Money::price(amount, currency).map_err(|(_, message)| message),
        _ => Err("must be an amount and a currency, such as \"25.00 USD\"".to_owned()),
    }
}

fn read_download(table: &Table) -> Result<Option<DownloadTerms>, ConfigError> {
    let written = table.get::<OneOrMany>("file")?.unwrap_or_default().0;
    if written.is_empty() {
        table.forbid(
            &["download_limit", "download_expiry", "attach"],
            "a product with no file",
        )?;
        return Ok(None);
    }
    let files: Vec<PathBuf> = written
        .iter()
        .map(|file| table.path(file.as_ref()))
        .collect();
    if files
        .iter()
        .map(|file| file_name(file))
        .collect::<std::collections::BTreeSet<_>>()
        .len()
        < files.len()
    {
        return Err(table.error("file", "has two files of the same name; rename one"));
    }
    let attach = table.get("attach")?.unwrap_or(false);
    if attach
        && files
            .iter()
            .flat_map(|file| file.metadata())
            .map(|file| file.len())
            .sum::<u64>()
            > LARGEST_ATTACHMENTS
    {
        return Err(table.error(
            "attach",
            "mail servers refuse files of over 15 MB in all; set public_url and let buyers \
             download them",
        ));
    }
    let is_word = |key: &str, word: &str| matches!(table.get::<String>(key), Ok(Some(text)) if text.eq_ignore_ascii_case(word));
    let mut terms = DownloadTerms {
        files,
        limit: None,
        expiry: None,
        attach,
    };
    if !is_word("download_limit", "none") {
        terms.limit = Some(
            table
                .get::<NonZeroU32>("download_limit")?
                .map_or(10, |limit| limit.get().into()),
        );
    }
    if !is_word("download_expiry", "never") {
        terms.expiry = table
            .interval("download_expiry", table.get("download_expiry")?)?
            .or(Some(30 * DAY));
    }
    Ok(Some(terms))
}

/// Says why a product's file cannot be downloaded.
pub fn check_readable(path: &std::path::Path) -> Result<(), String> {
    match std::fs::File::open(path).and_then(|file| file.metadata()) {
        Ok(metadata) if metadata.is_file() => Ok(()),
        Ok(_) => Err(format!(
            "{} is not a file; to sell a folder, zip it",
            path.display()
        )),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}
