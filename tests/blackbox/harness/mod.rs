//! A shop under test: the real binary in a folder of its own, with stand-ins all around it.

mod browser;
mod checks;
mod faults;
mod helpers;
mod http;
mod in_process;
mod process;
pub mod project;

use std::{
    collections::HashSet,
    path::PathBuf,
    time::{Duration, Instant},
};

pub use browser::{Browser, form, try_token};
pub use faults::*;
pub use helpers::*;
pub use http::{Answer, request};
pub use in_process::{InProcess, work_in_process};
use paidonce::{
    clock::Clock,
    sandbox::{btcpay, smtp::Smtp, stripe::Stripe},
};
pub use paidonce::{
    domain::money::Money,
    sandbox::{Cycle, SECRET, Sale, StandIn, Step, stripe::with, wire::Response},
};
pub use process::{Ran, Server, binary, run_in};
pub use serde_json::{Value, json};

pub const TOKEN: &str = "the-admin-token-of-the-tests";
/// A provider's name, which is also its source's.
pub type ProviderKind = &'static str;
pub const BTCPAY: ProviderKind = "btcpay";
pub const STRIPE: ProviderKind = "stripe";

/// Makes a test of each provider from a function that takes one.
macro_rules! for_both_providers {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn btcpay() { super::$name($crate::harness::BTCPAY) }
            #[test]
            fn stripe() { super::$name($crate::harness::STRIPE) }
        }
    )+};
}

pub(crate) use for_both_providers;

pub fn money(text: &str) -> Money {
    let (amount, currency) = text.split_once(' ').unwrap();
    Money::new(amount.parse().unwrap(), currency)
}

pub fn sale(price: &str) -> Sale {
    Sale::of(money(price))
}

pub fn refund(amount: &str) -> Step {
    Step::Refund(amount.parse().unwrap())
}

pub fn now() -> i64 {
    Clock::default().now() / 1000
}

/// `PAIDONCE_PATIENCE` gives the seconds to wait, for a quicker failure than the usual two minutes.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let patience =
        std::env::var("PAIDONCE_PATIENCE").map_or(120, |seconds| seconds.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(patience);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}

pub struct Shop {
    server: Option<Server>,
    pub btcpay: FaultyProvider<btcpay::Btcpay>,
    pub stripe: FaultyProvider<Stripe>,
    pub receiver: SlowReceiver,
    pub alerts: SlowReceiver,
    pub smtp: Faulty<MailTrouble, Smtp>,
    pub config: toml::Table,
    dir: tempfile::TempDir,
}

impl Shop {
    /// Its sources are named after their providers and are not polled. It sells `app`, with a key and stock,
    /// and for each paid order calls `receiver` and sends a receipt.
    pub fn new() -> Self {
        let clock = Clock::default();
        let btcpay = faulty_provider(btcpay::Btcpay::start(&clock, btcpay::STORE, 0).unwrap());
        let stripe = faulty_provider(Stripe::start(&clock, Value::Null, 0).unwrap());
        let (receiver, smtp) = (SlowReceiver::start(), faulty_smtp());
        let config = format!(
            r#"
            listen = "127.0.0.1:0"
            admin_listen = "127.0.0.1:0"
            admin_token = "{TOKEN}"
            [sources.btcpay]
            {}secret = "{SECRET}"
            poll = "off"
            [sources.stripe]
            {}secret = "{SECRET}"
            poll = "off"
            [products.app]
            name = "The app"
            price = "25.00 USD"
            stripe_link = "plink_app"
            keys = "generate"
            track_stock = true
            [smtp]
            url = "{}"
            from = "Shop <shop@example.com>"
            [effects.ship]
            on = "order.paid"
            type = "http"
            url = "{}/ship"
            retry = ["20ms", "20ms"]
            [effects.receipt]
            on = "order.paid"
            type = "email"
            "#,
            btcpay.source_lines(),
            stripe.source_lines(),
            smtp.url(),
            receiver.url()
        );
        let (config, dir, alerts) = (
            config.parse().unwrap(),
            tempfile::tempdir().unwrap(),
            SlowReceiver::start(),
        );
        Self {
            server: None,
            btcpay,
            stripe,
            receiver,
            alerts,
            smtp,
            config,
            dir,
        }
    }

    pub fn started() -> Self {
        Self::new().start()
    }

    /// Lays TOML over the configuration. The text `"-"` removes a key.
    pub fn with(mut self, toml: &str) -> Self {
        self.set(toml);
        self
    }

    pub fn set(&mut self, toml: &str) {
        fn merge(base: &mut toml::Table, changes: toml::Table) {
            for (key, change) in changes {
                match (base.get_mut(&key), change) {
                    (Some(toml::Value::Table(base)), toml::Value::Table(changes)) => {
                        merge(base, changes)
                    }
                    (_, change) if change.as_str() == Some("-") => _ = base.remove(&key),
                    (_, change) => _ = base.insert(key, change),
                }
            }
        }
        merge(&mut self.config, toml.parse().unwrap());
    }

    /// Sends these triggers to `alerts`, with no delay.
    pub fn alerting(self, triggers: &[&str]) -> Self {
        let effect = format!(
            "review_delay = '0s'\neffects.alert = {{ on = {triggers:?}, type = 'http', url = '{}' }}",
            self.alerts.url()
        );
        self.with(&effect)
    }

    pub fn start(mut self) -> Self {
        self.restart();
        if self.config["products"]
            .get("app")
            .is_some_and(|app| app.get("track_stock").is_some())
        {
            assert_eq!(
                self.call(
                    "PUT",
                    "/api/products/app/stock",
                    json!({ "quantity": 100_000 })
                )
                .status,
                200
            );
        }
        self
    }

    pub fn restart(&mut self) {
        self.restart_with(&[]);
    }

    pub fn restart_with(&mut self, environment: &[(&str, &str)]) {
        self.kill();
        self.write_config();
        self.server = Some(Server::start(self.dir.path(), environment));
    }

    pub fn kill(&mut self) {
        self.server = None;
    }

    pub fn server(&self) -> &Server {
        self.server.as_ref().expect("a server that was started")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn write_config(&self) {
        // By a rename, as a command on another thread may be reading it.
        let file = tempfile::NamedTempFile::new_in(self.dir.path()).unwrap();
        std::fs::write(&file, self.config.to_string()).unwrap();
        file.persist(self.path("paidonce.toml")).unwrap();
    }

    /// Runs a command whose arguments hold no spaces.
    pub fn cli(&self, command: &str) -> Ran {
        self.write_config();
        run_in(self.dir.path(), &command.split(' ').collect::<Vec<_>>())
    }

    pub fn database(&self) -> rusqlite::Connection {
        let connection = rusqlite::Connection::open(self.path("paidonce.db")).unwrap();
        connection.busy_timeout(Duration::from_secs(30)).unwrap();
        connection
    }

    pub fn provider(&self, kind: ProviderKind) -> &FaultyProvider {
        if kind == BTCPAY {
            &self.btcpay
        } else {
            &self.stripe
        }
    }

    /// Registers an order for one `app`.
    pub fn register(&self, id: &str, price: &str) -> Value {
        let (amount, currency) = price.split_once(' ').unwrap();
        let order = json!({ "amount": amount, "currency": currency, "email": "owner-of-the-order@example.com", "items": [{ "product": "app" }] });
        let answer = self.call("PUT", &format!("/api/orders/{id}"), order);
        assert_eq!(answer.status, 201, "{}", answer.text);
        answer.json()
    }

    /// Registers an order of 25.00 USD, and starts a checkout for it.
    pub fn checkout(&self, kind: ProviderKind, order: &str) -> String {
        self.register(order, "25.00 USD");
        self.provider(kind)
            .open(&sale("25.00 USD").for_order(order))
    }

    /// Settles a sale, and waits for all that follows. Returns the payment's id.
    pub fn pay(&self, kind: ProviderKind, sale: &Sale) -> String {
        let payment = self.provider(kind).open(sale);
        self.tell(kind, &payment, Step::Settle);
        payment
    }

    /// Registers and pays an order of 25.00 USD. Returns the payment's id.
    pub fn buy(&self, kind: ProviderKind, order: &str) -> String {
        self.register(order, "25.00 USD");
        self.pay(kind, &sale("25.00 USD").for_order(order))
    }

    #[track_caller]
    pub fn tell(&self, kind: ProviderKind, payment: &str, step: Step) {
        self.announce(kind, &self.provider(kind).step(payment, step));
    }

    /// Delivers a new event, and waits for all that follows.
    #[track_caller]
    pub fn announce(&self, kind: ProviderKind, event: &Value) {
        let result = self.send(kind, event);
        // The poll at a start can find the event first.
        let poll = self.config["sources"]
            .get(kind)
            .and_then(|source| source.get("poll")?.as_str());
        assert!(
            result == "accepted" || (result == "duplicate" && poll != Some("off")),
            "{result}"
        );
        self.settle();
    }

    pub fn stripe_event(&self, kind: &str, object: Value) -> Value {
        self.stripe.records().event(kind, object)
    }

    pub fn purchase(&self, payment: &str) -> paidonce::sandbox::stripe::Purchase {
        self.stripe.records().purchases[payment].clone()
    }

    /// Waits until nothing is under way or due within five seconds.
    pub fn settle(&self) {
        let soon = (now() + 5) * 1000;
        let sql = "SELECT (SELECT count(*) FROM events WHERE state = 'pending' AND error IS NULL)
                        + (SELECT count(*) FROM intents WHERE state <> 'done' AND (state = 'running' OR ((due_at < ?1 OR (attempts = 0 AND due_at < ?1 + 2000)) AND NOT (SELECT paused FROM installation))))
                        + (SELECT count(*) FROM orders WHERE announce_end_at < ?1) + (SELECT count(*) FROM subscriptions WHERE check_at < ?1)
            + (SELECT count(*) FROM checkouts WHERE check_at < ?1) + (SELECT count(*) FROM orders WHERE expires_at < ?1 AND state = 'open')
            + (SELECT count(*) FROM payments WHERE alert_at < ?1) + (SELECT count(*) FROM notices WHERE alert_at < ?1)";
        let database = self.database();
        until("the server is idle", || {
            database
                .query_row(sql, [soon], |row| row.get::<_, i64>(0))
                .unwrap()
                == 0
        });
    }

    pub fn order(&self, id: &str) -> Value {
        self.get(&format!("/api/orders/{id}"))
    }

    pub fn payment(&self, id: &str) -> Value {
        self.get(&format!("/api/payments/{id}"))
    }

    pub fn payment_if_known(&self, id: &str) -> Option<Value> {
        let answer = self.admin("GET", &format!("/api/payments/{id}"), &[], None);
        (answer.status == 200).then(|| answer.json())
    }

    /// How many `attention` alerts of this kind have gone out.
    pub fn alerted_of(&self, kind: &str) -> usize {
        self.alerts
            .calls()
            .iter()
            .filter(|call| call.json()["data"]["attention"]["kind"] == kind)
            .count()
    }

    /// Also waits for the alert's reply to be recorded, so that a kill which follows leaves it in no doubt.
    pub fn wait_for_alert(&self, kind: &str) {
        until("the owner is told", || self.alerted_of(kind) == 1);
        until("the alert is recorded", || {
            self.list("intents?state=running").is_empty()
        });
    }

    pub fn list(&self, name_and_query: &str) -> Vec<Value> {
        self.get(&format!("/api/{name_and_query}"))["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn stats(&self) -> Value {
        self.get("/api/stats")
    }

    pub fn intent(&self, order: &str, effect: &str) -> Value {
        self.order(order)["intents"]
            .as_array()
            .unwrap()
            .iter()
            .rfind(|intent| intent["effect"] == effect)
            .unwrap()
            .clone()
    }

    pub fn act_on(&self, intent: &Value, action: &str) -> Answer {
        self.post(&format!(
            "/api/intents/{}/{action}",
            intent["id"].as_str().unwrap()
        ))
    }

    /// The `type` of each alert, in order.
    pub fn alerted(&self) -> Vec<String> {
        self.alerts
            .calls()
            .iter()
            .map(|call| call.json()["type"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Oldest first, each as `kind amount`.
    pub fn ledger(&self) -> Vec<String> {
        self.list("ledger")
            .iter()
            .rev()
            .map(|entry| {
                format!(
                    "{} {}",
                    entry["kind"].as_str().unwrap(),
                    entry["amount"].as_str().unwrap()
                )
            })
            .collect()
    }
}
