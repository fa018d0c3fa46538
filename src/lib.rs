pub mod config;
mod crash;
pub mod domain;
pub mod store;
