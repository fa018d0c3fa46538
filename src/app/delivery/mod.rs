//! Running an intent: claim it, perform it outside any transaction, and record how it went.

mod claim;
mod job;
mod perform;
mod record;

use std::sync::Arc;

pub use job::{Finished, Job};
pub use perform::{perform, preview};
pub use record::recover_interrupted;

pub use crate::effects::Outcome;
use crate::{
    context::{App, Result, Tx},
    crash,
    domain::time::Millis,
    store,
};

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

/// There are none while effects are paused.
pub fn due_lanes(tx: &Tx) -> Result<Vec<DueLane>> {
    let mut due = Vec::new();
    if store::installation::is_paused(tx.db)? {
        return Ok(due);
    }
    for lane in store::intents::pending_lanes(tx.db)? {
        if let Some(at) = store::intents::first_due_at(tx.db, &lane)? {
            due.push(DueLane { lane, at });
        }
    }
    Ok(due)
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
        if !store::installation::is_paused(tx.db)? {
            for (lane, limit) in &wanted {
                for intent in store::intents::due(tx.db, lane, tx.now, *limit)? {
                    jobs.extend(claim::claim(tx, &intent)?);
                }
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
