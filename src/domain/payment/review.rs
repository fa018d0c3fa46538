//! The checks that a payment must pass to pay its order. One that fails them is held for the owner.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use super::{Hold, Payment, Review, facts::Status, order_fit};
use crate::domain::{
    catalogue::Catalogue,
    matching,
    order::Order,
    refund,
    restore::CopyDoubt,
    source::{SourceId, SourcePolicy, Wording},
    text::quoted,
    time::{DAY, Millis, SECOND, iso},
};

/// How long an unmatched payment waits for its order before the owner must confirm the match.
pub(super) const MATCH_WINDOW: Millis = 7 * DAY;

/// How long a delivery waits for the checkout's own event, which has the buyer's details.
const CHECKOUT_WAIT: Millis = 6 * SECOND;

/// All that a decision depends on, beyond the order and its payments.
pub struct Rules<'a> {
    pub catalogue: &'a Catalogue,
    pub sources: &'a BTreeMap<SourceId, SourcePolicy>,
    pub review_delay: Millis,
    /// The shop registers its orders, and the database may be an older copy that lacks some.
    pub may_have_lost_orders: bool,
    /// The order's reservation has ended, and others have taken its stock.
    pub is_sold_out: bool,
    /// The order is from the catalogue, never ends, and costs no more than subscribers pay for one period.
    pub costs_one_period: bool,
    pub now: Millis,
}

impl Rules<'_> {
    pub(super) fn policy(&self, payment: &Payment) -> SourcePolicy {
        self.sources
            .get(&payment.source)
            .copied()
            .unwrap_or_default()
    }

    pub fn is_before_start(&self, payment: &Payment, order: Option<&Order>) -> bool {
        let is_registered = order.is_some_and(|order| order.registered);
        !is_registered
            && !belongs_to_subscriber(payment)
            && payment.created_before(self.policy(payment).since)
    }

    pub fn is_unconfirmed(&self, payment: &Payment) -> bool {
        payment.facts.zero_conf && !self.policy(payment).allow_zero_conf
    }

    /// Whether the payment is kept from the owner, and from every effect, although `hold` applies to it.
    pub fn ignores(&self, payment: &Payment, order: Option<&Order>, hold: Option<&Hold>) -> bool {
        if payment.facts.buys_credit {
            return false;
        }
        if order.is_none() && self.policy(payment).ignores_unmatched {
            return !matching::names_a_product(payment, self.catalogue)
                && !payment.assessment.had_order
                && matching::buy_page_order(payment).is_none();
        }
        // Anyone can open an invoice for nothing. A subtotal means that the merchant's own discount made it so.
        let facts = &payment.facts;
        let is_for_nothing =
            facts.received.is_some() && facts.asked().is_zero() && !facts.is_worth_something();
        let is_ours = order.is_some() || matching::names_a_product(payment, self.catalogue);
        let is_by_discount = is_ours && facts.subtotal.is_some();
        let pays_nothing = hold.is_some_and(|hold| {
            use Review::{AmountShort, BeforeStart, ClaimConflict, CurrencyMismatch, Unmatched};
            matches!(
                hold.reason,
                AmountShort | BeforeStart | ClaimConflict | CurrencyMismatch | Unmatched
            )
        });
        is_for_nothing && pays_nothing && !is_by_discount
    }

    /// At a source that sells through checkouts, the word of the money can beat the word of the buyer.
    pub fn awaits_checkout_until(&self, payment: &Payment) -> Option<Millis> {
        let has_buyer = payment.facts.checkout_id.is_some() || payment.facts.subscription.is_some();
        if has_buyer || !self.policy(payment).has_checkouts {
            return None;
        }
        // It may have been dated by a clock that was ahead.
        Some(payment.assessment.settled_at?.min(self.now) + CHECKOUT_WAIT)
    }
}

/// Accepting a payment overrules every hold at once, so the note tells of all that apply.
pub fn check(payment: &Payment, order: Option<&Order>, rules: &Rules) -> Result<(), Hold> {
    let mut holds = Vec::from_iter(check_is_after_start(payment, order, rules).err());
    holds.extend(check_money_has_settled(payment, rules).err());
    match order {
        Some(order) => holds.extend(order_fit::holds(payment, order, rules)),
        None if holds.is_empty() => holds.push(Hold::new(
            Review::Unmatched,
            why_unmatched(payment, rules.catalogue),
        )),
        None => {}
    }
    match refund::hold_if_unclear(payment) {
        Some(hold) => holds.push(hold),
        None => holds.extend(
            refund::hold_if_on_offer(payment, rules.policy(payment).wording)
                .or_else(|| refund::hold_if_requested(payment)),
        ),
    }
    if let Some(product) = order.and_then(|order| rules.catalogue.first_not_for_sale(order)) {
        let mut note = format!(
            "Its order holds product {}, which has left the configuration.",
            quoted(product)
        );
        if rules.catalogue.tracks_any_stock() {
            note += " If you renamed it, first check that one is left.";
        }
        holds.push(Hold::new(Review::ProductRemoved, note));
    }
    if rules.is_sold_out {
        holds.push(Hold::new(
            Review::SoldOut,
            "It came after its order's reservation had ended, and there are none left. \
             Refund it, or accept it to oversell.",
        ));
    }
    if let Some(first) = holds.first() {
        let notes: Vec<&str> = holds.iter().map(|hold| hold.note.as_str()).collect();
        return Err(Hold::new(first.reason, notes.join(" ")));
    }
    Ok(())
}

/// It comes after every other hold, as the owner's one answer lets all such payments pass.
pub fn hold_if_in_doubt(payment: &Payment) -> Option<Hold> {
    let note = match payment.assessment.doubt {
        CopyDoubt::Files => {
            "It was made before the database was moved or restored, so it may have been \
             delivered already."
        }
        CopyDoubt::Gap => {
            "It was made while paidonce was away. If this machine was restored from a snapshot, \
             it may have been delivered already."
        }
        CopyDoubt::None | CopyDoubt::Cleared => return None,
    };
    Some(Hold::new(Review::AfterRestore, note))
}

/// A refund ends a hold, unless another copy of the database may have delivered the payment first.
pub fn hold_if_refunded_in_doubt(payment: &Payment, hold: Option<Hold>) -> Option<Hold> {
    let hold = hold?;
    if hold.reason == Review::AfterRestore {
        let note = format!("{} Its money has been taken back since.", hold.note);
        return Some(Hold::new(hold.reason, note));
    }
    let note = "It has been refunded. If you had accepted it in a database that was since \
                replaced, take its access and keys back by hand. Then dismiss it.";
    let is_in_doubt = match payment.assessment.doubt {
        CopyDoubt::Files => true,
        // One that is refunded later has been in front of the owner meanwhile.
        CopyDoubt::Gap => payment.assessment.is_reversal_in_doubt,
        CopyDoubt::None | CopyDoubt::Cleared => false,
    };
    let may_have_been_accepted = is_in_doubt && hold.reason != Review::BeforeStart;
    may_have_been_accepted.then(|| Hold::new(hold.reason, note))
}

fn check_is_after_start(
    payment: &Payment,
    order: Option<&Order>,
    rules: &Rules,
) -> Result<(), Hold> {
    if !rules.is_before_start(payment, order) {
        return Ok(());
    }
    let since = iso(rules.policy(payment).since);
    let note = format!(
        "It was made before this source's start ({since}), so it was probably delivered by hand."
    );
    Err(Hold::new(Review::BeforeStart, note))
}

/// Its subscription has been judged already, or is judged by its provider.
pub fn belongs_to_subscriber(payment: &Payment) -> bool {
    payment.is_renewal() || payment.facts.buys_credit
}

pub fn duplicate(payment: &Payment) -> Hold {
    let received = payment.facts.money(payment.facts.received());
    Hold::new(
        Review::DuplicatePayment,
        format!("Its order was already paid, so this {received} delivered nothing."),
    )
}

pub fn check_money_has_settled(payment: &Payment, rules: &Rules) -> Result<(), Hold> {
    let wording = rules.policy(payment).wording;
    if payment.facts.is_test && !rules.policy(payment).is_test {
        let note = "It was made in test mode, with no real money, and its source is live now.";
        return Err(Hold::new(Review::TestMoney, note));
    }
    check_money_is_known(payment, wording)?;
    if payment.facts.status() != Status::Settled {
        return Err(ended_with_money(payment, wording));
    }
    let facts = &payment.facts;
    if facts.is_waived {
        return Err(Hold::new(
            Review::AmountShort,
            "Nothing was paid, as a credit note cleared its invoice. \
             Accept it if you meant that as a gift, or else dismiss it.",
        ));
    }
    if facts.is_from_unpaid_time {
        return Err(Hold::new(
            Review::AmountShort,
            "It was covered by credit for an earlier period, whose invoice was not paid. \
             Accept it once that is paid, or else dismiss it.",
        ));
    }
    // Rounding and tolerance aside, a subscriber is credited only with what was paid.
    if facts.buys_credit && facts.received() < facts.asked() * Decimal::new(98, 2) {
        let note = format!(
            "It is for a subscription, and was settled with only {} of {} paid, so its buyer \
             lacks credit. Give them that in {}, and then dismiss it.",
            facts.money(facts.received()),
            facts.money(facts.asked()),
            wording.provider
        );
        return Err(Hold::new(Review::PaidPartial, note));
    }
    Ok(())
}

fn check_money_is_known(payment: &Payment, wording: Wording) -> Result<(), Hold> {
    let facts = &payment.facts;
    if facts.unit_unknown && facts.received.is_none() {
        let (provider, currency) = (
            wording.provider,
            facts.currency.as_deref().unwrap_or_default(),
        );
        let note = format!(
            "{provider}'s unit for {currency} is unclear. Compare one payment with {provider}'s \
             dashboard, then set currency_decimals = {{ {currency} = 0 }} (or 2) on the source."
        );
        return Err(Hold::new(Review::CurrencyUnitUnknown, note));
    }
    if facts.unjoined {
        let note = format!(
            "It starts a subscription whose first payment cannot be found, so a refund would not \
             revoke it. {}",
            wording.unjoined_cause
        );
        return Err(Hold::new(Review::SubscriptionUnjoined, note));
    }
    Ok(())
}

fn ended_with_money(payment: &Payment, wording: Wording) -> Hold {
    let facts = &payment.facts;
    let (asked, received) = (facts.money(facts.asked()), facts.money(facts.received()));
    let gap = facts.money((received.amount - asked.amount).abs());
    let mut amounts = format!("Expected {asked}, received {received}");
    if !facts.refunded().is_zero() {
        amounts += &format!(" (of which {} was refunded)", facts.money(facts.refunded()));
    }
    if facts.buys_credit {
        let reason = if received.amount < asked.amount {
            Review::PaidPartial
        } else {
            Review::PaidLate
        };
        let note = format!(
            "{amounts} for a subscription, but the invoice has ended, so nobody was credited. \
             Give them that credit in {} or refund it, and then dismiss it.",
            wording.provider
        );
        return Hold::new(reason, note);
    }
    if received.amount < asked.amount {
        return Hold::new(
            Review::PaidPartial,
            format!(
                "{amounts}: {gap} short, and the invoice has ended. \
                 Accept it only once {} shows it confirmed.",
                wording.provider
            ),
        );
    }
    let over = if gap.amount.is_zero() {
        String::new()
    } else {
        format!(", {gap} over")
    };
    Hold::new(
        Review::PaidLate,
        format!(
            "{amounts}: late{over}. Accept it once {} shows it confirmed.",
            wording.provider
        ),
    )
}

fn why_unmatched(payment: &Payment, catalogue: &Catalogue) -> String {
    let facts = &payment.facts;
    let received = facts.money(facts.received());
    if let Some(id) = matching::buy_page_order(payment) {
        let item = facts
            .marked_item
            .as_ref()
            .map(|item| format!(" ({} of product {})", item.quantity, item.product));
        return format!(
            "Received {received} for order {} from a buy page{}, but this database lacks that \
             order. Unless it is another shop's, accept it: it keeps its link and its generated \
             keys.",
            quoted(id),
            item.unwrap_or_default()
        );
    }
    let order = match &facts.claim {
        Some(claim) => format!("order {} is not registered", quoted(&claim.order_id)),
        None if facts.lines.is_empty() && facts.link.is_none() => {
            return format!("Received {received}, but it names no order or product.");
        }
        None => "it names no order".to_owned(),
    };
    let goods = match matching::order_from_catalogue(payment, catalogue, 0) {
        Ok(_) => "its product was added later".to_owned(),
        Err(cause) => cause,
    };
    format!("Received {received}, but {order} and {goods}.")
}
