//! Recording the products, so that their buyers keep them when they leave the configuration.

use std::path::Path;

use crate::{
    app::notices,
    config::{Config, check_readable},
    context::{Error, Result, Tx},
    domain::{
        catalogue::{FormerPrices, Product},
        notice::{Notice, NoticeKind},
        text::quoted,
        time::Millis,
    },
    settings::ConfigFile,
    store::{self, Db, Store},
};

const PRICES_REMEMBERED: usize = 50;

/// Records each product that is for sale, and completes the catalogue with former prices and discontinued products.
pub fn record(store: &Store, config: &mut Config, now: Millis) -> Result<()> {
    let recorded = store.read(store::products::all)?;
    let mut changed = Vec::new();
    for product in config.catalogue.for_sale.values_mut() {
        let known = recorded.iter().find(|known| known.id == product.id);
        product.former_prices = former_prices(product, known, now);
        // A command may be run on a file that is still being edited, so prices are left to `record_prices`.
        let record = Product {
            prices: known.map(|known| known.prices.clone()).unwrap_or_default(),
            former_prices: known
                .map(|known| known.former_prices.clone())
                .unwrap_or_default(),
            ..as_recorded(product, &config.file.dir)
        };
        if known != Some(&record) {
            check_new_file(store, &config.file, &record, known)?;
            changed.push(record);
        }
    }
    if !changed.is_empty() {
        store.submit(move |db| save(db, &changed)).wait()?;
    }

    for mut product in recorded {
        for file in product.files_mut() {
            *file = config.file.dir.join(&*file);
        }
        if !config.catalogue.for_sale.contains_key(&product.id) {
            product.prices.clear();
            config
                .catalogue
                .discontinued
                .insert(product.id.clone(), product);
        }
    }
    Ok(())
}

/// Only the server calls this, as only the prices that it has run with were ever asked of a buyer.
pub fn record_prices(tx: &Tx) -> Result<()> {
    for product in tx.shop.config.catalogue.for_sale.values() {
        store::products::save(tx.db, &as_recorded(product, &tx.shop.config.file.dir))?;
    }
    Ok(())
}

fn former_prices(product: &Product, known: Option<&Product>, now: Millis) -> Vec<FormerPrices> {
    let Some(known) = known else {
        return Vec::new();
    };
    let mut former = known.former_prices.clone();
    if !known.prices.is_empty() && known.prices != product.prices {
        former.push(FormerPrices {
            until: now,
            prices: known.prices.clone(),
        });
    }
    // One that lies ahead was dated by a wrong clock, and would keep an old price open.
    former
        .iter_mut()
        .for_each(|prices| prices.until = prices.until.min(now));
    former.split_off(former.len().saturating_sub(PRICES_REMEMBERED))
}

/// A file that was never there is a mistake in the configuration. One that goes missing must not stop the shop.
fn check_new_file(
    store: &Store,
    config: &ConfigFile,
    product: &Product,
    known: Option<&Product>,
) -> Result<()> {
    for file in product.files() {
        let was_there = match known {
            Some(known) => known.files().contains(file),
            None => store.read(|db| store::entitlements::was_sold_since(db, &product.id, 0))?,
        };
        if let Err(cause) = check_readable(&config.dir.join(file))
            && !was_there
        {
            return Err(config
                .error(&format!("products.{}.file", product.id), cause)
                .into());
        }
    }
    Ok(())
}

fn as_recorded(product: &Product, dir: &Path) -> Product {
    let mut record = Product {
        listings: Default::default(),
        track_stock: false,
        buy: None,
        ..product.clone()
    };
    // A relative path still holds when the shop's folder moves.
    for file in record.files_mut() {
        if let Ok(relative) = file.strip_prefix(dir) {
            *file = relative.to_owned();
        }
    }
    record
}

fn save(db: &Db, products: &[Product]) -> store::Result<()> {
    for product in products {
        store::products::save(db, product)?;
        store::entitlements::fill_in_name(db, &product.id, &product.name)?;
    }
    Ok(())
}

/// Tells the owner, once, of each product that was sold and removed before products were recorded.
pub fn report_unrecorded(tx: &Tx) -> Result<()> {
    let kind = NoticeKind::NothingToDeliver;
    for id in store::entitlements::unnamed_products(tx.db)? {
        let message = format!(
            "Product {} was sold, but its name and file are not known. \
             Put it back in the configuration for one start, and its buyers keep them for good.",
            quoted(&id)
        );
        notices::open_once(tx, &Notice::new(kind, &format!("product:{id}"), message))?;
    }
    for product in tx.shop.config.catalogue.for_sale.keys() {
        notices::close(tx, kind, &format!("product:{product}"))?;
    }
    Ok(())
}

pub(super) fn find<'t>(tx: &Tx<'t>, id: &str) -> Result<&'t Product> {
    tx.shop
        .config
        .catalogue
        .for_sale_or_discontinued(id)
        .ok_or_else(|| Error::no_such("product", id))
}
