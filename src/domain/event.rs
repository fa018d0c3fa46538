//! An event in the inbox, and how far it has been dealt with.

use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::{
    failure::{Failure, FailureKind},
    intent::retry::next_attempt_at,
    source::SourceId,
    time::{MINUTE, Millis, SECOND},
};

const LOOKUP_SCHEDULE: [Millis; 8] = [
    SECOND,
    2 * SECOND,
    5 * SECOND,
    15 * SECOND,
    30 * SECOND,
    MINUTE,
    5 * MINUTE,
    10 * MINUTE,
];
/// How often an event that has used up its attempts still tries an unreachable provider.
const OUTAGE_PROBE: Millis = 15 * MINUTE;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Display,
    EnumString,
    IntoStaticStr,
    VariantNames,
    Serialize,
    utoipa::ToSchema,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
#[serde(rename_all = "snake_case")]
pub enum EventState {
    Pending,
    Done,
    Ignored,
    Invalid,
    Failed,
}

/// Why an event is not simply done.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum EventReason {
    /// A setting of its source keeps it out. It is read again when the settings change.
    Setting,
    /// It tells us nothing that we use.
    Unused,
    /// It tells of a refund that names no payment.
    StrayRefund,
    /// Its body cannot be understood.
    Content,
    /// The owner dismissed it.
    Owner,
    // The rest are the ways in which its lookup can fail.
    Unreachable,
    Busy,
    Refused,
    Uncertain,
    Configuration,
}

impl From<FailureKind> for EventReason {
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

#[derive(Clone, Debug)]
pub struct Event {
    pub seq: i64,
    pub event_id: String,
    pub source: SourceId,
    pub kind: String,
    /// 0 if only polling has seen it.
    pub deliveries: i64,
    pub received_at: Millis,
    pub delivered_at: Millis,
    pub status: EventStatus,
}

/// The part of an event that changes as it is handled.
#[derive(Clone, Debug, PartialEq)]
pub struct EventStatus {
    pub state: EventState,
    /// What it is about, usually a payment's id. Events with one subject share one lookup.
    pub subject: Option<String>,
    pub payment_seq: Option<i64>,
    pub attempts: i64,
    pub due_at: Option<Millis>,
    pub reason: Option<EventReason>,
    pub error: Option<String>,
}

impl EventStatus {
    pub fn new(state: EventState, subject: Option<String>) -> Self {
        Self {
            state,
            subject,
            payment_seq: None,
            attempts: 0,
            due_at: None,
            reason: None,
            error: None,
        }
    }

    pub fn because(self, reason: EventReason, error: impl Into<String>) -> Self {
        Self {
            reason: Some(reason),
            error: Some(error.into()),
            ..self
        }
    }

    pub fn needs_lookup(&self) -> bool {
        matches!(self.state, EventState::Pending | EventState::Failed)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state, EventState::Done | EventState::Ignored)
    }
}

impl Event {
    pub fn status_after_failed_lookup(&self, failure: &Failure, now: Millis) -> EventStatus {
        let attempts = self.status.attempts + 1;
        let (state, due_at) =
            match next_attempt_at(&LOOKUP_SCHEDULE, attempts, self.seq, failure, now) {
                Some(due_at) => (EventState::Pending, Some(due_at)),
                None if failure.kind == FailureKind::Refused => (EventState::Failed, None),
                // An outage ends without telling us, so we keep trying.
                None => (EventState::Failed, Some(now + OUTAGE_PROBE)),
            };
        EventStatus {
            state,
            due_at,
            attempts,
            ..self.status.clone()
        }
        .because(failure.kind.into(), &failure.message)
    }
}
