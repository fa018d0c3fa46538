//! What is really so for one subscriber.

use crate::harness::*;

/// In seconds. A run lasts some hours.
pub const PERIOD: i64 = 3 * 3600;

/// A product, and how many seats of it.
pub type Plan = (&'static str, i64);

/// Only a change whose invoice is never paid leads to this, so no call may tell of it before a renewal pays for it.
pub const UNPAID_PLAN: Plan = ("team", 9);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Cycle(Cycle),
    /// To `UNPAID_PLAN`. Its invoice has this status.
    ChangeWithoutPaying(&'static str),
    RefundLatestPeriod,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cover {
    Money,
    Credit,
    Gift,
    Refunded,
}

pub struct Subscriber {
    pub kind: ProviderKind,
    pub id: String,
    /// In seconds.
    pub started_at: i64,
    /// What covers each of its periods.
    pub periods: Vec<Cover>,
    /// As its provider has it.
    pub plan: Plan,
    pub owes_for_plan: bool,
    pub may_have_unpaid_plan: bool,
    pub is_past_due: bool,
    pub is_paused: bool,
    pub is_cancelled: bool,
}

impl Subscriber {
    pub fn new(kind: ProviderKind, id: String, started_at: i64, first: Cover) -> Self {
        Self {
            kind,
            id,
            started_at,
            periods: vec![first],
            plan: ("pro", 1),
            owes_for_plan: false,
            may_have_unpaid_plan: false,
            is_past_due: false,
            is_paused: false,
            is_cancelled: false,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.is_paused || self.is_cancelled
    }

    /// `now` is in seconds.
    pub fn possible_moves(&self, now: i64) -> Vec<Move> {
        if self.is_cancelled {
            return Vec::new();
        }
        if self.is_paused {
            return vec![Move::Cycle(Cycle::Resume)];
        }
        let mut moves = Vec::from(
            [
                Cycle::Renew,
                Cycle::Renew,
                Cycle::Renew,
                Cycle::RenewFromCredit,
                Cycle::FailToRenew,
                Cycle::Pause,
                Cycle::Cancel,
                Cycle::Change("pro", 1),
                Cycle::Change("team", 1),
            ]
            .map(Move::Cycle),
        );
        // BTCPay has no seats, and its invoices only buy credit.
        if self.kind == STRIPE {
            moves.push(Move::Cycle(Cycle::Change("pro", 3)));
            if now < self.started_at + PERIOD * (self.periods.len() as i64 + 1) {
                moves.push(Move::Cycle(Cycle::PutOffBillingDay));
            }
            moves.extend(["open", "void"].map(Move::ChangeWithoutPaying));
            if self.periods.last() == Some(&Cover::Money) {
                moves.extend([Move::RefundLatestPeriod; 2]);
            }
        }
        moves
    }

    pub fn make(&mut self, step: Move) {
        match step {
            Move::Cycle(Cycle::Renew) => self.renew(Cover::Money),
            Move::Cycle(Cycle::RenewFromCredit) => self.renew(Cover::Credit),
            Move::Cycle(Cycle::Change(product, seats)) => self.plan = (product, seats),
            Move::Cycle(Cycle::Pause) => self.is_paused = true,
            Move::Cycle(Cycle::Resume) => (self.is_paused, self.is_past_due) = (false, false),
            Move::Cycle(Cycle::Cancel) => self.is_cancelled = true,
            Move::Cycle(Cycle::FailToRenew) => self.is_past_due = self.kind == STRIPE,
            Move::Cycle(Cycle::CancelAtEnd) => unreachable!("it is not among the moves"),
            Move::ChangeWithoutPaying(_) => (self.plan, self.owes_for_plan) = (UNPAID_PLAN, true),
            Move::Cycle(Cycle::PutOffBillingDay) => {
                self.periods.push(Cover::Gift);
                self.is_past_due = false;
            }
            Move::RefundLatestPeriod => *self.periods.last_mut().unwrap() = Cover::Refunded,
        }
    }

    fn renew(&mut self, cover: Cover) {
        self.periods.push(cover);
        (self.owes_for_plan, self.is_past_due) = (false, false);
        self.may_have_unpaid_plan |= self.plan == UNPAID_PLAN;
    }

    /// In seconds. None if all has been refunded.
    pub fn covered_until(&self) -> Option<i64> {
        let last = self
            .periods
            .iter()
            .rposition(|cover| *cover != Cover::Refunded)?;
        Some(self.started_at + PERIOD * (last as i64 + 1))
    }

    /// How many of its periods after the first are covered in one of these ways.
    pub fn renewals(&self, covers: &[Cover]) -> usize {
        self.periods[1..]
            .iter()
            .filter(|cover| covers.contains(cover))
            .count()
    }
}
