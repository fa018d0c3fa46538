//! A BTCPay refund is a pull payment that the buyer must claim. It counts once a payout has completed.

use std::collections::BTreeSet;

use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Btcpay,
    amount::{Amount, rounded},
    odd_answer,
    payment_methods::{self, PaymentMethod},
};
use crate::{
    domain::{
        failure::Failure,
        ids::{INTENT_KEY_PREFIX, is_plain_id},
        money::{Money, is_in_range},
        payment::facts::{Facts, Observation, Refund, Unpriced},
        time::{MINUTE, Millis, from_seconds},
    },
    outbound::Method,
    providers::{KnownPayments, RefundRequest, Refunds, api::text},
};

const LIST: &str = "/pull-payments?includeArchived=true";

/// Sixteen random bytes in base 58.
const ID_LENGTHS: [usize; 2] = [21, 22];
const MOST_WORDS: usize = 40;

#[derive(Clone, Deserialize)]
pub struct PullPayment {
    pub id: String,
    name: Option<String>,
    amount: Amount,
    currency: String,
    #[serde(default)]
    pub archived: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payout {
    state: String,
    /// When the buyer claimed it, in seconds. It is a number, though the schema says text.
    #[serde(default)]
    date: Value,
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
    /// Each completed payout, oldest first. Empty if one has no date.
    payouts: Vec<(Millis, Decimal)>,
}

impl PullPayment {
    /// The name is `Refund <invoice id>` in the owner's language, so any part of it may be the id.
    /// Not every language puts spaces between words.
    pub fn words(&self) -> Vec<&str> {
        let name = self.name.as_deref().unwrap_or_default();
        let mut words = Vec::new();
        for word in name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-') {
            words.push(word);
            for part in word.split(['_', '-']) {
                words.push(part);
                for length in ID_LENGTHS.into_iter().filter(|length| *length < part.len()) {
                    words.extend([&part[..length], &part[part.len() - length..]]);
                }
            }
        }
        let mut seen = BTreeSet::new();
        words.retain(|word| is_plain_id(word) && seen.insert(*word));
        words.truncate(MOST_WORDS);
        words
    }

    pub fn is_called_a_refund(&self) -> bool {
        let name = self.name.as_deref().unwrap_or_default();
        name.to_lowercase().contains("refund")
    }

    pub fn limit(&self) -> Money {
        Money::new(self.amount.0, &self.currency)
    }

    pub fn known_invoice(
        &self,
        btcpay: &Btcpay,
        known: &dyn KnownPayments,
    ) -> Result<Option<String>, Failure> {
        if let Some(invoice) = known.payment_of_refund(&self.id)? {
            return Ok(Some(invoice));
        }
        for word in self.words() {
            if known.facts(word)?.is_some() {
                return Ok(self.is_for(word, btcpay, known)?.then(|| word.to_owned()));
            }
        }
        Ok(None)
    }

    /// For an invoice in its name. It refunds only one: that which it is tied to, or else the first that it names.
    pub fn is_for(
        &self,
        invoice: &str,
        btcpay: &Btcpay,
        known: &dyn KnownPayments,
    ) -> Result<bool, Failure> {
        if let Some(tied) = known.payment_of_refund(&self.id)? {
            return Ok(tied == invoice);
        }
        for word in self.words().into_iter().take_while(|word| *word != invoice) {
            if known.facts(word)?.is_some() || is_an_invoice(btcpay, word)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn is_an_invoice(btcpay: &Btcpay, word: &str) -> Result<bool, Failure> {
    if !ID_LENGTHS.contains(&word.len()) {
        return Ok(false);
    }
    match super::invoice::fetch(btcpay, word) {
        Ok(_) => Ok(true),
        Err(failure) if failure.is_temporary() => Err(failure),
        // BTCPay answers 403 or 404 for one that it lacks.
        Err(_) => Ok(false),
    }
}

impl Offer {
    pub fn has_paid_since(&self, instant: Millis) -> bool {
        self.payouts.iter().any(|(at, _)| *at >= instant)
    }

    /// The payouts in the invoice's currency. The last takes what rounding leaves of `paid`.
    fn instalments(
        &self,
        paid: Decimal,
        convert: impl Fn(&Money) -> Option<Decimal>,
    ) -> Vec<(Millis, Decimal)> {
        let [earlier @ .., (last_at, _)] = self.payouts.as_slice() else {
            return Vec::new();
        };
        let mut instalments = Vec::new();
        let mut left = paid;
        for &(at, amount) in earlier {
            let amount = convert(&Money::new(amount, &self.paid.currency))
                .unwrap_or_default()
                .min(left);
            instalments.push((at, amount));
            left -= amount;
        }
        if !instalments.is_empty() {
            instalments.push((*last_at, left));
        }
        instalments
    }

    /// In the invoice's currency; a refund in the coin is converted at the invoice's own rate, up to the `whole`.
    pub fn as_refund(&self, whole: &Money, methods: &[PaymentMethod]) -> Refund {
        let currency = &whole.currency;
        let convert = |money: &Money| {
            let at_rate = |method: &PaymentMethod| {
                money
                    .amount_in(method.coin())?
                    .checked_mul(method.rate?.0)
                    .filter(is_in_range)
            };
            money
                .amount_in(currency)
                .or_else(|| Some(rounded(methods.iter().find_map(at_rate)?, currency)))
        };
        let refund = Refund {
            token: self.token.clone(),
            created: self.payouts.first().map_or(0, |(at, _)| *at),
            ..Refund::default()
        };
        match (convert(&self.paid), convert(&self.offered)) {
            (Some(paid), Some(offered)) => {
                let converted = self.paid.amount_in(currency).is_none();
                let most = if converted {
                    whole.amount
                } else {
                    Decimal::MAX
                };
                Refund {
                    paid: paid.min(most),
                    offered: offered.min(most),
                    instalments: self.instalments(paid.min(most), convert),
                    converted,
                    exceeds_payment: paid > most,
                    ..refund
                }
            }
            _ => Refund {
                offered: if self.offered.amount.is_zero() {
                    Decimal::ZERO
                } else {
                    whole.amount
                },
                unpriced: Some(Unpriced {
                    paid: self.paid.clone(),
                    offered: self.offered.clone(),
                }),
                ..refund
            },
        }
    }
}

pub fn fetch_pull_payment(btcpay: &Btcpay, id: &str) -> Result<PullPayment, Failure> {
    btcpay.api.get(&format!("/api/v1/pull-payments/{id}"))
}

/// A key that may not list them still learns of refunds from webhooks, and `doctor` says so.
pub fn list_pull_payments(btcpay: &Btcpay) -> Result<Vec<PullPayment>, Failure> {
    let reply = btcpay.api.get_reply(&btcpay.in_store(LIST))?;
    if matches!(reply.status, 403 | 404) {
        Ok(Vec::new())
    } else {
        btcpay.api.read(&reply)
    }
}

pub fn fetch_offer(btcpay: &Btcpay, pull: &PullPayment) -> Result<Offer, Failure> {
    if !is_plain_id(&pull.id) {
        return Err(odd_answer("a pull payment with no usable id"));
    }
    let payouts: Vec<Payout> = btcpay
        .api
        .get(&format!("/api/v1/pull-payments/{}/payouts", pull.id))?;
    let total = |counts: fn(&str) -> bool| {
        let counted = payouts.iter().filter(|payout| counts(&payout.state));
        let sum = counted
            .map(|payout| Some(payout.original_amount.or(payout.amount)?.0))
            .sum::<Option<Decimal>>();
        sum.ok_or_else(|| odd_answer("a payout with no amount"))
    };
    let offered = if pull.archived {
        total(|state| state != "Cancelled")?
    } else {
        pull.amount.0
    };
    let dated = |payout: &Payout| {
        let seconds = text(&payout.date)?.parse().ok()?;
        Some((
            from_seconds(seconds),
            payout.original_amount.or(payout.amount)?.0,
        ))
    };
    let completed = payouts.iter().filter(|payout| payout.state == "Completed");
    let mut dated_payouts: Vec<_> = completed
        .map(dated)
        .collect::<Option<_>>()
        .unwrap_or_default();
    dated_payouts.sort();
    Ok(Offer {
        payouts: dated_payouts,
        paid: Money::new(total(|state| state == "Completed")?, &pull.currency),
        offered: Money::new(offered, &pull.currency),
        token: pull
            .words()
            .into_iter()
            .find(|word| word.starts_with(INTENT_KEY_PREFIX))
            .map(str::to_owned),
        id: pull.id.clone(),
    })
}

fn offered(pull: PullPayment, request: &RefundRequest) -> Observation {
    let refund = Refund {
        offered: pull.amount.0,
        token: Some(request.token.to_owned()),
        ..Refund::default()
    };
    let facts = Facts {
        refunds: [(pull.id, refund)].into(),
        ..Facts::default()
    };
    Observation {
        payment_id: request.payment_id.to_owned(),
        facts,
        is_complete: false,
        occurred: None,
    }
}

impl Refunds for Btcpay {
    fn find(&self, request: &RefundRequest) -> Result<Option<Observation>, Failure> {
        let pulls: Vec<PullPayment> = self.api.get(&self.in_store(LIST))?;
        Ok(pulls
            .into_iter()
            .find(|pull| pull.words().contains(&request.token))
            .map(|pull| offered(pull, request)))
    }

    fn make(&self, request: &RefundRequest) -> Result<Observation, Failure> {
        // Left out, it would be the checkout's default method, which the buyer may not have used.
        let method = payment_methods::fetch(self, request.payment_id)?
            .iter()
            .find_map(PaymentMethod::payout_method);
        let body = json!({
            "payoutMethodId": method,
            // BTCPay 1.x's name for the same.
            "paymentMethod": method,
            "name": format!("Refund {} {}", request.payment_id, request.token),
            "refundVariant": "Custom",
            "customAmount": request.amount.amount_text(),
            "customCurrency": request.amount.currency,
        });
        Ok(offered(
            self.write(
                Method::POST,
                &format!("/invoices/{}/refund", request.payment_id),
                &body,
            )?,
            request,
        ))
    }

    fn lag(&self) -> Millis {
        5 * MINUTE
    }

    fn must_be_claimed(&self) -> bool {
        true
    }

    fn claim_url(&self, refund_id: &str) -> Option<String> {
        Some(format!("{}/pull-payments/{refund_id}", self.browser_url))
    }
}
