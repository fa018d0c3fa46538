//! Invoices and plan checkouts that are created through the API.

use serde_json::{Value, json};

use super::{Records, subscribers::OFFERING};
use crate::{
    domain::money::Money,
    sandbox::{Created, Sale},
};

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn money(record: &Value, amount: &str) -> Option<Money> {
    Money::price(record[amount].as_str()?, record["currency"].as_str()?).ok()
}

impl Records {
    /// None if the request is not valid.
    pub(super) fn create_invoice(&mut self, asked: &Value) -> Option<Value> {
        let (metadata, checkout) = (&asked["metadata"], &asked["checkout"]);
        let sale = Sale {
            order: text(&metadata["orderId"]),
            email: text(&metadata["buyerEmail"]),
            ..Sale::of(money(asked, "amount")?)
        };
        let expires_at = self.seconds() + 60 * checkout["expirationMinutes"].as_i64()?;
        let id = self.open_invoice(&sale);
        self.invoices[&id]["expirationTime"] = expires_at.into();
        self.invoices[&id]["metadata"] = metadata.clone();
        let return_url = checkout["redirectURL"]
            .as_str()?
            .replace("{InvoiceId}", &id);
        self.created.insert(
            id.clone(),
            Created {
                id: id.clone(),
                payment: Some(id.clone()),
                sale,
                return_url,
                expires_at,
            },
        );
        Some(self.invoices[&id].clone())
    }

    pub(super) fn create_plan_checkout(&mut self, asked: &Value) -> Option<Value> {
        let plan = self
            .plans
            .iter()
            .find(|plan| plan["id"] == asked["planId"])?;
        let sale = Sale::of(money(plan, "price")?).with_item(plan["id"].as_str()?, 1);
        let id = self.ids.next("plancheckout_");
        let sale = Sale {
            order: text(&asked["newSubscriberMetadata"]["orderId"]),
            email: text(&asked["newSubscriberEmail"]),
            checkout: Some(id.clone()),
            ..sale
        };
        let expires_at = self.seconds() + 60 * asked["durationMinutes"].as_i64()?;
        self.created.insert(
            id.clone(),
            Created {
                id: id.clone(),
                payment: None,
                sale,
                return_url: text(&asked["successRedirectLink"])?,
                expires_at,
            },
        );
        self.plan_checkout(&id)
    }

    pub(super) fn plan_checkout(&self, id: &str) -> Option<Value> {
        let Some(created) = self.created.get(id) else {
            return self.plan_checkouts.get(id).cloned();
        };
        let started = self
            .subscribers
            .iter()
            .find(|(_, subscriber)| subscriber.sale.checkout.as_deref() == Some(id));
        let mut checkout = json!({ "id": id, "isExpired": created.expires_at <= self.seconds(), "planStarted": started.is_some() });
        if let Some(subscriber) = started.and_then(|(id, _)| self.subscriber_model(id)) {
            checkout["subscriber"] = subscriber;
        }
        Some(checkout)
    }

    pub(super) fn offerings(&self) -> Value {
        json!([{ "id": OFFERING, "appName": "Sandbox", "storeId": self.store_id, "plans": self.plans }])
    }

    /// Of those made through the API.
    pub(super) fn expire_invoice_if_due(&mut self, id: &str) {
        let is_due = self
            .created
            .get(id)
            .is_some_and(|created| created.expires_at <= self.seconds());
        if is_due
            && self
                .invoices
                .get(id)
                .is_some_and(|invoice| invoice["status"] == "New")
        {
            self.set(id, "Expired", Some("0"));
        }
    }
}
