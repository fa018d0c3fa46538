//! Catching up with a provider whose webhooks may have been lost.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Error, Result, Service, Tx, lookups::SourceMemory, views::PaymentView};
use crate::{
    domain::{
        facts::{Facts, Observation},
        retry::Failure,
        states::NoticeKind,
        time::{MINUTE, Millis},
    },
    providers::{Catch, Meaning, Memory},
    store::Cursor,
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
    /// As `Since`, with nothing stored.
    Preview(Millis),
}

#[derive(Default, Serialize)]
pub struct SyncReport {
    /// Events or invoices that told something new.
    pub found: usize,
    /// In a preview, each payment as it would then stand.
    pub payments: BTreeMap<String, PaymentView>,
}

struct Catcher<'a> {
    memory: SourceMemory<'a>,
    is_preview: bool,
    /// In a preview, all that was seen: it is applied at the end, in one transaction that is undone.
    seen: BTreeMap<String, Vec<Observation>>,
    found: usize,
    on_page: &'a dyn Fn(usize),
}

impl Memory for Catcher<'_> {
    fn now(&self) -> Millis {
        self.memory.now()
    }

    fn facts(&self, payment_id: &str) -> Result<Option<Facts>, Failure> {
        self.memory.facts(payment_id)
    }

    fn payment_of_refund(&self, refund_id: &str) -> Result<Option<String>, Failure> {
        self.memory.payment_of_refund(refund_id)
    }
}

impl Catcher<'_> {
    fn store(&mut self, job: impl FnOnce(&Tx, &str) -> Result<usize> + Clone + Send + 'static) -> Result<(), Failure> {
        let source = self.memory.source.to_owned();
        self.found += self.memory.service.write(move |tx| job(tx, &source)).map_err(Error::into_failure)?;
        (self.on_page)(self.found);
        Ok(())
    }
}

impl Catch for Catcher<'_> {
    fn events(&mut self, bodies: Vec<Vec<u8>>) -> Result<(), Failure> {
        let provider = &self.memory.service.shop.source(self.memory.source).map_err(Error::into_failure)?.provider;
        let read: Vec<_> = bodies.into_iter().filter_map(|body| Some((provider.read(&body).ok()?, body))).collect();
        if !self.is_preview {
            return self.store(move |tx, source| {
                let receipts = read.into_iter().map(|(reading, body)| tx.take_in(source, reading, &body, false));
                Ok(receipts
                    .collect::<Result<Vec<_>>>()?
                    .into_iter()
                    .filter(|receipt| *receipt == super::Receipt::Accepted)
                    .count())
            });
        }
        for (reading, body) in read.into_iter().filter(|(reading, _)| reading.foreign.is_none()) {
            let meanings = match reading.meaning {
                Meaning::Lookup(subject) => provider.look_up(&subject, &[body], &self.memory)?,
                meaning => vec![meaning],
            };
            if let Some(Meaning::Observed(observation)) = meanings.into_iter().next() {
                self.observations(vec![*observation], 0)?;
            }
        }
        Ok(())
    }

    fn observations(&mut self, observations: Vec<Observation>, fetched_at: Millis) -> Result<(), Failure> {
        if self.is_preview || observations.is_empty() {
            observations.into_iter().for_each(|seen| self.seen.entry(seen.payment_id.clone()).or_default().push(seen));
            return Ok(());
        }
        self.store(move |tx, source| {
            let mut changed = 0;
            for observation in observations {
                let id = observation.payment_id.clone();
                if !tx.is_overtaken(source, &id, fetched_at)? {
                    changed += usize::from(tx.apply(source, &id, vec![observation], "poll")?.updated_at == tx.now);
                }
            }
            Ok(changed)
        })
    }
}

impl Service {
    /// When the provider will take a call again, if it has asked us to wait.
    pub fn quiet_until(&self, source: &str) -> Result<Millis> {
        Ok(self.shop.source(source)?.quiet_until())
    }

    /// `on_page` hears how much has been found so far.
    pub fn poll(&self, source: &str, scope: PollScope, on_page: &dyn Fn(usize)) -> Result<SyncReport> {
        let live = self.shop.source(source)?;
        let (since, started) = (self.shop.policies[source].since, self.now());
        let cursor = self.read(|tx| Ok(tx.db.source(source)?.map(|row| row.cursor).unwrap_or_default()))?;
        let sweep_gap = self.config().sources[source].poll.unwrap_or(MINUTE).saturating_mul(POLLS_PER_SWEEP);
        let is_sweep_due = live.provider.needs_sweeps()
            && (scope == PollScope::AtStart || cursor.swept_at.is_none_or(|swept_at| started - swept_at >= sweep_gap));
        let from = match (scope, cursor.polled_to) {
            (PollScope::Since(from) | PollScope::Preview(from), _) => from,
            (PollScope::Routine | PollScope::AtStart, Some(polled_to)) if !is_sweep_due => {
                (polled_to.min(started) - OVERLAP).min(cursor.watch_from.unwrap_or(Millis::MAX)).max(since)
            }
            _ => since,
        };
        let is_preview = matches!(scope, PollScope::Preview(_));
        let memory = SourceMemory { service: self, source };
        let mut catcher = Catcher { memory, is_preview, seen: BTreeMap::new(), found: 0, on_page };
        let outcome = live.provider.poll(from, &mut catcher).inspect_err(|failure| live.heed(failure, self.now()));
        let source = source.to_owned();
        if is_preview {
            outcome?;
            return self.preview(source, catcher.seen);
        }
        // The cursor moves only here, once the whole window is stored.
        let moved = outcome.clone().map(|watch_from| Cursor {
            polled_to: Some(started),
            swept_at: if from <= since { Some(started) } else { cursor.swept_at },
            watch_from,
        });
        let covers_window = from <= since || !matches!(scope, PollScope::Since(_));
        self.write(move |tx| match moved {
            Ok(cursor) => {
                covers_window.then(|| tx.db.set_cursor(&source, cursor)).transpose()?;
                tx.db.hasten_events(&source, false, tx.now)?;
                tx.close_notice(NoticeKind::SourceFailing, &source)
            }
            Err(failure) => {
                tx.open_notice(NoticeKind::SourceFailing, &source, format!("Polling {source} fails. {failure}"), None)
            }
        })?;
        outcome?;
        Ok(SyncReport { found: catcher.found, ..SyncReport::default() })
    }

    fn preview(&self, source: String, seen: BTreeMap<String, Vec<Observation>>) -> Result<SyncReport> {
        let mut report = SyncReport::default();
        let seen: Vec<_> = seen.into_iter().collect();
        for batch in seen.chunks(200) {
            let (source, batch) = (source.clone(), batch.to_vec());
            report.payments.extend(self.rehearse(move |tx| {
                let mut changed = Vec::new();
                for (id, observations) in batch {
                    let payment = tx.apply(&source, &id, observations, "preview")?;
                    if payment.updated_at == tx.now {
                        changed.push((id, tx.payment_view(&payment)?));
                    }
                }
                Ok(changed)
            })?);
        }
        report.found = report.payments.len();
        Ok(report)
    }

    /// Runs a job and undoes it.
    fn rehearse<T: Send + 'static>(&self, job: impl FnOnce(&Tx) -> Result<T> + Clone + Send + 'static) -> Result<T> {
        let (keep, kept) = std::sync::mpsc::channel();
        let undone = self.write(move |tx| -> Result<std::convert::Infallible> {
            let _ = keep.send(job(tx)?);
            Err(Error::Conflict("it was only a preview".to_owned()))
        });
        let Err(error) = undone;
        kept.try_recv().map_err(|_| error)
    }
}
