//! Creating Checkout Sessions.

use serde_json::Value;

use super::{
    Stripe,
    currency::Unit,
    form,
    invoice::Invoice,
    lookup,
    objects::{Object, reference},
    odd_answer,
};
use crate::{
    domain::{
        catalogue::Listing,
        checkout::Offer,
        failure::{Failure, FailureKind},
        money::Money,
        text::clip,
        time::{MINUTE, Millis, SECOND},
    },
    outbound::Method,
    providers::{
        CheckoutRequest, CheckoutStanding, Checkouts, CreatedCheckout, KnownPayments,
        api::{ITEM_MARK, item_mark},
    },
};

/// Stripe's shortest is 30 minutes, counted from when it gets the request.
const LIFE: Millis = 32 * MINUTE;

impl Checkouts for Stripe {
    fn offers(&self, listing: &Listing) -> Result<Vec<Offer>, Failure> {
        let mut offers = Vec::new();
        for code in &listing.items {
            let price: Value = self.api.get(&format!("/v1/prices/{code}"))?;
            // A price that is archived stays listed for those who subscribed at it.
            if price["active"] != false {
                offers.push(offer(self, code, &price).ok_or_else(|| {
                    Failure::new(
                        FailureKind::Configuration,
                        format!("{code} has no fixed amount to show"),
                    )
                })?);
            }
        }
        Ok(offers)
    }

    fn create(&self, request: &CheckoutRequest) -> Result<CreatedCheckout, Failure> {
        let fields = fields(self, request)?;
        let body = form(
            fields
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str())),
        );
        let call = self
            .api
            .request(Method::POST, "/v1/checkout/sessions")?
            .header("idempotency-key", request.token);
        let session: Value = self.post(call, &body)?;
        match (reference(&session), session["url"].as_str()) {
            (Some(id), Some(url)) => Ok(CreatedCheckout {
                id: id.to_owned(),
                url: url.to_owned(),
                lasts: LIFE,
            }),
            _ => Err(odd_answer("a checkout with no id or address")),
        }
    }

    fn look(
        &self,
        id: &str,
        _is_subscription: bool,
        known: &dyn KnownPayments,
    ) -> Result<CheckoutStanding, Failure> {
        let session: Object = self.api.get(&format!("/v1/checkout/sessions/{id}"))?;
        let is_confirming = match session.unpaid_invoice() {
            Some(id) => self
                .api
                .get::<Invoice>(&format!("/v1/invoices/{id}"))?
                .is_open(),
            None => false,
        };
        Ok(CheckoutStanding {
            is_open: session.is_open(),
            is_confirming,
            content: lookup::of_finished_session(self, session, known)?,
        })
    }

    fn close(&self, id: &str) -> Result<(), Failure> {
        self.post::<Value>(
            self.api
                .request(Method::POST, &format!("/v1/checkout/sessions/{id}/expire"))?,
            "",
        )
        .map(drop)
    }
}

fn offer(stripe: &Stripe, code: &str, price: &Value) -> Option<Offer> {
    let unit = Unit::of(price["currency"].as_str()?, &stripe.settings).ok()?;
    let every = |interval: &str| match price["recurring"]["interval_count"].as_i64() {
        Some(count @ 2..) => format!("{count} {interval}s"),
        _ => interval.to_owned(),
    };
    Some(Offer {
        code: Some(code.to_owned()),
        price: Money::new(unit.major(price["unit_amount"].as_u64()?)?, &unit.currency),
        every: price["recurring"]["interval"].as_str().map(every),
    })
}

fn fields(stripe: &Stripe, request: &CheckoutRequest) -> Result<Vec<(String, String)>, Failure> {
    let order = request.order;
    let is_subscription = request.offer.is_some_and(|offer| offer.every.is_some());
    let mut fields = Vec::new();
    let mut add = |name: &str, value: &str| fields.push((name.to_owned(), value.to_owned()));
    add(
        "mode",
        if is_subscription {
            "subscription"
        } else {
            "payment"
        },
    );
    add("success_url", request.return_url);
    add("expires_at", &((request.now + LIFE) / SECOND).to_string());
    add("client_reference_id", &order.id);
    if let Some(email) = &order.email {
        add("customer_email", email);
    }
    // A session's metadata reaches neither its payment nor its subscription.
    let outcome = if is_subscription {
        "subscription_data"
    } else {
        "payment_intent_data"
    };
    let marks = stripe
        .settings
        .only_metadata
        .iter()
        .map(|(key, value)| (key.as_str(), value));
    let item = item_mark(order);
    let ours = item
        .iter()
        .map(|item| (ITEM_MARK, item))
        .chain([("order_id", &order.id)]);
    for (key, value) in marks.chain(ours) {
        add(&format!("metadata[{key}]"), value);
        add(&format!("{outcome}[metadata][{key}]"), value);
    }
    for (position, country) in request.ship_to.iter().enumerate() {
        add(
            &format!("shipping_address_collection[allowed_countries][{position}]"),
            country,
        );
    }
    if let (Some(code), [item]) = (
        request.offer.and_then(|offer| offer.code.as_deref()),
        order.items.as_slice(),
    ) {
        add("line_items[0][price]", code);
        add("line_items[0][quantity]", &item.quantity.to_string());
    } else {
        let minor = Unit::of(&order.price.currency, &stripe.settings)
            .ok()
            .and_then(|unit| unit.minor(order.price.amount));
        let minor = minor.ok_or_else(|| {
            Failure::new(
                FailureKind::Configuration,
                format!("Stripe cannot charge {}", order.price),
            )
        })?;
        add(
            "line_items[0][price_data][currency]",
            &order.price.currency.to_lowercase(),
        );
        add("line_items[0][price_data][unit_amount]", &minor.to_string());
        add(
            "line_items[0][price_data][product_data][name]",
            &clip(request.title, 250),
        );
        add("line_items[0][quantity]", "1");
    }
    Ok(fields)
}
