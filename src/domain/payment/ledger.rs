//! Which ledger entries a payment still needs. Entries are only ever added.

use rust_decimal::Decimal;
use serde::Serialize;
use strum::{EnumString, IntoStaticStr, VariantNames};

use super::Payment;
use crate::domain::{money::Money, time::Millis};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    EnumString,
    IntoStaticStr,
    VariantNames,
    Serialize,
    utoipa::ToSchema,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
#[serde(rename_all = "snake_case")]
pub enum LedgerKind {
    Sale,
    Adjustment,
    Refund,
    RefundFailed,
    Dispute,
    DisputeReturned,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Unique within its payment; the sale is always number 1.
    pub number: i64,
    pub kind: LedgerKind,
    /// Negative for money out.
    pub money: Money,
    pub at: Millis,
}

/// Books the difference between the facts and what is booked, so totals do not depend on the order of arrival.
pub fn book(payment: &mut Payment, at: Millis) -> Vec<Entry> {
    if !belongs_in_ledger(payment) {
        return Vec::new();
    }
    let (facts, booked) = (&payment.facts, &mut payment.assessment.booked);
    let mut entries = Vec::new();
    let mut add = |kind, amount, at| {
        booked.entries += 1;
        entries.push(Entry {
            number: booked.entries,
            kind,
            money: facts.money(amount),
            at,
        });
    };
    let received = facts.received();
    match booked.sale.replace(received) {
        None => add(LedgerKind::Sale, received, facts.paid_at.unwrap_or(at)),
        Some(before) if before != received => add(LedgerKind::Adjustment, received - before, at),
        Some(_) => {}
    }
    let mut book_outflow = |booked: &mut Decimal, actual: Decimal, out, back| {
        if actual != *booked {
            add(
                if actual > *booked { out } else { back },
                *booked - actual,
                at,
            );
            *booked = actual;
        }
    };
    book_outflow(
        &mut booked.refunded,
        facts.refunded(),
        LedgerKind::Refund,
        LedgerKind::RefundFailed,
    );
    for (id, dispute) in &facts.disputes {
        let booked = booked.disputed.entry(id.clone()).or_default();
        book_outflow(
            booked,
            dispute.withdrawn(),
            LedgerKind::Dispute,
            LedgerKind::DisputeReturned,
        );
    }
    entries
}

fn belongs_in_ledger(payment: &Payment) -> bool {
    let facts = &payment.facts;
    // The money of an unjoined checkout is booked on the payment that really carried it.
    if facts.unjoined || facts.received.is_none() {
        return false;
    }
    if payment.assessment.booked.sale.is_some() || !facts.refunded().is_zero() {
        return true;
    }
    if facts.received().is_zero() {
        return payment.is_good();
    }
    // Money on an ended invoice may be unconfirmed, so it is booked once the owner has dealt with it.
    payment.state.has_settled() || payment.assessment.dismissed.is_some()
}
