//! A dispute, and when its money moved.

use rust_decimal::Decimal;
use serde::Deserialize;

use crate::domain::{
    payment::facts::{Dispute, DisputeState, Facts},
    time::{Millis, from_seconds},
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BalanceTransaction {
    amount: i64,
    created: Option<i64>,
}

pub struct DisputeObject<'a> {
    pub id: &'a str,
    pub status: &'a str,
    pub amount: Decimal,
    pub created: Millis,
    pub case_type: Option<&'a str>,
    pub transactions: &'a [BalanceTransaction],
}

impl DisputeObject<'_> {
    fn state(&self) -> DisputeState {
        match self.status {
            "warning_closed" => DisputeState::Closed,
            status if status.starts_with("warning_") => DisputeState::Inquiry,
            "won" => DisputeState::Won,
            "lost" => DisputeState::Lost,
            "prevented" => DisputeState::Prevented,
            _ => DisputeState::Open,
        }
    }

    /// The time of the first balance transaction with this sign.
    fn moved_at(&self, sign: i64) -> Option<Millis> {
        let with_sign = self
            .transactions
            .iter()
            .filter(|transaction| transaction.amount.signum() == sign);
        with_sign
            .filter_map(|transaction| transaction.created)
            .min()
            .map(from_seconds)
    }

    pub fn facts(&self, event_at: Millis) -> Facts {
        let state = self.state();
        let balance: i128 = self
            .transactions
            .iter()
            .map(|transaction| i128::from(transaction.amount))
            .sum();
        // A dispute is prevented either by blocking it, or by repaying the buyer.
        let is_repaid = state == DisputeState::Prevented
            && (self.case_type == Some("resolution") || balance < 0);

        let id = self.id.to_owned();
        let mut facts = Facts::default();
        if is_repaid
            || matches!(
                state,
                DisputeState::Open | DisputeState::Lost | DisputeState::Won
            )
        {
            facts
                .dispute_withdrawals
                .insert(id.clone(), self.moved_at(-1).unwrap_or(self.created));
        }
        if state == DisputeState::Won {
            facts
                .dispute_returns
                .insert(id.clone(), self.moved_at(1).unwrap_or(event_at));
        }
        if self.status == "appeal_needs_response" {
            facts.dispute_appeals.insert(id.clone(), event_at);
        }
        let is_decided = matches!(state, DisputeState::Won | DisputeState::Lost);
        facts.disputes.insert(
            id,
            Dispute {
                decided_at: if is_decided { event_at } else { 0 },
                state,
                is_repaid,
                amount: self.amount,
            },
        );
        facts
    }
}
