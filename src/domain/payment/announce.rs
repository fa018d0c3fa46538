//! Which of the `payment.*` triggers a payment has newly earned.

use rust_decimal::Decimal;

use super::{Payment, PaymentState, ledger, movements, review::Rules};
use crate::domain::{
    intent::{Details, Occurrence},
    order::Order,
    trigger::Trigger,
};

/// Notes each on the payment, so that it fires once.
pub fn occurrences(payment: &mut Payment, order: Option<&Order>, rules: &Rules) -> Vec<Occurrence> {
    if !ledger::has_sale(payment) {
        return Vec::new();
    }
    payment.assessment.booked.sale = Some(payment.facts.received());

    let mut occurrences = Vec::new();
    if should_announce(payment, order, rules) {
        payment.assessment.announced = true;
        occurrences.push(Occurrence {
            is_in_doubt: payment.assessment.doubt.is_open(),
            not_before: rules.awaits_checkout_until(payment),
            ..Occurrence::new(Trigger::PaymentSettled, &payment.id)
        });
    }
    occurrences.extend(new_refunds(payment));
    occurrences.extend(new_disputes(payment));
    if payment.assessment.ignored {
        occurrences.clear();
    }
    occurrences
}

/// `payment.settled` fires for real money that is neither old nor unconfirmed, unless the owner accepts it.
fn should_announce(payment: &Payment, order: Option<&Order>, rules: &Rules) -> bool {
    let assessment = &payment.assessment;
    let has_money = payment.state == PaymentState::Settled && !payment.facts.received().is_zero();
    let is_suspect = assessment.ignored
        || rules.is_before_start(payment, order)
        || rules.is_unconfirmed(payment);
    has_money && !assessment.announced && (assessment.accepted || !is_suspect)
}

fn new_refunds(payment: &mut Payment) -> Vec<Occurrence> {
    let facts = &payment.facts;
    let mut told = std::mem::replace(&mut payment.assessment.booked.refunded, facts.refunded());

    let mut totals = vec![Decimal::ZERO];
    for refund in movements::refunds(facts) {
        totals.push(totals[totals.len() - 1] - refund.amount);
    }
    if !totals.contains(&told) {
        // They were heard out of order, so only the rise is certain.
        totals = vec![facts.refunded()];
    }

    let failures = facts
        .refunds
        .values()
        .filter(|refund| refund.failed_at.is_some())
        .count();
    let mut occurrences = Vec::new();
    for total in totals {
        if total > told {
            // We may know a refund only as a rise in the total, so the new total is what names it.
            let name = format!("{}#{}#{failures}", payment.id, total.normalize());
            let details = Details {
                money: Some(facts.money(total - told)),
                ..Details::default()
            };
            occurrences.push(Occurrence::new(Trigger::PaymentRefunded, &name).with(details));
            told = total;
        }
    }
    occurrences
}

fn new_disputes(payment: &mut Payment) -> Vec<Occurrence> {
    let mut occurrences = Vec::new();
    for (id, dispute) in &payment.facts.disputes {
        let withdrawn = payment.facts.withdrawn_by(dispute);
        if payment
            .assessment
            .booked
            .disputed
            .insert(id.clone(), withdrawn)
            .is_none()
        {
            let details = Details {
                dispute: Some(id.clone()),
                ..Details::default()
            };
            occurrences.push(Occurrence::new(Trigger::PaymentDisputed, id).with(details));
        }
    }
    occurrences
}
