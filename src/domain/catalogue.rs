//! The seller's products, and their prices.

use std::{collections::BTreeMap, path::PathBuf};

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::{
    money::Money,
    order::{Item, Order},
    time::{DAY, Millis},
};

const DEFAULT_GRACE: Millis = 3 * DAY;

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
    /// One for each currency. It has none if it is discontinued, or if only a provider's own prices count.
    pub prices: Vec<Money>,
    /// Oldest first.
    pub former_prices: Vec<FormerPrices>,
    /// By provider.
    pub listings: BTreeMap<&'static str, Listing>,
    pub download: Option<DownloadTerms>,
    pub keys: Option<KeySupply>,
    pub track_stock: bool,
    /// How long access lasts after a one-off payment.
    pub term: Option<Millis>,
    /// How long a subscription's access outlasts what was paid for.
    pub grace: Option<Millis>,
    /// Machines for each key.
    pub activations: Option<i64>,
    /// The sources that its buy page offers. None if it has no such page.
    pub buy: Option<Vec<String>>,
    /// Country codes. Empty unless it needs an address.
    pub ship_to: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct FormerPrices {
    pub until: Millis,
    pub prices: Vec<Money>,
}

/// How one provider refers to a product.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// The codes that stand for it on a payment's line.
    pub items: Vec<String>,
    /// The plan that subscribes to it, where the provider keeps the account.
    pub plan: Option<String>,
    /// A ready-made checkout that sells this product alone.
    pub link: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct DownloadTerms {
    /// Never empty, and each with a name of its own.
    pub files: Vec<PathBuf>,
    /// Downloads of each file.
    pub limit: Option<i64>,
    pub expiry: Option<Millis>,
    /// The files go with the receipt.
    pub attach: bool,
}

impl DownloadTerms {
    /// Each file with the name under which its downloads are counted.
    pub fn counted_files(&self, product: &str) -> Vec<(String, &PathBuf)> {
        let counted = |(position, file): (usize, &'_ PathBuf)| match position {
            0 => product.to_owned(),
            _ => format!("{product}/{}", file_name(file)),
        };
        self.files
            .iter()
            .enumerate()
            .map(counted)
            .zip(&self.files)
            .collect()
    }
}

pub fn file_name(path: &std::path::Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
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
    pub fn is_free(&self) -> bool {
        !self.prices.is_empty() && self.prices.iter().all(|price| price.amount.is_zero())
    }

    /// Whether it may be sold by subscription. Only the provider knows if a price of its own recurs.
    pub fn may_recur(&self) -> bool {
        self.prices.is_empty() || self.listings.values().any(|listing| listing.plan.is_some())
    }

    pub fn is_parcel(&self) -> bool {
        !self.ship_to.is_empty()
    }

    pub fn files(&self) -> &[PathBuf] {
        self.download.as_ref().map_or(&[], |terms| &terms.files)
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.download.iter_mut().flat_map(|terms| &mut terms.files)
    }

    /// The price of an order that costs nothing. XXX is the code for no currency.
    pub fn no_charge(&self) -> Money {
        Money::new(
            Decimal::ZERO,
            self.prices.first().map_or("XXX", |price| &price.currency),
        )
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

    /// Whether one of the items is priced only at its provider.
    pub fn lacks_a_price_for(&self, items: &[Item]) -> bool {
        let mut products = items
            .iter()
            .filter_map(|item| self.for_sale.get(&item.product));
        products.any(|product| product.prices.is_empty())
    }

    pub fn tracks_any_stock(&self) -> bool {
        self.for_sale.values().any(|product| product.track_stock)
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
            .find(|(_, listing)| listing.items.iter().any(|item| item == code))
            .map(|(product, _)| product)
    }

    pub fn by_plan(&self, provider: &str, plan: &str) -> Option<&Product> {
        self.listings_at(provider)
            .find(|(_, listing)| listing.plan.as_deref() == Some(plan))
            .map(|(product, _)| product)
    }

    /// Those that every item which needs an address can be sent to.
    pub fn countries_for(&self, items: &[Item]) -> Vec<String> {
        let lists: Vec<&Vec<String>> = items
            .iter()
            .filter_map(|item| Some(&self.for_sale.get(&item.product)?.ship_to))
            .filter(|list| !list.is_empty())
            .collect();
        let first = lists.first().into_iter().copied().flatten();
        first
            .filter(|country| lists.iter().all(|list| list.contains(country)))
            .cloned()
            .collect()
    }

    /// The longest that any of the items has.
    pub fn grace_for(&self, items: &[Item]) -> Millis {
        let grace = |item: &Item| {
            self.for_sale_or_discontinued(&item.product)
                .and_then(|product| product.grace)
                .unwrap_or(DEFAULT_GRACE)
        };
        items.iter().map(grace).max().unwrap_or(DEFAULT_GRACE)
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
