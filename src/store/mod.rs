//! The database. This is the only code that names rusqlite. Each table has a module of functions over a `Db`.

pub mod activations;
pub mod bodies;
pub mod checkouts;
mod checkpoints;
mod columns;
mod connection;
mod db;
pub mod doubts;
pub mod entitlements;
pub mod events;
mod files;
mod health;
pub mod installation;
pub mod intents;
pub mod keys;
pub mod lanes;
pub mod ledger;
pub mod lists;
mod marker;
mod migrations;
pub mod notices;
pub mod orders;
pub mod payments;
pub mod products;
pub mod retention;
pub mod schedule;
pub mod search;
mod signal;
pub mod sources;
pub mod subscriptions;
pub mod totals;
mod writer;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use r2d2_sqlite::SqliteConnectionManager;
use scheduled_thread_pool::ScheduledThreadPool;

use self::{checkpoints::Checkpoints, marker::Marker, writer::Writer};
use crate::{domain::ids::InstallationSecret, store::writer::Progress};

pub use db::Db;
pub use files::{ServerLock, replace_database, verify_backup};
pub use health::{Health, WriteFault};
pub use signal::{Signal, Signals};
pub use writer::Pending;

const READERS: u32 = 4;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the database cannot be used just now: {0}")]
    Unavailable(String),
    #[error("{}: {reason}", path.display())]
    File { path: PathBuf, reason: String },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl Error {
    fn file(path: &Path, reason: impl ToString) -> Self {
        Self::File {
            path: path.to_owned(),
            reason: reason.to_string(),
        }
    }
}

pub struct Store {
    pub installation: InstallationSecret,
    pub signals: Arc<Signals>,
    pub health: Arc<Health>,
    /// Set if the file was found to be an older copy: the progress that the marker held.
    pub found_restored: Option<i64>,
    path: PathBuf,
    readers: r2d2::Pool<SqliteConnectionManager>,
    writer: Writer,
}

impl Store {
    /// Creates or migrates the file. If it is `found_restored`, the first write must deal with that.
    /// `lock` is the server's, if the caller holds it.
    pub fn open(path: &Path, lock: Option<&ServerLock>) -> Result<Self> {
        if Marker::read(path)?.is_some_and(|seen| seen.progress > 0)
            && files::is_missing_or_empty(path)
        {
            let fix = "put it back or run `paidonce restore BACKUP`; \
                       to start with nothing, delete the .marker file too";
            return Err(Error::file(
                path,
                format!("it is gone, though its marker shows that it held records; {fix}"),
            ));
        }
        let mut connection = connection::open_writer(path)?;
        let is_new = match (migrations::format_of(&connection, path)?, lock) {
            (migrations::FORMAT, _) => false,
            (0, _) | (_, Some(_)) => migrations::migrate(&mut connection, path)?,
            (_, None) => {
                // An older server may be running, and its tables must not change under it.
                let _lock = ServerLock::take(path)?;
                migrations::migrate(&mut connection, path)?
            }
        };
        let installation = installation::secret(&Db::new(&connection))?;
        // Another process may be at work. It makes the marker before its first commit, and moves it on after each.
        let had_records = totals::progress(&Db::new(&connection))? > 0;
        let recorded = Marker::read(path)?;
        let progress = totals::progress(&Db::new(&connection))?;
        let alive_at = installation::alive_at(&Db::new(&connection))?;
        let marker = Marker::open(path, &installation)?;
        let health = Arc::new(Health::default());
        if recorded.as_ref().is_some_and(|seen| seen.writes_fail) {
            health.note_failure("the last write failed".to_owned());
        }
        let found_restored = match recorded {
            _ if is_new => marker.write_durably(progress).map(|()| None)?,
            Some(seen) if seen.is_copy || seen.progress > progress => Some(seen.progress),
            Some(seen) if seen.fingerprint != installation.fingerprint() => Some(seen.progress),
            Some(seen) if seen.is_outrun_by(progress, alive_at) => Some(seen.progress),
            None if had_records => Some(0),
            Some(_) | None => None,
        };
        let readers = r2d2::Pool::builder()
            .max_size(READERS)
            .min_idle(Some(0))
            .thread_pool(Arc::new(
                ScheduledThreadPool::builder().num_threads(1).build(),
            ))
            .test_on_check_out(false)
            .connection_timeout(Duration::from_secs(5))
            .build_unchecked(
                SqliteConnectionManager::file(path).with_init(connection::prepare_reader),
            );
        let signals = Arc::new(Signals::default());
        let writer = Checkpoints::start(path)
            .and_then(|checkpoints| {
                let progress = Progress {
                    marker,
                    health: Arc::clone(&health),
                    last: progress,
                };
                Writer::start(connection, progress, checkpoints, Arc::clone(&signals))
            })
            .map_err(|error| Error::file(path, error))?;
        Ok(Self {
            installation,
            signals,
            health,
            found_restored,
            path: path.to_owned(),
            readers,
            writer,
        })
    }

    /// Runs `query` on one consistent snapshot.
    pub fn read<T, E: From<Error>>(&self, query: impl FnOnce(&Db) -> Result<T, E>) -> Result<T, E> {
        let mut connection = self.reader()?;
        let snapshot = connection.transaction().map_err(Error::from)?;
        query(&Db::new(&snapshot))
    }

    /// Queues `job` for the writer. Its changes are all on disk when the result is `Ok`, and all gone when it is `Err`.
    pub fn submit<T, E>(
        &self,
        job: impl FnOnce(&Db) -> Result<T, E> + Send + 'static,
    ) -> Pending<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.writer.submit(job)
    }

    fn reader(&self) -> Result<r2d2::PooledConnection<SqliteConnectionManager>> {
        self.readers
            .get()
            .map_err(|error| Error::Unavailable(error.to_string()))
    }
}
