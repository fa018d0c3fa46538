//! "Nothing needs you" is said only when nothing does.

use std::io::Write;

use paidonce::sandbox::wire::Server as RawServer;

use crate::harness::*;

for_both_providers!(
    a_rolled_secret_is_told_of_once_and_outlasts_a_poll_and_a_restart,
    a_list_that_never_ends_is_reported
);

fn notice(shop: &Shop, kind: &str) -> Option<Value> {
    shop.get("/api/attention")["notices"]
        .as_array()
        .unwrap()
        .iter()
        .find(|notice| notice["kind"] == kind)
        .cloned()
}

fn metric(shop: &Shop, name: &str) -> String {
    let metrics = shop.admin("GET", "/metrics", &[], None).text;
    metrics
        .lines()
        .find_map(|line| line.strip_prefix(&format!("paidonce_{name} ")))
        .unwrap()
        .to_owned()
}

fn selling_a_book() -> Shop {
    let shop =
        Shop::new().with("public_url = 'https://pay.example.com'\nproducts.app.file = 'book.txt'");
    shop.write("book.txt", "the book");
    shop.alerting(&["attention"]).start()
}

#[test]
fn a_full_disk_shows_everywhere_and_buyers_can_still_download() {
    let shop = selling_a_book();
    shop.buy(STRIPE, "O42");
    let event = shop
        .stripe
        .step(&shop.checkout(STRIPE, "O43"), Step::Settle);

    shop.server().limit_files_to(Some(4096));
    assert_eq!(shop.send(STRIPE, &event), "503");
    assert_eq!(shop.public("/healthz").status, 503);
    assert_eq!(
        [metric(&shop, "writes_failing"), metric(&shop, "notices")],
        ["1", "1"]
    );
    assert_has(shop.cli("status").ok(), "cannot write to its database");
    until("the owner is told", || {
        shop.alerted_of("writes_failing") == 1
    });
    assert_eq!(
        shop.public(&format!("{}/files/app", shop.page_path("O42")))
            .text,
        "the book"
    );

    shop.server().limit_files_to(None);
    until("it has found that out by itself", || {
        shop.public("/healthz").status == 200
    });
    shop.announce(STRIPE, &event);
    assert_eq!((shop.receiver.count(), shop.alerts.count()), (2, 1));
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}

fn a_rolled_secret_is_told_of_once_and_outlasts_a_poll_and_a_restart(kind: ProviderKind) {
    let mut shop = Shop::new().alerting(&["attention"]).start();
    let refuse_some = |shop: &Shop| {
        for _ in 0..10 {
            let event = shop.provider(kind).step(
                &shop.provider(kind).open(&app("25.00 USD", 1)),
                Step::Settle,
            );
            assert_eq!(
                shop.deliver(kind, &shop.provider(kind).sign(&event, "whsec_rolled"))
                    .unwrap()
                    .status,
                401
            );
        }
        until("it shows", || notice(shop, "webhooks_refused").is_some());
    };
    refuse_some(&shop);
    until("the owner is told", || shop.alerts.count() == 1);
    shop.cli(&format!("sync {kind}")).ok();
    shop.restart();
    assert_has(shop.cli("status").ok(), "are being refused");
    assert_has(shop.cli("doctor").failed(), "are being refused");

    // Strangers can bring the notice back, but no second alert.
    shop.buy(kind, "O42");
    until("it has ended", || {
        notice(&shop, "webhooks_refused").is_none()
    });
    refuse_some(&shop);
    shop.settle();
    assert_eq!(shop.alerts.count(), 1);
}

#[test]
fn connect_replaces_a_secret_that_was_rolled() {
    let mut shop = Shop::new()
        .with("public_url = 'https://pay.example.com'")
        .start();
    shop.cli("connect stripe").ok();
    shop.stripe.records().endpoints[0]["secret"] = json!("whsec_rolled");
    let event = shop
        .stripe
        .step(&shop.checkout(STRIPE, "O42"), Step::Settle);
    shop.deliver(STRIPE, &shop.stripe.sign(&event, "whsec_rolled"));
    stop(&mut shop);
    shop.restart();

    assert_has(shop.cli("connect stripe").ok(), "has a new secret");
    let secret = shop.stripe.records().endpoints[0]["secret"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        shop.deliver(STRIPE, &shop.stripe.sign(&event, &secret))
            .unwrap()
            .status,
        200
    );
}

#[test]
fn a_file_that_goes_missing_is_reported_and_stops_no_start() {
    let mut shop = selling_a_book();
    std::fs::remove_file(shop.path("book.txt")).unwrap();
    shop.wait_for_alert("missing_file");
    shop.restart();
    shop.buy(STRIPE, "O42");
    assert_has(shop.cli("doctor").failed(), "book.txt");
    shop.write("book.txt", "the book");
    assert_eq!(notice(&shop, "missing_file"), None);
}

#[test]
fn an_order_that_waits_for_keys_cannot_be_dismissed_from_view() {
    let shop = Shop::new().with("products.app.keys = 'pool'").start();
    let payment = shop.buy(STRIPE, "O42");
    let id = notice(&shop, "empty_pool").unwrap()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(shop.post(&format!("/api/notices/{id}/dismiss")).status, 409);
    assert_eq!(metric(&shop, "notices"), "1");
    shop.tell(STRIPE, &payment, refund("25"));
    assert_eq!(notice(&shop, "empty_pool"), None);
}

#[test]
fn an_open_dispute_is_in_front_of_the_owner_until_it_ends() {
    let shop = Shop::new().alerting(&["attention"]).start();
    let payment = shop.buy(STRIPE, "O42");
    let dispute = |status| json!({ "id": "dp_1", "payment_intent": payment, "amount": 2500, "currency": "usd", "status": status });
    shop.announce(
        STRIPE,
        &shop.stripe_event("charge.dispute.created", dispute("needs_response")),
    );
    assert_eq!(
        (
            &notice(&shop, "open_dispute").unwrap()["order"],
            shop.alerted_of("open_dispute")
        ),
        (&json!("O42"), 1)
    );
    shop.announce(
        STRIPE,
        &shop.stripe_event("charge.dispute.closed", dispute("won")),
    );
    assert_eq!(notice(&shop, "open_dispute"), None);
}

#[test]
fn a_refund_that_fails_is_reported_whoever_asked_for_it() {
    let shop = Shop::started();
    let payment = shop.buy(STRIPE, "O42");
    shop.tell(STRIPE, &payment, refund("3"));
    shop.cli(&format!("payments refund {payment} --amount 5"))
        .ok();
    shop.settle();
    let refunds = shop.stripe.records().refunds.clone();
    for refund in refunds {
        shop.announce(
            STRIPE,
            &shop.stripe_event(
                "refund.failed",
                with(&refund, json!({ "status": "failed" })),
            ),
        );
    }
    assert_has(
        &notice(&shop, "refund_failed").unwrap()["message"],
        "3.00 USD",
    );
    assert_has(
        &shop.get("/api/attention")["intents"][0]["error"],
        "could not pay it out",
    );
    assert_eq!(shop.payment(&payment)["refundable"], "25.00");
}

#[test]
fn a_mail_server_that_drips_outlasts_neither_the_timeout_nor_a_stop() {
    let dripping = RawServer::tcp(0, |mut stream| {
        for _ in 0..6000 {
            stream.write_all(b"2")?;
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        Ok(())
    });
    let dripping = dripping.unwrap();
    let config = format!(
        "smtp.url = 'smtp://{}'\neffects.receipt = {{ timeout = '300ms', retry = [] }}",
        dripping.address
    );
    let mut shop = Shop::new().with(&config).start();
    shop.buy(STRIPE, "O42");
    let receipt = shop.intent("O42", "receipt");
    assert_eq!(
        [&receipt["state"], &receipt["error"]],
        ["failed", "SMTP: timed out after 300ms"]
    );
    shop.act_on(&receipt, "retry");
    stop(&mut shop);
}

fn a_list_that_never_ends_is_reported(kind: ProviderKind) {
    let shop = Shop::new().with(&format!("sources.{kind}.since = '2020-01-01'"));
    let (pages, created) = (std::sync::atomic::AtomicUsize::new(0), now());
    shop.provider(kind).api().intercept(move |request, usual| {
        let id = format!("evt_{}", pages.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
        let invoice = json!({ "id": "same", "createdTime": created, "amount": "1", "currency": "USD", "status": "New" });
        match request.path.rsplit('/').next() {
            Some("events") => Response::json(200, &json!({ "data": [{ "id": id, "created": created }], "has_more": true })),
            Some("invoices") => Response::json(200, &json!(vec![invoice; request.field("take").unwrap()])),
            _ => usual(),
        }
    });
    assert_has(shop.cli(&format!("sync {kind}")).failed(), "does not end");
    assert_has(shop.cli("status").ok(), "does not end");
}

#[test]
fn one_thing_in_an_order_that_nothing_delivers_is_reported() {
    let shop = Shop::new()
        .with("products.mug = { name = 'The mug', price = '5.00 USD' }")
        .with("effects.ship.products = ['app']\neffects.receipt = '-'")
        .start();
    let items = json!([{ "product": "app" }, { "product": "mug" }]);
    let order = json!({ "amount": "30", "currency": "USD", "items": items });
    shop.call("PUT", "/api/orders/O42", order);
    shop.pay(STRIPE, &sale("30.00 USD").for_order("O42"));
    assert_has(shop.cli("status").out, "no key or file for The mug, and");
    assert_has(shop.cli("doctor").out, "nothing happens when product mug");
}

#[test]
fn a_payment_that_names_two_orders_is_reported() {
    let shop = Shop::started();
    let payment = shop.checkout(STRIPE, "O42");
    shop.register("O43", "25.00 USD");
    let mut intent = shop.purchase(&payment).intent;
    intent["metadata"]["order_id"] = json!("O43");
    shop.announce(
        STRIPE,
        &shop.stripe_event("payment_intent.succeeded", intent),
    );
    assert_lacks(shop.cli("status").out, "two orders");
    let session = shop.purchase(&payment).session;
    shop.announce(
        STRIPE,
        &shop.stripe_event("checkout.session.completed", session),
    );
    assert_has(shop.cli("status").out, "is for two orders");
}

#[test]
fn a_payment_that_one_order_lists_and_that_names_another_is_reported_in_either_order() {
    for is_session_first in [true, false] {
        let shop = Shop::started();
        let payment = shop.stripe.open(&sale("25.00 USD"));
        shop.stripe.step(&payment, Step::Settle);
        let mut purchase = shop.purchase(&payment);
        let listing =
            json!({ "amount": "25", "currency": "USD", "payments": [purchase.session["id"]] });
        shop.call("PUT", "/api/orders/O42", listing);
        shop.register("O43", "25.00 USD");
        purchase.intent["metadata"] = json!({ "order_id": "O43" });
        let mut events = [
            shop.stripe_event("payment_intent.succeeded", purchase.intent),
            shop.stripe_event("checkout.session.completed", purchase.session),
        ];
        if is_session_first {
            events.reverse();
        }
        shop.announce_all(STRIPE, &events);
        assert_has(shop.cli("status").out, "is for two orders");
        assert_eq!(shop.stats()["orders"]["paid"], 1);
    }
}

#[test]
fn keys_that_the_shops_receipts_leave_out_are_reported() {
    let shop = Shop::new()
        .with("products.mug = { price = '5.00 USD', name = 'The mug' }")
        .with("effects.receipt.products = ['mug']\neffects.ship.body = '\"A sale\"'")
        .start();
    shop.pay(BTCPAY, &app("25.00 USD", 1));
    assert_has(shop.cli("status").out, "its buyer was sent nothing");
    assert_has(shop.cli("doctor").out, "no receipt is sent for product app");
}

#[test]
fn a_payment_that_names_an_order_after_it_has_made_its_own_is_reported() {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let payment = shop.pay(STRIPE, &app("25.00 USD", 1));
    let named = json!({ "metadata": { "order_id": "O42" } });
    let intent = with(&shop.purchase(&payment).intent, named);
    shop.announce(
        STRIPE,
        &shop.stripe_event("payment_intent.succeeded", intent),
    );
    assert_has(shop.cli("status").out, "is for two orders");
}

#[test]
fn a_pass_that_ran_out_while_its_call_was_failing_is_reported() {
    let shop = Shop::new()
        .with("products.app.term = '1s'\neffects.ship.retry = []")
        .start();
    shop.receiver.answer_with([Response::status(503)]);
    shop.buy(STRIPE, "O42");
    until("it has ended", || shop.order("O42")["access"] == "ended");
    shop.cli("intents retry --state failed").ok();
    shop.settle();
    assert_has(shop.cli("status").out, "for its delivery");
}

#[test]
fn a_key_that_no_receipt_or_page_can_bring_to_its_buyer_is_reported() {
    let shop = Shop::new()
        .with("effects.ship = '-'\neffects.receipt = '-'\npublic_url = '-'")
        .start();
    shop.pay(BTCPAY, &app("25.00 USD", 1));
    assert_has(shop.cli("status").out, "its buyer was sent nothing");
    assert_has(shop.cli("doctor").out, "get no receipt and no page");
}

#[test]
fn another_buyers_success_does_not_hide_a_call_that_is_still_failing() {
    let shop = Shop::new().with("effects.ship.retry = ['1h']").start();
    shop.receiver.answer_with([Response::status(503)]);
    shop.buy(STRIPE, "O42");
    shop.buy(STRIPE, "O43");
    assert_has(shop.cli("status").out, "is being retried");
    shop.act_on(&shop.intent("O42", "ship"), "retry");
    shop.settle();
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}
