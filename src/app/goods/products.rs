//! Recording the products, so that their buyers keep them when they leave the configuration.

use std::collections::BTreeMap;

use crate::{
    app::notices,
    config::Config,
    context::{Error, Result, Tx},
    domain::{
        catalogue::Product,
        notice::{Notice, NoticeKind},
        text::quoted,
    },
    store::{self, Db, Store},
};

/// Records each product that is for sale, and returns those that no longer are.
pub fn record(store: &Store, config: &Config) -> Result<BTreeMap<String, Product>> {
    let recorded = store.read(store::products::all)?;
    let mut changed: Vec<Product> = config
        .catalogue
        .for_sale
        .values()
        .map(|product| as_recorded(product, config))
        .collect();
    changed.retain(|product| !recorded.contains(product));
    if !changed.is_empty() {
        store.submit(move |db| save(db, &changed)).wait()?;
    }
    let mut discontinued = BTreeMap::new();
    for mut product in recorded {
        if let Some(terms) = &mut product.download {
            terms.file = config.file.dir.join(&terms.file);
        }
        if !config.catalogue.for_sale.contains_key(&product.id) {
            discontinued.insert(product.id.clone(), product);
        }
    }
    Ok(discontinued)
}

fn as_recorded(product: &Product, config: &Config) -> Product {
    let mut download = product.download.clone();
    // A relative path still holds when the shop's folder moves.
    if let Some(terms) = &mut download
        && let Ok(relative) = terms.file.strip_prefix(&config.file.dir)
    {
        terms.file = relative.to_owned();
    }
    Product {
        id: product.id.clone(),
        name: product.name.clone(),
        keys: product.keys,
        download,
        ..Product::default()
    }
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
    for id in store::entitlements::unnamed_products(tx.db)? {
        let subject = format!("product:{id}");
        if !store::notices::was_ever_opened(tx.db, NoticeKind::NothingToDeliver, &subject)? {
            let message = format!(
                "Product {} was sold, but its name and file are not known. \
                 Put it back in the configuration for one start, and its buyers keep them for good.",
                quoted(&id)
            );
            notices::open(
                tx,
                &Notice::new(NoticeKind::NothingToDeliver, &subject, message),
            )?;
        }
    }
    for product in tx.shop.config.catalogue.for_sale.keys() {
        notices::close(
            tx,
            NoticeKind::NothingToDeliver,
            &format!("product:{product}"),
        )?;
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
