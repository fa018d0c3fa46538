//! Why a call to the outside world did not succeed.

use strum::{Display, EnumString, IntoStaticStr};

use super::time::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum FailureKind {
    /// The request never arrived.
    Unreachable,
    /// The other side asked us to try later.
    Busy,
    /// The other side said no, and would say so again.
    Refused,
    /// The request may have taken effect.
    Uncertain,
    /// Our own settings are wrong, so nothing was sent.
    Configuration,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// Holds no secret.
    pub message: String,
    pub retry_after: Option<Millis>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_after: None,
        }
    }

    /// Says which request it was, such as `GET /v1/events`.
    pub fn of(self, request: &str) -> Self {
        Self {
            message: format!("{request} failed. {}", self.message),
            ..self
        }
    }

    /// It surely did not happen, and may work next time.
    pub fn is_temporary(&self) -> bool {
        matches!(self.kind, FailureKind::Unreachable | FailureKind::Busy)
    }
}
