//! Which refunds a poll must look at.

use std::sync::atomic::Ordering;

use super::{Btcpay, refund::PullPayment};
use crate::{domain::failure::Failure, providers::KnownPayments};

/// A webhook tells of a claim, and many refunds are never claimed. So a light poll looks at only so many.
const UNCLAIMED_IN_A_POLL: usize = 12;

pub struct DueRefund {
    pub pull: PullPayment,
    pub invoice: String,
    /// As far as we know, it is on offer and nothing of it has been paid.
    pub is_unclaimed: bool,
}

/// Those of known invoices that are new, undated or can still be claimed.
pub fn due(
    btcpay: &Btcpay,
    pulls: Vec<PullPayment>,
    known: &dyn KnownPayments,
) -> Result<Vec<DueRefund>, Failure> {
    let mut due = Vec::new();
    for pull in pulls {
        let Some(invoice) = pull.known_invoice(btcpay, known)? else {
            continue;
        };
        let facts = known.facts(&invoice)?.unwrap_or_default();
        let refund = facts.refunds.get(&pull.id);
        let is_finished = refund.is_some_and(|refund| {
            !refund.is_open() && (refund.paid.is_zero() || refund.made_at().is_some())
        });
        if !is_finished {
            let is_unclaimed = !pull.archived && refund.is_some_and(|refund| refund.paid.is_zero());
            due.push(DueRefund {
                pull,
                invoice,
                is_unclaimed,
            });
        }
    }
    Ok(due)
}

/// Leaves out the unclaimed ones whose turn it is not.
pub fn take_turns(btcpay: &Btcpay, due: Vec<DueRefund>) -> Vec<DueRefund> {
    let (mut unclaimed, mut chosen): (Vec<_>, Vec<_>) =
        due.into_iter().partition(|due| due.is_unclaimed);
    let turn = btcpay
        .refund_turn
        .fetch_add(UNCLAIMED_IN_A_POLL, Ordering::Relaxed);
    let first = turn.checked_rem(unclaimed.len()).unwrap_or(0);
    unclaimed.rotate_left(first);
    chosen.extend(unclaimed.into_iter().take(UNCLAIMED_IN_A_POLL));
    chosen
}
