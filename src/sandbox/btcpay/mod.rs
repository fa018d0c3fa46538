//! A BTCPay Server with one store: its invoices and their webhooks. `greenfield` is its API.

mod checkouts;
mod greenfield;
mod subscribers;

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::Arc,
};

use indexmap::IndexMap;
use parking_lot::{Mutex, MutexGuard};
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::{API_KEY, Created, Cycle, Ids, Sale, Signed, StandIn, Step, wire::Server};
use crate::{
    clock::Clock,
    domain::{
        catalogue::{Listing, Product},
        ids::hmac_sha256,
        time::SECOND,
    },
};

pub const NAME: &str = "btcpay";
pub const STORE: &str = "SandboxStore";

/// The store's records, in Greenfield's shapes.
pub struct Records {
    pub invoices: IndexMap<String, Value>,
    pub pull_payments: IndexMap<String, Value>,
    pub subscribers: IndexMap<String, subscribers::Subscriber>,
    pub plan_checkouts: HashMap<String, Value>,
    pub plans: Vec<Value>,
    pub payouts: Vec<Value>,
    pub webhooks: Vec<Value>,
    pub permissions: Vec<&'static str>,
    /// Whether invoices are paid on-chain rather than over Lightning.
    pub pays_on_chain: bool,
    /// False to be a server from before 2.1.2.
    pub reports_paid_amount: bool,
    pub version: &'static str,
    /// When each invoice's money arrived, in seconds.
    pub paid_at: HashMap<String, i64>,
    store_id: String,
    delivered: HashSet<String>,
    /// Of a subscription, in seconds.
    pub period: i64,
    pub created: indexmap::IndexMap<String, Created>,
    url: String,
    clock: Clock,
    ids: Ids,
}

pub struct Btcpay {
    server: Server,
    records: Arc<Mutex<Records>>,
}

pub(super) fn start(
    settings: &toml::Table,
    clock: &Clock,
    port: u16,
) -> io::Result<Box<dyn StandIn>> {
    let store_id = settings
        .get("store_id")
        .and_then(toml::Value::as_str)
        .unwrap_or(STORE);
    Ok(Box::new(Btcpay::start(clock, store_id.trim(), port)?))
}

impl Btcpay {
    pub fn start(clock: &Clock, store_id: &str, port: u16) -> io::Result<Self> {
        let records = Records {
            invoices: IndexMap::new(),
            pull_payments: IndexMap::new(),
            subscribers: IndexMap::new(),
            plan_checkouts: HashMap::new(),
            plans: Vec::new(),
            payouts: Vec::new(),
            webhooks: Vec::new(),
            permissions: vec![
                "canviewinvoices",
                "cancreateinvoice",
                "canviewofferings",
                "canmanagesubscribers",
                "canviewpullpayments",
                "cancreatenonapprovedpullpayments",
                "webhooks.canmodifywebhooks",
            ],
            pays_on_chain: true,
            reports_paid_amount: true,
            version: "2.4.1",
            paid_at: HashMap::new(),
            store_id: store_id.to_owned(),
            delivered: HashSet::new(),
            period: super::PERIOD,
            created: Default::default(),
            url: String::new(),
            clock: clock.clone(),
            ids: Ids::new(clock),
        };
        let records = Arc::new(Mutex::new(records));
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

impl Records {
    fn open_invoice(&mut self, sale: &Sale) -> String {
        let (id, now) = (self.ids.next(""), self.seconds());
        let mut metadata =
            json!({ "orderId": sale.order, "buyerEmail": sale.email, "buyerName": sale.name });
        if let Some((code, count)) = &sale.item {
            (metadata["itemCode"], metadata["posData"]) = (
                json!(code),
                json!({ "cart": [{ "id": code, "count": count }] }),
            );
        }
        metadata
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let invoice = json!({
            "id": id, "storeId": self.store_id, "type": "Standard", "status": "New", "additionalStatus": "None",
            "amount": sale.price.amount_text(), "paidAmount": "0", "currency": sale.price.currency, "metadata": metadata,
            "createdTime": now, "expirationTime": now + 900, "monitoringExpiration": now + 900 + 86_400,
            "checkoutLink": format!("{}/i/{id}", self.url), "archived": false, "availableStatusesForManualMarking": [],
            "checkout": { "speedPolicy": "MediumSpeed", "paymentMethods": ["BTC-CHAIN", "BTC-LN"], "paymentTolerance": 0.0 },
        });
        self.invoices.insert(id.clone(), invoice);
        id
    }

    fn seconds(&self) -> i64 {
        self.clock.now() / SECOND
    }

    fn envelope(&mut self, kind: &str) -> Value {
        let delivery = self.ids.next("");
        json!({
            "deliveryId": delivery, "originalDeliveryId": delivery, "isRedelivery": false, "webhookId": "SandboxWebhook",
            "type": kind, "timestamp": self.seconds(), "storeId": self.store_id,
        })
    }

    pub fn event(&mut self, kind: &str, invoice: &str) -> Value {
        let mut event = self.envelope(kind);
        (event["invoiceId"], event["metadata"]) =
            (invoice.into(), self.invoices[invoice]["metadata"].clone());
        let flags: &[&str] = match kind {
            "InvoiceSettled" => &["overPaid", "manuallyMarked"],
            "InvoiceProcessing" => &["overPaid"],
            "InvoiceInvalid" => &["manuallyMarked"],
            "InvoiceExpired" => &["partiallyPaid"],
            _ => &[],
        };
        let detail = &self.invoices[invoice]["additionalStatus"];
        for flag in flags {
            event[flag] = [
                ("overPaid", "PaidOver"),
                ("manuallyMarked", "Marked"),
                ("partiallyPaid", "PaidPartial"),
            ]
            .iter()
            .any(|(name, status)| name == flag && detail == status)
            .into();
        }
        event
    }

    /// `status` is written `Expired/PaidLate`. With no `paid`, the invoice's own amount has arrived.
    pub fn set(&mut self, invoice: &str, status: &str, paid: Option<&str>) {
        let (status, detail) = status.split_once('/').unwrap_or((status, "None"));
        let expiry = self.invoices[invoice]["expirationTime"]
            .as_i64()
            .filter(|_| detail == "None");
        let arrival = self.seconds().min(expiry.unwrap_or(i64::MAX));
        if paid == Some("0") {
            self.paid_at.remove(invoice);
        } else {
            self.paid_at.entry(invoice.to_owned()).or_insert(arrival);
        }
        let invoice = &mut self.invoices[invoice];
        (invoice["status"], invoice["additionalStatus"]) = (status.into(), detail.into());
        invoice["paidAmount"] = paid.map_or_else(|| invoice["amount"].clone(), Value::from);
    }

    /// Offers a refund, and returns the pull payment's id.
    pub fn offer(&mut self, name: &str, amount: &str, currency: &str) -> String {
        let id = self.ids.next("");
        let pull = json!({
            "id": id, "name": name, "description": "", "amount": amount, "currency": currency, "BOLT11Expiration": "30",
            "autoApproveClaims": false, "archived": false, "viewLink": format!("http://127.0.0.1/pull-payments/{id}"),
        });
        self.pull_payments.insert(id.clone(), pull);
        id
    }

    /// The buyer claims all of a refund, and it is paid. Returns the event that tells of it.
    pub fn pay_out(&mut self, pull_payment: &str) -> Value {
        let (id, pull) = (self.ids.next(""), &self.pull_payments[pull_payment]);
        self.payouts.push(json!({
            "id": id, "revision": 1, "pullPaymentId": pull_payment, "date": self.seconds().to_string(), "destination": "bcrt1qsandbox",
            "originalCurrency": pull["currency"], "originalAmount": pull["amount"], "payoutCurrency": "BTC", "payoutAmount": "0.0001",
            "payoutMethodId": "BTC-CHAIN", "state": "Completed", "metadata": {},
        }));
        let mut event = self.envelope("PayoutUpdated");
        (
            event["payoutId"],
            event["pullPaymentId"],
            event["payoutState"],
        ) = (id.into(), pull_payment.into(), "Completed".into());
        event
    }
}

impl StandIn for Btcpay {
    fn name(&self) -> &'static str {
        NAME
    }

    fn api(&self) -> &Server {
        &self.server
    }

    fn source_lines(&self) -> String {
        format!(
            "provider = \"btcpay\"\nurl = \"{}\"\nstore_id = \"{}\"\napi_key = \"{API_KEY}\"\n",
            self.url(),
            self.records().store_id
        )
    }

    fn takes(&self, _currency: &str) -> bool {
        true
    }

    fn holds_late_money(&self) -> bool {
        true
    }

    fn catalogue_sale(&self, sale: Sale, listing: &Listing, _has_api_key: bool) -> Option<Sale> {
        Some(sale.with_item(listing.items.first()?, 1))
    }

    fn open(&self, sale: &Sale) -> String {
        self.records().open_invoice(sale)
    }

    fn subscribe(&self, sale: &Sale, is_trial: bool) -> (String, Vec<Value>) {
        self.records().subscribe(sale, is_trial)
    }

    fn cycle(&self, subscription: &str, step: Cycle) -> Vec<Value> {
        self.records().cycle(subscription, step)
    }

    fn payments_of(&self, subscription: &str) -> Vec<String> {
        self.records().subscribers[subscription].payments.clone()
    }

    fn step(&self, payment: &str, step: Step) -> Value {
        let mut records = self.records();
        let (kind, status, paid) = match step {
            Step::Processing => ("InvoiceProcessing", "Processing", None),
            Step::Settle => ("InvoiceSettled", "Settled", None),
            Step::Echo => ("InvoicePaymentSettled", "Settled", None),
            Step::Fail => ("InvoiceExpired", "Expired", Some("0")),
            Step::Late => ("InvoicePaidAfterExpiration", "Expired/PaidLate", None),
            Step::Refund(amount) => {
                let currency = records.invoices[payment]["currency"]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned();
                let pull_payment =
                    records.offer(&format!("Refund {payment}"), &amount.to_string(), &currency);
                return records.pay_out(&pull_payment);
            }
        };
        records.set(payment, status, paid);
        records.event(kind, payment)
    }

    fn put_on_sale(&self, product: &Product) {
        if let Some(id) = product
            .listings
            .get(NAME)
            .and_then(|listing| listing.plan.as_ref())
        {
            self.records().plans.push(json!({ "id": id, "price": "50.00", "currency": "USD", "recurringType": "Monthly" }));
        }
    }

    fn created(&self) -> Vec<Created> {
        self.records().created.values().cloned().collect()
    }

    fn is_paid(&self, checkout: &Created) -> bool {
        let records = self.records();
        records.paid_at.contains_key(&checkout.id)
            || (checkout.payment.is_none()
                && records
                    .plan_checkout(&checkout.id)
                    .is_some_and(|found| found["planStarted"] == true))
    }

    fn underpay(&self, payment: &str, amount: Decimal) -> Value {
        let mut records = self.records();
        records.set(payment, "Expired/PaidPartial", Some(&amount.to_string()));
        records.event("InvoiceExpired", payment)
    }

    fn refund_rest(&self, payment: &str) -> Vec<Value> {
        let is_refunded = self
            .records()
            .pull_payments
            .values()
            .any(|pull| pull["name"].to_string().contains(payment));
        let paid = self.records().invoices[payment]["paidAmount"]
            .as_str()
            .and_then(|amount| amount.parse().ok());
        Vec::from_iter(
            paid.filter(|_| !is_refunded)
                .map(|paid| self.step(payment, Step::Refund(paid))),
        )
    }

    fn sign(&self, event: &Value, secret: &str) -> Signed {
        let (mut records, mut event) = (self.records(), event.clone());
        if !records.delivered.insert(event["deliveryId"].to_string()) {
            (event["deliveryId"], event["isRedelivery"]) =
                (records.ids.next("").into(), true.into());
        }
        let body = format!("{event:#}");
        Signed {
            header: ("BTCPay-Sig", signature(secret, &body)),
            body,
        }
    }

    fn refunds(&self, payment: &str) -> Vec<Decimal> {
        let records = self.records();
        let asked = records
            .pull_payments
            .values()
            .filter(|pull| pull["description"] == payment);
        asked
            .filter_map(|pull| pull["amount"].as_str()?.parse().ok())
            .collect()
    }
}

pub fn signature(secret: &str, body: &str) -> String {
    format!(
        "sha256={}",
        hex::encode(hmac_sha256(secret.as_bytes(), &[body.as_bytes()]))
    )
}
