//! Copying the write-ahead log into the database on a thread of its own, so that commits do not wait for it.

use std::{path::Path, thread::JoinHandle};

use crossbeam_channel::Sender;
use rusqlite::Connection;

use super::{Db, Result};

/// The log's length, in pages, at which this thread starts copying.
const COPY_FROM: i64 = 10_000;
/// The log can only start over once all of it is copied, and commits keep adding to it. So at this length the
/// writer copies the little that is left, through SQLite's automatic checkpoint.
pub const WRITER_FINISHES_AT: i64 = 11_000;

pub struct Checkpoints {
    running: Option<(Sender<()>, JoinHandle<()>)>,
    has_begun: bool,
}

impl Checkpoints {
    pub fn start(path: &Path) -> std::io::Result<Self> {
        let (begin, begun) = crossbeam_channel::bounded(1);
        let path = path.to_owned();
        let copy = move || {
            Connection::open(&path)?
                .execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE)")
        };
        // If a copy fails, the writer's own does the work.
        let thread = std::thread::Builder::new()
            .name("checkpoints".into())
            .spawn(move || begun.iter().for_each(|()| _ = copy()))?;
        Ok(Self { running: Some((begin, thread)), has_begun: false })
    }

    pub fn after_commit(&mut self, db: &Db) -> Result<()> {
        let is_long = db.one("PRAGMA wal_checkpoint(NOOP)", [], |row| row.get::<_, i64>(1))? >= Some(COPY_FROM);
        if let Some((begin, _)) = self.running.as_ref().filter(|_| is_long && !self.has_begun) {
            let _ = begin.try_send(());
        }
        self.has_begun = is_long;
        Ok(())
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        if let Some((begin, thread)) = self.running.take() {
            drop(begin);
            let _ = thread.join();
        }
    }
}
