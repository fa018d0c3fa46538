//! The order in which an effect hears of things, and what waits for what.

use crate::harness::*;

#[test]
fn an_intent_that_was_claimed_ahead_does_not_go_out_long_after_a_refund() {
    let shop = Shop::new()
        .with("effects.receipt = '-'\neffects.ship = { idempotent = true, concurrency = 1 }")
        .start();
    // Calls that succeed teach the lane to claim ahead.
    (0..5).for_each(|number| _ = shop.buy(STRIPE, &number.to_string()));
    let (slow, refunded) = (
        shop.checkout(STRIPE, "slow"),
        shop.checkout(STRIPE, "refunded"),
    );
    let held = shop.receiver.hold();
    shop.send(STRIPE, &shop.stripe.step(&slow, Step::Settle));
    until("the lane's one call is open", || shop.receiver.count() == 6);
    shop.send(STRIPE, &shop.stripe.step(&refunded, Step::Settle));
    shop.send(STRIPE, &shop.stripe.step(&refunded, refund("25")));

    until("the waiting intent is given up", || {
        shop.intent("refunded", "ship")["state"] == "cancelled"
    });
    drop(held);
    shop.settle();
    assert_eq!(
        (
            shop.receiver.count(),
            &shop.intent("refunded", "ship")["attempts"]
        ),
        (6, &json!(0))
    );
}

#[test]
fn a_stalled_effect_delays_no_other_and_keeps_to_its_concurrency() {
    let shop = Shop::new().with("effects.ship.concurrency = 2").start();
    let held = shop.receiver.hold();
    for number in 0..5 {
        shop.send(
            STRIPE,
            &shop
                .stripe
                .step(&shop.checkout(STRIPE, &number.to_string()), Step::Settle),
        );
    }
    until("the receipts have gone and two calls are open", || {
        shop.smtp.mailbox().mail.len() == 5 && shop.receiver.count() >= 2
    });
    assert_eq!(shop.receiver.count(), 2);
    drop(held);
    shop.settle();
    assert_eq!(shop.receiver.count(), 5);
}

/// One effect hears of every change of access.
fn following_access() -> Shop {
    Shop::new().with("effects.receipt = '-'\neffects.ship.on = ['order.paid', 'order.revoked']")
}

#[test]
fn a_revocation_waits_for_the_slow_call_that_gave_access() {
    for is_idempotent in [false, true] {
        let shop = following_access()
            .with(&format!("effects.ship.idempotent = {is_idempotent}"))
            .start();
        let payment = shop.checkout(STRIPE, "O42");
        let held = shop.receiver.hold();
        shop.send(STRIPE, &shop.stripe.step(&payment, Step::Settle));
        until("the first call is open", || shop.receiver.count() == 1);
        shop.send(STRIPE, &shop.stripe.step(&payment, refund("25")));
        until("the second has had its turn", || {
            shop.receiver.count() > 1
                || shop.intent("O42", "ship")["category"] == "waiting_for_earlier"
        });
        assert_eq!(heard(&shop), "paid");

        drop(held);
        shop.settle();
        assert_eq!(heard(&shop), "paid revoked");
    }
}

#[test]
fn a_later_call_waits_behind_a_doubtful_one_and_says_why_while_other_orders_go_on() {
    let mut shop = following_access().start();
    shop.receiver.answer_with([Response::cut()]);
    let payment = shop.buy(STRIPE, "O42");
    let doubtful = shop.intent("O42", "ship");
    shop.tell(STRIPE, &payment, refund("25"));
    shop.restart();
    shop.buy(STRIPE, "other");
    assert_eq!(heard(&shop), "paid paid");
    assert_has(
        &shop.intent("O42", "ship")["error"],
        &format!("(number {})", doubtful["id"].as_str().unwrap()),
    );

    shop.act_on(&doubtful, "done");
    shop.settle();
    assert_eq!(heard(&shop), "paid paid revoked");
}

/// Refunds the payment in full, and then has that refund fail.
fn refund_and_fail(shop: &Shop, payment: &str) {
    let refunded = shop.stripe.step(payment, refund("25"));
    shop.announce(STRIPE, &refunded);
    let failed = with(&refunded["data"]["object"], json!({ "status": "failed" }));
    shop.announce(STRIPE, &shop.stripe_event("refund.failed", failed));
}

#[test]
fn the_backend_hears_each_time_that_access_is_back() {
    let shop = following_access()
        .with("effects.ship.on = ['order.paid', 'order.revoked', 'order.restored']")
        .start();
    let payment = shop.buy(STRIPE, "O42");
    refund_and_fail(&shop, &payment);
    assert_eq!(heard(&shop), "paid revoked restored");

    shop.tell(STRIPE, &payment, refund("25"));
    let again = shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
    shop.cli(&format!("payments accept {again}")).ok();
    shop.settle();
    assert_eq!(heard(&shop), "paid revoked restored revoked restored");
    assert_eq!(
        shop.receiver.calls()[4].json()["data"]["order"]["keys"][0]["revoked"],
        false
    );
    assert_lacks(shop.get("/api/attention"), "reinstated");
}

#[test]
fn a_revocation_that_was_never_sent_is_cancelled_when_access_comes_back() {
    let shop = following_access().start();
    let payment = shop.buy(STRIPE, "O42");
    shop.cli("pause").ok();
    refund_and_fail(&shop, &payment);
    shop.cli("resume").ok();
    shop.settle();

    assert_eq!(heard(&shop), "paid");
    assert_eq!(shop.intent("O42", "ship")["state"], "cancelled");
    assert_lacks(shop.get("/api/attention"), "reinstated");
}

#[test]
fn a_doubtful_delivery_that_did_not_happen_goes_out_when_its_revoked_order_is_paid_again() {
    let shop = Shop::started();
    shop.receiver.answer_with([Response::status(500)]);
    shop.tell(STRIPE, &shop.buy(STRIPE, "O42"), refund("25"));
    assert_eq!(
        shop.act_on(&shop.intent("O42", "ship"), "retry").json()["state"],
        "cancelled"
    );

    shop.cli(&format!(
        "payments accept {}",
        shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"))
    ))
    .ok();
    assert_same_call_repeated(&shop, 2);
}
