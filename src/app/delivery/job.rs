//! One attempt at an intent.

use super::refund::RefundWork;
use crate::{
    context::Shop,
    domain::{
        intent::{
            Intent,
            retry::{DEFAULT_SCHEDULE, RetryPolicy},
        },
        payment::facts::Observation,
    },
    effects::Outcome,
};

/// An intent that is `running`, with all that its attempt needs.
pub struct Job {
    pub intent: Intent,
    pub(super) key: String,
    pub(super) work: Work,
}

pub(super) enum Work {
    /// `to` is the buyer's address.
    Effect {
        payload: String,
        to: Option<String>,
    },
    Refund(RefundWork),
}

pub struct Finished {
    pub job: Job,
    /// None for a job that is handed back untried.
    pub outcome: Option<Outcome>,
    /// The refund that was made.
    pub(super) refund: Option<Observation>,
}

impl Job {
    pub fn finish(self, outcome: Outcome) -> Finished {
        Finished {
            job: self,
            outcome: Some(outcome),
            refund: None,
        }
    }

    pub fn hand_back(self) -> Finished {
        Finished {
            job: self,
            outcome: None,
            refund: None,
        }
    }
}

pub(super) fn retry_policy<'s>(shop: &'s Shop, intent: &Intent) -> RetryPolicy<'s> {
    match shop.config.effects.get(&intent.lane) {
        Some(effect) => effect.retry_policy(),
        // Before each attempt at a refund we ask the provider whether it was made, so it is safe to repeat.
        None => RetryPolicy {
            schedule: &DEFAULT_SCHEDULE,
            idempotent: intent.is_refund(),
        },
    }
}
