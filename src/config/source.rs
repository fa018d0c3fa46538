//! `[sources.NAME]`: one store or account at a provider. The keys here are those that every provider has.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    domain::time::{Millis, parse_period},
    providers::{Connection, ProviderType, Registry, SourceSettings},
    settings::{ConfigError, ConfigFile, Network, Section, Table},
};

const KEYS: &[&str] = &[
    "provider",
    "url",
    "api_key",
    "secret",
    "poll",
    "since",
    "unmatched",
    "ca_file",
    "proxy",
];

#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub provider: &'static dyn ProviderType,
    pub connection: Connection,
    /// The time between polls, if it is polled.
    pub poll: Option<Millis>,
    pub since: Option<Millis>,
    pub ignores_unmatched: bool,
    pub settings: Arc<dyn SourceSettings>,
    /// The provider's own keys as they were written, for a stand-in to imitate.
    pub own_values: toml::Table,
}

pub(super) fn read(
    section: &Section,
    name: &str,
    mut values: toml::Table,
    registry: &Registry,
) -> Result<Source, ConfigError> {
    let table = Table::new(section, &values);
    let provider_keys: Vec<&str> = registry
        .all()
        .flat_map(|provider| provider.source_keys())
        .copied()
        .collect();
    table.refuse_keys_but(&[KEYS, &provider_keys].concat())?;
    let provider = table.check(
        "provider",
        registry.find(&table.require::<String>("provider")?),
    )?;
    let foreign_keys: Vec<&str> = provider_keys
        .into_iter()
        .filter(|key| !provider.source_keys().contains(key))
        .collect();
    table.forbid(
        &foreign_keys,
        &format!("a {} source", provider.wording().provider),
    )?;

    let connection = read_connection(&table)?;
    let settings = provider.read_source(&table, &connection)?;
    let poll = read_poll(&table, &connection, provider)?;
    let since = read_since(&table)?;
    let ignores_unmatched = match table
        .get::<String>("unmatched")?
        .map(|text| text.to_ascii_lowercase())
        .as_deref()
    {
        None | Some("hold") => false,
        Some("ignore") => true,
        Some(_) => return Err(table.error("unmatched", "must be \"hold\" or \"ignore\"")),
    };
    values.retain(|key, _| provider.source_keys().contains(&key));
    Ok(Source {
        name: name.to_owned(),
        provider,
        connection,
        poll,
        since,
        ignores_unmatched,
        settings,
        own_values: values,
    })
}

/// Orders, keys and stock are shared by all sources, so a test card could pay a real order.
pub(super) fn refuse_mixed_modes(
    file: &ConfigFile,
    sources: &BTreeMap<String, Source>,
) -> Result<(), ConfigError> {
    let test = sources.values().find(|source| source.settings.is_test());
    let live = sources.values().find(|source| !source.settings.is_test());
    let (Some(test), Some(live)) = (test, live) else {
        return Ok(());
    };
    let message = format!(
        "is false, but source {} takes real money, so a test card could pay a real order; \
         move this source to a configuration of its own, with another `database`",
        live.name
    );
    Err(file.error(&format!("sources.{}.live", test.name), message))
}

fn read_connection(table: &Table) -> Result<Connection, ConfigError> {
    let mut connection = Connection {
        url: None,
        api_key: table.optional_secret("api_key", table.get("api_key")?)?,
        secrets: table.secrets("secret", table.get("secret")?)?,
        network: Network::read(table, table.get("ca_file")?, table.get("proxy")?)?,
    };
    if let Some(url) = table.get::<String>("url")? {
        let is_onion = table
            .http_url("url", &url)?
            .domain()
            .is_some_and(|host| host.ends_with(".onion"));
        if is_onion && connection.network.proxy.is_none() {
            return Err(table.error(
                "url",
                "is an onion address; add proxy = \"socks5h://127.0.0.1:9050\"",
            ));
        }
        connection.url = Some(table.base_url("url", &url)?);
    }
    Ok(connection)
}

fn read_poll(
    table: &Table,
    connection: &Connection,
    provider: &dyn ProviderType,
) -> Result<Option<Millis>, ConfigError> {
    let has_key = connection.api_key.is_some();
    match table.get::<String>("poll")? {
        Some(poll) if poll.eq_ignore_ascii_case("off") => Ok(None),
        Some(_) if !has_key => Err(table.error("poll", "needs an api_key")),
        Some(poll) => table.interval("poll", Some(poll)),
        None if has_key => Ok(provider.default_poll()),
        None => Ok(None),
    }
}

fn read_since(table: &Table) -> Result<Option<Millis>, ConfigError> {
    // TOML has a date type of its own, so the quotes are optional.
    let text = match table.get("since")? {
        None => return Ok(None),
        Some(toml::Value::String(text)) => text,
        Some(date) => date.to_string(),
    };
    let (start, _) = table.check("since", parse_period(&text))?;
    Ok(Some(start))
}
