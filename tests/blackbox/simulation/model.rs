//! What is really so, kept with plain integers and none of the product's own rules.

use std::collections::{BTreeMap, BTreeSet};

use paidonce::service::{Query, Service};

use crate::harness::*;

/// Of every order, in dollars.
pub const PRICE: i64 = 25;
pub const STOCK: i64 = 3;

pub struct Payment {
    pub kind: ProviderKind,
    pub id: String,
    /// The order that it claims; for a catalogue sale, its own id.
    pub order: String,
    pub dollars: i64,
    pub last_step: Option<Step>,
    pub is_settled: bool,
    pub is_late: bool,
    pub refunded_at_provider: i64,
    pub refund_keys: BTreeSet<String>,
    pub is_accepted: bool,
    pub was_dismissed: bool,
}

#[derive(Default)]
pub struct Model {
    pub payments: Vec<Payment>,
    pub registered: BTreeSet<String>,
    /// Event ids that got a 200.
    pub acknowledged: BTreeSet<String>,
    /// The key and body of each call that took effect, by effect and order.
    pub happened: BTreeMap<(String, String), Vec<(String, String)>>,
}

impl Model {
    fn pays(&self, payment: &Payment) -> bool {
        let has_order = payment.order == payment.id || self.registered.contains(&payment.order);
        has_order && (payment.is_accepted || (payment.is_settled && payment.dollars >= PRICE))
    }

    pub fn record_call(&mut self, effect: &str, order: &str, key: &str, body: &str) {
        assert!(
            self.payments.iter().any(|payment| payment.order == order && self.pays(payment)),
            "unpaid order {order} was fulfilled"
        );
        let calls = self.happened.entry((effect.to_owned(), order.to_owned())).or_default();
        calls.push((key.to_owned(), body.to_owned()));
        match effect {
            "ship" => assert_eq!(calls.len(), 1, "order {order} was shipped twice"),
            _ => assert_eq!(calls.first(), calls.last(), "order {order} was synced with another key or body"),
        }
    }

    pub fn has_happened(&self, effect: &str, order: &str) -> bool {
        self.happened.contains_key(&(effect.to_owned(), order.to_owned()))
    }

    /// For a world that has healed. `refunds` gives the refunds that a provider made at our request.
    pub fn judge(&self, service: &Service, refunds: impl Fn(&Payment) -> Vec<i64>) {
        for id in &self.acknowledged {
            let state = service.event(id).unwrap_or_else(|_| panic!("acknowledged event {id} is lost")).state;
            assert!(["done", "ignored"].contains(&state.as_str()), "event {id} is {state}");
        }
        let stats = service.stats().unwrap();
        assert_eq!(
            ["pending", "running", "failed", "unknown"].map(|state| stats.intents[state]),
            [0; 4],
            "no progress"
        );

        let mut standing = BTreeSet::new();
        for payment in self.payments.iter().filter(|payment| payment.is_settled || payment.is_late) {
            let ours = refunds(payment);
            assert_eq!(ours.len(), payment.refund_keys.len(), "each request makes one refund of {}", payment.id);
            let kept = payment.dollars - payment.refunded_at_provider - ours.iter().sum::<i64>();
            assert!(kept >= 0, "{} was refunded more than it paid", payment.id);
            let entries = service.ledger(&Query { q: Some(payment.id.clone()), ..Query::default() }).unwrap().items;
            let net: f64 = entries
                .iter()
                .filter(|entry| entry.payment == payment.id)
                .map(|entry| entry.amount.parse::<f64>().unwrap())
                .sum();
            let is_booked =
                payment.is_settled || payment.is_accepted || payment.was_dismissed || kept < payment.dollars;
            assert_eq!(net as i64, if is_booked { kept } else { 0 }, "the ledger of {}", payment.id);

            let seen = service.payment(&payment.id).unwrap().payment;
            let is_with_owner = seen.brief.review.is_some() || seen.dismissed;
            let is_fulfilled = ["ship", "sync"].iter().all(|effect| self.has_happened(effect, &payment.order));
            assert!(
                kept == 0 || is_with_owner || (self.pays(payment) && is_fulfilled),
                "{} is neither fulfilled nor with the owner",
                payment.id
            );
            if kept > 0 && self.pays(payment) {
                standing.insert(&payment.order);
                // Only a refund or the owner's own dismissal may stand between a right payment and its goods.
                let has_history = self.payments.iter().any(|other| {
                    other.order == payment.order && (other.refunded_at_provider > 0 || !other.refund_keys.is_empty())
                });
                assert!(
                    is_fulfilled
                        || has_history
                        || seen.brief.review.is_some_and(|review| review.as_str() == "was_dismissed")
                        || seen.dismissed,
                    "{} was not fulfilled",
                    payment.id
                );
            }
        }

        let orders = service.orders(&Query::default()).unwrap().items;
        for order in &orders {
            assert!(
                order.state.as_str() != "paid" || (standing.contains(&order.id) && order.keys.len() == 1),
                "order {} should not be paid, or lacks its key",
                order.id
            );
        }
        let keys: Vec<&String> = orders.iter().flat_map(|order| &order.keys).map(|key| &key.key).collect();
        assert_eq!(keys.len(), keys.iter().collect::<BTreeSet<_>>().len(), "a key went to two orders");
        let ever_paid = orders.iter().filter(|order| order.paid_at.is_some()).count() as i64;
        assert_eq!(service.products().unwrap()[0].stock, Some(STOCK - ever_paid));
        assert_eq!(service.broken_invariants().unwrap(), [""; 0]);
    }
}
