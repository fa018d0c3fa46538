//! Making intents, and changing their state. `delivery` runs them.

pub mod change;
pub mod follow_order;
pub mod owner;
pub mod queue;
pub mod tasks;
pub mod untold;
