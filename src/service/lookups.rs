//! Asking the provider about events whose bodies do not say enough.

use std::collections::BTreeSet;

use super::{Result, Service, Tx};
use crate::{
    domain::{
        facts::Facts,
        retry::{Attempt, Failure, LOOKUP_SCHEDULE, OUTAGE_PROBE, next_due},
        states::{Category, EventState, NoticeKind},
        time::Millis,
    },
    providers::{Meaning, Memory},
    store::{Event, EventStatus},
};

const EVENTS_SCANNED: usize = 512;

/// The database as one source's provider may see it.
pub(super) struct SourceMemory<'a> {
    pub service: &'a Service,
    pub source: &'a str,
}

impl Memory for SourceMemory<'_> {
    fn now(&self) -> Millis {
        self.service.now()
    }

    fn facts(&self, payment_id: &str) -> Result<Option<Facts>, Failure> {
        let payment = self.service.read(|tx| Ok(tx.db.payment_at(tx.shop.source(self.source)?.kind, payment_id)?));
        Ok(payment.map_err(super::Error::into_failure)?.map(|payment| payment.facts))
    }

    fn payment_of_refund(&self, refund_id: &str) -> Result<Option<String>, Failure> {
        let payment = self.service.read(|tx| Ok(tx.db.payment_of_refund(refund_id)?));
        Ok(payment.map_err(super::Error::into_failure)?.map(|payment| payment.id))
    }
}

impl Service {
    /// The subjects to look up now, oldest first, and when the next one comes due.
    pub fn due_lookups(&self, source: &str) -> Result<(Vec<String>, Option<Millis>)> {
        let quiet_until = self.shop.source(source)?.quiet_until();
        self.read(|tx| {
            let (mut due, mut seen) = (Vec::new(), BTreeSet::new());
            for event in tx.db.next_due_events(source, EVENTS_SCANNED)? {
                match event.status.due_at.map(|due_at| due_at.max(quiet_until)) {
                    Some(later) if later > tx.now => return Ok((due, Some(later))),
                    _ => due.extend(event.status.subject.filter(|subject| seen.insert(subject.clone()))),
                }
            }
            Ok((due, None))
        })
    }

    /// One fetch serves all the events about `subject` that have arrived by now. It fails only if the database does.
    pub fn look_up(&self, source: &str, subject: &str) -> Result<()> {
        let live = self.shop.source(source)?;
        let (events, bodies): (Vec<Event>, Vec<Vec<u8>>) = self.read(|tx| {
            let events = tx.db.undone_events_about(source, subject)?.into_iter();
            let waiting = events.filter(|event| matches!(event.status.state, EventState::Pending | EventState::Failed));
            waiting
                .map(|event| Ok(tx.db.event_body(event.seq).map(|body| (event, body.unwrap_or_default()))?))
                .collect()
        })?;
        let started = self.now();
        if started < live.quiet_until()
            || !events.iter().any(|event| event.status.due_at.is_some_and(|due| due <= started))
        {
            return Ok(());
        }
        let answer = live.provider.look_up(subject, &bodies, &SourceMemory { service: self, source });
        let _ = answer.as_ref().inspect_err(|failure| live.heed(failure, self.now()));
        let source = source.to_owned();
        self.write(move |tx| match answer {
            Ok(meanings) => tx.finish_lookup(&source, events, meanings, started),
            Err(failure) => tx.postpone_lookup(&source, &events, &failure),
        })
    }

    /// Looks up all that is due, one after another.
    pub fn look_up_due(&self, source: &str) -> Result<()> {
        loop {
            let (due, _) = self.due_lookups(source)?;
            if due.is_empty() {
                return Ok(());
            }
            due.iter().try_for_each(|subject| self.look_up(source, subject))?;
        }
    }
}

impl Tx<'_> {
    /// Whether a whole view of the payment, fetched from `started` on, may be older than what is stored.
    pub(super) fn is_overtaken(&self, source: &str, payment_id: &str, started: Millis) -> Result<bool> {
        let stored = self.db.payment_at(self.shop.source(source)?.kind, payment_id)?;
        // A time ahead of now only means that the clock was set back.
        Ok(stored.is_some_and(|payment| started < payment.updated_at && payment.updated_at <= self.now))
    }

    fn finish_lookup(&self, source: &str, events: Vec<Event>, meanings: Vec<Meaning>, started: Millis) -> Result<()> {
        if let Some(Meaning::Observed(observation)) = meanings.first()
            && observation.is_whole
            && self.is_overtaken(source, &observation.payment_id, started)?
        {
            // The events stay due, and so are fetched again.
            return Ok(());
        }
        let cause = format!("looking up {}", events.last().map_or("", |event| &event.kind));
        let had_failed = events.iter().any(|event| event.status.error.is_some());
        let mut told = Vec::new();
        for (mut event, meaning) in events.into_iter().zip(meanings) {
            event.status.attempts += 1;
            told.extend(self.move_event(&event, self.triage(source, meaning, None)?)?);
        }
        self.apply_events(source, told, &cause)?;
        if had_failed {
            self.db.hasten_events(source, false, self.now)?;
        }
        self.close_notice_unless_stuck(source)
    }

    pub(super) fn close_notice_unless_stuck(&self, source: &str) -> Result<()> {
        let is_stuck = || match self.shop.sources.contains_key(source) {
            true => self.db.has_stuck_events(source),
            false => self.db.sources_with_waiting_events().map(|sources| sources.iter().any(|name| name == source)),
        };
        if self.db.open_notice_about(NoticeKind::StuckEvents, source)?.is_some() && !is_stuck()? {
            self.close_notice(NoticeKind::StuckEvents, source)?;
        }
        Ok(())
    }

    fn postpone_lookup(&self, source: &str, events: &[Event], failure: &Failure) -> Result<()> {
        for event in events {
            let attempt = Attempt { number: event.status.attempts + 1, follows_doubt: false, seed: event.seq };
            let (state, due_at) = match next_due(&LOOKUP_SCHEDULE, &attempt, failure.retry_after, self.now) {
                Some(due) => (EventState::Pending, Some(due)),
                // An outage ends by itself, so the event keeps an eye out.
                None => {
                    (EventState::Failed, (failure.category != Category::Refused).then_some(self.now + OUTAGE_PROBE))
                }
            };
            let status = EventStatus { state, due_at, attempts: attempt.number, ..event.status.clone() };
            self.db.set_event_status(
                event.seq,
                event.status.state,
                &status.because(failure.category, &failure.message),
            )?;
        }
        let message = format!("Events at {source} are waiting for an answer from the provider. {failure}");
        // The owner may have dismissed them during the lookup.
        if self.db.has_stuck_events(source)? {
            self.open_notice(NoticeKind::StuckEvents, source, message, None)?;
        }
        Ok(())
    }
}
