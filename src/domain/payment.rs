//! A payment: the provider's facts, and what we and the owner have made of them.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{
    facts::{Facts, Observation, Status, value},
    is_default,
    ledger::Booked,
    states::{PaymentState, ProviderKind, Review},
    text::clip,
    time::Millis,
};

/// Enough to search by.
const ID_SHOWN: usize = 8;

/// How a payment came to belong to its order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Match {
    Listed,
    Claimed,
    Catalogue,
    Owner,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    #[serde(skip_serializing_if = "is_default")]
    pub matched: Option<Match>,
    /// Passed every check against its order. Later changes to settings do not take this away.
    #[serde(skip_serializing_if = "is_default")]
    pub passed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub accepted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub dismissed: Option<Review>,
    /// The refunded totals that the owner knew of when accepting it.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted_refund: Decimal,
    #[serde(skip_serializing_if = "is_default")]
    pub accepted_unpriced: Decimal,
    /// The owner says that a refund which looks partial was a full one.
    #[serde(skip_serializing_if = "is_default")]
    pub refunded_in_full: bool,
    /// `payment.settled` has had its one turn.
    #[serde(skip_serializing_if = "is_default")]
    pub announced: bool,
    /// When we first saw it settled.
    #[serde(skip_serializing_if = "is_default")]
    pub settled_at: Option<Millis>,
    /// The buyer's details were erased and must not be learnt again.
    #[serde(skip_serializing_if = "is_default")]
    pub forgotten: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub booked: Booked,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Payment {
    /// The row number, or 0 until it is stored.
    pub seq: i64,
    pub id: String,
    pub provider: ProviderKind,
    pub source: String,
    pub state: PaymentState,
    pub order_seq: Option<i64>,
    /// It has paid its order and can never move to another.
    pub spent: bool,
    pub review: Option<Review>,
    /// The review or an excess, in plain words.
    pub note: Option<String>,
    /// When `payment.needs_review` is due.
    pub alert_at: Option<Millis>,
    pub facts: Facts,
    pub standing: Standing,
    pub first_seen_at: Millis,
    pub updated_at: Millis,
}

impl Payment {
    pub fn new(id: &str, provider: ProviderKind, source: &str, now: Millis) -> Self {
        Self {
            seq: 0,
            id: id.to_owned(),
            provider,
            source: source.to_owned(),
            state: PaymentState::Pending,
            order_seq: None,
            spent: false,
            review: None,
            note: None,
            alert_at: None,
            facts: Facts::default(),
            standing: Standing::default(),
            first_seen_at: now,
            updated_at: now,
        }
    }

    /// Takes in an observation, unless it is an old view that the transition table forbids.
    pub fn observe(&mut self, observation: Observation) {
        if observation.is_whole {
            let mut facts = observation.facts;
            for (id, refund) in &self.facts.refunds {
                facts.refunds.entry(id.clone()).or_insert_with(|| refund.clone());
            }
            if self.state.may_become(self.state_given(&facts)) {
                self.facts = facts;
            }
        } else {
            self.facts.merge(observation.facts);
        }
        if self.standing.forgotten {
            self.forget_buyer();
        }
    }

    pub fn forget_buyer(&mut self) {
        self.standing.forgotten = true;
        self.facts.email = None;
        self.facts.buyer = None;
    }

    pub fn state_given(&self, facts: &Facts) -> PaymentState {
        let has_money = !facts.received().is_zero();
        let has_settled = self.standing.settled_at.is_some();
        match facts.status() {
            _ if self.standing.refunded_in_full => PaymentState::Reversed,
            status if (status == Status::Settled || has_money) && facts.is_taken_back() => PaymentState::Reversed,
            Status::Settled => PaymentState::Settled,
            Status::Voided if has_settled => PaymentState::Reversed,
            // Late money that the owner accepted counts for as long as it is there.
            Status::Failed if self.standing.accepted && has_money => PaymentState::Settled,
            Status::Failed if self.standing.accepted => PaymentState::Reversed,
            Status::Failed | Status::Voided => PaymentState::Failed,
            Status::Processing => PaymentState::Processing,
            Status::Pending => PaymentState::Pending,
        }
    }

    /// Whether there is anything to decide: it settled, or it ended with money on it.
    pub fn is_decidable(&self) -> bool {
        match self.facts.status() {
            Status::Settled => true,
            Status::Failed | Status::Voided => !self.facts.received().is_zero(),
            Status::Pending | Status::Processing => false,
        }
    }

    pub fn is_approved(&self) -> bool {
        self.standing.passed || self.standing.accepted
    }

    pub fn is_good(&self) -> bool {
        self.state == PaymentState::Settled && self.is_approved()
    }

    pub fn created_before(&self, instant: Millis) -> bool {
        self.facts.created.is_some_and(|created| created < instant)
    }

    pub fn email(&self) -> Option<&str> {
        value(&self.facts.email).map(String::as_str)
    }

    /// An invoice's or Checkout Session's id opens its order through the return link, so logs and chats get its start.
    pub fn without_whole_id(&self, text: String) -> String {
        if self.provider != ProviderKind::Btcpay && self.facts.checkout_id.as_ref() != Some(&self.id) {
            return text;
        }
        text.replace(&self.id, &format!("{}…", clip(&self.id, ID_SHOWN.max(self.id.len() / 4))))
    }

    pub fn unassign(&mut self) {
        (self.order_seq, self.standing.matched, self.standing.passed) = (None, None, false);
    }

    /// Moves it to another order, where it must be judged afresh.
    pub fn assign(&mut self, order_seq: i64, matched: Match) {
        if self.order_seq != Some(order_seq) {
            self.order_seq = Some(order_seq);
            self.standing.passed = false;
        }
        self.standing.matched = Some(matched);
    }
}
