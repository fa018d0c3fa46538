//! The end of a run: all faults end, and the model judges what happened.

use paidonce::{
    app::inbox::polling::PollScope,
    domain::time::HOUR,
    views::{self, lists::Query},
};
use rust_decimal::prelude::ToPrimitive;
use serde_json::Value;

use super::{
    model::Payment,
    world::{PROVIDERS, World},
};
use crate::harness::STRIPE;

impl World {
    /// All faults end. Webhooks that were lost stay lost.
    pub fn heal(&mut self) {
        self.note("healed".to_owned());
        self.set_our_clock(0);
        self.pay_some_subscribers_ahead();
        for product in self.pools() {
            self.owner().add_keys(&product.id, 30);
        }
        self.catch_up();
        assert!(self.in_flight.is_empty());
        PROVIDERS
            .iter()
            .for_each(|kind| self.poll(kind, PollScope::AtStart));
        self.is_healed = true;
        self.work();
    }

    pub fn end_outages(&self) {
        PROVIDERS
            .iter()
            .for_each(|kind| self.provider(kind).trouble().outage = None);
    }

    /// With no faults, until nothing is left to do.
    pub fn catch_up(&mut self) {
        self.is_healed = true;
        self.end_outages();
        // On a fast clock, some are refused each time.
        for _ in 0..self.in_flight.len() {
            self.deliver_a_webhook();
        }
        // A refund made in one round is claimed and seen in the next, so the last round must start with none waiting.
        let mut was_waiting = true;
        for round in 0..30 {
            if round >= 3 && !was_waiting {
                break;
            }
            let intents = self.app().read(views::stats::get).unwrap().intents;
            was_waiting = ["pending", "failed", "unknown"]
                .iter()
                .any(|state| intents[state] > 0);
            self.pass_time(2 * HOUR);
            let mut records = self.btcpay.records();
            let unclaimed: Vec<String> = records
                .pull_payments
                .keys()
                .filter(|id| {
                    records
                        .payouts
                        .iter()
                        .all(|payout| payout["pullPaymentId"] != **id)
                })
                .cloned()
                .collect();
            unclaimed.iter().for_each(|id| _ = records.pay_out(id));
            drop(records);
            PROVIDERS
                .iter()
                .for_each(|kind| self.poll(kind, PollScope::Routine));
            self.work();
            self.owner().say_nothing_was_lost();
            self.owner().settle_intents();
            self.work();
        }
        self.is_healed = false;
    }

    /// What moved on each day, by the provider's own records.
    fn movements(&self, payment: &Payment) -> Vec<(i64, i64)> {
        let number = |value: &Value| {
            value
                .as_i64()
                .unwrap_or_else(|| value.as_str().unwrap().parse::<f64>().unwrap() as i64)
        };
        let mut movements = Vec::new();
        if payment.kind == STRIPE {
            movements.push((payment.settled_at, payment.dollars));
            for refund in self
                .stripe
                .records()
                .refunds
                .iter()
                .filter(|refund| refund["payment_intent"] == payment.id)
            {
                movements.push((number(&refund["created"]), -number(&refund["amount"]) / 100));
            }
            return movements;
        }
        let records = self.btcpay.records();
        movements.push((records.paid_at[&payment.id], payment.dollars));
        for payout in &records.payouts {
            if records.pull_payments[payout["pullPaymentId"].as_str().unwrap()]["name"]
                .as_str()
                .unwrap()
                .contains(&payment.id)
            {
                movements.push((number(&payout["date"]), -number(&payout["originalAmount"])));
            }
        }
        movements
    }

    pub fn judge(&self) -> Vec<String> {
        let refunds = |payment: &Payment| {
            self.provider(payment.kind)
                .refunds(&payment.id)
                .iter()
                .map(|amount| amount.to_i64().unwrap())
                .collect()
        };
        self.judge_subscribers();
        self.judge_seats();
        self.model
            .borrow()
            .judge(self.app(), refunds, |payment| self.movements(payment));
        self.note(
            serde_json::to_string(&(
                self.app().read(views::stats::get).unwrap(),
                self.app()
                    .read(|tx| views::ledger::list(tx, &Query::default()))
                    .unwrap(),
            ))
            .unwrap(),
        );
        self.trace.borrow().clone()
    }
}
