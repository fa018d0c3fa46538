//! Prometheus metrics, read from the database at each scrape.

use std::collections::BTreeMap;

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use crate::{
    context::{Result, Tx},
    views,
};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = [(&'static str, String); 1];

fn gauges(
    label: &'static str,
    values: impl IntoIterator<Item = (impl ToString, i64)>,
) -> Family<Labels, Gauge> {
    let family = Family::<Labels, Gauge>::default();
    for (name, value) in values {
        family
            .get_or_create(&[(label, name.to_string())])
            .set(value);
    }
    family
}

pub fn scrape(tx: &Tx) -> Result<String> {
    let (stats, products, sources) = (
        views::stats::get(tx)?,
        views::products::list(tx)?,
        views::sources::list(tx)?,
    );
    let mut registry = Registry::with_prefix("paidonce");
    registry.register(
        "deliveries",
        "Authentic webhook requests",
        ConstCounter::new(stats.deliveries.unsigned_abs()),
    );
    let states: [(&str, BTreeMap<_, _>); 4] = [
        ("events", stats.event_states),
        ("orders", stats.orders),
        ("payments", stats.payments),
        ("intents", stats.intents),
    ];
    for (name, counts) in states {
        registry.register(
            name,
            format!("The number of {name} in each state"),
            gauges("state", counts),
        );
    }
    registry.register(
        "payments_in_review",
        "Payments that wait for the owner",
        ConstGauge::new(stats.payments_in_review),
    );
    registry.register(
        "notices",
        "Other things that wait for the owner",
        ConstGauge::new(stats.notices),
    );
    registry.register(
        "paused",
        "1 while effects are paused",
        ConstGauge::new(i64::from(stats.paused)),
    );
    registry.register(
        "writes_failing",
        "1 while the database takes no writes",
        ConstGauge::new(i64::from(stats.writes_failing)),
    );
    let ages = [
        ("event", stats.oldest_pending_event_seconds),
        ("intent", stats.oldest_pending_intent_seconds),
    ];
    let ages = gauges("kind", ages.map(|(kind, age)| (kind, age.unwrap_or(0))));
    registry.register(
        "oldest_pending_age_seconds",
        "Age of the oldest pending work, or 0",
        ages,
    );

    let keys_left = products
        .iter()
        .filter_map(|product| Some((&product.id, product.keys_left?)));
    registry.register(
        "keys_left",
        "Keys in each pool",
        gauges("product", keys_left),
    );
    let stock = products
        .iter()
        .filter_map(|product| Some((&product.id, product.stock?)));
    registry.register(
        "stock",
        "Units in stock, negative when oversold",
        gauges("product", stock),
    );
    let failing = sources
        .iter()
        .map(|source| (&source.id, i64::from(source.poll_error.is_some())));
    registry.register(
        "poll_failing",
        "1 while polling fails",
        gauges("source", failing),
    );
    let refused = Family::<Labels, Counter>::default();
    for source in &sources {
        refused
            .get_or_create(&[("source", source.id.clone())])
            .inc_by(source.refused);
    }
    registry.register(
        "refused_requests",
        "Webhook requests refused since the server started",
        refused,
    );

    let mut text = String::new();
    encode(&mut text, &registry).map_err(std::io::Error::other)?;
    Ok(text)
}
