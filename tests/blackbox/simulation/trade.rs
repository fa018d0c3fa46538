//! The moves of buyers and providers.

use paidonce::app::{
    inbox::events::Ack,
    orders::register::{self, NewItem, NewOrder},
};
use rust_decimal::prelude::ToPrimitive;

use super::{
    model::{PRICE, Payment},
    world::{ORDERS, PROVIDERS, World},
};
use crate::harness::*;

impl World {
    pub fn register(&self) {
        let id = ORDERS[self.below(ORDERS.len())];
        let order = NewOrder {
            amount: PRICE.to_string(),
            currency: "USD".into(),
            items: vec![NewItem {
                product: self.names.product.into(),
                quantity: None,
            }],
            ..NewOrder::default()
        };
        let order = register::validate(id, order, &self.app().config().catalogue).unwrap();
        if self.app().write(|tx| register::register(tx, order)).is_ok() {
            self.model.borrow_mut().registered.insert(id.to_owned());
            self.note(format!("registered {id}"));
        }
    }

    pub fn open_checkout(&self) {
        let (kind, dollars) = (
            PROVIDERS[self.below(2)],
            [PRICE, PRICE, PRICE, 5][self.below(4)],
        );
        self.open_for(kind, dollars, ORDERS.get(self.below(ORDERS.len() + 2)));
    }

    pub fn open_catalogue_checkout(&self) -> String {
        self.open_for(PROVIDERS[self.below(2)], PRICE, None)
    }

    fn open_for(&self, kind: ProviderKind, dollars: i64, claim: Option<&&str>) -> String {
        let price = format!("{dollars} USD");
        let id = self
            .provider(kind)
            .open(&claim.map_or_else(|| app(&price, 1), |order| sale(&price).for_order(order)));
        let order = claim.map_or(id.clone(), ToString::to_string);
        self.note(format!("opened {id} of {dollars} for {order}"));

        self.model.borrow_mut().payments.push(Payment {
            kind,
            id: id.clone(),
            order,
            dollars,
            ..Payment::default()
        });
        id
    }

    pub fn move_a_payment(&mut self) {
        let mut model = self.model.borrow_mut();
        let which = self.below(model.payments.len().max(1));
        let Some(payment) = model.payments.get_mut(which) else {
            return;
        };
        let left = payment.dollars - payment.refunded_at_provider;
        let steps = match payment.last_step {
            None => vec![Step::Settle, Step::Settle, Step::Processing, Step::Fail],
            Some(Step::Processing) => vec![Step::Settle, Step::Settle, Step::Fail],
            Some(Step::Fail) => vec![Step::Late],
            _ if payment.is_late => vec![],
            // BTCPay cannot stop a refund in its own pages from crossing one that we are making.
            _ if left == 0 || !payment.refund_keys.is_empty() => vec![Step::Echo],
            _ => vec![
                Step::Echo,
                Step::Echo,
                Step::Refund(1.into()),
                Step::Refund(left.into()),
            ],
        };
        let id = payment.id.clone();
        drop(model);
        if let Some(step) = self.pick(&steps) {
            self.take_step(&id, step);
        }
    }

    pub fn settle_now(&mut self, id: &str) {
        self.take_step(id, Step::Settle);
        self.deliver_a_webhook();
    }

    fn take_step(&mut self, id: &str, step: Step) {
        let mut model = self.model.borrow_mut();
        let payment = model.payment(id);
        payment.last_step = Some(step);
        match step {
            Step::Late if payment.kind == BTCPAY => payment.is_late = true,
            Step::Settle | Step::Late => {
                (payment.is_settled, payment.settled_at) = (true, self.clock.now() / 1000)
            }
            Step::Refund(dollars) => payment.refunded_at_provider += dollars.to_i64().unwrap(),
            _ => {}
        }
        let (event, copies) = (
            self.provider(payment.kind).step(&payment.id, step),
            [0, 1, 1, 2, 3][self.below(5)],
        );
        self.note(format!(
            "{} {step:?}, to be sent {copies} times",
            payment.id
        ));
        self.in_flight.extend(vec![(payment.kind, event); copies]);
    }

    pub fn deliver_a_webhook(&mut self) {
        let which = self.below(self.in_flight.len().max(1));
        let Some((kind, event)) = self.in_flight.get(which) else {
            return;
        };
        let signed = self.provider(kind).sign(event, SECRET);
        let receipt = receive_in_process(self.app(), self.source_name(kind), signed);
        let id = event["id"].as_str().map_or_else(
            || {
                format!(
                    "{}:SandboxWebhook",
                    event["originalDeliveryId"].as_str().unwrap()
                )
            },
            str::to_owned,
        );
        self.note(format!("delivered {id}: {receipt:?}"));
        if let Some(receipt) = receipt {
            let is_new = self.model.borrow_mut().acknowledged.insert(id);
            assert!(
                is_new || receipt == Ack::Duplicate,
                "a repeat was taken for a new event"
            );
            self.in_flight.swap_remove(which);
        }
    }
}
