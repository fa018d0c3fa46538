//! The owner's answer to a held payment: accept it or dismiss it.

use super::{Payment, PaymentState, Review, facts::Status};
use crate::domain::{
    order::{Order, OrderState},
    text::quoted,
};

/// Lets the payment pay `order`. Accepting it again changes nothing.
/// An error completes the sentence "Payment X …".
pub fn accept(payment: &mut Payment, order: &Order) -> Result<(), String> {
    check_can_pay_an_order(payment)?;
    let is_payer = payment.is_payer_of(order);
    let is_a_period = payment.is_renewal() && payment.is_approved();
    let has_bought_something = payment.spent || payment.assessment.is_part || is_a_period;
    if has_bought_something && payment.order_seq != Some(order.seq) {
        return Err("has already paid another order".to_owned());
    }
    if is_payer && payment.is_good() && payment.review.is_none() {
        return Ok(());
    }
    if payment.facts.status() == Status::Voided {
        return Err("is marked invalid at the provider; mark it settled there".to_owned());
    }
    if payment.state == PaymentState::Reversed || !payment.has_money_to_judge() {
        return Err(format!(
            "is {}, so there is no money to accept",
            payment.state
        ));
    }
    // It counts toward its order already, and the question was only about its refund.
    if !is_payer && payment.counts() && payment.review == Some(Review::RefundUnclear) {
        accept_refunds_as_partial(payment);
        return Ok(());
    }
    if (order.state == OrderState::Paid && !payment.is_own_of(order)) || order.basis.is_some() {
        let id = quoted(&order.id);
        return Err(format!(
            "cannot pay order {id}, which is paid; name another order, refund it or dismiss it"
        ));
    }
    payment.assessment.accepted = true;
    payment.assessment.dismissed = None;
    accept_refunds_as_partial(payment);
    Ok(())
}

fn accept_refunds_as_partial(payment: &mut Payment) {
    payment.assessment.refunds_by_hand.clear();
    payment.assessment.accepted_refund = payment.facts.refunded();
    payment.assessment.accepted_unpriced = payment.facts.refunded_unpriced();
}

/// An invoice for a subscriber's credit gives access only through its provider.
pub fn check_can_pay_an_order(payment: &Payment) -> Result<(), String> {
    if payment.facts.buys_credit {
        return Err(
            "is for a subscriber's credit, and pays no order; give them that credit at the \
             provider or refund it, and then dismiss it"
                .to_owned(),
        );
    }
    Ok(())
}

/// Takes the payment off the owner's list. Dismissing it again changes nothing.
pub fn dismiss(payment: &mut Payment) -> Result<(), String> {
    let assessment = &mut payment.assessment;
    match payment.review {
        Some(Review::RefundUnclear) => assessment.refunded_in_full = true,
        Some(review) => assessment.dismissed = Some(review),
        None if assessment.dismissed.is_some() || assessment.refunded_in_full => {}
        None => return Err("is not under review".to_owned()),
    }
    assessment.has_grown_since_dismissal = false;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::payment::examples::{order_of, settled};

    #[test]
    fn a_payment_is_accepted_only_with_money_and_onto_an_order_that_is_not_paid() {
        let paid = Order {
            state: OrderState::Paid,
            paid_by: Some("other".to_owned()),
            ..order_of(25)
        };
        assert!(
            accept(&mut settled("p", 5), &paid)
                .unwrap_err()
                .contains("which is paid")
        );
        let mut reversed = Payment {
            state: PaymentState::Reversed,
            ..settled("p", 5)
        };
        assert!(
            accept(&mut reversed, &order_of(25))
                .unwrap_err()
                .contains("no money")
        );
        let mut spent = Payment {
            spent: true,
            order_seq: Some(9),
            ..settled("p", 5)
        };
        assert!(
            accept(&mut spent, &order_of(25))
                .unwrap_err()
                .contains("another order")
        );

        let mut short = settled("p", 5);
        assert_eq!(accept(&mut short, &order_of(25)), Ok(()));
        assert!(short.is_approved());
    }
}
