//! Turning a due intent into a job, unless it must wait or cannot run.

use super::{
    digest::{self, Gathered},
    job::{Job, Work, retry_policy},
};
use crate::{
    app::{
        goods::{downloads, withholding},
        intents::{change, follow_order, untold},
    },
    context::{
        Result, Tx,
        find::{self, Subjects},
    },
    domain::{
        buyer,
        failure::{Failure, FailureKind},
        intent::{CancelReason, Details, Intent, IntentKind, Wait, ordering, transition::Change},
        time::Millis,
        trigger::Trigger,
    },
    effects::Call,
    store,
    views::payload::{self, Payload},
};

pub(super) enum Readiness {
    Ready(Work),
    NotBefore(Millis),
    Needless(CancelReason),
    MustWait(Wait),
    Impossible(Failure),
}

pub fn claim(tx: &Tx, intent: &Intent) -> Result<Option<Job>> {
    // A summary may have taken it in since it was read.
    if intent.is_alert() && store::intents::get(tx.db, intent.seq)?.as_ref() != Some(intent) {
        return Ok(None);
    }
    let readiness = match &intent.kind {
        _ if must_wait_its_turn(tx, intent)? => Readiness::MustWait(Wait::EarlierIntent),
        IntentKind::Effect(trigger, details) => prepare_effect(tx, intent, *trigger, details)?,
        IntentKind::Refund { amount, in_doubt } => {
            super::refund::prepare(tx, intent, amount, in_doubt)?
        }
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
        Readiness::NotBefore(at) => change::apply(tx, intent, Change::Postpone(at))?,
        Readiness::Needless(reason) => change::apply(tx, intent, Change::Cancel(reason))?,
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
    if withholding::must_wait(tx, intent)? {
        return Ok(Readiness::MustWait(Wait::Refund));
    }
    if tx.shop.config.is_manual(&intent.lane) {
        return Ok(Readiness::MustWait(Wait::Owner));
    }
    let mut subjects = find::subjects_of(tx, intent)?;
    if let Some(order) = &subjects.order {
        follow_order::repeat_end_after(tx, intent, order)?;
        if trigger == Trigger::OrderPaid {
            downloads::make_up_for_delay(tx, order, order.paid_at.unwrap_or(tx.now))?;
        }
        // Its buyer may have bought again since the call was first due.
        if let Some(effect) = tx.shop.config.effects.get(&intent.lane)
            && trigger.ends_access()
        {
            untold::report_other_order(tx, order, &intent.subject, &[effect])?;
        }
    }
    let mut to = None;
    if tx.shop.config.writes_to_buyer(&intent.lane) {
        if trigger.grants_access()
            && let Some(failure) = check_products_are_loaded(tx, &subjects)?
        {
            return Ok(Readiness::Impossible(failure));
        }
        subjects.order = buyer::visible_order(subjects.order, subjects.payment.as_ref());
        to = subjects.recipient(intent);
        if to.is_none() {
            let is_collected = trigger == Trigger::OrderPaid
                && subjects
                    .order
                    .as_ref()
                    .is_some_and(|order| order.is_collected);
            return Ok(if is_collected {
                Readiness::Needless(CancelReason::Collected)
            } else {
                Readiness::MustWait(Wait::Address)
            });
        }
    }
    if intent.attempts > 0
        && let Some(payload) = store::intents::frozen_payload(tx.db, intent.seq)?
    {
        let of_order = match intent.order_seq {
            Some(seq) => store::intents::of_order(tx.db, seq)?,
            None => Vec::new(),
        };
        if !ordering::is_overtaken(intent, &of_order) {
            return Ok(Readiness::Ready(Work::Effect { payload, to }));
        }
        // It goes out after newer word, so it must tell how its order stands now.
        store::intents::drop_payload(tx.db, intent.seq)?;
    }
    let others = match digest::gather(tx, intent, trigger)? {
        Gathered::Others(others) => others,
        Gathered::NotBefore(at) => return Ok(Readiness::NotBefore(at)),
    };
    let payload =
        payload::build(tx, trigger, details, &subjects, intent.created_at)?.speaking_for(others);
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

/// A command reads the configuration afresh, and so can sell a product whose files the server does not know.
fn check_products_are_loaded(tx: &Tx, subjects: &Subjects) -> Result<Option<Failure>> {
    let catalogue = &tx.shop.config.catalogue;
    for item in subjects.order.iter().flat_map(|order| &order.items) {
        if catalogue.for_sale_or_discontinued(&item.product).is_none()
            && store::products::all(tx.db)?
                .iter()
                .any(|recorded| recorded.id == item.product)
        {
            let cause = format!(
                "The server has not loaded product {} yet. Reload the configuration, and then retry.",
                item.product
            );
            return Ok(Some(Failure::new(FailureKind::Configuration, cause)));
        }
    }
    Ok(None)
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
