//! Fetching the invoice that an event is about, with its refunds.

use std::collections::BTreeSet;

use super::{
    Btcpay, event, invoice,
    refund::{self, PullPayment},
};
use crate::{
    domain::{
        event::EventReason,
        failure::Failure,
        ids::is_plain_id,
        payment::facts::{Observation, Status},
        time::MINUTE,
    },
    providers::{Content, KnownPayments, Lookups},
};

impl Lookups for Btcpay {
    fn look_up(
        &self,
        subject: &str,
        bodies: &[Vec<u8>],
        known: &dyn KnownPayments,
    ) -> Result<Vec<Content>, Failure> {
        let content = match subject.strip_prefix(event::PULL_PAYMENT) {
            Some(id) => {
                let pull = refund::fetch_pull_payment(self, id)?;
                match pull.known_invoice(self, known)? {
                    Some(invoice) => Content::NeedsLookup(invoice),
                    None => {
                        return Ok(bodies
                            .iter()
                            .map(|body| of_no_invoice(&pull, body))
                            .collect());
                    }
                }
            }
            None if subject.contains(super::subscriber::SEPARATOR) => {
                match super::subscriber::read(self, subject)? {
                    Some(news) => Content::Subscription(Box::new(news)),
                    None => Content::unused("Its subscriber has been deleted."),
                }
            }
            None => {
                let pull_payments = pull_payments_to_read(self, subject, bodies, known)?;
                Content::Observation(Box::new(fetch_with_refunds(
                    self,
                    subject,
                    pull_payments,
                    known,
                )?))
            }
        };
        Ok(vec![content; bodies.len()])
    }

    fn find_checkout(
        &self,
        id: &str,
        known: &dyn KnownPayments,
    ) -> Result<Option<Content>, Failure> {
        let observation =
            fetch_with_refunds(self, id, pull_payments_naming(self, id, known)?, known)?;
        Ok(Some(Content::Observation(Box::new(observation))))
    }
}

/// A refund of a subscriber's credit names no invoice, and nor may one that the owner has named.
fn of_no_invoice(pull: &PullPayment, body: &[u8]) -> Content {
    if !pull.is_called_a_refund() || !event::completes_payout(body) {
        return Content::unused("The payout is not a refund of a known invoice.");
    }
    let text = format!(
        "A refund of up to {} has been paid out, but it names no invoice that paidonce knows. \
         So it is not in the ledger, and no access was closed. Find it under Pull Payments.",
        pull.limit()
    );
    Content::Ignored(EventReason::StrayRefund, text)
}

/// Those that the events name. If an event is late, the invoice may have been refunded meanwhile, so we search too.
fn pull_payments_to_read(
    btcpay: &Btcpay,
    invoice: &str,
    bodies: &[Vec<u8>],
    known: &dyn KnownPayments,
) -> Result<BTreeSet<String>, Failure> {
    let mut ids: BTreeSet<String> = bodies
        .iter()
        .filter_map(|body| event::pull_payment_id(body))
        .collect();
    let is_late = bodies
        .iter()
        .filter_map(|body| event::time(body))
        .any(|at| known.now() - at > MINUTE);
    if is_late
        && known
            .facts(invoice)?
            .is_none_or(|facts| facts.status() != Status::Settled)
    {
        ids.extend(pull_payments_naming(btcpay, invoice, known)?);
    }
    Ok(ids)
}

fn pull_payments_naming(
    btcpay: &Btcpay,
    invoice: &str,
    known: &dyn KnownPayments,
) -> Result<BTreeSet<String>, Failure> {
    let mut ids = BTreeSet::new();
    for pull in refund::list_pull_payments(btcpay)? {
        if is_plain_id(&pull.id)
            && pull.words().contains(&invoice)
            && pull.is_for(invoice, btcpay, known)?
        {
            ids.insert(pull.id);
        }
    }
    Ok(ids)
}

/// The invoice, with the refunds that we know of and these further `pull_payments`.
pub fn fetch_with_refunds(
    btcpay: &Btcpay,
    id: &str,
    mut pull_payments: BTreeSet<String>,
    known: &dyn KnownPayments,
) -> Result<Observation, Failure> {
    let facts = known.facts(id)?;
    pull_payments.extend(facts.iter().flat_map(|facts| facts.refunds.keys().cloned()));
    let mut offers = Vec::new();
    for id in &pull_payments {
        offers.push(refund::fetch_offer(
            btcpay,
            &refund::fetch_pull_payment(btcpay, id)?,
        )?);
    }
    invoice::observe(
        btcpay,
        &invoice::fetch(btcpay, id)?,
        &offers,
        facts.as_ref(),
    )
}
