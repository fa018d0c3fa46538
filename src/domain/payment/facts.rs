//! What a provider has said about one payment, in terms that name no provider.

use std::collections::{BTreeMap, BTreeSet};

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

pub use super::reversals::{Dispute, DisputeState, Refund, Unpriced};
use crate::domain::{is_default, money::Money, order::Item, time::Millis};

/// More than the span of any provider's ranks.
const ATTEMPT_DEMOTION: i64 = 10;

/// A value with the rank of the record that it came from. Keeping the highest makes the order of arrival irrelevant.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ranked<T>(pub i64, pub T);

impl<T> Ranked<T> {
    pub fn value(&self) -> &T {
        &self.1
    }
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

/// What an attempt to pay says may be changed before the next, so the one that succeeds overrides it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Firmness {
    Attempt,
    #[default]
    Final,
}

/// The order that a payment says it is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claim {
    #[serde(default, skip_serializing_if = "is_default")]
    pub firmness: Firmness,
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

pub fn have_a_code_in_common(some: &[Line], others: &[Line]) -> bool {
    some.iter()
        .any(|line| others.iter().any(|other| other.code == line.code))
}

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
pub struct Buyer {
    /// Who the goods are for.
    pub name: Option<String>,
    /// Who paid, if that is someone else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payer_name: Option<String>,
    pub phone: Option<String>,
    /// Any of `line1`, `line2`, `city`, `state`, `postal_code` and `country`.
    pub address: BTreeMap<String, String>,
    /// Answers to the checkout's form, by field name.
    pub answers: BTreeMap<String, String>,
}

/// Declares the facts together with how each one merges, so that none can be left out.
macro_rules! facts {
    ($($(#[$doc:meta])* $field:ident: $type:ty => $merge:ident),+ $(,)?) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Facts { $($(#[$doc])* #[serde(skip_serializing_if = "is_default")] pub $field: $type),+ }

        impl Facts {
            /// Commutative and idempotent: any order and repetition of the same facts gives the same result.
            pub fn merge(&mut self, mut other: Self) {
                self.agree_on_currency(&mut other);
                $(super::merge::$merge(&mut self.$field, other.$field);)+
            }
        }
    };
}

facts! {
    progress: Ranked<Status> => greatest,
    created: Option<Millis> => earliest,
    paid_at: Option<Millis> => earliest,
    /// The parts of `received` that came on a later day than `paid_at`.
    later_receipts: Vec<(Millis, Decimal)> => greatest,
    currency: Option<String> => greatest,
    currency_firmness: Firmness => greatest,
    asked: Option<Ranked<Decimal>> => greatest,
    received: Option<Ranked<Decimal>> => greatest,
    /// What to hold against the price, where that is not simply what was received.
    worth: Option<Money> => greatest,
    /// The tips and added tax within what was asked. They buy no goods.
    extras: Decimal => greatest,
    /// Before the merchant's own discounts and tax.
    subtotal: Option<Money> => greatest,
    /// The part of an authorisation that was let go, if the provider is likely to report it as a refund.
    uncaptured: Decimal => greatest,
    /// The merchant took less than the buyer had agreed to pay.
    is_part_captured: bool => greatest,
    claim: Option<Claim> => greatest,
    /// The id in the buyer's return link. Only the buyer knows it, so it opens their order.
    checkout_id: Option<String> => greatest,
    /// Further ids by which an order may list it: those of its subscription, and of what started that.
    listed_as: BTreeSet<String> => union,
    /// The ready-made checkout that was used.
    link: Option<String> => greatest,
    lines: Vec<Line> => greatest,
    /// What a buy page wrote on its checkout, in case its order is lost.
    marked_item: Option<Item> => greatest,
    email: Option<Ranked<String>> => greatest,
    buyer: Option<Ranked<Buyer>> => greatest,
    /// Where the provider had its customer's goods going when it billed them.
    shipping: Option<Buyer> => greatest,
    /// Settled on-chain without waiting for a block.
    zero_conf: bool => greatest,
    unit_unknown: bool => greatest,
    /// No real money was involved.
    is_test: bool => greatest,
    /// A subscription checkout whose money arrives as another payment that we cannot find.
    unjoined: bool => greatest,
    /// The subscription that it pays for, and when that began.
    subscription: Option<String> => greatest,
    subscribed_at: Option<Millis> => earliest,
    /// The end of the period that it pays for.
    period_end: Option<Millis> => greatest,
    /// The end of the shortest period that it pays for, if its lines have periods of different lengths.
    shorter_period_end: Option<Millis> => greatest,
    /// What it bills that period for.
    period_lines: Vec<Line> => greatest,
    /// It pays for a change of plan.
    is_for_a_change: bool => greatest,
    /// It pays for a change of plan within a period whose own invoice is unpaid.
    changes_an_unpaid_period: bool => greatest,
    /// It was covered by credit for the unused part of a period that was never paid for.
    is_from_unpaid_time: bool => greatest,
    /// Its period is a gift, as when a billing day is put off, or is swapped for time that was paid for before.
    is_no_renewal: bool => greatest,
    /// The merchant cleared all that was owed, which can be a gift or a cancellation.
    is_waived: bool => greatest,
    /// The owner called it paid with much of its money missing, so the rest may have come another way.
    is_marked_when_short: bool => greatest,
    /// It tops up a subscriber's account at the provider, and buys nothing by itself.
    buys_credit: bool => greatest,
    refunds: BTreeMap<String, Refund> => latest_views,
    /// Running totals of refunds, each with the time at which it held.
    refund_totals: BTreeSet<(Millis, Decimal)> => union,
    disputes: BTreeMap<String, Dispute> => greatest_by_key,
    /// When each dispute last asked for an answer to an appeal.
    dispute_appeals: BTreeMap<String, Millis> => greatest_by_key,
    /// When each dispute took the money, and when it gave it back.
    dispute_withdrawals: BTreeMap<String, Millis> => earliest_by_key,
    dispute_returns: BTreeMap<String, Millis> => earliest_by_key,
}

impl Facts {
    /// When its subscription is next billed. That tells one renewal from another.
    pub fn renews_until(&self) -> Option<Millis> {
        self.shorter_period_end.or(self.period_end)
    }

    /// Makes these facts, which are of an attempt that has not succeeded, give way to any that are final.
    pub fn mark_as_attempt(&mut self) {
        self.currency_firmness = Firmness::Attempt;
        if let Some(claim) = &mut self.claim {
            claim.firmness = Firmness::Attempt;
        }
        let ranks = [
            self.asked.as_mut().map(|asked| &mut asked.0),
            self.email.as_mut().map(|email| &mut email.0),
            self.buyer.as_mut().map(|buyer| &mut buyer.0),
        ];
        for rank in ranks.into_iter().flatten() {
            *rank -= ATTEMPT_DEMOTION;
        }
    }

    fn agree_on_currency(&mut self, other: &mut Self) {
        let known = |facts: &Self| Some((facts.currency_firmness, facts.currency.clone()?));
        if let Some((firmness, currency)) = known(self).max(known(other)) {
            for facts in [self, other] {
                (facts.currency_firmness, facts.currency) = (firmness, Some(currency.clone()));
            }
        }
    }
}

impl Facts {
    pub fn status(&self) -> Status {
        *self.progress.value()
    }

    /// Those by which an order may list the payment, beside its own.
    pub fn other_ids(&self) -> impl Iterator<Item = &str> {
        self.checkout_id
            .iter()
            .chain(&self.listed_as)
            .map(String::as_str)
    }

    pub fn received(&self) -> Decimal {
        self.received
            .as_ref()
            .map_or(Decimal::ZERO, |received| *received.value())
    }

    /// In money, or in credit or a payment made elsewhere.
    pub fn is_worth_something(&self) -> bool {
        !self.received().is_zero()
            || self
                .worth
                .as_ref()
                .is_some_and(|worth| !worth.amount.is_zero())
    }

    pub fn has_settled_with_money(&self) -> bool {
        self.status() == Status::Settled && !self.received().is_zero()
    }

    pub fn asked(&self) -> Decimal {
        self.asked
            .as_ref()
            .map_or(Decimal::ZERO, |asked| *asked.value())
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
        let listed: Decimal = self
            .refunds
            .values()
            .filter(|refund| refund.failed_at.is_none())
            .map(amount)
            .sum();
        // A running total may cover refunds whose own events have not come, and ones that have failed since.
        let mut total = listed;
        for &(at, running_total) in &self.refund_totals {
            total = total.max(running_total - self.refunds_failed_since(at));
        }
        (total - super::capture::released(self)).max(Decimal::ZERO)
    }

    /// The sum of the refunds that had been made by this time, and failed later.
    pub fn refunds_failed_since(&self, at: Millis) -> Decimal {
        let has_failed_since = |refund: &&Refund| {
            refund.created <= at && refund.failed_at.is_some_and(|end| end >= at)
        };
        self.refunds
            .values()
            .filter(has_failed_since)
            .map(|refund| refund.paid)
            .sum()
    }

    /// The time of the dispute's latest call for an answer, while that is open. 0 for its first.
    pub fn answer_wanted_since(&self, dispute_id: &str) -> Option<Millis> {
        let dispute = self.disputes.get(dispute_id)?;
        let appeal = self.dispute_appeals.get(dispute_id).copied();
        appeal
            .filter(|at| *at > dispute.decided_at)
            .or(dispute.state.needs_answer().then_some(0))
    }

    /// The money that a dispute has taken from the merchant.
    pub fn withdrawn_by(&self, dispute: &Dispute) -> Decimal {
        match dispute.state {
            DisputeState::Open | DisputeState::Lost => dispute.amount,
            DisputeState::Prevented if dispute.is_repaid && self.received.is_none() => {
                dispute.amount
            }
            // The provider may show the same repayment as a refund too.
            DisputeState::Prevented if dispute.is_repaid => dispute
                .amount
                .min(self.received() - self.refunded())
                .max(Decimal::ZERO),
            _ => Decimal::ZERO,
        }
    }

    /// What has gone back in currencies with no rate. It mixes currencies, so it can only show that there is more.
    pub fn refunded_unpriced(&self) -> Decimal {
        self.refunds
            .values()
            .filter_map(|refund| Some(refund.unpriced.as_ref()?.paid.amount))
            .sum()
    }

    /// An invoice that was marked settled may have received little or nothing, and then counts at what it asked.
    pub fn full_refund_amount(&self) -> Decimal {
        let is_marked = self.received().is_zero() && self.status() == Status::Settled;
        if is_marked || self.is_marked_when_short {
            self.asked()
        } else {
            self.received()
        }
    }

    /// When money last went back, if the provider has said.
    pub fn taken_back_at(&self) -> Option<Millis> {
        let refunds = self.refunds.values().filter_map(Refund::made_at);
        let totals = self.refund_totals.iter().map(|(at, _)| *at);
        let disputes = self.dispute_withdrawals.values().copied();
        refunds.chain(totals).chain(disputes).max()
    }

    /// By a full refund, or by a dispute that ended with the buyer having the money.
    pub fn is_taken_back(&self) -> bool {
        let is_refunded =
            !self.full_refund_amount().is_zero() && self.refunded() >= self.full_refund_amount();
        is_refunded
            || self
                .disputes
                .values()
                .any(|dispute| dispute.state == DisputeState::Lost || dispute.is_repaid)
    }
}

/// One thing learnt about one payment, from an event, a lookup or a poll.
#[derive(Clone, Debug)]
pub struct Observation {
    pub payment_id: String,
    pub facts: Facts,
    /// A fresh and complete view, which replaces what was known instead of adding to it.
    pub is_complete: bool,
    /// When it happened, if the provider says.
    pub occurred: Option<Millis>,
}
