//! Refunds that may or may not be full ones. One made in the coin at the day's rate can be full and still look
//! partial at the invoice's rate, and one made in a third currency has no rate at all.

use rust_decimal::Decimal;

use super::{facts::Facts, payment::Payment, review::Objection, states::Review};

/// Returning an overpayment leaves the price covered, give or take rounding.
fn cuts_into_price(facts: &Facts, refund: Decimal) -> bool {
    facts.whole() - refund < facts.asked() * Decimal::new(99, 2)
}

pub fn paid_out(payment: &Payment) -> Option<Objection> {
    let (facts, standing) = (&payment.facts, &payment.standing);
    let (refunded, whole) = (facts.money(facts.refunded()), facts.money(facts.whole()));
    let is_converted = facts.refunds.values().any(|refund| refund.converted && !refund.paid.is_zero());
    let doubt = if facts.is_taken_back() {
        return None;
    } else if facts.refunded_unpriced() > standing.accepted_unpriced {
        let paid = facts.refunds.values().filter_map(|refund| Some(refund.unpriced.as_ref()?.paid.to_string()));
        let paid = paid.collect::<Vec<_>>().join(" and ");
        format!("{paid} went back, which the invoice has no rate to compare with {whole}")
    } else if is_converted && refunded.amount > standing.accepted_refund && cuts_into_price(facts, refunded.amount) {
        format!("A refund in the coin is worth {refunded} of {whole} at the invoice's rate")
    } else {
        return None;
    };
    let choice = "Accept if it was meant as partial; dismiss if it was a full refund, which reverses the payment.";
    Some((Review::RefundUnclear, format!("{doubt}. {choice}")))
}

pub fn on_offer(payment: &Payment) -> Option<Objection> {
    let (facts, offered) = (&payment.facts, payment.facts.refund_offered());
    let is_converted = facts.refunds.values().any(|refund| refund.converted && refund.is_open());
    let may_be_all = offered >= facts.whole() || (is_converted && cuts_into_price(facts, offered));
    let note = "The buyer has been offered a refund that may be all of it. Archive that in BTCPay before you accept.";
    (may_be_all && offered > facts.refunded() && !facts.is_taken_back())
        .then(|| (Review::RefundOffered, note.to_owned()))
}
