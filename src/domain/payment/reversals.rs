//! The facts of one refund, and of one dispute.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::domain::{is_default, money::Money, time::Millis};

/// Fields are in the order in which a later view of one refund overrides an earlier.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Refund {
    pub failed_at: Option<Millis>,
    pub paid: Decimal,
    /// What the buyer has been paid or may still claim.
    pub offered: Decimal,
    /// 0 if it is not known.
    pub created: Millis,
    /// The idempotency key of the intent that asked for it, if we did.
    pub token: Option<String>,
    /// Made in a coin and converted at the invoice's rate.
    pub converted: bool,
    /// It is more coins than were received, so the price has fallen. It counts as the whole, and may have been a part.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exceeds_payment: bool,
    /// Made in a currency for which the invoice has no rate. `paid` is then 0, and `offered` all that it might be worth.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unpriced: Option<Unpriced>,
    /// When each part of `paid` went out, if the buyer claimed it in several.
    #[serde(default, skip_serializing_if = "is_default")]
    pub instalments: Vec<(Millis, Decimal)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unpriced {
    pub paid: Money,
    pub offered: Money,
}

impl Refund {
    pub fn made_at(&self) -> Option<Millis> {
        Some(self.created).filter(|created| *created > 0)
    }

    /// It was offered, and the offer was taken back before anything was paid.
    pub fn is_withdrawn(&self) -> bool {
        let paid = self
            .unpriced
            .as_ref()
            .map_or(self.paid, |unpriced| unpriced.paid.amount);
        paid.is_zero() && !self.is_open()
    }

    /// Whether the buyer may still claim some of it.
    pub fn is_open(&self) -> bool {
        self.unpriced
            .as_ref()
            .map_or(self.paid < self.offered, |unpriced| {
                unpriced.paid < unpriced.offered
            })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dispute {
    /// When it was won or lost, as an appeal can overturn that. 0 until then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decided_at: Millis,
    pub state: DisputeState,
    /// It was prevented by giving the buyer the money back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_repaid: bool,
    pub amount: Decimal,
}

/// In the order in which a later status overrides an earlier one.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum DisputeState {
    Inquiry,
    Closed,
    Open,
    Prevented,
    Lost,
    Won,
}

impl DisputeState {
    pub fn needs_answer(self) -> bool {
        matches!(self, Self::Inquiry | Self::Open)
    }
}
