//! Calling a provider's JSON API, and reading the loose values that providers pass on from buyers.

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::provider_type::Connection;
use crate::{
    domain::{
        failure::{Failure, FailureKind},
        ids::is_plain_id,
        order::{Item, Order, combine},
        text::{clip, one_line},
        time::{Millis, SECOND},
    },
    outbound::{Builder, Client, Method, Reply, Request},
    settings::Secret,
};

/// For each source.
pub const LOOKUPS_AT_ONCE: usize = 16;
const TIMEOUT: Millis = 30 * SECOND;
const LONGEST_REPLY: u64 = 64 << 20;
const LONGEST_TEXT: usize = 1000;
pub const MOST_ANSWERS: usize = 50;

pub struct Api {
    base: String,
    name: &'static str,
    authorization: Option<Secret>,
    headers: Vec<(&'static str, String)>,
    reads: Client,
    /// Keeps no connection, as a stale one would look like a lost reply.
    writes: Client,
    reply_time: Mutex<Option<Millis>>,
}

impl Api {
    pub fn new(
        name: &'static str,
        url: &str,
        connection: &Connection,
        scheme: &str,
        headers: Vec<(&'static str, String)>,
    ) -> Self {
        Self {
            base: url.to_owned(),
            name,
            authorization: connection
                .api_key
                .as_ref()
                .map(|key| Secret::new(&format!("{scheme} {}", key.expose()))),
            headers,
            reads: Client::new(&connection.network, TIMEOUT, LOOKUPS_AT_ONCE, LONGEST_REPLY),
            writes: Client::new(&connection.network, TIMEOUT, 0, LONGEST_REPLY),
            reply_time: Mutex::default(),
        }
    }

    pub fn has_key(&self) -> bool {
        self.authorization.is_some()
    }

    pub fn request(&self, method: Method, path: &str) -> Result<Builder, Failure> {
        let key = self.authorization.as_ref();
        let key = key
            .ok_or_else(|| Failure::new(FailureKind::Configuration, "the source has no api_key"))?;
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.base));
        let request = request.header("authorization", key.expose());
        Ok(self.headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, value)
        }))
    }

    /// Any answer at all, whatever its status.
    pub fn get_reply(&self, path: &str) -> Result<Reply, Failure> {
        let reply = self.reads.send(self.request(Method::GET, path)?, None);
        *self.reply_time.lock() = reply.as_ref().ok().and_then(Reply::date);
        reply.map_err(|failure| self.named(failure))
    }

    pub fn take_reply_time(&self) -> Option<Millis> {
        self.reply_time.lock().take()
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.read(&self.get_reply(path)?)
    }

    /// Reads the answer to a GET. A read changes nothing, so a server's fault is only an outage.
    pub fn read<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T, Failure> {
        self.parse(reply)
            .map_err(|failure| match (reply.status, failure.kind) {
                (300..=399 | 401 | 403, _) => Failure {
                    kind: FailureKind::Configuration,
                    ..failure
                },
                (408 | 503, _) if failure.retry_after.is_none() => Failure {
                    kind: FailureKind::Unreachable,
                    ..failure
                },
                (_, FailureKind::Uncertain) => Failure {
                    kind: FailureKind::Unreachable,
                    ..failure
                },
                _ => failure,
            })
    }

    pub fn write_reply(
        &self,
        request: Builder,
        content_type: &str,
        body: &str,
    ) -> Result<Reply, Failure> {
        let request = request.header("content-type", content_type);
        self.writes
            .send(request, Some(body.as_bytes()))
            .map_err(|failure| self.named(failure))
    }

    pub fn parse<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T, Failure> {
        if !reply.is_success() {
            return Err(reply.failure(format!(
                "{} answered {}{}",
                self.name,
                reply.status,
                explain(reply)
            )));
        }
        from_json(&reply.body).map_err(|cause| {
            Failure::new(
                FailureKind::Uncertain,
                format!(
                    "{} gave an odd answer ({cause}); check the source's url",
                    self.name
                ),
            )
        })
    }

    fn named(&self, failure: Failure) -> Failure {
        Failure {
            message: format!("{}: {}", self.name, failure.message),
            ..failure
        }
    }
}

fn explain(reply: &Reply) -> String {
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let message = ["/error/message", "/message", "/0/message"]
        .iter()
        .find_map(|path| body.pointer(path)?.as_str());
    match (reply.status, body["missingPermission"].as_str(), message) {
        (300..=399, ..) => ", a redirect; set the source's url to the final address".to_owned(),
        // Stripe's message would quote part of the key.
        (401, ..) => ": it does not accept the api_key".to_owned(),
        (403, Some(permission), _) => {
            format!(
                ": the api_key lacks {}, or the store has no such record",
                one_line(&clip(permission, 80))
            )
        }
        (403, ..) => ": the api_key lacks a permission; `paidonce doctor` names it".to_owned(),
        (.., Some(message)) => format!(": {}", one_line(&clip(message, 200))),
        _ => String::new(),
    }
}

/// The error names the place and never quotes the body, which holds personal data.
pub fn from_json<'a, T: serde::Deserialize<'a>>(json: &'a [u8]) -> Result<T, String> {
    serde_json::from_slice(json).map_err(|error| {
        let located = serde_path_to_error::deserialize::<_, T>(
            &mut serde_json::Deserializer::from_slice(json),
        );
        match (located, error.to_string()) {
            (_, message) if message.starts_with("recursion") => {
                "it is nested more than 128 deep".to_owned()
            }
            (_, message) if message.starts_with("missing field") => {
                message.split(" at line").take(1).collect()
            }
            (Err(located), _) if error.is_data() => {
                format!(
                    "`{}` is not as expected",
                    one_line(&clip(&located.path().to_string(), 80))
                )
            }
            _ => "it is not JSON".to_owned(),
        }
    })
}

/// Text, a number or a flag as bounded text; None for anything else and for blanks.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => {
            Some(clip(text.trim(), LONGEST_TEXT)).filter(|text| !text.is_empty())
        }
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The metadata key under which a buy page's checkout says what it is for.
pub const ITEM_MARK: &str = "paidonce_item";

/// Such as `poster:2`. None unless the order is from a buy page.
pub fn item_mark(order: &Order) -> Option<String> {
    let item = order.items.first().filter(|_| order.is_from_buy_page)?;
    Some(format!("{}:{}", item.product, item.quantity))
}

pub fn marked_item(metadata: &Value) -> Option<Item> {
    let (product, quantity) = metadata[ITEM_MARK].as_str()?.split_once(':')?;
    let item = Item {
        product: is_plain_id(product).then(|| product.to_owned())?,
        quantity: quantity.parse().ok()?,
    };
    combine(vec![item]).ok()?.pop()
}
