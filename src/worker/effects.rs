//! Running intents. Each effect has a lane of its own, so a slow one never delays another.

use std::{collections::BTreeMap, sync::Arc};

use crossbeam_channel::{Receiver, Sender};

use super::{Shift, pool::Pool};
use crate::{
    domain::{
        states::Category,
        time::{Millis, SECOND},
    },
    service::{Finished, Job, Lane, Result, Service},
};

/// How many intents a quick, idempotent lane claims ahead. One commit then serves many calls.
const AHEAD: usize = 256;
/// An intent that was claimed ahead and has waited this long is handed back, as its order may have changed.
const LONGEST_QUEUED: Millis = SECOND;
/// A lane that reaches nobody waits this long between rounds, so its backlog does not crowd out other work.
const DEAD_LANE_PAUSE: Millis = 100;

/// A busy idempotent lane lets this much time gather its outcomes and claims into one commit.
const GATHER: Millis = 8;

struct Running {
    lane: Lane,
    /// Each job with the time at which it was claimed.
    pool: Pool<(Job, Millis)>,
    unfinished: usize,
    /// Grows while calls succeed faster than commits can feed them.
    ahead: usize,
    claimed_at: Millis,
    /// 0 unless its last call failed.
    resting_until: Millis,
}

struct Dispatcher<'a> {
    shift: &'a Arc<Shift>,
    lanes: BTreeMap<String, Running>,
    report: Sender<Finished>,
    reports: Receiver<Finished>,
    /// Outcomes not yet on disk. They are kept until they are.
    unrecorded: Vec<Arc<Finished>>,
}

pub fn run(shift: &Arc<Shift>) {
    let (report, reports) = crossbeam_channel::unbounded();
    let mut dispatcher = Dispatcher { shift, lanes: BTreeMap::new(), report, reports, unrecorded: Vec::new() };
    let (service, mut heard) = (&shift.service, 0);
    let mut due = Vec::new();
    loop {
        dispatcher.gather();
        dispatcher.collect();
        let wanted = if shift.is_over() { Vec::new() } else { dispatcher.wanted(&due) };
        if !wanted.is_empty() || !dispatcher.unrecorded.is_empty() {
            match shift.survive("effects", service.exchange(dispatcher.unrecorded.clone(), wanted)) {
                Some(round) => {
                    dispatcher.unrecorded.clear();
                    round.jobs.into_iter().for_each(|job| dispatcher.start(job));
                    due = round.due;
                }
                // What cannot be recorded stays `running`, and the next start deals with it.
                None if shift.is_over() => return,
                None => {}
            }
        } else if shift.is_over() && dispatcher.lanes.values().all(|running| running.unfinished == 0) {
            return;
        } else {
            heard = service.bells().intents.wait(heard, shift.wait_until(dispatcher.next_due(&due)));
            if dispatcher.reports.is_empty() {
                due = shift.survive("effects", service.due_effects()).unwrap_or_default();
            }
        }
    }
}

impl Dispatcher<'_> {
    fn lane(&mut self, effect: &str) -> &mut Running {
        self.lanes.entry(effect.to_owned()).or_insert_with(|| {
            let (service, report) = (Arc::clone(&self.shift.service), self.report.clone());
            let lane = service.lane(effect);
            let pool = Pool::new(lane.concurrency, move |(job, claimed_at): (Job, Millis)| {
                let is_stale = lane.may_claim_ahead && service.now() - claimed_at > LONGEST_QUEUED;
                let _ = report.send(if is_stale { job.finish(None) } else { service.perform(job) });
                service.bells().intents.ring();
            });
            Running { lane, pool, unfinished: 0, ahead: 0, claimed_at: 0, resting_until: 0 }
        })
    }

    fn start(&mut self, job: Job) {
        let now = self.shift.service.now();
        let running = self.lane(job.effect());
        (running.unfinished, running.claimed_at) = (running.unfinished + 1, now);
        running.pool.give((job, now), running.unfinished);
    }

    /// Waits only if every lane that is getting through claims ahead: for any other, each call needs a commit first.
    fn gather(&self) {
        let now = self.shift.service.now();
        let is_busy = |running: &&Running| running.unfinished > 0 || now - running.claimed_at < GATHER;
        let mut busy = self.lanes.values().filter(is_busy).filter(|running| running.resting_until == 0);
        let latest = busy.try_fold(0, |latest, running| (running.ahead > 0).then(|| running.claimed_at.max(latest)));
        if let Some(wait) = latest.map(|latest| latest + GATHER - now).filter(|wait| (1..=GATHER).contains(wait)) {
            self.shift.rest(wait);
        }
    }

    fn collect(&mut self) {
        let (now, is_over) = (self.shift.service.now(), self.shift.is_over());
        let mut finished: Vec<Finished> = self.reports.try_iter().collect();
        for Finished { job, outcome, .. } in &finished {
            let running = self.lane(job.effect());
            match outcome {
                Some(Ok(_)) if running.lane.may_claim_ahead && running.unfinished <= running.lane.concurrency => {
                    (running.ahead, running.resting_until) = ((running.ahead + running.lane.concurrency).min(AHEAD), 0);
                }
                Some(Ok(_)) => running.resting_until = 0,
                Some(Err(failure)) if failure.category != Category::Refused => {
                    (running.ahead, running.resting_until) = (0, now + DEAD_LANE_PAUSE)
                }
                None => running.ahead = 0,
                _ => {}
            }
            running.unfinished -= 1;
        }
        for running in self.lanes.values_mut() {
            if is_over
                || running.ahead == 0 && running.unfinished > running.lane.concurrency
                || now - running.claimed_at > LONGEST_QUEUED
            {
                let untried: Vec<Job> = running.pool.take_back().map(|(job, _)| job).collect();
                (running.unfinished, running.ahead) = (running.unfinished - untried.len(), 0);
                finished.extend(untried.into_iter().map(|job| job.finish(None)));
            }
        }
        self.unrecorded.extend(finished.into_iter().map(Arc::new));
    }

    /// How many intents each effect that has some due can take now.
    fn wanted(&mut self, due: &[(String, Millis)]) -> Vec<(String, usize)> {
        let now = self.shift.service.now();
        let room = |(effect, due_at): &(String, Millis)| {
            let running = self.lane(effect);
            let room = (running.lane.concurrency + running.ahead).saturating_sub(running.unfinished);
            (room > 0 && (*due_at).max(running.resting_until) <= now).then(|| (effect.clone(), room))
        };
        due.iter().filter_map(room).collect()
    }

    /// A full lane is left out: the end of one of its calls rings the bell.
    fn next_due(&self, due: &[(String, Millis)]) -> Option<Millis> {
        let ready_at = |(effect, due_at): &(String, Millis)| match self.lanes.get(effect) {
            Some(running) => {
                (running.unfinished < running.lane.concurrency).then_some((*due_at).max(running.resting_until))
            }
            None => Some(*due_at),
        };
        due.iter().filter_map(ready_at).min()
    }
}

/// Runs all that is due on the calling thread, one intent after another, through `perform`.
pub fn run_due_intents(service: &Service, mut perform: impl FnMut(Job) -> Finished) -> Result<()> {
    let (mut due, mut finished) = (service.due_effects()?, Vec::new());
    loop {
        let wanted: Vec<_> =
            due.into_iter().filter(|(_, due_at)| *due_at <= service.now()).map(|(effect, _)| (effect, 1)).collect();
        if wanted.is_empty() && finished.is_empty() {
            return Ok(());
        }
        let round = service.exchange(finished, wanted)?;
        (due, finished) = (round.due, round.jobs.into_iter().map(&mut perform).map(Arc::new).collect());
    }
}
