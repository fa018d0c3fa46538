//! Work whose product, source, invoice or database has gone.

use crate::{catalogue::app, harness::*, matching::assert_held};

fn rename(shop: &mut Shop, table: &str, from: &str, to: &str) {
    let table = shop.config[table].as_table_mut().unwrap();
    let entry = table.remove(from).unwrap();
    table.insert(to.to_owned(), entry);
    shop.restart();
}

#[test]
fn an_order_for_a_product_that_has_left_the_configuration_waits_for_it() {
    let mut shop = Shop::started();
    let payment = shop.checkout(STRIPE, "O42");
    rename(&mut shop, "products", "app", "app2");
    shop.tell(STRIPE, &payment, Step::Settle);
    assert_held(&shop, &payment, "product_removed", "has left the configuration");
    shop.assert_nothing_delivered();

    rename(&mut shop, "products", "app2", "app");
    shop.cli(&format!("payments accept {payment}")).ok();
    shop.assert_once("O42");
}

#[test]
fn an_undecided_event_of_a_renamed_source_stays_in_front_of_the_owner() {
    let mut shop = Shop::started();
    shop.stripe.trouble().outage = Some(503);
    let payment = shop.pay(STRIPE, &app("25.00 USD", 1));
    rename(&mut shop, "sources", "stripe", "cards");
    assert_has(shop.cli("status").ok(), "Events at stripe are undecided");
    assert_has(&shop.list("events")[0]["next_action"], "Put its source back");

    shop.stripe.trouble().outage = None;
    rename(&mut shop, "sources", "cards", "stripe");
    until("it is decided", || shop.stats()["event_states"]["done"] == 1);
    shop.assert_once(&payment);
    assert_eq!(shop.stats()["notices"], 0);
}

#[test]
fn an_event_whose_invoice_never_comes_can_be_dismissed_and_brought_back() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    let event = shop.btcpay.step(&invoice, Step::Settle);
    let record = shop.btcpay.records().invoices.shift_remove(&invoice).unwrap();
    shop.announce(BTCPAY, &event);
    assert_eq!(shop.stats()["notices"], 1);

    assert_has(shop.cli("events dismiss 1").ok(), "now ignored");
    assert_eq!((shop.post("/api/events/1/dismiss").status, &shop.stats()["notices"]), (200, &json!(0)));

    shop.btcpay.records().invoices.insert(invoice, record);
    shop.cli("events retry 1").ok();
    until("it is decided", || shop.stats()["event_states"]["done"] == 1);
    shop.assert_once("O42");
    assert_eq!(shop.post("/api/events/1/dismiss").status, 409);
}

#[test]
fn a_subscription_paid_with_no_payment_intent_is_held_and_can_be_accepted() {
    let shop = Shop::started();
    let payment = shop.stripe.open(&app("25.00 USD", 1));
    let changes = json!({ "mode": "subscription", "payment_intent": null, "invoice": "in_from_credit" });
    let session = with(&shop.purchase(&payment).session, changes);
    let id = session["id"].as_str().unwrap();
    shop.announce(STRIPE, &shop.stripe_event("checkout.session.completed", session.clone()));
    assert_held(&shop, id, "subscription_unjoined", "no PaymentIntent");

    shop.cli(&format!("payments accept {id}")).ok();
    shop.assert_delivered_once(id);
}

#[test]
fn a_database_that_is_gone_is_not_replaced_by_an_empty_one_unasked() {
    let mut shop = Shop::started();
    shop.buy(STRIPE, "O42");
    shop.cli("backup copy.db").ok();
    shop.kill();
    let remove = |name| std::fs::remove_file(shop.path(name)).unwrap();

    remove("paidonce.db");
    assert_has(shop.cli("status").failed(), "it is gone");
    assert!(!shop.path("paidonce.db").exists());
    shop.cli("restore copy.db").ok();
    assert_eq!(shop.cli("orders show O42 --json").json()["state"], "paid");

    ["paidonce.db", "paidonce.db.marker"].into_iter().for_each(remove);
    assert_eq!(shop.cli("orders list --json").json()["items"], json!([]));
}

#[test]
fn accepting_an_order_whose_product_has_gone_leaves_a_notice() {
    let mut shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    rename(&mut shop, "products", "app", "app2");
    shop.tell(BTCPAY, &invoice, Step::Late);
    assert_held(&shop, &invoice, "paid_late", "has left the configuration");

    shop.cli(&format!("payments accept {invoice}")).ok();
    assert_has(shop.cli("status").ok(), "got no key or file");
}

#[test]
fn a_dismissed_event_is_forgotten_with_its_order() {
    let shop = Shop::started();
    let invoice = shop.buy(BTCPAY, "O42");
    shop.btcpay.trouble().outage = Some(502);
    shop.tell(BTCPAY, &invoice, Step::Echo);
    assert_has(shop.cli("orders forget O42").failed(), "settle event 2");

    ["events dismiss 2", "orders forget O42"].iter().for_each(|command| _ = shop.cli(command).ok());
    assert_has(shop.cli("events show 2 --body").failed(), "no longer kept");
}

#[test]
fn an_event_dismissed_during_a_lookup_that_then_fails_raises_no_notice() {
    let shop = Shop::new();
    let (answers, script) = crossbeam_channel::unbounded();
    let (asked, lookups) = crossbeam_channel::unbounded();
    let api = paidonce::sandbox::wire::Server::http(0, move |_| {
        let _ = asked.send(());
        script.recv().unwrap_or_else(|_| Response::cut())
    })
    .unwrap();
    let shop = shop.with(&format!("sources.btcpay.url = '{}'", api.url())).start();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.send(BTCPAY, &shop.btcpay.step(&invoice, Step::Settle));
    until("the lookup has begun", || lookups.len() == 1);
    shop.cli("events dismiss 1").ok();
    answers.send(Response::status(502)).unwrap();

    // Lookups of one invoice never overlap, so the next begins only once that failure is recorded.
    shop.send(BTCPAY, &shop.btcpay.step(&invoice, Step::Echo));
    until("the next has begun", || lookups.len() == 2);
    assert_eq!(shop.stats()["notices"], 0);
}
