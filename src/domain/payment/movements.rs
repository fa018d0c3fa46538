//! Each time that a payment's money moved, as its facts tell it.

use rust_decimal::Decimal;

use super::{
    capture::released,
    facts::{DisputeState, Facts, Refund},
    ledger::LedgerKind,
};
use crate::domain::time::Millis;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Movement {
    pub kind: LedgerKind,
    /// Negative for money out.
    pub amount: Decimal,
    /// None if the provider has not said.
    pub at: Option<Millis>,
}

fn movement(kind: LedgerKind, amount: Decimal, at: Option<Millis>) -> Movement {
    Movement { kind, amount, at }
}

/// The sale, then any money that came on later days.
pub fn money_in(facts: &Facts) -> Vec<Movement> {
    // Format 1 took a refund's time for that of a sale which it had not heard of.
    // But the part of an authorisation that is let go does show as a refund at the time of the sale.
    let is_a_refunds_time = |paid_at: &Millis| {
        facts
            .refund_totals
            .iter()
            .any(|(at, total)| at == paid_at && *total > released(facts))
    };
    let paid_at = facts.paid_at.filter(|at| !is_a_refunds_time(at));
    let later: Decimal = facts.later_receipts.iter().map(|(_, amount)| amount).sum();
    let mut movements = vec![movement(
        LedgerKind::Sale,
        facts.received() - later,
        paid_at.or(facts.created),
    )];
    for &(at, amount) in &facts.later_receipts {
        movements.push(movement(LedgerKind::Adjustment, amount, Some(at)));
    }
    movements
}

/// Refunds and disputes, with what came back of them.
pub fn money_out(facts: &Facts) -> Vec<Movement> {
    let mut movements = refunds(facts);
    for refund in facts
        .refunds
        .values()
        .filter(|refund| refund.failed_at.is_some())
    {
        movements.extend(payouts(refund));
        movements.push(movement(
            LedgerKind::RefundFailed,
            refund.paid,
            refund.failed_at,
        ));
    }
    for (id, dispute) in &facts.disputes {
        let withdrawn_at = facts.dispute_withdrawals.get(id).copied();
        if dispute.state == DisputeState::Won {
            let returned_at = facts.dispute_returns.get(id).copied();
            movements.push(movement(LedgerKind::Dispute, -dispute.amount, withdrawn_at));
            movements.push(movement(
                LedgerKind::DisputeReturned,
                dispute.amount,
                returned_at,
            ));
        } else {
            movements.push(movement(
                LedgerKind::Dispute,
                -facts.withdrawn_by(dispute),
                withdrawn_at,
            ));
        }
    }
    movements.retain(|movement| !movement.amount.is_zero());
    movements
}

/// The refunds that have not failed, oldest first. They add up to `facts.refunded()`.
pub fn refunds(facts: &Facts) -> Vec<Movement> {
    let standing = facts
        .refunds
        .values()
        .filter(|refund| refund.failed_at.is_none());
    let mut movements: Vec<Movement> = standing.flat_map(payouts).collect();
    movements.extend(known_only_from_totals(facts, &movements));
    movements.sort_by_key(|movement| movement.at);

    // The part of an authorisation that was let go never moved. It is the first thing to show as a refund.
    let mut let_go = released(facts);
    for movement in &mut movements {
        let part = let_go.min(-movement.amount);
        movement.amount += part;
        let_go -= part;
    }
    movements.retain(|movement| !movement.amount.is_zero());
    movements
}

fn payouts(refund: &Refund) -> Vec<Movement> {
    if refund.instalments.is_empty() {
        return vec![movement(LedgerKind::Refund, -refund.paid, refund.made_at())];
    }
    let as_movement =
        |&(at, amount): &(Millis, Decimal)| movement(LedgerKind::Refund, -amount, Some(at));
    refund.instalments.iter().map(as_movement).collect()
}

/// Each rise in the running total that no `listed` refund explains.
fn known_only_from_totals(facts: &Facts, listed: &[Movement]) -> Vec<Movement> {
    let listed_by = |time: Millis| -> Decimal {
        listed
            .iter()
            .filter(|refund| refund.at <= Some(time))
            .map(|refund| -refund.amount)
            .sum()
    };
    let unlisted = facts.refunded() + released(facts) - listed_by(Millis::MAX);

    let mut movements = Vec::new();
    let mut so_far = Decimal::ZERO;
    for &(at, total) in &facts.refund_totals {
        let unexplained = (total - facts.refunds_failed_since(at) - listed_by(at)).min(unlisted);
        if unexplained > so_far {
            movements.push(movement(LedgerKind::Refund, so_far - unexplained, Some(at)));
            so_far = unexplained;
        }
    }
    movements
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partial_capture_is_dated_when_it_was_captured() {
        let facts = Facts {
            created: Some(4),
            paid_at: Some(9),
            uncaptured: 20.into(),
            refund_totals: [(9, 20.into())].into(),
            ..Facts::default()
        };
        assert_eq!(money_in(&facts)[0].at, Some(9));
    }
}
