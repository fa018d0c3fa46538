//! Around `domain::payment::decide`: load the payment's order, decide, and store all that follows.

use std::collections::{BTreeMap, btree_map};

use super::{books, matching, watch};
use crate::{
    app::{
        goods::{downloads, entitlements, stock, withholding},
        history::{self, Cause},
        intents::{
            change, follow_order,
            queue::{self, About},
            untold,
        },
        notices, presence, restore,
        sources::clock,
        subscriptions::{follow, period_prices},
    },
    context::{Error, LiveSource, Result, Tx},
    domain::{
        intent::{Occurrence, State, Wait, transition::Change},
        notice::NoticeKind,
        order::{Order, OrderState},
        payment::{
            Payment, PaymentState,
            decide::{Decision, PaymentDecision, decide},
            facts::Observation,
            payer_of,
            review::Rules,
        },
        trigger::Trigger,
    },
    store,
};

/// Takes in what a source has told us of one payment, and returns the payment as it then stands.
pub fn observe(
    tx: &Tx,
    source: &LiveSource,
    id: &str,
    observations: Vec<Observation>,
    cause: Cause,
) -> Result<Payment> {
    presence::check(tx)?;
    presence::check_by_provider(tx, source)?;
    let stored = store::payments::by_id(tx.db, source.provider_name(), id)?;
    let mut payment = stored
        .clone()
        .unwrap_or_else(|| Payment::new(id, source.provider_name(), source.id, tx.now));
    if tx.shop.source_by_id(payment.source).is_none() {
        // Its own source has left the configuration, and this one evidently has the same account.
        payment.source = source.id;
    }
    let changed_at = observations
        .iter()
        .filter_map(|observation| observation.occurred)
        .max();
    for observation in observations {
        watch::second_order(tx, &payment, &observation.facts)?;
        payment.observe(observation);
    }
    if stored.as_ref() == Some(&payment) {
        return Ok(payment);
    }
    clock::check_start(tx, source)?;
    if payment.facts.checkout_id.is_some() {
        store::sources::note_checkout(tx.db, payment.source)?;
    }
    // What the owner has only just asked for is news to every copy.
    let may_be_old = changed_at.is_some() || matches!(cause, Cause::News(_));
    let is_in_doubt = may_be_old && restore::doubt::on_news(tx, source, &mut payment, changed_at)?;
    decide_and_store(tx, payment, stored, is_in_doubt, cause)
}

/// Decides afresh about `payment`, which is a changed copy of what is `stored`, and about its order.
pub fn redecide(tx: &Tx, payment: Payment, stored: Payment, cause: Cause) -> Result<Payment> {
    decide_and_store(tx, payment, Some(stored), false, cause)
}

fn decide_and_store(
    tx: &Tx,
    mut payment: Payment,
    stored: Option<Payment>,
    is_news_in_doubt: bool,
    cause: Cause,
) -> Result<Payment> {
    let order = matching::assign(tx, &mut payment)?;
    let mut order_left = None;
    if let Some(stored) = stored
        .as_ref()
        .filter(|stored| stored.order_seq != payment.order_seq)
    {
        order_left = stored.order_seq;
        follow_order::on_payment_moved(tx, &payment, order_left)?;
    }
    let mut others = match &order {
        Some(order) => store::payments::that_count(tx.db, order.seq)?,
        None => Vec::new(),
    };
    others.retain(|other| other.seq != payment.seq);
    let has_several_subscriptions = others
        .iter()
        .any(|other| other.facts.subscription != payment.facts.subscription);
    let all_stored: Vec<Payment> = others.iter().cloned().chain(stored).collect();
    others.push(payment);
    let decided = decide_order(tx, order, others, &all_stored, is_news_in_doubt, cause)?.pop();

    if let Some(seq) = order_left {
        let remaining = store::payments::that_count(tx.db, seq)?;
        decide_order(
            tx,
            store::orders::get(tx.db, seq)?,
            remaining.clone(),
            &remaining,
            false,
            cause,
        )?;
    }
    let decided =
        decided.ok_or_else(|| Error::Conflict("the decision lost its payment".to_owned()))?;
    if has_several_subscriptions {
        follow::follow_payer(tx, decided.order_seq)?;
    }
    follow::after_decision(tx, &decided)?;
    Ok(decided)
}

/// `stored` holds the rows of `payments`, in the same order. Only the last payment can be new, and have none.
fn decide_order(
    tx: &Tx,
    order: Option<Order>,
    mut payments: Vec<Payment>,
    stored: &[Payment],
    is_news_in_doubt: bool,
    cause: Cause,
) -> Result<Vec<Payment>> {
    for payment in payments
        .iter_mut()
        .filter(|payment| payment.review.is_some() || payment.assessment.ignored)
    {
        restore::doubt::on_review(tx, payment)?;
    }
    let config = &tx.shop.config;
    let mut policies = BTreeMap::new();
    for payment in &payments {
        if let btree_map::Entry::Vacant(place) = policies.entry(payment.source) {
            place.insert(tx.policy(payment.source)?);
        }
    }
    let is_after_restore = payments
        .iter()
        .any(|payment| payment.assessment.doubt.is_open());
    let rules = Rules {
        catalogue: &config.catalogue,
        sources: &policies,
        review_delay: config.review_delay,
        may_have_lost_orders: is_after_restore && store::orders::is_any_registered(tx.db)?,
        is_sold_out: order
            .as_ref()
            .map(|order| stock::is_sold_out(tx, order))
            .transpose()?
            == Some(true),
        costs_one_period: match &order {
            Some(order) => period_prices::costs_one_period(tx, order)?,
            None => false,
        },
        now: tx.now,
    };
    let before = order
        .as_ref()
        .map(|order| (order.state, order.paid_by.clone()));
    let Decision {
        order,
        occurrence,
        payments: decisions,
    } = decide(order, payments, is_news_in_doubt, &rules);

    let mut payments = Vec::new();
    for (position, decision) in decisions.into_iter().enumerate() {
        payments.push(store_payment(
            tx,
            decision,
            stored.get(position),
            order.as_ref(),
            cause,
        )?);
    }
    if let (Some(order), Some((state, paid_by))) = (&order, before)
        && (order.state != state || order.paid_by != paid_by)
    {
        store::orders::update(tx.db, order, state)?;
        if let Some(occurrence) = occurrence {
            let payer = payer_of(order, &payments);
            change_access(tx, order, &occurrence, About::order(order, payer))?;
            let is_new_purchase = |payer: &Payment| {
                payer.facts.subscription.is_none()
                    && (order.paid_by != paid_by || payer.assessment.is_reopened)
            };
            if occurrence.trigger == Trigger::OrderRestored && payer.is_some_and(is_new_purchase) {
                let start = entitlements::start_of_access(tx, payer.map(|payer| payer.source));
                entitlements::start_terms_at(tx, order.seq, start)?;
                downloads::start_afresh(tx, order)?;
                untold::report_not_sent_again(tx, order)?;
            }
        }
    }
    if let Some(order) = &order {
        stock::follow_doubt(tx, order, &payments)?;
        // A first payment that is being refunded is held, and pays no order.
        if !stored.is_empty() {
            withholding::follow_refunds(tx, Some(order.seq))?;
        }
    }
    Ok(payments)
}

fn store_payment(
    tx: &Tx,
    decision: PaymentDecision,
    stored: Option<&Payment>,
    order: Option<&Order>,
    cause: Cause,
) -> Result<Payment> {
    let PaymentDecision {
        mut payment,
        occurrences,
    } = decision;
    if stored == Some(&payment) {
        return Ok(payment);
    }
    payment.updated_at = tx.now;
    let entries = books::entries_due(tx, &mut payment)?;
    store::payments::save(tx.db, &mut payment, stored)?;
    books::append(tx, &payment, order.map(|order| order.id.as_str()), &entries)?;
    history::record_decision(tx, &payment, order, cause)?;
    for occurrence in &occurrences {
        queue::enqueue(tx, occurrence, About::payment(&payment, order))?;
    }
    if let Some(order) = order.filter(|order| {
        order.has_checkout && matches!(payment.state, PaymentState::Failed | PaymentState::Reversed)
    }) {
        store::checkouts::check_at(tx.db, order.seq, tx.now)?;
    }
    watch::disputes(tx, &payment, stored)?;
    watch::overpayment(tx, &payment, stored)?;
    watch::failed_refunds(tx, &payment, stored)?;
    watch::refunds_to_claim(tx, &payment, stored)?;
    watch::excess_refunds(tx, &payment)?;
    watch::reversal_of_a_part(tx, &payment)?;
    watch::own_refunds(tx, &payment, stored)?;
    if let Some(order) = order {
        watch::unordered_goods(tx, &payment, order)?;
        watch::unread_quantity(tx, &payment, order)?;
    }
    if let Some(stored) = stored {
        wake_for_buyer_details(tx, &payment, stored)?;
        watch::lost_money(tx, &payment, stored)?;
        if let Some(order) = order {
            watch::missed_revocation(tx, &payment, order, stored)?;
        }
        if stored.state == PaymentState::Processing && payment.state != stored.state {
            notices::close(tx, NoticeKind::PaymentUnwatched, &payment.seq.to_string())?;
        }
    }
    Ok(payment)
}

fn wake_for_buyer_details(tx: &Tx, payment: &Payment, stored: &Payment) -> Result<()> {
    let has_new_checkout =
        stored.facts.checkout_id.is_none() && payment.facts.checkout_id.is_some();
    if !has_new_checkout && stored.email() == payment.email() {
        return Ok(());
    }
    let intents = match payment.order_seq {
        Some(order_seq) => store::intents::of_order(tx.db, order_seq)?,
        None => store::intents::of_payment(tx.db, payment.seq)?,
    };
    for intent in &intents {
        let awaits_checkout = intent.attempts == 0
            && !intent.is_alert()
            && intent.state.next_attempt_at() > Some(tx.now);
        if intent.state == State::Waiting(Wait::Address) || (has_new_checkout && awaits_checkout) {
            change::apply(tx, intent, Change::Wake)?;
        }
    }
    Ok(())
}

/// The order has been paid, revoked or restored.
fn change_access(tx: &Tx, order: &Order, occurrence: &Occurrence, about: About) -> Result<()> {
    match occurrence.trigger {
        Trigger::OrderRevoked => {
            entitlements::revoke(tx, order)?;
            follow_order::on_access_lost(tx, order)?;
        }
        Trigger::OrderRestored => {
            entitlements::reinstate(tx, order)?;
            follow_order::follow_money(tx, order)?;
        }
        _ => return fulfil(tx, order, occurrence, about),
    }
    queue::enqueue(tx, occurrence, about)?;
    Ok(())
}

/// For an order that a lost database delivered, and whose money has gone back since.
pub fn record_as_paid(tx: &Tx, mut order: Order, payment: &Payment) -> Result<()> {
    let before = order.state;
    order.state = OrderState::Paid;
    order.paid_at = Some(tx.now);
    order.paid_by = Some(payment.id.clone());
    store::orders::update(tx.db, &order, before)?;
    let paid = Occurrence::new(Trigger::OrderPaid, &order.id);
    fulfil(tx, &order, &paid, About::order(&order, Some(payment)))
}

pub fn fulfil(tx: &Tx, order: &Order, paid: &Occurrence, about: About) -> Result<()> {
    if order.has_checkout || order.cancelled_at.is_some() {
        end_reservation(tx, order)?;
    }
    entitlements::grant(tx, order, entitlements::start_of_access(tx, about.source))?;
    queue::enqueue(tx, paid, about)
}

/// If the order was paid another way, its checkout is still open, and is closed at its next check.
fn end_reservation(tx: &Tx, order: &Order) -> Result<()> {
    follow_order::cancel_outdated(tx, order)?;
    if order.basis.is_none() {
        return Ok(store::checkouts::remove(tx.db, order.seq)?);
    }
    store::checkouts::release(tx.db, order.seq)?;
    Ok(store::checkouts::check_at(tx.db, order.seq, tx.now)?)
}
