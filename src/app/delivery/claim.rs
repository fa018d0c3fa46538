//! Turning a due intent into a job, unless it must wait or cannot run.

use super::job::{Job, Work, retry_policy};
use crate::{
    app::intents::change,
    context::{
        Error, Result, Tx,
        find::{self, Subjects},
    },
    domain::{
        buyer,
        failure::{Failure, FailureKind},
        intent::{Details, Intent, IntentKind, Wait, ordering, transition::Change},
        money::Money,
        refund,
        trigger::Trigger,
    },
    effects::Call,
    store,
    views::payload::{self, Payload},
};

enum Readiness {
    Ready(Work),
    MustWait(Wait),
    Impossible(Failure),
}

pub fn claim(tx: &Tx, intent: &Intent) -> Result<Option<Job>> {
    let readiness = match &intent.kind {
        _ if must_wait_its_turn(tx, intent)? => Readiness::MustWait(Wait::EarlierIntent),
        IntentKind::Effect(trigger, details) => prepare_effect(tx, intent, *trigger, details)?,
        IntentKind::Refund(amount) => prepare_refund(tx, intent, amount)?,
    };
    match readiness {
        Readiness::Ready(work) => {
            let intent = change::apply(tx, intent, Change::Start)?;
            return Ok(Some(Job {
                key: tx.shop.idempotency_key(&intent),
                intent,
                work,
            }));
        }
        Readiness::MustWait(wait) => change::apply(tx, intent, Change::Wait(wait))?,
        Readiness::Impossible(failure) => change::apply(
            tx,
            intent,
            Change::Fail(&failure, retry_policy(tx.shop, intent)),
        )?,
    };
    Ok(None)
}

fn must_wait_its_turn(tx: &Tx, intent: &Intent) -> Result<bool> {
    Ok(ordering::is_sequenced(intent)
        && ordering::blocker(intent, &store::intents::siblings(tx.db, intent)?).is_some())
}

fn prepare_effect(
    tx: &Tx,
    intent: &Intent,
    trigger: Trigger,
    details: &Details,
) -> Result<Readiness> {
    let mut subjects = find::subjects_of(tx, intent)?;
    let mut to = None;
    if tx
        .shop
        .config
        .effects
        .get(&intent.lane)
        .is_some_and(|effect| effect.writes_to_buyer())
    {
        subjects.order = buyer::visible_order(subjects.order, subjects.payment.as_ref());
        to = buyer::recipient(
            intent.chosen_address(),
            subjects.order.as_ref(),
            subjects.payment.as_ref(),
        );
        if to.is_none() {
            return Ok(Readiness::MustWait(Wait::Address));
        }
    }
    if intent.attempts > 0
        && let Some(payload) = store::intents::frozen_payload(tx.db, intent.seq)?
    {
        return Ok(Readiness::Ready(Work::Effect { payload, to }));
    }
    let payload = payload::build(tx, trigger, details, &subjects, intent.created_at)?;
    let json = payload.to_json();
    let call = Call {
        key: "",
        payload: &json,
        to: to.as_deref(),
        now: tx.now,
    };
    if trigger.grants_access() && would_lack_keys(tx, intent, &subjects, payload, call)? {
        return Ok(Readiness::MustWait(Wait::Keys));
    }
    store::intents::freeze_payload(tx.db, intent.seq, &json)?;
    Ok(Readiness::Ready(Work::Effect { payload: json, to }))
}

/// Whether the order is owed keys, and the message would come out differently with them.
fn would_lack_keys(
    tx: &Tx,
    intent: &Intent,
    subjects: &Subjects,
    payload: Payload,
    call: Call,
) -> Result<bool> {
    let (Some(order), Some(effect)) = (&subjects.order, tx.shop.effects.get(&intent.lane)) else {
        return Ok(false);
    };
    if order.items.is_empty() {
        return Ok(false);
    }
    let entitlements = store::entitlements::of_order(tx.db, order.seq)?;
    if entitlements
        .iter()
        .all(|entitlement| entitlement.keys_owed == 0)
    {
        return Ok(false);
    }
    let with_keys = payload.with_placeholder_keys(&entitlements).to_json();
    Ok(!effect.sends_the_same(
        &call,
        &Call {
            payload: &with_keys,
            ..call
        },
    ))
}

fn prepare_refund(tx: &Tx, intent: &Intent, amount: &Money) -> Result<Readiness> {
    let payment = find::payment_at(tx, intent.payment_seq)?;
    let payment =
        payment.ok_or_else(|| Error::no_such("payment of intent", &intent.seq.to_string()))?;
    let mut others = store::intents::of_payment(tx.db, payment.seq)?;
    others.retain(|other| other.seq != intent.seq);
    // A refund may have been made at the provider since this one was asked for.
    let remaining = refund::refundable(&payment, &others, &tx.shop.installation);
    if amount.amount > remaining && !refund::was_made(&payment, intent, &tx.shop.installation) {
        let message = format!("only {} is left to refund", payment.facts.money(remaining));
        return Ok(Readiness::Impossible(Failure::new(
            FailureKind::Refused,
            message,
        )));
    }
    Ok(Readiness::Ready(Work::Refund {
        source: payment.source,
        payment_id: payment.id,
        amount: amount.clone(),
    }))
}
