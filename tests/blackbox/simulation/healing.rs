//! The end of a run: all faults end, and the model judges what happened.

use paidonce::{
    app::inbox::polling::PollScope,
    domain::time::HOUR,
    views::{self, lists::Query},
};
use rust_decimal::prelude::ToPrimitive;

use super::{
    model::Payment,
    world::{PROVIDERS, World},
};

impl World {
    /// All faults end. Webhooks that were lost stay lost.
    pub fn heal(&mut self) {
        self.is_healed = true;
        self.note("healed".to_owned());
        PROVIDERS
            .iter()
            .for_each(|kind| self.provider(kind).trouble().outage = None);
        while !self.in_flight.is_empty() {
            self.deliver_a_webhook();
        }
        for product in self.app().config().catalogue.all() {
            self.owner().add_keys(&product.id, 30);
        }
        // A refund made in one round is claimed and seen in the next, so the last round must start with none waiting.
        let mut was_waiting = true;
        for round in 0..100 {
            if round >= 3 && !was_waiting {
                break;
            }
            let intents = self.app().read(views::stats::get).unwrap().intents;
            was_waiting = ["pending", "failed", "unknown"]
                .iter()
                .any(|state| intents[state] > 0);
            self.clock.advance(2 * HOUR);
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
            self.owner().settle_intents();
            self.work();
        }
    }

    pub fn judge(&self) -> Vec<String> {
        let refunds = |payment: &Payment| {
            self.provider(payment.kind)
                .refunds(&payment.id)
                .iter()
                .map(|amount| amount.to_i64().unwrap())
                .collect()
        };
        self.model.borrow().judge(self.app(), refunds);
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
