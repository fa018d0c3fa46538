//! Subscribers' moves, and what must hold for them in the end.

use paidonce::{
    domain::{order::OrderAccess, payment::Review},
    views,
};

use super::world::{PROVIDERS, World};
use crate::{harness::*, subscriptions::plan};

/// In seconds. A run lasts some hours.
pub const PERIOD: i64 = 3 * 3600;

pub struct Subscriber {
    pub kind: ProviderKind,
    pub id: String,
    /// In seconds.
    paid_until: i64,
    is_paused: bool,
    is_cancelled: bool,
}

impl World {
    pub fn move_a_subscriber(&mut self) {
        let which = self.below(3);
        if which >= self.model.borrow().subscribers.len() {
            return self.subscribe();
        }
        let subscriber = &self.model.get_mut().subscribers[which];
        let steps = match subscriber {
            Subscriber {
                is_cancelled: true, ..
            } => vec![],
            Subscriber {
                is_paused: true, ..
            } => vec![Cycle::Resume],
            _ => vec![
                Cycle::Renew,
                Cycle::Renew,
                Cycle::RenewFromCredit,
                Cycle::FailToRenew,
                Cycle::Pause,
                Cycle::Cancel,
            ],
        };
        if let Some(step) = self.pick(&steps) {
            self.cycle(which, step);
        }
    }

    fn subscribe(&mut self) {
        let kind = PROVIDERS[self.below(2)];
        // Nothing at BTCPay lists a trial whose webhooks are all lost.
        let (id, events) = self
            .provider(kind)
            .subscribe(&plan("pro"), kind == STRIPE && self.below(2) == 0);
        self.note(format!("{id} subscribed"));
        let paid_until = self.clock.now() / 1000 + PERIOD;
        self.model.get_mut().subscribers.push(Subscriber {
            kind,
            id,
            paid_until,
            is_paused: false,
            is_cancelled: false,
        });
        self.send_unreliably(kind, events);
    }

    fn cycle(&mut self, which: usize, step: Cycle) {
        let subscriber = &mut self.model.get_mut().subscribers[which];
        subscriber.is_paused = step == Cycle::Pause;
        subscriber.is_cancelled = step == Cycle::Cancel;
        if matches!(step, Cycle::Renew | Cycle::RenewFromCredit) {
            subscriber.paid_until += PERIOD;
        }
        let (kind, id) = (subscriber.kind, subscriber.id.clone());
        self.note(format!("{id} {step:?}"));
        let events = self.provider(kind).cycle(&id, step);
        self.send_unreliably(kind, events);
    }

    pub fn send_unreliably(&mut self, kind: ProviderKind, events: Vec<Value>) {
        for event in events {
            let copies = self.below(3);
            self.in_flight.extend(vec![(kind, event); copies]);
        }
    }

    /// So that some are still running when the run is judged.
    pub fn pay_some_subscribers_ahead(&mut self) {
        let first = self.model.get_mut().subscribers.first();
        if first.is_some_and(|subscriber| !subscriber.is_paused && !subscriber.is_cancelled) {
            (0..4).for_each(|_| self.cycle(0, Cycle::Renew));
        }
    }

    pub fn judge_subscribers(&self) {
        let (model, now) = (self.model.borrow(), self.clock.now() / 1000);
        for subscriber in &model.subscribers {
            let (id, is_stopped) = (
                &subscriber.id,
                subscriber.is_paused || subscriber.is_cancelled,
            );
            let Ok(order) = self.app().read(|tx| views::orders::get(tx, id)) else {
                assert!(
                    subscriber.kind == BTCPAY && is_stopped,
                    "subscriber {id} has no order"
                );
                continue;
            };
            if model.has_skipped_a_year
                && order
                    .payments
                    .iter()
                    .any(|payment| payment.review == Some(Review::RegisteredLate))
            {
                continue;
            }
            assert!(
                model.has_happened("ship", id),
                "subscriber {id} was not fulfilled"
            );
            let is_active = order.access == OrderAccess::Active;
            // Within its grace, either is right.
            if is_stopped || !(0..PERIOD / 3).contains(&(now - subscriber.paid_until)) {
                assert_eq!(
                    is_active,
                    !is_stopped && now < subscriber.paid_until,
                    "the access of subscriber {id}"
                );
            }
            assert_eq!(
                model.has_access(id),
                is_active,
                "the last word to the backend on subscriber {id}"
            );
            assert_eq!(order.keys.len(), 1);
            for payment in self.provider(subscriber.kind).payments_of(id) {
                let query = views::lists::Query {
                    q: Some(payment.clone()),
                    ..Default::default()
                };
                let entries = self
                    .app()
                    .read(|tx| views::ledger::list(tx, &query))
                    .unwrap()
                    .items;
                let booked: Vec<_> = entries
                    .iter()
                    .filter(|entry| entry.payment == payment)
                    .map(|entry| entry.amount.as_str())
                    .collect();
                assert_eq!(booked, ["50.00"], "the ledger of {payment}");
            }
        }
    }
}
