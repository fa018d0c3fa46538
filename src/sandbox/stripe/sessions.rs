//! Checkout Sessions that are created through the API.

use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::{Records, scale, with};
use crate::{
    domain::money::Money,
    sandbox::{Created, Sale, wire::Request},
};

impl Records {
    /// None if the request lacks a price.
    pub(super) fn create_session(&mut self, request: &Request) -> Option<Value> {
        let field = |name: &str| request.field::<String>(name);
        let quantity: i64 = request.field("line_items[0][quantity]")?;
        let code = field("line_items[0][price]");
        let (minor, currency) = match &code {
            Some(code) => (
                self.prices.get(code)?["unit_amount"].as_i64()?,
                self.prices[code]["currency"].as_str()?.to_owned(),
            ),
            None => (
                request.field("line_items[0][price_data][unit_amount]")?,
                field("line_items[0][price_data][currency]")?,
            ),
        };
        let id = self.ids.next("cs_");
        let mut sale = Sale::of(Money::new(
            Decimal::from(minor * quantity) / scale(&currency),
            &currency.to_uppercase(),
        ));
        sale.email = field("customer_email").or(sale.email);
        (sale.order, sale.item, sale.checkout) = (
            field("client_reference_id"),
            code.map(|code| (code, quantity)),
            Some(id.clone()),
        );
        sale.country = field("shipping_address_collection[allowed_countries][0]");
        let created = Created {
            payment: (field("mode")? == "payment").then(|| self.purchase(&sale)),
            return_url: field("success_url")?.replace("{CHECKOUT_SESSION_ID}", &id),
            expires_at: request.field("expires_at")?,
            id: id.clone(),
            sale,
        };
        if let (Some(payment), Some(item)) = (&created.payment, field("metadata[paidonce_item]")) {
            self.purchases.get_mut(payment)?.session["metadata"]["paidonce_item"] = item.into();
        }
        self.created.insert(id.clone(), created);
        Some(
            json!({ "id": id, "object": "checkout.session", "status": "open", "url": format!("{}/pay/{id}", self.url) }),
        )
    }

    /// It is open until an event has told of it, or its time is up.
    pub(super) fn session(&self, id: &str) -> Option<Value> {
        if let Some(event) = self
            .events
            .iter()
            .rfind(|event| event["data"]["object"]["id"] == id)
        {
            return Some(event["data"]["object"].clone());
        }
        let created = self.created.get(id);
        let status = if created.is_some_and(|created| created.expires_at <= self.seconds()) {
            "expired"
        } else {
            "open"
        };
        let purchase = self
            .purchases
            .values()
            .find(|purchase| purchase.session["id"] == id);
        let session = purchase
            .map(|purchase| purchase.session.clone())
            .or(created.map(|_| json!({ "id": id })))?;
        Some(with(
            &session,
            json!({ "status": status, "payment_status": "unpaid" }),
        ))
    }

    pub(super) fn expire_session(&mut self, id: &str) -> Option<Value> {
        self.session(id)
            .filter(|session| session["status"] == "open")?;
        self.created.get_mut(id)?.expires_at = self.clock.now() / 1000;
        self.session(id)
    }
}
