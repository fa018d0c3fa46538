//! Opening the shop, and picking up where the last run left off.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    delivery,
    goods::{keys, products},
    inbox, notices,
    payments::books,
    presence, restore,
    sources::{enrol::enrol, recover, refused},
};
use crate::{
    app::subscriptions,
    config::Config,
    context::{App, LiveSource, Options, Result, ServerLock, Shop},
    domain::{
        notice::{Notice, NoticeKind},
        restore::Sign,
    },
    effects::{self, Call, Perform},
    store::{self, Store, keys::Freeze, sources::SourceRecord},
    views::payload,
};

/// `lock` is the server's, if the caller holds it.
pub fn open(config: Config, options: Options, lock: Option<&ServerLock>) -> Result<App> {
    // A mistake in a template must stop us before the database is made or migrated.
    build_effects(&config)?;
    let store = Arc::new(Store::open(&config.database, lock)?);
    let now = options.clock.now();
    // This must be the first write, as any write makes the database look current to the next start.
    if let Some(marker_progress) = store.found_restored {
        store
            .submit(move |db| restore::doubt::quarantine(db, marker_progress, now))
            .wait()?;
    }
    let app = configure(store, config, options)?;
    if app.store.found_restored.is_some() {
        // The other copy may also have known sources and pools that this one did not.
        app.write(move |tx| {
            store::keys::freeze_pools(tx.db, Freeze::UntilConfirmed)?;
            Ok(store::doubts::open_for_all(tx.db, Sign::Files, now)?)
        })?;
    }
    // The clock may have been put right since the last command. The shop has been down all the while.
    if app.read(|tx| Ok(store::doubts::is_any_open_ended(tx.db)?))? {
        app.write(move |tx| Ok(store::doubts::extend_open_ended(tx.db, now)?))?;
    }
    presence::tick(&app)?;
    books::review_after_upgrade(&app)?;
    Ok(app)
}

/// The same database under another configuration. `running` goes on working, whatever comes of this.
pub fn reopen(running: &App, config: Config) -> Result<App> {
    // A mistake in a template must stop us before anything of the new configuration is recorded.
    build_effects(&config)?;
    // The new shop starts with none of what the running one keeps in memory.
    refused::review(running, true)?;
    presence::beat(running)?;
    let app = configure(
        Arc::clone(&running.store),
        config,
        running.shop.options.clone(),
    )?;
    presence::tick(&app)?;
    Ok(app)
}

fn configure(store: Arc<Store>, mut config: Config, options: Options) -> Result<App> {
    products::record(&store, &mut config, options.clock.now())?;
    let records = enrol(&store, &config, options.clock.now())?;
    let shop = Shop {
        installation: store.installation.clone(),
        health: Arc::clone(&store.health),
        last_seen: presence::NEVER.into(),
        effects: build_effects(&config)?,
        sources: live_sources(&config, &records),
        config,
        options,
    };
    Ok(App::new(Arc::new(shop), store))
}

/// The owner may not be watching the log, where the caller has put it.
pub fn report_failed_reload(app: &App, trouble: &str) -> Result<()> {
    let notice = Notice::new(NoticeKind::ConfigurationRefused, "", trouble.to_owned());
    app.write(move |tx| {
        let alert_at = tx.now + tx.shop.config.review_delay;
        Ok(store::notices::open(
            tx.db,
            &notice,
            tx.now,
            Some(alert_at),
        )?)
    })
}

/// Renders every template against sample payloads, so that a broken one stops start-up and not a sale.
fn build_effects(config: &Config) -> Result<BTreeMap<String, Box<dyn Perform>>> {
    let mut built = BTreeMap::new();
    for (name, effect) in config
        .effects
        .iter()
        .filter(|(_, effect)| !effect.is_manual())
    {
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
            performer.check(&call).map_err(broken)?;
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

/// Only the server, holding its lock, may call this: to anyone else a running intent is really running.
pub fn recover(app: &App) -> Result<()> {
    app.write(|tx| {
        store::installation::set_alive_at(tx.db, tx.now)?;
        store::doubts::mark_served(tx.db)?;
        store::schedule::undo_future_plans(tx.db, tx.now, tx.shop.config.review_delay)?;
        notices::close(tx, NoticeKind::ConfigurationRefused, "")?;
        delivery::recover_interrupted(tx)?;
        recover::review_removed(tx)?;
        products::record_prices(tx)?;
        products::report_unrecorded(tx)?;
        store::subscriptions::check_those_with_no_order(tx.db, tx.now)?;
        for product in tx.shop.config.catalogue.all() {
            keys::serve_waiting(tx, product)?;
        }
        subscriptions::follow::apply_plans_now_known(tx)?;
        inbox::owner::retry_stuck(tx)
    })?;
    for source in &app.shop.sources {
        recover::reread_ignored(app, source)?;
        recover::ignore_unmatched(app, source)?;
    }
    Ok(())
}

/// Leaves the database as one whole file, for whoever copies it once the server has stopped.
pub fn close(app: &App) -> Result<()> {
    refused::review(app, true)?;
    presence::beat(app)?;
    app.store.empty_log()?;
    Ok(())
}
