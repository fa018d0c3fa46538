//! A configured source at work.

use std::sync::atomic::{AtomicI64, Ordering};

use super::{awaited::AwaitedCheckouts, refusals::Refusals, signing_secrets::SigningSecrets};
use parking_lot::Mutex;

use crate::{
    config::{Config, Source},
    domain::{
        failure::{Failure, FailureKind},
        skew,
        source::SourceId,
        time::{DAY, Millis, SECOND},
    },
    providers::{Headers, Provider},
    store::sources::SourceRecord,
};

pub struct LiveSource {
    pub id: SourceId,
    pub config: Source,
    /// Those that no source has now.
    pub former_names: Vec<String>,
    pub provider: Box<dyn Provider>,
    pub secrets: SigningSecrets,
    pub refusals: Refusals,
    pub awaited: AwaitedCheckouts,
    pub offers: super::offers::KnownOffers,
    /// How far the provider's clock was ahead of ours when we last saw it.
    clock_lead: Mutex<Option<Millis>>,
    rate_limited_until: AtomicI64,
}

impl LiveSource {
    pub fn new(source: &Source, record: &SourceRecord, config: &Config) -> Self {
        let mut former_names = record.former_names.clone();
        former_names.retain(|name| !config.sources.contains_key(name));
        let names = [&source.name].into_iter().chain(&former_names);
        let secret_files = names
            .map(|name| config.connected_secret_file(name))
            .collect();
        Self {
            id: record.id,
            config: source.clone(),
            provider: source
                .settings
                .connect(&source.connection, &config.catalogue),
            secrets: SigningSecrets::new(source.connection.secrets.clone(), secret_files),
            refusals: Refusals::default(),
            awaited: AwaitedCheckouts::default(),
            offers: Default::default(),
            clock_lead: Mutex::default(),
            rate_limited_until: 0.into(),
            former_names,
        }
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn provider_name(&self) -> &'static str {
        self.config.provider.name()
    }

    pub fn has_api_key(&self) -> bool {
        self.config.connection.api_key.is_some()
    }

    pub fn verify(&self, headers: &dyn Headers, body: &[u8], now: Millis) -> Result<(), String> {
        let check = || match self.secrets.current().as_slice() {
            [] => Err("the source has no secret; add one, or run `paidonce connect`".to_owned()),
            secrets => self.provider.verify(headers, body, secrets, now),
        };
        let verdict = check();
        // `connect` may have saved a new secret, and a provider may not retry after a 401.
        if verdict.is_err() && self.secrets.reload() {
            return check();
        }
        verdict
    }

    /// Records a request that was turned away.
    pub fn note_refusal(&self, cause: &str, now: Millis) {
        self.refusals.add(self.name(), cause, now);
    }

    pub fn clock_lead(&self) -> Option<Millis> {
        *self.clock_lead.lock()
    }

    /// What the provider's clock shows when ours shows `ours`, as far as we know.
    pub fn provider_time(&self, ours: Millis) -> Millis {
        ours + self.clock_lead().unwrap_or(0)
    }

    pub fn note_provider_time(&self, theirs: Option<Millis>, now: Millis) {
        if let Some(theirs) = theirs {
            *self.clock_lead.lock() = Some(skew::lead(theirs, now));
        }
    }

    /// To be called straight after the provider has answered.
    pub fn note_reply_time(&self, now: Millis) {
        self.note_provider_time(self.provider.take_reply_time(), now);
    }

    /// The provider has asked not to be called before this.
    pub fn rate_limited_until(&self, now: Millis) -> Millis {
        let until = self.rate_limited_until.load(Ordering::Relaxed);
        // No wait is longer than a day, unless the clock has since been set back.
        if until - now > DAY {
            self.rate_limited_until.swap(0, Ordering::Relaxed).min(now)
        } else {
            until
        }
    }

    /// A 429 is about the whole API key, so every call to the provider waits.
    pub fn note_rate_limit(&self, failure: &Failure, now: Millis) {
        if failure.kind == FailureKind::Busy {
            let wait = failure.retry_after.unwrap_or(SECOND).clamp(0, DAY);
            self.rate_limited_until
                .fetch_max(now + wait, Ordering::Relaxed);
        }
    }
}
