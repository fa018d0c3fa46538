//! The one thread that writes. Whatever is queued when it is free becomes one transaction and one sync.

use std::{sync::Arc, thread::JoinHandle};

use crossbeam_channel::{Receiver, Sender};
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::{
    Db, Error, Result, Signals, checkpoints::Checkpoints, health::Health, marker::Marker, totals,
};
use crate::crash;

const QUEUE: usize = 4096;
const LARGEST_BATCH: usize = 512;

/// The result of a queued job.
pub struct Pending<T, E>(oneshot::Receiver<Result<T, E>>);

impl<T, E: From<Error>> Pending<T, E> {
    pub fn wait(self) -> Result<T, E> {
        self.0
            .blocking_recv()
            .unwrap_or_else(|_| Err(overloaded().into()))
    }

    pub async fn done(self) -> Result<T, E> {
        self.0.await.unwrap_or_else(|_| Err(overloaded().into()))
    }
}

fn overloaded() -> Error {
    Error::Unavailable("too many writes are waiting".to_owned())
}

trait Job: Send {
    /// False if its changes must be undone.
    fn run(&mut self, db: &Db) -> bool;
    fn answer(self: Box<Self>, commit: &Result<()>);
}

type QueuedJob = Box<dyn Job>;
type Batch = Vec<QueuedJob>;

struct Closure<F, T, E> {
    work: Option<F>,
    result: Option<Result<T, E>>,
    reply: oneshot::Sender<Result<T, E>>,
}

impl<F: FnOnce(&Db) -> Result<T, E> + Send, T: Send, E: From<Error> + Send> Job
    for Closure<F, T, E>
{
    fn run(&mut self, db: &Db) -> bool {
        self.result = self.work.take().map(|work| work(db));
        matches!(self.result, Some(Ok(_)))
    }

    fn answer(self: Box<Self>, commit: &Result<()>) {
        let result = match (commit, self.result) {
            (Err(error), _) => Err(error.clone().into()),
            (Ok(()), result) => result.unwrap_or_else(|| Err(overloaded().into())),
        };
        // The caller may have gone away; what was committed stands.
        let _ = self.reply.send(result);
    }
}

/// How far the database has got, and whether it still takes writes.
pub struct Progress {
    pub marker: Marker,
    pub health: Arc<Health>,
    pub last: i64,
}

impl Progress {
    /// `commit` holds the new progress, if anything changed.
    fn note(&mut self, commit: &Result<Option<i64>>) {
        match commit {
            Ok(None) => return,
            Ok(Some(progress)) => {
                self.last = *progress;
                self.health.note_success();
            }
            Err(error) => self.health.note_failure(error.to_string()),
        }
        // Another process may have moved the marker on, so a failure must not write our older count over it.
        let marked = if commit.is_ok() {
            self.marker.write(self.last, false)
        } else {
            self.marker.note_failure()
        };
        if let Err(error) = marked {
            log::warn!("{error}");
        }
    }
}

pub struct Writer {
    running: Option<(Sender<QueuedJob>, JoinHandle<()>)>,
}

impl Writer {
    pub fn start(
        connection: Connection,
        progress: Progress,
        checkpoints: Checkpoints,
        signals: Arc<Signals>,
    ) -> std::io::Result<Self> {
        let (queue, jobs) = crossbeam_channel::bounded(QUEUE);
        let thread = std::thread::Builder::new()
            .name("writer".into())
            .spawn(move || run(&connection, &jobs, progress, checkpoints, &signals))?;
        Ok(Self {
            running: Some((queue, thread)),
        })
    }

    pub fn submit<T, E>(
        &self,
        work: impl FnOnce(&Db) -> Result<T, E> + Send + 'static,
    ) -> Pending<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (reply, result) = oneshot::channel();
        if let Some((queue, _)) = &self.running {
            // A job that does not fit is dropped with its reply channel, which its caller reads as overload.
            let _ = queue.try_send(Box::new(Closure {
                work: Some(work),
                result: None,
                reply,
            }));
        }
        Pending(result)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some((queue, thread)) = self.running.take() {
            drop(queue);
            let _ = thread.join();
        }
    }
}

fn run(
    connection: &Connection,
    jobs: &Receiver<QueuedJob>,
    mut progress: Progress,
    mut checkpoints: Checkpoints,
    signals: &Signals,
) {
    while let Ok(first) = jobs.recv() {
        let mut batch = vec![first];
        let db = Db::new(connection);
        let commit = commit_batch(&db, &mut batch, jobs, progress.last);
        progress.note(&commit);
        let commit = commit.map(drop);
        if commit.is_err() && !connection.is_autocommit() {
            let _ = connection.execute_batch("ROLLBACK");
        }
        batch.into_iter().for_each(|job| job.answer(&commit));
        if commit.is_ok() {
            db.after_commit(signals);
            let _ = checkpoints.after_commit(&Db::new(connection));
        }
    }
}

/// Runs the batch, adding to it whatever is queued meanwhile. Returns the database's new progress, if anything changed.
fn commit_batch(
    db: &Db,
    batch: &mut Batch,
    jobs: &Receiver<QueuedJob>,
    last_progress: i64,
) -> Result<Option<i64>> {
    // If the lock cannot be had, the jobs that queued meanwhile fail too, so that none waits for it twice.
    db.execute("BEGIN IMMEDIATE", [])
        .inspect_err(|_| batch.extend(jobs.try_iter().take(QUEUE)))?;
    let changes_before = db.connection.total_changes();
    while let Some(job) = batch.last_mut() {
        run_job(db, job.as_mut())?;
        if batch.len() >= LARGEST_BATCH {
            break;
        }
        let Ok(next) = jobs.try_recv() else { break };
        batch.push(next);
    }
    let progress = if db.connection.total_changes() == changes_before {
        None
    } else {
        Some(totals::flush(db)?)
    };
    if progress.is_some_and(|progress| progress <= last_progress) {
        let cause =
            "an older copy was written over it while paidonce was running; restart paidonce";
        return Err(Error::Unavailable(cause.to_owned()));
    }
    let has_delivery = db.has_delivery();
    if has_delivery {
        crash::point("before-commit");
    }
    db.execute("COMMIT", [])?;
    if has_delivery {
        crash::point("after-commit");
    }
    Ok(progress)
}

/// A job that fails leaves nothing behind, and the rest of its batch goes on.
fn run_job(db: &Db, job: &mut dyn Job) -> Result<()> {
    db.execute("SAVEPOINT job", [])?;
    let mark = db.mark();
    if !job.run(db) {
        // Some errors make SQLite roll back the whole transaction.
        if db.connection.is_autocommit() {
            return Err(Error::Unavailable("the disk is full or failing".to_owned()));
        }
        db.execute("ROLLBACK TO job", [])?;
        db.forget_since(mark);
    }
    db.run("RELEASE job", [])
}
