//! Reading values from the configuration file. `config` and each provider use this for their own keys.

mod file;
mod network;
mod secret;
mod table;

pub use file::{ConfigError, ConfigFile, OneOrMany, Section};
pub use network::Network;
pub use secret::Secret;
pub use table::Table;
