//! Which ledger entries a payment still needs. Entries are only ever added.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::Serialize;
use strum::{EnumString, IntoStaticStr, VariantNames};

use super::{
    Payment,
    movements::{self, Movement},
};
use crate::domain::{
    money::Money,
    time::{DAY, Millis},
};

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
    /// Unique within its payment. Number 1 is kept for the sale, which we may never hear of.
    pub number: i64,
    pub kind: LedgerKind,
    /// Negative for money out.
    pub money: Money,
    pub at: Millis,
}

/// The entries that make the `booked` ones agree with the facts, in amount and by UTC day.
/// So the books come out the same whatever the order in which the facts arrived.
pub fn entries_due(payment: &Payment, booked: &[Entry], now: Millis) -> Vec<Entry> {
    let facts = &payment.facts;
    let booked_as = |kinds: &[LedgerKind]| -> Vec<Movement> {
        let of_kind = booked.iter().filter(|entry| kinds.contains(&entry.kind));
        of_kind
            .map(|entry| Movement {
                kind: entry.kind,
                amount: entry.money.amount,
                at: Some(entry.at),
            })
            .collect()
    };

    let mut due = Vec::new();
    if has_sale(payment) {
        due = money_in_due(
            movements::money_in(facts),
            &booked_as(&[LedgerKind::Sale, LedgerKind::Adjustment]),
        );
    }
    let money_out = movements::money_out(facts);
    for kind in [
        LedgerKind::Refund,
        LedgerKind::RefundFailed,
        LedgerKind::Dispute,
        LedgerKind::DisputeReturned,
    ] {
        let real = money_out
            .iter()
            .copied()
            .filter(|movement| movement.kind == kind)
            .collect();
        due.extend(money_out_due(kind, real, &booked_as(&[kind])));
    }

    let mut last_number = booked.iter().map(|entry| entry.number).max().unwrap_or(1);
    let mut entries = Vec::new();
    for Movement { kind, amount, at } in due {
        if kind != LedgerKind::Sale {
            last_number += 1;
        }
        let number = if kind == LedgerKind::Sale {
            1
        } else {
            last_number
        };
        entries.push(Entry {
            number,
            kind,
            money: facts.money(amount),
            at: at.unwrap_or(now),
        });
    }
    entries
}

fn day(movement: &Movement) -> Option<i64> {
    movement.at.map(|at| at / DAY)
}

fn reversed(movement: &Movement) -> Movement {
    Movement {
        amount: -movement.amount,
        ..*movement
    }
}

/// A payment has one `sale`. An `adjustment` puts right each day on which that is not the whole story.
fn money_in_due(real: Vec<Movement>, booked: &[Movement]) -> Vec<Movement> {
    if booked.is_empty() {
        return real;
    }
    if real.iter().any(|movement| movement.at.is_none()) {
        return difference(LedgerKind::Adjustment, &real, booked);
    }
    let mut by_day = BTreeMap::new();
    for movement in real.into_iter().chain(booked.iter().map(reversed)) {
        let nothing = Movement {
            kind: LedgerKind::Adjustment,
            amount: Decimal::ZERO,
            at: movement.at,
        };
        by_day.entry(day(&movement)).or_insert(nothing).amount += movement.amount;
    }
    by_day
        .into_values()
        .filter(|movement| !movement.amount.is_zero())
        .collect()
}

/// An entry that has turned out wrong is cancelled by its opposite, of the same kind and date.
fn money_out_due(kind: LedgerKind, real: Vec<Movement>, booked: &[Movement]) -> Vec<Movement> {
    if real.iter().any(|movement| movement.at.is_none()) {
        return difference(kind, &real, booked);
    }
    let mut due: Vec<Movement> = Vec::new();
    for movement in booked.iter().map(reversed).chain(real) {
        let is_opposite =
            |other: &Movement| other.amount == -movement.amount && day(other) == day(&movement);
        match due.iter().position(is_opposite) {
            Some(position) => _ = due.remove(position),
            None => due.push(movement),
        }
    }
    due
}

/// With a date missing we can only make the totals agree, as of now.
fn difference(kind: LedgerKind, real: &[Movement], booked: &[Movement]) -> Vec<Movement> {
    let total = |movements: &[Movement]| {
        movements
            .iter()
            .map(|movement| movement.amount)
            .sum::<Decimal>()
    };
    let amount = total(real) - total(booked);
    if amount.is_zero() {
        Vec::new()
    } else {
        vec![Movement {
            kind,
            amount,
            at: None,
        }]
    }
}

/// Whether the money that came in belongs in the ledger.
pub fn has_sale(payment: &Payment) -> bool {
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
    payment.state.has_settled()
        || payment.assessment.dismissed.is_some()
        || payment.assessment.is_part
}
