//! Alerts for a person come singly at first, and then as summaries at growing gaps.

use crate::domain::time::{HOUR, Millis, SECOND};

const SENT_SINGLY: i64 = 5;
const SHORTEST_GAP: Millis = 2 * SECOND;
const LONGEST_GAP: Millis = HOUR;
/// After so long with no alert, they come singly again.
const CALM: Millis = 2 * HOUR;

/// The messages that one effect has lately sent for one trigger.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    pub sent: i64,
    pub last_at: Millis,
}

#[derive(Debug, PartialEq)]
pub enum Turn {
    Single,
    /// One message, for all that have gathered.
    Summary,
    GatherUntil(Millis),
}

impl Pace {
    fn sent_lately(self, now: Millis) -> i64 {
        if (0..CALM).contains(&(now - self.last_at)) {
            self.sent
        } else {
            0
        }
    }

    pub fn turn(self, review_delay: Millis, now: Millis) -> Turn {
        let summaries = self.sent_lately(now) - SENT_SINGLY;
        if summaries < 0 {
            return Turn::Single;
        }
        let gap = (review_delay.max(SHORTEST_GAP) << summaries.min(12)).min(LONGEST_GAP);
        if now < self.last_at + gap {
            Turn::GatherUntil(self.last_at + gap)
        } else {
            Turn::Summary
        }
    }

    pub fn after_message(self, now: Millis) -> Self {
        Self {
            sent: self.sent_lately(now) + 1,
            last_at: now,
        }
    }
}
