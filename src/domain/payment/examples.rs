//! Payments and orders for unit tests.

use super::{
    Payment,
    facts::{Facts, Ranked, Refund, Status},
};
use crate::domain::{money::Money, order::Order, source::SourceId};

pub fn usd(dollars: i64) -> Money {
    Money::new(dollars.into(), "USD")
}

pub fn order_of(dollars: i64) -> Order {
    Order {
        seq: 1,
        ..Order::new("O1", true, usd(dollars), Vec::new(), 0)
    }
}

/// One that its provider calls settled, and that we have not yet decided on.
pub fn settled(id: &str, dollars: i64) -> Payment {
    let facts = Facts {
        progress: Ranked(0, Status::Settled),
        currency: Some("USD".to_owned()),
        asked: Some(Ranked(0, dollars.into())),
        received: Some(Ranked(0, dollars.into())),
        ..Facts::default()
    };
    Payment {
        facts,
        ..Payment::new(id, "acme", SourceId(1), 0)
    }
}

pub fn refunded(mut payment: Payment, dollars: i64) -> Payment {
    let refund = Refund {
        paid: dollars.into(),
        offered: dollars.into(),
        ..Refund::default()
    };
    payment
        .facts
        .refunds
        .insert(format!("r{}", payment.facts.refunds.len()), refund);
    payment
}
