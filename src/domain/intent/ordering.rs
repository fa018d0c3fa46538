//! An effect hears about one order in the order in which things happened.

use super::{CancelReason, Intent, State, Wait};
use crate::domain::{
    order::{Order, OrderState},
    payment::Payment,
    trigger::Trigger,
};

/// Alerts keep no order, as one that is stuck must not silence the next. Refunds tell nobody anything.
pub fn is_sequenced(intent: &Intent) -> bool {
    intent.order_seq.is_some() && !intent.is_alert() && !intent.is_refund()
}

/// Whether the later intents of its effect and order must wait for it.
pub fn blocks_later(intent: &Intent) -> bool {
    match intent.state {
        // A stranger's payment may never get an address, and must not hold up the real buyer's mail.
        State::Waiting(Wait::Address) => false,
        State::Due { .. } | State::Waiting(_) | State::Running | State::Unknown(_) => {
            is_sequenced(intent)
        }
        State::Done | State::Failed(_) | State::Cancelled(_) => false,
    }
}

/// The intent that this one must wait for. `siblings` are those of the same effect and order, oldest first.
pub fn blocker<'i>(intent: &Intent, siblings: &'i [Intent]) -> Option<&'i Intent> {
    if !is_sequenced(intent) {
        return None;
    }
    // An old intent that is retried also waits for a later one that is in flight.
    let is_ahead = |other: &Intent| other.seq < intent.seq || other.state == State::Running;
    siblings
        .iter()
        .find(|other| other.seq != intent.seq && blocks_later(other) && is_ahead(other))
}

/// The waiting intent whose turn has come.
pub fn next_in_line(siblings: &[Intent]) -> Option<&Intent> {
    let first = siblings
        .iter()
        .find(|intent| intent.state == State::Waiting(Wait::EarlierIntent))?;
    if blocker(first, siblings).is_none() {
        Some(first)
    } else {
        None
    }
}

/// Why the intent must not go out, if it would tell of access that has changed since.
/// `payment` is the intent's own. `has_ended` is whether the order's end was announced, and concerns its effect.
pub fn outdated(
    intent: &Intent,
    order: &Order,
    payment: Option<&Payment>,
    has_ended: bool,
) -> Option<CancelReason> {
    let (trigger, order_state) = (intent.trigger()?, order.state);
    match trigger {
        Trigger::OrderCancelled if order.paid_at.is_some() => {
            return Some(CancelReason::OrderRestored);
        }
        Trigger::OrderEnded if order_state == OrderState::Paid && !order.is_end_announced => {
            return Some(CancelReason::OrderRestored);
        }
        Trigger::OrderRestored if order_state == OrderState::Paid && has_ended => {
            return Some(CancelReason::OrderEnded);
        }
        _ => {}
    }
    if trigger.grants_access() && order_state != OrderState::Paid {
        return Some(CancelReason::OrderRevoked);
    }
    if trigger == Trigger::OrderRenewed && payment.is_some_and(|payment| !payment.is_good()) {
        return Some(CancelReason::PaymentTakenBack);
    }
    if trigger == Trigger::OrderRevoked && order_state != OrderState::Revoked {
        return Some(CancelReason::OrderRestored);
    }
    None
}

/// Whether it gives access, and its effect may already have heard of the latest end. `intents` are its order's.
pub fn would_undo_end(intent: &Intent, intents: &[Intent]) -> bool {
    let last_end = intents
        .iter()
        .rfind(|other| other.lane == intent.lane && other.trigger() == Some(Trigger::OrderEnded));
    let may_be_told = |end: &Intent| {
        matches!(end.state, State::Done | State::Running | State::Unknown(_))
            || end.doubt_at.is_some()
    };
    intent.trigger().is_some_and(Trigger::grants_access) && last_end.is_some_and(may_be_told)
}

/// Whether it never got through, and a later intent has since told its effect of a newer plan or period.
/// `intents` are its order's.
pub fn is_overtaken(intent: &Intent, intents: &[Intent]) -> bool {
    let tells_of_more = |other: &Intent| {
        other.lane == intent.lane
            && other.seq > intent.seq
            && other.attempts > 0
            && matches!(
                other.trigger(),
                Some(Trigger::OrderRenewed | Trigger::OrderChanged)
            )
    };
    intent.doubt_at.is_none() && intents.iter().any(tells_of_more)
}

/// An intent that is running or in doubt is left to finish: it may have happened already.
pub fn is_cancelled_when_outdated(intent: &Intent) -> bool {
    matches!(
        intent.state,
        State::Due { .. } | State::Waiting(_) | State::Failed(_)
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{
        failure::{Failure, FailureKind},
        intent::{Details, Doubt, IntentKind},
    };

    fn intent(seq: i64, trigger: Trigger, state: State) -> Intent {
        let kind = IntentKind::Effect(trigger, Details::default());
        Intent {
            seq,
            state,
            order_seq: Some(1),
            ..Intent::new("ship", "", kind, 0)
        }
    }

    #[test]
    fn a_later_intent_waits_for_one_that_is_pending_running_or_unknown() {
        let cases = [
            (State::due_at(9), true),
            (State::Waiting(Wait::Keys), true),
            (State::Waiting(Wait::Address), false),
            (State::Running, true),
            (State::Unknown(Doubt::OlderCopy), true),
            (State::Failed(Failure::new(FailureKind::Refused, "")), false),
            (State::Cancelled(CancelReason::Owner), false),
            (State::Done, false),
        ];
        for (state, blocks) in cases {
            let later = intent(
                2,
                Trigger::OrderRevoked,
                State::Waiting(Wait::EarlierIntent),
            );
            let both = [intent(1, Trigger::OrderPaid, state), later];
            assert_eq!(blocker(&both[1], &both).is_some(), blocks);
            assert_eq!(next_in_line(&both).is_none(), blocks);
        }
    }

    #[test]
    fn two_calls_about_one_order_never_overlap_but_alerts_wait_for_nothing() {
        let both = [
            intent(1, Trigger::OrderPaid, State::due_at(0)),
            intent(2, Trigger::OrderRevoked, State::Running),
        ];
        assert_eq!(blocker(&both[0], &both), Some(&both[1]));
        assert_eq!(
            blocker(&intent(3, Trigger::IntentFailed, State::due_at(0)), &both),
            None
        );
    }
}
