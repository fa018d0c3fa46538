//! What is really so, kept with plain integers and none of the product's own rules.

use std::collections::{BTreeMap, BTreeSet};

use paidonce::{
    app::doctor::broken_invariants,
    context::App,
    domain::{order::OrderState, payment::Review, time::iso_date},
    views::{self, lists::Query},
};

use super::subscriber::{Subscriber, UNPAID_PLAN};
use crate::harness::*;

/// Of every order, in dollars.
pub const PRICE: i64 = 25;
pub const STOCK: i64 = 3;

#[derive(Default)]
pub struct Payment {
    pub kind: ProviderKind,
    pub id: String,
    /// The order that it claims; for a catalogue sale, its own id.
    pub order: String,
    pub dollars: i64,
    pub last_step: Option<Step>,
    pub is_settled: bool,
    /// In seconds.
    pub settled_at: i64,
    pub is_late: bool,
    pub refunded_at_provider: i64,
    pub refund_keys: BTreeSet<String>,
    pub is_accepted: bool,
    pub was_dismissed: bool,
}

#[derive(Default)]
pub struct Model {
    pub payments: Vec<Payment>,
    pub subscribers: Vec<Subscriber>,
    pub seat_buyers: Vec<super::seats::SeatBuyer>,
    pub registered: BTreeSet<String>,
    /// Event ids that got a 200.
    pub acknowledged: BTreeSet<String>,
    /// The key and body of each call that took effect, by effect and order.
    pub happened: BTreeMap<(String, String), Vec<(String, Value)>>,
    /// The idempotency keys of those calls.
    pub keys_seen: BTreeSet<String>,
    pub keys_made: usize,
    /// The order and product of each licence key that a call has carried.
    pub keys_sold: BTreeMap<String, (String, String)>,
    pub has_put_a_copy_back: bool,
    pub has_skipped_a_year: bool,
    pub has_renamed_product: bool,
}

impl Model {
    fn pays(&self, payment: &Payment) -> bool {
        let has_order = payment.order == payment.id || self.registered.contains(&payment.order);
        has_order && (payment.is_accepted || (payment.is_settled && payment.dollars >= PRICE))
    }

    pub fn knows(&self, payment: &str) -> bool {
        self.payments.iter().any(|known| known.id == payment)
    }

    fn is_subscriber(&self, order: &str) -> bool {
        self.subscribers
            .iter()
            .any(|subscriber| subscriber.id == order)
    }

    pub fn payment(&mut self, id: &str) -> &mut Payment {
        self.payments
            .iter_mut()
            .find(|payment| payment.id == id)
            .unwrap()
    }

    pub fn record_call(&mut self, effect: &str, key: &str, body: &Value) {
        let order = body["data"]["order"]["id"].as_str().unwrap();
        let order_is_subscriber = self.is_subscriber(order);
        let is_new = self.keys_seen.insert(key.to_owned());
        let is_paid_seat = self
            .seat_buyers
            .iter()
            .any(|buyer| buyer.has_paid && buyer.checkout.sale.order.as_deref() == Some(order));
        assert!(
            is_paid_seat
                || order_is_subscriber
                || self
                    .payments
                    .iter()
                    .any(|payment| payment.order == order && self.pays(payment)),
            "unpaid order {order} was fulfilled"
        );
        if body["data"]["order"]["items"][0]["quantity"] == UNPAID_PLAN.1 {
            let has_paid =
                |subscriber: &Subscriber| subscriber.id == order && subscriber.may_have_unpaid_plan;
            assert!(
                self.subscribers.iter().any(has_paid),
                "order {order} got an unpaid plan"
            );
        }
        for licence in body["data"]["order"]["keys"].as_array().unwrap() {
            let [key, product] =
                ["key", "product"].map(|field| licence[field].as_str().unwrap().to_owned());
            let (buyer, _) = self
                .keys_sold
                .entry(key)
                .or_insert((order.to_owned(), product));
            assert_eq!(buyer, order, "a licence key was sold twice");
        }
        let calls = self
            .happened
            .entry((effect.to_owned(), order.to_owned()))
            .or_default();
        calls.push((key.to_owned(), body.clone()));
        match effect {
            "ship" => assert_eq!(calls.len(), 1, "order {order} was shipped twice"),
            // After a copy is put back, access may be stated again under the same key.
            "access"
                if self.has_put_a_copy_back
                    && order_is_subscriber
                    && body["type"] != "order.paid"
                    && body["type"] != "order.renewed" => {}
            "access" => assert!(
                is_new,
                "a call about the access of order {order} was repeated"
            ),
            // An older copy may not have frozen the body yet.
            _ if self.has_put_a_copy_back => assert_eq!(calls[0].0, key),
            _ => assert_eq!(
                calls.first(),
                calls.last(),
                "order {order} was synced with another key or body"
            ),
        }
    }

    /// The bodies of those that took effect, oldest first.
    pub fn calls(&self, effect: &str, order: &str) -> Vec<Value> {
        let calls = self.happened.get(&(effect.to_owned(), order.to_owned()));
        calls
            .into_iter()
            .flatten()
            .map(|(_, body)| body.clone())
            .collect()
    }

    /// What the backend believes, going by the last that it heard.
    pub fn has_access(&self, order: &str) -> bool {
        let calls = self.calls("access", order);
        let last = calls.iter().rfind(|body| body["type"] != "order.changed");
        last.is_some_and(|body| body["type"] != "order.revoked" && body["type"] != "order.ended")
    }

    pub fn has_happened(&self, effect: &str, order: &str) -> bool {
        self.happened
            .contains_key(&(effect.to_owned(), order.to_owned()))
    }

    /// For a world that has healed. `refunds` gives the refunds that a provider made at our request,
    /// and `movements` the second and amount of each time that money moved.
    pub fn judge(
        &self,
        app: &App,
        refunds: impl Fn(&Payment) -> Vec<i64>,
        movements: impl Fn(&Payment) -> Vec<(i64, i64)>,
    ) {
        for id in &self.acknowledged {
            let state = app
                .read(|tx| views::events::get(tx, id))
                .unwrap_or_else(|_| panic!("acknowledged event {id} is lost"))
                .state;
            assert!(
                ["done", "ignored"].contains(&state.into_str()),
                "event {id} is {state}"
            );
        }
        for state in ["pending", "running", "failed", "unknown"] {
            let query = views::lists::Query {
                state: Some(state.to_owned()),
                ..Default::default()
            };
            let left = app
                .read(|tx| views::intents::list(tx, &query))
                .unwrap()
                .items;
            assert!(left.is_empty(), "no progress: {}", serde_json::json!(left));
        }

        let mut standing = BTreeSet::new();
        for payment in self
            .payments
            .iter()
            .filter(|payment| payment.is_settled || payment.is_late)
        {
            let ours = refunds(payment);
            assert_eq!(
                ours.len(),
                payment.refund_keys.len(),
                "each request makes one refund of {}",
                payment.id
            );
            let kept = payment.dollars - payment.refunded_at_provider - ours.iter().sum::<i64>();
            assert!(kept >= 0, "{} was refunded more than it paid", payment.id);
            let of_payment = Query {
                q: Some(payment.id.clone()),
                ..Query::default()
            };
            let entries = app
                .read(|tx| views::ledger::list(tx, &of_payment))
                .unwrap()
                .items;

            let is_booked = payment.is_settled
                || payment.is_accepted
                || payment.was_dismissed
                || kept < payment.dollars;
            let mut unexplained = BTreeMap::<String, i64>::new();
            for entry in entries.iter().filter(|entry| entry.payment == payment.id) {
                *unexplained.entry(entry.at[..10].to_owned()).or_default() +=
                    entry.amount.parse::<f64>().unwrap() as i64;
            }
            for (second, dollars) in movements(payment).into_iter().filter(|_| is_booked) {
                *unexplained.entry(iso_date(second * 1000)).or_default() -= dollars;
            }
            assert!(
                unexplained.values().all(|dollars| *dollars == 0),
                "the ledger of {} is out by {unexplained:?}",
                payment.id
            );

            let seen = app
                .read(|tx| views::payments::get(tx, &payment.id))
                .unwrap()
                .payment;
            let is_with_owner = seen.brief.review.is_some() || seen.dismissed;
            let is_fulfilled = ["ship", "sync"]
                .iter()
                .all(|effect| self.has_happened(effect, &payment.order));
            assert!(
                kept == 0 || is_with_owner || (self.pays(payment) && is_fulfilled),
                "{} is neither fulfilled nor with the owner",
                payment.id
            );
            if kept > 0 && self.pays(payment) {
                standing.insert(&payment.order);
                // Only a refund, a dismissal or a discontinued product may stand between a right payment and its goods.
                let has_history = self.payments.iter().any(|other| {
                    other.order == payment.order
                        && (other.refunded_at_provider > 0 || !other.refund_keys.is_empty())
                });
                assert!(
                    is_fulfilled
                        || has_history
                        || seen.brief.review == Some(Review::WasDismissed)
                        || (self.has_renamed_product
                            && seen.brief.review == Some(Review::ProductRemoved))
                        || (self.has_skipped_a_year
                            && seen.brief.review == Some(Review::RegisteredLate))
                        || seen.dismissed,
                    "{} was not fulfilled: {:?}",
                    payment.id,
                    seen.note
                );
            }
        }

        let mut orders = app
            .read(|tx| views::orders::list(tx, &Query::default()))
            .unwrap()
            .items;
        orders.retain(|order| !self.is_subscriber(&order.id) && !order.id.starts_with("buy-"));
        for order in &orders {
            let is_paid = order.state == OrderState::Paid;
            assert_eq!(
                self.has_access(&order.id),
                is_paid,
                "the last word to the backend on order {}",
                order.id
            );
            assert!(
                !is_paid
                    || (standing.contains(&order.id)
                        && self.keys_sold.values().any(|(buyer, _)| *buyer == order.id)),
                "order {} should not be paid, or lacks its key",
                order.id
            );
        }
        let keys: Vec<&String> = orders
            .iter()
            .flat_map(|order| &order.keys)
            .map(|key| &key.key)
            .collect();
        assert_eq!(
            keys.len(),
            keys.iter().collect::<BTreeSet<_>>().len(),
            "a key went to two orders"
        );
        let ever_paid = orders
            .iter()
            .filter(|order| order.paid_at.is_some())
            .count() as i64;
        if !self.has_renamed_product {
            assert_eq!(
                app.read(views::products::list).unwrap()[0].stock,
                Some(STOCK - ever_paid)
            );
        }
        assert_eq!(app.read(broken_invariants).unwrap(), [""; 0]);
    }
}
