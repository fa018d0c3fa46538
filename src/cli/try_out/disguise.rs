//! The user's configuration, rewritten so that it needs no secret and reaches nothing real.

use std::path::Path;

use anyhow::Result;
use toml::{Table, Value};

use crate::{
    clock::Clock,
    sandbox::{
        self, API_KEY, SECRET, StandIn, pretend::Surroundings, receiver::Receiver, smtp::Smtp,
    },
    settings::Secret,
};

/// What an effect keeps when its calls are only shown.
const SHOWN_EFFECT_KEYS: [&str; 5] = ["on", "products", "sources", "body", "idempotent"];

fn tables<'t>(
    settings: &'t mut Table,
    name: &str,
) -> impl Iterator<Item = (&'t String, &'t mut Table)> {
    let entries = settings
        .get_mut(name)
        .and_then(Value::as_table_mut)
        .into_iter()
        .flatten();
    entries.filter_map(|(name, value)| Some((name, value.as_table_mut()?)))
}

fn set(table: &mut Table, key: &str, value: impl Into<Value>) {
    table.insert(key.to_owned(), value.into());
}

pub fn point_at_stand_ins(
    settings: &mut Table,
    dir: &Path,
    sends_effects: bool,
) -> Result<Surroundings> {
    let around = Surroundings {
        providers: replace_sources(settings)?,
        receiver: Receiver::start()?,
        smtp: Smtp::start()?,
    };
    set(
        settings,
        "database",
        dir.join("try.db").to_string_lossy().as_ref(),
    );
    set(settings, "public_url", "http://127.0.0.1");
    set(settings, "review_delay", "1s");
    settings.remove("backup");
    if settings
        .get("admin_token")
        .is_none_or(|token| !is_at_hand(token))
    {
        set(settings, "admin_token", Secret::random().expose());
    }
    if let Some(smtp) = settings.get_mut("smtp").and_then(Value::as_table_mut) {
        smtp.remove("ca_file");
        set(smtp, "url", around.smtp.url());
    }
    let sources: Vec<&str> = around
        .providers
        .iter()
        .map(|(name, _)| name.as_str())
        .collect();
    for (_, product) in tables(settings, "products") {
        product.entry("buy").or_insert(sources.clone().into());
    }
    for (name, effect) in tables(settings, "effects").filter(|_| !sends_effects) {
        let kind = effect
            .get("type")
            .and_then(Value::as_str)
            .unwrap_or_default()
            .to_ascii_lowercase();
        if kind == "http" || kind == "command" {
            // A body is escaped by its content type.
            let mut headers = effect
                .get("headers")
                .and_then(Value::as_table)
                .cloned()
                .unwrap_or_default();
            headers.retain(|name, _| name.eq_ignore_ascii_case("content-type"));
            effect.retain(|key, _| SHOWN_EFFECT_KEYS.contains(&key));
            set(effect, "headers", headers);
            set(effect, "type", "http");
            set(effect, "url", format!("{}/{name}", around.receiver.url()));
        }
    }
    Ok(around)
}

/// The user's own token is kept if we can, so that their backend works as it is.
fn is_at_hand(secret: &Value) -> bool {
    secret.is_str()
        || secret
            .get("env")
            .and_then(Value::as_str)
            .is_some_and(|name| std::env::var(name).is_ok())
}

fn replace_sources(settings: &mut Table) -> Result<Vec<(String, Box<dyn StandIn>)>> {
    if tables(settings, "sources").next().is_none() {
        let lines = sandbox::start(
            sandbox::DEFAULT_PROVIDER,
            &Table::new(),
            &Clock::default(),
            0,
        )?
        .source_lines();
        set(
            settings,
            "sources",
            format!("[shop]\n{lines}").parse::<Table>()?,
        );
    }
    let mut providers = Vec::new();
    for (name, source) in tables(settings, "sources") {
        let kind = source
            .get("provider")
            .and_then(Value::as_str)
            .unwrap_or_default()
            .to_ascii_lowercase();
        let provider = sandbox::start(&kind, source, &Clock::default(), 0)?;
        source.retain(|key, _| !["proxy", "ca_file", "since", "browser_url"].contains(&key));
        set(source, "url", provider.url());
        set(source, "api_key", API_KEY);
        set(source, "secret", SECRET);
        providers.push((name.clone(), provider));
    }
    Ok(providers)
}
