//! Payments.

use rust_decimal::Decimal;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    intents::{self, IntentView},
    lists::{self, Listing, Page, Query},
};
use crate::{
    context::{Result, Tx, find},
    domain::{
        matching,
        payment::{
            Payment, PaymentState, Review,
            facts::{Buyer, DisputeState, Refund},
            price,
        },
        refund,
        time::iso,
    },
    store,
};

#[derive(Clone, Serialize, ToSchema)]
pub struct PaymentBrief {
    pub id: String,
    pub source: String,
    pub state: PaymentState,
    /// What arrived or, while nothing has, what is asked for.
    pub amount: String,
    pub currency: String,
    pub refunded: String,
    pub review: Option<Review>,
}

#[derive(Serialize, ToSchema)]
pub struct PaymentView {
    #[serde(flatten)]
    pub brief: PaymentBrief,
    pub provider: String,
    pub order: Option<String>,
    /// The review reason or an overpayment, in plain words.
    pub note: Option<String>,
    pub accepted: bool,
    pub dismissed: bool,
    /// It pays no order and is not held: it is for nothing, or its source has `unmatched = "ignore"`.
    pub ignored: bool,
    /// Its buyer has been offered a refund, and can still claim it.
    pub refund_on_offer: bool,
    pub email: Option<String>,
    pub buyer: Option<Buyer>,
    pub disputes: Vec<DisputeView>,
    pub created_at: String,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct DisputeView {
    pub id: String,
    pub state: DisputeState,
    pub amount: String,
}

/// A payment with what only its owner may see.
#[derive(Serialize, ToSchema)]
pub struct PaymentDetail {
    #[serde(flatten)]
    pub payment: PaymentView,
    pub refundable: String,
    /// Why paidonce cannot refund it.
    pub refund_obstacle: Option<String>,
    pub refunds: Vec<RefundView>,
    pub intents: Vec<IntentView>,
}

#[derive(Serialize, ToSchema)]
pub struct RefundView {
    pub amount: String,
    pub paid: String,
    /// The payment's, unless the refund was made in one for which there is no rate.
    pub currency: String,
    pub failed: bool,
    /// Whoever has this link can take the money: give it to the buyer alone.
    pub claim_url: Option<String>,
}

impl PaymentBrief {
    fn new(payment: &Payment, source: &str) -> Self {
        let facts = &payment.facts;
        let has_arrived = payment.has_money_to_judge() || !facts.received().is_zero();
        let money = facts.money(if has_arrived {
            facts.received()
        } else {
            facts.asked()
        });
        Self {
            id: payment.id.clone(),
            source: source.to_owned(),
            state: payment.state,
            amount: money.amount_text(),
            refunded: facts.money(facts.refunded()).amount_text(),
            currency: money.currency,
            review: payment.review,
        }
    }
}

impl PaymentView {
    pub(super) fn new(payment: &Payment, source: &str, order: Option<String>) -> Self {
        let facts = &payment.facts;
        let disputes = facts.disputes.iter().map(|(id, dispute)| DisputeView {
            id: id.clone(),
            state: dispute.state,
            amount: facts.money(dispute.amount).amount_text(),
        });
        Self {
            brief: PaymentBrief::new(payment, source),
            provider: payment.provider.clone(),
            note: payment.note.clone(),
            accepted: payment.assessment.accepted,
            dismissed: payment.is_dismissed(),
            ignored: payment.assessment.ignored,
            refund_on_offer: facts.refunds.values().any(Refund::is_open),
            email: payment.email().map(str::to_owned),
            buyer: payment.buyer().cloned(),
            disputes: disputes.collect(),
            created_at: iso(facts.created.unwrap_or(payment.first_seen_at)),
            order,
        }
    }
}

pub(super) fn brief(tx: &Tx, payment: &Payment) -> Result<PaymentBrief> {
    Ok(PaymentBrief::new(payment, &tx.source_name(payment.source)?))
}

pub fn view(tx: &Tx, payment: &Payment) -> Result<PaymentView> {
    let order_id = store::orders::id_of(tx.db, payment.order_seq)?;
    let mut view = PaymentView::new(payment, &tx.source_name(payment.source)?, order_id);
    let catalogue = &tx.shop.config.catalogue;
    if payment.review == Some(Review::Unmatched)
        && matching::order_from_catalogue(payment, catalogue, tx.now).is_ok()
    {
        let note = "It matched none of your products when it came, but does now. \
                    Accept it, unless you have delivered it by hand.";
        view.note = Some(note.to_owned());
    }
    if let Some(note) = &mut view.note {
        *note += &sum_of_parts(tx, payment)?.unwrap_or_default();
    }
    Ok(view)
}

fn sum_of_parts(tx: &Tx, payment: &Payment) -> Result<Option<String>> {
    if !matches!(
        payment.review,
        Some(Review::AmountShort | Review::PaidPartial)
    ) {
        return Ok(None);
    }
    let Some(order) = find::order_at(tx, payment.order_seq)? else {
        return Ok(None);
    };
    let siblings = store::payments::that_count(tx.db, order.seq)?;
    Ok(price::parts(payment, &order, &siblings).map(|parts| {
        let verdict = if parts.meet_the_price {
            "which meets the price. Accepting one takes them all"
        } else {
            "which is still short"
        };
        format!(
            " The order's {} short payments come to {}, {verdict}.",
            parts.payments.len(),
            parts.sum
        )
    }))
}

pub fn detail(tx: &Tx, payment: &Payment) -> Result<PaymentDetail> {
    let intents = store::intents::of_payment(tx.db, payment.seq)?;
    let refundable = refund::refundable(payment, &intents, &tx.shop.installation);
    Ok(PaymentDetail {
        payment: view(tx, payment)?,
        refundable: payment.facts.money(refundable).amount_text(),
        refund_obstacle: refund_obstacle(tx, payment, refundable),
        refunds: payment
            .facts
            .refunds
            .iter()
            .map(|(id, refund)| refund_view(tx, payment, id, refund))
            .collect(),
        intents: intents::views(tx, &intents)?,
    })
}

fn refund_view(tx: &Tx, payment: &Payment, id: &str, refund: &Refund) -> RefundView {
    let (paid, offered) = match refund.unpriced.clone() {
        Some(unpriced) => (unpriced.paid, unpriced.offered),
        None => (
            payment.facts.money(refund.paid),
            payment.facts.money(refund.offered),
        ),
    };
    let claim_url = || {
        tx.shop
            .source_by_id(payment.source)?
            .provider
            .refunds()?
            .claim_url(id)
    };
    RefundView {
        amount: offered.amount_text(),
        paid: paid.amount_text(),
        currency: paid.currency,
        failed: refund.failed_at.is_some(),
        claim_url: if refund.is_open() { claim_url() } else { None },
    }
}

pub fn get(tx: &Tx, id: &str) -> Result<PaymentDetail> {
    detail(tx, &find::payment(tx, id)?)
}

pub fn list(tx: &Tx, query: &Query) -> Result<Page<PaymentView>> {
    lists::page(tx, Listing::Payments, query, store::payments::get, view)
}

/// Why paidonce cannot refund it.
pub fn refund_obstacle(tx: &Tx, payment: &Payment, remaining: Decimal) -> Option<String> {
    let Some(source) = tx.shop.source_by_id(payment.source) else {
        return Some("its source has left the configuration".to_owned());
    };
    let provider = source.config.provider.wording().provider;
    if source.provider.refunds().is_none() {
        Some(format!("paidonce cannot make refunds at {provider}"))
    } else if !source.has_api_key() {
        Some("its source has no api_key".to_owned())
    } else if payment.facts.unjoined {
        Some(format!(
            "the payment behind its checkout is not known; refund it in {provider}'s dashboard"
        ))
    } else if remaining.is_zero() {
        Some("nothing remains".to_owned())
    } else {
        None
    }
}
