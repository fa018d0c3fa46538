//! Stripe. Its events carry a snapshot, so most need no lookup.

mod buyer;
mod checkout;
mod currency;
mod dispute;
mod event;
mod invoice;
mod invoice_lines;
mod lists;
mod lookup;
mod objects;
mod plan;
mod poll;
mod refund;
mod settings;
mod setup;
mod signature;
mod subscription;

pub use currency::decimals;
use serde::de::DeserializeOwned;

use self::settings::Settings;
use super::{
    Checkouts, Headers, Lookups, ParsedEvent, Polling, Provider, Refunds, Setup, Subscriptions,
    api::Api,
};
use crate::{
    domain::{
        failure::{Failure, FailureKind},
        ids::is_plain_id,
        time::{Millis, from_seconds},
    },
    outbound::Builder,
    settings::Secret,
};

pub use settings::StripeType;

pub const API_VERSION: &str = "2026-12-16.endive";

struct Stripe {
    api: Api,
    settings: Settings,
    /// The Payment Links of the catalogue.
    links: Vec<String>,
    sells_by_price: bool,
}

fn odd_answer(cause: &str) -> Failure {
    Failure::new(
        FailureKind::Unreachable,
        format!("Stripe gave an odd answer: {cause}"),
    )
}

fn form<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(fields)
        .finish()
}

impl Stripe {
    fn post<T: DeserializeOwned>(&self, request: Builder, form: &str) -> Result<T, Failure> {
        let reply = self
            .api
            .write_reply(request, "application/x-www-form-urlencoded", form)?;
        self.api.parse(&reply).map_err(|failure| {
            let kind = match (
                reply.header("stripe-should-retry"),
                reply.status,
                failure.kind,
            ) {
                (Some("true"), _, FailureKind::Refused) | (None, 409, _) => FailureKind::Busy,
                (Some("false"), _, FailureKind::Busy) => FailureKind::Refused,
                _ => failure.kind,
            };
            Failure { kind, ..failure }
        })
    }
}

impl Provider for Stripe {
    fn verify(
        &self,
        headers: &dyn Headers,
        body: &[u8],
        secrets: &[Secret],
        now: Millis,
    ) -> Result<(), String> {
        signature::verify(headers.require("Stripe-Signature")?, body, secrets, now)
    }

    fn is_signed(&self, headers: &dyn Headers) -> bool {
        self.signed_at(headers).is_some()
    }

    fn signed_at(&self, headers: &dyn Headers) -> Option<Millis> {
        signature::time(headers.get("Stripe-Signature")?).map(from_seconds)
    }

    fn take_reply_time(&self) -> Option<Millis> {
        self.api.take_reply_time()
    }

    fn is_unacknowledged_success(&self, body: &[u8], now: Millis) -> bool {
        event::is_unacknowledged_success(self, body, now)
    }

    fn could_be_checkout(&self, id: &str) -> bool {
        id.starts_with("cs_") && is_plain_id(id)
    }

    fn parse(&self, body: &[u8]) -> Result<ParsedEvent, String> {
        event::parse(self, body)
    }

    fn shares_its_account(&self) -> bool {
        !self.settings.only_metadata.is_empty()
    }

    fn lookups(&self) -> Option<&dyn Lookups> {
        Some(self)
    }

    fn polling(&self) -> Option<&dyn Polling> {
        Some(self)
    }

    fn refunds(&self) -> Option<&dyn Refunds> {
        Some(self)
    }

    fn checkouts(&self) -> Option<&dyn Checkouts> {
        Some(self)
    }

    fn subscriptions(&self) -> Option<&dyn Subscriptions> {
        self.api.has_key().then_some(self as &dyn Subscriptions)
    }

    fn setup(&self) -> Option<&dyn Setup> {
        Some(self)
    }
}
