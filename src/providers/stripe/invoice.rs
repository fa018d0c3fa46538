//! An invoice that its merchant has marked as paid outside Stripe. No PaymentIntent tells of it.

use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    currency::Unit,
    objects::{self, EventInfo},
    settings::Settings,
};
use crate::{
    domain::{
        ids::is_plain_id,
        money::Money,
        payment::facts::{Claim, Facts, Observation, Ranked},
        time::from_seconds,
    },
    providers::{Content, api::text, provider::Foreign},
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Invoice {
    id: String,
    created: Option<i64>,
    currency: String,
    metadata: Value,
    total: Option<i64>,
    amount_due: Option<u64>,
    amount_paid: Option<u64>,
    /// Until API version 2025-03-31.
    paid_out_of_band: Option<bool>,
    amount_paid_off_stripe: Option<u64>,
    status_transitions: Value,
    customer_email: Value,
    customer_name: Value,
    customer_phone: Value,
    customer_address: Value,
    customer_shipping: Value,
}

impl Invoice {
    fn is_paid_outside(&self) -> bool {
        let has_no_payment = self.amount_due > Some(0) && self.amount_paid == Some(0);
        self.paid_out_of_band == Some(true)
            || self.amount_paid_off_stripe > Some(0)
            || has_no_payment
    }

    /// As for an invoice that is marked at any provider, it is worth its total and no money has come through Stripe.
    pub fn parse(
        &self,
        event: &EventInfo,
        settings: &Settings,
    ) -> Result<(Content, Option<Foreign>), String> {
        if !self.is_paid_outside() {
            return Ok((
                Content::unused("Its PaymentIntent tells of its money."),
                None,
            ));
        }
        if !is_plain_id(&self.id) {
            return Err("it has no usable `id`".to_owned());
        }
        let unit = Unit::of(&self.currency, settings)?;
        let total = self
            .total
            .and_then(|total| u64::try_from(total).ok())
            .or(self.amount_due);
        let total = unit.major(total.ok_or("it has no usable `total`")?);
        let contact = json!({ "name": self.customer_name, "phone": self.customer_phone, "address": self.customer_address });
        let claim = text(&self.metadata["order_id"]).map(|order_id| Claim {
            by_merchant: true,
            order_id,
        });

        let mut foreign = objects::foreign(&self.metadata, None, settings);
        if claim.is_none() {
            foreign = Some(Foreign {
                reason: "It was paid outside Stripe, and names no order.".to_owned(),
                checkout_id: None,
            });
        }
        let facts = Facts {
            progress: objects::SETTLED,
            created: Some(self.created.map_or(event.at, from_seconds)),
            paid_at: Some(
                self.status_transitions["paid_at"]
                    .as_i64()
                    .map_or(event.at, from_seconds),
            ),
            asked: total.map(|total| Ranked(0, total)),
            received: total.map(|_| Ranked(0, Decimal::ZERO)),
            worth: total.map(|total| Money::new(total, &unit.currency)),
            email: text(&self.customer_email).map(|email| Ranked(0, email)),
            buyer: super::buyer::buyer(&contact, &self.customer_shipping, &Value::Null)
                .map(|buyer| Ranked(0, buyer)),
            unit_unknown: unit.decimals.is_none(),
            is_test: !settings.live,
            currency: Some(unit.currency),
            claim,
            ..Facts::default()
        };
        let observation = Observation {
            payment_id: self.id.clone(),
            facts,
            is_complete: false,
            occurred: Some(event.at),
        };
        Ok((Content::Observation(Box::new(observation)), foreign))
    }
}
