//! The one decision: from an order and its payments to everything that must change.

use std::collections::BTreeSet;

use super::{
    Hold, Payment, PaymentState, Review, announce, payer_of, price,
    review::{self, Rules},
};
use crate::domain::{
    intent::Occurrence,
    order::{Order, OrderState},
    refund,
    restore::CopyDoubt,
    time::Millis,
    trigger::Trigger,
};

#[derive(Debug)]
pub struct Decision {
    pub order: Option<Order>,
    /// The order was paid, revoked or restored.
    pub occurrence: Option<Occurrence>,
    /// In the order in which they were given.
    pub payments: Vec<PaymentDecision>,
}

#[derive(Debug)]
pub struct PaymentDecision {
    pub payment: Payment,
    pub occurrences: Vec<Occurrence>,
}

/// `payments` are the order's own, or one that has no order, with the latest observation taken in.
/// `is_news_in_doubt` says that another copy of the database may have acted on that observation.
pub fn decide(
    mut order: Option<Order>,
    mut payments: Vec<Payment>,
    is_news_in_doubt: bool,
    rules: &Rules,
) -> Decision {
    let now = rules.now;
    for payment in &mut payments {
        update_state(payment, now);
    }
    let may_be_delivered = payments.iter().any(|payment| {
        // No hold will stop one that passed its checks, and whose money is coming back.
        let may_have_come_back = is_news_in_doubt && payment.is_approved();
        may_have_come_back
            || may_have_been_accepted_before(payment)
            || may_have_settled_before(payment, rules)
    });
    let holds = check_payments(order.as_ref(), &mut payments, rules);
    // No payment changes an order that needed none.
    if let Some(order) = order.as_mut().filter(|order| order.basis.is_none()) {
        choose_payer(order, &mut payments);
    }
    let is_paid = payments.iter().any(Payment::is_good);
    let shortfall = price::hold_if_part_is_lost(&payments)
        .or_else(|| price::hold_if_stand_in_is_in_doubt(&payments));
    let payer = order.as_ref().and_then(|order| payer_of(order, &payments));
    let subscription = payer.and_then(|payer| payer.facts.subscription.clone());
    for (payment, mut hold) in payments.iter_mut().zip(holds) {
        if payment.is_good() {
            hold.clone_from(&shortfall);
        }
        payment.assessment.is_part &= is_paid;
        payment.assessment.ignored = rules.ignores(payment, order.as_ref(), hold.as_ref());
        let is_a_period = subscription.is_some() && payment.facts.subscription == subscription;
        set_review(
            payment,
            hold,
            order.as_ref(),
            is_a_period,
            now + rules.review_delay,
        );
    }

    let mut occurrence = None;
    if let Some(order) = order.as_mut().filter(|order| order.basis.is_none()) {
        occurrence = update_order(order, &payments, now);
    }
    if let Some(occurrence) = &mut occurrence {
        if occurrence.trigger == Trigger::OrderPaid {
            occurrence.is_in_doubt = may_be_delivered;
            let payer = payments.iter().find(|payment| payment.is_good());
            occurrence.not_before = payer.and_then(|payer| rules.awaits_checkout_until(payer));
        } else {
            let may_be_told_already = |payment: &Payment| {
                payment.state == PaymentState::Reversed && payment.assessment.is_reversal_in_doubt
            };
            occurrence.is_in_doubt = is_news_in_doubt
                || (occurrence.trigger == Trigger::OrderRevoked
                    && payments.iter().any(may_be_told_already));
        }
    }

    let mut decisions = Vec::new();
    for mut payment in payments {
        let mut occurrences = announce::occurrences(&mut payment, order.as_ref(), rules);
        for occurrence in &mut occurrences {
            occurrence.is_in_doubt |= is_news_in_doubt;
        }
        decisions.push(PaymentDecision {
            payment,
            occurrences,
        });
    }
    Decision {
        order,
        occurrence,
        payments: decisions,
    }
}

fn update_state(payment: &mut Payment, now: Millis) {
    let next = payment.state_given(&payment.facts);
    if payment.may_become(next) {
        payment.state = next;
    }
    if payment.state == PaymentState::Settled {
        payment.assessment.settled_at.get_or_insert(now);
    }
}

/// The database that this copy replaced may have accepted the payment too, and delivered its order.
/// That is no news for a payment held as `after_restore`: the owner was told so before accepting it.
fn may_have_been_accepted_before(payment: &Payment) -> bool {
    payment.assessment.accepted
        && payment.review != Some(Review::AfterRestore)
        && payment.assessment.doubt.is_open()
}

/// A provider that was put back with us has forgotten that the payment settled, and tells of it as if it were new.
fn may_have_settled_before(payment: &Payment, rules: &Rules) -> bool {
    let assessment = &payment.assessment;
    let has_owner_answered =
        payment.review == Some(Review::AfterRestore) && assessment.doubt != CopyDoubt::Cleared;
    assessment.was_awaited_in_copy.is_open()
        && rules.policy(payment).is_self_hosted
        && payment.has_money_to_judge()
        && !has_owner_answered
}

/// The order had a payment that was good enough, and has none now.
fn is_revoked(order: &Order, payments: &[Payment]) -> bool {
    let had_one = order.paid_by.is_some() || payments.iter().any(Payment::is_approved);
    had_one && !payments.iter().any(Payment::is_good)
}

/// Passes each payment that may pay the order. Returns, for each payment, what holds it back.
fn check_payments(
    order: Option<&Order>,
    payments: &mut [Payment],
    rules: &Rules,
) -> Vec<Option<Hold>> {
    let awaits_restore = |payment: &Payment| {
        payment.review == Some(Review::AfterRestore)
            && payment.assessment.doubt.is_open()
            && !payment.is_approved()
    };
    let is_order_revoked = order.is_some_and(|order| is_revoked(order, payments));
    let after_revoke = is_order_revoked.then(|| {
        Hold::new(
            Review::PaidAfterRevoke,
            "Its order had been revoked before it was paid.",
        )
    });
    let is_order_in_doubt = payments.iter().any(awaits_restore);
    let order_in_doubt = is_order_in_doubt.then(|| {
        Hold::new(
            Review::AfterRestore,
            "Another copy of the database may have delivered its order.",
        )
    });
    let mut holds = Vec::new();
    for payment in payments {
        let mut hold = None;
        if payment.has_money_to_judge()
            && !payment.is_approved()
            && review::belongs_to_subscriber(payment)
        {
            hold = review::check_money_has_settled(payment, rules).err();
            if !payment.facts.buys_credit {
                // A renewal makes the first delivery if all before it was refunded in time.
                let in_doubt = review::hold_if_in_doubt(payment)
                    .or(order_in_doubt.clone())
                    .filter(|_| order.is_some_and(|order| order.paid_at.is_none()));
                hold = hold.or(hold_if_dismissed(payment)).or(in_doubt);
            }
            payment.assessment.passed = hold.is_none();
        } else if payment.has_money_to_judge() && !payment.is_approved() {
            hold = review::check(payment, order, rules)
                .err()
                .or(after_revoke.clone())
                .or(hold_if_dismissed(payment))
                .or(review::hold_if_in_doubt(payment))
                .or(order_in_doubt.clone());
            payment.assessment.passed = hold.is_none();
        }
        holds.push(hold);
    }
    holds
}

fn hold_if_dismissed(payment: &Payment) -> Option<Hold> {
    match payment.assessment.dismissed? {
        // Such an invoice settles only when the owner marks it so at the provider, which overrides the dismissal.
        Review::PaidLate | Review::PaidPartial => None,
        // The hold that was dismissed still applies.
        Review::AfterRestore if payment.assessment.doubt.is_open() => None,
        _ => Some(Hold::new(
            Review::WasDismissed,
            "You dismissed it, but it would now pay its order.",
        )),
    }
}

/// The payer stays the payer while it is good; otherwise another good payment takes over.
/// If there is none, a reversed one is recorded as the payer, so that it cannot move to another order.
fn choose_payer(order: &mut Order, payments: &mut [Payment]) {
    let funded: BTreeSet<String> = payments
        .iter()
        .filter(|payment| payment.is_good() && payment.facts.is_worth_something())
        .filter_map(|payment| payment.facts.subscription.clone())
        .collect();
    let approved = payments.iter_mut().filter(|payment| payment.is_approved());
    if let Some(payer) = approved.min_by_key(|payment| {
        let subscription = payment.facts.subscription.as_ref();
        (
            !payment.is_good(),
            // A trial is never refunded, so it must give way to what is really paid for.
            subscription.is_some_and(|id| !funded.contains(id)),
            !payment.is_payer_of(order),
            !payment.is_renewal(),
        )
    }) {
        payer.spent = true;
        order.paid_by = Some(payer.id.clone());
    }
}

/// `is_a_period` says that it is of the subscription that pays the order, and so is no duplicate.
fn set_review(
    payment: &mut Payment,
    failed_check: Option<Hold>,
    order: Option<&Order>,
    is_a_period: bool,
    alert_at: Millis,
) {
    let order_paid = order.filter(|_| payment.is_good());
    let hold = match order_paid {
        Some(order) if payment.is_payer_of(order) => {
            refund::hold_if_unclear(payment).or(failed_check)
        }
        // A refund of a subscriber's credit changes only the ledger.
        Some(_) if is_a_period || payment.is_renewal() => {
            refund::hold_if_unclear(payment).filter(|_| !payment.facts.buys_credit)
        }
        Some(_) => Some(review::duplicate(payment)),
        None if payment.has_new_money_after_reversal() => failed_check,
        // Another copy may have delivered it before its refund, and its buyer would then keep the goods.
        None if payment.state == PaymentState::Reversed => {
            review::hold_if_refunded_in_doubt(payment, failed_check)
        }
        None if payment.assessment.is_part => refund::hold_if_unclear(payment),
        None => failed_check,
    };
    let mut review = hold.as_ref().map(|hold| hold.reason);
    let is_dismissed =
        review == payment.assessment.dismissed && !payment.assessment.has_grown_since_dismissal;
    if is_dismissed || payment.assessment.ignored {
        review = None;
    }
    if review != payment.review {
        payment.review = review;
        payment.alert_at = if review.is_some() {
            Some(alert_at)
        } else {
            None
        };
    }
    payment.note = match hold {
        Some(hold) => Some(hold.note),
        None if payment.assessment.is_part => {
            Some("It is one of the parts that paid its order.".to_owned())
        }
        None if payment.facts.subscription.is_some() => None,
        None => order_paid.and_then(|order| price::overpayment_note(payment, order)),
    };
}

fn update_order(order: &mut Order, payments: &[Payment], now: Millis) -> Option<Occurrence> {
    let before = order.state;
    order.state = if payments.iter().any(Payment::is_good) {
        OrderState::Paid
    } else if is_revoked(order, payments) {
        OrderState::Revoked
    } else if payments.iter().any(|payment| payment.review.is_some()) {
        OrderState::Held
    } else if payments
        .iter()
        .any(|payment| payment.state == PaymentState::Processing)
    {
        OrderState::Processing
    } else if order.cancelled_at.is_some() {
        OrderState::Cancelled
    } else {
        OrderState::Open
    };
    let trigger = match (before, order.state) {
        (_, OrderState::Paid) if order.paid_at.is_none() => {
            order.paid_at = Some(now);
            return Some(Occurrence::new(Trigger::OrderPaid, &order.id));
        }
        (OrderState::Paid, OrderState::Revoked) => {
            order.revocations += 1;
            Trigger::OrderRevoked
        }
        (OrderState::Revoked, OrderState::Paid) => Trigger::OrderRestored,
        _ => return None,
    };
    // An older copy counts afresh, so the count alone could give another payment's revocation the same key.
    let payer = order.paid_by.as_deref().unwrap_or_default();
    Some(Occurrence::new(
        trigger,
        &format!("{}#{}#{payer}", order.id, order.revocations),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::payment::examples::{order_of, refunded, settled};

    fn decide_on(order: Order, payments: Vec<Payment>) -> (Order, Vec<Payment>, Option<Trigger>) {
        let (catalogue, sources) = Default::default();
        let rules = Rules {
            catalogue: &catalogue,
            sources: &sources,
            review_delay: 0,
            may_have_lost_orders: false,
            is_sold_out: false,
            costs_one_period: false,
            now: 1,
        };
        let decision = decide(Some(order), payments, false, &rules);
        let payments = decision
            .payments
            .into_iter()
            .map(|decision| decision.payment)
            .collect();
        (
            decision.order.unwrap(),
            payments,
            decision.occurrence.map(|occurrence| occurrence.trigger),
        )
    }

    #[test]
    fn an_order_is_paid_once_however_often_it_is_decided() {
        let (order, payments, trigger) = decide_on(order_of(25), vec![settled("a", 25)]);
        assert_eq!(
            (order.state, trigger),
            (OrderState::Paid, Some(Trigger::OrderPaid))
        );
        assert_eq!(
            decide_on(order.clone(), payments.clone()),
            (order, payments, None)
        );
    }

    #[test]
    fn a_short_payment_is_held_and_does_not_block_a_good_one() {
        let (order, payments, trigger) = decide_on(order_of(25), vec![settled("short", 24)]);
        assert_eq!(
            (order.state, payments[0].review, trigger),
            (OrderState::Held, Some(Review::AmountShort), None)
        );
        let (order, ..) = decide_on(order, vec![payments[0].clone(), settled("good", 25)]);
        assert_eq!(order.paid_by.as_deref(), Some("good"));
    }

    #[test]
    fn a_second_payment_is_held_and_takes_over_when_the_first_is_refunded() {
        let (order, payments, _) =
            decide_on(order_of(25), vec![settled("a", 25), settled("b", 25)]);
        assert_eq!(payments[1].review, Some(Review::DuplicatePayment));
        let (order, payments, trigger) = decide_on(
            order,
            vec![refunded(payments[0].clone(), 25), payments[1].clone()],
        );
        assert_eq!(
            (order.paid_by.as_deref(), payments[1].review, trigger),
            (Some("b"), None, None)
        );
    }

    #[test]
    fn a_full_refund_revokes_and_its_failure_restores() {
        let (order, payments, _) = decide_on(order_of(25), vec![settled("a", 25)]);
        let (order, mut payments, trigger) =
            decide_on(order, vec![refunded(payments[0].clone(), 25)]);
        assert_eq!(trigger, Some(Trigger::OrderRevoked));
        payments[0].facts.refunds.get_mut("r0").unwrap().failed_at = Some(2);
        assert_eq!(decide_on(order, payments).2, Some(Trigger::OrderRestored));
    }

    #[test]
    fn a_payment_refunded_before_we_hear_of_it_delivers_nothing() {
        let (order, _, trigger) = decide_on(order_of(25), vec![refunded(settled("a", 25), 25)]);
        assert_eq!(
            (order.state, order.paid_at, trigger),
            (OrderState::Revoked, None, None)
        );
    }
}
