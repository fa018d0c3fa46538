//! The time, as the rest of the program is told it.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use crate::domain::time::Millis;

/// The system's time, unless a demo has shifted it or a simulation has stopped it.
#[derive(Clone, Default)]
pub struct Clock {
    is_stopped: bool,
    offset: Arc<AtomicI64>,
}

impl Clock {
    pub fn stopped_at(now: Millis) -> Self {
        Self {
            is_stopped: true,
            offset: Arc::new(now.into()),
        }
    }

    pub fn now(&self) -> Millis {
        let offset = self.offset.load(Ordering::SeqCst);
        if self.is_stopped {
            offset
        } else {
            offset + jiff::Timestamp::now().as_millisecond()
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub fn advance(&self, by: Millis) {
        self.offset.fetch_add(by, Ordering::SeqCst);
    }
}
