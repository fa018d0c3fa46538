//! A configured source at work.

use std::sync::atomic::{AtomicI64, Ordering};

use super::{refusals::Refusals, signing_secrets::SigningSecrets};
use crate::{
    config::{Config, Source},
    domain::{
        failure::{Failure, FailureKind},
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
    /// Payments from before this are held, as they were probably delivered by hand.
    pub since: Millis,
    /// The furthest back that polling goes.
    pub poll_from: Millis,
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
            since: source.since.unwrap_or(record.since),
            poll_from: source
                .since
                .or(record.catch_up_from)
                .unwrap_or(record.since),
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

    /// The provider has asked not to be called before this.
    pub fn rate_limited_until(&self) -> Millis {
        self.rate_limited_until.load(Ordering::Relaxed)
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
