//! Catching up from Greenfield's lists.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Btcpay,
    invoice::{Invoice, odd},
    refund::PullPayment,
};
use crate::{
    domain::{
        facts::{Observation, Refund, Status},
        retry::Failure,
        time::{Millis, SECOND, from_seconds},
    },
    providers::{Catch, api::from_json},
};

const PAGE: usize = 250;

/// Pull payments by each word of their names.
type Named<'a> = BTreeMap<&'a str, Vec<&'a PullPayment>>;

/// What paging needs of an invoice. The rest is read one invoice at a time, so that an odd one spoils no page.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Times {
    created_time: i64,
    monitoring_expiration: Option<i64>,
}

pub fn poll(btcpay: &Btcpay, from: Millis, catch: &mut dyn Catch) -> Result<Option<Millis>, Failure> {
    // Refunds come first, so that an invoice refunded while we were away is never delivered.
    let pulls = btcpay.pull_payments()?;
    let mut named = Named::new();
    for pull in &pulls {
        pull.words().for_each(|word| named.entry(word).or_default().push(pull));
    }
    let mut first_failure = None;
    for pull in &pulls {
        go_on_past(refresh_refund(btcpay, pull, &named, catch), &mut first_failure)?;
    }

    let mut watch_from = None;
    let (mut end, mut take) = (None, PAGE);
    loop {
        let fetched_at = catch.now();
        let until = end.map(|end| format!("&endDate={end}")).unwrap_or_default();
        let query = format!("/invoices?includeArchived=true&startDate={}{until}&take={take}", from / SECOND);
        let reply = btcpay.api.get_reply(&btcpay.in_store(&query))?;
        let (page, invoices): (Vec<Times>, Vec<Box<RawValue>>) = (btcpay.api.read(&reply)?, btcpay.api.read(&reply)?);
        let mut observations = Vec::new();
        for (times, invoice) in page.iter().zip(invoices) {
            if times.monitoring_expiration.is_some_and(|until| from_seconds(until) >= fetched_at) {
                watch_from = watch_from.into_iter().chain([from_seconds(times.created_time)]).min();
            }
            let invoice =
                from_json::<Invoice>(invoice.get().as_bytes()).map_err(|cause| odd(&format!("in an invoice, {cause}")));
            let news = invoice.and_then(|invoice| {
                news_of(btcpay, &invoice, named.get(invoice.id.as_str()).map_or(&[], Vec::as_slice), catch)
            });
            go_on_past(news.map(|news| observations.extend(news)), &mut first_failure)?;
        }
        catch.observations(observations, fetched_at)?;

        let Some(oldest) = page.iter().map(|invoice| invoice.created_time).min().filter(|_| page.len() >= take) else {
            return first_failure.map_or(Ok(watch_from), Err);
        };
        // The list has no tiebreak, so `skip` could step over an invoice. We page by time instead, read the last
        // second again, and ask for more when one second fills a page.
        let next_end = oldest.saturating_add(1);
        match end {
            Some(end) if oldest > end => return Err(odd("a list that ignores endDate")),
            Some(end) if next_end >= end => take *= 4,
            _ => (end, take) = (Some(next_end), PAGE),
        }
    }
}

/// One bad record must not keep the others back, unless BTCPay has asked us to wait.
/// The poll still fails in the end, so its window is tried again.
fn go_on_past(step: Result<(), Failure>, first_failure: &mut Option<Failure>) -> Result<(), Failure> {
    match step {
        Err(failure) if failure.retry_after.is_some() => return Err(failure),
        Err(failure) => _ = first_failure.get_or_insert(failure),
        Ok(()) => {}
    }
    Ok(())
}

fn refresh_refund(btcpay: &Btcpay, pull: &PullPayment, named: &Named, catch: &mut dyn Catch) -> Result<(), Failure> {
    let Some(invoice) = pull.known_invoice(catch)? else { return Ok(()) };
    if catch.facts(&invoice)?.and_then(|facts| facts.refunds.get(&pull.id).map(Refund::is_open)).unwrap_or(true) {
        let fetched_at = catch.now();
        // All at once, or a refund made in parts would look partial at first.
        let pulls = named.get(invoice.as_str()).into_iter().flatten().copied().chain([pull]);
        let observation = btcpay.fetch_invoice(&invoice, pulls.map(|pull| pull.id.clone()).collect(), catch)?;
        catch.observations(vec![observation], fetched_at)?;
    }
    Ok(())
}

fn news_of(
    btcpay: &Btcpay,
    invoice: &Invoice,
    pulls: &[&PullPayment],
    catch: &dyn Catch,
) -> Result<Option<Observation>, Failure> {
    let known = catch.facts(&invoice.id)?;
    let unseen = pulls.iter().filter(|pull| known.as_ref().is_none_or(|known| !known.refunds.contains_key(&pull.id)));
    let offers = unseen.map(|pull| btcpay.offer((*pull).clone())).collect::<Result<Vec<_>, _>>()?;
    let observation = btcpay.observe(invoice, &offers, known.as_ref())?;
    let facts = &observation.facts;
    let is_news = match known {
        Some(known) => known != *facts,
        None => !facts.received().is_zero() || matches!(facts.status(), Status::Settled | Status::Processing),
    };
    Ok(is_news.then_some(observation))
}
