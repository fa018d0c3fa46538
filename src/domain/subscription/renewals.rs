//! Which of a subscription's periods are announced as renewals.

use super::{Account, Subscription};
use crate::domain::{
    payment::{Payment, facts::Facts},
    time::{DAY, Millis},
};

/// An account's end that moves by no more than this is a gift of the owner's.
const LONGEST_GIFT: Millis = 27 * DAY;

impl Subscription {
    /// The periods after the first that have not been announced, by their ends. It notes them as announced.
    pub fn take_renewals(&mut self, payments: &[Payment]) -> Vec<Millis> {
        let mut ends = self.paid_ends(payments, Facts::renews_until);
        if let Some(account) = self.snapshot.account.clone() {
            ends.retain(|end| self.take_renewal_of(&account, *end));
            return ends;
        }
        let renewing = |end: Millis| {
            let good = payments.iter().filter(|payment| payment.is_good());
            good.map(|payment| &payment.facts)
                .filter(move |facts| facts.renews_until() == Some(end) && !facts.is_no_renewal)
        };
        let may_renew = |end: &Millis| renewing(*end).next().is_some();
        if self.announced_ends.is_empty() {
            // The sale is the first period that would otherwise be announced.
            let sale = ends.iter().copied().find(may_renew);
            self.announced_ends.extend(sale.or(ends.first().copied()));
        }
        // A gift is not noted, as its period may yet be paid for.
        ends.retain(|end| may_renew(end) && !self.announced_ends.contains(end));
        self.announced_ends.extend(&ends);
        // A trial that puts off the billing day gives time, which renews only if somebody pays for it too.
        ends.retain(|end| {
            self.snapshot.trial_end != Some(*end) || renewing(*end).any(Facts::is_worth_something)
        });
        ends
    }

    /// Whether the period that was announced as its sale is no longer paid for.
    pub fn has_lost_first_period(&self, payments: &[Payment]) -> bool {
        let paid = self.paid_ends(payments, Facts::renews_until);
        let first = self.announced_ends.first();
        self.snapshot.account.is_none() && first.is_some_and(|end| !paid.contains(end))
    }

    /// Notes that the `account` now runs until `end`. True if that is a renewal.
    fn take_renewal_of(&mut self, account: &Account, end: Millis) -> bool {
        let Some(&last) = self.announced_ends.last() else {
            self.announced_ends.push(end);
            return false;
        };
        if end == last {
            return false;
        }
        let furthest = self.announced_ends.iter().copied().fold(last, Millis::max);
        let has_grown = end - last > LONGEST_GIFT.min(account.shortest_period);
        // A change of plan can start a period out of turn, in exchange for what is left of the last.
        let is_renewal = if account.began_with_change {
            let is_mostly_new = end - furthest > account.shortest_period / 2;
            is_mostly_new || (has_grown && last <= self.checked_at)
        } else {
            has_grown
        };
        if is_renewal {
            self.announced_ends.clear();
        }
        self.announced_ends.push(end);
        is_renewal
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{
        money::Money,
        payment::facts::Line,
        source::SourceId,
        subscription::{Snapshot, SubscriptionStatus},
    };

    /// Each look gives the day, the plan and the day on which its period ends. Returns the ends that renew.
    fn renewals(looks: &[(i64, &str, i64)]) -> Vec<i64> {
        let mut subscription = Subscription::new("s", "acme", SourceId(1));
        let mut ends = Vec::new();
        for &(day, plan, end) in looks {
            let snapshot = Snapshot {
                status: SubscriptionStatus::Active,
                lines: vec![Line {
                    code: plan.to_owned(),
                    quantity: Some(1),
                }],
                account: Some(Account {
                    price: Money::new(1.into(), "USD"),
                    paid_until: Some(end * DAY),
                    grace_until: None,
                    shortest_period: if plan == "year" { 365 } else { 28 } * DAY,
                    began_with_change: false,
                }),
                ..Snapshot::default()
            };
            subscription.observe(snapshot, day * DAY, day * DAY);
            ends.extend(subscription.take_renewals(&[]).iter().map(|end| end / DAY));
        }
        ends
    }

    #[test]
    fn neither_a_move_to_a_shorter_plan_nor_a_few_more_days_renews_an_account() {
        let looks = [
            (0, "year", 365),
            (10, "month", 40),
            (40, "month", 70),
            (41, "month", 72),
        ];
        assert_eq!(renewals(&looks), [70]);
    }

    #[test]
    fn going_back_and_forth_between_plans_renews_once() {
        let looks = [
            (0, "month", 30),
            (1, "year", 366),
            (2, "month", 32),
            (3, "year", 368),
        ];
        assert_eq!(renewals(&looks), [366]);
    }

    #[test]
    fn an_upgrade_renews_if_most_of_its_period_is_new() {
        assert_eq!(renewals(&[(0, "month", 30), (26, "pro", 56)]), [56]);
        assert_eq!(renewals(&[(0, "month", 30), (3, "pro", 33)]), [0; 0]);
    }

    #[test]
    fn a_change_that_waited_for_the_billing_day_renews() {
        let looks = [(0, "year", 365), (10, "month", 40), (40, "pro", 70)];
        assert_eq!(renewals(&looks), [70]);
    }
}
