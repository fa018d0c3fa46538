//! Each product as it last stood in the configuration, and its stock.

use rusqlite::{Row, params};
use rust_decimal::Decimal;

use super::{
    Db, Result,
    columns::{Columns, Json},
};
use crate::domain::{catalogue::Product, money::Money};

fn read(row: &Row) -> rusqlite::Result<Product> {
    let mut columns = Columns::of(row);
    Ok(Product {
        id: columns.take()?,
        name: columns.take()?,
        prices: columns.json()?,
        former_prices: columns.json()?,
        keys: columns.take()?,
        download: columns.json()?,
        term: columns.take()?,
        grace: columns.take()?,
        activations: columns.take()?,
        ship_to: columns.json()?,
        ..Product::default()
    })
}

/// They have no listings.
pub fn all(db: &Db) -> Result<Vec<Product>> {
    db.all(
        "SELECT id, name, prices, former_prices, keys, download, term, grace, activations, ship_to
         FROM products",
        [],
        read,
    )
}

pub fn save(db: &Db, product: &Product) -> Result<()> {
    let Product {
        id,
        name,
        prices,
        former_prices,
        keys,
        download,
        term,
        grace,
        activations,
        ship_to,
        ..
    } = product;
    db.run(
        "INSERT OR REPLACE INTO products VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            id,
            name,
            Json(prices),
            Json(former_prices),
            keys,
            Json(download),
            term,
            grace,
            activations,
            Json(ship_to)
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

pub fn has_stock(db: &Db, product: &str) -> Result<bool> {
    db.exists("SELECT 1 FROM stock WHERE product = ?", [product])
}

/// The most that one period of it is known to cost.
pub fn period_price(db: &Db, product: &str, currency: &str) -> Result<Option<Decimal>> {
    let sql = "SELECT amount, currency FROM period_prices WHERE product = ? AND currency = ?";
    db.one(sql, [product, currency], |row| {
        Ok(Columns::of(row).money()?.amount)
    })
}

pub fn set_period_price(db: &Db, product: &str, price: &Money) -> Result<()> {
    db.run(
        "INSERT OR REPLACE INTO period_prices VALUES (?, ?, ?)",
        params![product, price.currency, price.amount.to_string()],
    )
}
