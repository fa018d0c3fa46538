//! Every way in which an intent's state can change.

use IntentAction::{Cancel, Done, Retry};

use super::{
    CancelReason, Doubt, Intent, State, Wait,
    retry::{RetryPolicy, next_attempt_at},
};
use crate::domain::{
    failure::{Failure, FailureKind},
    time::{Millis, SECOND},
};

/// A request to retry that comes this soon after the last is more likely a repeat of it than a new decision.
const REPEAT_WINDOW: Millis = 10 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IntentAction {
    Retry,
    Done,
    Cancel,
}

#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// It is due, but something that it needs is missing.
    Wait(Wait),
    /// What it waited for has come.
    Wake,
    /// It is not tried before this time.
    Postpone(Millis),
    /// An attempt begins.
    Start,
    /// The attempt was never made after all.
    Release,
    /// With the other side's answer.
    Succeed(&'a str),
    Fail(&'a Failure, RetryPolicy<'a>),
    /// The server died during the attempt.
    Interrupt(&'a Failure, RetryPolicy<'a>),
    Cancel(CancelReason),
    /// The money whose loss cancelled it is back.
    Rearm,
    /// The database has turned out to be an older copy.
    Doubt,
    /// No other copy can have run it after all.
    Dispel,
    /// The owner's one answer for all that an older copy put in doubt does not cover it.
    SingleOut(&'a Failure),
    /// The provider shows the refund as made.
    Confirm,
    /// The provider shows the refund as failed.
    Bounce(&'a Failure),
    Owner(IntentAction),
}

/// Each completes a sentence about the intent.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("is going out just now; wait for that attempt to end")]
    Running,
    #[error("is done already")]
    Done,
    #[error("was cancelled; ask for a new refund")]
    CancelledRefund,
    #[error("was cancelled, as it is no longer needed")]
    Needless,
    #[error("is not in a state that allows this")]
    WrongState,
}

/// The intent after the change. A repeat of the owner's request leaves it as it is.
pub fn transition(intent: &Intent, change: Change, now: Millis) -> Result<Intent, Refusal> {
    let mut next = intent.clone();
    next.state = match (&intent.state, change) {
        (_, Change::Owner(action)) => return by_owner(intent, action, now),
        (State::Due { .. } | State::Waiting(_), Change::Wait(wait)) => State::Waiting(wait),
        (
            State::Due {
                last_failure: None, ..
            },
            Change::Postpone(at),
        ) => State::due_at(at),
        (
            State::Waiting(_)
            | State::Due {
                last_failure: None, ..
            },
            Change::Wake,
        ) => State::due_at(now),
        (State::Cancelled(reason), Change::Rearm)
            if reason.can_be_undone() || *reason == CancelReason::CoveredByFirst =>
        {
            State::due_at(now)
        }
        (State::Due { .. }, Change::Start) => {
            next.attempts += 1;
            State::Running
        }
        (State::Running, Change::Release) => {
            next.attempts -= 1;
            State::due_at(now)
        }
        (State::Running, Change::Succeed(_)) => State::Done,
        // Our own crash does not use up the schedule.
        (State::Running, Change::Interrupt(failure, policy)) if policy.idempotent => {
            next.doubt_at = Some(now);
            State::Due {
                at: now,
                last_failure: Some(failure.clone()),
            }
        }
        (
            State::Running | State::Due { .. },
            Change::Fail(failure, policy) | Change::Interrupt(failure, policy),
        ) => {
            if failure.kind == FailureKind::Uncertain {
                next.doubt_at = Some(now);
            }
            after_failure(&next, failure, policy, now)
        }
        (
            State::Due { .. } | State::Waiting(_) | State::Failed(_) | State::Unknown(_),
            Change::Cancel(reason),
        ) => State::Cancelled(reason),
        (state, Change::Doubt) if can_still_run(state) => {
            next.doubt_at = Some(now);
            State::Unknown(Doubt::OlderCopy)
        }
        (State::Unknown(Doubt::OlderCopy), Change::Dispel) => {
            next.doubt_at = None;
            State::due_at(now)
        }
        (State::Unknown(_) | State::Waiting(_) | State::Due { .. }, Change::SingleOut(why)) => {
            State::Unknown(Doubt::Attempt(why.clone()))
        }
        (_, Change::Confirm) if intent.is_refund() => State::Done,
        (_, Change::Bounce(failure)) if intent.is_refund() => State::Failed(failure.clone()),
        _ => return Err(Refusal::WrongState),
    };
    Ok(next)
}

/// A delivery that a revocation cancelled can be armed again, so it counts too.
fn can_still_run(state: &State) -> bool {
    match state {
        State::Due { .. } | State::Waiting(_) | State::Running | State::Failed(_) => true,
        State::Cancelled(reason) => reason.can_be_undone(),
        State::Done | State::Unknown(_) => false,
    }
}

/// Only what surely did not happen, or is safe to repeat, is tried again.
fn after_failure(intent: &Intent, failure: &Failure, policy: RetryPolicy, now: Millis) -> State {
    let may_retry =
        failure.is_temporary() || (failure.kind == FailureKind::Uncertain && policy.idempotent);
    if may_retry
        && let Some(at) = next_attempt_at(
            policy.schedule,
            intent.attempts.max(1),
            intent.seq,
            failure,
            now,
        )
    {
        return State::Due {
            at,
            last_failure: Some(failure.clone()),
        };
    }
    if intent.doubt_at.is_some() {
        State::Unknown(Doubt::Attempt(failure.clone()))
    } else {
        State::Failed(failure.clone())
    }
}

fn by_owner(intent: &Intent, action: IntentAction, now: Millis) -> Result<Intent, Refusal> {
    let mut next = intent.clone();
    next.state = match (&intent.state, action) {
        (State::Running | State::Done, IntentAction::Retry)
        | (State::Done, IntentAction::Done)
        | (State::Cancelled(_), IntentAction::Cancel) => return Ok(next),
        (State::Due { at, .. }, IntentAction::Retry) if *at <= now => return Ok(next),
        (State::Cancelled(_), IntentAction::Retry) if intent.is_refund() => {
            return Err(Refusal::CancelledRefund);
        }
        (State::Cancelled(reason), IntentAction::Retry) if *reason != CancelReason::Owner => {
            return Err(Refusal::Needless);
        }
        (State::Running, _) => return Err(Refusal::Running),
        (State::Done, _) => return Err(Refusal::Done),
        (_, IntentAction::Retry) => {
            next.retried_at = Some(now);
            State::due_at(now)
        }
        (_, IntentAction::Done) => State::Done,
        (_, IntentAction::Cancel) => State::Cancelled(CancelReason::Owner),
    };
    // The owner has looked at the other end, which ends the doubt. Only the provider can end a refund's.
    if matches!(intent.state, State::Unknown(_)) && !intent.is_refund() {
        next.doubt_at = None;
    }
    Ok(next)
}

/// The actions that would change something, and not be refused.
pub fn useful_actions(intent: &Intent, is_outdated: bool) -> Vec<IntentAction> {
    match &intent.state {
        State::Running | State::Done => Vec::new(),
        State::Cancelled(CancelReason::Owner) if !intent.is_refund() && !is_outdated => vec![Retry],
        State::Cancelled(_) => Vec::new(),
        State::Waiting(_) => vec![Done, Cancel],
        State::Due { .. } | State::Failed(_) | State::Unknown(_) => vec![Retry, Done, Cancel],
    }
}

/// Whether what the owner decided still holds, although the intent has been tried since they looked.
pub fn holds_after_an_attempt(intent: &Intent, action: IntentAction) -> bool {
    action != IntentAction::Retry
        && matches!(
            intent.state,
            State::Due { .. } | State::Waiting(_) | State::Failed(_)
        )
}

/// The owner's retry has only just ended in doubt again.
pub fn is_in_doubt_from_fresh_retry(intent: &Intent, now: Millis) -> bool {
    matches!(intent.state, State::Unknown(_))
        && intent.retried_at.is_some_and(|at| now - at < REPEAT_WINDOW)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{
        intent::{Details, IntentKind, IntentStatus},
        trigger::Trigger,
    };

    fn new_intent() -> Intent {
        Intent::new(
            "ship",
            "order.paid:1",
            IntentKind::Effect(Trigger::OrderPaid, Details::default()),
            0,
        )
    }

    /// The status after attempts that end in these ways, with two retries allowed.
    fn after(endings: &[FailureKind], idempotent: bool) -> IntentStatus {
        let policy = RetryPolicy {
            schedule: &[1, 1],
            idempotent,
        };
        let mut intent = new_intent();
        for kind in endings {
            intent = transition(&intent, Change::Start, 0).unwrap();
            intent =
                transition(&intent, Change::Fail(&Failure::new(*kind, ""), policy), 0).unwrap();
        }
        intent.state.status()
    }

    #[test]
    fn only_what_surely_did_not_happen_or_is_safe_to_repeat_is_retried() {
        use FailureKind::*;
        assert_eq!(after(&[Unreachable, Busy], false), IntentStatus::Pending);
        assert_eq!(after(&[Busy, Busy, Busy], false), IntentStatus::Failed);
        assert_eq!(after(&[Refused], true), IntentStatus::Failed);
        assert_eq!(after(&[Uncertain], false), IntentStatus::Unknown);
        assert_eq!(after(&[Uncertain], true), IntentStatus::Pending);
        assert_eq!(
            after(&[Uncertain, Refused], true),
            IntentStatus::Unknown,
            "the first may have got through"
        );
    }

    #[test]
    fn nothing_but_a_due_intent_starts() {
        let others = [
            State::Running,
            State::Done,
            State::Waiting(Wait::Keys),
            State::Unknown(Doubt::OlderCopy),
        ];
        for state in others {
            assert_eq!(
                transition(
                    &Intent {
                        state,
                        ..new_intent()
                    },
                    Change::Start,
                    0
                ),
                Err(Refusal::WrongState)
            );
        }
    }

    #[test]
    fn the_owner_cannot_cancel_a_call_in_flight_and_a_second_retry_changes_nothing() {
        let running = transition(&new_intent(), Change::Start, 0).unwrap();
        assert_eq!(
            transition(&running, Change::Owner(IntentAction::Cancel), 0),
            Err(Refusal::Running)
        );
        assert_eq!(
            transition(&running, Change::Owner(IntentAction::Retry), 0),
            Ok(running)
        );
    }

    #[test]
    fn only_what_a_revocation_cancelled_is_armed_again() {
        let rearm = |reason| {
            transition(
                &Intent {
                    state: State::Cancelled(reason),
                    ..new_intent()
                },
                Change::Rearm,
                5,
            )
        };
        assert_eq!(
            rearm(CancelReason::OrderRevoked).unwrap().state,
            State::due_at(5)
        );
        assert_eq!(rearm(CancelReason::Owner), Err(Refusal::WrongState));
    }
}
