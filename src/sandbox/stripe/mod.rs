//! A Stripe account: its Checkout purchases and their events. `rest` is its API.

mod billing;
mod rest;
mod sessions;

use std::{collections::HashMap, io, sync::Arc};

use parking_lot::{Mutex, MutexGuard};
use rust_decimal::{Decimal, prelude::ToPrimitive};
use serde_json::{Value, json};

use super::{API_KEY, Created, Cycle, Ids, Sale, Signed, StandIn, Step, wire::Server};
use crate::{
    clock::Clock,
    domain::{
        catalogue::{Listing, Product},
        ids::hmac_sha256,
        money::usual_decimals,
        time::SECOND,
    },
    providers::stripe::{API_VERSION, decimals},
};

pub const NAME: &str = "stripe";

/// One purchase, as the objects that Stripe's events carry once it has succeeded.
#[derive(Clone)]
pub struct Purchase {
    pub session: Value,
    pub intent: Value,
    pub charge: Value,
    line: Value,
}

pub struct Records {
    /// By PaymentIntent id.
    pub purchases: HashMap<String, Purchase>,
    pub subscriptions: indexmap::IndexMap<String, billing::Subscription>,
    pub invoices: Vec<Value>,
    pub prices: HashMap<String, Value>,
    /// Its invoices come as before API version 2025-03-31.
    pub sends_old_forms: bool,
    pub events: Vec<Value>,
    pub refunds: Vec<Value>,
    pub endpoints: Vec<Value>,
    /// Stripe forgets these after a day.
    pub idempotency_keys: HashMap<String, Value>,
    /// Any of `livemode`, `account` and `metadata`, for every event.
    account: Value,
    deliveries: HashMap<String, i64>,
    /// Of a subscription, in seconds.
    pub period: i64,
    pub created: indexmap::IndexMap<String, Created>,
    url: String,
    clock: Clock,
    ids: Ids,
}

pub struct Stripe {
    server: Server,
    records: Arc<Mutex<Records>>,
}

pub(super) fn start(
    settings: &toml::Table,
    clock: &Clock,
    port: u16,
) -> io::Result<Box<dyn StandIn>> {
    let account = json!({ "livemode": settings.get("live"), "account": settings.get("account"), "metadata": settings.get("only_metadata") });
    Ok(Box::new(Stripe::start(clock, account, port)?))
}

impl Stripe {
    pub fn start(clock: &Clock, account: Value, port: u16) -> io::Result<Self> {
        let records = Arc::new(Mutex::new(Records {
            purchases: HashMap::new(),
            subscriptions: Default::default(),
            invoices: Vec::new(),
            prices: HashMap::new(),
            sends_old_forms: false,
            events: Vec::new(),
            refunds: Vec::new(),
            endpoints: Vec::new(),
            idempotency_keys: HashMap::new(),
            deliveries: HashMap::new(),
            period: super::PERIOD,
            created: Default::default(),
            url: String::new(),
            clock: clock.clone(),
            ids: Ids::new(clock),
            account,
        }));
        let own = Arc::clone(&records);
        let server = Server::http(port, move |request| {
            let mut records = own.lock();
            records.answer(&request).dated(records.clock.now())
        })?;
        records.lock().url = server.url();
        Ok(Self { server, records })
    }

    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock()
    }
}

/// `object` with `changes` laid over it.
pub fn with(object: &Value, changes: Value) -> Value {
    let mut object = object.clone();
    changes
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(field, value)| object[field] = value.clone());
    object
}

fn scale(currency: &str) -> Decimal {
    10_i64
        .pow(decimals(&currency.to_uppercase()).unwrap_or(0))
        .into()
}

impl Records {
    fn purchase(&mut self, sale: &Sale) -> String {
        let [id, session_id, charge_id] = ["pi_", "cs_", "ch_"].map(|prefix| self.ids.next(prefix));
        let session_id = sale.checkout.clone().unwrap_or(session_id);
        let address = sale.country.as_ref().map(|country| json!({ "line1": "1 Sample Street", "city": "Sampleton", "country": country }));
        let amount = (sale.price.amount * scale(&sale.price.currency)).to_i64();
        let shared = json!({ "currency": sale.price.currency.to_lowercase(), "created": self.seconds(), "livemode": self.account["livemode"].as_bool().unwrap_or(true) });
        // A backend can put its order's id on the PaymentIntent; a Payment Link cannot.
        let on_intent = sale
            .order
            .as_ref()
            .filter(|_| sale.link.is_none())
            .map_or_else(|| json!({}), |order| json!({ "order_id": order }));
        let contact =
            json!({ "email": sale.email, "name": sale.name, "phone": null, "address": address });
        let (price, quantity) = sale.item.clone().unwrap_or(("price_sandbox".to_owned(), 1));
        let purchase = Purchase {
            session: with(
                &shared,
                json!({
                    "id": session_id, "object": "checkout.session", "mode": "payment", "status": "complete", "payment_status": "paid",
                    "payment_intent": id, "payment_link": sale.link, "client_reference_id": sale.order, "amount_subtotal": amount, "amount_total": amount,
                    "customer_details": contact, "custom_fields": [], "metadata": with(&json!({}), self.account["metadata"].clone()),
                }),
            ),
            intent: with(
                &shared,
                json!({
                    "id": id, "object": "payment_intent", "status": "succeeded", "amount": amount, "amount_received": amount,
                    "latest_charge": charge_id, "receipt_email": null, "metadata": on_intent,
                }),
            ),
            charge: with(
                &shared,
                json!({
                    "id": charge_id, "object": "charge", "status": "succeeded", "paid": true, "captured": true, "payment_intent": id,
                    "amount": amount, "amount_captured": amount, "amount_refunded": 0, "billing_details": contact, "metadata": on_intent,
                }),
            ),
            line: json!({ "id": self.ids.next("li_"), "object": "item", "price": { "id": price }, "quantity": quantity, "amount_subtotal": amount }),
        };
        self.purchases.insert(id.clone(), purchase);
        id
    }

    fn seconds(&self) -> i64 {
        self.clock.now() / SECOND
    }

    /// Adds an event to the account's list, and returns it.
    pub fn event(&mut self, kind: &str, object: Value) -> Value {
        let mut event = json!({
            "id": self.ids.next("evt_"), "object": "event", "type": kind, "created": self.seconds(), "api_version": API_VERSION,
            "livemode": self.account["livemode"].as_bool().unwrap_or(true), "pending_webhooks": 1,
            "request": { "id": null, "idempotency_key": null }, "data": { "object": object },
        });
        if let Some(account) = self.account["account"].as_str() {
            event["account"] = account.into();
        }
        self.events.push(event.clone());
        event
    }

    /// Makes a refund, and returns the event that tells of it.
    pub fn refund(&mut self, payment: &str, minor: i64, metadata: Value) -> Value {
        let (id, created) = (self.ids.next("re_"), self.seconds());
        let charge = &mut self
            .purchases
            .get_mut(payment)
            .expect("a payment that was opened")
            .charge;
        charge["amount_refunded"] =
            (charge["amount_refunded"].as_i64().unwrap_or(0) + minor).into();
        let refund = json!({
            "id": id, "object": "refund", "amount": minor, "currency": charge["currency"], "charge": charge["id"],
            "payment_intent": payment, "status": "succeeded", "created": created, "metadata": metadata,
        });
        self.refunds.push(refund.clone());
        self.event("refund.created", refund)
    }
}

impl StandIn for Stripe {
    fn name(&self) -> &'static str {
        NAME
    }

    fn api(&self) -> &Server {
        &self.server
    }

    fn source_lines(&self) -> String {
        format!(
            "provider = \"stripe\"\nurl = \"{}\"\napi_key = \"{API_KEY}\"\n",
            self.url()
        )
    }

    fn takes(&self, currency: &str) -> bool {
        usual_decimals(currency).is_some()
    }

    fn holds_late_money(&self) -> bool {
        false
    }

    /// A price shows only in the line items, which take an API key to read.
    fn catalogue_sale(&self, sale: Sale, listing: &Listing, has_api_key: bool) -> Option<Sale> {
        if listing.link.is_none() && (listing.items.is_empty() || !has_api_key) {
            return None;
        }
        let price = listing
            .items
            .first()
            .map_or("price_simulated", String::as_str);
        Some(Sale {
            link: listing.link.clone(),
            ..sale.with_item(price, 1)
        })
    }

    fn open(&self, sale: &Sale) -> String {
        self.records().purchase(sale)
    }

    fn subscribe(&self, sale: &Sale, is_trial: bool) -> (String, Vec<Value>) {
        self.records().subscribe(sale, is_trial)
    }

    fn cycle(&self, subscription: &str, step: Cycle) -> Vec<Value> {
        self.records().cycle(subscription, step)
    }

    fn payments_of(&self, subscription: &str) -> Vec<String> {
        self.records().subscriptions[subscription].payments.clone()
    }

    fn step(&self, payment: &str, step: Step) -> Value {
        let mut records = self.records();
        let Purchase {
            session, intent, ..
        } = records.purchases[payment].clone();
        let unpaid = |status| with(&intent, json!({ "status": status, "amount_received": 0 }));
        match step {
            Step::Processing => records.event("payment_intent.processing", unpaid("processing")),
            Step::Settle => records.event("checkout.session.completed", session),
            Step::Echo => records.event("payment_intent.succeeded", intent),
            Step::Fail => records.event(
                "payment_intent.payment_failed",
                unpaid("requires_payment_method"),
            ),
            Step::Late => records.event("checkout.session.async_payment_succeeded", session),
            Step::Refund(amount) => {
                let minor = amount * scale(intent["currency"].as_str().unwrap_or_default());
                records.refund(payment, minor.to_i64().unwrap_or(0), json!({}))
            }
        }
    }

    fn put_on_sale(&self, product: &Product) {
        let recurs = product.prices.is_empty()
            || product
                .listings
                .values()
                .any(|listing| listing.plan.is_some());
        let listing = product.listings.get(NAME);
        let codes = listing.iter().flat_map(|listing| &listing.items);
        // A shop's second price is usually its yearly one.
        for (code, interval) in codes.zip(["month", "year"].into_iter().cycle()) {
            let recurring = recurs.then(|| json!({ "interval": interval, "interval_count": 1 }));
            self.records().prices.insert(code.clone(), json!({ "id": code, "object": "price", "active": true, "currency": "usd", "unit_amount": 5000, "recurring": recurring }));
        }
    }

    fn created(&self) -> Vec<Created> {
        self.records().created.values().cloned().collect()
    }

    fn is_paid(&self, checkout: &Created) -> bool {
        self.records()
            .session(&checkout.id)
            .is_some_and(|session| session["payment_status"] == "paid")
    }

    fn underpay(&self, payment: &str, amount: Decimal) -> Value {
        self.records()
            .purchases
            .entry(payment.to_owned())
            .and_modify(|purchase| {
                let minor = json!(
                    (amount * scale(purchase.intent["currency"].as_str().unwrap_or_default()))
                        .to_i64()
                );
                purchase.session = with(
                    &purchase.session,
                    json!({ "amount_subtotal": minor, "amount_total": minor }),
                );
                purchase.intent = with(
                    &purchase.intent,
                    json!({ "amount": minor, "amount_received": minor }),
                );
                purchase.charge = with(
                    &purchase.charge,
                    json!({ "amount": minor, "amount_captured": minor }),
                );
            });
        self.step(payment, Step::Settle)
    }

    fn refund_rest(&self, payment: &str) -> Vec<Value> {
        let mut records = self.records();
        let [paid, refunded] = ["amount", "amount_refunded"].map(|field| {
            records.purchases[payment].charge[field]
                .as_i64()
                .unwrap_or(0)
        });
        Vec::from_iter(
            (paid > refunded).then(|| records.refund(payment, paid - refunded, json!({}))),
        )
    }

    fn sign(&self, event: &Value, secret: &str) -> Signed {
        let mut records = self.records();
        let now = records.seconds();
        // Real retries are seconds apart at least, so theirs is a later time and another signature.
        let earlier = records
            .deliveries
            .entry(event["id"].to_string())
            .and_modify(|count| *count += 1)
            .or_default();
        let body = format!("{event:#}");
        Signed {
            header: ("Stripe-Signature", signature(secret, now + *earlier, &body)),
            body,
        }
    }

    fn refunds(&self, payment: &str) -> Vec<Decimal> {
        let records = self.records();
        let asked = records.refunds.iter().filter(|refund| {
            refund["payment_intent"] == payment && refund["metadata"] != json!({})
        });
        asked
            .filter_map(|refund| {
                Some(
                    Decimal::from(refund["amount"].as_i64()?) / scale(refund["currency"].as_str()?),
                )
            })
            .collect()
    }
}

pub fn signature(secret: &str, seconds: i64, body: &str) -> String {
    format!(
        "t={seconds},v1={}",
        hex::encode(hmac_sha256(
            secret.as_bytes(),
            &[format!("{seconds}.").as_bytes(), body.as_bytes()]
        ))
    )
}
