//! What follows from news of a payment's disputes, refunds and surplus, beyond the decision.

use rust_decimal::Decimal;

use super::matching;
use crate::{
    app::{intents::change, notices},
    context::{Result, Tx, find},
    domain::{
        failure::{Failure, FailureKind},
        fit,
        intent::{State, transition::Change},
        notice::{Notice, NoticeKind},
        order::Order,
        payment::{
            Payment,
            facts::{DisputeState, Facts, Refund},
            price,
        },
        refund,
        text::quoted,
        trigger::Trigger,
    },
    store,
};

/// An open dispute is lost unless the owner answers it in time.
pub fn disputes(tx: &Tx, payment: &Payment, stored: Option<&Payment>) -> Result<()> {
    for (id, dispute) in &payment.facts.disputes {
        let wanted = payment.facts.answer_wanted_since(id);
        let was_reported = stored.is_some_and(|stored| {
            let state = stored.facts.disputes.get(id).map(|known| known.state);
            state == Some(dispute.state)
                && stored.facts.answer_wanted_since(id) == wanted
                && !stored.assessment.ignored
        });
        if wanted.is_none() || payment.assessment.ignored {
            notices::close(tx, NoticeKind::OpenDispute, id)?;
        } else if !was_reported {
            let stage = match (dispute.state, wanted) {
                (_, Some(1..)) => "There is an appeal over",
                (DisputeState::Inquiry, _) => "The buyer's bank asks about",
                _ => "The buyer disputes",
            };
            let message = format!(
                "{stage} {} of payment {}. Answer at the provider before its deadline.",
                payment.facts.money(dispute.amount),
                payment.id
            );
            // Each stage has a deadline of its own, and so needs an alert of its own.
            notices::close(tx, NoticeKind::OpenDispute, id)?;
            open(
                tx,
                payment,
                Notice::new(NoticeKind::OpenDispute, id, message),
            )?;
        }
    }
    Ok(())
}

fn open(tx: &Tx, payment: &Payment, notice: Notice) -> Result<()> {
    let message = payment.redact_checkout_id(notice.message);
    notices::open(
        tx,
        &Notice {
            message,
            order_seq: payment.order_seq,
            ..notice
        },
    )
}

/// A buyer who has paid one checkout twice is owed money, though nothing is wrong with their order.
pub fn overpayment(tx: &Tx, payment: &Payment, stored: Option<&Payment>) -> Result<()> {
    // What the owner is accepting is in front of them already.
    if payment.assessment.accepted && stored.is_some_and(|stored| !stored.is_approved()) {
        return Ok(());
    }
    let surplus_of = |payment: &Payment| {
        price::large_surplus(&payment.facts)
            .filter(|_| payment.is_approved() || payment.assessment.is_part)
            .filter(|_| !payment.facts.buys_credit)
    };
    let subject = payment.seq.to_string();
    match (stored.and_then(surplus_of), surplus_of(payment)) {
        (Some(_), None) => notices::close(tx, NoticeKind::Overpayment, &subject),
        (before, Some(surplus)) if before.as_ref() != Some(&surplus) => {
            let message = format!(
                "Payment {} is {surplus} more than its checkout asked for. \
                 You may want to refund that.",
                payment.id
            );
            open(
                tx,
                payment,
                Notice::new(NoticeKind::Overpayment, &subject, message),
            )
        }
        _ => Ok(()),
    }
}

/// A payment's checkout can be for one order, and its money for another. It pays only one of them.
pub fn second_order(tx: &Tx, payment: &Payment, news: &Facts) -> Result<()> {
    let known = &payment.facts;
    let has_new_claim = news.claim.is_some() && news.claim != known.claim;
    let has_new_id = news
        .other_ids()
        .any(|id| known.other_ids().all(|known| known != id));
    let was_named = known.claim.is_some() || known.other_ids().next().is_some();
    if !was_named || !(has_new_claim || has_new_id) {
        return Ok(());
    }
    let Some(second) = matching::order_named(tx, &payment.id, news)? else {
        return Ok(());
    };
    let paid = find::order_at(tx, payment.order_seq.filter(|_| payment.spent))?;
    let first = matching::order_named(tx, &payment.id, known)?.or(paid);
    let Some(first) = first.filter(|first| first.id != second.id) else {
        return Ok(());
    };
    let message = format!(
        "Payment {} is for two orders, {} and {}, and can pay only one. \
         Check that it went to the right one.",
        payment.id,
        quoted(&first.id),
        quoted(&second.id)
    );
    let message = payment.redact_checkout_id(message);
    notices::open_once(
        tx,
        &Notice::new(NoticeKind::SharedPayment, &payment.id, message),
    )
}

/// A checkout of the merchant's own may let the buyer add to it. Only what its order holds is delivered.
pub fn unordered_goods(tx: &Tx, payment: &Payment, order: &Order) -> Result<()> {
    let facts = &payment.facts;
    // Whoever accepts a payment onto a registered order has been told what it buys. One that makes an order has not.
    let is_unseen = if order.registered {
        !payment.assessment.accepted
    } else {
        payment.assessment.accepted
    };
    let is_paying = payment.is_payer_of(order) && payment.is_good();
    if !is_unseen || !is_paying || (facts.subscription.is_some() && order.registered) {
        return Ok(());
    }
    let catalogue = &tx.shop.config.catalogue;
    let mut extras: Vec<String> =
        fit::surplus(&facts.lines, &payment.provider, &order.items, catalogue)
            .into_iter()
            .filter(|_| !order.items.is_empty())
            .map(|(product, quantity)| format!("{} (quantity {quantity})", product.name))
            .collect();
    // Where the lines are not ours, only a subtotal shows that there were more goods.
    if extras.is_empty()
        && (order.registered || facts.lines.len() != 1)
        && facts.subtotal.is_some()
        && let Some(over) = price::over_the_price(payment, order)
        && over.amount * Decimal::TEN >= order.price.amount
    {
        extras.push(format!("something worth {over}"));
    }
    if extras.is_empty() {
        return Ok(());
    }
    if let Some(subscription) = &facts.subscription {
        let message = format!(
            "The buyer of order {} also subscribes to {}, which it does not hold. They get that \
             once each of their prices is a product's, and you reload the configuration.",
            quoted(&order.id),
            extras.join(" and ")
        );
        let notice = Notice::new(NoticeKind::UnmatchedSubscriber, subscription, message);
        return notices::open_once(tx, &notice.about_order(order.seq));
    }
    let message = format!(
        "The buyer of order {} also paid for {}, which it does not hold. Send each one with \
         `paidonce orders give` and a new `--id`, or refund that.",
        quoted(&order.id),
        extras.join(" and ")
    );
    let subject = format!("payment:{}", payment.seq);
    let notice = Notice::new(NoticeKind::NothingToDeliver, &subject, message);
    notices::open_once(tx, &notice.about_order(order.seq))
}

/// A checkout that names a product and no count, or whose form multiplies its price, may be for more than it says.
pub fn unread_quantity(tx: &Tx, payment: &Payment, order: &Order) -> Result<()> {
    let (facts, price) = (&payment.facts, &order.price);
    let asked = facts.money(facts.asked() - facts.extras);
    let is_for_several = !price.amount.is_zero()
        && asked.amount_in(&price.currency) >= Some(price.amount * Decimal::TWO);
    let is_paying = payment.is_payer_of(order) && payment.is_good() && !payment.assessment.accepted;
    if !is_for_several || !is_paying || order.registered || facts.subtotal.is_some() {
        return Ok(());
    }
    let message = format!(
        "Order {} costs {price}, but its checkout asked {asked}. If that was for more units, \
         send each one with `paidonce orders give` and a new `--id`.",
        quoted(&order.id)
    );
    let subject = format!("payment:{}", payment.seq);
    let notice = Notice::new(NoticeKind::Overpayment, &subject, message);
    notices::open_once(tx, &notice.about_order(order.seq))
}

/// A payment is judged once. If less turns out to have arrived, its buyer has goods that they have not paid for.
pub fn lost_money(tx: &Tx, payment: &Payment, stored: &Payment) -> Result<()> {
    let (facts, before) = (&payment.facts, stored.facts.received());
    if !stored.counts() || facts.received() >= before.min(facts.asked()) {
        return Ok(());
    }
    let outcome = if payment.counts() {
        "Its buyer keeps what it bought. To take that back, refund it."
    } else if payment.is_lost_part() {
        // Its order is held for that.
        return Ok(());
    } else {
        "It pays for nothing now. What has gone out for it is unpaid."
    };
    let message = format!(
        "Payment {} counted as {}, but the provider now says that only {} arrived. {outcome}",
        payment.id,
        facts.money(before),
        facts.money(facts.received())
    );
    let subject = format!("{}#{}", payment.seq, facts.received());
    open(
        tx,
        payment,
        Notice::new(NoticeKind::StillHasAccess, &subject, message),
    )
}

/// A refund that has failed leaves the buyer without their money. One of ours shows as a failed intent instead.
pub fn failed_refunds(tx: &Tx, payment: &Payment, stored: Option<&Payment>) -> Result<()> {
    for (id, refund) in &payment.facts.refunds {
        let known = stored.and_then(|stored| stored.facts.refunds.get(id));
        let is_news =
            refund.failed_at.is_some() && known.is_none_or(|known| known.failed_at.is_none());
        if is_news && !payment.assessment.ignored && !has_intent(tx, payment, refund)? {
            let message = format!(
                "A refund of {} for payment {} has failed, so the buyer did not get it.",
                payment.facts.money(refund.paid),
                payment.id
            );
            open(
                tx,
                payment,
                Notice::new(NoticeKind::RefundFailed, id, message),
            )?;
        }
    }
    Ok(())
}

/// Not every provider stops refunds at what was paid.
pub fn excess_refunds(tx: &Tx, payment: &Payment) -> Result<()> {
    let facts = &payment.facts;
    let paid = facts.received().max(facts.full_refund_amount());
    let excess = facts.refund_offered() - paid;
    // Exchange rates can make refunds in coins a little larger than their payment.
    if facts.refunds.len() < 2 || excess.is_zero() || excess * Decimal::TEN < paid {
        return Ok(());
    }
    let message = payment.redact_checkout_id(format!(
        "The refunds of payment {} come to {}, though it brought {}. Withdraw at the provider any \
         that has not been claimed.",
        payment.id,
        facts.money(facts.refund_offered()),
        facts.money(paid)
    ));
    let subject = format!("excess:{}#{}", payment.seq, facts.refunds.len());
    notices::open_once(tx, &Notice::new(NoticeKind::StrayRefund, &subject, message))
}

/// A reversal takes back all that a payment bought. Where only part of its money may have gone, the owner is told.
pub fn reversal_of_a_part(tx: &Tx, payment: &Payment) -> Result<()> {
    let facts = &payment.facts;
    if !payment.is_approved() || !facts.is_taken_back() {
        return Ok(());
    }
    let whole = facts.money(facts.full_refund_amount());
    let disputes = facts.disputes.values();
    let disputed: Decimal = disputes.map(|dispute| facts.withdrawn_by(dispute)).sum();
    let kept = facts.money(facts.received() - facts.refunded() - disputed);
    // Nothing tells what coins were worth when they went back.
    let doubt = if facts.refunds.values().any(|refund| refund.exceeds_payment) {
        format!(
            "More coins went back for payment {} than it brought. That counts as a full refund, \
             of {whole}. If you meant only a part",
            payment.id
        )
    // Exchange rates can make a whole dispute a little smaller than its payment.
    } else if !whole.amount.is_zero() && kept.amount * Decimal::TEN >= whole.amount {
        format!(
            "A dispute has taken back part of payment {}, so it buys nothing now. You keep {kept} \
             of its {whole}. If that pays for something",
            payment.id
        )
    } else {
        return Ok(());
    };
    let message = payment.redact_checkout_id(format!(
        "{doubt}, give the buyer their goods again with `paidonce orders give`."
    ));
    let subject = format!("reversal:{}", payment.seq);
    let notice = Notice::new(NoticeKind::BuyerShutOut, &subject, message);
    notices::open_once(
        tx,
        &Notice {
            order_seq: payment.order_seq,
            ..notice
        },
    )
}

/// We hear of a full refund only now that it has failed. Another copy of the database may have revoked its order.
pub fn missed_revocation(
    tx: &Tx,
    payment: &Payment,
    order: &Order,
    stored: &Payment,
) -> Result<()> {
    let facts = &payment.facts;
    let missed: Decimal = facts
        .refunds
        .iter()
        .filter(|(id, refund)| {
            refund.failed_at.is_some() && !stored.facts.refunds.contains_key(*id)
        })
        .map(|(_, refund)| refund.paid)
        .sum();
    let is_heard = || {
        tx.shop
            .config
            .effects
            .values()
            .any(|effect| effect.on.contains(&Trigger::OrderRevoked))
    };
    let was_full = !missed.is_zero() && missed + facts.refunded() >= facts.full_refund_amount();
    if !was_full
        || !stored.is_good()
        || !payment.is_good()
        || !is_heard()
        || !store::doubts::has_any(tx.db, payment.source)?
    {
        return Ok(());
    }
    let message = format!(
        "A refund of order {} was made and failed while paidonce was away, so the order is paid. \
         If a lost database told your shop that it was revoked, give its access back by hand.",
        quoted(&order.id)
    );
    open(
        tx,
        payment,
        Notice::new(NoticeKind::Reinstated, &order.id, message),
    )
}

/// A restore can lose the intent of a refund that we made.
fn has_intent(tx: &Tx, payment: &Payment, made: &Refund) -> Result<bool> {
    let intents = store::intents::of_payment(tx.db, payment.seq)?;
    Ok(intents
        .iter()
        .any(|intent| refund::made_for(payment, intent, &tx.shop.installation) == Some(made)))
}

/// A refund of ours that must be claimed goes nowhere until the owner sends the buyer its link.
pub fn refunds_to_claim(tx: &Tx, payment: &Payment, stored: Option<&Payment>) -> Result<()> {
    for (id, refund) in &payment.facts.refunds {
        // The refund's own id is the link, so the notice goes by our token.
        let Some(token) = &refund.token else { continue };
        if !refund.is_open() {
            notices::close(tx, NoticeKind::RefundToClaim, token)?;
        } else if stored.is_none_or(|stored| !stored.facts.refunds.contains_key(id)) {
            let message = format!(
                "The refund of {} for payment {} has not been paid out yet. \
                 Send the buyer its claim link, which is on the payment's page and in \
                 `paidonce payments show`. Once they claim it, pay it at the provider.",
                payment.facts.money(refund.offered),
                payment.id
            );
            open(
                tx,
                payment,
                Notice::new(NoticeKind::RefundToClaim, token, message),
            )?;
        }
    }
    Ok(())
}

/// The provider's word on a refund that we asked for overrides what its attempt made of it.
/// `stored` is the payment before this news. There is none after an attempt, whose outcome is the news.
pub fn own_refunds(tx: &Tx, payment: &Payment, stored: Option<&Payment>) -> Result<()> {
    if payment.facts.refunds.is_empty() {
        return Ok(());
    }
    let installation = &tx.shop.installation;
    for intent in store::intents::of_payment(tx.db, payment.seq)? {
        let Some(made) = refund::made_for(payment, &intent, installation) else {
            continue;
        };
        let known = stored.and_then(|stored| refund::made_for(stored, &intent, installation));
        let is_old_failure = known.is_some_and(|known| known.failed_at.is_some());
        match (&intent.state, made.failed_at) {
            (State::Running, _)
            | (State::Done, None)
            | (State::Failed(_) | State::Cancelled(_), Some(_)) => {}
            // The owner has heard of it, and marked it done.
            (State::Done, Some(_)) if is_old_failure => {}
            (_, None) => _ = change::apply(tx, &intent, Change::Confirm)?,
            (_, Some(_)) => {
                let message = "the provider could not pay it out; refund the buyer another way \
                               and mark this done, or cancel it";
                let failure = Failure::new(FailureKind::Refused, message);
                change::apply(tx, &intent, Change::Bounce(&failure))?;
            }
        }
    }
    Ok(())
}
