//! What a buyer may learn, and where messages to them go.

use super::{
    ids::check_email,
    money::Money,
    order::{Order, OrderState},
    payment::{Payment, PaymentState, Review, price},
    time::{DAY, Millis},
};

/// How long a checkout's return link leads to the order.
const RETURN_LINK_LIFE: Millis = DAY;

/// How a purchase stands. Of several payments, the buyer is told of the one that comes last in this list.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Expired,
    #[default]
    Waiting,
    /// By this much.
    Short(Money),
    Review,
    Confirming,
    Refunded,
    /// The payment is good, but this link does not open its order.
    Received,
    Paid,
}

/// `payments` are the order's own.
pub fn stage_of_order(order: &Order, payments: &[Payment]) -> Stage {
    match order.state {
        OrderState::Paid => Stage::Paid,
        OrderState::Revoked => Stage::Refunded,
        // The order is still to be paid, whatever became of earlier tries.
        _ => (payments.iter())
            .map(|payment| stage_of_payment(payment, Some(order)))
            .filter(|stage| !matches!(stage, Stage::Refunded | Stage::Expired))
            .max()
            .unwrap_or_default(),
    }
}

pub fn stage_of_payment(payment: &Payment, order: Option<&Order>) -> Stage {
    let facts = &payment.facts;
    let received = facts.money(facts.received());
    let is_part_paid =
        payment.review == Some(Review::PaidPartial) || payment.state == PaymentState::Pending;
    if payment.state == PaymentState::Reversed {
        Stage::Refunded
    } else if payment.review == Some(Review::AmountShort) {
        order
            .and_then(|order| price::shortfall(&received, &order.price))
            .map_or(Stage::Review, Stage::Short)
    } else if is_part_paid && !received.amount.is_zero() {
        price::shortfall(&received, &facts.money(facts.asked()))
            .map_or(Stage::Confirming, Stage::Short)
    } else if payment.review == Some(Review::Unconfirmed)
        || payment.state == PaymentState::Processing
    {
        Stage::Confirming
    } else if payment.state == PaymentState::Pending {
        Stage::Waiting
    } else if payment.is_good() && payment.review.is_none() {
        Stage::Received
    } else if payment.has_money_to_judge() {
        Stage::Review
    } else {
        Stage::Expired
    }
}

/// Only the payment that paid an order opens it, and only for a day.
pub fn return_link_opens(order: &Order, payment: &Payment, now: Millis) -> bool {
    let paid_at = order.paid_at.max(payment.assessment.settled_at);
    payment.is_payer_of(order)
        && payment.is_good()
        && paid_at.is_some_and(|at| now - at <= RETURN_LINK_LIFE)
}

/// Whoever made a payment that did not pay the order must learn nothing of that order.
pub fn visible_order(order: Option<Order>, payment: Option<&Payment>) -> Option<Order> {
    order.filter(|order| payment.is_none_or(|payment| payment.is_payer_of(order)))
}

/// The order's own address wins over that of whoever paid.
pub fn email_address<'a>(order: Option<&'a Order>, payer: Option<&'a Payment>) -> Option<&'a str> {
    order
        .and_then(|order| order.email.as_deref())
        .or_else(|| payer?.email())
}

/// Where an email to the buyer goes, if there is a usable address. `chosen` is one that the owner gave.
pub fn recipient(
    chosen: Option<&str>,
    order: Option<&Order>,
    payer: Option<&Payment>,
) -> Option<String> {
    let address = chosen.or(email_address(order, payer))?;
    check_email(address).ok()?;
    Some(address.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::payment::examples::{order_of, settled};

    #[test]
    fn a_return_link_opens_the_order_only_for_its_payer_and_for_a_day() {
        let order = Order {
            paid_by: Some("payer".to_owned()),
            paid_at: Some(0),
            ..order_of(25)
        };
        let good = |id| {
            let mut payment = Payment {
                state: PaymentState::Settled,
                ..settled(id, 25)
            };
            payment.assessment.passed = true;
            payment
        };
        assert!(return_link_opens(&order, &good("payer"), DAY));
        assert!(!return_link_opens(&order, &good("payer"), DAY + 1));
        assert!(!return_link_opens(&order, &good("stranger"), 0));
    }
}
