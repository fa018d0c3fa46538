//! The ways in which an invoice can be paid, and what arrived by each.

use rust_decimal::Decimal;
use serde::Deserialize;

use super::{Btcpay, amount::Amount};
use crate::domain::{
    failure::Failure,
    money::is_in_range,
    time::{HOUR, Millis, from_seconds},
};

/// BTCPay does not say when a payment confirmed. Six blocks seldom take longer than this.
pub const USUAL_CONFIRMATION: Millis = 3 * HOUR;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentMethod {
    payment_method_id: Option<String>,
    /// BTCPay 1.x's name for the same.
    payment_method: Option<String>,
    pub rate: Option<Amount>,
    payment_method_paid: Option<Amount>,
    #[serde(default)]
    payments: Vec<CoinPayment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CoinPayment {
    status: String,
    received_date: Option<i64>,
    value: Option<Amount>,
    fee: Option<Amount>,
}

impl PaymentMethod {
    fn id(&self) -> &str {
        self.payment_method_id
            .as_deref()
            .or(self.payment_method.as_deref())
            .unwrap_or_default()
    }

    pub fn coin(&self) -> &str {
        self.id().split(['-', '_']).next().unwrap_or_default()
    }

    fn live_payments(&self) -> impl Iterator<Item = &CoinPayment> {
        self.payments
            .iter()
            .filter(|payment| payment.status != "Invalid")
    }

    /// How money that came this way can go back, if any did. LNURL has no payouts of its own.
    pub fn payout_method(&self) -> Option<String> {
        self.live_payments().next().map(|_| {
            self.id()
                .replace("-LNURLPAY", "-LightningNetwork")
                .replace("-LNURL", "-LN")
        })
    }

    pub fn is_paid_on_chain(&self) -> bool {
        !self.id().contains("LN")
            && !self.id().contains("Lightning")
            && self.live_payments().next().is_some()
    }

    /// As `paid` counts it.
    fn worth(&self, payment: &CoinPayment) -> Option<Decimal> {
        let coins = payment.value?.0 - payment.fee.unwrap_or_default().0;
        coins
            .max(Decimal::ZERO)
            .checked_mul(self.rate?.0)
            .filter(is_in_range)
    }

    /// When each payment arrived, and its worth.
    pub fn dated_payments(&self) -> impl Iterator<Item = (Millis, Decimal)> {
        self.live_payments().filter_map(|payment| {
            Some((from_seconds(payment.received_date?), self.worth(payment)?))
        })
    }

    /// Whether all its money had arrived by `instant`, and had had the time to confirm.
    pub fn was_final_at(&self, instant: Millis) -> bool {
        let wait = if self.is_paid_on_chain() {
            USUAL_CONFIRMATION
        } else {
            0
        };
        self.dated_payments().all(|(at, _)| at + wait < instant)
    }

    /// The worth of each payment that its sender could still take back.
    pub fn unconfirmed_payments(&self) -> impl Iterator<Item = Decimal> {
        self.live_payments()
            .filter(|payment| payment.status == "Processing")
            .filter_map(|payment| self.worth(payment))
    }

    /// In the invoice's currency, less the network fee that the buyer was charged on top.
    pub fn paid(&self) -> Option<Decimal> {
        let fees: Decimal = self
            .live_payments()
            .filter_map(|payment| payment.fee)
            .map(|fee| fee.0)
            .sum();
        (self.payment_method_paid?.0 - fees)
            .max(Decimal::ZERO)
            .checked_mul(self.rate?.0)
    }
}

pub fn fetch(btcpay: &Btcpay, invoice: &str) -> Result<Vec<PaymentMethod>, Failure> {
    btcpay
        .api
        .get(&btcpay.in_store(&format!("/invoices/{invoice}/payment-methods")))
}
