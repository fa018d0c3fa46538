//! A new provider is one folder and one line. The server runs in this process, as the binary does not know Acme.

mod acme;

use std::sync::Arc;

use paidonce::{
    app::{
        orders::register::{NewOrder, register, validate},
        payments::refunds,
        startup,
    },
    config::Config,
    context::{App, Options},
    providers::Registry,
    views,
    web::{Ports, Web},
    worker::Worker,
};

use crate::harness::*;

fn with_acme(test: impl FnOnce(&Shop, &App)) {
    let providers = Registry::default().with(&acme::Acme);

    let shop = Shop::new().with(&format!(
        "sources.acme = {{ provider = 'acme', secret = '{SECRET}' }}\neffects.receipt = '-'"
    ));
    let mut config = Config::parse(
        &shop.path("paidonce.toml"),
        &shop.config.to_string(),
        &providers,
    )
    .unwrap();
    let ports = Ports::bind(&mut config.listen, &mut config.admin_listen).unwrap();
    let app = Arc::new(startup::open(config, Options::default(), None).unwrap());
    let (web, mut worker) = (
        Web::start(Arc::clone(&app), ports).unwrap(),
        Worker::start(&app).unwrap(),
    );
    for id in ["O1", "O2"] {
        let order = NewOrder {
            amount: "25".into(),
            currency: "USD".into(),
            ..NewOrder::default()
        };
        let order = validate(id, order, &app.config().catalogue).unwrap();
        app.write(|tx| register(tx, order)).unwrap();
    }
    test(&shop, &app);
    web.stop();
    worker.stop();
}

fn send(app: &App, event: &Value, secret: &str) -> Answer {
    let body = event.to_string();
    let signature = acme::signature(secret, "17", body.as_bytes());
    let headers = [("Acme-Time", "17"), ("Acme-Signature", &signature)];
    request(
        "POST",
        &app.config().webhook_url("acme"),
        &headers,
        Some(body.as_bytes()),
    )
}

fn paid(id: &str, order: &str, cents: i64) -> Value {
    json!({ "id": format!("event-{id}"), "payment": id, "checkout": format!("checkout-{id}"), "order": order, "cents": cents })
}

#[test]
fn its_payments_are_verified_judged_and_fulfilled_once() {
    with_acme(|shop, app| {
        assert_eq!(
            send(app, &paid("p1", "O1", 2500), "another secret").status,
            401
        );
        assert_eq!(
            send(app, &paid("p1", "O1", 2500), SECRET).json()["result"],
            "accepted"
        );
        assert_eq!(
            send(app, &paid("p1", "O1", 2500), SECRET).json()["result"],
            "duplicate"
        );
        send(app, &paid("p2", "O2", 100), SECRET);
        shop.settle();

        let calls = shop.receiver.calls();
        assert_eq!(
            (calls.len(), &calls[0].json()["data"]["payment"]["provider"]),
            (1, &json!("acme"))
        );
        assert_eq!(
            json!(app.read(|tx| views::payments::get(tx, "p2")).unwrap())["review"],
            "amount_short"
        );
        let refused = app
            .write(|tx| refunds::request(tx, "p1", "key", None).map(drop))
            .unwrap_err();
        assert_has(refused, "cannot make refunds at Acme Pay");
    });
}

#[test]
fn its_ids_open_orders_only_as_its_own_checkouts() {
    with_acme(|_, app| {
        send(app, &paid("p1", "O1", 2500), SECRET);
        let status = |path: &str| {
            request(
                "GET",
                &format!("{}/return/{path}", app.config().base_url()),
                &[],
                None,
            )
            .status
        };
        assert_eq!(status("acme/checkout-p1"), 303);
        assert_eq!(
            [
                status("acme/p1"),
                status("stripe/checkout-p1"),
                status("btcpay/p1")
            ],
            [200, 404, 200]
        );
    });
}

#[test]
fn an_id_that_another_provider_has_too_is_another_payment() {
    with_acme(|shop, app| {
        let id = shop.stripe.open(&sale("25.00 USD").for_order("O1"));
        receive_in_process(
            app,
            STRIPE,
            shop.stripe
                .sign(&shop.stripe.step(&id, Step::Settle), SECRET),
        )
        .unwrap();
        send(app, &paid(&id, "O2", 2500), SECRET);

        let order_of = |id: &str| {
            app.read(|tx| views::payments::get(tx, id))
                .map(|found| found.payment.order.unwrap())
        };
        assert_has(order_of(&id).unwrap_err(), "two providers have a payment");
        assert_eq!(
            [
                order_of(&format!("stripe:{id}")).unwrap(),
                order_of(&format!("acme:{id}")).unwrap()
            ],
            ["O1", "O2"]
        );
    });
}
