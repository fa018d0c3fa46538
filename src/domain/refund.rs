//! How much of a payment can be refunded, and refunds whose size is in doubt.

use rust_decimal::Decimal;

use super::{
    ids::InstallationSecret,
    intent::{Intent, State},
    money::usual_decimals,
    payment::{
        Hold, Payment, Review,
        facts::{Facts, Refund},
    },
    source::Wording,
    time::SECOND,
};

/// What came in, less refunds that were made, offered or asked for in `intents`, and less what disputes hold.
pub fn refundable(
    payment: &Payment,
    intents: &[Intent],
    installation: &InstallationSecret,
) -> Decimal {
    if !payment.has_money_to_judge() {
        return Decimal::ZERO;
    }
    let facts = &payment.facts;
    let disputed: Decimal = facts
        .disputes
        .values()
        .map(|dispute| facts.withdrawn_by(dispute))
        .sum();
    let requested = requested(payment, intents, installation) + refunded_by_hand(payment);
    (facts.received() - facts.refund_offered() - requested - disputed).max(Decimal::ZERO)
}

/// What `intents` ask for, and the provider has not shown us yet.
fn requested(payment: &Payment, intents: &[Intent], installation: &InstallationSecret) -> Decimal {
    let is_on_its_way = |intent: &&Intent| {
        !intent.state.is_finished() && made_for(payment, intent, installation).is_none()
    };
    intents
        .iter()
        .filter(is_on_its_way)
        .filter_map(Intent::refund_amount)
        .map(|money| money.amount)
        .sum()
}

/// What the owner says has gone back. Each such refund counts until the provider shows a new one of its amount.
fn refunded_by_hand(payment: &Payment) -> Decimal {
    let mut shown: Vec<&Refund> = payment.facts.refunds.values().collect();
    shown.retain(|refund| refund.failed_at.is_none());
    shown.sort_by_key(|refund| refund.created);
    let mut unseen = Decimal::ZERO;
    for &(amount, asked_at) in &payment.assessment.refunds_by_hand {
        // Providers give whole seconds.
        let is_it = |refund: &&Refund| {
            refund.offered == amount && refund.made_at().is_none_or(|at| at + SECOND > asked_at)
        };
        match shown.iter().position(is_it) {
            Some(position) => _ = shown.remove(position),
            None => unseen += amount,
        }
    }
    unseen
}

/// Whether a refund that may be a full one has been offered or asked for, and has not been paid out.
pub fn is_going_back(
    payment: &Payment,
    intents: &[Intent],
    installation: &InstallationSecret,
) -> bool {
    let facts = &payment.facts;
    let requested = requested(payment, intents, installation) + refunded_by_hand(payment);
    may_be_offered_in_full(facts)
        || (!requested.is_zero()
            && requested + facts.refund_offered() >= facts.full_refund_amount())
}

/// The refund that this intent asks for, if the provider has shown it to us.
pub fn made_for<'p>(
    payment: &'p Payment,
    intent: &Intent,
    installation: &InstallationSecret,
) -> Option<&'p Refund> {
    intent.refund_amount()?;
    let token = installation.idempotency_key(&intent.lane, &intent.subject);
    payment
        .facts
        .refunds
        .values()
        .find(|refund| refund.token.as_ref() == Some(&token))
}

/// The refunds that were cancelled after an attempt got no answer. A new one must look for them first.
pub fn cancelled_in_doubt(
    payment: &Payment,
    intents: &[Intent],
    installation: &InstallationSecret,
) -> Vec<i64> {
    let is_in_doubt = |intent: &&Intent| {
        let is_cancelled = matches!(intent.state, State::Cancelled(_));
        intent.is_refund()
            && is_cancelled
            && intent.doubt_at.is_some()
            && made_for(payment, intent, installation).is_none()
    };
    intents
        .iter()
        .filter(is_in_doubt)
        .map(|intent| intent.seq)
        .collect()
}

/// Checks an amount that the owner typed against what is `remaining`.
pub fn check_amount(payment: &Payment, amount: Decimal, remaining: Decimal) -> Result<(), String> {
    let remaining = payment.facts.money(remaining);
    if amount.is_zero() || amount > remaining.amount {
        return Err(format!(
            "must be more than 0 and at most the {remaining} that remains"
        ));
    }
    if usual_decimals(&remaining.currency).is_some_and(|decimals| amount.scale() > decimals) {
        return Err(format!(
            "has more decimals than {} does",
            remaining.currency
        ));
    }
    Ok(())
}

/// A refund that was paid out and may have been a full one. One made in the coin at the day's rate can be full
/// and still look partial at the invoice's rate. One made in a third currency has no rate at all.
/// One of the whole price looks partial if the buyer had paid a little more.
pub fn hold_if_unclear(payment: &Payment) -> Option<Hold> {
    let (facts, assessment) = (&payment.facts, &payment.assessment);
    if facts.is_taken_back() {
        return None;
    }
    let refunded = facts.money(facts.refunded());
    let whole = facts.money(facts.full_refund_amount());
    let is_converted = facts
        .refunds
        .values()
        .any(|refund| refund.converted && !refund.paid.is_zero());
    let by_hand = facts.money(refunded_by_hand(payment));
    let doubt = if !by_hand.amount.is_zero() && by_hand.amount + refunded.amount >= whole.amount {
        format!(
            "You marked a refund of {by_hand} done, but the provider shows {refunded} of {whole} as refunded"
        )
    } else if facts.refunded_unpriced() > assessment.accepted_unpriced {
        let paid = facts
            .refunds
            .values()
            .filter_map(|refund| Some(refund.unpriced.as_ref()?.paid.to_string()));
        let paid = paid.collect::<Vec<_>>().join(" and ");
        format!("{paid} went back, which the invoice has no rate to compare with {whole}")
    } else if facts.is_marked_when_short
        && refunded.amount >= facts.received()
        && refunded.amount > assessment.accepted_refund
    {
        let received = facts.money(facts.received());
        format!(
            "It was marked as paying {whole} when {received} had come, and {refunded} went back"
        )
    } else if is_converted
        && refunded.amount > assessment.accepted_refund
        && cuts_into_price(facts, refunded.amount)
    {
        format!("A refund in the coin is worth {refunded} of {whole} at the invoice's rate")
    } else if refunded.amount >= facts.asked()
        && refunded.amount > assessment.accepted_refund
        && cuts_into_price(facts, refunded.amount)
    {
        format!("Of {whole}, {refunded} went back, which is all of the price")
    } else if facts.refund_offered() >= whole.amount
        && refunded.amount > assessment.accepted_refund
        && refunded.amount >= whole.amount * Decimal::new(9, 1)
    {
        format!("All {whole} was offered back, and the buyer has claimed {refunded}")
    } else {
        return None;
    };
    let choice = "Accept if it was meant as partial; dismiss if it was a full refund, which \
                  reverses the payment.";
    Some(Hold::new(
        Review::RefundUnclear,
        format!("{doubt}. {choice}"),
    ))
}

fn has_open_offer_in_coin(facts: &Facts) -> bool {
    facts
        .refunds
        .values()
        .any(|refund| refund.converted && refund.is_open())
}

fn may_be_offered_in_full(facts: &Facts) -> bool {
    let offered = facts.refund_offered();
    if offered <= facts.refunded() || facts.is_taken_back() {
        return false;
    }
    offered >= facts.full_refund_amount()
        || (has_open_offer_in_coin(facts) && cuts_into_price(facts, offered))
}

/// A refund that the buyer can still claim and that may be a full one.
pub fn hold_if_on_offer(payment: &Payment, wording: Wording) -> Option<Hold> {
    if !may_be_offered_in_full(&payment.facts) {
        return None;
    }
    let size = if has_open_offer_in_coin(&payment.facts) {
        "that may be all of it"
    } else {
        "of all of it"
    };
    let note = format!(
        "The buyer has been offered a refund {size}. Archive that in {} before you accept.",
        wording.provider
    );
    Some(Hold::new(Review::RefundOffered, note))
}

/// The provider may not have heard of the owner's refund yet, as during a pause or an outage.
pub fn hold_if_requested(payment: &Payment) -> Option<Hold> {
    let note = "You asked for a refund of all of it. Accept it only if that refund was cancelled \
                or has failed.";
    (payment.assessment.is_being_refunded && !payment.facts.is_taken_back())
        .then(|| Hold::new(Review::RefundOffered, note))
}

/// False for the return of an overpayment, which leaves the price covered to within 1%.
fn cuts_into_price(facts: &Facts, refund: Decimal) -> bool {
    facts.full_refund_amount() - refund < facts.asked() * Decimal::new(99, 2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{
        intent::IntentKind,
        payment::{
            examples::{refunded, settled, usd},
            facts::{Dispute, DisputeState},
        },
    };

    #[test]
    fn refunds_requests_and_open_disputes_all_lower_what_can_be_refunded() {
        let mut payment = refunded(settled("p", 100), 10);
        let left_after_asking = |payment: &Payment, dollars| {
            let request = Intent::new(
                "refund:acme",
                "a",
                IntentKind::Refund {
                    amount: usd(dollars),
                    in_doubt: Vec::new(),
                },
                0,
            );
            refundable(payment, &[request], &InstallationSecret([0; 32]))
        };
        assert_eq!(left_after_asking(&payment, 5), 85.into());
        for (state, left) in [(DisputeState::Open, 60), (DisputeState::Won, 90)] {
            payment.facts.disputes.insert(
                "d".to_owned(),
                Dispute {
                    decided_at: 0,
                    is_repaid: false,
                    state,
                    amount: 30.into(),
                },
            );
            assert_eq!(left_after_asking(&payment, 0), left.into());
        }
        assert_eq!(left_after_asking(&payment, 500), Decimal::ZERO);
    }
}
