//! Around `domain::payment::decide`: load the payment's order, decide, and store all that follows.

use super::matching;
use crate::{
    app::{
        goods::entitlements,
        history::{self, Cause},
        intents::{
            change, follow_order,
            queue::{self, About},
        },
        notices,
    },
    context::{Error, LiveSource, Result, Tx},
    domain::{
        intent::{Occurrence, Wait},
        notice::{Notice, NoticeKind},
        order::Order,
        payment::{
            Payment,
            decide::{Decision, PaymentDecision, decide},
            facts::Observation,
            payer_of,
            review::Rules,
        },
        text::quoted,
        time::Millis,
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
        payment.observe(observation);
    }
    if stored.as_ref() == Some(&payment) {
        return Ok(payment);
    }
    decide_and_store(tx, payment, stored, changed_at, cause)
}

/// Decides afresh about `payment`, which is a changed copy of what is `stored`, and about its order.
pub fn redecide(tx: &Tx, payment: Payment, stored: Payment, cause: Cause) -> Result<Payment> {
    decide_and_store(tx, payment, Some(stored), None, cause)
}

fn decide_and_store(
    tx: &Tx,
    mut payment: Payment,
    stored: Option<Payment>,
    changed_at: Option<Millis>,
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
    let all_stored: Vec<Payment> = others.iter().cloned().chain(stored).collect();
    others.push(payment);
    let decided = decide_order(tx, order, others, &all_stored, changed_at, cause)?.pop();

    if let Some(seq) = order_left {
        let remaining = store::payments::that_count(tx.db, seq)?;
        decide_order(
            tx,
            store::orders::get(tx.db, seq)?,
            remaining.clone(),
            &remaining,
            None,
            cause,
        )?;
    }
    decided.ok_or_else(|| Error::Conflict("the decision lost its payment".to_owned()))
}

/// `stored` holds the rows of `payments`, in the same order. Only the last payment can be new, and have none.
fn decide_order(
    tx: &Tx,
    order: Option<Order>,
    payments: Vec<Payment>,
    stored: &[Payment],
    changed_at: Option<Millis>,
    cause: Cause,
) -> Result<Vec<Payment>> {
    let config = &tx.shop.config;
    let rules = Rules {
        catalogue: &config.catalogue,
        sources: &tx.shop.policies,
        review_delay: config.review_delay,
        restore: store::installation::restore(tx.db)?,
    };
    let before = order
        .as_ref()
        .map(|order| (order.state, order.paid_by.clone()));
    let Decision {
        order,
        occurrence,
        payments: decisions,
    } = decide(order, payments, changed_at, &rules, tx.now);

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
            change_access(
                tx,
                order,
                &occurrence,
                About::order(order, payer_of(order, &payments)),
            )?;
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
        entries,
        occurrences,
    } = decision;
    if stored == Some(&payment) {
        return Ok(payment);
    }
    payment.updated_at = tx.now;
    store::payments::save(tx.db, &mut payment, stored)?;
    for entry in &entries {
        let order_id = order.map(|order| order.id.as_str());
        store::ledger::append(
            tx.db,
            &payment,
            &tx.source_name(payment.source)?,
            order_id,
            entry,
        )?;
    }
    history::record_decision(tx, &payment, order, cause)?;
    for occurrence in &occurrences {
        queue::enqueue(tx, occurrence, About::payment(&payment, order))?;
    }
    if stored.is_some_and(|stored| stored.email() != payment.email()) {
        let intents = match order {
            Some(order) => store::intents::of_order(tx.db, order.seq)?,
            None => store::intents::of_payment(tx.db, payment.seq)?,
        };
        change::wake_waiting(tx, &intents, Wait::Address)?;
    }
    Ok(payment)
}

/// The order has been paid, revoked or restored.
fn change_access(tx: &Tx, order: &Order, occurrence: &Occurrence, about: About) -> Result<()> {
    match occurrence.trigger {
        Trigger::OrderRevoked => {
            entitlements::revoke(tx, order)?;
            follow_order::on_revoked(tx, order)?;
        }
        Trigger::OrderRestored => {
            entitlements::reinstate(tx, order)?;
            follow_order::on_reinstated(tx, order, about)?;
        }
        _ => return fulfil(tx, order, occurrence, about),
    }
    queue::enqueue(tx, occurrence, about)?;
    Ok(())
}

fn fulfil(tx: &Tx, order: &Order, paid: &Occurrence, about: About) -> Result<()> {
    let has_goods = entitlements::grant(tx, order)?;
    let listeners = queue::enqueue(tx, paid, about)?;
    if has_goods || listeners > 0 {
        return Ok(());
    }
    let id = quoted(&order.id);
    let message = format!(
        "Order {id} is paid, but it has no key or file, and no order.paid effect covers it."
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::NothingToDeliver, &order.id, message).about_order(order.seq),
    )
}
