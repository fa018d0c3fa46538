//! What is done for speed must not change an outcome.

use crate::{harness::*, signatures::sign};

#[test]
fn an_intent_that_was_claimed_ahead_does_not_go_out_long_after_a_refund() {
    let shop = Shop::new().with("effects.receipt = '-'\neffects.ship = { idempotent = true, concurrency = 1 }").start();
    // Calls that succeed teach the lane to claim ahead.
    (0..5).for_each(|number| _ = shop.buy(STRIPE, &number.to_string()));
    let (slow, refunded) = (shop.checkout(STRIPE, "slow"), shop.checkout(STRIPE, "refunded"));
    let held = shop.receiver.hold();
    shop.send(STRIPE, &shop.stripe.step(&slow, Step::Settle));
    until("the lane's one call is open", || shop.receiver.count() == 6);
    shop.send(STRIPE, &shop.stripe.step(&refunded, Step::Settle));
    shop.send(STRIPE, &shop.stripe.step(&refunded, refund("25")));

    until("the waiting intent is given up", || shop.intent("refunded", "ship")["state"] == "cancelled");
    drop(held);
    shop.settle();
    assert_eq!((shop.receiver.count(), &shop.intent("refunded", "ship")["attempts"]), (6, &json!(0)));
}

#[test]
fn a_body_longer_than_the_clients_buffer_reaches_a_named_host_whole_on_a_kept_connection() {
    let shop = Shop::new();
    let (url, filler) = (shop.receiver.url().replace("127.0.0.1", "localhost"), "0123456789".repeat(5000));
    let body = format!(r#"{{"filler": "{filler}", "id": "{{{{ order.id }}}}"}}"#);
    let shop = shop.with(&format!("effects.ship = {{ idempotent = true, url = '{url}', body = '{body}' }}")).start();
    ["first", "second"].iter().for_each(|order| _ = shop.buy(STRIPE, order));

    let bodies: Vec<Value> = shop.receiver.calls().iter().map(|call| call.json()).collect();
    assert!(bodies == ["first", "second"].map(|id| json!({ "filler": filler, "id": id })));
}

#[test]
fn the_write_ahead_log_starts_over_under_steady_writing_and_a_kill_then_loses_nothing() {
    const EVENTS: usize = 120;
    const PADDING: usize = 1_000_000;
    let mut shop = Shop::new().with("effects.receipt = '-'").start();
    for number in 0..EVENTS {
        let event = shop.stripe.step(&shop.checkout(STRIPE, &number.to_string()), Step::Settle);
        let body = event.to_string() + &" ".repeat(PADDING);
        assert_eq!(shop.deliver(STRIPE, &sign(STRIPE, &body)).unwrap().status, 200);
    }
    shop.settle();
    assert!((shop.path("paidonce.db-wal").metadata().unwrap().len() as usize) < EVENTS * PADDING);

    shop.restart();
    assert_eq!((&shop.stats()["orders"]["paid"], shop.receiver.count()), (&json!(EVENTS), EVENTS));
    assert_has(shop.cli("doctor").ok(), "every invariant holds");
}
