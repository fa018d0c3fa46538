//! The use cases. Each loads what it needs, asks the domain, and stores the answer.
//!
//! One that takes a `Tx` is a single transaction. One that takes the `App` needs several, or calls the outside world.

pub mod alerts;
pub mod backups;
pub mod bulk;
pub mod checkouts;
pub mod delivery;
pub mod doctor;
pub mod emergency;
pub mod goods;
mod history;
pub mod import;
pub mod inbox;
pub mod intents;
pub mod notices;
pub mod orders;
pub mod payments;
pub mod presence;
pub mod restore;
pub mod retention;
pub mod sources;
pub mod startup;
pub mod subscriptions;
