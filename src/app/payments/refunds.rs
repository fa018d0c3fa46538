//! The owner asks for a refund. It is an intent, so it survives a crash and is made once.

use super::apply;
use crate::{
    app::{goods::withholding, history::Cause, intents::queue::check_request_key},
    context::{Error, Result, Tx, find},
    domain::{
        intent::{Intent, IntentKind, REFUND_REQUESTED, history::Outcome},
        money::parse_amount,
        refund,
    },
    store,
    views::payments,
};

pub struct Requested {
    pub intent: Intent,
    /// False if the same key had asked for it before.
    pub is_new: bool,
}

/// Refunds `amount`, or all that remains.
pub fn request(tx: &Tx, id: &str, key: &str, amount: Option<&str>) -> Result<Requested> {
    check_request_key(key)?;
    let amount = amount
        .map(parse_amount)
        .transpose()
        .map_err(|message| Error::invalid("amount", message))?;
    let payment = find::payment(tx, id)?;
    let intents = store::intents::of_payment(tx.db, payment.seq)?;
    let subject = format!("{REFUND_REQUESTED}:{}:{key}", payment.id);
    if let Some(earlier) = intents.iter().find(|intent| intent.subject == subject) {
        if amount.is_some() && amount != earlier.refund_amount().map(|money| money.amount) {
            return Err(Error::Conflict(
                "this Idempotency-Key was used for another amount".to_owned(),
            ));
        }
        return Ok(Requested {
            intent: earlier.clone(),
            is_new: false,
        });
    }

    let remaining = refund::refundable(&payment, &intents, &tx.shop.installation);
    if let Some(obstacle) = payments::refund_obstacle(tx, &payment, remaining) {
        return Err(Error::Conflict(format!(
            "payment {} cannot be refunded: {obstacle}",
            payment.id
        )));
    }
    if let Some(amount) = amount {
        refund::check_amount(&payment, amount, remaining)
            .map_err(|message| Error::invalid("amount", message))?;
    }
    let kind = IntentKind::Refund {
        amount: payment.facts.money(amount.unwrap_or(remaining)),
        in_doubt: refund::cancelled_in_doubt(&payment, &intents, &tx.shop.installation),
    };
    // No effect can have a colon in its name, so the lane is the provider's alone.
    let mut intent = Intent::new(
        &format!("refund:{}", payment.provider),
        &subject,
        kind,
        tx.now,
    );
    intent.payment_seq = Some(payment.seq);
    intent.order_seq = payment.order_seq;
    store::intents::insert(tx.db, &mut intent)?;
    store::intents::add_history(
        tx.db,
        intent.seq,
        Outcome::Owner,
        "you asked for a refund",
        tx.now,
    )?;
    if !payment.is_approved() && amount.is_none_or(|amount| amount == remaining) {
        let mut marked = payment.clone();
        marked.assessment.is_being_refunded = true;
        apply::redecide(tx, marked, payment, Cause::Owner("you asked for a refund"))?;
    }
    withholding::follow_refunds(tx, intent.order_seq)?;
    Ok(Requested {
        intent,
        is_new: true,
    })
}

/// The owner has marked the intent done. If it is a refund that the provider never shows, its order is asked about.
pub fn note_done_by_hand(tx: &Tx, intent: &Intent) -> Result<()> {
    let (Some(refund), Some(stored)) = (
        intent.refund_amount(),
        find::payment_at(tx, intent.payment_seq)?,
    ) else {
        return Ok(());
    };
    let mut payment = stored.clone();
    let source = tx.shop.source_by_id(payment.source);
    let asked_at = source.map_or(intent.created_at, |source| {
        source.provider_time(intent.created_at)
    });
    payment
        .assessment
        .refunds_by_hand
        .push((refund.amount, asked_at));
    apply::redecide(
        tx,
        payment,
        stored,
        Cause::Owner("you marked a refund done"),
    )?;
    Ok(())
}
