//! Access that ends: how long it runs, and when its end is announced.

use super::time::Millis;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    /// The end of what was paid for.
    pub valid_until: Millis,
    /// When access really ends, which is after any grace.
    pub ends_at: Millis,
}

impl Term {
    /// One with no grace.
    pub fn until(end: Millis) -> Self {
        Self {
            valid_until: end,
            ends_at: end,
        }
    }

    pub fn is_over(self, now: Millis) -> bool {
        now >= self.ends_at
    }
}
