//! Each product as it last stood in the configuration, and its stock.

use rusqlite::{Row, params};

use super::{
    Db, Result,
    columns::{Columns, Json},
};
use crate::domain::catalogue::{DownloadTerms, Product};

fn read(row: &Row) -> rusqlite::Result<Product> {
    let mut columns = Columns::of(row);
    let mut product = Product {
        id: columns.take()?,
        name: columns.take()?,
        prices: columns.json()?,
        former_prices: columns.json()?,
        keys: columns.take()?,
        ..Product::default()
    };
    if let Some(file) = columns.take::<Option<String>>()? {
        product.download = Some(DownloadTerms {
            file: file.into(),
            limit: columns.take()?,
            expiry: columns.take()?,
        });
    }
    Ok(product)
}

/// They have no listings.
pub fn all(db: &Db) -> Result<Vec<Product>> {
    db.all(
        "SELECT id, name, prices, former_prices, keys, file, download_limit, download_expiry FROM products",
        [],
        read,
    )
}

pub fn save(db: &Db, product: &Product) -> Result<()> {
    let terms = product.download.as_ref();
    let file = terms.map(|terms| terms.file.to_string_lossy());
    db.run(
        "INSERT OR REPLACE INTO products VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            product.id,
            product.name,
            Json(&product.prices),
            Json(&product.former_prices),
            product.keys,
            file,
            terms.map(|terms| terms.limit),
            terms.map(|terms| terms.expiry)
        ],
    )
}

/// Negative when oversold.
pub fn stock(db: &Db, product: &str) -> Result<i64> {
    Ok(db
        .value("SELECT quantity FROM stock WHERE product = ?", [product])?
        .unwrap_or(0))
}

pub fn set_stock(db: &Db, product: &str, quantity: i64) -> Result<()> {
    db.run(
        "INSERT OR REPLACE INTO stock VALUES (?, ?)",
        params![product, quantity],
    )
}
