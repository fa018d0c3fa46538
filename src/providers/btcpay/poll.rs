//! Catching up from Greenfield's lists.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Btcpay, event,
    invoice::{self, Invoice},
    lookup::fetch_with_refunds,
    odd_answer,
    open_refunds::{self, DueRefund},
    refund::{self, PullPayment},
    stray_refunds,
};
use crate::{
    domain::{
        failure::Failure,
        ids::is_plain_id,
        payment::facts::{Observation, Status},
        time::{DAY, Millis, SECOND, from_seconds},
    },
    providers::{KnownPayments, Page, Poll, Polling, Span, Sweeps, api::from_json},
};

const PAGE_SIZE: usize = 250;
/// No store has so many invoices in one second, or so many pages. Past these, its list does not end.
const LARGEST_PAGE: usize = 64_000;
const MOST_PAGES: usize = 40_000;
const PAGES_IN_A_STRETCH: usize = 2;

impl Polling for Btcpay {
    fn poll(&self, span: Span) -> Box<dyn Poll + '_> {
        Run::start(self, span, Extent::Whole)
    }

    fn poll_lightly(&self, span: Span) -> Box<dyn Poll + '_> {
        Run::start(self, span, Extent::Light)
    }

    /// A store's longest expiry is 24 days, and it can be monitored for as long again.
    fn payable_for(&self) -> Millis {
        48 * DAY
    }

    /// An invoice of any age can be marked by hand.
    fn sweeps(&self) -> Option<&dyn Sweeps> {
        Some(self)
    }
}

impl Sweeps for Btcpay {
    fn stretch(&self, span: Span, before: Millis) -> Box<dyn Poll + '_> {
        Run::start(self, span, Extent::Stretch { before })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    Light,
    Stretch { before: Millis },
}

struct Run<'a> {
    btcpay: &'a Btcpay,
    span: Span,
    extent: Extent,
    stage: Stage,
    pages: usize,
    /// By each word of their names that may be an invoice's id.
    pull_payments: BTreeMap<String, Vec<PullPayment>>,
}

/// Refunds come first, so that an invoice that was refunded while we were away is never delivered.
enum Stage {
    Start,
    /// Those still to be looked at.
    Refunds(std::vec::IntoIter<DueRefund>),
    /// The next page: up to `take` invoices, created no later than the second `end`.
    Invoices {
        end: Option<i64>,
        take: usize,
    },
    Finished,
}

/// What paging needs of an invoice. The rest is read one invoice at a time, so that an odd one spoils no page.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Times {
    created_time: i64,
    monitoring_expiration: Option<i64>,
}

impl Times {
    fn is_monitored_at(&self, instant: Millis) -> bool {
        self.monitoring_expiration
            .is_some_and(|end| from_seconds(end) >= instant)
    }

    fn was_over_before(&self, instant: Millis) -> bool {
        from_seconds(self.created_time) < instant && !self.is_monitored_at(instant)
    }
}

#[derive(Deserialize)]
struct Id {
    id: String,
}

impl Poll for Run<'_> {
    fn next_page(&mut self, known: &dyn KnownPayments) -> Result<Option<Page>, Failure> {
        let mut page = Page {
            fetched_at: known.now(),
            ..Page::default()
        };
        match &mut self.stage {
            Stage::Start => self.list_refunds(&mut page, known)?,
            Stage::Refunds(left) => match left.next() {
                Some(due) => self.refresh_refund(&mut page, &due, known)?,
                None => {
                    self.stage = Stage::Invoices {
                        end: None,
                        take: PAGE_SIZE,
                    }
                }
            },
            &mut Stage::Invoices { end, take } => {
                self.pages += 1;
                if take > LARGEST_PAGE || self.pages > MOST_PAGES {
                    return Err(odd_answer("a list of invoices that does not end"));
                }
                self.stage = self.read_invoices(&mut page, end, take, known)?;
                self.end_stretch_if_long(&mut page);
            }
            Stage::Finished => return Ok(None),
        }
        Ok(Some(page))
    }
}

/// One bad record must not keep the others back, unless BTCPay has asked us to wait.
/// `retry` gives the event that has it looked up by itself.
fn add_to(
    page: &mut Page,
    news: Result<Option<Observation>, Failure>,
    retry: impl FnOnce() -> Option<Vec<u8>>,
) -> Result<(), Failure> {
    match news {
        Ok(observation) => page.observations.extend(observation),
        Err(failure) if failure.retry_after.is_some() => return Err(failure),
        Err(failure) => match retry() {
            Some(event) => page.events.push(event),
            None => _ = page.skipped.get_or_insert(failure),
        },
    }
    Ok(())
}

impl<'a> Run<'a> {
    fn start(btcpay: &'a Btcpay, span: Span, extent: Extent) -> Box<Self> {
        // BTCPay's times are whole seconds.
        let start = span.start / SECOND * SECOND;
        Box::new(Self {
            btcpay,
            span: Span { start, ..span },
            extent,
            stage: Stage::Start,
            pages: 0,
            pull_payments: BTreeMap::new(),
        })
    }

    /// Not in the middle of a second that fills a page, which the next stretch would never get past.
    fn end_stretch_if_long(&mut self, page: &mut Page) {
        if matches!(self.extent, Extent::Stretch { .. })
            && self.pages >= PAGES_IN_A_STRETCH
            && let Stage::Invoices {
                end,
                take: PAGE_SIZE,
            } = self.stage
        {
            page.resume_before = end.map(from_seconds);
            self.stage = Stage::Finished;
        }
    }

    fn list_refunds(&mut self, page: &mut Page, known: &dyn KnownPayments) -> Result<(), Failure> {
        let pulls = refund::list_pull_payments(self.btcpay)?;
        for pull in &pulls {
            for word in pull.words() {
                self.pull_payments
                    .entry(word.to_owned())
                    .or_default()
                    .push(pull.clone());
            }
        }
        let most_strays = match self.extent {
            Extent::Stretch { .. } => 0,
            Extent::Light => stray_refunds::IN_A_LIGHT_POLL,
            Extent::Whole => usize::MAX,
        };
        page.events =
            stray_refunds::events(self.btcpay, &pulls, self.span.start, most_strays, known)?;
        self.stage = match self.extent {
            Extent::Stretch { before } => Stage::Invoices {
                end: Some(before / SECOND),
                take: PAGE_SIZE,
            },
            Extent::Whole => {
                Stage::Refunds(open_refunds::due(self.btcpay, pulls, known)?.into_iter())
            }
            Extent::Light => Stage::Refunds(
                open_refunds::take_turns(
                    self.btcpay,
                    open_refunds::due(self.btcpay, pulls, known)?,
                )
                .into_iter(),
            ),
        };
        Ok(())
    }

    fn refunds_of(
        &self,
        invoice: &str,
        known: &dyn KnownPayments,
    ) -> Result<Vec<&PullPayment>, Failure> {
        let mut refunds = Vec::new();
        for pull in self.pull_payments.get(invoice).into_iter().flatten() {
            if pull.is_for(invoice, self.btcpay, known)? {
                refunds.push(pull);
            }
        }
        Ok(refunds)
    }

    /// Reads the refund's invoice again.
    fn refresh_refund(
        &self,
        page: &mut Page,
        due: &DueRefund,
        known: &dyn KnownPayments,
    ) -> Result<(), Failure> {
        let DueRefund {
            pull,
            invoice,
            is_unclaimed,
        } = due;
        // One request shows that it still is.
        if *is_unclaimed
            && refund::fetch_offer(self.btcpay, pull).is_ok_and(|offer| offer.paid.amount.is_zero())
        {
            return Ok(());
        }
        // All of its refunds at once, or one that was made in parts would look partial at first.
        let news = self.refunds_of(invoice, known).and_then(|pulls| {
            let ids = pulls.into_iter().chain([pull]).map(|pull| pull.id.clone());
            fetch_with_refunds(self.btcpay, invoice, ids.collect(), known)
        });
        add_to(page, news.map(Some), || {
            is_plain_id(&pull.id).then(|| {
                event::for_unread(&self.btcpay.store_id, invoice, Some(&pull.id), &pull.id)
            })
        })
    }

    /// Fills the page, and returns what comes next.
    fn read_invoices(
        &self,
        page: &mut Page,
        end: Option<i64>,
        take: usize,
        known: &dyn KnownPayments,
    ) -> Result<Stage, Failure> {
        let api = &self.btcpay.api;
        let until = end.map(|end| format!("&endDate={end}")).unwrap_or_default();
        let query = format!(
            "/invoices?includeArchived=true&startDate={}{until}&take={take}",
            self.span.from / SECOND
        );
        let reply = api.get_reply(&self.btcpay.in_store(&query))?;
        let invoices: Vec<Box<RawValue>> = api.read(&reply)?;
        let mut times: Vec<Times> = Vec::new();
        for invoice in &invoices {
            let own_times = from_json::<Times>(invoice.get().as_bytes()).ok();
            times.extend(own_times);
            if own_times.is_some_and(|times| times.was_over_before(self.span.start)) {
                continue;
            }
            add_to(page, self.news_of(invoice, known), || {
                let Id { id } = from_json(invoice.get().as_bytes()).ok()?;
                is_plain_id(&id)
                    .then(|| event::for_unread(&self.btcpay.store_id, &id, None, invoice.get()))
            })?;
        }

        page.watch_from = times
            .iter()
            .filter(|times| times.is_monitored_at(page.fetched_at))
            .map(|times| from_seconds(times.created_time))
            .min();

        let oldest = match times.iter().map(|times| times.created_time).min() {
            Some(oldest)
                if invoices.len() >= take
                    && from_seconds(oldest.saturating_add(1)) > self.span.from =>
            {
                oldest
            }
            _ => return Ok(Stage::Finished),
        };
        // The list has no tiebreak, so `skip` could step over an invoice. We page by time instead, read the last
        // second again, and ask for more when one second fills a page.
        let next_end = oldest.saturating_add(1);
        match end {
            Some(end) if oldest > end => Err(odd_answer("a list that ignores endDate")),
            Some(end) if next_end >= end => Ok(Stage::Invoices {
                end: Some(end),
                take: take * 4,
            }),
            _ => Ok(Stage::Invoices {
                end: Some(next_end),
                take: PAGE_SIZE,
            }),
        }
    }

    fn news_of(
        &self,
        listed: &RawValue,
        known: &dyn KnownPayments,
    ) -> Result<Option<Observation>, Failure> {
        let invoice: Invoice = from_json(listed.get().as_bytes())
            .map_err(|cause| odd_answer(&format!("in an invoice, {cause}")))?;
        let pulls = self.refunds_of(&invoice.id, known)?;
        let known = known.facts(&invoice.id)?;
        if known.is_none() && invoice.is_unchanged_since(self.span.start, self.btcpay)? {
            return Ok(None);
        }
        let mut offers = Vec::new();
        for pull in pulls {
            if known
                .as_ref()
                .is_none_or(|known| !known.refunds.contains_key(&pull.id))
            {
                offers.push(refund::fetch_offer(self.btcpay, pull)?);
            }
        }
        let observation = invoice::observe(self.btcpay, &invoice, &offers, known.as_ref())?;
        let facts = &observation.facts;
        let is_news = match known {
            Some(known) => known != *facts,
            None => {
                !facts.received().is_zero()
                    || matches!(facts.status(), Status::Settled | Status::Processing)
            }
        };
        Ok(if is_news { Some(observation) } else { None })
    }
}
