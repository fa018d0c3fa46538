//! The record of an intent's attempts, and of what was done to it.

use strum::{EnumString, IntoStaticStr};

use super::{
    CancelReason,
    transition::{Change, IntentAction},
};
use crate::domain::{failure::FailureKind, time::Millis};

/// What a line of an intent's history tells of.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Outcome {
    Done,
    Cancelled,
    Armed,
    Owner,
    Unreachable,
    Busy,
    Refused,
    Uncertain,
    Configuration,
}

impl From<FailureKind> for Outcome {
    fn from(kind: FailureKind) -> Self {
        match kind {
            FailureKind::Unreachable => Self::Unreachable,
            FailureKind::Busy => Self::Busy,
            FailureKind::Refused => Self::Refused,
            FailureKind::Uncertain => Self::Uncertain,
            FailureKind::Configuration => Self::Configuration,
        }
    }
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        !matches!(
            self,
            Self::Done | Self::Cancelled | Self::Armed | Self::Owner
        )
    }
}

pub struct HistoryLine {
    pub at: Millis,
    pub outcome: Outcome,
    pub detail: String,
}

/// The line that a change adds, if it is worth one.
pub fn line_for(change: Change<'_>) -> Option<(Outcome, &str)> {
    Some(match change {
        Change::Succeed(answer) => (Outcome::Done, answer),
        Change::Confirm => (Outcome::Done, "the provider shows that it was made"),
        Change::Fail(failure, _)
        | Change::Interrupt(failure, _)
        | Change::Bounce(failure)
        | Change::SingleOut(failure) => (failure.kind.into(), &failure.message),
        Change::Cancel(reason) => (Outcome::Cancelled, why_cancelled(reason)),
        Change::Rearm => (Outcome::Armed, "its order is paid again"),
        Change::Owner(IntentAction::Retry) => (Outcome::Owner, "you asked for a retry"),
        Change::Owner(IntentAction::Done) => (Outcome::Owner, "you marked it done"),
        Change::Owner(IntentAction::Cancel) => (Outcome::Owner, why_cancelled(CancelReason::Owner)),
        Change::Wait(_)
        | Change::Wake
        | Change::Start
        | Change::Release
        | Change::Doubt
        | Change::Dispel
        | Change::Postpone(_) => {
            return None;
        }
    })
}

pub fn why_cancelled(reason: CancelReason) -> &'static str {
    match reason {
        CancelReason::Owner => "you cancelled it",
        CancelReason::OrderRevoked => "its order was revoked",
        CancelReason::PaymentTakenBack => "its payment was taken back",
        CancelReason::OrderRestored => "its order has access again",
        CancelReason::OrderEnded => "its access has ended again",
        CancelReason::Collected => {
            "the buyer gave no address, and has had everything from their page"
        }
        CancelReason::CoveredByFirst => "the order's first delivery is for this period",
        CancelReason::Resent => "a resend has taken its place",
        CancelReason::Summarised => "it went out as part of a summary",
    }
}
