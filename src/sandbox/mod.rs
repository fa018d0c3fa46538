//! Stand-ins for the outside world, all on loopback. `demo`, `simulate`, the tests and the benchmark share them.

pub mod btcpay;
pub mod month;
pub mod receiver;
pub mod scenario;
pub mod smtp;
pub mod stripe;
pub mod wire;

use std::sync::LazyLock;

use parking_lot::{Mutex, MutexGuard};
use rust_decimal::Decimal;
use serde_json::Value;

use self::wire::{Request, Response};
use crate::{
    config::Network,
    domain::{money::Money, retry::Failure, states::ProviderKind, time::SECOND},
    outbound::{self, Client, Reply},
    service::Clock,
};

/// Signs every stand-in's webhooks. It is public, so no real source may have it.
pub const SECRET: &str = "whsec_paidonce_sandbox";
pub const API_KEY: &str = "rk_paidonce_sandbox";

/// What a buyer sets out to pay for.
#[derive(Clone)]
pub struct Sale {
    pub price: Money,
    /// The order that it claims.
    pub order: Option<String>,
    /// BTCPay's item or Stripe's price, and how many.
    pub item: Option<(String, i64)>,
    /// Stripe's Payment Link.
    pub link: Option<String>,
    pub email: Option<String>,
    pub name: Option<String>,
}

impl Sale {
    pub fn of(price: Money) -> Self {
        Self { price, order: None, item: None, link: None, email: Some("buyer@example.com".to_owned()), name: None }
    }

    pub fn for_order(self, order: &str) -> Self {
        Self { order: Some(order.to_owned()), ..self }
    }

    pub fn with_item(self, code: &str, quantity: i64) -> Self {
        Self { item: Some((code.to_owned(), quantity)), ..self }
    }
}

/// Something that happens to a payment, of which the provider tells in one event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Processing,
    Settle,
    /// A different event that tells of the same success.
    Echo,
    Fail,
    /// BTCPay: paid after the invoice expired. Stripe: a delayed method succeeds.
    Late,
    Refund(Decimal),
}

/// One delivery, as it goes over the wire.
#[derive(Clone)]
pub struct Signed {
    pub header: (&'static str, String),
    pub body: String,
}

pub trait StandIn: Send + Sync {
    fn kind(&self) -> ProviderKind;

    fn url(&self) -> String;

    /// The lines of a `[sources.NAME]` table that point at it, less the secret.
    fn source_lines(&self) -> String;

    fn trouble(&self) -> MutexGuard<'_, Trouble>;

    /// Starts a checkout, and returns the payment's id.
    fn open(&self, sale: &Sale) -> String;

    /// Changes the provider's records, and returns the event that tells of it. Nothing is sent.
    fn step(&self, payment: &str, step: Step) -> Value;

    /// Signs an event as the provider does for each delivery: the same event, and never the same request.
    fn sign(&self, event: &Value, secret: &str) -> Signed;

    /// The amount of each refund that was asked for through the API.
    fn refunds(&self, payment: &str) -> Vec<Decimal>;
}

pub fn start(kind: ProviderKind, clock: &Clock, port: u16) -> std::io::Result<Box<dyn StandIn>> {
    Ok(match kind {
        ProviderKind::Btcpay => Box::new(btcpay::Btcpay::start(clock, btcpay::STORE, port)?),
        ProviderKind::Stripe => Box::new(stripe::Stripe::start(clock, Value::Null, port)?),
    })
}

pub fn deliver(url: &str, signed: &Signed) -> Result<Reply, Failure> {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| Client::new(&Network::default(), 30 * SECOND, 0, 64 * 1024));
    let request = outbound::Request::post(url)
        .header("content-type", "application/json")
        .header(signed.header.0, &signed.header.1);
    CLIENT.send(request, Some(signed.body.as_bytes()))
}

/// How a provider's API misbehaves, and what it has been asked.
#[derive(Default)]
pub struct Trouble {
    /// Every request gets this status.
    pub outage: Option<u16>,
    /// So many requests get a 429.
    pub rate_limited: usize,
    /// So many writes take effect and then have their connection cut.
    pub lost_replies: usize,
    pub latency: std::time::Duration,
    /// The method and path of each request.
    pub requests: Vec<String>,
}

/// Answers through `handle`, but for whatever trouble is set.
fn through_trouble(trouble: &Mutex<Trouble>, request: &Request, handle: impl FnOnce() -> Response) -> Response {
    let take = |left: &mut usize| left.checked_sub(1).map(|fewer| *left = fewer).is_some();
    let mut trouble = trouble.lock();
    trouble.requests.push(format!("{} {}", request.method, request.path));
    if let Some(status) = trouble.outage {
        return Response::status(status);
    }
    if take(&mut trouble.rate_limited) {
        return Response::status(429).with_header("retry-after", "1");
    }
    let (is_lost, latency) = (request.method != "GET" && take(&mut trouble.lost_replies), trouble.latency);
    drop(trouble);
    let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&jiff::Timestamp::now());
    let response = handle().with_header("date", &date.unwrap_or_default());
    std::thread::sleep(latency);
    if is_lost { Response::cut() } else { response }
}

/// Seeded by the clock, so that a simulation with a stopped one replays exactly.
struct Ids(fastrand::Rng);

impl Ids {
    fn new(clock: &Clock) -> Self {
        let now = clock.now().unsigned_abs();
        Self(if clock.is_stopped() { fastrand::Rng::with_seed(now) } else { fastrand::Rng::new() })
    }

    fn next(&mut self, prefix: &str) -> String {
        prefix.chars().chain(std::iter::repeat_with(|| self.0.alphanumeric()).take(22)).collect()
    }
}
