//! The one decision: from an order and its payments to everything that must change.

use super::{
    ledger::{self, Entry},
    money::Money,
    order::Order,
    payment::Payment,
    refund_doubt,
    review::{self, Objection, Rules},
    states::{LedgerKind, OrderState, PaymentState, Review, Trigger},
    time::Millis,
};

/// A transition that effects may act on.
#[derive(Clone, Debug, PartialEq)]
pub struct Fired {
    pub trigger: Trigger,
    /// Names the business fact, so it holds no row number.
    pub subject: String,
    /// The refund's amount.
    pub money: Option<Money>,
    pub dispute: Option<String>,
    /// A copy of the database that has since been replaced may have acted on it already.
    pub is_doubtful: bool,
}

impl Fired {
    pub fn new(trigger: Trigger, subject: &str) -> Self {
        Self { trigger, subject: subject.to_owned(), money: None, dispute: None, is_doubtful: false }
    }
}

#[derive(Debug)]
pub struct PaymentChanges {
    pub payment: Payment,
    pub entries: Vec<Entry>,
    pub fired: Vec<Fired>,
}

#[derive(Debug)]
pub struct Changes {
    pub order: Option<Order>,
    pub fired: Option<Fired>,
    /// In the order in which they were given.
    pub payments: Vec<PaymentChanges>,
}

/// `payments` are the order's own, or one that has no order, with the latest observation taken in.
/// `occurred` is the provider's time for that observation.
pub fn decide(
    mut order: Option<Order>,
    mut payments: Vec<Payment>,
    occurred: Option<Millis>,
    rules: &Rules,
    now: Millis,
) -> Changes {
    for payment in &mut payments {
        let next = payment.state_given(&payment.facts);
        if payment.state.may_become(next) {
            payment.state = next;
        }
        if payment.state == PaymentState::Settled {
            payment.standing.settled_at.get_or_insert(now);
        }
    }
    // Unless the restore was the very reason that it was held, the owner may have accepted it once before.
    let is_accepted_blind = payments.iter().any(|payment| {
        payment.standing.accepted && payment.review != Some(Review::AfterRestore) && rules.predates_restore(payment)
    });
    let objections = approve(order.as_ref(), &mut payments, rules);
    if let Some(order) = &mut order {
        choose_payer(order, &mut payments);
    }
    for (payment, objection) in payments.iter_mut().zip(objections) {
        set_review(payment, objection, order.as_ref(), now + rules.review_delay);
    }

    let happened = occurred.unwrap_or(now);
    let is_doubtful = |payment: &Payment| {
        rules.predates_restore(payment) && rules.restore.is_some_and(|restore| restore.is_open || happened < restore.at)
    };
    let fired = order.as_mut().and_then(|order| move_order(order, &payments, now)).map(|fired| Fired {
        is_doubtful: if fired.trigger == Trigger::OrderPaid {
            is_accepted_blind
        } else {
            payments.iter().any(is_doubtful)
        },
        ..fired
    });
    let payments = payments.into_iter().map(|payment| {
        let is_doubtful = is_doubtful(&payment);
        let mut changes = book_and_announce(payment, order.as_ref(), rules, happened);
        changes.fired.iter_mut().for_each(|fired| fired.is_doubtful |= is_doubtful);
        changes
    });
    Changes { payments: payments.collect(), fired, order }
}

fn is_revoked(order: &Order, payments: &[Payment]) -> bool {
    !payments.iter().any(Payment::is_good) && (order.paid_by.is_some() || payments.iter().any(Payment::is_approved))
}

/// Passes each payment that may pay the order, and says what stands against the others.
fn approve(order: Option<&Order>, payments: &mut [Payment], rules: &Rules) -> Vec<Option<Objection>> {
    let is_revoked = order.is_some_and(|order| is_revoked(order, payments));
    let is_in_doubt =
        payments.iter().any(|payment| payment.review == Some(Review::AfterRestore) && !payment.is_approved());
    let approve_one = |payment: &mut Payment| {
        if payment.is_approved() || !payment.is_decidable() {
            return None;
        }
        // Marking a late invoice settled at the provider is the owner's word, so it lifts a dismissal.
        let is_dismissed = !matches!(payment.standing.dismissed, None | Some(Review::PaidLate | Review::PaidPartial));
        let (review, note) = match review::judge(payment, order, rules) {
            Err(objection) => return Some(objection),
            Ok(()) if is_revoked => (Review::PaidAfterRevoke, "Its order had been revoked before it was paid."),
            Ok(()) if is_in_doubt => (Review::AfterRestore, "Its order may have been delivered since the backup."),
            Ok(()) if is_dismissed => (Review::WasDismissed, "You dismissed it, but it would now pay its order."),
            Ok(()) => {
                payment.standing.passed = true;
                return None;
            }
        };
        Some((review, note.to_owned()))
    };
    payments.iter_mut().map(approve_one).collect()
}

/// The payer stays while it is good. Failing any good payment, one that was reversed unseen is spent all the same.
fn choose_payer(order: &mut Order, payments: &mut [Payment]) {
    let is_payer = |payment: &Payment| order.paid_by.as_ref() == Some(&payment.id);
    let approved = payments.iter_mut().filter(|payment| payment.is_approved());
    if let Some(payer) = approved.min_by_key(|payment| (!payment.is_good(), !is_payer(payment))) {
        payer.spent = true;
        order.paid_by = Some(payer.id.clone());
    }
}

fn set_review(payment: &mut Payment, objection: Option<Objection>, order: Option<&Order>, alert_at: Millis) {
    let objection = match order {
        _ if payment.state == PaymentState::Reversed => None,
        Some(order) if payment.is_good() && order.paid_by.as_ref() != Some(&payment.id) => {
            let received = payment.facts.money(payment.facts.received());
            Some((
                Review::DuplicatePayment,
                format!("Its order was already paid, so this {received} delivered nothing."),
            ))
        }
        Some(_) if payment.is_good() => refund_doubt::paid_out(payment),
        _ => objection,
    };
    let review =
        objection.as_ref().map(|(review, _)| *review).filter(|review| payment.standing.dismissed != Some(*review));
    if review != payment.review {
        payment.review = review;
        payment.alert_at = review.map(|_| alert_at);
    }
    payment.note = match objection {
        Some((_, note)) => Some(note),
        None => order.filter(|_| payment.is_good()).and_then(|order| review::excess(payment, order)),
    };
}

fn move_order(order: &mut Order, payments: &[Payment], now: Millis) -> Option<Fired> {
    let next = if payments.iter().any(Payment::is_good) {
        OrderState::Paid
    } else if is_revoked(order, payments) {
        OrderState::Revoked
    } else if payments.iter().any(|payment| payment.review.is_some()) {
        OrderState::Held
    } else if payments.iter().any(|payment| payment.state == PaymentState::Processing) {
        OrderState::Processing
    } else {
        OrderState::Open
    };
    match (std::mem::replace(&mut order.state, next), next) {
        (OrderState::Paid, OrderState::Revoked) => {
            order.revocations += 1;
            Some(Fired::new(Trigger::OrderRevoked, &format!("{}#{}", order.id, order.revocations)))
        }
        (_, OrderState::Paid) if order.paid_at.is_none() => {
            order.paid_at = Some(now);
            Some(Fired::new(Trigger::OrderPaid, &order.id))
        }
        _ => None,
    }
}

fn book_and_announce(mut payment: Payment, order: Option<&Order>, rules: &Rules, at: Millis) -> PaymentChanges {
    let known_disputes = payment.standing.booked.disputed.clone();
    let entries = ledger::book(&mut payment, at);
    let mut fired = Vec::new();

    let is_money = payment.state == PaymentState::Settled && payment.standing.booked.sale > Some(0.into());
    let is_suspect = || rules.is_before_start(&payment, order) || rules.is_unconfirmed(&payment);
    if is_money && !payment.standing.announced && (payment.standing.accepted || !is_suspect()) {
        payment.standing.announced = true;
        fired.push(Fired {
            is_doubtful: rules.predates_restore(&payment),
            ..Fired::new(Trigger::PaymentSettled, &payment.id)
        });
    }
    for entry in entries.iter().filter(|entry| entry.kind == LedgerKind::Refund) {
        // A running total names a refund whether we heard of it alone or only as part of the total.
        let failures = payment.facts.refunds.values().filter(|refund| refund.failed_at.is_some()).count();
        let subject = format!("{}#{}#{failures}", payment.id, payment.standing.booked.refunded.normalize());
        let money = Some(payment.facts.money(-entry.money.amount));
        fired.push(Fired { money, ..Fired::new(Trigger::PaymentRefunded, &subject) });
    }
    for dispute in payment.standing.booked.disputed.keys().filter(|id| !known_disputes.contains_key(*id)) {
        fired.push(Fired { dispute: Some(dispute.clone()), ..Fired::new(Trigger::PaymentDisputed, dispute) });
    }
    PaymentChanges { payment, entries, fired }
}
