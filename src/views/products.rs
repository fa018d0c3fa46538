//! Products, with their stock and keys.

use serde::Serialize;
use utoipa::ToSchema;

use super::lists::{Page, Query};
use crate::{
    context::{Error, Result, Tx},
    domain::catalogue::{KeySupply, Product},
    store,
};

#[derive(Serialize, ToSchema)]
pub struct ProductView {
    pub id: String,
    pub name: String,
    /// False if it has left the configuration.
    pub for_sale: bool,
    /// Empty if only a provider's own count.
    pub prices: Vec<String>,
    /// Negative when oversold; null unless tracked.
    pub stock: Option<i64>,
    /// Of the stock, what open checkouts hold.
    pub reserved: i64,
    pub buy_url: Option<String>,
    pub keys: Option<KeySupply>,
    /// Null unless it has a pool.
    pub keys_left: Option<i64>,
    pub orders_waiting: i64,
    pub pool_frozen: bool,
    pub has_file: bool,
}

pub fn view(tx: &Tx, product: &Product) -> Result<ProductView> {
    let has_pool = product.keys == Some(KeySupply::Pool);
    Ok(ProductView {
        id: product.id.clone(),
        name: product.name.clone(),
        for_sale: tx.shop.config.catalogue.for_sale.contains_key(&product.id),
        prices: product
            .prices
            .iter()
            .map(|price| format!("{} {}", price.amount_text(), price.currency))
            .collect(),
        stock: if product.track_stock {
            Some(store::products::stock(tx.db, &product.id)?)
        } else {
            None
        },
        reserved: store::checkouts::reserved(tx.db, &product.id)?,
        buy_url: tx.shop.config.buy_url(product),
        keys: product.keys,
        keys_left: if has_pool {
            Some(store::keys::count_in_pool(tx.db, &product.id)?)
        } else {
            None
        },
        orders_waiting: store::entitlements::count_owed_keys(tx.db, &product.id)?,
        pool_frozen: has_pool && store::keys::is_pool_frozen(tx.db, &product.id)?,
        has_file: product.download.is_some(),
    })
}

/// Those for sale, and discontinued ones whose buyers still wait for keys.
pub fn list(tx: &Tx) -> Result<Vec<ProductView>> {
    let mut views = Vec::new();
    for product in tx.shop.config.catalogue.all() {
        let view = view(tx, product)?;
        if view.for_sale || view.orders_waiting > 0 {
            views.push(view);
        }
    }
    Ok(views)
}

#[derive(Serialize, ToSchema)]
pub struct PoolKey {
    pub key: String,
}

/// The unsold keys, in the order in which they will be sold.
pub fn pool(tx: &Tx, product: &str, query: &Query) -> Result<Page<PoolKey>> {
    if tx
        .shop
        .config
        .catalogue
        .for_sale_or_discontinued(product)
        .is_none()
    {
        return Err(Error::no_such("product", product));
    }
    let (after, limit) = (query.cursor()?.unwrap_or(0), query.limit()?);
    let mut keys = store::keys::in_pool(tx.db, product, after, limit + 1)?;
    let next = (keys.len() > limit).then(|| keys[limit - 1].0.to_string());
    keys.truncate(limit);
    Ok(Page {
        next,
        ..Page::whole(keys.into_iter().map(|(_, key)| PoolKey { key }).collect())
    })
}
