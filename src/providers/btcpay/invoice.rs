//! A Greenfield invoice as facts.

use std::collections::{BTreeMap, BTreeSet};

use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

use super::{Btcpay, refund::Offer};
use crate::{
    domain::{
        facts::{Buyer, Claim, Facts, Line, Observation, Status, Told},
        ids::is_plain_id,
        money::{LARGEST, Money, currency_code, is_in_range, parse_amount, usual_decimals},
        order::MOST_LINES,
        retry::Failure,
        states::Category,
        text::clip,
        time::from_seconds,
    },
    providers::{
        Memory,
        api::{MOST_ANSWERS, text},
    },
};

const ADDRESS: [(&str, &str); 6] = [
    ("buyerAddress1", "line1"),
    ("buyerAddress2", "line2"),
    ("buyerCity", "city"),
    ("buyerState", "state"),
    ("buyerZip", "postal_code"),
    ("buyerCountry", "country"),
];
/// Metadata that is not an answer to a form.
const CONVENTIONAL: &[&str] = &[
    "orderId",
    "orderUrl",
    "itemCode",
    "itemDesc",
    "posData",
    "receiptData",
    "buyerEmail",
    "buyerName",
    "buyerPhone",
    "paymentRequestId",
    "physical",
    "taxIncluded",
];

/// A decimal from a JSON string or number, never by way of a float.
#[derive(Clone, Copy, Default)]
pub struct Amount(pub Decimal);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?;
        parse_amount(raw.get().trim_matches('"')).map(Self).map_err(serde::de::Error::custom)
    }
}

/// Anyone can open an invoice for an absurd amount, which must not make it unreadable.
fn capped<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Amount, D::Error> {
    let text = <&RawValue>::deserialize(deserializer)?.get().trim_matches('"');
    match text.parse::<Decimal>() {
        Ok(amount) if !is_in_range(&amount) => Ok(Amount(LARGEST.into())),
        _ => parse_amount(text).map(Amount).map_err(serde::de::Error::custom),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invoice {
    pub id: String,
    store_id: Option<String>,
    #[serde(deserialize_with = "capped")]
    amount: Amount,
    paid_amount: Option<Amount>,
    currency: String,
    status: String,
    additional_status: Option<String>,
    r#type: Option<String>,
    created_time: i64,
    /// Read apart, so that what a buyer put there cannot spoil a whole page of invoices.
    metadata: Option<Box<RawValue>>,
    checkout: Option<Checkout>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Checkout {
    speed_policy: Option<String>,
    payment_tolerance: Option<Amount>,
}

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
struct CoinPayment {
    status: String,
    fee: Option<Amount>,
}

impl PaymentMethod {
    fn id(&self) -> &str {
        self.payment_method_id.as_deref().or(self.payment_method.as_deref()).unwrap_or_default()
    }

    pub fn coin(&self) -> &str {
        self.id().split(['-', '_']).next().unwrap_or_default()
    }

    fn live_payments(&self) -> impl Iterator<Item = &CoinPayment> {
        self.payments.iter().filter(|payment| payment.status != "Invalid")
    }

    /// How money that came this way can go back, if any did. LNURL has no payouts of its own.
    pub fn payout_method(&self) -> Option<String> {
        self.live_payments()
            .next()
            .map(|_| self.id().replace("-LNURLPAY", "-LightningNetwork").replace("-LNURL", "-LN"))
    }

    fn is_paid_on_chain(&self) -> bool {
        !self.id().contains("LN") && !self.id().contains("Lightning") && self.live_payments().next().is_some()
    }

    /// In the invoice's currency, less the network fee that the buyer was charged on top.
    fn paid(&self) -> Option<Decimal> {
        let fees: Decimal = self.live_payments().filter_map(|payment| payment.fee).map(|fee| fee.0).sum();
        (self.payment_method_paid?.0 - fees).max(Decimal::ZERO).checked_mul(self.rate?.0)
    }
}

pub fn odd(cause: &str) -> Failure {
    Failure::new(Category::Unreachable, format!("BTCPay gave an odd answer: {cause}"))
}

/// To the currency's usual decimals; coins have eight.
pub fn rounded(amount: Decimal, currency: &str) -> Decimal {
    amount.round_dp(usual_decimals(currency).unwrap_or(8)).normalize()
}

impl Btcpay {
    /// The invoice with its refunds: those we know of, and the pull payments `named` by events.
    pub(super) fn fetch_invoice(
        &self,
        id: &str,
        mut named: BTreeSet<String>,
        memory: &dyn Memory,
    ) -> Result<Observation, Failure> {
        let known = memory.facts(id)?;
        named.extend(known.iter().flat_map(|facts| facts.refunds.keys().cloned()));
        let offers = named.iter().map(|id| self.offer(self.pull_payment(id)?)).collect::<Result<Vec<_>, _>>()?;
        self.observe(&self.invoice(id)?, &offers, known.as_ref())
    }

    fn invoice(&self, id: &str) -> Result<Invoice, Failure> {
        let invoice: Invoice = self.api.get(&self.in_store(&format!("/invoices/{id}")))?;
        if invoice.id == id { Ok(invoice) } else { Err(odd("another invoice than was asked for")) }
    }

    pub(super) fn payment_methods(&self, invoice: &str) -> Result<Vec<PaymentMethod>, Failure> {
        self.api.get(&self.in_store(&format!("/invoices/{invoice}/payment-methods")))
    }

    pub(super) fn observe(
        &self,
        invoice: &Invoice,
        offers: &[Offer],
        known: Option<&Facts>,
    ) -> Result<Observation, Failure> {
        if !is_plain_id(&invoice.id) || invoice.store_id.as_ref().is_some_and(|store| *store != self.store_id) {
            return Err(odd("an invoice that is not this store's"));
        }
        // A buyer can type any currency. XXX is the code for none, and meets no price.
        let currency = currency_code(&invoice.currency).unwrap_or_else(|_| "XXX".to_owned());
        let detail = invoice.additional_status.as_deref().unwrap_or("None");
        let is_marked = detail == "Marked";
        let status = match invoice.status.as_str() {
            "New" => Status::Pending,
            "Processing" => Status::Processing,
            "Settled" => Status::Settled,
            "Invalid" if is_marked => Status::Voided,
            "Expired" | "Invalid" => Status::Failed,
            _ => return Err(odd("an invoice status that paidonce does not know")),
        };
        let checkout = invoice.checkout.as_ref();
        let is_hasty = status == Status::Settled
            && !is_marked
            && checkout.is_some_and(|checkout| checkout.speed_policy.as_deref() == Some("HighSpeed"));
        let is_untouched = detail == "None" && matches!(invoice.status.as_str(), "New" | "Expired");
        // Settled by payment is final, so what a further request once told us still holds.
        let settled =
            known.filter(|known| known.status() == Status::Settled && status == Status::Settled && !is_marked);
        let paid = invoice
            .paid_amount
            .map(|paid| paid.0)
            .or(settled.map(Facts::received))
            .or(is_untouched.then_some(Decimal::ZERO));
        let needs_rate = offers.iter().any(|offer| offer.paid.amount_in(&currency).is_none());
        let methods: Vec<PaymentMethod> = if paid.is_none() || needs_rate || (is_hasty && settled.is_none()) {
            self.payment_methods(&invoice.id)?
        } else {
            Vec::new()
        };
        let summed = || methods.iter().try_fold(Decimal::ZERO, |sum, method| sum.checked_add(method.paid()?));
        let paid = paid
            .or_else(|| Some(rounded(summed()?, &currency)).filter(is_in_range))
            .ok_or_else(|| odd("an invoice that does not say what was paid"))?;

        let is_tolerant =
            checkout.and_then(|checkout| checkout.payment_tolerance).is_some_and(|percent| !percent.0.is_zero());
        let worth = match invoice.r#type.as_deref() {
            _ if is_marked => invoice.amount.0,
            // `paidAmount` counts unconfirmed money too. Only the first payment, which set `amount`, has settled.
            Some("TopUp") => rounded(invoice.amount.0, &currency).min(paid),
            _ if is_tolerant => invoice.amount.0.min(paid),
            _ => invoice.amount.0,
        };
        let metadata =
            invoice.metadata.as_ref().and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or(Value::Null);
        let created = from_seconds(invoice.created_time);
        let whole = Money::new(if paid.is_zero() { invoice.amount.0 } else { paid }, &currency);
        let facts = Facts {
            progress: Told(0, status),
            created: Some(created),
            paid_at: Some(created),
            asked: Some(Told(0, invoice.amount.0)),
            received: Some(Told(0, paid)),
            worth: (worth != paid).then(|| Money::new(worth, &currency)),
            claim: text(&metadata["orderId"]).map(|order_id| Claim { by_merchant: false, order_id }),
            lines: lines(&metadata),
            email: text(&metadata["buyerEmail"]).map(|email| Told(0, email)),
            buyer: Some(buyer(&metadata)).filter(|buyer| *buyer != Buyer::default()).map(|buyer| Told(0, buyer)),
            zero_conf: is_hasty
                && settled.map_or_else(|| methods.iter().any(PaymentMethod::is_paid_on_chain), |known| known.zero_conf),
            refunds: offers.iter().map(|offer| (offer.id.clone(), offer.as_refund(&whole, &methods))).collect(),
            currency: Some(currency),
            ..Facts::default()
        };
        Ok(Observation { payment_id: invoice.id.clone(), facts, is_whole: true, occurred: None })
    }
}

/// The cart comes first: `itemCode` is set for any one-line cart, whatever its count.
fn lines(metadata: &Value) -> Vec<Line> {
    let unwrapped: Option<Value> = metadata["posData"].as_str().and_then(|json| serde_json::from_str(json).ok());
    let line = |entry: &Value| Line {
        code: text(&entry["id"]).unwrap_or_default(),
        quantity: text(&entry["count"])
            .and_then(|count| count.trim_end_matches(".0").parse().ok())
            .filter(|count| *count > 0),
    };
    match unwrapped.as_ref().unwrap_or(&metadata["posData"])["cart"].as_array().filter(|cart| !cart.is_empty()) {
        // One line past the limit is kept, so that the order is refused rather than cut short.
        Some(cart) => cart.iter().take(MOST_LINES + 1).map(line).collect(),
        None => text(&metadata["itemCode"]).map(|code| Line { code, quantity: Some(1) }).into_iter().collect(),
    }
}

fn buyer(metadata: &Value) -> Buyer {
    let is_answer = |key: &str| !CONVENTIONAL.contains(&key) && ADDRESS.iter().all(|(theirs, _)| *theirs != key);
    let answers = metadata.as_object().into_iter().flatten().filter(|(key, _)| is_answer(key));
    Buyer {
        name: text(&metadata["buyerName"]),
        phone: text(&metadata["buyerPhone"]),
        address: ADDRESS
            .iter()
            .filter_map(|(theirs, ours)| Some(((*ours).to_owned(), text(&metadata[theirs])?)))
            .collect(),
        answers: answers
            .filter_map(|(key, answer)| Some((clip(key, 100), text(answer)?)))
            .take(MOST_ANSWERS)
            .collect::<BTreeMap<_, _>>(),
    }
}
