//! Storing how attempts ended.

use std::{collections::BTreeMap, sync::Arc};

use super::job::{Finished, Work, retry_policy};
use crate::{
    app::{history::Cause, intents::change, notices, payments::apply},
    context::{Result, Tx},
    domain::{
        failure::{Failure, FailureKind},
        intent::{Intent, IntentStatus, State, Wait, transition::Change},
        notice::{Notice, NoticeKind},
    },
    store,
};

pub fn record_all(tx: &Tx, finished: &[Arc<Finished>]) -> Result<()> {
    // By lane, as its last attempt left it.
    let mut is_retrying = BTreeMap::new();
    for finished in finished {
        let intent = record(tx, finished)?;
        let lane = &finished.job.intent.lane;
        match intent.state {
            State::Done => is_retrying.insert(lane, false),
            // An alert never alerts about itself.
            State::Due {
                last_failure: Some(_),
                ..
            } if !intent.is_alert() => is_retrying.insert(lane, true),
            _ => None,
        };
    }
    for (lane, is_retrying) in is_retrying {
        if is_retrying {
            let message = format!("Effect {lane} is not getting through, and is being retried.");
            notices::open(tx, &Notice::new(NoticeKind::EffectRetrying, lane, message))?;
        } else {
            notices::close(tx, NoticeKind::EffectRetrying, lane)?;
        }
    }
    Ok(())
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
    if intent.attempts == 0 {
        // Nobody has seen the payload, so the first real attempt gets a fresh one.
        store::intents::drop_payload(tx.db, intent.seq)?;
    }
    if let (
        Work::Refund {
            source, payment_id, ..
        },
        Some(refund),
    ) = (&finished.job.work, &finished.refund)
    {
        apply::observe(
            tx,
            tx.configured_source(*source)?,
            payment_id,
            vec![refund.clone()],
            Cause::Owner("your refund"),
        )?;
    }
    Ok(intent)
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
    // An effect may have been changed or removed, and with it what its intents must wait for.
    for lane in store::intents::pending_lanes(tx.db)? {
        for intent in store::intents::waiting(tx.db, &lane)? {
            let still_lacks_address = intent.state == State::Waiting(Wait::Address)
                && tx
                    .shop
                    .config
                    .effects
                    .get(&lane)
                    .is_some_and(|effect| effect.writes_to_buyer());
            if !still_lacks_address {
                change::apply(tx, &intent, Change::Wake)?;
            }
        }
    }
    Ok(())
}
