//! Subscriptions and their invoices.

use serde_json::{Value, json};

use super::{Records, with};
use crate::sandbox::{Cycle, Sale};

pub struct Subscription {
    pub object: Value,
    pub sale: Sale,
    /// The PaymentIntent of each invoice that had one.
    pub payments: Vec<String>,
    /// In seconds.
    pub paid_until: i64,
}

impl Records {
    /// Returns its id, and the events that tell of it.
    pub(super) fn subscribe(&mut self, sale: &Sale, is_trial: bool) -> (String, Vec<Value>) {
        let (id, now) = (self.ids.next("sub_"), self.seconds());
        let object = json!({
            "id": id, "object": "subscription", "created": now, "customer": self.ids.next("cus_"), "metadata": {},
            "status": if is_trial { "trialing" } else { "active" }, "trial_end": is_trial.then_some(now + self.period),
            "cancel_at": null, "cancel_at_period_end": false, "ended_at": null,
        });
        let subscription = Subscription {
            object,
            sale: sale.clone(),
            payments: Vec::new(),
            paid_until: now,
        };
        self.subscriptions.insert(id.clone(), subscription);
        let first = self.purchase(sale);
        let mut events = self.pay_invoice(
            &id,
            "subscription_create",
            (!is_trial).then(|| first.clone()),
        );
        let invoice = &self.invoices[self.invoices.len() - 1];
        let changes = json!({ "mode": "subscription", "payment_intent": null, "subscription": id, "invoice": invoice["id"], "amount_total": invoice["total"] });
        let session = with(&self.purchases[&first].session, changes);
        self.purchases
            .entry(first)
            .and_modify(|purchase| purchase.session = session.clone());
        events.push(self.event("checkout.session.completed", session));
        (id, events)
    }

    /// For the next period. With no `payment`, it costs nothing.
    fn pay_invoice(&mut self, id: &str, reason: &str, payment: Option<String>) -> Vec<Value> {
        let (invoice_id, now) = (self.ids.next("in_"), self.seconds());
        let subscription = &mut self.subscriptions[id];
        let period = json!({ "start": subscription.paid_until, "end": subscription.paid_until + self.period });
        // A renewal is billed when its period begins, however late it is paid.
        let created = if reason == "subscription_cycle" {
            subscription.paid_until.min(now)
        } else {
            now
        };

        subscription.paid_until += self.period;
        subscription.payments.extend(payment.clone());
        let intent = payment
            .as_ref()
            .map(|id| with(&self.purchases[id].intent, json!({ "metadata": {} })));
        let amount = intent
            .as_ref()
            .map_or(json!(0), |intent| intent["amount"].clone());
        let invoice_payment = payment.as_ref().map(|payment| json!({
            "id": format!("inpay_{payment}"), "object": "invoice_payment", "status": "paid", "invoice": invoice_id, "amount_paid": amount,
            "payment": { "type": "payment_intent", "payment_intent": payment },
        }));
        let shared = json!({
            "id": invoice_id, "object": "invoice", "status": "paid", "created": created, "billing_reason": reason,
            "currency": subscription.sale.price.currency.to_lowercase(),
            "subtotal": amount, "total": amount, "amount_due": amount, "amount_paid": amount, "status_transitions": { "paid_at": now },
            "customer_email": subscription.sale.email, "metadata": {},
        });
        let (price, quantity) = subscription.sale.item.clone().unwrap_or_default();
        let line = json!({
            "object": "line_item", "period": period, "amount": amount, "quantity": quantity, "pricing": { "price_details": { "price": price } },
            "parent": { "type": "subscription_item_details", "subscription_item_details": { "proration": false } },
        });
        let invoice = with(
            &shared,
            json!({
                "parent": { "type": "subscription_details", "subscription_details": { "subscription": id } },
                "lines": { "object": "list", "data": [line], "has_more": false },
            }),
        );
        self.invoices.push(with(&invoice, json!({ "payments": { "object": "list", "data": Vec::from_iter(invoice_payment), "has_more": false } })));

        let old_line = json!({ "type": "subscription", "proration": false, "period": period, "amount": amount });
        let in_old_form = with(
            &shared,
            json!({ "subscription": id, "payment_intent": payment, "lines": { "data": [old_line], "has_more": false } }),
        );
        let mut events =
            Vec::from_iter(intent.map(|intent| self.event("payment_intent.succeeded", intent)));
        events.push(self.event(
            "invoice.paid",
            if self.sends_old_forms {
                in_old_form
            } else {
                invoice
            },
        ));
        events
    }

    pub(super) fn subscription_object(&self, id: &str) -> Option<Value> {
        let subscription = self.subscriptions.get(id)?;
        let (price, quantity) = subscription.sale.item.clone().unwrap_or_default();
        let item = json!({ "object": "subscription_item", "price": { "id": price }, "quantity": quantity, "current_period_end": subscription.paid_until });
        let items = json!({ "items": { "object": "list", "data": [item], "has_more": false } });
        // Items that are set on the object itself win.
        let mut object = with(&items, subscription.object.clone());
        if object["cancel_at"]
            .as_i64()
            .is_some_and(|at| at <= self.seconds())
        {
            object = with(
                &object,
                json!({ "status": "canceled", "ended_at": object["cancel_at"] }),
            );
        }
        Some(object)
    }

    pub(super) fn cycle(&mut self, id: &str, step: Cycle) -> Vec<Value> {
        let mut events = Vec::new();
        let changes = match step {
            Cycle::Renew => {
                let payment = self.purchase(&self.subscriptions[id].sale.clone());
                events = self.pay_invoice(id, "subscription_cycle", Some(payment));
                json!({ "status": "active" })
            }
            Cycle::RenewFromCredit => {
                events = self.pay_invoice(id, "subscription_cycle", None);
                json!({ "status": "active" })
            }
            Cycle::PutOffBillingDay => {
                events = self.pay_invoice(id, "subscription_update", None);
                json!({ "status": "trialing", "trial_end": self.subscriptions[id].paid_until })
            }
            Cycle::FailToRenew => json!({ "status": "past_due" }),
            Cycle::CancelAtEnd => json!({ "cancel_at": self.subscriptions[id].paid_until }),
            Cycle::Cancel => json!({ "status": "canceled", "ended_at": self.seconds() }),
            Cycle::Pause => json!({ "status": "paused" }),
            Cycle::Resume => json!({ "status": "active" }),
            Cycle::Change(price, quantity) => {
                self.subscriptions[id].sale.item = Some((price.to_owned(), quantity));
                json!({})
            }
        };
        self.subscriptions[id].object = with(&self.subscriptions[id].object, changes);
        let kind = if step == Cycle::Cancel {
            "customer.subscription.deleted"
        } else {
            "customer.subscription.updated"
        };
        events.push(self.event(kind, self.subscription_object(id).unwrap_or_default()));
        events
    }
}
