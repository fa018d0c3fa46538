//! Receiving an event: verify it, store it once and, where its body is enough, decide in the same transaction.

use std::sync::Arc;

use serde::Serialize;

use super::{Error, Pending, Result, Service, Tx, views::EventView};
use crate::{
    domain::{
        facts::Observation,
        states::{Category, EventState, NoticeKind},
    },
    providers::{Meaning, Reading},
    store::{Event, EventStatus, NewEvent},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Receipt {
    Accepted,
    Duplicate,
    Ignored,
}

/// Why a request was turned away with nothing stored.
#[derive(Debug)]
pub enum Refusal {
    UnknownSource,
    Signature(String),
    Unreadable(String),
}

/// An event's status, and what it tells if it can be applied now.
pub(super) type Triage = (EventStatus, Option<Box<Observation>>);

impl Service {
    /// None for a source that does not exist.
    pub fn signature_header(&self, source: &str) -> Option<&'static str> {
        Some(self.shop.sources.get(source)?.provider.signature_header())
    }

    /// The result is `Ok` only once the event is on disk.
    pub fn receive(
        &self,
        source: &str,
        signature: Option<&str>,
        body: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Pending<Receipt, Error>, Refusal> {
        let live = self.shop.sources.get(source).ok_or(Refusal::UnknownSource)?;
        let now = self.now();
        let noted = |cause: String| {
            live.note_refusal(source, &cause, now);
            cause
        };
        live.verify(signature, body.as_ref(), now).map_err(|cause| Refusal::Signature(noted(cause)))?;
        let reading = live.provider.read(body.as_ref());
        let reading = reading.map_err(|cause| Refusal::Unreadable(noted(format!("it is signed, but {cause}"))))?;
        let request = Arc::new((source.to_owned(), body));
        Ok(self.submit(move |tx| tx.take_in(&request.0, reading, request.1.as_ref(), true)))
    }

    /// Records a request that the web server turned away before it could be verified.
    pub fn note_refusal(&self, source: &str, cause: &str) {
        self.shop.sources.get(source).inspect(|live| live.note_refusal(source, cause, self.now()));
    }

    /// Makes every event that waits for its provider due now.
    pub fn retry_stuck_events(&self) -> Result<()> {
        self.write(|tx| Ok(tx.shop.sources.keys().try_for_each(|source| tx.db.hasten_events(source, true, tx.now))?))
    }

    /// Reads the event afresh under today's settings. One that is done stays as it is.
    pub fn retry_event(&self, id: &str) -> Result<EventView> {
        let id = id.to_owned();
        self.write(move |tx| {
            let event = tx.find_event(&id)?;
            if event.status.state != EventState::Done {
                tx.reconsider(event.seq)?;
            }
            tx.event_view(tx.find_event(&event.seq.to_string())?)
        })
    }

    /// Gives up on an event that cannot be decided. A retry brings it back, for as long as its body is kept.
    pub fn dismiss_event(&self, id: &str) -> Result<EventView> {
        let id = id.to_owned();
        self.write(move |tx| {
            let event = tx.find_event(&id)?;
            match event.status.state {
                EventState::Done => return Err(Error::Conflict(format!("event {} is done already", event.seq))),
                EventState::Ignored => {}
                _ => {
                    let status = EventStatus::new(EventState::Ignored, event.status.subject.clone());
                    tx.move_event(&event, (status.because(Category::Owner, "You dismissed it."), None))?;
                    tx.close_notice_unless_stuck(&event.source)?;
                }
            }
            tx.event_view(tx.find_event(&event.seq.to_string())?)
        })
    }
}

impl Tx<'_> {
    pub(super) fn take_in(&self, source: &str, reading: Reading, body: &[u8], is_delivery: bool) -> Result<Receipt> {
        let Reading { event_id, kind, meaning, foreign } = reading;
        let (status, observation) = self.triage(source, meaning, foreign)?;
        let event = NewEvent { source, event_id: &event_id, kind: &kind, body, is_delivery };
        let Some(seq) = self.db.insert_event(&event, &status, self.now)? else { return Ok(Receipt::Duplicate) };
        self.report(source, &event_id, &status)?;
        if let Some(observation) = observation {
            self.apply_events(source, vec![(seq, *observation)], &kind)?;
        }
        Ok(if status.state == EventState::Ignored { Receipt::Ignored } else { Receipt::Accepted })
    }

    pub(super) fn triage(&self, source: &str, meaning: Meaning, foreign: Option<String>) -> Result<Triage> {
        if let Some((reason, subject)) = foreign.zip(meaning.subject())
            && self
                .db
                .payment_at(self.shop.source(source)?.kind, subject)?
                .is_none_or(|payment| payment.source != source)
        {
            return Ok((
                EventStatus::new(EventState::Ignored, Some(subject.to_owned())).because(Category::Setting, reason),
                None,
            ));
        }
        Ok(match meaning {
            Meaning::Observed(observation) if observation.facts.unit_unknown => {
                let reason = "Its amounts wait for the source's currency_decimals.";
                (EventStatus::new(EventState::Done, None).because(Category::Setting, reason), Some(observation))
            }
            Meaning::Observed(observation) => (EventStatus::new(EventState::Done, None), Some(observation)),
            Meaning::Lookup(subject) => {
                (EventStatus { due_at: Some(self.now), ..EventStatus::new(EventState::Pending, Some(subject)) }, None)
            }
            Meaning::Ignored(category, reason) => {
                (EventStatus::new(EventState::Ignored, None).because(category, reason), None)
            }
            Meaning::Invalid(reason) => {
                (EventStatus::new(EventState::Invalid, None).because(Category::Content, reason), None)
            }
        })
    }

    /// Stores an event's new status, and returns what it has to apply.
    pub(super) fn move_event(
        &self,
        event: &Event,
        (status, observation): Triage,
    ) -> Result<Option<(i64, Observation)>> {
        let status = EventStatus { attempts: event.status.attempts, payment_seq: event.status.payment_seq, ..status };
        self.db.set_event_status(event.seq, event.status.state, &status)?;
        self.report(&event.source, &event.event_id, &status)?;
        Ok(observation.map(|observation| (event.seq, *observation)))
    }

    /// Tells the owner of an event that was set aside.
    fn report(&self, source: &str, event_id: &str, status: &EventStatus) -> Result<()> {
        let Some(reason) = &status.error else { return Ok(()) };
        let message = || format!("Event {event_id} at {source} is {}. {reason}", status.state);
        match (status.state, status.category) {
            (EventState::Invalid, _) => self.open_notice(NoticeKind::InvalidEvent, source, message(), None),
            // Events of another shop on a shared account have a subject, and are routine.
            (EventState::Ignored, Some(Category::Setting)) if status.subject.is_none() => {
                self.open_notice(NoticeKind::IgnoredEvents, source, message(), None)
            }
            _ => {
                self.db.log(log::Level::Info, message);
                Ok(())
            }
        }
    }

    fn reread(&self, event: &Event) -> Result<Reading> {
        let gone = || {
            Error::Conflict(
                "the event's body is no longer kept; have the provider's records read with `paidonce sync`".to_owned(),
            )
        };
        let body = self.db.event_body(event.seq)?.ok_or_else(gone)?;
        self.shop.source(&event.source)?.provider.read(&body).map_err(Error::Conflict)
    }

    pub(super) fn reconsider(&self, seq: i64) -> Result<()> {
        let Some(event) = self.db.event(seq)? else { return Ok(()) };
        let reading = self.reread(&event)?;
        let told = self.move_event(&event, self.triage(&event.source, reading.meaning, reading.foreign)?)?;
        self.apply_events(&event.source, told.into_iter().collect(), &event.kind)
    }

    /// Applies what some events tell of one payment, in one decision.
    pub(super) fn apply_events(&self, source: &str, mut told: Vec<(i64, Observation)>, cause: &str) -> Result<()> {
        let Some(payment_id) = told.first().map(|(_, observation)| observation.payment_id.clone()) else {
            return Ok(());
        };
        if self.shop.source(source)?.filters_by_metadata {
            // The payment is now known to be ours, and so are the events about it that carried no metadata.
            for event in self.db.undone_events_about(source, &payment_id)? {
                if event.status.category == Some(Category::Setting) && self.db.event_body(event.seq)?.is_some() {
                    told.extend(self.move_event(&event, self.triage(source, self.reread(&event)?.meaning, None)?)?);
                }
            }
        }
        let (events, observations): (Vec<_>, Vec<_>) = told.into_iter().unzip();
        let payment = self.apply(source, &payment_id, observations, cause)?;
        for seq in events {
            self.db.link_event(seq, payment.seq)?;
            if payment.standing.forgotten {
                self.db.erase_event_body(seq)?;
            }
        }
        Ok(())
    }

    /// By its row number or the provider's id.
    pub(super) fn find_event(&self, id: &str) -> Result<Event> {
        let event = id.parse().map_or_else(|_| self.db.event_by_provider_id(id), |seq| self.db.event(seq))?;
        event.ok_or_else(|| Error::no_such("event", id))
    }
}
