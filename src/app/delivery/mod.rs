//! Running an intent: claim it, perform it outside any transaction, and record how it went.

mod claim;
mod digest;
mod job;
mod perform;
mod record;
mod refund;

use std::sync::Arc;

use super::presence;
use crate::{
    context::{App, Result, Tx},
    crash,
    domain::time::Millis,
    store::{self, installation::Pause, intents::Runnable},
};

pub use job::{Finished, Job};
pub use perform::{perform, preview};
pub use record::{recover_interrupted, report_retrying};

pub use crate::effects::Outcome;

/// A lane that has pending intents, and when its first is due.
#[derive(Clone)]
pub struct DueLane {
    pub lane: String,
    pub at: Millis,
}

#[derive(Default)]
pub struct Round {
    pub jobs: Vec<Job>,
    pub due: Vec<DueLane>,
}

/// A pause that we began ourselves still lets alerts out, or the owner might never learn of it.
fn runnable(tx: &Tx) -> Result<Option<Runnable>> {
    Ok(match store::installation::pause(tx.db)? {
        Pause::No => Some(Runnable::All),
        Pause::Restored => Some(Runnable::AlertsOnly),
        Pause::ByOwner => None,
    })
}

pub fn due_lanes(tx: &Tx) -> Result<Vec<DueLane>> {
    let mut due = Vec::new();
    let Some(which) = runnable(tx)? else {
        return Ok(due);
    };
    for lane in store::intents::pending_lanes(tx.db)? {
        let Some(at) = store::intents::first_due_at(tx.db, &lane, which)? else {
            continue;
        };
        match store::lanes::streak(tx.db, &lane)?.probe_at {
            None => due.push(DueLane { lane, at }),
            Some(_) if store::intents::is_any_running(tx.db, &lane)? => {}
            Some(probe_at) => due.push(DueLane {
                lane,
                at: at.max(probe_at),
            }),
        }
    }
    Ok(due)
}

fn claim_from(tx: &Tx, lane: &str, which: Runnable, wanted: usize) -> Result<Vec<Job>> {
    let limit = match store::lanes::streak(tx.db, lane)?.probe_at {
        None => wanted,
        Some(probe_at) if probe_at > tx.now || store::intents::is_any_running(tx.db, lane)? => 0,
        Some(_) => 1,
    };
    let mut jobs = Vec::new();
    for intent in store::intents::due(tx.db, lane, which, tx.now, limit)? {
        jobs.extend(claim::claim(tx, &intent)?);
    }
    Ok(jobs)
}

/// Records what has `finished`, and claims up to so many intents of each `wanted` lane, in one commit.
pub fn record_and_claim(
    app: &App,
    finished: Vec<Arc<Finished>>,
    wanted: Vec<(String, usize)>,
) -> Result<Round> {
    crash::point("before-claim");
    app.write(move |tx| {
        record::record_all(tx, &finished)?;
        let mut jobs = Vec::new();
        presence::check(tx)?;
        if let Some(which) = runnable(tx)? {
            for (lane, limit) in &wanted {
                jobs.extend(claim_from(tx, lane, which, *limit)?);
            }
        }
        Ok(Round {
            jobs,
            due: due_lanes(tx)?,
        })
    })
}

/// Runs all that is due on the calling thread, one intent after another, through `perform`.
pub fn run_due(app: &App, mut perform: impl FnMut(Job) -> Finished) -> Result<()> {
    let mut due = app.read(due_lanes)?;
    let mut finished = Vec::new();
    loop {
        let wanted: Vec<_> = due
            .into_iter()
            .filter(|due| due.at <= app.now())
            .map(|due| (due.lane, 1))
            .collect();
        if wanted.is_empty() && finished.is_empty() {
            return Ok(());
        }
        let round = record_and_claim(app, finished, wanted)?;
        due = round.due;
        finished = round
            .jobs
            .into_iter()
            .map(&mut perform)
            .map(Arc::new)
            .collect();
    }
}
