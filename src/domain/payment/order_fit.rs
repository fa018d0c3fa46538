//! What keeps a payment from paying the order that it matches.

use super::{
    Hold, Payment, Review,
    facts::Status,
    price,
    review::{MATCH_WINDOW, Rules, duplicate},
};
use crate::domain::{fit, order::Order, restore::CopyDoubt, text::quoted};

/// All that apply, the weightiest first.
pub fn holds(payment: &Payment, order: &Order, rules: &Rules) -> Vec<Hold> {
    if order.basis.is_some() {
        return vec![duplicate(payment)];
    }
    let mut holds = Vec::new();
    if payment.facts.changes_an_unpaid_period {
        let note =
            "It pays only for a change of plan. The invoice for the period itself is unpaid.";
        holds.push(Hold::new(Review::AmountShort, note));
    }
    holds.extend(check_claim(payment, order, rules).err());
    // Without a subtotal, the buyer may have written the checkout themselves.
    if rules.costs_one_period && payment.facts.subtotal.is_none() {
        let note = "It is a one-off payment for a product that subscribers pay as much for in one \
                    period. If you accept it, the buyer's access never ends.";
        holds.push(Hold::new(Review::ClaimConflict, note));
    }
    holds.extend(check_order_is_not_lost(payment, order, rules).err());
    holds.extend(check_price(payment, order, rules).err());
    if rules.is_unconfirmed(payment) && payment.facts.status() == Status::Settled {
        let provider = rules.policy(payment).wording.provider;
        let note = format!(
            "It was paid on-chain and settled without a confirmation. \
             Accept it once {provider} shows one."
        );
        holds.push(Hold::new(Review::Unconfirmed, note));
    }
    // An order can be dated ahead, by a clock that was wrong.
    let appeared_at = order.created_at.min(rules.now);
    let settled_at = payment.assessment.settled_at;
    if settled_at.is_some_and(|settled| appeared_at - settled > MATCH_WINDOW) {
        let note = "Its order appeared more than 7 days after it was paid.";
        holds.push(Hold::new(Review::RegisteredLate, note));
    }
    holds
}

fn check_price(payment: &Payment, order: &Order, rules: &Rules) -> Result<(), Hold> {
    let facts = &payment.facts;
    // A subscription's price is the merchant's own, at the provider, and may be a trial's.
    if facts.subscription.is_some() || (facts.unit_unknown && facts.received.is_none()) {
        return Ok(());
    }
    let verdict = price::check(payment, order, rules.policy(payment));
    if facts.status() == Status::Settled {
        return verdict;
    }
    // One that ended unsettled is held with what its checkout asked, which the buyer may have chosen.
    let asked = facts.money(facts.asked() - facts.extras);
    if asked.amount_in(&order.price.currency) >= Some(order.price.amount) {
        return Ok(());
    }
    verdict.map_err(|hold| {
        let note = format!(
            "But its checkout did not ask its order's price. {}",
            hold.note
        );
        Hold::new(hold.reason, note)
    })
}

/// A buyer can name any order, so they must also be buying what that order holds.
fn check_claim(payment: &Payment, order: &Order, rules: &Rules) -> Result<(), Hold> {
    let meets_price = || price::check(payment, order, rules.policy(payment)).is_ok();
    let Some(conflict) = fit::conflict(payment, order, rules.catalogue, meets_price) else {
        return Ok(());
    };
    let note = format!("It names order {} but {conflict}", quoted(&order.id));
    Err(Hold::new(Review::ClaimConflict, note))
}

/// Falling back on the catalogue would deliver the lost order again, under another id and with other keys.
fn check_order_is_not_lost(payment: &Payment, order: &Order, rules: &Rules) -> Result<(), Hold> {
    let may_be_lost = payment.assessment.doubt != CopyDoubt::Cleared
        && (rules.may_have_lost_orders || payment.review == Some(Review::OrderMissing));
    match &payment.facts.claim {
        Some(claim) if may_be_lost && !order.registered && order.id != claim.order_id => {
            let note = format!(
                "It names order {}, which is missing if the database is an older copy. \
                 Have your backend register that order again, or accept it as an order of its \
                 own.",
                quoted(&claim.order_id)
            );
            Err(Hold::new(Review::OrderMissing, note))
        }
        _ => Ok(()),
    }
}
