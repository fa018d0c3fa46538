//! The part of BTCPay's Greenfield API that paidonce calls.

use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::Records;
use crate::sandbox::{
    API_KEY,
    wire::{Request, Response},
};

/// The price of one bitcoin, in any currency.
const RATE: i64 = 50_000;

fn error(status: u16, code: &str) -> Response {
    Response::json(
        status,
        &json!({ "code": code, "message": code.replace('-', " ") }),
    )
}

fn forbidden(permission: &str) -> Response {
    let body = json!({ "code": "missing-permission", "message": "Insufficient API Permissions", "missingPermission": format!("btcpay.store.{permission}") });
    Response::json(403, &body)
}

impl Records {
    pub(super) fn answer(&mut self, request: &Request) -> Response {
        let path: Vec<&str> = request
            .path
            .trim_start_matches("/api/v1/")
            .split('/')
            .collect();
        let found = match path[..] {
            ["plan-checkout", id] => self.plan_checkout(id),
            ["pull-payments", id] => self.pull_payments.get(id).cloned(),
            ["pull-payments", id, "payouts"] => Some(
                self.payouts
                    .iter()
                    .filter(|payout| payout["pullPaymentId"] == id)
                    .cloned()
                    .collect(),
            ),
            _ if request.header("authorization") != format!("token {API_KEY}") => {
                return error(401, "unauthenticated");
            }
            ["plan-checkout"] => self.create_plan_checkout(&request.json()),
            ["subscriber-portal"] => {
                Some(json!({ "id": self.ids.next("ps_"), "isExpired": false }))
            }
            ["server", "info"] => Some(json!({ "version": self.version })),
            ["api-keys", "current"] => {
                let permissions: Vec<String> = self
                    .permissions
                    .iter()
                    .map(|name| format!("btcpay.store.{name}:{}", self.store_id))
                    .collect();
                Some(json!({ "apiKey": API_KEY, "label": "sandbox", "permissions": permissions }))
            }
            ["stores", store, ref rest @ ..] => return self.answer_in_store(request, store, rest),
            _ => None,
        };
        found.map_or_else(
            || error(404, "not-found"),
            |body| Response::json(200, &body),
        )
    }

    fn answer_in_store(&mut self, request: &Request, store: &str, path: &[&str]) -> Response {
        let permission = match path {
            ["invoices"] if request.method == "POST" => "cancreateinvoice",
            [.., "refund"] => "cancreatenonapprovedpullpayments",
            ["pull-payments"] => "canviewpullpayments",
            ["offerings", ..] => "canviewofferings",
            ["webhooks", ..] => "webhooks.canmodifywebhooks",
            _ => "canviewinvoices",
        };
        // Like BTCPay 2.4, it does not tell an unknown invoice from a forbidden one.
        let is_unknown = matches!(path, ["invoices", id, ..] if !self.invoices.contains_key(*id));
        if store != self.store_id || !self.permissions.contains(&permission) || is_unknown {
            return forbidden(permission);
        }
        if let ["invoices", id] = path {
            self.expire_invoice_if_due(id);
        }
        let body = match (request.method.as_str(), path) {
            ("POST", ["invoices"]) => match self.create_invoice(&request.json()) {
                Some(invoice) => invoice,
                None => return error(422, "validation-error"),
            },
            ("GET", ["offerings"]) => self.offerings(),
            ("GET", ["invoices"]) => self.list_invoices(request),
            ("GET", ["invoices", id]) if !self.reports_paid_amount => {
                without("paidAmount", &self.invoices[*id])
            }
            ("GET", ["invoices", id]) => self.invoices[*id].clone(),
            ("GET", ["invoices", id, "payment-methods"]) => {
                self.payment_methods(&self.invoices[*id])
            }
            ("POST", ["invoices", id, "refund"]) if self.invoices[*id]["paidAmount"] == "0" => {
                return error(400, "non-refundable");
            }
            ("POST", ["invoices", _, "refund"])
                if !["BTC-CHAIN", "BTC-LN"]
                    .iter()
                    .any(|id| request.json()["payoutMethodId"] == *id) =>
            {
                return Response::json(
                    422,
                    &json!([{ "path": "PayoutMethodId", "message": "Invalid payout method" }]),
                );
            }
            ("POST", ["invoices", id, "refund"]) => {
                let asked = request.json();
                let [name, amount, currency] = ["name", "customAmount", "customCurrency"]
                    .map(|field| asked[field].as_str().unwrap_or_default());
                let pull = self.offer(name, amount, currency);
                self.pull_payments[&pull]["description"] = json!(id);
                self.pull_payments[&pull].clone()
            }
            ("GET", ["offerings", offering, "subscribers", customer]) => {
                match self.subscriber_model(&format!("{customer}.{offering}")) {
                    Some(subscriber) => subscriber,
                    None => return error(404, "subscriber-not-found"),
                }
            }
            ("GET", ["pull-payments"]) => self.pull_payments.values().cloned().collect(),
            ("GET", ["webhooks"]) => self
                .webhooks
                .iter()
                .map(|webhook| without("secret", webhook))
                .collect(),
            ("POST", ["webhooks"]) => {
                let id = self.ids.next("");
                self.save_webhook(&id, request)
            }
            ("PUT", ["webhooks", id]) => without("secret", &self.save_webhook(id, request)),
            _ => return error(404, "not-found"),
        };
        Response::json(200, &body)
    }

    /// Newest first and, as in BTCPay, with ties in no steady order.
    fn list_invoices(&mut self, request: &Request) -> Value {
        let created = |invoice: &Value| invoice["createdTime"].as_i64().unwrap_or(0);
        let period =
            request.field("startDate").unwrap_or(0)..=request.field("endDate").unwrap_or(i64::MAX);
        let with_archived = request.field("includeArchived").unwrap_or(false);
        let is_wanted = |invoice: &&Value| {
            period.contains(&created(invoice)) && (with_archived || invoice["archived"] == false)
        };
        let mut found: Vec<&Value> = self.invoices.values().filter(is_wanted).collect();
        self.ids.0.clone().shuffle(&mut found);
        self.ids.0.u64(..);
        found.sort_by_cached_key(|invoice| -created(invoice));
        found
            .into_iter()
            .skip(request.field("skip").unwrap_or(0))
            .take(request.field("take").unwrap_or(usize::MAX))
            .cloned()
            .collect()
    }

    fn payment_methods(&self, invoice: &Value) -> Value {
        let in_coin = |field: &str| {
            (invoice[field]
                .as_str()
                .and_then(|text| text.parse::<Decimal>().ok())
                .unwrap_or_default()
                / Decimal::from(RATE))
            .to_string()
        };
        let paid_at = self.paid_at.get(invoice["id"].as_str().unwrap_or_default());
        let method = |id: &str, is_used: bool| {
            let payment = json!({
                "id": "sandbox-0", "receivedDate": paid_at, "value": in_coin("paidAmount"), "fee": "0",
                "status": "Settled", "destination": "bcrt1qsandbox",
            });
            json!({
                "paymentMethodId": id, "currency": "BTC", "destination": "bcrt1qsandbox", "rate": RATE.to_string(), "activated": true,
                "amount": in_coin("amount"), "totalPaid": in_coin("paidAmount"), "due": "0", "paymentMethodFee": "0",
                "paymentMethodPaid": if is_used { in_coin("paidAmount") } else { "0".to_owned() },
                "payments": Vec::from_iter((is_used && invoice["paidAmount"] != "0").then_some(payment)),
            })
        };
        json!([
            method("BTC-CHAIN", self.pays_on_chain),
            method("BTC-LN", !self.pays_on_chain)
        ])
    }

    fn save_webhook(&mut self, id: &str, request: &Request) -> Value {
        let mut webhook = Value::Object(request.json().as_object().cloned().unwrap_or_default());
        webhook["id"] = id.into();
        self.webhooks.retain(|other| other["id"] != id);
        self.webhooks.push(webhook.clone());
        webhook
    }
}

fn without(field: &str, record: &Value) -> Value {
    let mut record = record.clone();
    record.as_object_mut().map(|fields| fields.remove(field));
    record
}
