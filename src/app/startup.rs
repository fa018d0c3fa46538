//! Opening the shop, and picking up where the last run left off.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    delivery,
    goods::{keys, products},
    inbox, restore,
    sources::{enrol::enrol, recover},
};
use crate::{
    config::Config,
    context::{App, LiveSource, Options, Result, ServerLock, Shop},
    domain::source::{SourceId, SourcePolicy},
    effects::{self, Call, Perform},
    store::{self, Store, sources::SourceRecord},
    views::payload,
};

/// `lock` is the server's, if the caller holds it.
pub fn open(mut config: Config, options: Options, lock: Option<&ServerLock>) -> Result<App> {
    // A mistake in a template must stop us before the database is made or migrated.
    build_effects(&config)?;
    let store = Store::open(&config.database, lock)?;
    // This must be the first write, as any write makes the database look current to the next start.
    if let Some(marker_progress) = store.found_restored {
        let now = options.clock.now();
        store
            .submit(move |db| restore::quarantine(db, marker_progress, now))
            .wait()?;
    }
    config.catalogue.discontinued = products::record(&store, &config)?;
    let records = enrol(&store, &config, options.clock.now())?;
    let sources = live_sources(&config, &records);
    let shop = Shop {
        installation: store.installation.clone(),
        policies: policies(&records, &sources),
        effects: build_effects(&config)?,
        sources,
        config,
        options,
    };
    Ok(App {
        shop: Arc::new(shop),
        store,
    })
}

/// Renders every template against sample payloads, so that a broken one stops start-up and not a sale.
fn build_effects(config: &Config) -> Result<BTreeMap<String, Box<dyn Perform>>> {
    let mut built = BTreeMap::new();
    for (name, effect) in &config.effects {
        let broken = |failure| config.file.error(&format!("effects.{name}"), failure);
        let performer = effects::build(effect, config).map_err(broken)?;
        for sample in effect
            .on
            .iter()
            .flat_map(|trigger| payload::samples(*trigger, config))
        {
            let call = Call {
                key: "sample",
                payload: &sample.to_json(),
                to: Some("buyer@example.com"),
                now: 0,
            };
            performer.preview(&call).map_err(broken)?;
        }
        built.insert(name.clone(), performer);
    }
    Ok(built)
}

fn live_sources(config: &Config, records: &[SourceRecord]) -> Vec<LiveSource> {
    let mut sources = Vec::new();
    for source in config.sources.values() {
        let record = records
            .iter()
            .find(|record| record.is_configured && record.profile.name == source.name);
        sources.extend(record.map(|record| LiveSource::new(source, record, config)));
    }
    sources
}

fn policies(records: &[SourceRecord], sources: &[LiveSource]) -> BTreeMap<SourceId, SourcePolicy> {
    let mut policies = BTreeMap::new();
    for record in records {
        policies.insert(
            record.id,
            SourcePolicy {
                since: record.since,
                ..SourcePolicy::default()
            },
        );
    }
    for source in sources {
        let policy = SourcePolicy {
            since: source.since,
            allow_discounts: source.config.settings.allows_discounts(),
            allow_zero_conf: source.config.settings.allows_zero_conf(),
            wording: source.config.provider.wording(),
        };
        policies.insert(source.id, policy);
    }
    policies
}

/// Only the server, holding its lock, may call this: to anyone else a running intent is really running.
pub fn recover(app: &App) -> Result<()> {
    app.write(|tx| {
        store::installation::mark_in_use(tx.db)?;
        delivery::recover_interrupted(tx)?;
        recover::review_removed(tx)?;
        products::report_unrecorded(tx)?;
        for product in tx.shop.config.catalogue.all() {
            keys::serve_waiting(tx, product)?;
        }
        inbox::owner::retry_stuck(tx)
    })?;
    for source in &app.shop.sources {
        recover::reread_ignored(app, source)?;
    }
    Ok(())
}

/// Leaves the database as one whole file, for whoever copies it once the server has stopped.
pub fn close(app: &App) -> Result<()> {
    app.store.empty_log()?;
    Ok(())
}
