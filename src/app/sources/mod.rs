//! Sources: recognising them at start-up, and setting up their webhooks.

pub mod clock;
pub mod connect;
pub mod enrol;
pub mod recover;
pub mod refused;
