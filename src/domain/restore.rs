//! What is in doubt when the database is an older copy, which does not know what was delivered since.

use super::{payment::Payment, time::Millis};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Restore {
    pub at: Millis,
    /// The owner has not yet resumed.
    pub is_open: bool,
}

impl Restore {
    /// The database that was replaced may have dealt with this payment.
    pub fn covers(&self, payment: &Payment) -> bool {
        payment.created_before(self.at)
    }

    /// The database that was replaced may have heard of this change to the payment.
    pub fn covers_change(&self, payment: &Payment, changed_at: Millis) -> bool {
        self.covers(payment) && (self.is_open || changed_at < self.at)
    }
}

/// The owner's answer for everything that a restore left in doubt.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AfterRestore {
    Delivered,
    DeliverAgain,
}
