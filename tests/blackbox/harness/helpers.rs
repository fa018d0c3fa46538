//! Small things that the tests of several features need.

use std::time::UNIX_EPOCH;

use paidonce::{
    app::{
        inbox::{events::Ack, receive::receive},
        startup,
    },
    config::Config,
    context::{App, Options},
    providers::Registry,
    sandbox::{Signed, btcpay, stripe},
};

use super::*;

pub const HOSTILE: &str = "<b>\"Zoë\" & $(touch pwned) `id`\r\nBcc: thief@example.com\u{1b}[2J";

/// Works at either provider.
pub fn app(price: &str, quantity: i64) -> Sale {
    Sale {
        link: Some("plink_app".into()),
        ..sale(price).with_item("app", quantity)
    }
}

#[track_caller]
pub fn assert_held(shop: &Shop, payment: &str, review: &str, words: &str) {
    let payment = shop.payment(payment);
    assert_eq!(payment["review"], review, "{payment:#}");
    assert_has(&payment["note"], words);
}

pub fn sign(kind: ProviderKind, body: &str) -> Signed {
    let header = if kind == BTCPAY {
        ("BTCPay-Sig", btcpay::signature(SECRET, body))
    } else {
        ("Stripe-Signature", stripe::signature(SECRET, now(), body))
    };
    Signed {
        header,
        body: body.to_owned(),
    }
}

pub fn import_keys(shop: &Shop, numbers: std::ops::Range<usize>) -> Value {
    shop.write(
        "keys.txt",
        numbers
            .map(|number| format!("KEY-{number:04}\n"))
            .collect::<String>(),
    );
    shop.cli("keys import app keys.txt --json").json()
}

pub fn rename(shop: &mut Shop, table: &str, from: &str, to: &str) {
    let table = shop.config[table].as_table_mut().unwrap();
    let entry = table.remove(from).unwrap();
    table.insert(to.to_owned(), entry);
    shop.restart();
}

pub fn is_key_valid(shop: &Shop, order: &str) -> bool {
    let question = json!({ "key": shop.order(order)["keys"][0]["key"] });
    shop.key_call("check", question).json()["valid"] == true
}

pub fn assert_same_call_repeated(shop: &Shop, times: usize) {
    shop.settle();
    let calls: Vec<_> = shop
        .receiver
        .calls()
        .iter()
        .map(|call| (call.header("idempotency-key").to_owned(), call.body.clone()))
        .collect();
    assert_eq!(calls, vec![calls[0].clone(); times]);
    assert_eq!(shop.intent("O42", "ship")["idempotency_key"], calls[0].0);
    assert_eq!(shop.intent("O42", "ship")["state"], "done");
}

pub fn stop(shop: &mut Shop) {
    shop.server().terminate();
    assert!(shop.server().wait_for_exit().success());
    shop.kill();
}

pub fn stage(shop: &Shop, path: &str) -> String {
    shop.public(path)
        .text
        .split("data-stage=\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap()
        .to_owned()
}

/// Opens the shop in this process, as `serve` does, but with no web server and no worker.
pub fn open_in_process(
    config_path: &std::path::Path,
    config: &str,
    clock: &Clock,
    providers: &Registry,
) -> App {
    let config = Config::parse(config_path, config, providers).unwrap();
    let app = startup::open(
        config,
        Options {
            clock: clock.clone(),
            is_test: false,
        },
        None,
    )
    .unwrap();
    startup::recover(&app).unwrap();
    app
}

/// None if it was refused, or could not be stored.
pub fn receive_in_process(app: &App, source: &str, signed: Signed) -> Option<Ack> {
    receive(
        app,
        app.shop.source(source).unwrap(),
        &[signed.header],
        signed.body,
    )
    .ok()?
    .wait()
    .ok()
}

/// A marker holds its own file's time of birth. With the new one, it looks as if it had always been here.
pub fn write_marker_as_if_untouched(folder: &std::path::Path, marker: &[u8]) {
    let path = folder.join("paidonce.db.marker");
    std::fs::write(&path, "").unwrap();
    let born = path
        .metadata()
        .unwrap()
        .created()
        .unwrap_or(UNIX_EPOCH)
        .duration_since(UNIX_EPOCH)
        .unwrap();
    let fields: Vec<&str> = str::from_utf8(marker).unwrap().split(' ').collect();
    std::fs::write(
        &path,
        format!("{} {} {:020}\n", fields[0], fields[1], born.as_micros()),
    )
    .unwrap();
}

pub fn wait_for_a_later_second() {
    let second = now();
    until("a later second", || now() > second);
}

pub fn sell_unseen(shop: &Shop, kind: ProviderKind) -> (String, Value) {
    let payment = shop.provider(kind).open(&app("25.00 USD", 1));
    let event = shop.provider(kind).step(&payment, Step::Settle);
    (payment, event)
}

/// The types of the calls so far, without `order.`, between spaces.
pub fn heard(shop: &Shop) -> String {
    let calls = shop.receiver.calls();
    let types: Vec<String> = calls
        .iter()
        .map(|call| call.json()["type"].as_str().unwrap().replace("order.", ""))
        .collect();
    types.join(" ")
}

impl Shop {
    pub fn announce_all(&self, kind: ProviderKind, events: &[Value]) {
        events.iter().for_each(|event| self.announce(kind, event));
    }

    /// Gives a BTCPay invoice a status and an amount that was paid, and tells of that with an event of this `kind`.
    pub fn change_invoice(&self, invoice: &str, status: &str, paid: &str, kind: &str) {
        self.btcpay.records().set(invoice, status, Some(paid));
        let event = self.btcpay.records().event(kind, invoice);
        self.announce(BTCPAY, &event);
    }

    /// The id in the payment's return link.
    pub fn checkout_id(&self, kind: ProviderKind, payment: &str) -> String {
        if kind == STRIPE {
            self.purchase(payment).session["id"]
                .as_str()
                .unwrap()
                .to_owned()
        } else {
            payment.to_owned()
        }
    }

    /// As `open_in_process`, on the real clock.
    pub fn open_in_process(&self) -> App {
        open_in_process(
            &self.path("paidonce.toml"),
            &self.config.to_string(),
            &Clock::default(),
            &Registry::default(),
        )
    }
}
