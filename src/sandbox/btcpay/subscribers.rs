//! Subscribers, and the invoices that buy their credit.

use serde_json::{Value, json};

use super::Records;
use crate::sandbox::{Cycle, Sale};

pub const OFFERING: &str = "offering_sandbox";

pub struct Subscriber {
    pub sale: Sale,
    pub payments: Vec<String>,
    /// In seconds.
    pub paid_until: i64,
    pub created: i64,
    customer: String,
    is_trial: bool,
    is_suspended: bool,
    renews: bool,
}

impl Records {
    /// Returns the subscription's id, and the events that tell of it.
    pub(super) fn subscribe(&mut self, sale: &Sale, is_trial: bool) -> (String, Vec<Value>) {
        let (customer, now) = (self.ids.next("cust_"), self.seconds());
        let id = format!("{customer}.{OFFERING}");
        let subscriber = Subscriber {
            sale: sale.clone(),
            payments: Vec::new(),
            paid_until: now + self.period,
            customer,
            created: now,
            is_trial,
            is_suspended: false,
            renews: true,
        };
        self.subscribers.insert(id.clone(), subscriber);
        let mut events = Vec::from_iter((!is_trial).then(|| self.buy_credit(&id)));
        events.extend(
            ["SubscriberCreated", "PlanStarted", "SubscriberActivated"]
                .map(|kind| self.subscriber_event(kind, &id)),
        );
        (id, events)
    }

    fn buy_credit(&mut self, id: &str) -> Value {
        let invoice = self.open_invoice(&Sale::of(self.subscribers[id].sale.price.clone()));
        let checkout = self.ids.next("plancheckout_");
        self.invoices[&invoice]["checkout"]["redirectURL"] =
            format!("http://127.0.0.1/plan-checkout/default-redirect?checkoutPlanId={checkout}")
                .into();
        self.plan_checkouts.insert(checkout.clone(), json!({ "id": checkout, "invoiceId": invoice, "subscriber": self.subscriber_model(id) }));
        self.subscribers[id].payments.push(invoice.clone());
        self.set(&invoice, "Settled", None);
        self.event("InvoiceSettled", &invoice)
    }

    fn subscriber_event(&mut self, kind: &str, id: &str) -> Value {
        let mut event = self.envelope(kind);
        event["subscriber"] = self.subscriber_model(id).unwrap_or_default();
        event
    }

    /// Its phase moves on with the clock. The plan's own grace is a tenth of its period.
    pub(super) fn subscriber_model(&self, id: &str) -> Option<Value> {
        let subscriber = self.subscribers.get(id)?;
        let Subscriber {
            sale,
            paid_until,
            is_trial,
            ..
        } = subscriber;
        let grace_end = (!is_trial && subscriber.renews).then_some(paid_until + self.period / 10);
        let phase = match self.seconds() {
            now if now < *paid_until && *is_trial => "Trial",
            now if now < *paid_until => "Normal",
            now if Some(now) < grace_end => "Grace",
            _ => "Expired",
        };
        Some(json!({
            "created": subscriber.created, "phase": phase, "isActive": phase != "Expired" && !subscriber.is_suspended, "isSuspended": subscriber.is_suspended,
            "periodEnd": (!is_trial).then_some(paid_until), "trialEnd": is_trial.then_some(paid_until), "gracePeriodEnd": grace_end,
            "autoRenew": subscriber.renews, "metadata": { "orderId": sale.order },
            "customer": { "storeId": self.store_id, "id": subscriber.customer, "identities": { "Email": sale.email } },
            "offering": { "id": OFFERING, "appName": "Sandbox", "storeId": self.store_id },
            "plan": { "id": sale.item.as_ref().map(|(plan, _)| plan), "price": sale.price.amount_text(), "currency": sale.price.currency, "recurringType": (self.period == crate::sandbox::PERIOD).then_some("Monthly") },
        }))
    }

    pub(super) fn cycle(&mut self, id: &str, step: Cycle) -> Vec<Value> {
        let mut events = Vec::from_iter((step == Cycle::Renew).then(|| self.buy_credit(id)));
        let subscriber = &mut self.subscribers[id];
        let kind = match step {
            Cycle::Renew | Cycle::RenewFromCredit | Cycle::PutOffBillingDay => {
                subscriber.paid_until += self.period;
                subscriber.is_trial = false;
                "PlanStarted"
            }
            Cycle::FailToRenew => "SubscriberPhaseChanged",
            Cycle::CancelAtEnd => {
                subscriber.renews = false;
                return events;
            }
            Cycle::Cancel | Cycle::Pause => {
                subscriber.is_suspended = true;
                "SubscriberDisabled"
            }
            Cycle::Resume => {
                subscriber.is_suspended = false;
                "SubscriberActivated"
            }
            Cycle::Change(plan, _) => {
                subscriber.sale.item = Some((plan.to_owned(), 1));
                "PlanStarted"
            }
        };
        events.push(self.subscriber_event(kind, id));
        events
    }
}
