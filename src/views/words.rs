//! Our records in a shop owner's words.

use crate::{
    config::Action,
    context::{Result, Shop, Tx, find},
    domain::{
        catalogue::Product,
        intent::{CancelReason, Doubt, Intent, IntentKind, State},
        order::Order,
        payment::{Payment, facts::Refund},
        refund,
        text::{quoted, sentence},
        trigger::Trigger,
    },
    store::{self, installation::Pause},
};

/// Such as `email "receipt"`.
pub fn effect(shop: &Shop, lane: &str) -> String {
    let kind = match shop.config.effects.get(lane).map(|effect| &effect.action) {
        Some(Action::Email(_)) => "email",
        Some(Action::Command(_)) => "command",
        Some(Action::Http(_)) => "call",
        Some(Action::Manual) => "to-do",
        None if lane.contains(':') => return "refund".to_owned(),
        None => "effect",
    };
    format!("{kind} \"{lane}\"")
}

/// Such as `refund of 5.00 USD`, or `call "ship" about the revocation`.
pub fn intent(shop: &Shop, intent: &Intent) -> String {
    let trigger = match &intent.kind {
        IntentKind::Refund { amount, .. } => return format!("refund of {amount}"),
        IntentKind::Effect(trigger, _) => trigger,
    };
    let about = match trigger {
        Trigger::OrderPaid | Trigger::LinksRequested => "",
        Trigger::OrderRevoked => " about the revocation",
        Trigger::OrderRestored => " about access being back",
        Trigger::OrderRenewed => " about a renewal",
        Trigger::OrderChanged => " about a change of plan",
        Trigger::OrderCancelled => " about the cancellation",
        Trigger::TaskDone => " about a finished to-do",
        Trigger::OrderEnded => " about the end of access",
        Trigger::PaymentSettled => " about a payment",
        Trigger::PaymentRefunded => " about a refund",
        Trigger::PaymentDisputed => " about a dispute",
        Trigger::PaymentNeedsReview | Trigger::IntentFailed | Trigger::Attention => {
            " with an alert"
        }
    };
    format!("{}{about}", effect(shop, &intent.lane))
}

/// Such as `the email "receipt" for order "1001"`.
pub fn whose_intent(tx: &Tx, subject: &Intent) -> Result<String> {
    let whose = match (
        store::orders::id_of(tx.db, subject.order_seq)?,
        find::payment_at(tx, subject.payment_seq)?,
    ) {
        (Some(order), _) => format!(" for order {}", quoted(&order)),
        (None, Some(payment)) => format!(" for payment {}", payment.id),
        (None, None) => String::new(),
    };
    Ok(format!("the {}{whose}", intent(tx.shop, subject)))
}

fn lacks_address(tx: &Tx, subject: &Intent) -> Result<bool> {
    let is_for_buyer = tx.shop.config.writes_to_buyer(&subject.lane);
    let Some(order) = find::order_at(tx, subject.order_seq)?.filter(|_| is_for_buyer) else {
        return Ok(false);
    };
    Ok(find::recipient(tx, &order, subject.chosen_address())?.is_none())
}

/// For a refund's intent that is done: the refund as its provider shows it.
pub fn refund_made(tx: &Tx, subject: &Intent) -> Result<Option<Refund>> {
    if !subject.is_refund() || subject.state != State::Done {
        return Ok(None);
    }
    let payment = find::payment_at(tx, subject.payment_seq)?;
    Ok(payment
        .and_then(|payment| refund::made_for(&payment, subject, &tx.shop.installation).cloned()))
}

/// How an intent stands after the owner has acted on it.
pub fn intent_outcome(tx: &Tx, subject: &Intent) -> Result<String> {
    let is_paused = store::installation::pause(tx.db)? != Pause::No;
    let outcome = match &subject.state {
        State::Due { .. } | State::Waiting(_) if is_paused => {
            "waits until you resume, as deliveries are paused"
        }
        State::Due { .. } | State::Running if subject.is_refund() => {
            "is being asked of the provider"
        }
        State::Due { .. } if lacks_address(tx, subject)? => {
            "waits for an email address; send it again with one"
        }
        State::Due { .. } | State::Running => "is on its way",
        State::Waiting(_) => "is waiting",
        State::Done if is_to_do_of_refunded_order(tx, subject)? => {
            "is done, but the money for it has gone back, or is about to. Stop the parcel if you can"
        }
        State::Done => match refund_made(tx, subject)? {
            Some(refund) if refund.is_open() => "is offered, and the buyer has yet to claim it",
            Some(refund) if refund.is_withdrawn() => "was withdrawn before the buyer claimed it",
            _ => "is done",
        },
        State::Failed(_) => "has failed",
        State::Unknown(_) => "may or may not have gone out",
        State::Cancelled(CancelReason::OrderRevoked) => {
            "will not go out while the order is revoked"
        }
        State::Cancelled(_) => "is cancelled",
    };
    Ok(sentence(&format!(
        "{} {outcome}.",
        whose_intent(tx, subject)?
    )))
}

/// What has come of dismissing a payment.
pub fn dismissal(tx: &Tx, payment: &Payment) -> Result<String> {
    let amount = payment.facts.money(payment.facts.received());
    if !payment.assessment.refunded_in_full {
        return Ok(format!(
            "The payment of {amount} ({}) is dismissed, and delivers nothing.",
            payment.id
        ));
    }
    let order = find::order_at(tx, payment.order_seq)?;
    let order = order.map(|order| format!(" Order {} is {}.", quoted(&order.id), order.state));
    Ok(format!(
        "The payment of {amount} counts as refunded in full.{}",
        order.unwrap_or_default()
    ))
}

/// What has come of accepting a payment.
pub fn acceptance(tx: &Tx, payment: &Payment) -> Result<String> {
    let order = store::orders::id_of(tx.db, payment.order_seq)?.unwrap_or_default();
    let waiting = what_holds_up(tx, payment.order_seq.unwrap_or_default())?;
    let offer = if payment
        .facts
        .refunds
        .values()
        .any(|refund| refund.is_open())
    {
        " Its buyer can still claim a refund; withdraw that at the provider."
    } else {
        ""
    };
    let endless = if is_endless_by_surprise(tx, payment)? {
        " No subscription comes with this payment, so its access never ends."
    } else {
        ""
    };
    Ok(format!(
        "Accepted: order {order} is paid.{waiting}{offer}{endless}"
    ))
}

/// A sentence with a space before it, or nothing if the order's delivery is on its way.
fn what_holds_up(tx: &Tx, order_seq: i64) -> Result<String> {
    let intents = store::intents::of_order(tx.db, order_seq)?;
    let in_doubt = intents.iter().filter(|intent| match intent.state {
        State::Unknown(Doubt::OlderCopy) => true,
        // It has been set apart from the owner's one answer.
        State::Unknown(_) => intent.is_in_doubt_from_the_start(),
        _ => false,
    });
    let retries: Vec<_> = in_doubt
        .map(|intent| format!("`paidonce intents retry {}`", intent.seq))
        .collect();
    Ok(if !retries.is_empty() {
        format!(
            " It may have gone out before the restore, so it waits. If it did not, run {}.",
            retries.join(" and ")
        )
    } else if store::installation::pause(tx.db)? != Pause::No {
        " It is delivered when you resume.".to_owned()
    } else {
        String::new()
    })
}

/// What has come of marking an order paid.
pub fn marked_paid(tx: &Tx, order: &Order) -> Result<String> {
    let waiting = what_holds_up(tx, order.seq)?;
    Ok(format!("Order {} is paid.{waiting}", order.id))
}

/// Its order is for good, although it holds a product that may be sold by subscription.
fn is_endless_by_surprise(tx: &Tx, payment: &Payment) -> Result<bool> {
    let Some(order) = find::order_at(tx, payment.order_seq)? else {
        return Ok(false);
    };

    let mut products = order
        .items
        .iter()
        .filter_map(|item| tx.shop.config.catalogue.for_sale.get(&item.product));
    Ok(order.term.is_none()
        && payment.facts.subscription.is_none()
        && products.any(Product::may_recur))
}

/// What has come of giving a product away: its order, and whether that is new.
pub fn gift((order, is_new): &(Order, bool)) -> String {
    let (id, email) = (&order.id, order.email.as_deref().unwrap_or("they"));
    if *is_new {
        format!("Given to {email}, as order {id}.")
    } else {
        format!("Nothing more was given: {email} had it already, as order {id}.")
    }
}

/// What has come of counting a payment as delivered. `overruled` is any other hold that it had.
pub fn counted_as_delivered(overruled: Option<String>) -> String {
    let news = "Counted as delivered. Nothing is sent again.";
    match overruled {
        Some(hold) => format!("{news} It is accepted too, although it was held: {hold}"),
        None => news.to_owned(),
    }
}

fn is_to_do_of_refunded_order(tx: &Tx, intent: &Intent) -> Result<bool> {
    let is_delivery = intent.trigger().is_some_and(Trigger::grants_access);
    let Some(order_seq) = intent.order_seq.filter(|_| is_delivery) else {
        return Ok(false);
    };
    Ok(tx.shop.config.is_manual(&intent.lane)
        && (find::why_outdated(tx, intent)?.is_some_and(CancelReason::can_be_undone)
            || store::entitlements::is_withheld(tx.db, order_seq)?))
}
