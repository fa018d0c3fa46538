//! The things that happen in a shop, on which effects can run.

use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

#[derive(
    Clone, Copy, Debug, PartialEq, Display, EnumString, IntoStaticStr, VariantNames, Serialize,
)]
#[strum(const_into_str)]
#[serde(into = "&'static str")]
pub enum Trigger {
    #[strum(serialize = "order.paid")]
    OrderPaid,
    #[strum(serialize = "order.revoked")]
    OrderRevoked,
    #[strum(serialize = "order.restored")]
    OrderRestored,
    #[strum(serialize = "order.renewed")]
    OrderRenewed,
    #[strum(serialize = "order.changed")]
    OrderChanged,
    #[strum(serialize = "order.ended")]
    OrderEnded,
    #[strum(serialize = "order.cancelled")]
    OrderCancelled,
    #[strum(serialize = "task.done")]
    TaskDone,
    /// A buyer has asked for the links to their orders.
    #[strum(serialize = "links.requested")]
    LinksRequested,
    #[strum(serialize = "payment.settled")]
    PaymentSettled,
    #[strum(serialize = "payment.refunded")]
    PaymentRefunded,
    #[strum(serialize = "payment.disputed")]
    PaymentDisputed,
    #[strum(serialize = "payment.needs_review")]
    PaymentNeedsReview,
    #[strum(serialize = "intent.failed")]
    IntentFailed,
    #[strum(serialize = "attention")]
    Attention,
}

impl Trigger {
    pub fn is_about_order(self) -> bool {
        self.is_about_access()
            || matches!(
                self,
                Self::OrderCancelled | Self::TaskDone | Self::LinksRequested
            )
    }

    /// There is a built-in email to the buyer for it.
    pub fn has_built_in_email(self) -> bool {
        self.is_about_order() && !matches!(self, Self::OrderRevoked | Self::OrderCancelled)
    }

    pub fn grants_access(self) -> bool {
        matches!(
            self,
            Self::OrderPaid | Self::OrderRestored | Self::OrderRenewed | Self::OrderChanged
        )
    }

    pub fn ends_access(self) -> bool {
        matches!(self, Self::OrderRevoked | Self::OrderEnded)
    }

    pub fn is_about_access(self) -> bool {
        self.grants_access() || self.ends_access()
    }

    /// An alert is for the owner.
    pub fn is_alert(self) -> bool {
        matches!(
            self,
            Self::PaymentNeedsReview | Self::IntentFailed | Self::Attention
        )
    }
}
