//! Making intents at a transition, and telling the owner of what has stayed stuck.

use super::{
    Error, Result, Service, Tx,
    intents::{Subjects, doubt_after_restore},
};
use crate::{
    domain::{
        decide::Fired,
        order::Order,
        payment::Payment,
        states::{NoticeKind, Trigger},
    },
    store::{Intent, IntentDetails, NewIntent, Notice},
};

const BATCH: usize = 200;

impl Service {
    /// Fires `payment.needs_review` and `attention` for all that has outlasted `review_delay`.
    pub fn raise_alerts(&self) -> Result<()> {
        for effect in self.read(|tx| tx.effects_no_longer_retrying())? {
            self.write(move |tx| tx.close_notice(NoticeKind::EffectRetrying, &effect))?;
        }
        let is_any_due = |tx: &Tx| {
            Ok(!tx.db.payments_due_an_alert(tx.now, 1)?.is_empty()
                || !tx.db.notices_due_an_alert(tx.now, 1)?.is_empty())
        };
        while self.read(is_any_due)? {
            self.write(|tx| {
                tx.db
                    .payments_due_an_alert(tx.now, BATCH)?
                    .into_iter()
                    .try_for_each(|payment| tx.alert_of_payment(payment))?;
                tx.db.notices_due_an_alert(tx.now, BATCH)?.iter().try_for_each(|notice| tx.alert_of_notice(notice))
            })?;
        }
        Ok(())
    }

    /// The owner has seen it. If its cause comes back, so does the notice.
    pub fn dismiss_notice(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.write(move |tx| {
            let notice =
                id.parse().map_or(Ok(None), |seq| tx.db.notice(seq))?.ok_or_else(|| Error::no_such("notice", &id))?;
            match tx.db.open_notice_about(notice.kind, &notice.subject)? {
                Some(open) if open.seq == notice.seq => tx.close_notice(notice.kind, &notice.subject),
                _ => Ok(()),
            }
        })
    }
}

impl Tx<'_> {
    /// Makes an intent for each effect that listens, and returns how many do.
    pub(super) fn fire(
        &self,
        fired: &Fired,
        order: Option<&Order>,
        payment_seq: Option<i64>,
        source: Option<&str>,
        details: &IntentDetails,
    ) -> Result<usize> {
        let intent = NewIntent {
            trigger: fired.trigger,
            subject: format!("{}:{}", fired.trigger, fired.subject),
            // A payment can move to another order, so an intent about it hangs on the payment alone.
            order_seq: order.map(|order| order.seq).filter(|_| payment_seq.is_none()),
            payment_seq,
            details,
        };
        let failed = details.failed_intent.map_or(Ok(None), |seq| self.db.intent(seq))?;
        let mut listening = 0;
        for effect in self.shop.config.effects.values().filter(|effect| effect.fires_for(fired.trigger, order, source))
        {
            if failed.as_ref().is_some_and(|failed| failed.effect == effect.name) {
                continue;
            }
            listening += 1;
            if let Some(seq) = self.db.insert_intent(&effect.name, &intent, self.now)?.filter(|_| fired.is_doubtful) {
                self.db.intent(seq)?.map(|intent| doubt_after_restore(self.db, intent, self.now)).transpose()?;
            }
        }
        Ok(listening)
    }

    pub(super) fn fire_about_payment(&self, fired: Fired, payment: &Payment, order: Option<&Order>) -> Result<()> {
        let details =
            IntentDetails { money: fired.money.clone(), dispute: fired.dispute.clone(), ..IntentDetails::default() };
        self.fire(&fired, order, Some(payment.seq), Some(&payment.source), &details).map(drop)
    }

    pub(super) fn alert_of_failure(&self, intent: &Intent) -> Result<()> {
        if intent.trigger == Trigger::IntentFailed {
            return Ok(());
        }
        let Subjects { order, payment, .. } = self.subjects_of(intent)?;
        let fired =
            Fired::new(Trigger::IntentFailed, &format!("{}:{}#{}", intent.effect, intent.subject, intent.attempts));
        let details = IntentDetails { failed_intent: Some(intent.seq), ..IntentDetails::default() };
        self.fire(
            &fired,
            order.as_ref(),
            intent.payment_seq,
            payment.as_ref().map(|payment| payment.source.as_str()),
            &details,
        )
        .map(drop)
    }

    /// Those reported as retrying whose intents have since failed or been cancelled.
    fn effects_no_longer_retrying(&self) -> Result<Vec<String>> {
        let mut over = Vec::new();
        for notice in self.db.open_notices(NoticeKind::EffectRetrying, BATCH)? {
            if !self.db.has_intents_under_way(&notice.subject)? {
                over.push(notice.subject);
            }
        }
        Ok(over)
    }

    fn alert_of_payment(&self, stored: Payment) -> Result<()> {
        let mut payment = Payment { alert_at: None, ..stored.clone() };
        self.db.save_payment(&mut payment, Some(&stored))?;
        let subject = format!("{}#{}", payment.id, payment.review.map_or("", |review| review.as_str()));
        self.fire_about_payment(
            Fired::new(Trigger::PaymentNeedsReview, &subject),
            &payment,
            self.order_at(payment.order_seq)?.as_ref(),
        )
    }

    fn alert_of_notice(&self, notice: &Notice) -> Result<()> {
        self.db.mark_notice_alerted(notice.seq)?;
        let fired = Fired::new(Trigger::Attention, &format!("{}:{}#{}", notice.kind, notice.subject, notice.opened_at));
        let details = IntentDetails { notice: Some(notice.seq), ..IntentDetails::default() };
        self.fire(&fired, self.order_at(notice.order_seq)?.as_ref(), None, None, &details).map(drop)
    }

    pub(super) fn open_notice(
        &self,
        kind: NoticeKind,
        subject: &str,
        message: String,
        order_seq: Option<i64>,
    ) -> Result<()> {
        if self.db.open_notice_about(kind, subject)?.is_none() {
            // A catalogue order takes its payment's id.
            let payments = order_seq.map_or(Ok(Vec::new()), |seq| self.db.payments_that_count(seq))?;
            self.db.log(log::Level::Warn, || {
                payments.iter().fold(message.clone(), |text, payment| payment.without_whole_id(text))
            });
        }
        // An ignored event is shown, but it is not stuck.
        let alert_at = (kind != NoticeKind::IgnoredEvents).then_some(self.now + self.shop.config.review_delay);
        let notice = Notice { seq: 0, kind, subject: subject.to_owned(), message, order_seq, opened_at: self.now };
        Ok(self.db.open_notice(&notice, alert_at)?)
    }

    pub(super) fn close_notice(&self, kind: NoticeKind, subject: &str) -> Result<()> {
        Ok(self.db.close_notice(kind, subject, self.now).map(drop)?)
    }
}
