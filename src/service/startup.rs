//! Opening the service, and picking up where the last run, or a backup, left off.

use std::{collections::BTreeMap, sync::Arc};

use super::{IntentAction, Options, Result, Service, Shop, Tx, payload, sources::LiveSource};
use crate::{
    config::Config,
    domain::{
        retry::Failure,
        review::SourcePolicy,
        states::{Category, IntentState, NoticeKind, Review, Trigger},
        time::{Millis, SECOND},
    },
    effects::{self, Perform},
    store::{self, Db, Store},
};

const BATCH: usize = 200;

/// What to assume of everything that a restore left in doubt.
#[derive(Clone, Copy, PartialEq, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AfterRestore {
    Delivered,
    DeliverAgain,
}

impl Service {
    pub fn open(config: Config, options: Options) -> Result<Self> {
        let effects = build_effects(&config)?;
        let store = Store::open(&config.database)?;
        let now = options.clock.now();
        if let Some(progress) = store.found_restored {
            store.submit(move |db| quarantine(db, progress, now)).wait()?;
        }
        let (mut sources, mut policies) = (BTreeMap::new(), BTreeMap::new());
        for (name, source) in &config.sources {
            let since = enrol(&store, name, source.identity(), now)?;
            let (allow_discounts, allow_zero_conf) = (source.allow_discounts, source.allow_zero_conf);
            policies.insert(
                name.clone(),
                SourcePolicy { since: source.since.unwrap_or(since), allow_discounts, allow_zero_conf },
            );
            sources.insert(name.clone(), LiveSource::new(source, &config));
        }
        let shop = Shop { installation: store.installation.clone(), config, options, sources, policies, effects };
        Ok(Self { shop: Arc::new(shop), store })
    }

    /// Only the server, holding its lock, may call this: to anyone else a running intent is really running.
    pub fn recover(&self) -> Result<()> {
        self.write(|tx| {
            tx.db.mark_in_use()?;
            tx.recover_intents()?;
            tx.review_removed_sources()?;
            tx.shop.config.catalogue.products().try_for_each(|product| tx.serve_key_debts(product).map(drop))
        })?;
        self.retry_stuck_events()?;
        self.shop.sources.keys().try_for_each(|source| self.reconsider_if_settings_changed(source))
    }

    fn reconsider_if_settings_changed(&self, source: &str) -> Result<()> {
        let settings = self.shop.source(source)?.provider.settings();
        if self.read(|tx| Ok(tx.db.source(source)?.is_some_and(|row| row.settings == settings)))? {
            return Ok(());
        }
        let mut after = Some(0);
        while let Some(seq) = after {
            let (source, settings) = (source.to_owned(), settings.clone());
            after = self.write(move |tx| {
                if seq == 0 {
                    tx.close_notice(NoticeKind::IgnoredEvents, &source)?;
                }
                let events = tx.db.events_held_by_setting(&source, seq, BATCH)?;
                events.iter().try_for_each(|event| tx.reconsider(event.seq))?;
                if events.is_empty() {
                    tx.db.set_source_settings(&source, &settings)?;
                }
                Ok(events.last().map(|event| event.seq))
            })?;
        }
        Ok(())
    }

    /// Leaves the database as one whole file, for whoever copies it once the server has stopped.
    pub fn close(&self) -> Result<()> {
        Ok(self.store.empty_log().map(drop)?)
    }

    pub fn pause(&self) -> Result<()> {
        self.write(|tx| Ok(tx.db.set_paused(true)?))
    }

    /// Returns how many payments and intents were settled by `assumption`.
    pub fn resume(&self, assumption: Option<AfterRestore>) -> Result<usize> {
        self.write(move |tx| {
            let settled = assumption.map_or(Ok(0), |assumption| tx.settle_restore(assumption))?;
            tx.db.set_paused(false)?;
            Ok(settled)
        })
    }
}

impl Tx<'_> {
    /// Their notices close, unless they have left events undecided.
    fn review_removed_sources(&self) -> Result<()> {
        let is_removed = |source: &String| !self.shop.sources.contains_key(source);
        for kind in [NoticeKind::SourceFailing, NoticeKind::StuckEvents, NoticeKind::IgnoredEvents] {
            for notice in self.db.open_notices(kind, BATCH)?.iter().filter(|notice| is_removed(&notice.subject)) {
                self.close_notice(kind, &notice.subject)?;
            }
        }
        for source in self.db.sources_with_waiting_events()?.into_iter().filter(is_removed) {
            let message = format!(
                "Events at {source} are undecided, and that source has left the configuration. \
                 Put it back, or look into each with `paidonce events list` and dismiss it."
            );
            self.open_notice(NoticeKind::StuckEvents, &source, message, None)?;
        }
        Ok(())
    }

    fn settle_restore(&self, assumption: AfterRestore) -> Result<usize> {
        let action = if assumption == AfterRestore::Delivered { IntentAction::Done } else { IntentAction::Retry };
        let mut settled = 0;
        for seq in self.db.payments_held_for(Review::AfterRestore)? {
            // Settling one payment can settle another of the same order.
            let Some(payment) = self.db.payment(seq)?.filter(|payment| payment.review == Some(Review::AfterRestore))
            else {
                continue;
            };
            if let Some(order) = self.approve_after_restore(payment)?.filter(|_| assumption == AfterRestore::Delivered)
            {
                self.write_off_pool_keys(&order)?;
                let mut intents = self.db.intents_of_order(order.seq)?;
                intents.retain(|intent| intent.trigger == Trigger::OrderPaid && intent.state == IntentState::Pending);
                intents.into_iter().try_for_each(|intent| self.act_on_intent(intent, action))?;
            }
            settled += 1;
        }
        for seq in self.db.intents_in(IntentState::Unknown)? {
            let Some(intent) = self.db.intent(seq)?.filter(|intent| intent.category == Some(Category::Restored)) else {
                continue;
            };
            let action = match intent.trigger {
                // A refund looks for itself at the provider, so it need not be guessed at.
                Trigger::RefundRequested => IntentAction::Retry,
                _ if action == IntentAction::Retry && self.is_withdrawn(&intent)? => IntentAction::Cancel,
                _ => action,
            };
            self.act_on_intent(intent, action)?;
            settled += 1;
        }
        Ok(settled)
    }
}

/// Renders every template against sample payloads, so that a broken one stops start-up and not a sale.
fn build_effects(config: &Config) -> Result<BTreeMap<String, Box<dyn Perform>>> {
    let mut built = BTreeMap::new();
    for (name, effect) in &config.effects {
        let broken = |failure: Failure| config.file.error(&format!("effects.{name}"), failure);
        let performer = effects::build(effect, config).map_err(broken)?;
        for payload in effect.on.iter().flat_map(|trigger| payload::samples(*trigger, config)) {
            performer
                .preview(&effects::Call { key: "sample", payload: &payload, to: Some("buyer@example.com"), now: 0 })
                .map_err(broken)?;
        }
        built.insert(name.clone(), performer);
    }
    Ok(built)
}

/// Returns when the store or account was first configured.
fn enrol(store: &Store, name: &str, identity: String, now: Millis) -> store::Result<Millis> {
    if let Some(row) = store.read(|db| db.source(name))?.filter(|row| row.identity == identity) {
        return Ok(row.since);
    }
    let name = name.to_owned();
    let enrolled = store.submit(move |db| {
        db.enrol_source(&name, &identity, now - now % SECOND)?;
        Ok(db.source(&name)?.map_or(now, |row| row.since))
    });
    enrolled.wait()
}

/// This copy does not know what was delivered after it was made, so nothing unfinished may go out unasked.
fn quarantine(db: &Db, marker_progress: i64, now: Millis) -> store::Result<()> {
    db.record_restore(marker_progress, now)?;
    db.freeze_pools()?;
    for state in [IntentState::Pending, IntentState::Running, IntentState::Failed, IntentState::Cancelled] {
        for seq in db.intents_in(state)? {
            // A delivery that a refund cancelled could be armed again; one the owner cancelled could not.
            let intent = db
                .intent(seq)?
                .filter(|intent| state != IntentState::Cancelled || intent.category == Some(Category::Revoked));
            intent.map(|intent| super::intents::doubt_after_restore(db, intent, now)).transpose()?;
        }
    }
    db.log(log::Level::Warn, || {
        "the database is an older copy, so effects are paused; see `paidonce resume --help`".to_owned()
    });
    Ok(())
}
