//! What is sold. Goods are granted in the transaction that pays the order, and so exactly once.

pub mod downloads;
pub mod entitlements;
pub mod keys;
pub mod licences;
pub mod products;
pub mod stock;

pub mod terms;
pub mod withholding;
