//! Finding refunds that were paid out and name no known invoice, whose webhooks may never come.

use super::{
    Btcpay, event,
    refund::{self, PullPayment},
};
use crate::{
    domain::{failure::Failure, time::Millis},
    providers::KnownPayments,
};

/// Each costs a request, and an old store has many.
pub const IN_A_LIGHT_POLL: usize = 2;

/// Looks at no more than `most`. Returns an event for each that has had a payout since `start`.
pub fn events(
    btcpay: &Btcpay,
    pulls: &[PullPayment],
    start: Millis,
    most: usize,
    known: &dyn KnownPayments,
) -> Result<Vec<Vec<u8>>, Failure> {
    let mut strays = Vec::new();
    for pull in pulls.iter().filter(|pull| pull.is_called_a_refund()) {
        if !btcpay.finished_strays.lock().contains(&pull.id)
            && pull.known_invoice(btcpay, known)?.is_none()
        {
            strays.push(pull);
        }
    }
    fastrand::shuffle(&mut strays);
    let mut events = Vec::new();
    for pull in strays.into_iter().take(most) {
        // One that cannot be read must not stop the poll, and has another turn later.
        let Ok(offer) = refund::fetch_offer(btcpay, pull) else {
            continue;
        };
        if offer.has_paid_since(start) {
            events.push(event::for_payout(&btcpay.store_id, &pull.id));
        } else if pull.archived || offer.paid == pull.limit() {
            btcpay.finished_strays.lock().insert(pull.id.clone());
        }
    }
    Ok(events)
}
