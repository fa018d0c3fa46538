//! When an invoice's money arrived.

use rust_decimal::Decimal;

use super::{amount::rounded, payment_methods::PaymentMethod};
use crate::domain::{
    payment::facts::Facts,
    time::{DAY, Millis},
};

/// The time of the first payment, and what came on each later day.
#[derive(Default)]
pub struct Receipts {
    pub first_at: Option<Millis>,
    pub later: Vec<(Millis, Decimal)>,
}

impl Receipts {
    pub fn all_at(at: Millis) -> Self {
        Self {
            first_at: Some(at),
            later: Vec::new(),
        }
    }

    pub fn as_known(facts: &Facts) -> Self {
        Self {
            first_at: facts.paid_at,
            later: facts.later_receipts.clone(),
        }
    }

    /// None if the payments have no dates.
    pub fn from_payments(methods: &[PaymentMethod], currency: &str) -> Option<Self> {
        let mut payments: Vec<(Millis, Decimal)> = methods
            .iter()
            .flat_map(PaymentMethod::dated_payments)
            .collect();
        payments.sort();
        let (first_at, _) = *payments.first()?;
        payments.retain(|(at, _)| at / DAY != first_at / DAY);
        let later = payments
            .into_iter()
            .map(|(at, amount)| (at, rounded(amount, currency)))
            .collect();
        Some(Self {
            first_at: Some(first_at),
            later,
        })
    }
}
