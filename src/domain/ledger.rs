//! Which ledger entries a payment still needs. Entries are only ever added.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{
    is_default,
    money::Money,
    payment::Payment,
    states::{DisputeState, LedgerKind, PaymentState},
    time::Millis,
};

/// What the ledger already holds for a payment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Booked {
    pub entries: i64,
    pub sale: Option<Decimal>,
    #[serde(skip_serializing_if = "is_default")]
    pub refunded: Decimal,
    /// Every dispute that has been announced, with the money it holds.
    #[serde(skip_serializing_if = "is_default")]
    pub disputed: BTreeMap<String, Decimal>,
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

/// Brings the books level with the facts. Booking differences makes the totals independent of arrival order.
pub fn book(payment: &mut Payment, at: Millis) -> Vec<Entry> {
    let facts = &payment.facts;
    let (received, refunded) = (facts.received(), facts.refunded());
    let has_settled = matches!(payment.state, PaymentState::Settled | PaymentState::Reversed);
    // Money on an ended invoice may be unconfirmed, so it is booked once the owner has dealt with it.
    let is_dealt_with = payment.standing.dismissed.is_some() || !refunded.is_zero();
    let is_sale =
        if received.is_zero() { payment.is_good() || !refunded.is_zero() } else { has_settled || is_dealt_with };
    let booked = &mut payment.standing.booked;
    if facts.unjoined || facts.received.is_none() || !(is_sale || booked.sale.is_some()) {
        return Vec::new();
    }

    let mut entries = Vec::new();
    let mut add = |kind, amount, at| {
        booked.entries += 1;
        entries.push(Entry { number: booked.entries, kind, money: facts.money(amount), at });
    };
    match booked.sale.replace(received) {
        None => add(LedgerKind::Sale, received, facts.paid_at.unwrap_or(at)),
        Some(before) if before != received => add(LedgerKind::Adjustment, received - before, at),
        Some(_) => {}
    }
    let mut level = |held: &mut Decimal, due: Decimal, out, back| {
        if due != *held {
            add(if due > *held { out } else { back }, *held - due, at);
            *held = due;
        }
    };
    level(&mut booked.refunded, refunded, LedgerKind::Refund, LedgerKind::RefundFailed);
    for (id, dispute) in &facts.disputes {
        let is_withdrawn = matches!(dispute.state, DisputeState::Open | DisputeState::Lost);
        let due = if is_withdrawn { dispute.amount } else { Decimal::ZERO };
        level(booked.disputed.entry(id.clone()).or_default(), due, LedgerKind::Dispute, LedgerKind::DisputeReturned);
    }
    entries
}
