//! What a provider has said about one payment, in terms that name no provider.

use std::collections::{BTreeMap, BTreeSet};

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{is_default, money::Money, states::DisputeState, time::Millis};

/// A value with the weight of whoever told it. Keeping the heaviest makes arrival order irrelevant.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Told<T>(pub i64, pub T);

pub fn value<T>(told: &Option<Told<T>>) -> Option<&T> {
    told.as_ref().map(|told| &told.1)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Pending,
    Processing,
    Failed,
    /// Marked invalid by the owner, at the provider.
    Voided,
    Settled,
}

/// The order that a payment says it is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claim {
    /// Set in a place that no buyer can write to.
    pub by_merchant: bool,
    pub order_id: String,
}

/// Something bought, by the provider's name for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line {
    pub code: String,
    /// None unless the provider gave a positive whole number.
    pub quantity: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Buyer {
    pub name: Option<String>,
    pub phone: Option<String>,
    /// Any of `line1`, `line2`, `city`, `state`, `postal_code` and `country`.
    pub address: BTreeMap<String, String>,
    /// Answers to the checkout's form, by field name.
    pub answers: BTreeMap<String, String>,
}

/// Fields are in the order in which a later view of one refund overrides an earlier.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Refund {
    pub failed_at: Option<Millis>,
    pub paid: Decimal,
    /// What the buyer has been paid or may still claim.
    pub offered: Decimal,
    pub created: Millis,
    /// The idempotency key of the intent that asked for it, if we did.
    pub token: Option<String>,
    /// Made in a coin and converted at the invoice's rate.
    pub converted: bool,
    /// Made in a currency for which the invoice has no rate. `paid` is then 0, and `offered` all that it might be worth.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unpriced: Option<Unpriced>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unpriced {
    pub paid: Money,
    pub offered: Money,
}

impl Refund {
    /// Whether the buyer may still claim some of it.
    pub fn is_open(&self) -> bool {
        self.unpriced.as_ref().map_or(self.paid < self.offered, |unpriced| unpriced.paid < unpriced.offered)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dispute {
    pub state: DisputeState,
    pub amount: Decimal,
}

/// Declares the facts together with how each one merges, so that none can be left out.
macro_rules! facts {
    ($($(#[$doc:meta])* $field:ident: $type:ty => $merge:ident),+ $(,)?) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Facts { $($(#[$doc])* #[serde(skip_serializing_if = "is_default")] pub $field: $type),+ }

        impl Facts {
            /// Commutative and idempotent: any order and repetition of the same facts gives the same result.
            pub fn merge(&mut self, other: Self) {
                $($merge(&mut self.$field, other.$field);)+
            }
        }
    };
}

facts! {
    progress: Told<Status> => greatest,
    created: Option<Millis> => earliest,
    paid_at: Option<Millis> => earliest,
    currency: Option<String> => greatest,
    asked: Option<Told<Decimal>> => greatest,
    received: Option<Told<Decimal>> => greatest,
    /// What to hold against the price, where that is not simply what was received.
    worth: Option<Money> => greatest,
    /// Before the merchant's own discounts and tax.
    subtotal: Option<Money> => greatest,
    /// The part of an authorisation that was let go, where the provider reports it as a refund.
    uncaptured: Decimal => greatest,
    claim: Option<Claim> => greatest,
    checkout_id: Option<String> => greatest,
    link: Option<String> => greatest,
    lines: Vec<Line> => greatest,
    email: Option<Told<String>> => greatest,
    buyer: Option<Told<Buyer>> => greatest,
    /// Settled on-chain without waiting for a block.
    zero_conf: bool => greatest,
    unit_unknown: bool => greatest,
    /// A subscription checkout whose money arrives as another payment that we cannot find.
    unjoined: bool => greatest,
    refunds: BTreeMap<String, Refund> => greatest_by_key,
    /// Running totals of refunds, each with the time at which it held.
    refund_totals: BTreeSet<(Millis, Decimal)> => union,
    disputes: BTreeMap<String, Dispute> => greatest_by_key,
}

fn greatest<T: Ord>(ours: &mut T, theirs: T) {
    if theirs > *ours {
        *ours = theirs;
    }
}

fn earliest(ours: &mut Option<Millis>, theirs: Option<Millis>) {
    *ours = ours.iter().copied().chain(theirs).min();
}

fn union<T: Ord>(ours: &mut BTreeSet<T>, theirs: BTreeSet<T>) {
    ours.extend(theirs);
}

fn greatest_by_key<T: Ord>(ours: &mut BTreeMap<String, T>, theirs: BTreeMap<String, T>) {
    for (key, theirs) in theirs {
        if ours.get(&key).is_none_or(|ours| theirs > *ours) {
            ours.insert(key, theirs);
        }
    }
}

impl Facts {
    pub fn status(&self) -> Status {
        self.progress.1
    }

    pub fn received(&self) -> Decimal {
        value(&self.received).copied().unwrap_or_default()
    }

    pub fn asked(&self) -> Decimal {
        value(&self.asked).copied().unwrap_or_default()
    }

    pub fn money(&self, amount: Decimal) -> Money {
        Money::new(amount, self.currency.as_deref().unwrap_or_default())
    }

    /// What has gone back to the buyer.
    pub fn refunded(&self) -> Decimal {
        self.refund_total(|refund| refund.paid)
    }

    /// What has gone back to the buyer, or is waiting for the buyer to claim it.
    pub fn refund_offered(&self) -> Decimal {
        self.refund_total(|refund| refund.offered)
    }

    fn refund_total(&self, amount: impl Fn(&Refund) -> Decimal) -> Decimal {
        let listed: Decimal = self.refunds.values().filter(|refund| refund.failed_at.is_none()).map(amount).sum();
        // A running total may cover refunds whose own events have not come, and ones that have failed since.
        let still_standing = |&(at, total): &(Millis, Decimal)| {
            let failed_since = |refund: &&Refund| refund.created <= at && refund.failed_at.is_some_and(|end| end >= at);
            total - self.refunds.values().filter(failed_since).map(|refund| refund.paid).sum::<Decimal>()
        };
        let total = self.refund_totals.iter().map(still_standing).fold(listed, Decimal::max);
        (total - self.uncaptured).max(Decimal::ZERO)
    }

    /// What has gone back in currencies with no rate. The sum only tells whether more has.
    pub fn refunded_unpriced(&self) -> Decimal {
        self.refunds.values().filter_map(|refund| Some(refund.unpriced.as_ref()?.paid.amount)).sum()
    }

    /// What a full refund comes to. An invoice that was marked settled may have received nothing.
    pub fn whole(&self) -> Decimal {
        if self.received().is_zero() && self.status() == Status::Settled { self.asked() } else { self.received() }
    }

    pub fn is_taken_back(&self) -> bool {
        let is_refunded = !self.whole().is_zero() && self.refunded() >= self.whole();
        is_refunded || self.disputes.values().any(|dispute| dispute.state == DisputeState::Lost)
    }
}

/// One thing learnt about one payment, from an event, a lookup or a poll.
#[derive(Clone, Debug)]
pub struct Observation {
    pub payment_id: String,
    pub facts: Facts,
    /// A fresh and complete view, which replaces what was known instead of adding to it.
    pub is_whole: bool,
    /// When it happened, if the provider says.
    pub occurred: Option<Millis>,
}
