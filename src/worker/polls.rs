//! Polling one source.

use super::runner::{Runner, Task};
use crate::{
    app::inbox::{
        awaited,
        polling::{PollScope, poll},
    },
    context::{Error, Result},
    domain::{
        source::SourceId,
        time::{Millis, SECOND},
    },
};

pub struct Poller {
    source: SourceId,
    gap: Millis,
    scope: PollScope,
}

impl Poller {
    pub fn new(source: SourceId, gap: Millis) -> Self {
        Self {
            source,
            gap,
            scope: PollScope::AtStart,
        }
    }
}

impl Task for Poller {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        let app = &runner.app;
        let Some(source) = app.shop.source_by_id(self.source) else {
            return Ok(self.gap);
        };
        match poll(app, source, self.scope, &|_| {}) {
            Ok(_) => self.scope = PollScope::Routine,
            // `poll` has opened a notice, which is logged once.
            Err(Error::Provider(_)) => {}
            // Trying again at once would only spend the provider's allowance.
            Err(error) => log::warn!("{}: {error}", source.name()),
        }
        let asked_to_wait = source.rate_limited_until(app.now()) - app.now();
        Ok(if asked_to_wait > 0 {
            asked_to_wait
        } else {
            self.gap
        })
    }
}

/// Looks up the checkouts that buyers are waiting on.
pub struct AwaitedCheckouts(pub SourceId);

impl Task for AwaitedCheckouts {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        if let Some(source) = runner.app.shop.source_by_id(self.0) {
            awaited::look_up_all(&runner.app, source)?;
        }
        Ok(SECOND)
    }
}
