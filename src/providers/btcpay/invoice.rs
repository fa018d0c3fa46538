//! A Greenfield invoice as facts.

use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Btcpay,
    amount::{Amount, capped, rounded},
    dates::Receipts,
    metadata::{buyer, extras, lines},
    odd_answer,
    payment_methods::{self, PaymentMethod, USUAL_CONFIRMATION},
    refund::Offer,
};
use crate::{
    domain::{
        failure::Failure,
        ids::is_plain_id,
        money::{Money, currency_code, is_in_range, usual_decimals},
        payment::facts::{Buyer, Claim, Facts, Firmness, Observation, Ranked, Status},
        time::{DAY, Millis, from_seconds},
    },
    providers::api::{marked_item, text},
};

/// In percent. A buyer who is further short is held, whatever the store allows.
const MOST_TOLERANCE: Decimal = Decimal::ONE;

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
    expiration_time: Option<i64>,
    /// Read apart, so that what a buyer put there cannot spoil a whole page of invoices.
    metadata: Option<Box<RawValue>>,
    checkout: Option<Checkout>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Checkout {
    speed_policy: Option<String>,
    payment_tolerance: Option<Amount>,
    #[serde(rename = "redirectURL")]
    redirect_url: Option<String>,
}

pub fn fetch(btcpay: &Btcpay, id: &str) -> Result<Invoice, Failure> {
    let invoice: Invoice = btcpay
        .api
        .get(&btcpay.in_store(&format!("/invoices/{id}")))?;
    if invoice.id == id {
        Ok(invoice)
    } else {
        Err(odd_answer("another invoice than was asked for"))
    }
}

impl Invoice {
    fn detail(&self) -> &str {
        self.additional_status.as_deref().unwrap_or("None")
    }

    /// The owner set its status by hand.
    fn is_marked(&self) -> bool {
        self.detail() == "Marked"
    }

    fn is_settled_by_payment(&self) -> bool {
        self.status == "Settled" && !self.is_marked()
    }

    fn status(&self) -> Result<Status, Failure> {
        Ok(match self.status.as_str() {
            "New" => Status::Pending,
            "Processing" => Status::Processing,
            "Settled" => Status::Settled,
            "Invalid" if self.is_marked() => Status::Voided,
            "Expired" | "Invalid" => Status::Failed,
            _ => return Err(odd_answer("an invoice status that paidonce does not know")),
        })
    }

    /// It settled under a policy that waits for no block.
    fn may_be_unconfirmed(&self) -> bool {
        let policy = self
            .checkout
            .as_ref()
            .and_then(|checkout| checkout.speed_policy.as_deref());
        self.is_settled_by_payment() && policy == Some("HighSpeed")
    }

    /// None if only its payment methods can tell, as before BTCPay 2.1.2.
    fn paid(&self, settled: Option<&Facts>) -> Option<Decimal> {
        let is_untouched =
            self.detail() == "None" && matches!(self.status.as_str(), "New" | "Expired");
        match (self.paid_amount, settled) {
            (Some(paid), _) => Some(paid.0),
            (None, Some(settled)) => Some(settled.received()),
            (None, None) if is_untouched => Some(Decimal::ZERO),
            (None, None) => None,
        }
    }

    /// What counts toward the price.
    fn worth(&self, paid: Decimal, currency: &str) -> Decimal {
        if self.is_marked() {
            self.amount.0
        } else if self.r#type.as_deref() == Some("TopUp") {
            // `paidAmount` counts unconfirmed money too. Only the first payment, which set `amount`, has settled.
            rounded(self.amount.0, currency).min(paid)
        } else if paid >= self.least_that_pays(currency) {
            self.amount.0
        } else {
            paid
        }
    }

    /// In percent.
    fn tolerance(&self) -> Decimal {
        let checkout = self.checkout.as_ref();
        checkout
            .and_then(|checkout| checkout.payment_tolerance)
            .unwrap_or_default()
            .0
    }

    /// The store settles for less than we do, so the rest of `paidAmount` may be unconfirmed.
    fn may_have_settled_short(&self, known: Option<&Facts>) -> bool {
        let is_known_to_pay = known.is_some_and(|known| {
            let worth = known.worth.as_ref();
            worth.map_or(known.received(), |worth| worth.amount) >= self.amount.0
        });
        self.is_settled_by_payment() && self.tolerance() > MOST_TOLERANCE && !is_known_to_pay
    }

    /// The amount, less the store's tolerance up to 1%, and less what rounding can lose.
    fn least_that_pays(&self, currency: &str) -> Decimal {
        let share = Decimal::ONE - self.tolerance().min(MOST_TOLERANCE) / Decimal::ONE_HUNDRED;
        let decimals = if currency == "SATS" {
            0
        } else {
            usual_decimals(currency).unwrap_or(8)
        };
        let smallest_unit = Decimal::new(1, decimals);
        (self.amount.0 * share - smallest_unit).max(self.amount.0.min(smallest_unit))
    }

    /// Whether it was made before `instant`, and has surely had no money, confirmation or mark since.
    pub fn is_unchanged_since(&self, instant: Millis, btcpay: &Btcpay) -> Result<bool, Failure> {
        // A mark has no date.
        let may_be_marked_since = self.is_marked() && self.status == "Settled";
        if from_seconds(self.created_time) >= instant
            || self.status == "Processing"
            || may_be_marked_since
        {
            return Ok(false);
        }
        let had_long_expired = self
            .expiration_time
            .is_some_and(|end| from_seconds(end) + USUAL_CONFIRMATION < instant);
        if (had_long_expired && self.detail() == "None") || self.paid(None) == Some(Decimal::ZERO) {
            return Ok(true);
        }
        let methods = payment_methods::fetch(btcpay, &self.id)?;
        Ok(methods.iter().all(|method| method.was_final_at(instant)))
    }

    /// When its money came, if that can be said without fetching its payments.
    fn receipts(&self, paid: Option<Decimal>, known: Option<&Facts>) -> Option<Receipts> {
        let (paid, created) = (paid?, from_seconds(self.created_time));
        if paid.is_zero() {
            return Some(Receipts::default());
        }
        if let Some(known) = known
            && known.paid_at.is_some()
            && known.received() == paid
            && self.status().is_ok_and(|status| status == known.status())
        {
            return Some(Receipts::as_known(known));
        }
        // What was paid in time came between these two, and the books go by the day.
        let is_within_a_day = self
            .expiration_time
            .is_some_and(|end| from_seconds(end) / DAY == created / DAY);
        // Money that comes once it has settled leaves its status as it was.
        let may_have_had_more = paid > self.amount.0 * Decimal::new(101, 2)
            || known
                .is_some_and(|known| known.status() == Status::Settled && paid > known.received());
        let is_in_time = (self.detail() == "None" && !may_have_had_more) || self.status == "New";
        (is_within_a_day && is_in_time).then(|| Receipts::all_at(created))
    }
}

/// The invoice as facts, with `offers` as its refunds. It fetches the payment methods only if it needs them.
pub fn observe(
    btcpay: &Btcpay,
    invoice: &Invoice,
    offers: &[Offer],
    known: Option<&Facts>,
) -> Result<Observation, Failure> {
    if !is_plain_id(&invoice.id)
        || invoice
            .store_id
            .as_ref()
            .is_some_and(|store| *store != btcpay.store_id)
    {
        return Err(odd_answer("an invoice that is not this store's"));
    }
    let status = invoice.status()?;
    // A buyer can type any currency. XXX is the code for none, and meets no price.
    let currency = currency_code(&invoice.currency).unwrap_or_else(|_| "XXX".to_owned());
    // Settling by payment is final, so what we learnt then still holds.
    let settled =
        known.filter(|known| known.status() == Status::Settled && invoice.is_settled_by_payment());

    let paid = invoice.paid(settled);
    let needs_rate = offers
        .iter()
        .any(|offer| offer.paid.amount_in(&currency).is_none());
    let receipts = invoice.receipts(paid, known);
    let may_be_short = invoice.may_have_settled_short(settled);
    let needs_methods = receipts.is_none()
        || needs_rate
        || may_be_short
        || (invoice.may_be_unconfirmed() && settled.is_none());
    let methods = if needs_methods {
        payment_methods::fetch(btcpay, &invoice.id)?
    } else {
        Vec::new()
    };
    let paid = paid.or_else(|| total_paid(&methods, &currency));
    let paid = paid.ok_or_else(|| odd_answer("an invoice that does not say what was paid"))?;
    let is_on_chain = match settled {
        Some(settled) => settled.zero_conf,
        None => methods.iter().any(PaymentMethod::is_paid_on_chain),
    };

    let unconfirmed = methods
        .iter()
        .filter(|_| may_be_short)
        .flat_map(PaymentMethod::unconfirmed_payments)
        .fold(Decimal::ZERO, Decimal::saturating_add);
    let confirmed = (paid - rounded(unconfirmed, &currency)).max(Decimal::ZERO);
    let worth = invoice.worth(confirmed, &currency);
    let metadata = invoice
        .metadata
        .as_ref()
        .and_then(|raw| serde_json::from_str(raw.get()).ok())
        .unwrap_or(Value::Null);
    let buyer = buyer(&metadata);
    let created = from_seconds(invoice.created_time);
    let receipts = receipts
        .or_else(|| Receipts::from_payments(&methods, &currency))
        .unwrap_or(Receipts::all_at(created));
    let whole = Money::new(
        if paid.is_zero() {
            invoice.amount.0
        } else {
            paid
        },
        &currency,
    );
    let mut facts = Facts {
        progress: Ranked(0, status),
        created: Some(created),
        paid_at: receipts.first_at,
        later_receipts: receipts.later,
        extras: extras(&metadata, invoice.amount.0),
        asked: Some(Ranked(0, invoice.amount.0)),
        received: Some(Ranked(0, paid)),
        worth: if worth == paid {
            None
        } else {
            Some(Money::new(worth, &currency))
        },
        claim: text(&metadata["orderId"]).map(|order_id| Claim {
            firmness: Firmness::Final,
            by_merchant: false,
            order_id,
        }),
        checkout_id: Some(invoice.id.clone()),
        lines: lines(&metadata),
        marked_item: marked_item(&metadata),
        email: text(&metadata["buyerEmail"]).map(|email| Ranked(0, email)),
        buyer: if buyer == Buyer::default() {
            None
        } else {
            Some(Ranked(0, buyer))
        },
        is_marked_when_short: status == Status::Settled
            && invoice.is_marked()
            && !paid.is_zero()
            && paid < invoice.amount.0 * Decimal::new(9, 1),
        zero_conf: invoice.may_be_unconfirmed() && is_on_chain,
        refunds: offers
            .iter()
            .map(|offer| (offer.id.clone(), offer.as_refund(&whole, &methods)))
            .collect(),
        currency: Some(currency),
        ..Facts::default()
    };
    let redirect_url = invoice
        .checkout
        .as_ref()
        .and_then(|checkout| checkout.redirect_url.as_deref());
    super::subscriber::recognise_invoice(btcpay, &invoice.id, redirect_url, known, &mut facts)?;
    Ok(Observation {
        payment_id: invoice.id.clone(),
        facts,
        is_complete: true,
        occurred: None,
    })
}

fn total_paid(methods: &[PaymentMethod], currency: &str) -> Option<Decimal> {
    let total = methods
        .iter()
        .try_fold(Decimal::ZERO, |sum, method| sum.checked_add(method.paid()?))?;
    Some(rounded(total, currency)).filter(is_in_range)
}
