//! `[products.NAME]`: the catalogue.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf};

use serde::Deserialize;

use super::file::{ConfigError, ConfigFile, OneOrMany, Section};
use crate::domain::{
    catalogue::{Catalogue, Download, KeySupply, Product},
    money::Money,
    time::DAY,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RawProduct {
    name: String,
    price: OneOrMany,
    btcpay_item: Option<String>,
    stripe_link: Option<String>,
    stripe_price: Option<String>,
    file: Option<PathBuf>,
    download_limit: Option<NonZeroU32>,
    download_expiry: Option<String>,
    keys: Option<KeySupply>,
    #[serde(default)]
    track_stock: bool,
}

pub(super) fn catalogue(file: &ConfigFile, raw: BTreeMap<String, RawProduct>) -> Result<Catalogue, ConfigError> {
    let products = file.each("products", raw, validate)?;
    let mut owners = BTreeMap::new();
    for product in products.values() {
        let codes = [
            ("btcpay_item", Some(&product.btcpay_item)),
            ("stripe_link", product.stripe_link.as_ref()),
            ("stripe_price", product.stripe_price.as_ref()),
        ];
        for (key, code) in codes {
            if let Some(other) = code.and_then(|code| owners.insert((key, code), &product.id)) {
                return Err(file
                    .error(&format!("products.{}.{key}", product.id), format!("is already used by product {other}")));
            }
        }
    }
    Ok(Catalogue(products))
}

fn validate(section: &Section, id: &str, raw: RawProduct) -> Result<Product, ConfigError> {
    let mut prices: Vec<Money> = Vec::new();
    for text in raw.price.into_vec() {
        let price = section.check("price", parse_price(&text))?;
        if prices.iter().any(|known| known.amount_in(&price.currency).is_some()) {
            return Err(section.error("price", format!("has two prices in {}", price.currency)));
        }
        prices.push(price);
    }
    section.required("price", prices.first())?;
    if raw.stripe_link.as_ref().is_some_and(|link| !link.starts_with("plink_")) {
        return Err(section.error("stripe_link", "must be the link's id, which starts with plink_, not its address"));
    }
    if raw.stripe_price.as_ref().is_some_and(|price| price.starts_with("prod_")) {
        return Err(section.error("stripe_price", "is a product's id; use its price's, which starts with price_"));
    }
    let download = match raw.file {
        None => section.forbid(&["download_limit", "download_expiry"], "a product with no file").map(|()| None)?,
        Some(file) => Some(Download {
            file: readable_file(section, section.path(&file))?,
            limit: raw.download_limit.map_or(10, |limit| limit.get().into()),
            expiry: section.interval("download_expiry", raw.download_expiry)?.unwrap_or(30 * DAY),
        }),
    };
    Ok(Product {
        id: id.to_owned(),
        name: raw.name,
        prices,
        btcpay_item: raw.btcpay_item.unwrap_or_else(|| id.to_owned()),
        stripe_link: raw.stripe_link,
        stripe_price: raw.stripe_price,
        download,
        keys: raw.keys,
        track_stock: raw.track_stock,
    })
}

fn parse_price(text: &str) -> Result<Money, String> {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [amount, currency] => Money::price(amount, currency).map_err(|(_, message)| message),
        _ => Err("must be an amount and a currency, such as \"25.00 USD\"".to_owned()),
    }
}

fn readable_file(section: &Section, path: PathBuf) -> Result<PathBuf, ConfigError> {
    match std::fs::File::open(&path).and_then(|file| file.metadata()) {
        Ok(metadata) if metadata.is_file() => Ok(path),
        Ok(_) => Err(section.error("file", format!("{} is not a file; to sell a folder, zip it", path.display()))),
        Err(error) => Err(section.error("file", format!("cannot read {}: {error}", path.display()))),
    }
}
