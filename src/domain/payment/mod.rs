//! A payment: the provider's facts, and what we and the owner have made of them.

mod announce;
mod capture;
pub mod decide;
#[cfg(test)]
pub mod examples;
pub mod facts;
pub mod ledger;
mod merge;
mod movements;
mod order_fit;
pub mod owner;
pub mod price;
mod reversals;
pub mod review;

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use self::facts::{Buyer, Facts, Observation, Status};
use super::{
    is_default, order::Order, restore::CopyDoubt, source::SourceId, text::clip, time::Millis,
};

/// How much of a secret id is shown: enough to search by.
const ID_SHOWN: usize = 8;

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
pub enum PaymentState {
    Pending,
    Processing,
    Settled,
    Failed,
    Reversed,
}

impl PaymentState {
    pub fn has_settled(self) -> bool {
        matches!(self, Self::Settled | Self::Reversed)
    }
}

/// Why a payment is held for the owner. docs/guarantees.md explains each.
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
    Deserialize,
    utoipa::ToSchema,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
#[serde(rename_all = "snake_case")]
pub enum Review {
    Unmatched,
    ClaimConflict,
    AmountShort,
    CurrencyMismatch,
    QuantityUnknown,
    PaidLate,
    PaidPartial,
    Unconfirmed,
    BeforeStart,
    DuplicatePayment,
    PaidAfterRevoke,
    CurrencyUnitUnknown,
    RegisteredLate,
    SubscriptionUnjoined,
    TestMoney,
    RefundUnclear,
    RefundOffered,
    ProductRemoved,
    WasDismissed,
    OrderMissing,
    SoldOut,
    AfterRestore,
}

/// A reason to hold a payment, with its explanation for the owner.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub reason: Review,
    pub note: String,
}

impl Hold {
    pub fn new(reason: Review, note: impl Into<String>) -> Self {
        Self {
            reason,
            note: note.into(),
        }
    }
}

/// How a payment came to belong to its order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Match {
    Listed,
    Claimed,
    Catalogue,
    Owner,
    /// Its subscription has an order already.
    Subscription,
}

/// What we and the owner have decided about a payment.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    pub matched: Option<Match>,
    /// It passed every check against its order. Later changes to settings do not take this away.
    pub passed: bool,
    /// The owner let it pay its order, whatever the checks say.
    pub accepted: bool,
    /// The hold that the owner dismissed.
    pub dismissed: Option<Review>,
    /// A dismissal covers only the money that the owner saw.
    pub has_grown_since_dismissal: bool,
    /// More money came after it had been taken back, so it was judged afresh.
    pub is_reopened: bool,
    /// The owner asked for all of it to be refunded before it had paid an order.
    pub is_being_refunded: bool,
    /// It fails a check, but is not worth the owner's time: it is another shop's, or for nothing.
    pub ignored: bool,
    /// It matched an order once, so it is not another shop's, whatever the catalogue says now.
    pub had_order: bool,
    /// It makes up the price together with a payment that the owner accepted.
    pub is_part: bool,
    pub doubt: CopyDoubt,
    /// It was held when a gap began, so another copy knew of it, whatever its webhooks show.
    pub was_held_in_copy: bool,
    /// It was still awaited in what may be an older copy, so another copy may have seen it settle.
    pub was_awaited_in_copy: CopyDoubt,
    /// Another copy of the database may have revoked its order when it was taken back.
    pub is_reversal_in_doubt: bool,
    /// What had been refunded when the owner accepted it.
    pub accepted_refund: Decimal,
    /// The same, for refunds that have no rate.
    pub accepted_unpriced: Decimal,
    /// The owner says that a refund which looks partial was a full one.
    pub refunded_in_full: bool,
    /// The refunds that the owner marked done: how much, and when each was asked for by the provider's clock.
    pub refunds_by_hand: Vec<(Decimal, Millis)>,
    /// `payment.settled` has fired.
    pub announced: bool,
    /// When we first saw it settled.
    pub settled_at: Option<Millis>,
    /// The buyer's details were erased and must not be learnt again.
    pub forgotten: bool,
    pub booked: Booked,
}

/// What has been booked and announced of a payment.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Booked {
    pub entries: i64,
    pub sale: Option<Decimal>,
    pub refunded: Decimal,
    /// Every dispute that has been announced, with the money that it holds.
    pub disputed: BTreeMap<String, Decimal>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Payment {
    /// The row number, or 0 until it is stored.
    pub seq: i64,
    /// Together with `provider`, its identity.
    pub id: String,
    pub provider: String,
    /// The source whose settings judge it and whose key refunds it.
    pub source: SourceId,
    pub state: PaymentState,
    pub order_seq: Option<i64>,
    /// It has paid its order and can never move to another.
    pub spent: bool,
    pub review: Option<Review>,
    /// The review or an overpayment, in plain words.
    pub note: Option<String>,
    /// When `payment.needs_review` is due.
    pub alert_at: Option<Millis>,
    pub facts: Facts,
    pub assessment: Assessment,
    pub first_seen_at: Millis,
    pub updated_at: Millis,
}

/// The one of an order's payments that paid it.
pub fn payer_of<'p>(order: &Order, payments: &'p [Payment]) -> Option<&'p Payment> {
    payments.iter().find(|payment| payment.is_payer_of(order))
}

impl Payment {
    pub fn new(id: &str, provider: &str, source: SourceId, now: Millis) -> Self {
        Self {
            seq: 0,
            id: id.to_owned(),
            provider: provider.to_owned(),
            source,
            state: PaymentState::Pending,
            order_seq: None,
            spent: false,
            review: None,
            note: None,
            alert_at: None,
            facts: Facts::default(),
            assessment: Assessment::default(),
            first_seen_at: now,
            updated_at: now,
        }
    }

    /// Takes in an observation, unless it is a stale snapshot that would unsettle the payment.
    pub fn observe(&mut self, observation: Observation) {
        let received_before = self.facts.received();
        if observation.is_complete {
            let mut facts = observation.facts;
            for (id, refund) in &self.facts.refunds {
                facts
                    .refunds
                    .entry(id.clone())
                    .or_insert_with(|| refund.clone());
            }
            if self.may_become(self.state_given(&facts)) {
                self.facts = facts;
            }
        } else {
            self.facts.merge(observation.facts);
        }
        if self.facts.received() > received_before {
            self.note_more_money();
        }
        if self.assessment.forgotten {
            self.forget_buyer();
        }
    }

    /// What was decided about the money before does not cover this.
    fn note_more_money(&mut self) {
        let had_counted = self.is_approved()
            || self.assessment.refunded_in_full
            || self.assessment.settled_at.is_some();
        let was_taken_back = self.state == PaymentState::Reversed && had_counted;
        let assessment = &mut self.assessment;
        assessment.has_grown_since_dismissal |= assessment.dismissed.is_some();
        if was_taken_back && !self.facts.is_taken_back() {
            assessment.is_reopened = true;
            assessment.passed = false;
            assessment.accepted = false;
            assessment.refunded_in_full = false;
            assessment.refunds_by_hand.clear();
        }
    }

    /// Money that has settled never goes back to being awaited. A part that was refunded unsettled can get more.
    fn may_become(&self, next: PaymentState) -> bool {
        let has_settled =
            self.assessment.settled_at.is_some() || self.facts.status() == Status::Settled;
        !has_settled || next.has_settled()
    }

    pub fn forget_buyer(&mut self) {
        self.assessment.forgotten = true;
        self.facts.email = None;
        self.facts.buyer = None;
        self.facts.shipping = None;
    }

    pub fn state_given(&self, facts: &Facts) -> PaymentState {
        let has_money = !facts.received().is_zero();
        let was_paid = facts.status() == Status::Settled || has_money;
        let was_accepted = self.assessment.accepted || self.assessment.is_reopened;
        if self.assessment.refunded_in_full || (was_paid && facts.is_taken_back()) {
            return PaymentState::Reversed;
        }
        match facts.status() {
            Status::Settled => PaymentState::Settled,
            Status::Voided if self.assessment.settled_at.is_some() => PaymentState::Reversed,
            // Late money that the owner accepted counts for as long as it is there.
            Status::Failed if was_accepted && has_money => PaymentState::Settled,
            Status::Failed if was_accepted => PaymentState::Reversed,
            Status::Failed | Status::Voided => PaymentState::Failed,
            Status::Processing => PaymentState::Processing,
            Status::Pending => PaymentState::Pending,
        }
    }

    /// Whether there is anything to decide: it settled, or it ended with money on it.
    pub fn has_money_to_judge(&self) -> bool {
        match self.facts.status() {
            Status::Settled => true,
            Status::Failed | Status::Voided => !self.facts.received().is_zero(),
            Status::Pending | Status::Processing => false,
        }
    }

    /// The checks or the owner have let it pay its order.
    pub fn is_approved(&self) -> bool {
        self.assessment.passed || self.assessment.accepted
    }

    /// It is approved, and its money is still there.
    pub fn is_good(&self) -> bool {
        self.state == PaymentState::Settled && self.is_approved()
    }

    /// The owner dismissed its hold, and that hold still applies.
    pub fn is_dismissed(&self) -> bool {
        self.assessment.dismissed.is_some() && self.review.is_none() && self.note.is_some()
    }

    pub fn has_new_money_after_reversal(&self) -> bool {
        self.assessment.is_reopened
            && !self.assessment.refunded_in_full
            && !self.facts.is_taken_back()
    }

    pub fn is_lost_part(&self) -> bool {
        // A part on an invoice that has ended never settled, and is gone if its money is spent elsewhere.
        self.assessment.is_part
            && (self.state == PaymentState::Reversed || !self.facts.is_worth_something())
    }

    /// Its money is still there, and pays for its order or a part of it.
    pub fn counts(&self) -> bool {
        self.is_good() || (self.assessment.is_part && !self.is_lost_part())
    }

    pub fn is_payer_of(&self, order: &Order) -> bool {
        order.paid_by.as_ref() == Some(&self.id)
    }

    pub fn is_renewal(&self) -> bool {
        self.assessment.matched == Some(Match::Subscription)
    }

    /// It paid the order, or is a later payment of the order's subscription.
    pub fn is_own_of(&self, order: &Order) -> bool {
        self.is_payer_of(order) || (self.is_renewal() && self.order_seq == Some(order.seq))
    }

    /// It stays with its order, and is not matched again.
    pub fn is_bound(&self) -> bool {
        self.order_seq.is_some()
            && (self.spent || self.assessment.accepted || self.assessment.is_part)
    }

    pub fn created_before(&self, instant: Millis) -> bool {
        self.facts
            .subscribed_at
            .or(self.facts.created)
            .is_some_and(|created| created < instant)
    }

    pub fn email(&self) -> Option<&str> {
        self.facts
            .email
            .as_ref()
            .map(|email| email.value().as_str())
    }

    pub fn buyer(&self) -> Option<&Buyer> {
        self.facts.buyer.as_ref().map(|buyer| buyer.value())
    }

    /// A checkout's id opens its order through the return link, so logs and chats get only its start.
    pub fn redact_checkout_id(&self, text: String) -> String {
        if self.facts.checkout_id.as_ref() != Some(&self.id) {
            return text;
        }
        text.replace(
            &self.id,
            &format!("{}…", clip(&self.id, ID_SHOWN.max(self.id.len() / 4))),
        )
    }

    pub fn unassign(&mut self) {
        self.assessment.had_order |= self.order_seq.is_some();
        self.order_seq = None;
        self.assessment.matched = None;
        self.assessment.passed = false;
    }

    /// On another order than before, it must be judged afresh.
    pub fn assign(&mut self, order_seq: i64, matched: Match) {
        if self.order_seq != Some(order_seq) {
            self.order_seq = Some(order_seq);
            self.assessment.passed = false;
        }
        self.assessment.matched = Some(matched);
    }
}
