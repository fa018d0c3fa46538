//! One effect's calls in flight, and how many more it can take.

use std::sync::Arc;

use crossbeam_channel::Sender;

use crate::{
    app::delivery::{self, Finished, Job, Outcome},
    context::App,
    domain::time::{Millis, SECOND},
    worker::pool::Pool,
};

/// The most intents that a lane claims ahead of their turn. One commit then serves many calls, which buys about 45% more a second.
const MOST_AHEAD: usize = 256;
/// An intent that was claimed ahead and has waited this long is handed back, as its order may have changed.
const LONGEST_QUEUED: Millis = SECOND;

pub struct Lane {
    concurrency: usize,
    /// Only an idempotent effect claims ahead: after a crash, all that was claimed counts as possibly sent.
    may_claim_ahead: bool,
    /// Each job with the time at which it was claimed.
    pool: Pool<(Job, Millis)>,
    pub unfinished: usize,
    /// Grows while calls succeed faster than commits can feed them.
    ahead: usize,
    claimed_at: Millis,
}

impl Lane {
    pub fn new(app: &Arc<App>, name: &str, report: Sender<Finished>) -> Self {
        let effect = app.config().effects.get(name);
        let concurrency = effect.map_or(1, |effect| effect.concurrency);
        let may_claim_ahead = effect.is_some_and(|effect| effect.idempotent);
        let app = Arc::clone(app);
        let pool = Pool::new(concurrency, move |(job, claimed_at): (Job, Millis)| {
            let is_stale = may_claim_ahead && app.now() - claimed_at > LONGEST_QUEUED;
            let _ = report.send(if is_stale {
                job.hand_back()
            } else {
                delivery::perform(&app, job)
            });
            app.store.signals.intents.notify();
        });
        Self {
            concurrency,
            may_claim_ahead,
            pool,
            unfinished: 0,
            ahead: 0,
            claimed_at: 0,
        }
    }

    pub fn start(&mut self, job: Job, now: Millis) {
        self.unfinished += 1;
        self.claimed_at = now;
        self.pool.give((job, now), self.unfinished);
    }

    pub fn note_end(&mut self, outcome: Option<&Outcome>) {
        let has_run_dry = self.unfinished <= self.concurrency;
        if !matches!(outcome, Some(Ok(_))) {
            self.ahead = 0;
        } else if self.may_claim_ahead && has_run_dry {
            self.ahead = (self.ahead + self.concurrency).min(MOST_AHEAD);
        }
        self.unfinished -= 1;
    }

    /// Whether the jobs that it claimed ahead should go back to the database.
    pub fn has_stalled(&self, now: Millis) -> bool {
        let has_stopped_claiming_ahead = self.ahead == 0 && self.unfinished > self.concurrency;
        has_stopped_claiming_ahead || now - self.claimed_at > LONGEST_QUEUED
    }

    pub fn hand_back_untried(&mut self) -> Vec<Finished> {
        let untried: Vec<Finished> = self
            .pool
            .take_back()
            .map(|(job, _)| job.hand_back())
            .collect();
        self.unfinished -= untried.len();
        self.ahead = 0;
        untried
    }

    pub fn room(&self) -> usize {
        (self.concurrency + self.ahead).saturating_sub(self.unfinished)
    }

    pub fn is_full(&self) -> bool {
        self.unfinished >= self.concurrency
    }
}
