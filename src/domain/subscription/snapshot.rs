//! A subscription as its provider shows it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::{
    money::Money,
    payment::{
        Payment,
        facts::{Line, Observation},
    },
    source::Marks,
    time::Millis,
};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, strum::Display, Serialize, Deserialize, utoipa::ToSchema,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum SubscriptionStatus {
    #[default]
    Incomplete,
    Trialing,
    Active,
    PastDue,
    Unpaid,
    Paused,
    /// The only one that is final.
    Canceled,
}

impl SubscriptionStatus {
    pub fn gives_access(self) -> bool {
        matches!(self, Self::Trialing | Self::Active | Self::PastDue)
    }
}

/// A subscription as its provider showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub status: SubscriptionStatus,
    pub created: Millis,
    pub lines: Vec<Line>,
    /// The ready-made checkout that started it.
    pub link: Option<String>,
    /// The codes that this checkout sold. It stands for no others.
    pub link_codes: Vec<String>,
    pub trial_end: Option<Millis>,
    /// When the longest of its lines' current periods ends, paid for or not.
    pub period_end: Option<Millis>,
    /// When it stopped, or is set to stop.
    pub stops_at: Option<Millis>,
    /// The provider cancelled it by itself, as an invoice stayed unpaid.
    pub is_cancelled_for_debt: bool,
    /// The provider's id for the subscriber.
    pub customer: String,
    pub account: Option<Account>,
    /// With an account, the order that the merchant named.
    pub order_id: Option<String>,
    /// An invoice for a change of plan since its last paid renewal that has not been paid.
    pub unpaid_change: Option<UnpaidChange>,
    /// Its current period has been billed, and not paid.
    pub is_period_unpaid: bool,
    pub paid_plan: PaidPlan,
}

/// What its order is for. A provider gives what the invoices say, and `Subscription::observe` settles it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PaidPlan {
    /// The last one that paid for a plan.
    pub invoice: String,
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnpaidChange {
    pub invoice: String,
    pub debt: Debt,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Debt {
    Open,
    /// It is open, and holds up a later change that has been paid for.
    InTheWay,
    WrittenOff,
    /// It was cancelled, and a smaller one was paid since. Its own change may never have been made.
    Replaced,
}

impl Snapshot {
    /// A change of plan applies at the provider even if its invoice fails, but gives nothing here until that is paid.
    pub fn has_paid_lines(&self) -> bool {
        let change = self.unpaid_change.as_ref();
        change.is_none_or(|change| change.debt == Debt::Replaced)
            && !self.is_period_unpaid
            && matches!(
                self.status,
                SubscriptionStatus::Active | SubscriptionStatus::Trialing
            )
    }

    /// The owner has accepted the payment for its current period, whatever the provider received.
    pub fn is_given_by(&self, payment: &Payment) -> bool {
        payment.is_good()
            && payment.assessment.accepted
            && payment.facts.period_end == self.period_end
    }

    /// Its link, if `lines` have a price that the link sold.
    pub fn link_for(&self, lines: &[Line]) -> Option<String> {
        let is_unchanged = lines
            .iter()
            .any(|line| self.link_codes.contains(&line.code));
        self.link.clone().filter(|_| is_unchanged)
    }

    /// For one with an account: it has access, or had some that ran out before we heard of it.
    pub fn is_owed_an_order(&self) -> bool {
        let was_paid = self
            .account
            .as_ref()
            .is_some_and(|account| account.paid_until.is_some());
        self.status.gives_access() || (self.status == SubscriptionStatus::Unpaid && was_paid)
    }
}

/// What a provider says if its invoices only buy credit. Access then follows this, and not the payments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub price: Money,
    /// None for life.
    pub paid_until: Option<Millis>,
    pub grace_until: Option<Millis>,
    /// The least that one period of its plan lasts.
    #[serde(default)]
    pub shortest_period: Millis,
    /// Its plan changed as this period began. `Subscription::observe` sets it.
    #[serde(default)]
    pub began_with_change: bool,
}

/// All that one look at a provider has told of a subscription.
#[derive(Clone, Debug, Default)]
pub struct News {
    pub id: String,
    pub snapshot: Snapshot,
    /// Oldest first.
    pub payments: Vec<Observation>,
    /// The one that the event which prompted the look is about.
    pub announced_payment: Option<String>,
    /// The subscriber's address, for an order that no payment makes.
    pub email: Option<String>,
    /// What a payment buys besides the subscription, by its id.
    pub one_off_items: BTreeMap<String, Vec<Line>>,
    /// For a payment for a change within a period, by its id: when that period ends.
    pub prorated_until: BTreeMap<String, Millis>,
    /// Its marks, if the source's own is not among them.
    pub foreign_marks: Option<Marks>,
}
