//! What a buyer may learn, and where messages to them go.

use super::{
    ids::check_email,
    money::Money,
    order::{Order, OrderState},
    payment::{Payment, PaymentState, Review, facts::Buyer, payer_of, price},
    time::{DAY, MINUTE, Millis},
};

/// How long a checkout's return link leads to the order.
const RETURN_LINK_LIFE: Millis = DAY;

/// How a purchase stands. Of several payments, the buyer is told of the one that comes last in this list.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Cancelled,
    Expired,
    #[default]
    Waiting,
    /// The shop has looked at it, and delivers nothing for it.
    Declined,
    /// Its order had been paid already.
    Duplicate,
    /// Less arrived than the checkout asked for.
    Short {
        by: Money,
        can_send_rest: bool,
    },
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
        OrderState::Cancelled => Stage::Cancelled,
        // The order is still to be paid, whatever became of earlier tries.
        _ => (payments.iter())
            .map(stage_of_payment)
            .filter(|stage| !matches!(stage, Stage::Refunded | Stage::Expired))
            .max()
            .unwrap_or_default(),
    }
}

pub fn stage_of_payment(payment: &Payment) -> Stage {
    let (facts, assessment) = (&payment.facts, &payment.assessment);
    let received = facts.money(facts.received());
    let is_set_aside =
        payment.is_dismissed() || (assessment.ignored && payment.has_money_to_judge());

    if payment.state == PaymentState::Reversed {
        return Stage::Refunded;
    }
    if is_set_aside {
        return if assessment.dismissed == Some(Review::DuplicatePayment) {
            Stage::Duplicate
        } else {
            Stage::Declined
        };
    }
    if assessment.is_part || (payment.is_good() && payment.review.is_none()) {
        return Stage::Received;
    }

    // Our own price may differ from what the checkout asked, which is no fault of the buyer's.
    let can_send_rest = payment.state == PaymentState::Pending;
    let may_be_short = matches!(
        payment.review,
        Some(Review::PaidPartial | Review::AmountShort)
    ) && !facts.is_part_captured;
    if (can_send_rest || may_be_short)
        && !received.amount.is_zero()
        && let Some(by) = price::shortfall(&received, &facts.money(facts.asked()))
    {
        return Stage::Short { by, can_send_rest };
    }

    match payment.state {
        _ if payment.review == Some(Review::Unconfirmed) => Stage::Confirming,
        PaymentState::Pending if received.amount.is_zero() => Stage::Waiting,
        PaymentState::Pending | PaymentState::Processing => Stage::Confirming,
        _ if payment.has_money_to_judge() => Stage::Review,
        _ => Stage::Expired,
    }
}

/// What the buyer paid for the order, and what has gone back. None if no money came through a provider.
pub fn paid_and_refunded(order: &Order, payments: &[Payment]) -> Option<(Money, Money)> {
    // Of a subscription, the latest period is shown.
    let latest = payments
        .iter()
        .filter(|payment| payment.is_own_of(order))
        .max_by_key(|payment| payment.facts.paid_at);
    let payer = &latest?.facts;
    let (mut paid, mut refunded) = (payer.money(payer.received()), payer.money(payer.refunded()));
    for part in payments.iter().filter(|payment| payment.assessment.is_part) {
        paid.amount += part
            .facts
            .money(part.facts.received())
            .amount_in(&paid.currency)?;
        refunded.amount += part
            .facts
            .money(part.facts.refunded())
            .amount_in(&paid.currency)?;
    }
    Some((paid, refunded)).filter(|(paid, _)| !paid.amount.is_zero())
}

/// Only the payment that paid an order opens it, and only for a day.
pub fn return_link_opens(order: &Order, payment: &Payment, now: Millis) -> bool {
    let paid_at = order.paid_at.max(payment.assessment.settled_at);
    payment.is_own_of(order)
        && payment.is_good()
        && paid_at.is_some_and(|at| now - at <= RETURN_LINK_LIFE)
}

/// Anyone can ask for an address's links. So it gets them three times a day at most, and not twice in ten minutes.
pub fn may_mail_links(sent_at: impl Iterator<Item = Millis>, now: Millis) -> bool {
    let ages: Vec<Millis> = sent_at
        .map(|at| now - at)
        .filter(|age| (0..DAY).contains(age))
        .collect();
    ages.len() < 3 && ages.iter().all(|age| *age >= 10 * MINUTE)
}

/// Whoever made a payment that did not pay the order must learn nothing of that order.
pub fn visible_order(order: Option<Order>, payment: Option<&Payment>) -> Option<Order> {
    order.filter(|order| payment.is_none_or(|payment| payment.is_own_of(order)))
}

/// The order's latest renewal that `tells` what is wanted. A subscriber's details can change.
fn latest_renewal<'p>(
    order: &Order,
    payments: &'p [Payment],
    tells: fn(&Payment) -> bool,
) -> Option<&'p Payment> {
    let first_billed = payer_of(order, payments)?.facts.created;
    payments
        .iter()
        .filter(|payment| payment.is_renewal() && payment.is_own_of(order) && tells(payment))
        .filter(|payment| payment.facts.created >= first_billed)
        .max_by_key(|payment| (payment.facts.created, payment.facts.period_end))
}

/// The payment whose email address is the buyer's today.
pub fn contact<'p>(order: &Order, payments: &'p [Payment]) -> Option<&'p Payment> {
    latest_renewal(order, payments, |payment| payment.email().is_some())
        .or(payer_of(order, payments))
}

/// What the buyer told the checkout, with the shipping address that they have given since.
pub fn details(order: &Order, payments: &[Payment]) -> Option<Buyer> {
    let payer = payer_of(order, payments);
    let at_checkout = order
        .buyer
        .as_ref()
        .or(payer.and_then(Payment::buyer))
        .cloned();
    let first = payer.and_then(|payer| payer.facts.shipping.as_ref());
    let latest = latest_renewal(order, payments, |payment| payment.facts.shipping.is_some())
        .and_then(|renewal| renewal.facts.shipping.as_ref());
    let Some(moved) = latest.filter(|_| latest != first).cloned() else {
        return at_checkout;
    };
    let at_checkout = at_checkout.unwrap_or_default();
    Some(Buyer {
        name: moved.name.or(at_checkout.name),
        phone: moved.phone.or(at_checkout.phone),
        address: moved.address,
        ..at_checkout
    })
}

/// The owner's correction wins, and then the order's own address, over that of whoever paid.
pub fn email_address<'a>(order: Option<&'a Order>, payer: Option<&'a Payment>) -> Option<&'a str> {
    let Some(order) = order else {
        return payer?.email();
    };
    // What a subscriber typed on a buy page gives way to what they have told their provider since.
    let renewal = payer
        .filter(|payer| order.is_from_buy_page && payer.is_renewal() && !payer.facts.buys_credit);
    order
        .corrected_email
        .as_deref()
        .or_else(|| renewal?.email())
        .or(order.email.as_deref())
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
