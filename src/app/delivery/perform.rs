//! Doing a job's work. No transaction is open meanwhile.

use super::job::{Finished, Job, Work};
use crate::{
    context::App,
    crash,
    domain::{
        failure::{Failure, FailureKind},
        payment::facts::Observation,
        source::SourceId,
        time::Millis,
    },
    effects::{Call, Outcome, Perform},
    providers::RefundRequest,
};

pub fn perform(app: &App, job: Job) -> Finished {
    let finished = match &job.work {
        Work::Effect { .. } => {
            let outcome = call_effect(app, &job, |effect, call| effect.perform(call));
            job.finish(outcome)
        }
        Work::Refund {
            source,
            payment_id,
            amount,
        } => {
            let request = RefundRequest {
                payment_id,
                amount,
                token: &job.key,
            };
            match refund(app, *source, &request, job.intent.doubt_at) {
                Ok(refund) => {
                    let answer = format!("refund of {amount} made");
                    Finished {
                        refund: Some(refund),
                        ..job.finish(Ok(answer))
                    }
                }
                Err(failure) => job.finish(Err(failure)),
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

fn removed(what: &str) -> Failure {
    Failure::new(
        FailureKind::Configuration,
        format!("{what} is no longer in the configuration"),
    )
}

/// Looks for the refund before making it. `doubt_at` is when an earlier attempt last got no answer.
fn refund(
    app: &App,
    source: SourceId,
    request: &RefundRequest,
    doubt_at: Option<Millis>,
) -> Result<Observation, Failure> {
    let refunds = app
        .shop
        .source_by_id(source)
        .and_then(|source| source.provider.refunds());
    let refunds = refunds.ok_or_else(|| removed("the payment's source"))?;
    if let Some(found) = refunds.find(request)? {
        return Ok(found);
    }
    let wait = doubt_at.map_or(0, |doubt_at| doubt_at + refunds.lag() - app.now());
    if wait > 0 {
        let message = "an earlier attempt got no answer and may still be running, so it is too soon to ask again";
        return Err(Failure {
            retry_after: Some(wait),
            ..Failure::new(FailureKind::Busy, message)
        });
    }
    refunds.make(request)
}
