//! Things that need the owner and are neither a held payment nor a stopped intent.

use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
    Serialize,
    utoipa::ToSchema,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    EmptyPool,
    MissingFile,
    Oversale,
    NothingToDeliver,
    WaitingIntent,
    EffectRetrying,
    StuckEvents,
    InvalidEvent,
    IgnoredEvents,
    SourceFailing,
    Reinstated,
    BackupFailing,
}

impl NoticeKind {
    /// An ignored event is shown to the owner, but is not worth a message.
    pub fn raises_alert(self) -> bool {
        self != Self::IgnoredEvents
    }

    /// A derived notice is worked out from the state of things each time that the list is read.
    /// It ends when its cause does, and cannot be dismissed.
    pub fn is_derived(self) -> bool {
        self == Self::MissingFile
    }
}

/// A subject has at most one open notice of each kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub kind: NoticeKind,
    /// The product, source, effect, intent or order that it is about.
    pub subject: String,
    pub message: String,
    pub order_seq: Option<i64>,
}

impl Notice {
    pub fn new(kind: NoticeKind, subject: &str, message: String) -> Self {
        Self {
            kind,
            subject: subject.to_owned(),
            message,
            order_seq: None,
        }
    }

    pub fn about_order(self, order_seq: i64) -> Self {
        Self {
            order_seq: Some(order_seq),
            ..self
        }
    }
}
