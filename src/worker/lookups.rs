//! One source's lookups. Several run at once, but never two about the same subject.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use crossbeam_channel::Receiver;

use super::{
    pool::Pool,
    runner::{Runner, Task},
};
use crate::{
    app::inbox::lookups::{self, LOOKUPS_AT_ONCE},
    context::{Result, Signal},
    domain::{source::SourceId, time::Millis},
};

pub struct Lookups {
    source: SourceId,
    pool: Pool<String>,
    queue: VecDeque<String>,
    in_flight: HashSet<String>,
    finished: Receiver<String>,
}

impl Lookups {
    pub fn new(runner: &Arc<Runner>, source: SourceId) -> Self {
        let (report, finished) = crossbeam_channel::unbounded();
        let runner = Arc::clone(runner);
        let pool = Pool::new(LOOKUPS_AT_ONCE, move |subject: String| {
            let app = &runner.app;
            if let Some(source) = app.shop.source_by_id(source)
                && let Err(error) = lookups::look_up(app, source, &subject)
            {
                runner.pause_after(source.name(), &error);
            }
            let _ = report.send(subject);
            app.store.signals.events.notify();
        });
        Self {
            source,
            pool,
            queue: VecDeque::new(),
            in_flight: HashSet::new(),
            finished,
        }
    }

    fn has_room(&self) -> bool {
        self.in_flight.len() < LOOKUPS_AT_ONCE
    }
}

impl Task for Lookups {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        for subject in self.finished.try_iter() {
            self.in_flight.remove(&subject);
        }
        let mut next_at = None;
        if self.queue.is_empty() && self.has_room() {
            let due = runner
                .app
                .read(|tx| lookups::due(tx, tx.configured_source(self.source)?))?;
            self.queue = due
                .subjects
                .into_iter()
                .filter(|subject| !self.in_flight.contains(subject))
                .collect();
            next_at = due.next_at;
        }
        while self.has_room()
            && let Some(subject) = self.queue.pop_front()
        {
            self.in_flight.insert(subject.clone());
            self.pool.give(subject, self.in_flight.len());
        }
        Ok(runner.time_until(next_at))
    }

    fn signal<'r>(&self, runner: &'r Runner) -> &'r Signal {
        &runner.app.store.signals.events
    }
}
