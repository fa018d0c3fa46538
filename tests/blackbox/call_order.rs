//! The order in which an effect hears of things, and what waits for what.

use crate::harness::*;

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
fn a_stalled_effect_delays_no_other_and_keeps_to_its_concurrency() {
    let shop = Shop::new().with("effects.ship.concurrency = 2").start();
    let held = shop.receiver.hold();
    for number in 0..5 {
        shop.send(STRIPE, &shop.stripe.step(&shop.checkout(STRIPE, &number.to_string()), Step::Settle));
    }
    until("the receipts have gone and two calls are open", || {
        shop.smtp.mailbox().mail.len() == 5 && shop.receiver.count() >= 2
    });
    assert_eq!(shop.receiver.count(), 2);
    drop(held);
    shop.settle();
    assert_eq!(shop.receiver.count(), 5);
}
