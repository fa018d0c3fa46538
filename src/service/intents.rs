//! An intent's moves outside an attempt: the owner's actions, waiting, and its order being revoked or reinstated.

use super::{Error, Result, Service, Tx, views::IntentView};
use crate::{
    domain::{
        order::Order,
        payment::Payment,
        states::{Category, IntentState, NoticeKind, OrderState, Trigger},
        text::quoted,
        time::{Millis, SECOND},
    },
    store::{self, Db, Intent},
};

const RETRY_ASKED: &str = "you asked for a retry";

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IntentAction {
    Retry,
    Done,
    Cancel,
}

/// What an intent is about.
pub(super) struct Subjects {
    pub order: Option<Order>,
    /// The order's.
    pub payments: Vec<Payment>,
    /// The intent's own or, for an order, the one that paid it.
    pub payment: Option<Payment>,
}

impl Service {
    /// With `seen_attempts`, does nothing if the intent has been tried since: a second click cannot repeat it.
    pub fn act_on_intent(&self, id: &str, action: IntentAction, seen_attempts: Option<i64>) -> Result<IntentView> {
        let id = id.to_owned();
        self.write(move |tx| {
            let intent = tx.find_intent(&id)?;
            if action == IntentAction::Retry && seen_attempts.is_none() && tx.is_in_doubt_from_a_fresh_retry(&intent)? {
                let mend = "it may have happened, so check first; a further retry is taken after 10 seconds";
                return Err(Error::Conflict(format!(
                    "intent {id} has just been retried and is in doubt again: {mend}"
                )));
            }
            if seen_attempts.is_none_or(|seen| seen == intent.attempts) {
                tx.act_on_intent(intent, action)?;
            }
            tx.intent_view(tx.find_intent(&id)?)
        })
    }

    /// Retries every `failed` intent, and returns how many. `unknown` ones each need the owner's own word.
    pub fn retry_failed_intents(&self) -> Result<usize> {
        let failed = self.read(|tx| Ok(tx.db.intents_in(IntentState::Failed)?))?;
        for batch in failed.chunks(500).map(<[i64]>::to_vec) {
            self.write(move |tx| {
                for seq in batch {
                    let intent = tx.db.intent(seq)?.filter(|intent| intent.state == IntentState::Failed);
                    intent.map(|intent| tx.act_on_intent(intent, IntentAction::Retry)).transpose()?;
                }
                Ok(())
            })?;
        }
        Ok(failed.len())
    }
}

pub(super) fn doubt_after_restore(db: &Db, intent: Intent, now: Millis) -> store::Result<()> {
    let (from, error) = (intent.state, "it may have run after the backup that this database was restored from");
    let (category, error) = (Some(Category::Restored), Some(error.to_owned()));
    db.update_intent(
        &Intent { state: IntentState::Unknown, due_at: None, doubt_at: Some(now), category, error, ..intent },
        from,
        now,
    )
    .map(drop)
}

impl Tx<'_> {
    pub(super) fn find_intent(&self, id: &str) -> Result<Intent> {
        id.parse().map_or(Ok(None), |seq| self.db.intent(seq))?.ok_or_else(|| Error::no_such("intent", id))
    }

    pub(super) fn subjects_of(&self, intent: &Intent) -> Result<Subjects> {
        let own = intent.payment_seq.map_or(Ok(None), |seq| self.db.payment(seq))?;
        let order = self.order_at(intent.order_seq.or_else(|| own.as_ref()?.order_seq))?;
        let payments = order.as_ref().map_or(Ok(Vec::new()), |order| self.db.payments_that_count(order.seq))?;
        let paid_by = order.as_ref().and_then(|order| order.paid_by.as_ref());
        let payment = own.or_else(|| payments.iter().find(|payment| Some(&payment.id) == paid_by).cloned());
        Ok(Subjects { order, payments, payment })
    }

    pub(super) fn act_on_intent(&self, intent: Intent, action: IntentAction) -> Result<()> {
        use IntentState::*;
        let refuse = |reason: &str| Err(Error::Conflict(format!("intent {} {reason}", intent.seq)));
        let (state, words) = match (action, intent.state) {
            (IntentAction::Retry, state) if state != Done && self.is_withdrawn(&intent)? => {
                return refuse("cannot be retried: its order has since been revoked or reinstated");
            }
            (IntentAction::Retry, Running | Done) | (IntentAction::Done, Done) | (IntentAction::Cancel, Cancelled) => {
                return Ok(());
            }
            (IntentAction::Retry, Pending) if intent.due_at.is_some_and(|due| due <= self.now) => return Ok(()),
            (IntentAction::Retry, Cancelled) if intent.trigger == Trigger::RefundRequested => {
                return refuse("is a cancelled refund; ask for a new one");
            }
            (_, Running) => return refuse("is running; wait for the attempt to end"),
            (_, Done) => return refuse("is done already"),
            (IntentAction::Retry, _) => (Pending, RETRY_ASKED),
            (IntentAction::Done, _) => (Done, "you marked it done"),
            (IntentAction::Cancel, _) => (Cancelled, "you cancelled it"),
        };
        self.close_notice(NoticeKind::WaitingIntent, &intent.seq.to_string())?;
        self.db.record_attempt(intent.seq, Category::Owner.as_str(), words, self.now)?;
        let moved = Intent {
            state,
            due_at: (state == Pending).then_some(self.now),
            // By retrying, the owner says that it did not happen. A refund checks for itself.
            doubt_at: intent.doubt_at.filter(|_| intent.state != Unknown || intent.trigger == Trigger::RefundRequested),
            category: (state == Cancelled).then_some(Category::Owner),
            error: None,
            ..intent.clone()
        };
        Ok(self.db.update_intent(&moved, intent.state, self.now).map(drop)?)
    }

    /// A request that comes this soon is more likely the last one repeated than a new decision.
    fn is_in_doubt_from_a_fresh_retry(&self, intent: &Intent) -> Result<bool> {
        let is_fresh_retry = |step: &store::Step| step.detail == RETRY_ASKED && self.now - step.at < 10 * SECOND;
        Ok(intent.state == IntentState::Unknown && self.db.attempts(intent.seq)?.iter().any(is_fresh_retry))
    }

    /// Whether its order no longer stands as it did when the intent was made.
    pub(super) fn is_withdrawn(&self, intent: &Intent) -> Result<bool> {
        let stood = match intent.trigger {
            Trigger::OrderPaid => OrderState::Paid,
            Trigger::OrderRevoked => OrderState::Revoked,
            _ => return Ok(false),
        };
        Ok(self.order_at(intent.order_seq)?.is_none_or(|order| order.state != stood))
    }

    /// Cancels one that would otherwise be tried again.
    pub(super) fn unless_withdrawn(&self, intent: Intent) -> Result<Intent> {
        if matches!(intent.state, IntentState::Pending | IntentState::Failed) && self.is_withdrawn(&intent)? {
            let why =
                if intent.trigger == Trigger::OrderPaid { "its order was revoked" } else { "its order is paid again" };
            let (category, error) = (Some(Category::Revoked), Some(why.to_owned()));
            return Ok(Intent { state: IntentState::Cancelled, due_at: None, category, error, ..intent });
        }
        Ok(intent)
    }

    /// Cancels the order's intents that its new state has overtaken.
    pub(super) fn cancel_deliveries(&self, order: &Order) -> Result<()> {
        for intent in self.db.intents_of_order(order.seq)? {
            let from = intent.state;
            let intent = self.unless_withdrawn(intent)?;
            if intent.state != from {
                self.db.update_intent(&intent, from, self.now)?;
                self.db.record_attempt(
                    intent.seq,
                    "cancelled",
                    intent.error.as_deref().unwrap_or_default(),
                    self.now,
                )?;
                self.close_notice(NoticeKind::WaitingIntent, &intent.seq.to_string())?;
            }
        }
        Ok(())
    }

    pub(super) fn reinstate_intents(&self, order: &Order) -> Result<()> {
        self.cancel_deliveries(order)?;
        for intent in self.db.intents_of_order(order.seq)? {
            match (intent.trigger, intent.state) {
                (Trigger::OrderPaid, IntentState::Cancelled) if intent.category == Some(Category::Revoked) => {
                    self.db.record_attempt(intent.seq, "armed", "its order is paid again", self.now)?;
                    self.wake(intent)?;
                }
                (Trigger::OrderRevoked, state) if state != IntentState::Cancelled => {
                    let message = format!(
                        "Order {} is paid again, but effect {} was told of its revocation. Undo that, or resend the order.",
                        quoted(&order.id),
                        intent.effect
                    );
                    self.open_notice(NoticeKind::Reinstated, &order.id, message, Some(order.seq))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Leaves it pending with no due time, until `wake_waiting` is called for the same category.
    pub(super) fn park(&self, intent: Intent, category: Category, reason: &str, order: Option<&Order>) -> Result<()> {
        if category == Category::WaitingForAddress {
            let about = order.map(|order| format!(" for order {}", quoted(&order.id))).unwrap_or_default();
            let message = format!("Effect {} is waiting{about}: {reason}.", intent.effect);
            self.open_notice(
                NoticeKind::WaitingIntent,
                &intent.seq.to_string(),
                message,
                order.map(|order| order.seq),
            )?;
        }
        let parked = Intent { due_at: None, category: Some(category), error: Some(reason.to_owned()), ..intent };
        Ok(self.db.update_intent(&parked, IntentState::Pending, self.now).map(drop)?)
    }

    pub(super) fn wake_waiting(&self, intents: Vec<Intent>, category: Category) -> Result<()> {
        let is_waiting = |intent: &Intent| intent.state == IntentState::Pending && intent.category == Some(category);
        intents.into_iter().filter(is_waiting).try_for_each(|intent| self.wake(intent))
    }

    pub(super) fn wake(&self, intent: Intent) -> Result<()> {
        self.close_notice(NoticeKind::WaitingIntent, &intent.seq.to_string())?;
        let from = intent.state;
        let due = Intent { state: IntentState::Pending, due_at: Some(self.now), category: None, error: None, ..intent };
        Ok(self.db.update_intent(&due, from, self.now).map(drop)?)
    }
}
