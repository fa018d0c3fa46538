//! Subscribers' moves, and what must hold for them in the end.

use paidonce::{
    domain::{order::OrderAccess, payment::Review},
    views::{self, orders::OrderView},
};

use super::{
    subscriber::{Cover, Move, PERIOD, Subscriber, UNPAID_PLAN},
    world::{PROVIDERS, World},
};
use crate::{harness::*, subscriptions::plan};

impl World {
    pub fn move_a_subscriber(&mut self) {
        let which = self.below(3);
        if which >= self.model.borrow().subscribers.len() {
            return self.subscribe();
        }
        let moves = self.model.get_mut().subscribers[which].possible_moves(self.clock.now() / 1000);
        if let Some(step) = self.pick(&moves) {
            self.make_subscribers_move(which, step);
        }
    }

    fn subscribe(&mut self) {
        let kind = PROVIDERS[self.below(2)];
        // Nothing at BTCPay lists a trial whose webhooks are all lost.
        let is_trial = kind == STRIPE && self.below(2) == 0;
        let (id, events) = self.provider(kind).subscribe(&plan("pro"), is_trial);
        self.note(format!("{id} subscribed; on trial: {is_trial}"));
        let cover = if is_trial { Cover::Gift } else { Cover::Money };
        let subscriber = Subscriber::new(kind, id, self.clock.now() / 1000, cover);
        self.model.get_mut().subscribers.push(subscriber);
        self.send_unreliably(kind, events);
    }

    fn make_subscribers_move(&mut self, which: usize, step: Move) {
        let subscriber = &mut self.model.get_mut().subscribers[which];
        subscriber.make(step);
        let (kind, id) = (subscriber.kind, subscriber.id.clone());
        self.note(format!("{id} {step:?}"));
        let events = match step {
            Move::Cycle(cycle) => self.provider(kind).cycle(&id, cycle),
            Move::ChangeWithoutPaying(status) => self.change_without_paying(&id, status),
            Move::RefundLatestPeriod => {
                let payment = self.stripe.payments_of(&id).pop().unwrap();
                vec![self.stripe.step(&payment, refund("50"))]
            }
        };
        self.send_unreliably(kind, events);
    }

    fn change_without_paying(&self, id: &str, status: &str) -> Vec<Value> {
        let mut records = self.stripe.records();
        let invoice = json!({
            "id": format!("in_unpaid{}", records.invoices.len()), "status": status, "created": self.clock.now() / 1000,
            "billing_reason": "subscription_update", "total": 40_000, "amount_paid": 0,
            "parent": { "subscription_details": { "subscription": id } },
        });
        records.invoices.push(invoice);
        drop(records);
        self.stripe
            .cycle(id, Cycle::Change(UNPAID_PLAN.0, UNPAID_PLAN.1))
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
        if first.is_some_and(|subscriber| !subscriber.is_stopped()) {
            (0..4).for_each(|_| self.make_subscribers_move(0, Move::Cycle(Cycle::Renew)));
        }
    }

    pub fn judge_subscribers(&self) {
        let model = self.model.borrow();
        for subscriber in &model.subscribers {
            let id = &subscriber.id;
            let Ok(order) = self.app().read(|tx| views::orders::get(tx, id)) else {
                assert!(
                    subscriber.kind == BTCPAY && subscriber.is_stopped(),
                    "subscriber {id} has no order"
                );
                continue;
            };
            let is_late = |review| review == Some(Review::RegisteredLate);
            if model.has_skipped_a_year
                && order.payments.iter().any(|payment| is_late(payment.review))
            {
                continue;
            }
            self.judge_access(subscriber, &order);
            self.judge_plan(subscriber, &order);
            self.judge_renewals(subscriber);
            self.judge_books(subscriber);
        }
    }

    fn judge_access(&self, subscriber: &Subscriber, order: &OrderView) {
        let (model, id, now) = (self.model.borrow(), &subscriber.id, self.clock.now() / 1000);
        let is_active = order.access == OrderAccess::Active;
        assert_eq!(
            model.has_access(id),
            is_active,
            "the last word to the backend on subscriber {id}"
        );
        let Some(until) = subscriber.covered_until() else {
            return assert!(!is_active, "subscriber {id} has had all their money back");
        };
        assert!(
            model.has_happened("ship", id),
            "subscriber {id} was not fulfilled"
        );
        // Within its grace, either is right.
        if subscriber.is_stopped() || !(0..PERIOD / 3).contains(&(now - until)) {
            assert_eq!(
                is_active,
                !subscriber.is_stopped() && now < until,
                "the access of subscriber {id}"
            );
        }
    }

    fn judge_plan(&self, subscriber: &Subscriber, order: &OrderView) {
        if order.access != OrderAccess::Active || subscriber.owes_for_plan || subscriber.is_past_due
        {
            return;
        }
        let (id, (product, seats)) = (&subscriber.id, subscriber.plan);
        let items = json!([{ "product": product, "quantity": seats }]);
        assert_eq!(json!(order.items), items, "the plan of subscriber {id}");
        let last_call = self.model.borrow().calls("access", id).pop().unwrap();
        let told = &last_call["data"]["order"];
        assert_eq!(
            told["items"], items,
            "the last word to the backend on the plan of {id}"
        );
        let is_in_use = |key: &&Value| key["expired"] != true;
        let keys = told["keys"]
            .as_array()
            .unwrap()
            .iter()
            .filter(is_in_use)
            .count();
        assert_eq!(keys as i64, seats, "the keys of subscriber {id}");
    }

    fn judge_renewals(&self, subscriber: &Subscriber) {
        let id = &subscriber.id;
        let calls = self.model.borrow().calls("access", id);
        let told = calls
            .iter()
            .filter(|call| call["type"] == "order.renewed")
            .count();
        let most = subscriber.renewals(&[Cover::Money, Cover::Credit, Cover::Refunded]);
        // BTCPay shows only the latest period. A first one that is refunded leaves `order.paid` to the next.
        let least = match subscriber.periods[0] {
            _ if subscriber.kind == BTCPAY => 0,
            Cover::Refunded => subscriber
                .renewals(&[Cover::Money, Cover::Credit])
                .saturating_sub(1),
            _ => subscriber.renewals(&[Cover::Money, Cover::Credit]),
        };
        assert!(
            (least..=most).contains(&told),
            "subscriber {id} was renewed {told} times, and not {least} to {most}"
        );
    }

    fn judge_books(&self, subscriber: &Subscriber) {
        let paid_periods = subscriber
            .periods
            .iter()
            .filter(|cover| [Cover::Money, Cover::Refunded].contains(cover));
        let payments = self.provider(subscriber.kind).payments_of(&subscriber.id);
        for (payment, cover) in payments.iter().zip(paid_periods) {
            let query = views::lists::Query {
                q: Some(payment.clone()),
                ..Default::default()
            };
            let entries = self
                .app()
                .read(|tx| views::ledger::list(tx, &query))
                .unwrap()
                .items;
            let mut booked: Vec<_> = entries
                .iter()
                .filter(|entry| entry.payment == *payment)
                .map(|entry| entry.amount.as_str())
                .collect();
            booked.sort_unstable();
            let expected: &[&str] = if *cover == Cover::Money {
                &["50.00"]
            } else {
                &["-50.00", "50.00"]
            };
            assert_eq!(booked, expected, "the ledger of {payment}");
        }
    }
}
