//! Subscriptions: taking in news of one, keeping its order in step, and asking its provider.

pub mod ask;
pub mod follow;
pub mod news;
mod odd_changes;
pub mod period_prices;
pub mod plan;
pub mod subscribers;
