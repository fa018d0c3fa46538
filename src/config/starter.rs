//! The file that `serve` and `init` write when there is none.

use std::net::{IpAddr, SocketAddr};

const STARTER: &str = include_str!("starter.toml");
const BASICS_PLACE: &str = "BASICS\n";
const BASIC_KEYS: [&str; 4] = ["database", "listen", "admin_listen", "admin_token"];

/// The lines that every new configuration starts with.
pub fn basics(host: IpAddr, admin_token: &str) -> String {
    let (public, admin) = (SocketAddr::new(host, 8787), SocketAddr::new(host, 8788));
    format!(
        "database = \"paidonce.db\"\n\
         listen = \"{public}\"        # webhooks and buyer pages: the only port to publish\n\
         admin_listen = \"{admin}\"  # dashboard, API and metrics: keep it private\n\
         admin_token = \"{admin_token}\"\n"
    )
}

pub fn text(basics: &str) -> String {
    STARTER.replace(BASICS_PLACE, basics)
}

/// The basics of a starter file in which nobody has edited anything else.
pub fn basics_if_unedited(file: &str) -> Option<&str> {
    let (before, after) = STARTER.split_once(BASICS_PLACE)?;
    let basics = file.strip_circumfix(before, after)?;
    let values: toml::Table = basics.parse().ok()?;
    values
        .keys()
        .all(|key| BASIC_KEYS.contains(&key.as_str()))
        .then_some(basics)
}
