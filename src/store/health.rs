//! Whether the database takes writes. It is kept in memory, as a full disk could not record it.

use std::time::Instant;

use parking_lot::Mutex;

#[derive(Clone)]
pub struct WriteFault {
    pub cause: String,
    pub since: Instant,
}

#[derive(Default)]
pub struct Health(Mutex<Option<WriteFault>>);

impl Health {
    /// None if the last write worked.
    pub fn fault(&self) -> Option<WriteFault> {
        self.0.lock().clone()
    }

    pub(super) fn note_failure(&self, cause: String) {
        let mut fault = self.0.lock();
        let since = fault
            .as_ref()
            .map_or_else(Instant::now, |fault| fault.since);
        *fault = Some(WriteFault { cause, since });
    }

    pub(super) fn note_success(&self) {
        *self.0.lock() = None;
    }
}
