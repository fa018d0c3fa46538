//! BTCPay Server. Its webhooks carry no amount, so every one leads to a Greenfield lookup.

mod event;
mod invoice;
mod poll;
mod refund;
mod setup;

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Catch, Finding, Meaning, Memory, Provider, Reading, RefundOrder, WRONG_SECRET, Webhook, api::Api};
use crate::{
    config::{Secret, Source},
    domain::{
        facts::{Observation, Status},
        ids::{hmac_sha256, is_plain_id, same_secret},
        retry::Failure,
        time::{MINUTE, Millis},
    },
    outbound::Method,
};

pub struct Btcpay {
    api: Api,
    store_id: String,
}

impl Btcpay {
    pub fn new(source: &Source, store_id: &str) -> Self {
        Self { api: Api::new("BTCPay", source, "token", Vec::new()), store_id: store_id.to_owned() }
    }

    fn in_store(&self, path: &str) -> String {
        format!("/api/v1/stores/{}{path}", self.store_id)
    }

    /// Those that the events name. An invoice that we hear of late may have been refunded meanwhile without a word.
    fn refunds_to_read(
        &self,
        invoice: &str,
        bodies: &[Vec<u8>],
        memory: &dyn Memory,
    ) -> Result<BTreeSet<String>, Failure> {
        let mut ids: BTreeSet<String> = bodies.iter().filter_map(|body| event::pull_payment_id(body)).collect();
        let is_late = bodies.iter().filter_map(|body| event::time(body)).any(|at| memory.now() - at > MINUTE);
        if is_late && memory.facts(invoice)?.is_none_or(|known| known.status() != Status::Settled) {
            let own = self.pull_payments()?.into_iter().filter(|pull| pull.words().any(|word| word == invoice));
            ids.extend(own.map(|pull| pull.id).filter(|id| is_plain_id(id)));
        }
        Ok(ids)
    }

    fn write<T: DeserializeOwned>(&self, method: Method, path: &str, body: &Value) -> Result<T, Failure> {
        let request = self.api.request(method, &self.in_store(path))?;
        self.api.parse(&self.api.write_reply(request, "application/json", &body.to_string())?)
    }
}

impl Provider for Btcpay {
    fn signature_header(&self) -> &'static str {
        "BTCPay-Sig"
    }

    fn verify(&self, header: &str, body: &[u8], secrets: &[Secret], _now: Millis) -> Result<(), String> {
        let signature = header.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok());
        let signature = signature.ok_or("the BTCPay-Sig header is not sha256= and hex digits")?;
        let signs = |secret: &Secret| same_secret(&hmac_sha256(secret.expose().as_bytes(), &[body]), &signature);
        if secrets.iter().any(signs) { Ok(()) } else { Err(WRONG_SECRET.to_owned()) }
    }

    fn read(&self, body: &[u8]) -> Result<Reading, String> {
        event::read(body, &self.store_id)
    }

    fn settings(&self) -> String {
        self.store_id.clone()
    }

    fn look_up(&self, subject: &str, bodies: &[Vec<u8>], memory: &dyn Memory) -> Result<Vec<Meaning>, Failure> {
        let meaning = match subject.strip_prefix(event::PULL_PAYMENT) {
            Some(id) => self.invoice_of_pull_payment(id, memory)?,
            None => {
                let named = self.refunds_to_read(subject, bodies, memory)?;
                Meaning::Observed(Box::new(self.fetch_invoice(subject, named, memory)?))
            }
        };
        Ok(vec![meaning; bodies.len()])
    }

    fn poll(&self, from: Millis, catch: &mut dyn Catch) -> Result<Option<Millis>, Failure> {
        poll::poll(self, from, catch)
    }

    fn needs_sweeps(&self) -> bool {
        true
    }

    fn find_refund(&self, order: &RefundOrder) -> Result<Option<Observation>, Failure> {
        refund::find(self, order)
    }

    fn make_refund(&self, order: &RefundOrder) -> Result<Observation, Failure> {
        refund::make(self, order)
    }

    fn refund_lag(&self) -> Millis {
        5 * MINUTE
    }

    fn claim_url(&self, refund_id: &str) -> Option<String> {
        Some(format!("{}/pull-payments/{refund_id}", self.api.base))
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
