//! Catching up with a provider whose webhooks may have been lost.

use super::{
    events::{self, Ack},
    known::{self, Known},
};
use crate::{
    app::{history::Cause, notices, payments::apply},
    context::{App, Error, LiveSource, Result, Tx},
    domain::{
        failure::{Failure, FailureKind},
        notice::{Notice, NoticeKind},
        time::{MINUTE, Millis},
    },
    providers::{Page, ParsedEvent, Polling},
    store::{self, sources::Cursor},
};

/// Each window reaches back this far into the last, for records that appear late and clocks that differ.
const OVERLAP: Millis = 15 * MINUTE;
/// Every so many polls, one goes over everything since the source's start.
const POLLS_PER_SWEEP: i64 = 360;

#[derive(Clone, Copy, PartialEq)]
pub enum PollScope {
    /// From the stored cursor, with a sweep when one is due.
    Routine,
    /// As `Routine`, with a sweep if the provider needs them.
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
    let (id, started) = (source.id, app.now());
    let cursor = app.read(|tx| Ok(store::sources::get(tx.db, id)?.cursor))?;
    let from = window_start(source, scope, cursor, started)?;

    let mut found = 0;
    let outcome = each_page(app, source, from, |page| {
        found += store_page(app, source, page)?;
        on_page(found);
        Ok(())
    });
    let watch_from = match outcome {
        Ok(watch_from) => watch_from,
        Err(Error::Provider(failure)) => {
            let message = format!("Polling {} fails. {failure}", source.name());
            let notice = Notice::new(NoticeKind::SourceFailing, source.name(), message);
            app.write(move |tx| notices::open(tx, &notice))?;
            return Err(failure.into());
        }
        Err(error) => return Err(error),
    };

    let is_sweep = from <= source.poll_from;
    // A window that the owner chose may leave a gap after the cursor.
    let moves_cursor = is_sweep || !matches!(scope, PollScope::Since(_));
    let swept_at = if is_sweep {
        Some(started)
    } else {
        cursor.swept_at
    };
    app.write(move |tx| {
        // The cursor moves only here, once the whole window is stored.
        if moves_cursor {
            store::sources::set_cursor(
                tx.db,
                id,
                Cursor {
                    polled_to: Some(started),
                    swept_at,
                    watch_from,
                },
            )?;
        }
        store::events::retry_after_outage(tx.db, id, tx.now)?;
        notices::close(tx, NoticeKind::SourceFailing, &tx.source_name(id)?)
    })?;
    Ok(found)
}

fn polling(source: &LiveSource) -> Result<&dyn Polling, Failure> {
    source
        .provider
        .polling()
        .ok_or_else(|| Failure::new(FailureKind::Configuration, "this provider cannot be polled"))
}

fn window_start(
    source: &LiveSource,
    scope: PollScope,
    cursor: Cursor,
    now: Millis,
) -> Result<Millis> {
    let polled_to = match (scope, cursor.polled_to) {
        (PollScope::Since(from), _) => return Ok(from),
        (PollScope::Sweep, _) | (_, None) => return Ok(source.poll_from),
        (PollScope::Routine | PollScope::AtStart, Some(polled_to)) => polled_to,
    };
    let sweep_gap = source
        .config
        .poll
        .unwrap_or(MINUTE)
        .saturating_mul(POLLS_PER_SWEEP);
    let is_sweep_due = scope == PollScope::AtStart
        || cursor
            .swept_at
            .is_none_or(|swept_at| now - swept_at >= sweep_gap);
    if is_sweep_due && polling(source)?.needs_sweeps() {
        return Ok(source.poll_from);
    }
    let from = (polled_to.min(now) - OVERLAP).min(cursor.watch_from.unwrap_or(Millis::MAX));
    Ok(from.max(source.poll_from))
}

/// Returns the creation time of the oldest payment that may still change unannounced.
/// If a record was skipped it fails at the end, so that the window is read again.
pub(super) fn each_page(
    app: &App,
    source: &LiveSource,
    from: Millis,
    mut visit: impl FnMut(Page) -> Result<()>,
) -> Result<Option<Millis>> {
    let mut poll = polling(source)?.poll(from);
    let mut watch_from = None;
    let mut skipped = None;
    loop {
        let page = poll
            .next_page(&Known { app, source })
            .inspect_err(|failure| source.note_rate_limit(failure, app.now()));
        let Some(mut page) = page? else { break };
        watch_from = [watch_from, page.watch_from].into_iter().flatten().min();
        skipped = skipped.or(page.skipped.take());
        visit(page)?;
    }
    match skipped {
        Some(failure) => {
            source.note_rate_limit(&failure, app.now());
            Err(failure.into())
        }
        None => Ok(watch_from),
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
    let (id, events) = (source.id, parse_events(source, events));
    if events.is_empty() && observations.is_empty() {
        return Ok(0);
    }
    app.write(move |tx: &Tx| {
        let source = tx.configured_source(id)?;
        let mut found = 0;
        for (event, body) in events {
            if events::take_in(tx, source, event, &body, false)? == Ack::Accepted {
                found += 1;
            }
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
