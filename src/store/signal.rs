//! Waking the worker when a commit has made work due.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// A notification is never lost, because a waiter says how many it has seen.
#[derive(Default)]
pub struct Signal {
    count: Mutex<u64>,
    changed: Condvar,
}

impl Signal {
    pub fn notify(&self) {
        *self.count.lock() += 1;
        self.changed.notify_all();
    }

    /// Returns the count of notifications, once it differs from `seen` or `timeout` has passed.
    pub fn wait(&self, seen: u64, timeout: Duration) -> u64 {
        let mut count = self.count.lock();
        self.changed
            .wait_while_until(&mut count, |count| *count == seen, Instant::now() + timeout);
        *count
    }
}

#[derive(Default)]
pub struct Signals {
    pub intents: Signal,
    pub events: Signal,
}
