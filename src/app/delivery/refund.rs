//! Making a refund at most once, however often its answer is lost.

use super::{claim::Readiness, job::Work};
use crate::{
    context::{App, Error, Result, Tx, find},
    domain::{
        failure::{Failure, FailureKind},
        intent::Intent,
        money::Money,
        payment::facts::Observation,
        refund,
        source::SourceId,
        time::Millis,
    },
    effects::Outcome,
    providers::RefundRequest,
    store,
};

pub(super) struct RefundWork {
    pub source: SourceId,
    pub payment_id: String,
    amount: Money,
    /// The idempotency key and amount of each cancelled request that may have been made.
    in_doubt: Vec<(String, Money)>,
    /// When an attempt at this request or one of those last got no answer.
    doubt_at: Option<Millis>,
}

pub(super) fn prepare(
    tx: &Tx,
    intent: &Intent,
    amount: &Money,
    in_doubt: &[i64],
) -> Result<Readiness> {
    let payment = find::payment_at(tx, intent.payment_seq)?;
    let payment =
        payment.ok_or_else(|| Error::no_such("payment of intent", &intent.seq.to_string()))?;
    let mut others = store::intents::of_payment(tx.db, payment.seq)?;
    others.retain(|other| other.seq != intent.seq);

    let mut work = RefundWork {
        source: payment.source,
        payment_id: payment.id.clone(),
        amount: amount.clone(),
        in_doubt: Vec::new(),
        doubt_at: intent.doubt_at,
    };
    let mut is_made = refund::made_for(&payment, intent, &tx.shop.installation).is_some();
    for earlier in others.iter().filter(|other| in_doubt.contains(&other.seq)) {
        work.in_doubt.extend(
            earlier
                .refund_amount()
                .map(|amount| (tx.shop.idempotency_key(earlier), amount.clone())),
        );
        work.doubt_at = work.doubt_at.max(earlier.doubt_at);
        is_made |= refund::made_for(&payment, earlier, &tx.shop.installation).is_some();
    }

    // A refund may have been made at the provider since this one was asked for.
    let remaining = refund::refundable(&payment, &others, &tx.shop.installation);
    if amount.amount > remaining && !is_made {
        let message = format!("only {} is left to refund", payment.facts.money(remaining));
        return Ok(Readiness::Impossible(Failure::new(
            FailureKind::Refused,
            message,
        )));
    }
    Ok(Readiness::Ready(Work::Refund(work)))
}

/// Returns how it went, and the refund that was made or found.
pub(super) fn perform(app: &App, work: &RefundWork, token: &str) -> (Outcome, Option<Observation>) {
    match find_or_make(app, work, token) {
        Ok((outcome, refund)) => (outcome, Some(refund)),
        Err(failure) => (Err(failure), None),
    }
}

fn find_or_make(
    app: &App,
    work: &RefundWork,
    token: &str,
) -> Result<(Outcome, Observation), Failure> {
    let refunds = app
        .shop
        .source_by_id(work.source)
        .and_then(|source| source.provider.refunds());
    let refunds = refunds.ok_or_else(|| super::perform::removed("the payment's source"))?;
    let request = RefundRequest {
        payment_id: &work.payment_id,
        amount: &work.amount,
        token,
    };
    let made = Ok(if refunds.must_be_claimed() {
        format!(
            "{} offered; the buyer must claim it by a link that you send",
            work.amount
        )
    } else {
        format!("refund of {} made", work.amount)
    });

    if let Some(found) = refunds.find(&request)? {
        return Ok((made, found));
    }
    for (token, amount) in &work.in_doubt {
        if let Some(found) = refunds.find(&RefundRequest {
            token,
            amount,
            ..request
        })? {
            let news = format!("the refund of {amount} that you cancelled had been made after all");
            if *amount == work.amount {
                return Ok((Ok(format!("{news}, so no other was")), found));
            }
            let message = format!("{news}; cancel this one, and ask anew if more is due");
            return Ok((Err(Failure::new(FailureKind::Refused, message)), found));
        }
    }

    let wait = work
        .doubt_at
        .map_or(0, |doubt_at| doubt_at + refunds.lag() - app.now());
    if wait > 0 {
        let message = "an earlier attempt got no answer and may still be running, so it is too \
                       soon to ask again";
        return Err(Failure {
            retry_after: Some(wait),
            ..Failure::new(FailureKind::Busy, message)
        });
    }
    Ok((made, refunds.make(&request)?))
}
