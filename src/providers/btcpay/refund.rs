//! A BTCPay refund is a pull payment that the buyer must claim. It counts once a payout has completed.

use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::json;

use super::{
    Btcpay,
    invoice::{Amount, PaymentMethod, odd, rounded},
};
use crate::{
    domain::{
        facts::{Facts, Observation, Refund, Unpriced},
        ids::{INTENT_KEY_PREFIX, is_plain_id},
        money::{Money, is_in_range},
        retry::Failure,
    },
    outbound::Method,
    providers::{Meaning, Memory, RefundOrder},
};

pub const LIST: &str = "/pull-payments?includeArchived=true";

#[derive(Clone, Deserialize)]
pub struct PullPayment {
    pub id: String,
    name: Option<String>,
    amount: Amount,
    currency: String,
    #[serde(default)]
    archived: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payout {
    state: String,
    original_amount: Option<Amount>,
    /// BTCPay 1.x's name for the same.
    amount: Option<Amount>,
}

/// A pull payment with its payouts summed, in its own currency.
pub struct Offer {
    pub id: String,
    pub paid: Money,
    offered: Money,
    token: Option<String>,
}

impl PullPayment {
    /// The name is `Refund <invoice id>` in the owner's language, so any word of it may be the id.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.name.as_deref().unwrap_or_default().split_whitespace().filter(|word| is_plain_id(word)).take(10)
    }

    pub fn known_invoice(&self, memory: &dyn Memory) -> Result<Option<String>, Failure> {
        if let Some(invoice) = memory.payment_of_refund(&self.id)? {
            return Ok(Some(invoice));
        }
        for word in self.words() {
            if memory.facts(word)?.is_some() {
                return Ok(Some(word.to_owned()));
            }
        }
        Ok(None)
    }
}

impl Offer {
    /// In the invoice's currency; a refund in the coin is converted at the invoice's own rate.
    pub fn as_refund(&self, whole: &Money, methods: &[PaymentMethod]) -> Refund {
        let currency = &whole.currency;
        let convert = |money: &Money| {
            let at_rate = |method: &PaymentMethod| {
                money.amount_in(method.coin())?.checked_mul(method.rate?.0).filter(is_in_range)
            };
            money.amount_in(currency).or_else(|| Some(rounded(methods.iter().find_map(at_rate)?, currency)))
        };
        let refund = Refund { token: self.token.clone(), ..Refund::default() };
        match convert(&self.paid).zip(convert(&self.offered)) {
            Some((paid, offered)) => {
                Refund { paid, offered, converted: self.paid.amount_in(currency).is_none(), ..refund }
            }
            None => Refund {
                offered: if self.offered.amount.is_zero() { Decimal::ZERO } else { whole.amount },
                unpriced: Some(Unpriced { paid: self.paid.clone(), offered: self.offered.clone() }),
                ..refund
            },
        }
    }
}

impl Btcpay {
    pub(super) fn pull_payment(&self, id: &str) -> Result<PullPayment, Failure> {
        self.api.get(&format!("/api/v1/pull-payments/{id}"))
    }

    /// A key that may not list them still learns of refunds from webhooks, and `doctor` says so.
    pub(super) fn pull_payments(&self) -> Result<Vec<PullPayment>, Failure> {
        let reply = self.api.get_reply(&self.in_store(LIST))?;
        if matches!(reply.status, 403 | 404) { Ok(Vec::new()) } else { self.api.read(&reply) }
    }

    pub(super) fn offer(&self, pull: PullPayment) -> Result<Offer, Failure> {
        if !is_plain_id(&pull.id) {
            return Err(odd("a pull payment with no usable id"));
        }
        let payouts: Vec<Payout> = self.api.get(&format!("/api/v1/pull-payments/{}/payouts", pull.id))?;
        let total = |counts: fn(&str) -> bool| {
            let counted = payouts.iter().filter(|payout| counts(&payout.state));
            let sum = counted.map(|payout| Some(payout.original_amount.or(payout.amount)?.0)).sum::<Option<Decimal>>();
            sum.ok_or_else(|| odd("a payout with no amount"))
        };
        let offered = if pull.archived { total(|state| state != "Cancelled")? } else { pull.amount.0 };
        Ok(Offer {
            paid: Money::new(total(|state| state == "Completed")?, &pull.currency),
            offered: Money::new(offered, &pull.currency),
            token: pull.words().find(|word| word.starts_with(INTENT_KEY_PREFIX)).map(str::to_owned),
            id: pull.id.clone(),
        })
    }

    pub(super) fn invoice_of_pull_payment(&self, id: &str, memory: &dyn Memory) -> Result<Meaning, Failure> {
        Ok(match self.pull_payment(id)?.known_invoice(memory)? {
            Some(invoice) => Meaning::Lookup(invoice),
            None => Meaning::unused("The payout is not a refund of a known invoice."),
        })
    }
}

fn offered(pull: PullPayment, order: &RefundOrder) -> Observation {
    let refund = Refund { offered: pull.amount.0, token: Some(order.token.to_owned()), ..Refund::default() };
    let facts = Facts { refunds: [(pull.id, refund)].into(), ..Facts::default() };
    Observation { payment_id: order.payment_id.to_owned(), facts, is_whole: false, occurred: None }
}

pub fn find(btcpay: &Btcpay, order: &RefundOrder) -> Result<Option<Observation>, Failure> {
    let pulls: Vec<PullPayment> = btcpay.api.get(&btcpay.in_store(LIST))?;
    Ok(pulls.into_iter().find(|pull| pull.words().any(|word| word == order.token)).map(|pull| offered(pull, order)))
}

pub fn make(btcpay: &Btcpay, order: &RefundOrder) -> Result<Observation, Failure> {
    // Left out, it would be the checkout's default method, which the buyer may not have used.
    let method = btcpay.payment_methods(order.payment_id)?.iter().find_map(PaymentMethod::payout_method);
    let body = json!({
        "payoutMethodId": method,
        // BTCPay 1.x's name for the same.
        "paymentMethod": method,
        "name": format!("Refund {} {}", order.payment_id, order.token),
        "refundVariant": "Custom",
        "customAmount": order.money.amount_text(),
        "customCurrency": order.money.currency,
    });
    Ok(offered(btcpay.write(Method::POST, &format!("/invoices/{}/refund", order.payment_id), &body)?, order))
}
