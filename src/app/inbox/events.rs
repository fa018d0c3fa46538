//! Storing an event once and, where its body is enough, deciding in the same transaction.

use super::ownership;
use crate::{
    app::{history::Cause, notices, payments::apply, restore},
    context::{Error, LiveSource, Result, Tx, find},
    domain::{
        event::{Event, EventReason, EventState, EventStatus},
        notice::{Notice, NoticeKind},
        payment::{Payment, facts::Observation},
    },
    providers::{Content, Foreign, ParsedEvent},
    store::{self, bodies::Body, events::NewEvent},
};

/// What the provider is told.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ack {
    Accepted,
    Duplicate,
    Ignored,
}

/// An event's status, and what it tells us if that can be applied now.
pub(super) struct Triage {
    pub status: EventStatus,
    pub observation: Option<Observation>,
}

/// An observation, with the row number of the event that it came in.
pub(super) type Observed = (i64, Observation);

/// Stores a webhook's event and applies it.
pub(super) fn take_in(
    tx: &Tx,
    source: &LiveSource,
    event: ParsedEvent,
    body: &Body,
) -> Result<Ack> {
    let (event_id, kind) = (event.event_id.clone(), event.kind.clone());
    let (ack, observed) = store_once(tx, source, event, body, true)?;
    apply(tx, source, observed.into_iter().collect(), &kind)?;

    // Polling may have found it first.
    if ack == Ack::Duplicate
        && let Some(event) = store::events::of_source(tx.db, source.id, &event_id)?
        && event.deliveries == 1
        && let Some(payment) = find::payment_at(tx, event.status.payment_seq)?
    {
        restore::clear::by_webhook(tx, source, event.seq, payment)?;
    }
    Ok(ack)
}

/// Returns what the event has to apply. `is_delivery` is false if polling found it.
pub(super) fn store_once(
    tx: &Tx,
    source: &LiveSource,
    event: ParsedEvent,
    body: &Body,
    is_delivery: bool,
) -> Result<(Ack, Option<Observed>)> {
    let ParsedEvent {
        event_id,
        kind,
        content,
        foreign,
    } = event;
    let Triage {
        status,
        observation,
    } = triage_own(tx, source, content, foreign)?;
    let new = NewEvent {
        source: source.id,
        event_id: &event_id,
        kind: &kind,
        body,
        is_delivery,
    };
    let Some(seq) = store::events::insert(tx.db, &new, &status, tx.now)? else {
        return Ok((Ack::Duplicate, None));
    };
    report(tx, source.name(), &event_id, None, &status)?;
    let ack = if status.state == EventState::Ignored {
        Ack::Ignored
    } else {
        Ack::Accepted
    };
    Ok((ack, observation.map(|observation| (seq, observation))))
}

/// Sets aside an event that seems to be another shop's, unless we know its payment or an order lists it.
fn triage_own(
    tx: &Tx,
    source: &LiveSource,
    content: Content,
    foreign: Option<Foreign>,
) -> Result<Triage> {
    if let (
        Some(Foreign {
            reason,
            checkout_id,
            marks,
        }),
        Some(subject),
    ) = (foreign, content.subject())
        && store::payments::by_id(tx.db, source.provider_name(), subject)?.is_none()
        && !ownership::is_listed_here(tx, source, subject, checkout_id.as_deref(), &marks)?
    {
        if let Some(checkout_id) = &checkout_id {
            store::events::note_foreign_checkout(tx.db, checkout_id, subject)?;
        }
        return Ok(set_aside(subject, reason));
    }
    Ok(triage(tx, content))
}

/// It is read again if the source's settings change, or an order lists its `subject`.
pub(super) fn set_aside(subject: &str, reason: String) -> Triage {
    let status = EventStatus::new(EventState::Ignored, Some(subject.to_owned()));
    Triage {
        status: status.because(EventReason::Setting, reason),
        observation: None,
    }
}

pub(super) fn triage(tx: &Tx, content: Content) -> Triage {
    let status = match content {
        Content::Observation(observation) => {
            let mut status = EventStatus::new(EventState::Done, None);
            if observation.facts.unit_unknown {
                status = status.because(
                    EventReason::Setting,
                    "Its amounts wait for the source's currency_decimals.",
                );
            }
            return Triage {
                status,
                observation: Some(*observation),
            };
        }
        // Whoever fetched it takes it in.
        Content::Subscription(_) => EventStatus::new(EventState::Done, None),
        Content::NeedsLookup(subject) => EventStatus {
            due_at: Some(tx.now),
            ..EventStatus::new(EventState::Pending, Some(subject))
        },
        Content::Ignored(reason, text) => {
            EventStatus::new(EventState::Ignored, None).because(reason, text)
        }
        Content::Invalid(text) => {
            EventStatus::new(EventState::Invalid, None).because(EventReason::Content, text)
        }
    };
    Triage {
        status,
        observation: None,
    }
}

/// Stores a known event's new status, and returns what it has to apply.
pub(super) fn update(tx: &Tx, event: &Event, triage: Triage) -> Result<Option<Observed>> {
    let status = EventStatus {
        attempts: event.status.attempts,
        payment_seq: event.status.payment_seq,
        ..triage.status
    };
    store::events::set_status(tx.db, event, &status)?;
    let source = tx.source_name(event.source)?;
    report(
        tx,
        &source,
        &event.event_id,
        event.status.subject.as_deref(),
        &status,
    )?;
    if event.status.state == EventState::Invalid
        && !store::events::has_invalid(tx.db, event.source)?
    {
        notices::close(tx, NoticeKind::InvalidEvent, &source)?;
    }
    Ok(triage
        .observation
        .map(|observation| (event.seq, observation)))
}

/// Tells the owner of an event that was set aside. `about` is its subject, so that a refund with several events is reported once.
fn report(
    tx: &Tx,
    source: &str,
    event_id: &str,
    about: Option<&str>,
    status: &EventStatus,
) -> Result<()> {
    let Some(error) = &status.error else {
        return Ok(());
    };
    if status.reason == Some(EventReason::StrayRefund) {
        let message = format!("At {source}: {error}");
        let subject = about.unwrap_or(event_id);
        return notices::open_once(tx, &Notice::new(NoticeKind::StrayRefund, subject, message));
    }
    let message = format!(
        "Webhook {event_id} from {source} is {}. {error}",
        status.state
    );
    let kind = match (status.state, status.reason) {
        (EventState::Invalid, _) => NoticeKind::InvalidEvent,
        // Those with a subject are another shop's on a shared account, which is routine.
        (EventState::Ignored, Some(EventReason::Setting)) if status.subject.is_none() => {
            NoticeKind::IgnoredEvents
        }
        _ => {
            tx.db.log(log::Level::Info, || message);
            return Ok(());
        }
    };
    notices::open(tx, &Notice::new(kind, source, message))
}

/// Reads a stored event again, under today's settings.
pub fn reread(tx: &Tx, seq: i64) -> Result<()> {
    let Some(event) = store::events::get(tx.db, seq)? else {
        return Ok(());
    };
    let source = tx.configured_source(event.source)?;
    let Some(body) = store::bodies::get(tx.db, seq)? else {
        let fix = "have the provider's records read with `paidonce sync`";
        return Err(Error::Conflict(format!(
            "the event's body is no longer kept; {fix}"
        )));
    };
    let parsed = source.provider.parse(&body).map_err(Error::Conflict)?;
    let observed = update(
        tx,
        &event,
        triage_own(tx, source, parsed.content, parsed.foreign)?,
    )?;
    apply(tx, source, observed.into_iter().collect(), &event.kind)
}

/// Applies what some events tell of one payment, in one decision.
pub(super) fn apply(
    tx: &Tx,
    source: &LiveSource,
    mut observed: Vec<Observed>,
    cause: &str,
) -> Result<()> {
    let Some((_, first)) = observed.first() else {
        return Ok(());
    };
    let payment_id = first.payment_id.clone();
    if source.provider.shares_its_account() {
        observed.extend(take_back_ignored(tx, source, &payment_id)?);
    }
    let (events, observations): (Vec<_>, Vec<_>) = observed.into_iter().unzip();
    let mut payment = apply::observe(tx, source, &payment_id, observations, Cause::News(cause))?;
    for seq in events {
        store::events::link_to_payment(tx.db, seq, payment.seq)?;
        payment = restore::clear::by_webhook(tx, source, seq, payment)?;
        if payment.assessment.forgotten {
            store::retention::erase_event_body(tx.db, seq)?;
        }
    }
    Ok(())
}

/// Applies what we have fetched of a payment, with no event of its own.
pub fn apply_fetched(
    tx: &Tx,
    source: &LiveSource,
    observation: Observation,
    cause: Cause,
) -> Result<Payment> {
    let id = observation.payment_id.clone();
    let (events, mut observations): (Vec<_>, Vec<_>) =
        take_back_ignored(tx, source, &id)?.into_iter().unzip();
    observations.push(observation);
    let payment = apply::observe(tx, source, &id, observations, cause)?;
    for seq in events {
        store::events::link_to_payment(tx.db, seq, payment.seq)?;
    }
    Ok(payment)
}

/// The payment has turned out to be ours, and so have its earlier events that seemed to be another shop's.
fn take_back_ignored(tx: &Tx, source: &LiveSource, payment_id: &str) -> Result<Vec<Observed>> {
    let mut observed = Vec::new();
    for event in store::events::unapplied_about(tx.db, source.id, payment_id)? {
        if event.status.reason == Some(EventReason::Setting)
            && let Some(body) = store::bodies::get(tx.db, event.seq)?
        {
            let parsed = source.provider.parse(&body).map_err(Error::Conflict)?;
            observed.extend(update(tx, &event, triage(tx, parsed.content))?);
        }
    }
    Ok(observed)
}
