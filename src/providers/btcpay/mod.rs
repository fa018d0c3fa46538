//! BTCPay Server. Its webhooks carry no amount, so every one leads to a lookup in its Greenfield API.

mod amount;
mod checkout;
mod dates;
mod event;
mod invoice;
mod lookup;
mod metadata;
mod open_refunds;
mod payment_methods;
mod poll;
mod refund;
mod settings;
mod setup;
mod stray_refunds;
mod subscriber;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Checkouts, Headers, Lookups, ParsedEvent, Polling, Provider, Refunds, Setup, Subscriptions,
    api::Api, provider::WRONG_SECRET,
};
use crate::{
    domain::{
        failure::{Failure, FailureKind},
        ids::{hmac_sha256, is_plain_id, same_secret},
        time::Millis,
    },
    outbound::Method,
    settings::Secret,
};

pub use settings::BtcpayType;

struct Btcpay {
    api: Api,
    store_id: String,
    /// Where buyers reach it.
    browser_url: String,
    /// Where the next poll goes on among the unclaimed refunds.
    refund_turn: std::sync::atomic::AtomicUsize,
    /// Refunds of no known invoice that were over before the source's start.
    finished_strays: parking_lot::Mutex<std::collections::HashSet<String>>,
    sells_plans: bool,
    has_buy_pages: bool,
    allows_zero_conf: bool,
}

fn odd_answer(cause: &str) -> Failure {
    Failure::new(
        FailureKind::Unreachable,
        format!("BTCPay gave an odd answer: {cause}"),
    )
}

impl Btcpay {
    fn in_store(&self, path: &str) -> String {
        format!("/api/v1/stores/{}{path}", self.store_id)
    }

    fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<T, Failure> {
        self.write_at(method, &self.in_store(path), body)
    }

    /// Where buyers reach a record's page. BTCPay's own link has the address that we called it by.
    fn page_of(&self, kind: &str, record: &Value) -> Result<String, Failure> {
        let id = record["id"]
            .as_str()
            .filter(|id| is_plain_id(id))
            .ok_or_else(|| odd_answer("a record with no id"))?;
        Ok(format!("{}/{kind}/{id}", self.browser_url))
    }

    fn write_at<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<T, Failure> {
        let request = self.api.request(method, path)?;
        self.api.parse(
            &self
                .api
                .write_reply(request, "application/json", &body.to_string())?,
        )
    }
}

impl Provider for Btcpay {
    fn verify(
        &self,
        headers: &dyn Headers,
        body: &[u8],
        secrets: &[Secret],
        _now: Millis,
    ) -> Result<(), String> {
        let signature = headers
            .require("BTCPay-Sig")?
            .strip_prefix("sha256=")
            .and_then(|digits| hex::decode(digits).ok());
        let signature = signature.ok_or("the BTCPay-Sig header is not sha256= and hex digits")?;
        let signs = |secret: &Secret| {
            same_secret(
                &hmac_sha256(secret.expose().as_bytes(), &[body]),
                &signature,
            )
        };
        if secrets.iter().any(signs) {
            Ok(())
        } else {
            Err(WRONG_SECRET.to_owned())
        }
    }

    fn is_signed(&self, headers: &dyn Headers) -> bool {
        headers.get("BTCPay-Sig").is_some()
    }

    fn take_reply_time(&self) -> Option<Millis> {
        self.api.take_reply_time()
    }

    fn is_unacknowledged_success(&self, body: &[u8], now: Millis) -> bool {
        event::is_unacknowledged_success(body, now)
    }

    fn is_self_hosted(&self) -> bool {
        true
    }

    fn parse(&self, body: &[u8]) -> Result<ParsedEvent, String> {
        event::parse(body, self)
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
        Some(self)
    }

    fn setup(&self) -> Option<&dyn Setup> {
        Some(self)
    }
}
