//! A refund asked for by the owner. Searching for its token first makes every attempt safe to repeat.

use crate::{
    domain::{facts::Observation, retry::Failure, states::Category, time::Millis},
    providers::{Provider, RefundOrder},
};

/// `doubt_at` is when an earlier attempt was last left without an answer.
pub fn perform(
    provider: &dyn Provider,
    order: &RefundOrder,
    doubt_at: Option<Millis>,
    now: Millis,
) -> Result<Observation, Failure> {
    if let Some(found) = provider.find_refund(order)? {
        return Ok(found);
    }
    match doubt_at.map(|doubt_at| doubt_at + provider.refund_lag() - now).filter(|wait| *wait > 0) {
        Some(wait) => {
            let message = "an earlier attempt got no answer and may still be running, so it is too soon to ask again";
            Err(Failure { retry_after: Some(wait), ..Failure::new(Category::Busy, message) })
        }
        None => provider.make_refund(order),
    }
}
