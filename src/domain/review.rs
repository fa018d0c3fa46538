//! Whether one payment may pay its order, and if not, why, in the owner's words.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use super::{
    catalogue::Catalogue,
    facts::Status,
    money::Money,
    order::Order,
    payment::{Match, Payment},
    refund_doubt,
    states::Review,
    text::quoted,
    time::{DAY, Millis, iso},
};

/// How long an unmatched payment waits for its order before the owner must confirm the match.
pub const MATCH_WINDOW: Millis = 7 * DAY;

#[derive(Clone, Copy, Debug, Default)]
pub struct SourcePolicy {
    pub since: Millis,
    pub allow_discounts: bool,
    pub allow_zero_conf: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Restore {
    pub at: Millis,
    /// The owner has not yet resumed.
    pub is_open: bool,
}

pub struct Rules<'a> {
    pub catalogue: &'a Catalogue,
    pub sources: &'a BTreeMap<String, SourcePolicy>,
    pub review_delay: Millis,
    pub restore: Option<Restore>,
}

impl Rules<'_> {
    fn policy(&self, payment: &Payment) -> SourcePolicy {
        self.sources.get(&payment.source).copied().unwrap_or_default()
    }

    pub fn is_before_start(&self, payment: &Payment, order: Option<&Order>) -> bool {
        !order.is_some_and(|order| order.registered) && payment.created_before(self.policy(payment).since)
    }

    pub fn is_unconfirmed(&self, payment: &Payment) -> bool {
        payment.facts.zero_conf && !self.policy(payment).allow_zero_conf
    }

    pub fn predates_restore(&self, payment: &Payment) -> bool {
        self.restore.is_some_and(|restore| payment.created_before(restore.at))
    }
}

pub type Objection = (Review, String);

/// Accepting a payment overrules every objection, so the note tells of all that accepting would overlook.
pub fn judge(payment: &Payment, order: Option<&Order>, rules: &Rules) -> Result<(), Objection> {
    let objections = [
        check_match(payment, order, rules).err(),
        refund_doubt::paid_out(payment).or_else(|| refund_doubt::on_offer(payment)),
        order.and_then(|order| removed_product(order, rules.catalogue)),
    ];
    match objections.into_iter().flatten().reduce(|(first, note), (_, more)| (first, format!("{note} {more}"))) {
        Some(objection) => Err(objection),
        None if rules.predates_restore(payment) => {
            let note = "It was made before the database was restored, so it may have been delivered since the backup.";
            Err((Review::AfterRestore, note.to_owned()))
        }
        None => Ok(()),
    }
}

fn check_match(payment: &Payment, order: Option<&Order>, rules: &Rules) -> Result<(), Objection> {
    let facts = &payment.facts;
    let policy = rules.policy(payment);
    let object = |review, note: String| Err((review, note));

    if rules.is_before_start(payment, order) {
        let note = format!(
            "It was made before this source's start ({}), so it was probably delivered by hand.",
            iso(policy.since)
        );
        return object(Review::BeforeStart, note);
    }
    if facts.unit_unknown && facts.received.is_none() {
        let currency = facts.currency.as_deref().unwrap_or_default();
        let note = format!(
            "Stripe's unit for {currency} is unclear. Compare one payment with Stripe's dashboard, \
             then set currency_decimals = {{ {currency} = 0 }} (or 2) on the source."
        );
        return object(Review::CurrencyUnitUnknown, note);
    }
    if facts.unjoined {
        let note = "It starts a subscription whose first payment cannot be found, so a refund would not revoke it. \
                    The source has no api_key, or the invoice was paid with no PaymentIntent.";
        return object(Review::SubscriptionUnjoined, note.to_owned());
    }
    if facts.status() != Status::Settled {
        return Err(ended_with_money(payment));
    }
    let Some(order) = order else {
        return object(Review::Unmatched, why_unmatched(payment, rules.catalogue));
    };
    let is_buyers_claim = facts.claim.as_ref().is_some_and(|claim| !claim.by_merchant);
    if payment.standing.matched == Some(Match::Claimed)
        && is_buyers_claim
        && let Some(goods) = rules.catalogue.foreign_goods(payment, order)
    {
        let note = format!("It names order {} but buys {goods}, which that order does not hold.", quoted(&order.id));
        return object(Review::ClaimConflict, note);
    }
    check_price(payment, order, policy)?;
    if rules.is_unconfirmed(payment) {
        let note = "It was paid on-chain and settled without a confirmation. Accept it once BTCPay shows one.";
        return object(Review::Unconfirmed, note.to_owned());
    }
    if payment.standing.settled_at.is_some_and(|settled| order.created_at - settled > MATCH_WINDOW) {
        return object(Review::RegisteredLate, "Its order appeared more than 7 days after it was paid.".to_owned());
    }
    Ok(())
}

fn removed_product(order: &Order, catalogue: &Catalogue) -> Option<Objection> {
    let note = format!(
        "Its order holds product {}, which has left the configuration. Put it back and restart before you accept, \
         or the order gets none of its keys or files.",
        quoted(catalogue.first_unknown(order)?)
    );
    Some((Review::ProductRemoved, note))
}

fn ended_with_money(payment: &Payment) -> Objection {
    let facts = &payment.facts;
    let (asked, received) = (facts.money(facts.asked()), facts.money(facts.received()));
    let gap = facts.money((received.amount - asked.amount).abs());
    let amounts = format!("Expected {asked}, received {received}");
    if received.amount < asked.amount {
        return (Review::PaidPartial, format!("{amounts}: {gap} short, and the invoice has ended."));
    }
    let over = if gap.amount.is_zero() { String::new() } else { format!(", {gap} over") };
    (Review::PaidLate, format!("{amounts}: late{over}. Accept it once BTCPay shows it confirmed."))
}

fn why_unmatched(payment: &Payment, catalogue: &Catalogue) -> String {
    let facts = &payment.facts;
    let received = facts.money(facts.received());
    let order = match &facts.claim {
        Some(claim) => format!("order {} is not registered", quoted(&claim.order_id)),
        None if facts.lines.is_empty() && facts.link.is_none() => {
            return format!("Received {received}, but it names no order or product.");
        }
        None => "it names no order".to_owned(),
    };
    let goods = catalogue.order_for(payment, 0).err().unwrap_or_else(|| "its product was added later".to_owned());
    format!("Received {received}, but {order} and {goods}.")
}

fn check_price(payment: &Payment, order: &Order, policy: SourcePolicy) -> Result<(), Objection> {
    let (facts, price) = (&payment.facts, &order.price);
    let total = facts.worth.clone().unwrap_or_else(|| facts.money(facts.received()));
    // A partial capture takes less than the checkout's sums say.
    let subtotal = facts.subtotal.clone().filter(|_| facts.received() >= facts.asked());
    let offered = match subtotal {
        Some(subtotal) if !order.registered => subtotal,
        Some(subtotal) if policy.allow_discounts => subtotal.max(total),
        _ => total,
    };
    let amounts = || format!("Expected {price}, received {offered}");
    let Some(amount) = offered.amount_in(&price.currency) else {
        return Err((Review::CurrencyMismatch, format!("{}.", amounts())));
    };
    if amount < price.amount {
        let short = Money::new(price.amount - amount, &price.currency);
        return Err((Review::AmountShort, format!("{}: {short} short.", amounts())));
    }
    if !order.registered && facts.lines.is_empty() && amount > price.amount {
        let note = format!("{}: it may be for several. With an api_key the source reads quantities.", amounts());
        return Err((Review::QuantityUnknown, note));
    }
    Ok(())
}

pub fn excess(payment: &Payment, order: &Order) -> Option<String> {
    let received = payment.facts.money(payment.facts.received()).amount_in(&order.price.currency)?;
    let over = Money::new(received - order.price.amount, &order.price.currency);
    (over.amount > Decimal::ZERO).then(|| format!("Received {over} more than the price."))
}
