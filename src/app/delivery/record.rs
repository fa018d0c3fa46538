//! Storing how attempts ended.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use super::job::{Finished, Work, retry_policy};
use crate::views::words;
use crate::{
    app::{
        goods::terms,
        history::Cause,
        intents::change,
        notices,
        payments::{apply, watch},
    },
    context::{Result, Tx, find},
    domain::{
        failure::{Failure, FailureKind},
        intent::{Intent, IntentStatus, State, Wait, lane::Streak, transition::Change},
        notice::{Notice, NoticeKind},
        time::MINUTE,
        trigger::Trigger,
    },
    store,
};

/// A lane as its latest attempts leave it.
struct LaneState {
    streak: Streak,
    /// None if those attempts say nothing of that.
    is_retrying: Option<bool>,
}

pub fn record_all(tx: &Tx, finished: &[Arc<Finished>]) -> Result<()> {
    let mut lanes = BTreeMap::new();
    for finished in finished {
        let intent = record(tx, finished)?;
        let name = &finished.job.intent.lane;
        let lane = match lanes.entry(name) {
            Entry::Occupied(place) => place.into_mut(),
            Entry::Vacant(place) => place.insert(LaneState {
                streak: store::lanes::streak(tx.db, name)?,
                is_retrying: None,
            }),
        };
        match &finished.outcome {
            Some(Ok(_)) => {
                *lane = LaneState {
                    streak: Streak::default(),
                    is_retrying: Some(false),
                }
            }
            Some(Err(_)) => {
                let is_retried = intent.state.next_attempt_at().is_some();
                lane.streak = lane.streak.after_failure(!is_retried, tx.now);
                if is_retried || lane.streak.probe_at.is_some() {
                    lane.is_retrying = Some(true);
                }
            }
            None => {}
        }
    }
    for (name, lane) in lanes {
        store::lanes::set_streak(tx.db, name, lane.streak)?;
        match lane.is_retrying {
            Some(true) => report_retrying(tx, name, lane.streak)?,
            // One buyer's success says nothing of another whose call is still failing.
            Some(false) if !store::intents::has_any_retry_planned(tx.db, name, tx.now)? => {
                notices::close(tx, NoticeKind::EffectRetrying, name)?
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn report_retrying(tx: &Tx, lane: &str, streak: Streak) -> Result<()> {
    if !store::intents::has_any_under_way(tx.db, lane)? {
        return Ok(());
    }
    let effect = words::effect(tx.shop, lane);
    let message = match streak.probe_at {
        None => format!("The {effect} is not getting through, and is being retried."),
        Some(_) => format!(
            "The {effect} keeps failing, so paidonce makes one call at a time and the rest wait. \
             Once the cause is fixed, `paidonce intents retry --state pending --effect {lane}` \
             sends them all."
        ),
    };
    notices::open(tx, &Notice::new(NoticeKind::EffectRetrying, lane, message))
}

fn record(tx: &Tx, finished: &Finished) -> Result<Intent> {
    let mut intent = finished.job.intent.clone();
    if intent.payment_seq.is_some() {
        // Its payment may have moved to another order during the attempt.
        intent.order_seq =
            store::intents::get(tx.db, intent.seq)?.and_then(|stored| stored.order_seq);
    }
    let change = match &finished.outcome {
        None => Change::Release,
        Some(Ok(answer)) => Change::Succeed(answer),
        Some(Err(failure)) => Change::Fail(failure, retry_policy(tx.shop, &intent)),
    };
    let intent = change::apply(tx, &intent, change)?;
    report_late_delivery(tx, &intent)?;
    if intent.attempts == 0 {
        // Nobody has seen the payload, so the first real attempt gets a fresh one.
        store::intents::drop_payload(tx.db, intent.seq)?;
    }
    if let (Work::Refund(work), Some(refund)) = (&finished.job.work, &finished.refund) {
        let source = tx.configured_source(work.source)?;
        apply::observe(
            tx,
            source,
            &work.payment_id,
            vec![refund.clone()],
            Cause::Owner("your refund"),
        )?;
    }
    // The provider's word on the refund may have come before the attempt, or during it.
    if intent.is_refund()
        && let Some(payment) = find::payment_at(tx, intent.payment_seq)?
    {
        watch::own_refunds(tx, &payment, None)?;
    }
    Ok(intent)
}

/// For a sale that got through late, as after an outage or a pause.
fn report_late_delivery(tx: &Tx, intent: &Intent) -> Result<()> {
    let has_waited = intent.attempts > 1 || tx.now - intent.created_at > MINUTE;
    let is_delivery = intent.state == State::Done && intent.trigger() == Some(Trigger::OrderPaid);
    let effect = tx.shop.config.effects.get(&intent.lane);
    let (Some(effect), Some(order_seq)) = (effect, intent.order_seq) else {
        return Ok(());
    };
    if has_waited && is_delivery && !effect.only_informs() {
        for owned in store::entitlements::of_order(tx.db, order_seq)? {
            // A resend is not what the buyer was waiting for.
            if effect.covers(&owned.product) && intent.created_at <= owned.granted_at {
                terms::report_lost_time(tx, &owned, "its delivery")?;
            }
        }
    }
    Ok(())
}

/// What was running when the last server died may or may not have happened.
pub fn recover_interrupted(tx: &Tx) -> Result<()> {
    let cut = Failure::new(
        FailureKind::Uncertain,
        "paidonce stopped in the middle of the call",
    );
    for seq in store::intents::seqs_with_status(tx.db, IntentStatus::Running)? {
        if let Some(intent) = store::intents::get(tx.db, seq)? {
            change::apply(
                tx,
                &intent,
                Change::Interrupt(&cut, retry_policy(tx.shop, &intent)),
            )?;
        }
    }
    store::lanes::probe_now(tx.db, tx.now)?;

    // An effect may have been changed or removed, and with it what its intents must wait for.
    for lane in store::intents::pending_lanes(tx.db)? {
        for intent in store::intents::waiting(tx.db, &lane)? {
            let still_lacks_address = intent.state == State::Waiting(Wait::Address)
                && tx.shop.config.writes_to_buyer(&lane);
            let is_still_to_do =
                intent.state == State::Waiting(Wait::Owner) && tx.shop.config.is_manual(&lane);
            let is_withheld = intent.state == State::Waiting(Wait::Refund);
            if !still_lacks_address && !is_still_to_do && !is_withheld {
                change::apply(tx, &intent, Change::Wake)?;
            }
        }
    }
    Ok(())
}
