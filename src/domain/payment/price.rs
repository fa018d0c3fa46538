//! Whether a payment meets its order's price.

use rust_decimal::Decimal;

use super::{Hold, Payment, Review};
use crate::domain::{money::Money, order::Order, source::SourcePolicy};

pub fn check(payment: &Payment, order: &Order, policy: SourcePolicy) -> Result<(), Hold> {
    let price = &order.price;
    let paid = amount_that_counts(payment, order, policy);
    let amounts = || format!("Expected {price}, received {paid}");
    let Some(amount) = paid.amount_in(&price.currency) else {
        return Err(Hold::new(
            Review::CurrencyMismatch,
            format!("{}.", amounts()),
        ));
    };
    if let Some(short) = shortfall(&paid, price) {
        return Err(Hold::new(
            Review::AmountShort,
            format!("{}: {short} short.", amounts()),
        ));
    }
    if !order.registered && payment.facts.lines.is_empty() && amount > price.amount {
        let note = format!(
            "{}: it may be for several. With an api_key the source reads quantities.",
            amounts()
        );
        return Err(Hold::new(Review::QuantityUnknown, note));
    }
    Ok(())
}

/// None if nothing is missing, or the currencies differ.
pub fn shortfall(paid: &Money, due: &Money) -> Option<Money> {
    let gap = due.amount - paid.amount_in(&due.currency)?;
    if gap > Decimal::ZERO {
        Some(Money::new(gap, &due.currency))
    } else {
        None
    }
}

/// A catalogue sale is judged before the merchant's own discounts and tax, and a registered order by its total.
fn amount_that_counts(payment: &Payment, order: &Order, policy: SourcePolicy) -> Money {
    let facts = &payment.facts;
    let total = facts
        .worth
        .clone()
        .unwrap_or_else(|| facts.money(facts.received()));
    let is_partial_capture = facts.received() < facts.asked();
    match facts.subtotal.clone() {
        _ if is_partial_capture => total,
        Some(subtotal) if !order.registered => subtotal,
        Some(subtotal) if policy.allow_discounts => subtotal.max(total),
        _ => total,
    }
}

pub fn overpayment_note(payment: &Payment, order: &Order) -> Option<String> {
    let received = payment
        .facts
        .money(payment.facts.received())
        .amount_in(&order.price.currency)?;
    let over = Money::new(received - order.price.amount, &order.price.currency);
    if over.amount > Decimal::ZERO {
        Some(format!("Received {over} more than the price."))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::payment::examples::{order_of, settled, usd};

    #[test]
    fn a_discount_meets_a_registered_orders_price_only_where_the_source_allows_it() {
        let mut discounted = settled("p", 20);
        discounted.facts.subtotal = Some(usd(25));
        let check = |allow_discounts| {
            let policy = SourcePolicy {
                allow_discounts,
                ..SourcePolicy::default()
            };
            check(&discounted, &order_of(25), policy).map_err(|hold| hold.reason)
        };
        assert_eq!(
            [check(false), check(true)],
            [Err(Review::AmountShort), Ok(())]
        );
    }
}
