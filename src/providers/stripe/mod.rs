//! Stripe. Its events carry a snapshot, so most need no lookup.

mod calls;
mod currency;
mod event;
mod objects;
mod setup;
mod signature;

pub use currency::decimals;

use super::{Catch, Finding, Meaning, Memory, Provider, Reading, RefundOrder, Webhook, api::Api};
use crate::{
    config::{Secret, Source, StripeSettings},
    domain::{catalogue::Catalogue, facts::Observation, retry::Failure, time::Millis},
};

pub const API_VERSION: &str = "2026-12-16.endive";

pub struct Stripe {
    api: Api,
    settings: StripeSettings,
    /// The Payment Links of the catalogue.
    links: Vec<String>,
    sells_by_price: bool,
}

impl Stripe {
    pub fn new(source: &Source, settings: &StripeSettings, catalogue: &Catalogue) -> Self {
        let mut headers = vec![("stripe-version", API_VERSION.to_owned())];
        headers.extend(settings.account.clone().map(|account| ("stripe-account", account)));
        Self {
            api: Api::new("Stripe", source, "Bearer", headers),
            settings: settings.clone(),
            links: catalogue.products().filter_map(|product| product.stripe_link.clone()).collect(),
            sells_by_price: catalogue.products().any(|product| product.stripe_price.is_some()),
        }
    }
}

impl Provider for Stripe {
    fn signature_header(&self) -> &'static str {
        "Stripe-Signature"
    }

    fn verify(&self, header: &str, body: &[u8], secrets: &[Secret], now: Millis) -> Result<(), String> {
        signature::verify(header, body, secrets, now)
    }

    fn read(&self, body: &[u8]) -> Result<Reading, String> {
        event::read(self, body)
    }

    fn settings(&self) -> String {
        let StripeSettings { live, account, only_metadata, currency_decimals } = &self.settings;
        serde_json::json!([live, account, only_metadata, currency_decimals]).to_string()
    }

    fn look_up(&self, _subject: &str, bodies: &[Vec<u8>], memory: &dyn Memory) -> Result<Vec<Meaning>, Failure> {
        calls::complete_sessions(self, bodies, memory)
    }

    fn poll(&self, from: Millis, catch: &mut dyn Catch) -> Result<Option<Millis>, Failure> {
        calls::poll(self, from, catch).map(|()| None)
    }

    fn needs_sweeps(&self) -> bool {
        false
    }

    fn find_refund(&self, order: &RefundOrder) -> Result<Option<Observation>, Failure> {
        calls::find_refund(self, order)
    }

    fn make_refund(&self, order: &RefundOrder) -> Result<Observation, Failure> {
        calls::make_refund(self, order)
    }

    /// Stripe's idempotency key covers a call that is still running.
    fn refund_lag(&self) -> Millis {
        0
    }

    fn claim_url(&self, _refund_id: &str) -> Option<String> {
        None
    }

    fn check_key(&self, findings: &mut Vec<Finding>) -> Result<Option<Millis>, Failure> {
        setup::check_key(self, findings)
    }

    fn find_webhook(&self, url: &str) -> Result<Option<Webhook>, Failure> {
        setup::find_webhook(self, url)
    }

    fn set_webhook(&self, url: &str, found: Option<&Webhook>, secret: Option<&Secret>) -> Result<Secret, Failure> {
        setup::set_webhook(self, url, found, secret)
    }
}
