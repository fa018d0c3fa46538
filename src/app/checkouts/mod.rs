//! Checkouts that we create: for a buy page or a backend, and their end.

pub mod buy;
pub mod create;
pub mod expire;
pub mod offers;
