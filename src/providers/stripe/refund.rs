//! Making a refund. Stripe's idempotency key covers a call that is still running, and our token covers the rest.

use serde::Deserialize;
use serde_json::Value;

use super::{
    Stripe,
    currency::Unit,
    form,
    lists::List,
    objects::{EventInfo, Object, TOKEN_KEY},
    odd_answer,
};
use crate::{
    domain::{
        failure::{Failure, FailureKind},
        payment::facts::Observation,
        time::from_seconds,
    },
    outbound::Method,
    providers::{RefundRequest, Refunds},
};

impl Refunds for Stripe {
    fn find(&self, request: &RefundRequest) -> Result<Option<Observation>, Failure> {
        let refunds: Vec<Value> = List::new(
            &self.api,
            format!("/v1/refunds?payment_intent={}&", request.payment_id),
        )
        .all()?;
        match refunds
            .iter()
            .find(|refund| refund["metadata"][TOKEN_KEY] == request.token)
        {
            Some(refund) => observe(self, refund, request)
                .map(Some)
                .map_err(|cause| odd_answer(&cause)),
            None => Ok(None),
        }
    }

    fn make(&self, request: &RefundRequest) -> Result<Observation, Failure> {
        let unit = Unit::of(&request.amount.currency, &self.settings).ok();
        let Some(minor) = unit.and_then(|unit| unit.minor(request.amount.amount)) else {
            return Err(Failure::new(
                FailureKind::Refused,
                format!("Stripe cannot refund {}", request.amount),
            ));
        };
        let (amount, token_field) = (minor.to_string(), format!("metadata[{TOKEN_KEY}]"));
        let fields = [
            ("payment_intent", request.payment_id),
            ("amount", &amount),
            (&token_field, request.token),
        ];
        let call = self
            .api
            .request(Method::POST, "/v1/refunds")?
            .header("idempotency-key", request.token);
        let refund = self.post(call, &form(fields))?;
        observe(self, &refund, request).map_err(|cause| Failure {
            kind: FailureKind::Uncertain,
            ..odd_answer(&cause)
        })
    }
}

fn observe(
    stripe: &Stripe,
    refund: &Value,
    request: &RefundRequest,
) -> Result<Observation, String> {
    let at = from_seconds(refund["created"].as_i64().unwrap_or_default());
    let refund = Object::deserialize(refund).map_err(|_| "a refund that cannot be read")?;
    let event = EventInfo {
        kind: "refund.created",
        at,
        refunds_uncaptured: false,
    };
    let facts = refund.refund(
        &event,
        &Unit::of(&request.amount.currency, &stripe.settings)?,
    )?;
    Ok(Observation {
        payment_id: request.payment_id.to_owned(),
        facts,
        is_complete: false,
        occurred: Some(at),
    })
}
