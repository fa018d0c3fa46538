//! What people and programs read. The API, `--json`, the dashboard and effects share these shapes. Nothing here writes.

pub mod attention;
pub mod buyer;
pub mod events;
pub mod intents;
pub mod ledger;
pub mod licences;
pub mod lists;
pub mod matching;
pub mod orders;
pub mod orders_export;
pub mod payload;
pub mod payments;
pub mod products;
pub mod sources;
pub mod stats;
pub mod takings;
pub mod tasks;
pub mod timeline;
pub mod words;
