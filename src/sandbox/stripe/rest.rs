//! The part of Stripe's API that paidonce calls.

use serde_json::{Value, json};

use super::{Records, with};
use crate::sandbox::{
    API_KEY,
    wire::{Request, Response},
};

fn error(status: u16, message: &str) -> Response {
    Response::json(
        status,
        &json!({ "error": { "type": "invalid_request_error", "message": message } }),
    )
}

fn found(object: Option<Value>) -> Response {
    object.map_or_else(
        || error(404, "No such object"),
        |object| Response::json(200, &object),
    )
}

/// Pages through `items`, which are oldest first, from the newest.
fn list<'a>(request: &Request, items: impl DoubleEndedIterator<Item = &'a Value>) -> Response {
    let mut items = items.rev();
    if let Some(last) = request.field::<String>("starting_after") {
        items.find(|item| item["id"] == last);
    }
    let data: Vec<&Value> = items
        .by_ref()
        .take(request.field("limit").unwrap_or(10).min(100))
        .collect();
    Response::json(
        200,
        &json!({ "object": "list", "data": data, "has_more": items.next().is_some() }),
    )
}

impl Records {
    pub(super) fn answer(&mut self, request: &Request) -> Response {
        if request.header("authorization") != format!("Bearer {API_KEY}") {
            return error(401, "Invalid API Key provided");
        }
        let path: Vec<&str> = request.path.trim_start_matches("/v1/").split('/').collect();
        let is = |object: &Value, field: &str| {
            request
                .field::<String>(field)
                .is_none_or(|wanted| object[field] == wanted)
        };
        match (request.method.as_str(), &path[..]) {
            ("GET", ["events"]) => {
                let (kinds, from) = (request.fields("types[]"), request.field("created[gte]"));
                let is_wanted = |event: &&Value| {
                    (kinds.is_empty() || kinds.iter().any(|kind| event["type"] == *kind))
                        && event["created"].as_i64() >= from
                };
                list(request, self.events.iter().filter(is_wanted))
            }
            ("GET", ["checkout", "sessions"]) => list(
                request,
                self.purchases
                    .values()
                    .map(|purchase| &purchase.session)
                    .filter(|session| is(session, "subscription"))
                    .collect::<Vec<_>>()
                    .into_iter(),
            ),
            ("GET", ["subscriptions", id]) => found(self.subscription_object(id)),
            ("GET", ["invoices"]) => list(
                request,
                self.invoices.iter().filter(|invoice| {
                    is(&invoice["parent"]["subscription_details"], "subscription")
                }),
            ),
            ("GET", ["invoices", id]) => found(
                self.invoices
                    .iter()
                    .find(|invoice| invoice["id"] == *id)
                    .cloned(),
            ),
            ("POST", ["billing_portal", "sessions"]) => found(Some(
                json!({ "object": "billing_portal.session", "url": format!("{}/portal", self.url) }),
            )),
            ("GET", ["payment_intents" | "disputes" | "subscriptions"]) => list(request, [].iter()),
            ("GET", ["checkout", "sessions", id]) => found(
                self.session(id)
                    .map(|session| self.expand(request, session)),
            ),
            ("POST", ["checkout", "sessions"]) => found(self.create_session(request)),
            ("POST", ["checkout", "sessions", id, "expire"]) => found(self.expire_session(id)),
            ("GET", ["prices", id]) => found(self.prices.get(*id).cloned()),
            ("GET", ["checkout", "sessions", id, "line_items"]) => {
                match self
                    .purchases
                    .values()
                    .find(|purchase| purchase.session["id"] == *id)
                {
                    Some(purchase) => list(request, [&purchase.line].into_iter()),
                    None => error(404, "No such checkout.session"),
                }
            }
            ("GET", ["invoice_payments"]) => {
                let intent: Option<String> = request.field("payment[payment_intent]");
                let is_wanted = |payment: &&Value| {
                    is(payment, "invoice")
                        && intent
                            .as_ref()
                            .is_none_or(|id| payment["payment"]["payment_intent"] == *id)
                };
                list(
                    request,
                    self.invoices
                        .iter()
                        .filter_map(|invoice| invoice["payments"]["data"].get(0))
                        .filter(is_wanted),
                )
            }
            ("GET", ["refunds"]) => list(
                request,
                self.refunds
                    .iter()
                    .filter(|refund| is(refund, "payment_intent")),
            ),
            ("POST", ["refunds"]) => self.create_refund(request),
            ("GET", ["webhook_endpoints"]) => list(
                request,
                self.endpoints
                    .iter()
                    .map(|endpoint| with(endpoint, json!({ "secret": null })))
                    .collect::<Vec<_>>()
                    .iter(),
            ),
            (method @ ("POST" | "DELETE"), ["webhook_endpoints", id @ ..]) => {
                let old = self
                    .endpoints
                    .iter()
                    .position(|endpoint| id.iter().any(|id| endpoint["id"] == *id))
                    .map(|at| self.endpoints.remove(at));
                let endpoint = old.unwrap_or_else(|| json!({ "id": self.ids.next("we_"), "url": request.field::<String>("url"), "secret": self.ids.next("whsec_") }));
                let endpoint = with(
                    &endpoint,
                    json!({ "status": "enabled", "enabled_events": request.fields("enabled_events[]") }),
                );
                self.endpoints
                    .extend((method == "POST").then(|| endpoint.clone()));
                Response::json(
                    200,
                    &if id.is_empty() {
                        endpoint
                    } else {
                        with(&endpoint, json!({ "secret": null }))
                    },
                )
            }
            _ => error(404, "Unrecognized request URL"),
        }
    }

    fn expand(&self, request: &Request, mut session: Value) -> Value {
        let purchase = session["payment_intent"]
            .as_str()
            .and_then(|id| self.purchases.get(id));
        if let Some(purchase) = purchase
            && request
                .fields("expand[]")
                .iter()
                .any(|field| field == "payment_intent")
        {
            session["payment_intent"] = purchase.intent.clone();
        }
        session
    }

    fn create_refund(&mut self, request: &Request) -> Response {
        let key = request.header("idempotency-key");
        if let Some(refund) = self.idempotency_keys.get(key) {
            return Response::json(200, refund).with_header("idempotent-replayed", "true");
        }
        let payment: String = request.field("payment_intent").unwrap_or_default();
        let Some(charge) = self
            .purchases
            .get(&payment)
            .map(|purchase| &purchase.charge)
        else {
            return error(400, "No such payment_intent");
        };
        let left = charge["amount"].as_i64().unwrap_or(0)
            - charge["amount_refunded"].as_i64().unwrap_or(0);
        let amount = request.field("amount").unwrap_or(left);
        if amount > left {
            return error(
                400,
                "Refund amount is greater than unrefunded amount on charge",
            );
        }
        let metadata = json!({ "paidonce_key": request.field::<String>("metadata[paidonce_key]") });
        let refund = self.refund(&payment, amount, metadata)["data"]["object"].clone();
        self.idempotency_keys.insert(key.to_owned(), refund.clone());
        Response::json(200, &refund)
    }
}
