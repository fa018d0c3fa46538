//! The worker's side of an intent: claim it, perform it outside any transaction, record how it went.

use std::{collections::BTreeMap, sync::Arc};

use super::{Result, Service, Shop, Tx, intents::Subjects, refunds};
use crate::{
    crash,
    domain::{
        facts::Observation,
        ids::check_email,
        retry::{Attempt, EFFECT_SCHEDULE, Failure, RetryPolicy, after_failure},
        states::{Category, IntentState, NoticeKind, Trigger},
        time::Millis,
    },
    effects::{self, Call, Outcome},
    providers::RefundOrder,
    store::Intent,
};

/// How an effect's intents may be run.
#[derive(Clone, Copy)]
pub struct Lane {
    pub concurrency: usize,
    /// Its intents may be marked `running` ahead of their turn, as a crash would only repeat them harmlessly.
    pub may_claim_ahead: bool,
}

/// An intent that is `running`, with all that its attempt needs.
pub struct Job {
    intent: Intent,
    pub key: String,
    pub payload: String,
    to: Option<String>,
    /// For a refund: the payment's source and id.
    refunded: Option<(String, String)>,
}

pub struct Finished {
    pub job: Job,
    /// None for a job that is handed back untried.
    pub outcome: Option<Outcome>,
    refund: Option<Observation>,
}

#[derive(Default)]
pub struct Round {
    pub jobs: Vec<Job>,
    /// Each effect with pending intents, and when its first is due. Empty while paused.
    pub due: Vec<(String, Millis)>,
}

impl Job {
    pub fn effect(&self) -> &str {
        &self.intent.effect
    }

    pub fn trigger(&self) -> Trigger {
        self.intent.trigger
    }

    pub fn finish(self, outcome: Option<Outcome>) -> Finished {
        Finished { job: self, outcome, refund: None }
    }

    fn call(&self, now: Millis) -> Call<'_> {
        Call { key: &self.key, payload: &self.payload, to: self.to.as_deref(), now }
    }
}

fn gone(effect: &str) -> Failure {
    Failure::new(Category::Configuration, format!("{effect} is no longer in the configuration"))
}

impl Shop {
    fn retry_policy(&self, intent: &Intent) -> RetryPolicy<'_> {
        match self.config.effects.get(&intent.effect) {
            Some(effect) => RetryPolicy { schedule: &effect.retry, idempotent: effect.idempotent },
            None => RetryPolicy { schedule: &EFFECT_SCHEDULE, idempotent: intent.trigger == Trigger::RefundRequested },
        }
    }
}

impl Service {
    pub fn lane(&self, effect: &str) -> Lane {
        let effect = self.config().effects.get(effect);
        Lane {
            concurrency: effect.map_or(1, |effect| effect.concurrency),
            may_claim_ahead: effect.is_some_and(|effect| effect.idempotent),
        }
    }

    pub fn due_effects(&self) -> Result<Vec<(String, Millis)>> {
        self.read(|tx| tx.due_effects())
    }

    /// Records outcomes and claims up to `wanted` intents of each effect, in one commit.
    pub fn exchange(&self, finished: Vec<Arc<Finished>>, wanted: Vec<(String, usize)>) -> Result<Round> {
        crash::point("before-claim");
        self.write(move |tx| {
            let mut is_retrying = BTreeMap::new();
            for finished in &finished {
                match (tx.record(finished)?, &finished.outcome) {
                    (IntentState::Done, _) => _ = is_retrying.insert(finished.job.effect(), false),
                    // An alert never alerts about itself.
                    (IntentState::Pending, Some(_)) if !finished.job.trigger().is_alert() => {
                        is_retrying.insert(finished.job.effect(), true);
                    }
                    _ => {}
                }
            }
            for (effect, is_retrying) in is_retrying {
                let message = || format!("Effect {effect} is not getting through, and is being retried.");
                match is_retrying {
                    true => tx.open_notice(NoticeKind::EffectRetrying, effect, message(), None)?,
                    false => tx.close_notice(NoticeKind::EffectRetrying, effect)?,
                }
            }
            let mut round = Round::default();
            if !tx.db.is_paused()? {
                for (effect, limit) in &wanted {
                    for intent in tx.db.due_intents(effect, tx.now, *limit)? {
                        round.jobs.extend(tx.claim(intent)?);
                    }
                }
                round.due = tx.db.next_due_by_effect()?;
            }
            Ok(round)
        })
    }

    pub fn perform(&self, job: Job) -> Finished {
        let finished = match (self.shop.effects.get(job.effect()), &job.refunded, &job.intent.details.money) {
            (Some(effect), ..) => {
                let outcome = effect.perform(&job.call(self.now()));
                job.finish(Some(outcome))
            }
            (None, Some((source, payment_id)), Some(money)) if self.shop.sources.contains_key(source) => {
                let order = RefundOrder { payment_id, money, token: &job.key };
                let made = effects::refund::perform(
                    &*self.shop.sources[source].provider,
                    &order,
                    job.intent.doubt_at,
                    self.now(),
                );
                let outcome = made.as_ref().map(|_| format!("refund of {money} made")).map_err(Failure::clone);
                Finished { refund: made.ok(), ..job.finish(Some(outcome)) }
            }
            _ => {
                let failure = gone(job.effect());
                job.finish(Some(Err(failure)))
            }
        };
        crash::point("after-effect");
        finished
    }

    /// What `perform` would send.
    pub fn preview_job(&self, job: &Job) -> Outcome {
        self.shop.effects.get(job.effect()).ok_or_else(|| gone(job.effect()))?.preview(&job.call(self.now()))
    }
}

impl Tx<'_> {
    fn due_effects(&self) -> Result<Vec<(String, Millis)>> {
        Ok(if self.db.is_paused()? { Vec::new() } else { self.db.next_due_by_effect()? })
    }

    /// Marks it `running`, unless it must wait or cannot run.
    fn claim(&self, mut intent: Intent) -> Result<Option<Job>> {
        let Subjects { order, payments, payment } = self.subjects_of(&intent)?;
        let effect = self.shop.config.effects.get(&intent.effect);
        if let Some(order) =
            order.as_ref().filter(|order| intent.trigger == Trigger::OrderPaid && !order.items.is_empty())
            && self.shop.effects.get(&intent.effect).is_some_and(|effect| effect.needs_keys())
            && self.db.is_owed_keys(order.seq)?
        {
            return self
                .park(intent, Category::WaitingForKeys, "it waits for licence keys", Some(order))
                .map(|()| None);
        }
        // A payment that did not pay the order must learn nothing of it, nor be written to as its buyer.
        let is_for_buyer = effect.is_some_and(|effect| effect.writes_to_buyer());
        let order = order
            .filter(|order| !is_for_buyer || order.paid_by.as_ref() == payment.as_ref().map(|payment| &payment.id));
        let mut to = None;
        if is_for_buyer {
            let of_payer = payment.as_ref().and_then(|payment| payment.email());
            let address =
                intent.details.to.as_deref().or(order.as_ref().and_then(|order| order.email.as_deref())).or(of_payer);
            to = address.filter(|address| check_email(address).is_ok()).map(str::to_owned);
            if to.is_none() {
                return self
                    .park(intent, Category::WaitingForAddress, "the buyer gave no usable email address", order.as_ref())
                    .map(|()| None);
            }
        }
        let key = self.shop.installation.idempotency_key(&intent.effect, &intent.subject);
        let refunded = payment.as_ref().filter(|_| intent.trigger == Trigger::RefundRequested);
        if let Some(Err(failure)) =
            refunded.map(|payment| refunds::check_still_owed(self, payment, &intent)).transpose()?
        {
            return self.fail(intent, IntentState::Pending, &failure).map(|_| None);
        }
        let frozen = if intent.attempts == 0 { None } else { self.db.payload(intent.seq)? };
        let payload = match frozen {
            Some(payload) => payload,
            None => {
                let payload = self.payload(&intent, order.as_ref(), &payments, payment.as_ref())?;
                self.db.freeze_payload(intent.seq, &payload)?;
                payload
            }
        };
        (intent.state, intent.due_at, intent.attempts) = (IntentState::Running, None, intent.attempts + 1);
        self.db.update_intent(&intent, IntentState::Pending, self.now)?;
        Ok(Some(Job {
            refunded: refunded.map(|payment| (payment.source.clone(), payment.id.clone())),
            intent,
            key,
            payload,
            to,
        }))
    }

    fn record(&self, finished: &Finished) -> Result<IntentState> {
        let mut intent = finished.job.intent.clone();
        match &finished.outcome {
            None => {
                intent.attempts -= 1;
                if intent.attempts == 0 {
                    self.db.drop_payload(intent.seq)?;
                }
                self.requeue(intent)
            }
            Some(Ok(answer)) => {
                let done = Intent { state: IntentState::Done, category: None, error: None, ..intent };
                if self.db.update_intent(&done, IntentState::Running, self.now)? {
                    self.db.record_attempt(done.seq, "done", answer, self.now)?;
                }
                if let Some(((source, id), refund)) = finished.job.refunded.as_ref().zip(finished.refund.clone()) {
                    self.apply(source, id, vec![refund], "your refund")?;
                }
                Ok(IntentState::Done)
            }
            Some(Err(failure)) => self.fail(intent, IntentState::Running, failure),
        }
    }

    /// Puts a running intent back in the queue, unless its order has changed its mind meanwhile.
    fn requeue(&self, intent: Intent) -> Result<IntentState> {
        let intent = self.unless_withdrawn(Intent { state: IntentState::Pending, due_at: Some(self.now), ..intent })?;
        self.db.update_intent(&intent, IntentState::Running, self.now)?;
        Ok(intent.state)
    }

    fn fail(&self, intent: Intent, from: IntentState, failure: &Failure) -> Result<IntentState> {
        let attempt =
            Attempt { number: intent.attempts.max(1), follows_doubt: intent.doubt_at.is_some(), seed: intent.seq };
        let (state, due_at) = after_failure(failure, &attempt, &self.shop.retry_policy(&intent), self.now);
        let doubt_at = if failure.category == Category::Uncertain { Some(self.now) } else { intent.doubt_at };
        let (category, error) = (Some(failure.category), Some(failure.message.clone()));
        let intent = self.unless_withdrawn(Intent { state, due_at, doubt_at, category, error, ..intent })?;
        if self.db.update_intent(&intent, from, self.now)? {
            self.db.record_attempt(intent.seq, failure.category.as_str(), &failure.message, self.now)?;
            if matches!(intent.state, IntentState::Failed | IntentState::Unknown) {
                // The other side's words may quote the buyer, so they stay out of the log.
                self.db.log(log::Level::Warn, || {
                    format!(
                        "{}: intent {1} is {2} ({3}); see `paidonce intents show {1}`",
                        intent.effect, intent.seq, intent.state, failure.category
                    )
                });
                self.alert_of_failure(&intent)?;
            }
        }
        Ok(intent.state)
    }

    /// What was running when the last server died may or may not have happened.
    pub(super) fn recover_intents(&self) -> Result<()> {
        let cut = Failure::new(Category::Uncertain, "paidonce stopped in the middle of the call");
        for seq in self.db.intents_in(IntentState::Running)? {
            let Some(intent) = self.db.intent(seq)? else { continue };
            if self.shop.retry_policy(&intent).idempotent {
                self.db.record_attempt(seq, cut.category.as_str(), &cut.message, self.now)?;
                self.requeue(Intent { doubt_at: Some(self.now), ..intent })?;
            } else {
                self.fail(intent, IntentState::Running, &cut)?;
            }
        }
        for effect in
            self.db.effects_with_pending_intents()?.iter().filter(|effect| !self.shop.effects.contains_key(*effect))
        {
            self.db.parked_intents(effect)?.into_iter().try_for_each(|intent| self.wake(intent))?;
        }
        Ok(())
    }
}
