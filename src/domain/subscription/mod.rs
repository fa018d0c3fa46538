//! A subscription: one order for its whole life, with access for as long as it is paid for.

mod renewals;
mod snapshot;

pub use snapshot::{Account, Debt, News, PaidPlan, Snapshot, SubscriptionStatus, UnpaidChange};

use super::{
    payment::{
        Payment, PaymentState,
        facts::{Facts, Line},
    },
    source::SourceId,
    term::Term,
    time::{MINUTE, Millis},
};

/// A provider that keeps the account itself may be this late in moving a subscriber on.
const PROVIDER_LAG: Millis = 15 * MINUTE;

#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    /// Together with `provider`, its identity.
    pub id: String,
    pub provider: String,
    pub source: SourceId,
    pub order_seq: Option<i64>,
    pub snapshot: Snapshot,
    /// When the provider was last asked.
    pub checked_at: Millis,
    /// When it must be asked next.
    pub check_at: Option<Millis>,
    /// The ends of the periods that have been announced. With an account, only those since its last renewal.
    pub announced_ends: Vec<Millis>,
}

impl Subscription {
    pub fn new(id: &str, provider: &str, source: SourceId) -> Self {
        Self {
            id: id.to_owned(),
            provider: provider.to_owned(),
            source,
            order_seq: None,
            snapshot: Snapshot::default(),
            checked_at: 0,
            check_at: None,
            announced_ends: Vec::new(),
        }
    }

    /// Takes in a snapshot that was asked for at `asked_at`, unless a newer one is known.
    pub fn observe(&mut self, mut snapshot: Snapshot, asked_at: Millis, now: Millis) {
        // A time ahead of now only means that the clock was set back.
        if asked_at < self.checked_at && self.checked_at <= now {
            return;
        }
        let known = &self.snapshot;
        if !snapshot.status.gives_access() {
            let noticed_at = known
                .stops_at
                .filter(|_| !known.status.gives_access())
                .unwrap_or(asked_at);
            snapshot.stops_at = Some(
                snapshot
                    .stops_at
                    .unwrap_or(Millis::MAX)
                    .min(noticed_at)
                    .min(asked_at),
            );
        }
        // A change that is billed later is on no invoice yet, so the invoices count only if they bring news.
        if snapshot.has_paid_lines() {
            snapshot.paid_plan.lines.clone_from(&snapshot.lines);
        } else if snapshot.unpaid_change.is_none()
            || snapshot.paid_plan.invoice == known.paid_plan.invoice
        {
            snapshot.paid_plan.clone_from(&known.paid_plan);
        }
        if let (Some(account), Some(before)) = (&mut snapshot.account, &known.account) {
            account.began_with_change = if account.paid_until == before.paid_until {
                before.began_with_change
            } else {
                snapshot.lines != known.lines
            };
        }
        if snapshot.link.is_none() {
            (snapshot.link, snapshot.link_codes) = (known.link.clone(), known.link_codes.clone());
        }
        (self.snapshot, self.checked_at, self.check_at) = (snapshot, asked_at, None);
    }

    /// The end of each period that is paid for, oldest first.
    fn period_ends(&self, payments: &[Payment]) -> Vec<Millis> {
        self.paid_ends(payments, |facts| facts.period_end)
    }

    fn paid_ends(&self, payments: &[Payment], end_of: fn(&Facts) -> Option<Millis>) -> Vec<Millis> {
        if let Some(account) = &self.snapshot.account {
            return Vec::from_iter(
                account
                    .paid_until
                    .filter(|_| self.snapshot.status.gives_access()),
            );
        }
        let good = payments.iter().filter(|payment| payment.is_good());
        let mut ends: Vec<Millis> = good.filter_map(|payment| end_of(&payment.facts)).collect();
        ends.sort_by_key(|end| (self.actual_end(*end, payments), *end));
        ends.dedup();
        ends
    }

    /// When the period that was billed to run until `end` is really over.
    /// A shorter one that is billed later cuts it short, and so does a trial that is ended early.
    fn actual_end(&self, end: Millis, payments: &[Payment]) -> Millis {
        // Another line may have a shorter period beside it.
        if self.snapshot.period_end == Some(end) {
            return end;
        }
        let facts = payments.iter().map(|payment| &payment.facts);
        let mut own = facts.clone().filter(|facts| facts.period_end == Some(end));
        let Some(billed_at) = own.clone().filter_map(|facts| facts.created).min() else {
            return end;
        };
        let (later, earlier): (Vec<Millis>, Vec<Millis>) = facts
            .filter(|facts| facts.period_end.is_some_and(|other| other < end))
            .filter_map(|facts| facts.created)
            .partition(|created| *created > billed_at);
        let is_trial = earlier.is_empty() && own.all(|facts| facts.received().is_zero());
        let trial_end = self
            .snapshot
            .trial_end
            .filter(|trial_end| is_trial && billed_at < *trial_end);
        later.into_iter().chain(trial_end).fold(end, Millis::min)
    }

    /// None if it never ends. `payments` are its own.
    pub fn term(&self, payments: &[Payment], grace: Millis) -> Option<Term> {
        let running = match &self.snapshot.account {
            Some(account) => self.term_by_account(account, grace),
            None => Some(self.term_by_payments(payments, grace)),
        };
        let Some(stop) = self.snapshot.stops_at else {
            return running;
        };
        let running = running.unwrap_or(Term::until(stop));
        Some(Term {
            valid_until: running.valid_until.min(stop),
            ends_at: running.ends_at.min(stop),
        })
    }

    fn term_by_payments(&self, payments: &[Payment], grace: Millis) -> Term {
        let snapshot = &self.snapshot;
        let paid_until = self
            .period_ends(payments)
            .pop()
            .map(|end| self.actual_end(end, payments))
            .max(snapshot.trial_end)
            .unwrap_or(snapshot.created);
        // Grace is for a payment that is late, and not for one that was taken back.
        let is_taken_back = |payment: &Payment| {
            payment.state == PaymentState::Reversed
                && payment
                    .facts
                    .period_end
                    .is_some_and(|end| self.actual_end(end, payments) > paid_until)
        };
        if payments.iter().any(is_taken_back) {
            return Term::until(paid_until);
        }
        Term {
            valid_until: paid_until,
            ends_at: paid_until + grace,
        }
    }

    fn term_by_account(&self, account: &Account, grace: Millis) -> Option<Term> {
        let valid_until = account.paid_until?;
        let mut ends_at = (valid_until + grace).max(account.grace_until.unwrap_or(0));
        if self.snapshot.status.gives_access() && self.checked_at >= ends_at {
            ends_at = self.checked_at + PROVIDER_LAG;
        }
        Some(Term {
            valid_until,
            ends_at,
        })
    }

    /// With lines of different lengths: the longest line's last invoice, if the time that it paid for has run out or
    /// been taken back, and the shorter lines have been paid for beyond that.
    pub fn lapsed_long_period<'p>(&self, payments: &'p [Payment]) -> Option<&'p Payment> {
        let long = payments
            .iter()
            .filter(|payment| payment.facts.shorter_period_end.is_some());
        let last = long
            .clone()
            .max_by_key(|payment| payment.facts.period_end)?;
        let good = long.filter(|payment| payment.is_good());
        let paid_until = good.filter_map(|payment| payment.facts.period_end).max();
        let billed = &last.facts.period_lines;
        let is_subscribed =
            |line: &Line| self.snapshot.lines.iter().any(|own| own.code == line.code);
        (billed.iter().all(is_subscribed)
            && self.period_ends(payments).into_iter().max() > paid_until)
            .then_some(last)
    }

    /// The latest payment that came after its cancellation, for a period or a change of plan.
    pub fn paid_after_its_end<'p>(&self, payments: &'p [Payment]) -> Option<&'p Payment> {
        let end = self
            .snapshot
            .stops_at
            .filter(|_| self.snapshot.status == SubscriptionStatus::Canceled)?;
        payments.iter().rfind(|payment| {
            let facts = &payment.facts;
            payment.is_good()
                && !facts.received().is_zero()
                && facts.paid_at > Some(end)
                && (facts.period_end.is_some() || facts.is_for_a_change)
        })
    }

    /// The end of its paid time, if a debt for something else has stopped it before then.
    pub fn paid_beyond_its_suspension(&self, payments: &[Payment]) -> Option<Millis> {
        let stop = self.snapshot.stops_at?;
        let end = self.actual_end(self.period_ends(payments).pop()?, payments);
        let is_over_a_debt = self.snapshot.status == SubscriptionStatus::Unpaid
            || self.snapshot.is_cancelled_for_debt;
        (is_over_a_debt && end > stop).then_some(end)
    }

    /// Its provider, asked after the end of `term`, sees nothing wrong with it, and no refund explains that end.
    pub fn is_active_unpaid(&self, payments: &[Payment], term: Term) -> bool {
        let bought_no_time = |payment: &Payment| {
            payment.is_good()
                && payment.facts.period_end.is_none()
                && payment.facts.paid_at >= Some(term.valid_until)
        };
        self.snapshot.status == SubscriptionStatus::Active
            && self.snapshot.period_end > Some(self.checked_at)
            && term.is_over(self.checked_at)
            && (!is_cut_short_by_refund(term, payments) || payments.iter().any(bought_no_time))
    }

    /// A renewal's webhook may have been lost, so an end needs the provider's word.
    pub fn must_ask_before(&self, term: Term) -> bool {
        self.snapshot.status != SubscriptionStatus::Canceled && self.checked_at < term.ends_at
    }
}

/// Whether one of the `payments` would have made the `term` longer, had it not been taken back.
pub fn is_cut_short_by_refund(term: Term, payments: &[Payment]) -> bool {
    payments.iter().any(|payment| {
        payment.state == PaymentState::Reversed && payment.facts.period_end > Some(term.valid_until)
    })
}

/// Whether all the time that a subscription's `payments` bought has been taken back. What is left paid for changes.
pub fn has_lost_every_period(payments: &[Payment]) -> bool {
    let mut periods = payments
        .iter()
        .filter(|payment| payment.facts.period_end.is_some());
    !periods.clone().any(Payment::is_good)
        && periods.any(|payment| payment.state == PaymentState::Reversed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::payment::examples::settled;

    fn period(end: Millis, state: PaymentState) -> Payment {
        let mut payment = Payment {
            state,
            ..settled("p", 10)
        };
        payment.assessment.passed = true;
        payment.facts.period_end = Some(end);
        payment
    }

    #[test]
    fn only_a_refund_of_the_current_period_takes_time_back() {
        let subscription = Subscription::new("s", "acme", SourceId(1));
        let (kept, refunded) = (PaymentState::Settled, PaymentState::Reversed);
        let term = |states: [PaymentState; 2]| {
            subscription.term(&[period(100, states[0]), period(200, states[1])], 3)
        };
        assert_eq!(
            term([refunded, kept]),
            Some(Term {
                valid_until: 200,
                ends_at: 203
            })
        );
        assert_eq!(term([kept, refunded]), Some(Term::until(100)));
    }

    fn billed(at: Millis, end: Millis, state: PaymentState) -> Payment {
        let mut payment = period(end, state);
        payment.facts.created = Some(at);
        payment
    }

    #[test]
    fn a_shorter_period_replaces_the_longer_one_that_it_interrupts() {
        let (kept, refunded) = (PaymentState::Settled, PaymentState::Reversed);
        for year in [kept, refunded] {
            let mut subscription = Subscription::new("s", "acme", SourceId(1));
            assert_eq!(subscription.take_renewals(&[billed(1, 365, kept)]), [0; 0]);
            let mut payments = vec![billed(1, 365, year), billed(10, 40, kept)];
            assert_eq!(subscription.take_renewals(&payments), [40]);
            let term = Term {
                valid_until: 40,
                ends_at: 43,
            };
            assert_eq!(subscription.term(&payments, 3), Some(term));
            payments.push(billed(40, 70, kept));
            assert_eq!(subscription.take_renewals(&payments), [70]);
            assert_eq!(subscription.take_renewals(&payments), [0; 0]);
        }
        let subscription = Subscription::new("s", "acme", SourceId(1));
        let payments = [billed(1, 365, kept), billed(10, 40, refunded)];
        assert_eq!(subscription.term(&payments, 3), Some(Term::until(10)));
    }

    #[test]
    fn a_monthly_line_beside_a_yearly_one_leaves_the_year_whole() {
        let mut subscription = Subscription::new("s", "acme", SourceId(1));
        subscription.snapshot.period_end = Some(365);
        let payments = [
            billed(1, 365, PaymentState::Settled),
            billed(30, 60, PaymentState::Reversed),
        ];
        assert_eq!(subscription.term(&payments, 0), Some(Term::until(365)));
    }

    #[test]
    fn a_trial_that_is_ended_early_gives_no_more_time() {
        let mut subscription = Subscription::new("s", "acme", SourceId(1));
        subscription.snapshot.trial_end = Some(10);
        let mut trial = billed(1, 365, PaymentState::Settled);
        trial.facts.received = None;
        let term = Term {
            valid_until: 10,
            ends_at: 13,
        };
        assert_eq!(subscription.term(&[trial], 3), Some(term));
    }

    #[test]
    fn free_time_that_is_known_first_adds_no_renewal() {
        let mut subscription = Subscription::new("s", "acme", SourceId(1));
        let mut payments = [100, 200, 300].map(|end| period(end, PaymentState::Settled));
        payments[1].facts.is_no_renewal = true;
        assert_eq!(subscription.take_renewals(&payments[1..]), [0; 0]);
        assert_eq!(subscription.take_renewals(&payments), [100]);
    }

    #[test]
    fn each_period_after_the_first_is_a_renewal_once() {
        let mut subscription = Subscription::new("s", "acme", SourceId(1));
        let payments = [300, 100, 200].map(|end| period(end, PaymentState::Settled));
        assert_eq!(subscription.take_renewals(&payments), [200, 300]);
        assert_eq!(subscription.take_renewals(&payments), [0; 0]);
    }
}
