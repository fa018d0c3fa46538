//! The requests that a source has lately turned away. They stay in memory, so that strangers cannot make us write.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::domain::time::{MINUTE, Millis};

const CAUSES_KEPT: usize = 20;
/// Each cause is logged this often at most, so that a flood cannot fill the log.
const LOG_GAP: Millis = MINUTE;

#[derive(Default)]
pub struct Refusals(Mutex<Recent>);

#[derive(Clone, Default)]
pub struct Recent {
    /// Since the process started.
    pub total: u64,
    /// Newest first.
    pub causes: VecDeque<Refused>,
}

#[derive(Clone, Default)]
pub struct Refused {
    pub cause: String,
    pub times: u64,
    pub last_at: Millis,
    logged_at: Millis,
}

impl Refusals {
    pub(super) fn add(&self, source: &str, cause: &str, now: Millis) {
        let mut recent = self.0.lock();
        recent.total += 1;
        // Causes that differ only in a number count as one.
        let without_digits = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        let earlier = recent
            .causes
            .iter()
            .position(|refused| without_digits(&refused.cause) == without_digits(cause));
        let mut refused = earlier
            .and_then(|position| recent.causes.remove(position))
            .unwrap_or_default();
        refused.cause = cause.to_owned();
        refused.times += 1;
        refused.last_at = now;
        if now - refused.logged_at >= LOG_GAP {
            log::warn!("{source}: refused a request: {cause}");
            refused.logged_at = now;
        }
        recent.causes.push_front(refused);
        recent.causes.truncate(CAUSES_KEPT);
    }

    pub fn recent(&self) -> Recent {
        self.0.lock().clone()
    }
}
