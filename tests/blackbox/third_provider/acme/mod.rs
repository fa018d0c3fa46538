//! A made-up provider. This folder is all that it takes.
//!
//! Acme signs the time, which is in one header, and the body. Its events say all there is to say of a payment.

use std::sync::Arc;

use paidonce::{
    domain::{
        catalogue::Catalogue,
        ids::{hmac_sha256, same_secret},
        payment::facts::{Claim, Facts, Firmness, Observation, Ranked, Status},
        time::Millis,
    },
    providers::{
        Connection, Content, Headers, ParsedEvent, Provider, ProviderType, SourceSettings,
    },
    settings::{ConfigError, Secret, Table},
};
use rust_decimal::Decimal;

pub struct Acme;

impl ProviderType for Acme {
    fn name(&self) -> &'static str {
        "acme"
    }

    fn title(&self) -> &'static str {
        "Acme Pay"
    }

    fn read_source(
        &self,
        _: &Table,
        _: &Connection,
    ) -> Result<Arc<dyn SourceSettings>, ConfigError> {
        Ok(Arc::new(Self))
    }
}

impl SourceSettings for Acme {
    fn connect(&self, _: &Connection, _: &Catalogue) -> Box<dyn Provider> {
        Box::new(Self)
    }
}

#[derive(serde::Deserialize)]
struct Event {
    id: String,
    payment: String,
    checkout: String,
    order: String,
    cents: i64,
}

pub fn signature(secret: &str, time: &str, body: &[u8]) -> String {
    hex::encode(hmac_sha256(
        secret.as_bytes(),
        &[time.as_bytes(), b".", body],
    ))
}

impl Provider for Acme {
    fn verify(
        &self,
        headers: &dyn Headers,
        body: &[u8],
        secrets: &[Secret],
        _: Millis,
    ) -> Result<(), String> {
        let (time, theirs) = (
            headers.require("Acme-Time")?,
            headers.require("Acme-Signature")?,
        );
        let signs = |secret: &Secret| {
            same_secret(
                signature(secret.expose(), time, body).as_bytes(),
                theirs.as_bytes(),
            )
        };
        if secrets.iter().any(signs) {
            Ok(())
        } else {
            Err("the signature does not match".to_owned())
        }
    }

    fn parse(&self, body: &[u8]) -> Result<ParsedEvent, String> {
        let event: Event = serde_json::from_slice(body).map_err(|_| "it is not an Acme event")?;
        let facts = Facts {
            progress: Ranked(0, Status::Settled),
            currency: Some("USD".to_owned()),
            received: Some(Ranked(0, Decimal::new(event.cents, 2))),
            claim: Some(Claim {
                firmness: Firmness::Final,
                by_merchant: true,
                order_id: event.order,
            }),
            checkout_id: Some(event.checkout),
            ..Facts::default()
        };
        let observation = Observation {
            payment_id: event.payment,
            facts,
            is_complete: false,
            occurred: None,
        };
        Ok(ParsedEvent {
            event_id: event.id,
            kind: "paid".to_owned(),
            content: Content::Observation(Box::new(observation)),
            foreign: None,
        })
    }
}
