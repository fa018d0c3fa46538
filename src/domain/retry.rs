//! What follows an attempt. Only what surely did not happen, or is safe to repeat, is tried again.

use super::{
    states::{Category, IntentState},
    time::{DAY, HOUR, MINUTE, Millis, SECOND},
};

pub const EFFECT_SCHEDULE: [Millis; 7] = [5 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 2 * DAY];
pub const LOOKUP_SCHEDULE: [Millis; 8] =
    [SECOND, 2 * SECOND, 5 * SECOND, 15 * SECOND, 30 * SECOND, MINUTE, 5 * MINUTE, 10 * MINUTE];
/// Per source.
pub const LOOKUPS_AT_ONCE: usize = 16;
/// How often an event that has used up its attempts still probes an unreachable provider.
pub const OUTAGE_PROBE: Millis = 15 * MINUTE;

/// Why a call did not succeed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub category: Category,
    /// Holds no secret.
    pub message: String,
    pub retry_after: Option<Millis>,
}

impl Failure {
    pub fn new(category: Category, message: impl Into<String>) -> Self {
        Self { category, message: message.into(), retry_after: None }
    }

    pub fn surely_did_not_happen(&self) -> bool {
        matches!(self.category, Category::Unreachable | Category::Busy)
    }
}

pub struct RetryPolicy<'a> {
    pub schedule: &'a [Millis],
    /// The receiver honours the idempotency key.
    pub idempotent: bool,
}

pub struct Attempt {
    /// Counted from 1.
    pub number: i64,
    /// An earlier attempt may have got through.
    pub follows_doubt: bool,
    /// Spreads the retries of different subjects without a random source, so that a run can be replayed.
    pub seed: i64,
}

/// The intent's next state, and when it is due if that is `pending`.
pub fn after_failure(
    failure: &Failure,
    attempt: &Attempt,
    policy: &RetryPolicy,
    now: Millis,
) -> (IntentState, Option<Millis>) {
    let is_uncertain = failure.category == Category::Uncertain;
    let may_retry = failure.surely_did_not_happen() || (is_uncertain && policy.idempotent);
    match next_due(policy.schedule, attempt, failure.retry_after, now).filter(|_| may_retry) {
        Some(due) => (IntentState::Pending, Some(due)),
        None if is_uncertain || attempt.follows_doubt => (IntentState::Unknown, None),
        None => (IntentState::Failed, None),
    }
}

/// The schedule's gap plus up to a tenth, and no sooner than the other side asked.
pub fn next_due(schedule: &[Millis], attempt: &Attempt, retry_after: Option<Millis>, now: Millis) -> Option<Millis> {
    let gap = *schedule.get(usize::try_from(attempt.number - 1).ok()?)?;
    let jitter = fastrand::Rng::with_seed((attempt.seed ^ (attempt.number << 40)).unsigned_abs()).i64(0..=gap / 10);
    Some(now + (gap + jitter).max(retry_after.unwrap_or(0).min(DAY)))
}
