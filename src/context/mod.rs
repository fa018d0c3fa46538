//! What use cases and views work with: the open shop, and a transaction on its database.

mod awaited;
mod error;
pub mod find;
mod offers;
mod refusals;
mod signing_secrets;
mod source;

use std::{
    borrow::Cow,
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering},
    },
};

use crate::{
    clock::Clock,
    config::Config,
    domain::{
        ids::InstallationSecret,
        intent::Intent,
        source::{SourceId, SourcePolicy},
        time::Millis,
    },
    effects::Perform,
    store::{self, Db, Store},
};

pub use error::{Error, Result};
pub use refusals::Verdict;
pub use source::LiveSource;

pub use crate::store::{Pending, ServerLock, Signal, Signals};

#[derive(Clone, Default)]
pub struct Options {
    pub clock: Clock,
    /// Marks all that effects send as a test.
    pub is_test: bool,
}

/// What the process keeps in memory.
pub struct Shop {
    pub config: Config,
    pub options: Options,
    pub installation: InstallationSecret,
    /// Those in the configuration, in the order of their names.
    pub sources: Vec<LiveSource>,
    pub health: Arc<store::Health>,
    /// When this process last looked at the clock.
    pub last_seen: AtomicI64,
    pub effects: BTreeMap<String, Box<dyn Perform>>,
}

impl Shop {
    /// A former name works too, so that a rename breaks no webhook or return link.
    pub fn source(&self, name: &str) -> Result<&LiveSource> {
        let current = self.sources.iter().find(|source| source.name() == name);
        let renamed = || {
            self.sources
                .iter()
                .find(|source| source.former_names.iter().any(|former| former == name))
        };
        current
            .or_else(renamed)
            .ok_or_else(|| Error::no_such("source", name))
    }

    /// None if it has left the configuration.
    pub fn source_by_id(&self, id: SourceId) -> Option<&LiveSource> {
        self.sources.iter().find(|source| source.id == id)
    }

    pub fn page_url(&self, order_id: &str) -> String {
        format!(
            "{}/orders/{}",
            self.config.base_url(),
            self.installation.page_token(order_id)
        )
    }

    pub fn idempotency_key(&self, intent: &Intent) -> String {
        self.installation
            .idempotency_key(&intent.lane, &intent.subject)
    }
}

/// A transaction. Everything in it happens at the one time `now`.
pub struct Tx<'a> {
    pub db: &'a Db<'a>,
    pub shop: &'a Shop,
    pub now: Millis,
}

impl<'a> Tx<'a> {
    pub fn configured_source(&self, id: SourceId) -> Result<&'a LiveSource> {
        match self.shop.source_by_id(id) {
            Some(source) => Ok(source),
            None => Err(Error::no_such("source", &self.source_name(id)?)),
        }
    }

    /// Also for a source that has left the configuration.
    pub fn policy(&self, id: SourceId) -> Result<SourcePolicy> {
        let standing = store::sources::standing(self.db, id)?;
        let Some(LiveSource {
            config, provider, ..
        }) = self.shop.source_by_id(id)
        else {
            return Ok(SourcePolicy {
                since: standing.since,
                ..SourcePolicy::default()
            });
        };
        Ok(SourcePolicy {
            since: config.since.unwrap_or(standing.since),
            is_test: config.settings.is_test(),
            allow_discounts: config.settings.allows_discounts(),
            allow_zero_conf: config.settings.allows_zero_conf(),
            ignores_unmatched: config.ignores_unmatched,
            has_checkouts: standing.has_checkouts,
            is_self_hosted: provider.is_self_hosted(),
            wording: config.provider.wording(),
        })
    }

    /// Its name in the configuration or, if it has left, its last one.
    pub fn source_name(&self, id: SourceId) -> Result<Cow<'_, str>> {
        match self.shop.source_by_id(id) {
            Some(source) => Ok(source.name().into()),
            None => Ok(store::sources::get(self.db, id)?.profile.name.into()),
        }
    }
}

/// The shop with its database. `app::startup::open` makes one.
pub struct App {
    pub shop: Arc<Shop>,
    pub store: Arc<Store>,
    is_retired: AtomicBool,
}

impl App {
    pub fn new(shop: Arc<Shop>, store: Arc<Store>) -> Self {
        Self {
            shop,
            store,
            is_retired: false.into(),
        }
    }

    /// All later writes through this handle fail, so that work begun under an old configuration is cut as by a crash.
    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::SeqCst);
    }
    pub fn config(&self) -> &Config {
        &self.shop.config
    }

    pub fn now(&self) -> Millis {
        self.shop.options.clock.now()
    }

    /// Runs `query` on one consistent snapshot.
    pub fn read<T>(&self, query: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.store.read(|db| {
            query(&Tx {
                db,
                shop: &self.shop,
                now: self.now(),
            })
        })
    }

    /// Returns once the job's changes are all on disk, or all undone.
    pub fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(job).wait()
    }

    /// As `write`, for one of a long series. It then leaves a pause, in which another process can take the lock.
    pub fn write_in_turn<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let started = std::time::Instant::now();
        let result = self.write(job);
        std::thread::sleep(started.elapsed() / 4);
        result
    }

    /// As `write`, for a caller that must not block.
    pub fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
    ) -> Pending<T, Error> {
        let (shop, is_retired) = (
            Arc::clone(&self.shop),
            self.is_retired.load(Ordering::SeqCst),
        );
        self.store.submit(move |db| {
            if is_retired {
                return Err(
                    store::Error::Unavailable("this work has been stopped".to_owned()).into(),
                );
            }
            job(&Tx {
                db,
                shop: &shop,
                now: shop.options.clock.now(),
            })
        })
    }
}
