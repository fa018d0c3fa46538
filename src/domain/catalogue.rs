//! The seller's products, and their prices.

use std::{collections::BTreeMap, path::PathBuf};

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::{
    money::Money,
    order::{Item, Order},
    time::Millis,
};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    EnumString,
    IntoStaticStr,
    Deserialize,
    Serialize,
    utoipa::ToSchema,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
#[serde(rename_all = "snake_case")]
pub enum KeySupply {
    Pool,
    Generate,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Product {
    pub id: String,
    pub name: String,
    /// One for each currency. A discontinued product has none.
    pub prices: Vec<Money>,
    /// Oldest first.
    pub former_prices: Vec<FormerPrices>,
    /// By provider.
    pub listings: BTreeMap<&'static str, Listing>,
    pub download: Option<DownloadTerms>,
    pub keys: Option<KeySupply>,
    pub track_stock: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct FormerPrices {
    pub until: Millis,
    pub prices: Vec<Money>,
}

/// How one provider refers to a product.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// The code on a payment's line.
    pub item: Option<String>,
    /// A ready-made checkout that sells this product alone.
    pub link: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DownloadTerms {
    pub file: PathBuf,
    pub limit: i64,
    pub expiry: Millis,
}

impl Product {
    /// What it cost at this time. A free product is free in every currency.
    fn price_at(&self, currency: &str, at: Millis) -> Option<Decimal> {
        let former = self.former_prices.iter().find(|former| at < former.until);
        let prices = former.map_or(&self.prices, |former| &former.prices);
        let is_free = !prices.is_empty() && prices.iter().all(|price| price.amount.is_zero());
        if is_free {
            return Some(Decimal::ZERO);
        }
        prices.iter().find_map(|price| price.amount_in(currency))
    }
    /// Whether the buyer's page has something to hand over.
    pub fn has_goods(&self) -> bool {
        self.keys.is_some() || self.download.is_some()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    /// Those in the configuration.
    pub for_sale: BTreeMap<String, Product>,
    /// Those that have left it, as they last were. Their buyers keep them.
    pub discontinued: BTreeMap<String, Product>,
}

impl Catalogue {
    pub fn for_sale_or_discontinued(&self, id: &str) -> Option<&Product> {
        self.for_sale.get(id).or_else(|| self.discontinued.get(id))
    }

    pub fn download_terms(&self, id: &str) -> Option<&DownloadTerms> {
        self.for_sale_or_discontinued(id)?.download.as_ref()
    }

    pub fn all(&self) -> impl Iterator<Item = &Product> {
        self.for_sale.values().chain(self.discontinued.values())
    }

    pub fn first_not_for_sale<'o>(&self, order: &'o Order) -> Option<&'o str> {
        order
            .items
            .iter()
            .map(|item| item.product.as_str())
            .find(|product| !self.for_sale.contains_key(*product))
    }

    pub fn listings_at(&self, provider: &str) -> impl Iterator<Item = (&Product, &Listing)> {
        self.for_sale
            .values()
            .filter_map(move |product| Some((product, product.listings.get(provider)?)))
    }

    pub fn by_item(&self, provider: &str, code: &str) -> Option<&Product> {
        self.listings_at(provider)
            .find(|(_, listing)| listing.item.as_deref() == Some(code))
            .map(|(product, _)| product)
    }

    pub fn by_link(&self, provider: &str, link: &str) -> Option<&Product> {
        self.listings_at(provider)
            .find(|(_, listing)| listing.link.as_deref() == Some(link))
            .map(|(product, _)| product)
    }

    /// None unless every item had a price in this currency at that time.
    pub fn total(&self, items: &[Item], currency: &str, at: Millis) -> Option<Money> {
        let mut total = Decimal::ZERO;
        for item in items {
            let each = self.for_sale.get(&item.product)?.price_at(currency, at)?;
            total = total.checked_add(each.checked_mul(item.quantity.into())?)?;
        }
        Some(Money::new(total, currency))
    }
}
