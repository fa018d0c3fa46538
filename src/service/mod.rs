//! The use cases. The CLI, the API, the dashboard and the worker all call these and nothing below them.

mod alerts;
mod attention;
mod backups;
mod buyer;
mod doctor;
mod goods;
pub mod import;
mod inbox;
mod intents;
mod lookups;
mod orders;
mod payload;
mod payments;
mod polling;
mod presenting;
mod queries;
mod refunds;
mod retention;
mod running;
mod settle;
mod sources;
mod startup;
mod timeline;
pub mod views;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
};

pub use attention::{Attention, Stats};
pub use backups::restore_backup;
pub use buyer::{BuyerPage, Download, KeyCheck, Return};
pub use doctor::examine_key;
pub use inbox::{Receipt, Refusal};
pub use intents::IntentAction;
pub use orders::{NewItem, NewOrder, Resend};
pub use polling::{PollScope, SyncReport};
pub use queries::{Page, Query};
pub use running::{Finished, Job, Lane, Round};
pub use sources::SourceView;
pub use startup::AfterRestore;
pub use timeline::Moment;

use self::sources::LiveSource;
use crate::{
    config::{Config, ConfigError},
    domain::{ids::Installation, retry::Failure, review::SourcePolicy, states::Category, text::quoted, time::Millis},
    effects::Perform,
    store::{self, Db, Store},
};
pub use crate::{
    providers::{Finding, Severity},
    store::{Bell, Bells, Pending, ServerLock},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{field}: {message}")]
    Invalid { field: String, message: String },
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Provider(#[from] Failure),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn invalid(field: &str, message: impl Into<String>) -> Self {
        Self::Invalid { field: field.to_owned(), message: message.into() }
    }

    fn no_such(kind: &str, id: &str) -> Self {
        Self::NotFound(format!("there is no {kind} {}", quoted(id)))
    }

    /// For a provider that meets our own trouble in the middle of its work.
    fn into_failure(self) -> Failure {
        match self {
            Self::Provider(failure) => failure,
            other => Failure::new(Category::Unreachable, other.to_string()),
        }
    }
}

/// The system's time, unless a demo has shifted it or a simulation has stopped it.
#[derive(Clone, Default)]
pub struct Clock {
    is_stopped: bool,
    offset: Arc<AtomicI64>,
}

impl Clock {
    pub fn stopped_at(now: Millis) -> Self {
        Self { is_stopped: true, offset: Arc::new(now.into()) }
    }

    pub fn now(&self) -> Millis {
        self.offset.load(Ordering::SeqCst) + if self.is_stopped { 0 } else { jiff::Timestamp::now().as_millisecond() }
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub fn advance(&self, by: Millis) {
        self.offset.fetch_add(by, Ordering::SeqCst);
    }
}

#[derive(Clone, Default)]
pub struct Options {
    pub clock: Clock,
    /// Marks all that effects send as a test.
    pub is_test: bool,
}

/// What does not change while the process runs.
struct Shop {
    config: Config,
    options: Options,
    installation: Installation,
    sources: BTreeMap<String, LiveSource>,
    policies: BTreeMap<String, SourcePolicy>,
    effects: BTreeMap<String, Box<dyn Perform>>,
}

pub struct Service {
    shop: Arc<Shop>,
    store: Store,
}

/// A transaction, and what its use case needs to know.
struct Tx<'a> {
    db: &'a Db<'a>,
    shop: &'a Shop,
    now: Millis,
}

impl Service {
    pub fn config(&self) -> &Config {
        &self.shop.config
    }

    pub fn now(&self) -> Millis {
        self.shop.options.clock.now()
    }

    pub fn bells(&self) -> &Bells {
        &self.store.bells
    }

    fn read<T>(&self, query: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.store.read(|db| query(&Tx { db, shop: &self.shop, now: self.now() }))
    }

    fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Tx) -> Result<T> + Clone + Send + 'static,
    ) -> Pending<T, Error> {
        let shop = Arc::clone(&self.shop);
        self.store.submit(move |db| job(&Tx { db, shop: &shop, now: shop.options.clock.now() }))
    }

    fn write<T: Send + 'static>(&self, job: impl FnOnce(&Tx) -> Result<T> + Clone + Send + 'static) -> Result<T> {
        self.submit(job).wait()
    }
}
