//! Doing a job's work. No transaction is open meanwhile.

use super::job::{Finished, Job, Work};
use crate::{
    context::App,
    crash,
    domain::failure::{Failure, FailureKind},
    effects::{Call, Outcome, Perform},
};

pub fn perform(app: &App, job: Job) -> Finished {
    let finished = match &job.work {
        Work::Effect { .. } => {
            let outcome = call_effect(app, &job, |effect, call| effect.perform(call));
            job.finish(outcome)
        }
        Work::Refund(work) => {
            let (outcome, refund) = super::refund::perform(app, work, &job.key);
            Finished {
                refund,
                ..job.finish(outcome)
            }
        }
    };
    crash::point("after-effect");
    finished
}

/// What `perform` would send to an effect.
pub fn preview(app: &App, job: &Job) -> Outcome {
    call_effect(app, job, |effect, call| effect.preview(call))
}

fn call_effect(app: &App, job: &Job, how: fn(&dyn Perform, &Call) -> Outcome) -> Outcome {
    let (Some(effect), Work::Effect { payload, to }) =
        (app.shop.effects.get(&job.intent.lane), &job.work)
    else {
        return Err(removed(&job.intent.lane));
    };
    how(
        &**effect,
        &Call {
            key: &job.key,
            payload,
            to: to.as_deref(),
            now: app.now(),
        },
    )
}

pub(super) fn removed(what: &str) -> Failure {
    Failure::new(
        FailureKind::Configuration,
        format!("{what} is no longer in the configuration"),
    )
}
