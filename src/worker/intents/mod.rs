//! Running intents. Each effect has a lane of its own, so a slow one never delays another.

mod lane;

use std::{collections::BTreeMap, sync::Arc};

use crossbeam_channel::{Receiver, Sender};

use self::lane::Lane;
use super::runner::{RECHECK, Runner, Task};
use crate::{
    app::delivery::{self, DueLane, Finished},
    context::{App, Result, Signal},
    domain::time::{Millis, std_duration},
};

pub struct Dispatcher {
    app: Arc<App>,
    lanes: BTreeMap<String, Lane>,
    report: Sender<Finished>,
    reports: Receiver<Finished>,
    /// Outcomes that are not yet on disk. They are kept until they are.
    unrecorded: Vec<Arc<Finished>>,
    due: Vec<DueLane>,
    has_slept: bool,
}

impl Task for Dispatcher {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        // With outcomes to record, the commit that records them tells us what is due.
        if self.has_slept && self.reports.is_empty() {
            self.due = self.app.read(delivery::due_lanes)?;
        }

        self.collect(false);
        let wanted = self.wanted();
        self.has_slept = wanted.is_empty() && self.unrecorded.is_empty();
        if self.has_slept {
            return Ok(runner.time_until(self.next_ready_at()));
        }
        self.record_and_claim(wanted)?;
        Ok(0)
    }

    fn signal<'r>(&self, runner: &'r Runner) -> &'r Signal {
        &runner.app.store.signals.intents
    }

    fn finish(&mut self, runner: &Runner) {
        let mut seen = 0;
        loop {
            self.collect(true);
            if !self.unrecorded.is_empty()
                && let Err(error) = self.record_and_claim(Vec::new())
            {
                // What cannot be recorded stays `running`, and the next start deals with it.
                return log::warn!("effects: {error}");
            }
            if self.lanes.values().all(|lane| lane.unfinished == 0) {
                return;
            }
            seen = self.signal(runner).wait(seen, std_duration(RECHECK));
        }
    }
}

impl Dispatcher {
    pub fn new(runner: &Runner) -> Self {
        let (report, reports) = crossbeam_channel::unbounded();
        Self {
            app: Arc::clone(&runner.app),
            lanes: BTreeMap::new(),
            report,
            reports,
            unrecorded: Vec::new(),
            due: Vec::new(),
            has_slept: true,
        }
    }

    fn lane(&mut self, name: &str) -> &mut Lane {
        self.lanes
            .entry(name.to_owned())
            .or_insert_with(|| Lane::new(&self.app, name, self.report.clone()))
    }

    fn record_and_claim(&mut self, wanted: Vec<(String, usize)>) -> Result<()> {
        let round = delivery::record_and_claim(&self.app, self.unrecorded.clone(), wanted)?;
        self.unrecorded.clear();
        self.due = round.due;
        let now = self.app.now();
        for job in round.jobs {
            self.lane(&job.intent.lane).start(job, now);
        }
        Ok(())
    }

    /// Takes in the calls that have ended, and the claimed jobs that should not wait any longer.
    fn collect(&mut self, is_stopping: bool) {
        let now = self.app.now();
        let mut finished: Vec<Finished> = self.reports.try_iter().collect();
        for Finished { job, outcome, .. } in &finished {
            self.lane(&job.intent.lane).note_end(outcome.as_ref());
        }
        for lane in self.lanes.values_mut() {
            if is_stopping || lane.has_stalled(now) {
                finished.extend(lane.hand_back_untried());
            }
        }
        self.unrecorded.extend(finished.into_iter().map(Arc::new));
    }

    /// How many intents each lane that has some due can take now.
    fn wanted(&mut self) -> Vec<(String, usize)> {
        let now = self.app.now();
        let mut wanted = Vec::new();
        for due in self.due.clone() {
            let lane = self.lane(&due.lane);
            if lane.room() > 0 && due.at <= now {
                wanted.push((due.lane, lane.room()));
            }
        }
        wanted
    }

    /// A full lane is left out, as the end of one of its calls wakes us.
    fn next_ready_at(&self) -> Option<Millis> {
        let ready_at = |due: &DueLane| {
            self.lanes
                .get(&due.lane)
                .filter(|lane| !lane.is_full())
                .map(|_| due.at)
        };
        self.due.iter().filter_map(ready_at).min()
    }
}
