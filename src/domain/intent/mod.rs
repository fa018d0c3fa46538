//! An intent: one thing to do outside the database, such as a call, an email or a refund.

pub mod digest;
pub mod history;
pub mod lane;
pub mod ordering;
pub mod reinstatement;
pub mod resend;
pub mod retry;
pub mod transition;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::{failure::Failure, money::Money, order::Item, time::Millis, trigger::Trigger};

/// What users see in place of a trigger on a refund.
pub const REFUND_REQUESTED: &str = "refund.requested";

#[derive(Clone, Debug, PartialEq)]
pub struct Intent {
    /// The row number, or 0 until it is stored. Intents are numbered in the order in which things happened.
    pub seq: i64,
    /// The queue that it runs in: its effect's name or, for a refund, `refund:` and the provider's.
    pub lane: String,
    /// Names the business fact. With `lane` it gives the idempotency key, so it holds no row number.
    pub subject: String,
    pub kind: IntentKind,
    pub order_seq: Option<i64>,
    pub payment_seq: Option<i64>,
    pub state: State,
    pub attempts: i64,
    /// When the last attempt that may have got through ended.
    pub doubt_at: Option<Millis>,
    /// When the owner last asked for a retry.
    pub retried_at: Option<Millis>,
    pub created_at: Millis,
}

#[derive(Clone, Debug, PartialEq)]
pub enum IntentKind {
    /// Tell an effect that something happened.
    Effect(Trigger, Details),
    /// Ask the provider to send money back.
    Refund {
        amount: Money,
        /// Earlier requests that were cancelled, but may have been made.
        in_doubt: Vec<i64>,
    },
}

/// What an effect is told beyond the order and the payment.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    /// A refund's amount.
    pub money: Option<Money>,
    pub dispute: Option<String>,
    pub failed_intent: Option<i64>,
    pub notice: Option<i64>,
    /// The address that a resend goes to.
    pub to: Option<String>,
    /// A to-do's effect, and the owner's note on it.
    pub task: Option<String>,
    pub note: Option<String>,
    /// What a to-do or a renewal is for, as its order's plan may change before it is done.
    pub items: Option<Vec<Item>>,
    /// For a refund: the earlier requests that may have been made.
    pub in_doubt: Option<Vec<i64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Due {
        at: Millis,
        last_failure: Option<Failure>,
    },
    Waiting(Wait),
    Running,
    Done,
    /// It surely did not happen, and is not tried again unasked.
    Failed(Failure),
    /// It may have happened. Only the owner can find out.
    Unknown(Doubt),
    Cancelled(CancelReason),
}

#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
#[strum(const_into_str)]
pub enum Wait {
    #[strum(serialize = "waiting_for_keys")]
    Keys,
    #[strum(serialize = "waiting_for_address")]
    Address,
    /// Another intent of the same effect and order must finish first.
    #[strum(serialize = "waiting_for_earlier")]
    EarlierIntent,
    /// The money for what it delivers is on its way back.
    #[strum(serialize = "waiting_for_refund")]
    Refund,
    /// It is a to-do, for the owner to do by hand.
    #[strum(serialize = "to_do")]
    Owner,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// An attempt may have got through. This is how the last one ended.
    Attempt(Failure),
    /// A database that has since been replaced may have run it.
    OlderCopy,
}

#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum CancelReason {
    Owner,
    #[strum(serialize = "revoked")]
    OrderRevoked,
    /// The payment of the renewal that it tells of has gone back.
    PaymentTakenBack,
    OrderRestored,
    OrderEnded,
    /// A resend has taken its place.
    Resent,
    /// It tells of the only period that is paid for, which the order's first delivery now stands for.
    CoveredByFirst,
    /// An alert that went out as part of a summary.
    Summarised,
    /// The buyer gave no address, and has had everything from the order's page.
    Collected,
}

/// A state as users see it and filter by it.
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
#[schema(as = IntentState)]
pub enum IntentStatus {
    Pending,
    Running,
    Done,
    Failed,
    Unknown,
    Cancelled,
}

/// Something that happened. Each effect that listens for it gets an intent.
#[derive(Clone, Debug, PartialEq)]
pub struct Occurrence {
    pub trigger: Trigger,
    pub subject: String,
    pub details: Details,
    /// A database that has since been replaced may have acted on it already.
    pub is_in_doubt: bool,
    /// Until then, more may become known that its effects should be told.
    pub not_before: Option<Millis>,
}

impl Occurrence {
    /// `name` tells it apart from every other occurrence of the trigger.
    pub fn new(trigger: Trigger, name: &str) -> Self {
        Self {
            trigger,
            subject: format!("{trigger}:{name}"),
            details: Details::default(),
            is_in_doubt: false,
            not_before: None,
        }
    }

    pub fn with(self, details: Details) -> Self {
        Self { details, ..self }
    }
}

impl CancelReason {
    /// The money may come back, and the intent then goes out after all.
    pub fn can_be_undone(self) -> bool {
        matches!(self, Self::OrderRevoked | Self::PaymentTakenBack)
    }
}

impl State {
    pub fn due_at(at: Millis) -> Self {
        Self::Due {
            at,
            last_failure: None,
        }
    }

    pub fn status(&self) -> IntentStatus {
        match self {
            Self::Due { .. } | Self::Waiting(_) => IntentStatus::Pending,
            Self::Running => IntentStatus::Running,
            Self::Done => IntentStatus::Done,
            Self::Failed(_) => IntentStatus::Failed,
            Self::Unknown(_) => IntentStatus::Unknown,
            Self::Cancelled(_) => IntentStatus::Cancelled,
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Done | Self::Cancelled(_))
    }

    /// When its next attempt is planned.
    pub fn next_attempt_at(&self) -> Option<Millis> {
        match self {
            Self::Due { at, .. } => Some(*at),
            _ => None,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Due { last_failure, .. } => last_failure.as_ref(),
            Self::Failed(failure) | Self::Unknown(Doubt::Attempt(failure)) => Some(failure),
            _ => None,
        }
    }

    /// The name of the reason for this state, as it is stored and shown.
    pub fn category(&self) -> Option<&'static str> {
        match self {
            Self::Waiting(wait) => Some(wait.into_str()),
            Self::Cancelled(reason) => Some(reason.into_str()),
            Self::Unknown(Doubt::OlderCopy) => Some("restored"),
            _ => self.failure().map(|failure| failure.kind.into_str()),
        }
    }
}

impl Intent {
    /// It is due at once.
    pub fn new(lane: &str, subject: &str, kind: IntentKind, now: Millis) -> Self {
        Self {
            seq: 0,
            lane: lane.to_owned(),
            subject: subject.to_owned(),
            kind,
            order_seq: None,
            payment_seq: None,
            state: State::due_at(now),
            attempts: 0,
            doubt_at: None,
            retried_at: None,
            created_at: now,
        }
    }

    pub fn trigger(&self) -> Option<Trigger> {
        match self.kind {
            IntentKind::Effect(trigger, _) => Some(trigger),
            IntentKind::Refund { .. } => None,
        }
    }

    pub fn trigger_name(&self) -> &'static str {
        self.trigger()
            .map_or(REFUND_REQUESTED, |trigger| trigger.into_str())
    }

    pub fn refund_amount(&self) -> Option<&Money> {
        match &self.kind {
            IntentKind::Refund { amount, .. } => Some(amount),
            IntentKind::Effect(..) => None,
        }
    }

    pub fn is_refund(&self) -> bool {
        self.refund_amount().is_some()
    }

    pub fn is_alert(&self) -> bool {
        self.trigger().is_some_and(Trigger::is_alert)
    }

    /// It is about something that this copy of the database learnt only after another may have acted on it.
    pub fn is_in_doubt_from_the_start(&self) -> bool {
        matches!(self.state, State::Unknown(_))
            && self.attempts == 0
            && self.doubt_at == Some(self.created_at)
    }

    pub fn note(&self) -> Option<&str> {
        match &self.kind {
            IntentKind::Effect(_, details) => details.note.as_deref(),
            IntentKind::Refund { .. } => None,
        }
    }

    /// The address that the owner chose for it.
    pub fn chosen_address(&self) -> Option<&str> {
        match &self.kind {
            IntentKind::Effect(_, details) => details.to.as_deref(),
            IntentKind::Refund { .. } => None,
        }
    }
}
