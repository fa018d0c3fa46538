//! The record of what was decided about a payment, and why.

use crate::{
    context::{Result, Tx},
    domain::{
        order::{Order, OrderState},
        payment::{Payment, PaymentState},
        text::quoted,
    },
    store::{self, payments::DecisionLine},
};

/// What led to a decision. The text completes "Decided after …".
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    News(&'a str),
    Owner(&'a str),
}

pub fn record(tx: &Tx, payment: &Payment, cause: Cause, outcome: &str) -> Result<()> {
    let (Cause::News(text) | Cause::Owner(text)) = cause;
    let by_owner = matches!(cause, Cause::Owner(_));
    let line = DecisionLine {
        at: tx.now,
        by_owner,
        cause: text.to_owned(),
        outcome: outcome.to_owned(),
    };
    Ok(store::payments::add_decision(tx.db, payment.seq, &line)?)
}

/// Records how the payment now stands, and logs the same.
pub fn record_decision(
    tx: &Tx,
    payment: &Payment,
    order: Option<&Order>,
    cause: Cause,
) -> Result<()> {
    let (Cause::News(text) | Cause::Owner(text)) = cause;
    let (source, outcome) = (tx.source_name(payment.source)?, describe(payment, order));
    tx.db.log(log::Level::Info, || {
        payment.redact_checkout_id(format!(
            "{source}: payment {} after {text}: {outcome}",
            payment.id
        ))
    });
    record(tx, payment, cause, &outcome)
}

fn describe(payment: &Payment, order: Option<&Order>) -> String {
    let facts = &payment.facts;
    let received = facts.money(facts.received());
    let mut line = match (payment.state, received.amount.is_zero()) {
        (PaymentState::Pending, true) => "nothing has been paid yet".to_owned(),
        (PaymentState::Pending, false) => format!("{received} has been paid so far"),
        (PaymentState::Processing, _) => "the payment is being confirmed".to_owned(),
        (PaymentState::Settled, true) => {
            "it is settled, with no money through the provider".to_owned()
        }
        (PaymentState::Settled, false) => format!("{received} arrived"),
        (PaymentState::Failed, true) => "it ended unpaid".to_owned(),
        (PaymentState::Failed, false) => {
            format!("{received} was paid, but the invoice ended without settling")
        }
        (PaymentState::Reversed, _) => format!("the payment of {received} was taken back"),
    };
    if !facts.refunded().is_zero() {
        line += &format!(", {} refunded", facts.money(facts.refunded()));
    }
    for dispute in facts.disputes.values() {
        line += &format!(", dispute {}", dispute.state);
    }
    if let Some(order) = order {
        let state = match order.state {
            OrderState::Open => "not paid",
            state => state.into_str(),
        };
        line += &format!("; order {} is {state}", quoted(&order.id));
    }
    if let (Some(_), Some(note)) = (payment.review, &payment.note) {
        if order.is_none_or(|order| order.state != OrderState::Held) {
            line += ". It is held";
        }
        line += &format!(". {note}");
    }
    line
}
