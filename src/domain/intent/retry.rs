//! When a failed call is tried again.

use crate::domain::{
    failure::Failure,
    time::{DAY, HOUR, MINUTE, Millis, SECOND},
};

pub const DEFAULT_SCHEDULE: [Millis; 7] = [
    5 * SECOND,
    MINUTE,
    10 * MINUTE,
    HOUR,
    6 * HOUR,
    DAY,
    2 * DAY,
];

#[derive(Clone, Copy)]
pub struct RetryPolicy<'a> {
    /// The gaps between attempts.
    pub schedule: &'a [Millis],
    /// The other side honours the idempotency key, so a call that may have got through can be repeated.
    pub idempotent: bool,
}

/// The schedule's gap plus up to a tenth, and no sooner than the other side asked. None once the schedule is used up.
/// `attempt` counts from 1. The jitter comes from `seed` and not from chance, so that a run can be replayed.
pub fn next_attempt_at(
    schedule: &[Millis],
    attempt: i64,
    seed: i64,
    failure: &Failure,
    now: Millis,
) -> Option<Millis> {
    let gap = *schedule.get(usize::try_from(attempt - 1).ok()?)?;
    let jitter =
        fastrand::Rng::with_seed((seed ^ (attempt << 40)).unsigned_abs()).i64(0..=gap / 10);
    let asked = failure.retry_after.unwrap_or(0).min(DAY);
    Some(now + (gap + jitter).max(asked))
}
