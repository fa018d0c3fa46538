//! Finding a record by the id that a user gave, or by the record that points at it.

use super::{Error, Result, Tx};
use crate::{
    config::Effect,
    domain::{
        buyer,
        event::Event,
        intent::{CancelReason, Intent, State, ordering},
        licence::LicenceKey,
        order::Order,
        payment::{Payment, payer_of},
        subscription::has_lost_every_period,
        trigger::Trigger,
    },
    store,
};

/// By its own id or its subscription's.
pub fn order(tx: &Tx, id: &str) -> Result<Order> {
    if let Some(order) = store::orders::by_id(tx.db, id)? {
        return Ok(order);
    }
    order_at(tx, store::subscriptions::order_seq_of(tx.db, id)?)?
        .ok_or_else(|| Error::no_such("order", id))
}

/// None for a key that is unknown, or still in its pool.
pub fn sold_key(tx: &Tx, typed: &str) -> Result<Option<LicenceKey>> {
    Ok(store::keys::as_typed(tx.db, typed)?.filter(LicenceKey::is_sold))
}

/// The order whose link holds this token.
pub fn order_by_token(tx: &Tx, token: &str) -> Result<Order> {
    let missing = || Error::NotFound("there is no such order".to_owned());
    let id = tx
        .shop
        .installation
        .order_of_token(token)
        .ok_or_else(missing)?;
    store::orders::by_id(tx.db, &id)?.ok_or_else(missing)
}

pub fn order_at(tx: &Tx, seq: Option<i64>) -> Result<Option<Order>> {
    let Some(seq) = seq else { return Ok(None) };
    Ok(store::orders::get(tx.db, seq)?)
}

/// By its own id or its checkout's. `provider:id` settles an id that two providers have.
pub fn payment(tx: &Tx, id: &str) -> Result<Payment> {
    let (provider, bare_id) = match id.split_once(':') {
        Some((provider, bare_id)) => (Some(provider), bare_id),
        None => (None, id),
    };
    let mut found = store::payments::known_as(tx.db, bare_id)?;
    found.retain(|payment| provider.is_none_or(|provider| payment.provider == provider));
    let first = found.first().ok_or_else(|| Error::no_such("payment", id))?;
    if let Some(other) = found.iter().find(|other| other.provider != first.provider) {
        let choices = format!("{}:{id} or {}:{id}", first.provider, other.provider);
        return Err(Error::Conflict(format!(
            "two providers have a payment {id}; write {choices}"
        )));
    }
    Ok(found.swap_remove(0))
}

pub fn payment_at(tx: &Tx, seq: Option<i64>) -> Result<Option<Payment>> {
    let Some(seq) = seq else { return Ok(None) };
    Ok(store::payments::get(tx.db, seq)?)
}

pub fn payer(tx: &Tx, order: &Order) -> Result<Option<Payment>> {
    Ok(payer_of(order, &store::payments::that_count(tx.db, order.seq)?).cloned())
}

/// Where an email to the order's buyer goes, if there is a usable address. `chosen` is one that the owner gave.
pub fn recipient(tx: &Tx, order: &Order, chosen: Option<&str>) -> Result<Option<String>> {
    let payments = store::payments::that_count(tx.db, order.seq)?;
    let contact = buyer::contact(order, &payments);
    Ok(buyer::recipient(chosen, Some(order), contact))
}

/// By its row number or the provider's id.
pub fn event(tx: &Tx, id: &str) -> Result<Event> {
    let event = match id.parse() {
        Ok(seq) => store::events::get(tx.db, seq)?,
        Err(_) => store::events::by_provider_id(tx.db, id)?,
    };
    event.ok_or_else(|| Error::no_such("event", id))
}

pub fn intent(tx: &Tx, id: &str) -> Result<Intent> {
    let missing = || Error::no_such("intent", id);
    store::intents::get(tx.db, id.parse().map_err(|_| missing())?)?.ok_or_else(missing)
}

/// Why the intent must not go out, if its order's access has changed since it was made.
pub fn why_outdated(tx: &Tx, intent: &Intent) -> Result<Option<CancelReason>> {
    let Some(order) = order_at(tx, intent.order_seq)? else {
        return Ok(None);
    };
    let payment = payment_at(tx, intent.payment_seq)?;
    why_outdated_for(tx, intent, &order, payment.as_ref())
}

/// As `why_outdated`, with the intent's order and payment at hand.
pub fn why_outdated_for(
    tx: &Tx,
    intent: &Intent,
    order: &Order,
    payment: Option<&Payment>,
) -> Result<Option<CancelReason>> {
    let has_ended = match tx.shop.config.effects.get(&intent.lane) {
        Some(effect) => order.is_end_announced && !outlasts_end(tx, effect, order)?,
        None => order.is_end_announced,
    };
    let reason = ordering::outdated(intent, order, payment, has_ended);
    if reason.is_none() && order.term.is_some() && has_lost_its_period(tx, intent, order)? {
        return Ok(Some(CancelReason::PaymentTakenBack));
    }
    Ok(reason)
}

/// For a subscription's order that is still paid, although what the intent delivers may not be.
fn has_lost_its_period(tx: &Tx, intent: &Intent, order: &Order) -> Result<bool> {
    if !intent.trigger().is_some_and(Trigger::grants_access) {
        return Ok(false);
    }
    let Some(subscription) = store::subscriptions::of_order(tx.db, order.seq)? else {
        return Ok(false);
    };
    let payments =
        store::payments::of_subscription(tx.db, &subscription.provider, &subscription.id)?;
    Ok(has_lost_every_period(&payments)
        || (subscription.has_lost_first_period(&payments)
            && is_for_first_period_alone(tx, intent)?))
}

/// Whether it tells of the sale, and later periods go out without it.
fn is_for_first_period_alone(tx: &Tx, intent: &Intent) -> Result<bool> {
    let effect = tx.shop.config.effects.get(&intent.lane);
    let Some(effect) = effect.filter(|effect| effect.on.contains(&Trigger::OrderRenewed)) else {
        return Ok(false);
    };
    let siblings = store::intents::of_order(tx.db, intent.order_seq.unwrap_or_default())?;
    let has_renewal_that_is = |state: State| {
        siblings.iter().any(|other| {
            other.lane == intent.lane
                && other.trigger() == Some(Trigger::OrderRenewed)
                && other.state == state
        })
    };
    let is_overtaken = has_renewal_that_is(State::Done)
        && !has_renewal_that_is(State::Cancelled(CancelReason::CoveredByFirst));
    Ok(intent.trigger() == Some(Trigger::OrderPaid) && (effect.is_manual() || is_overtaken))
}

/// An order's end does not concern an effect for a product in it that was bought for good.
pub fn outlasts_end(tx: &Tx, effect: &Effect, order: &Order) -> Result<bool> {
    Ok(store::entitlements::of_order(tx.db, order.seq)?
        .iter()
        .any(|owned| owned.term.is_none() && effect.products.contains(&owned.product)))
}

/// What an intent is about.
#[derive(Default)]
pub struct Subjects {
    pub order: Option<Order>,
    /// The order's.
    pub payments: Vec<Payment>,
    /// The intent's own payment or, failing that, the one that paid the order.
    pub payment: Option<Payment>,
}

impl Subjects {
    /// Where the intent's email to the buyer goes, if there is a usable address.
    pub fn recipient(&self, intent: &Intent) -> Option<String> {
        let order = self.order.as_ref();
        let contact = order.and_then(|order| buyer::contact(order, &self.payments));
        // A payment that is not the order's own has a payer of its own.
        let has_its_own_payer = |payment: &&Payment| {
            payment.email().is_some() && order.is_none_or(|order| !payment.is_own_of(order))
        };
        let payment = self.payment.as_ref().filter(has_its_own_payer).or(contact);
        buyer::recipient(intent.chosen_address(), order, payment)
    }
}

pub fn subjects_of(tx: &Tx, intent: &Intent) -> Result<Subjects> {
    let mut subjects = Subjects {
        payment: payment_at(tx, intent.payment_seq)?,
        ..Subjects::default()
    };
    if let Some(order) = order_at(tx, intent.order_seq)? {
        subjects.payments = store::payments::that_count(tx.db, order.seq)?;
        if subjects.payment.is_none() {
            subjects.payment = payer_of(&order, &subjects.payments).cloned();
        }
        subjects.order = Some(order);
    }
    Ok(subjects)
}
