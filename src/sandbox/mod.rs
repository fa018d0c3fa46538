//! Stand-ins for the outside world, all on loopback. `demo`, `simulate`, the tests and the benchmark share them.

pub mod btcpay;
pub mod month;
pub mod pretend;
pub mod receiver;
pub mod scenario;
pub mod smtp;
pub mod stripe;
pub mod wire;

use std::{io, sync::LazyLock};

use rust_decimal::Decimal;
use serde_json::Value;

use self::wire::Server;
use crate::{
    clock::Clock,
    domain::{
        catalogue::{Listing, Product},
        failure::Failure,
        money::Money,
        time::SECOND,
    },
    outbound::{self, Client, Reply},
    settings::Network,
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
    /// The id of the checkout that was created for it.
    pub checkout: Option<String>,
    /// Where it is sent, if the checkout asks.
    pub country: Option<String>,
}

/// A checkout that paidonce has created.
#[derive(Clone)]
pub struct Created {
    pub id: String,
    pub sale: Sale,
    /// None for a subscription's.
    pub payment: Option<String>,
    pub return_url: String,
    /// In seconds.
    pub expires_at: i64,
}

impl Sale {
    pub fn of(price: Money) -> Self {
        Self {
            price,
            order: None,
            item: None,
            link: None,
            email: Some("buyer@example.com".to_owned()),
            name: None,
            checkout: None,
            country: None,
        }
    }

    pub fn for_order(self, order: &str) -> Self {
        Self {
            order: Some(order.to_owned()),
            ..self
        }
    }

    pub fn with_item(self, code: &str, quantity: i64) -> Self {
        Self {
            item: Some((code.to_owned(), quantity)),
            ..self
        }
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

/// Something that happens to a subscription.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cycle {
    Renew,
    RenewFromCredit,
    /// By one period, for nothing.
    PutOffBillingDay,
    FailToRenew,
    CancelAtEnd,
    Cancel,
    Pause,
    Resume,
    /// To this price or plan, and this quantity.
    Change(&'static str, i64),
}

/// Of a subscription, in seconds, unless a stand-in is told otherwise.
const PERIOD: i64 = 30 * 24 * 60 * 60;

/// One delivery, as it goes over the wire.
#[derive(Clone)]
pub struct Signed {
    pub header: (&'static str, String),
    pub body: String,
}

pub trait StandIn: Send + Sync {
    /// That of the provider that it stands in for.
    fn name(&self) -> &'static str;

    fn api(&self) -> &Server;

    fn url(&self) -> String {
        self.api().url()
    }

    /// The lines of a `[sources.NAME]` table that point at it, less the secret.
    fn source_lines(&self) -> String;

    /// Whether a buyer can pay in this currency.
    fn takes(&self, currency: &str) -> bool;

    /// Whether `Step::Late` leaves the payment for the owner to accept.
    fn holds_late_money(&self) -> bool;

    /// The sale as a purchase of the listed product, if paidonce could tell that from it.
    fn catalogue_sale(&self, sale: Sale, listing: &Listing, has_api_key: bool) -> Option<Sale>;

    /// Starts a checkout, and returns the payment's id.
    fn open(&self, sale: &Sale) -> String;

    /// Changes the provider's records, and returns the event that tells of it. Nothing is sent.
    fn step(&self, payment: &str, step: Step) -> Value;

    /// Subscribes to the sale's item. Returns the subscription's id, and the events that tell of it.
    fn subscribe(&self, sale: &Sale, is_trial: bool) -> (String, Vec<Value>);

    fn cycle(&self, subscription: &str, step: Cycle) -> Vec<Value>;

    /// Oldest first.
    fn payments_of(&self, subscription: &str) -> Vec<String>;

    /// Makes the prices or plans that the product names. They recur unless it has a price and no plan.
    fn put_on_sale(&self, product: &Product);

    /// Oldest first.
    fn created(&self) -> Vec<Created>;

    fn is_paid(&self, checkout: &Created) -> bool;

    /// The payment ends with only this much on it. Returns the event that tells of that.
    fn underpay(&self, payment: &str, amount: Decimal) -> Value;

    /// Returns the event that tells of it, if anything was left to refund.
    fn refund_rest(&self, payment: &str) -> Vec<Value>;

    /// Signs an event as the provider does for each delivery: the same event, and never the same request.
    fn sign(&self, event: &Value, secret: &str) -> Signed;

    /// The amount of each refund that was asked for through the API.
    fn refunds(&self, payment: &str) -> Vec<Decimal>;
}

type Start = fn(&toml::Table, &Clock, u16) -> io::Result<Box<dyn StandIn>>;

const STAND_INS: [(&str, Start); 2] =
    [(btcpay::NAME, btcpay::start), (stripe::NAME, stripe::start)];
pub const DEFAULT_PROVIDER: &str = STAND_INS[0].0;

/// It imitates the store or account that a source with these `settings` expects. Port 0 is any free one.
pub fn start(
    provider: &str,
    settings: &toml::Table,
    clock: &Clock,
    port: u16,
) -> io::Result<Box<dyn StandIn>> {
    match STAND_INS.iter().find(|(name, _)| *name == provider) {
        Some((_, start)) => start(settings, clock, port),
        None => Err(io::Error::other(format!(
            "there is no stand-in for {provider}"
        ))),
    }
}

pub fn deliver(url: &str, signed: &Signed) -> Result<Reply, Failure> {
    static CLIENT: LazyLock<Client> =
        LazyLock::new(|| Client::new(&Network::default(), 30 * SECOND, 0, 64 * 1024));
    let request = outbound::Request::post(url)
        .header("content-type", "application/json")
        .header(signed.header.0, &signed.header.1);
    CLIENT.send(request, Some(signed.body.as_bytes()))
}

/// Seeded by the clock, so that a simulation with a stopped one replays exactly.
struct Ids(fastrand::Rng);

impl Ids {
    fn new(clock: &Clock) -> Self {
        let now = clock.now().unsigned_abs();
        Self(if clock.is_stopped() {
            fastrand::Rng::with_seed(now)
        } else {
            fastrand::Rng::new()
        })
    }

    fn next(&mut self, prefix: &str) -> String {
        prefix
            .chars()
            .chain(std::iter::repeat_with(|| self.0.alphanumeric()).take(22))
            .collect()
    }
}
