//! Catching up with a provider whose webhooks may have been lost.

use indexmap::IndexMap;

use super::{
    events::{self, Ack, Observed},
    known::{self, Known},
    sweep::Sweep,
};
use crate::{
    app::{history::Cause, notices, payments::apply, presence, sources::clock},
    context::{App, Error, LiveSource, Result, Tx},
    domain::{
        failure::{Failure, FailureKind},
        notice::{Notice, NoticeKind},
        skew,
        text::count,
        time::{DAY, MINUTE, Millis, iso_date},
    },
    providers::{Page, ParsedEvent, Poll, Polling, Span},
    store::{
        self,
        bodies::Body,
        doubts::SourceDoubt,
        sources::{Cursor, SourceRecord},
    },
};

/// Each window reaches back this far into the last, for records that appear late.
const OVERLAP: Millis = 15 * MINUTE;

#[derive(Clone, Copy, PartialEq)]
pub enum PollScope {
    /// From the stored cursor, with a stretch of a sweep when one is due.
    Routine,
    /// As `Routine`, and a sweep is due.
    AtStart,
    /// Everything since the source's start.
    Sweep,
    Since(Millis),
}

/// Returns how many records told something new. `on_page` hears the count so far.
pub fn poll(
    app: &App,
    source: &LiveSource,
    scope: PollScope,
    on_page: &dyn Fn(usize),
) -> Result<usize> {
    presence::tick(app)?;
    let (id, started) = (source.id, app.now());
    let (record, doubts) = app.read(|tx| {
        Ok((
            store::sources::get(tx.db, id)?,
            store::doubts::of_source(tx.db, id)?,
        ))
    })?;
    let everything = everything(source, &record)?;
    let (span, is_whole) = window(source, record.cursor, everything, scope)?;
    let is_sweep = span.from <= everything.from;
    let sweep = match scope {
        _ if is_sweep => Sweep::whole(started),
        PollScope::Since(_) => Sweep::default(),
        _ => Sweep::next(
            source,
            record.cursor,
            scope == PollScope::AtStart,
            span.from,
            started,
        ),
    };

    let mut found = 0;
    let visit = |page| {
        found += store_page(app, source, page)?;
        on_page(found);
        Ok(())
    };
    let stretch = sweep.read_before.map(|before| (everything, before));
    let reached = read_pages(app, source, (span, is_whole), stretch, visit)
        .or_else(|error| report_failure(app, source, error))?;

    // A window that the owner chose may leave a gap after the cursor.
    let moves_cursor = is_sweep || !matches!(scope, PollScope::Since(_));
    let cursor = Cursor {
        polled_to: Some(source.provider_time(started)),
        swept_at: sweep.began_at,
        watch_from: reached.watch_from,
        sweep_before: reached.resume_before,
        clock_lead: source.clock_lead().unwrap_or(0),
    };
    let must_start_over = app.write(move |tx| {
        let source = tx.configured_source(id)?;
        presence::check_by_provider(tx, source)?;
        clock::check_start(tx, source)?;
        let must_start_over = moves_cursor && move_cursor(tx, source, &record, cursor, doubts)?;
        // Where a payment can change unannounced, so can a subscriber.
        if sweep.checks_subscribers && polling(source)?.sweeps().is_some() {
            store::subscriptions::check_all(tx.db, id, tx.now)?;
        }
        store::events::retry_after_outage(tx.db, id, tx.now)?;
        notices::close(tx, NoticeKind::SourceFailing, source.name())?;
        Ok(must_start_over)
    })?;
    if must_start_over {
        found += poll(app, source, PollScope::Sweep, on_page)?;
    }
    Ok(found)
}

/// Reads the poll's own window, and then a stretch of a sweep if there is one.
fn read_pages(
    app: &App,
    source: &LiveSource,
    (span, is_whole): (Span, bool),
    stretch: Option<(Span, Millis)>,
    mut visit: impl FnMut(Page) -> Result<()>,
) -> Result<Reached> {
    let polling = polling(source)?;
    let recent = if is_whole {
        polling.poll(span)
    } else {
        polling.poll_lightly(span)
    };
    let watch_from = each_page(app, source, recent, &mut visit)?.watch_from;
    let mut resume_before = None;
    if let (Some(sweeps), Some((everything, before))) = (polling.sweeps(), stretch) {
        let older = sweeps.stretch(everything, before);
        resume_before = each_page(app, source, older, &mut visit)?.resume_before;
    }
    Ok(Reached {
        watch_from,
        resume_before,
    })
}

/// Tells the owner if it is the provider that failed, and passes the error on.
fn report_failure<T>(app: &App, source: &LiveSource, error: Error) -> Result<T> {
    if let Error::Provider(failure) = &error {
        let message = format!("Polling {} fails. {failure}", source.name());
        let notice = Notice::new(NoticeKind::SourceFailing, source.name(), message);
        app.write(move |tx| notices::open(tx, &notice))?;
    }
    Err(error)
}

/// The cursor moves only here, once the whole window is stored. True if the poll must start over instead.
fn move_cursor(
    tx: &Tx,
    source: &LiveSource,
    before: &SourceRecord,
    mut cursor: Cursor,
    doubts: Vec<SourceDoubt>,
) -> Result<bool> {
    let after = store::sources::get(tx.db, source.id)?;
    if began_too_late(source, before, &after, cursor) {
        store::sources::set_cursor(tx.db, source.id, Cursor::default())?;
        return Ok(true);
    }
    // A doubt that began during this poll still needs its sweep.
    if before.cursor.swept_at.is_some() && after.cursor.swept_at.is_none() {
        cursor.swept_at = None;
    }
    report_out_of_reach(tx, source, before)?;
    store::sources::set_cursor(tx.db, source.id, cursor)?;
    for mut doubt in doubts {
        doubt.is_polled = true;
        store::doubts::update(tx.db, &doubt)?;
    }
    Ok(false)
}

/// The provider no longer lists all that happened since the poll before, or the source's start.
fn report_out_of_reach(tx: &Tx, source: &LiveSource, before: &SourceRecord) -> Result<()> {
    let Some(reach) = polling(source)?.reach() else {
        return Ok(());
    };
    let polled_to = before.cursor.polled_to.unwrap_or(before.since);
    let oldest_listed = source.provider_time(tx.now) - reach;
    if polled_to >= oldest_listed {
        return Ok(());
    }
    let (first, last) = (iso_date(polled_to), iso_date(oldest_listed));
    let days = if first == last {
        format!("on {first}")
    } else {
        format!("from {first} to {last}")
    };
    let message = format!(
        "{} lists only {} of events, so payments and refunds at {} {days} may have been missed. \
         Look for them in its dashboard.",
        source.config.provider.title(),
        count(reach / DAY, "day"),
        source.name(),
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::OutOfReach, source.name(), message),
    )
}

/// All that was created since the source's start, or could still be paid then.
fn everything(source: &LiveSource, record: &SourceRecord) -> Result<Span> {
    let start = earliest(source, record);
    let from = (start - polling(source)?.payable_for()).max(0);
    Ok(Span { from, start })
}

/// The time from which polling takes payments in.
fn earliest(source: &LiveSource, record: &SourceRecord) -> Millis {
    let recorded = record
        .catch_up_from
        .map_or(record.since, |from| from.min(record.since));
    source.config.since.unwrap_or(recorded)
}

/// The poll has shown that the source's start or its cursor came from a clock that was ahead.
fn began_too_late(
    source: &LiveSource,
    before: &SourceRecord,
    after: &SourceRecord,
    cursor: Cursor,
) -> bool {
    let was_cursor_ahead = before
        .cursor
        .polled_to
        .zip(cursor.polled_to)
        .is_some_and(|(old, new)| skew::was_set_back(old, new));
    was_cursor_ahead || earliest(source, after) < earliest(source, before)
}

pub(super) fn polling(source: &LiveSource) -> Result<&dyn Polling, Failure> {
    source
        .provider
        .polling()
        .ok_or_else(|| Failure::new(FailureKind::Configuration, "this provider cannot be polled"))
}

/// What the poll reads, and whether it must leave nothing for later.
fn window(
    source: &LiveSource,
    cursor: Cursor,
    everything: Span,
    scope: PollScope,
) -> Result<(Span, bool)> {
    let polled_to = match (scope, cursor.polled_to) {
        (PollScope::Since(from), _) => return Ok((Span::all_from(from), true)),
        (PollScope::Sweep, _) | (_, None) => return Ok((everything, true)),
        (PollScope::Routine | PollScope::AtStart, Some(polled_to)) => polled_to,
    };
    // After a restore or a gap, the doubt must reach all that has changed.
    if cursor.swept_at.is_none() && polling(source)?.sweeps().is_some() {
        return Ok((everything, true));
    }
    let from = (polled_to - OVERLAP)
        .min(cursor.watch_from.unwrap_or(Millis::MAX))
        .max(everything.from);
    Ok((Span { from, ..everything }, false))
}

/// What the pages have told beyond their records. The fields are as in `Page`.
#[derive(Default)]
pub(super) struct Reached {
    watch_from: Option<Millis>,
    resume_before: Option<Millis>,
}

/// If a record was skipped it fails at the end, so that the window is read again.
pub(super) fn each_page(
    app: &App,
    source: &LiveSource,
    mut poll: Box<dyn Poll + '_>,
    mut visit: impl FnMut(Page) -> Result<()>,
) -> Result<Reached> {
    let mut reached = Reached::default();
    let mut skipped = None;
    loop {
        let page = poll
            .next_page(&Known { app, source })
            .inspect_err(|failure| source.note_rate_limit(failure, app.now()));
        let Some(mut page) = page? else { break };
        source.note_reply_time(app.now());
        reached = Reached {
            watch_from: [reached.watch_from, page.watch_from]
                .into_iter()
                .flatten()
                .min(),
            resume_before: page.resume_before,
        };
        skipped = skipped.or(page.skipped.take());
        visit(page)?;
    }
    match skipped {
        Some(failure) => {
            source.note_rate_limit(&failure, app.now());
            Err(failure.into())
        }
        None => Ok(reached),
    }
}

/// Each event that has an id and a type, with its body.
pub(super) fn parse_events(
    source: &LiveSource,
    bodies: Vec<Vec<u8>>,
) -> Vec<(ParsedEvent, Vec<u8>)> {
    bodies
        .into_iter()
        .filter_map(|body| Some((source.provider.parse(&body).ok()?, body)))
        .collect()
}

fn store_page(app: &App, source: &LiveSource, page: Page) -> Result<usize> {
    let Page {
        events,
        observations,
        fetched_at,
        ..
    } = page;
    let id = source.id;
    let events: Vec<_> = parse_events(source, events)
        .into_iter()
        .map(|(event, body)| (event, Body::pack(&body)))
        .collect();
    if events.is_empty() && observations.is_empty() {
        return Ok(0);
    }
    app.write(move |tx: &Tx| {
        let source = tx.configured_source(id)?;
        let mut found = 0;
        // One decision for each payment, so that its entries are booked from all that the page tells.
        let mut by_payment = IndexMap::<String, (String, Vec<Observed>)>::new();
        for (event, body) in events {
            let kind = event.kind.clone();
            let (ack, observed) = events::store_once(tx, source, event, &body, false)?;
            found += usize::from(ack == Ack::Accepted);
            if let Some(observed) = observed {
                by_payment
                    .entry(observed.1.payment_id.clone())
                    .or_insert((kind, Vec::new()))
                    .1
                    .push(observed);
            }
        }
        for (kind, observed) in by_payment.into_values() {
            events::apply(tx, source, observed, &kind)?;
        }
        for observation in observations {
            let payment_id = observation.payment_id.clone();
            if known::is_stale(tx, source, &payment_id, fetched_at)? {
                continue;
            }
            if apply::observe(
                tx,
                source,
                &payment_id,
                vec![observation],
                Cause::News("poll"),
            )?
            .updated_at
                == tx.now
            {
                found += 1;
            }
        }
        Ok(found)
    })
}
