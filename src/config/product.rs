//! `[products.NAME]`: the catalogue. Each provider reads its own references to a product.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf};

use crate::{
    domain::{
        catalogue::{Catalogue, DownloadTerms, Product},
        money::Money,
        time::DAY,
    },
    providers::Registry,
    settings::{ConfigError, ConfigFile, OneOrMany, Table},
};

const KEYS: &[&str] = &[
    "name",
    "price",
    "file",
    "download_limit",
    "download_expiry",
    "keys",
    "track_stock",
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
            for reference in [
                (provider.item_key(), &listing.item),
                (provider.link_key(), &listing.link),
            ] {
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
            .flat_map(|provider| [provider.item_key(), provider.link_key()])
            .flatten(),
    );
    table.refuse_keys_but(&keys)?;
    let mut listings = BTreeMap::new();
    for provider in registry.all() {
        listings.insert(provider.name(), provider.read_listing(table, id)?);
    }
    Ok(Product {
        id: id.to_owned(),
        name: table.require("name")?,
        prices: read_prices(table)?,
        former_prices: Vec::new(),
        listings,
        download: read_download(table)?,
        keys: table.get("keys")?,
        track_stock: table.get("track_stock")?.unwrap_or(false),
    })
}

fn read_prices(table: &Table) -> Result<Vec<Money>, ConfigError> {
    let mut prices: Vec<Money> = Vec::new();
    for text in table.require::<OneOrMany>("price")?.0 {
        let price = table.check("price", parse_price(&text))?;
        if prices
            .iter()
            .any(|known| known.amount_in(&price.currency).is_some())
        {
            return Err(table.error("price", format!("has two prices in {}", price.currency)));
        }
        prices.push(price);
    }
    table.required("price", prices.first())?;
    Ok(prices)
}

fn parse_price(text: &str) -> Result<Money, String> {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [amount, currency] => Money::price(amount, currency).map_err(|(_, message)| message),
        _ => Err("must be an amount and a currency, such as \"25.00 USD\"".to_owned()),
    }
}

fn read_download(table: &Table) -> Result<Option<DownloadTerms>, ConfigError> {
    let Some(file) = table.get::<PathBuf>("file")? else {
        table.forbid(
            &["download_limit", "download_expiry"],
            "a product with no file",
        )?;
        return Ok(None);
    };
    Ok(Some(DownloadTerms {
        file: table.path(&file),
        limit: table
            .get::<NonZeroU32>("download_limit")?
            .map_or(10, |limit| limit.get().into()),
        expiry: table
            .interval("download_expiry", table.get("download_expiry")?)?
            .unwrap_or(30 * DAY),
    }))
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
