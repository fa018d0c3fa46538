//! The requests that a source has lately turned away. They stay in memory, so that strangers cannot make us write.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::domain::time::{MINUTE, Millis};

const CAUSES_KEPT: usize = 20;
/// Each cause is logged this often at most, so that a flood cannot fill the log.
const LOG_GAP: Millis = MINUTE;

/// So many different events, all refused, are more than a slip.
const EVENTS_TO_REPORT: usize = 3;

#[derive(Default)]
pub struct Refusals {
    recent: Mutex<Recent>,
    streak: Mutex<Streak>,
}

/// What has come from the provider since the last verdict.
#[derive(Default)]
enum Streak {
    #[default]
    Nothing,
    Accepted,
    Refused {
        since: Millis,
        cause: String,
        event_ids: Vec<String>,
    },
}

pub enum Verdict {
    Accepting,
    Refusing(String),
}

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
        let mut recent = self.recent.lock();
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

    pub fn note_accepted(&self) {
        *self.streak.lock() = Streak::Accepted;
    }

    /// For a refused request that looks like one of the provider's events.
    pub fn note_refused_event(&self, event_id: String, cause: &str, now: Millis) {
        let mut streak = self.streak.lock();
        match &mut *streak {
            Streak::Refused { event_ids, .. }
                if event_ids.len() >= EVENTS_TO_REPORT || event_ids.contains(&event_id) => {}
            Streak::Refused { event_ids, .. } => event_ids.push(event_id),
            _ => {
                *streak = Streak::Refused {
                    since: now,
                    cause: cause.to_owned(),
                    event_ids: vec![event_id],
                }
            }
        }
    }

    /// A few refusals count only once no event has been accepted for `patience`.
    pub fn take_verdict(&self, patience: Millis, now: Millis) -> Option<Verdict> {
        let mut streak = self.streak.lock();
        let verdict = match &*streak {
            Streak::Accepted => Verdict::Accepting,
            Streak::Refused {
                since,
                cause,
                event_ids,
            } if event_ids.len() >= EVENTS_TO_REPORT || now - since >= patience => {
                Verdict::Refusing(cause.clone())
            }
            _ => return None,
        };
        *streak = Streak::Nothing;
        Some(verdict)
    }

    pub fn recent(&self) -> Recent {
        self.recent.lock().clone()
    }
}
