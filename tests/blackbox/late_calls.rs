//! A call that goes out late must not undo a newer one, and an effect that misses a change is reported.

use crate::{
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
};

fn subscribed(config: &str) -> (Shop, String) {
    let shop = Shop::new().with(PLANS).with(config).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    (shop, id)
}

fn last_order_sent(shop: &Shop) -> Value {
    shop.receiver.calls().pop().unwrap().json()["data"]["order"].clone()
}

#[test]
fn an_effect_that_heard_of_an_end_and_not_of_the_return_is_reported() {
    // The receipt listens for `order.restored`, but an email undoes nothing.
    let (shop, id) = subscribed(
        "effects.ship.on = ['order.paid', 'order.ended']\neffects.receipt.on = ['order.restored']",
    );
    cycle(&shop, STRIPE, &id, Cycle::Pause);
    assert_has(shop.cli("status").out, "Nothing needs you");
    cycle(&shop, STRIPE, &id, Cycle::Resume);
    assert_has(
        shop.cli("status").out,
        "call \"ship\" was told that it was gone",
    );

    cycle(&shop, STRIPE, &id, Cycle::Cancel);
    assert_has(shop.cli("status").out, "Nothing needs you");
}

#[test]
fn an_effect_that_only_grants_undoes_what_another_took_away() {
    let (mut shop, id) = subscribed("effects.ship.on = ['order.paid', 'order.restored']");
    let url = shop.alerts.url();
    shop.set(&format!(
        "effects.remove = {{ on = 'order.ended', type = 'http', url = '{url}' }}"
    ));
    shop.restart();
    cycle(&shop, STRIPE, &id, Cycle::Pause);
    cycle(&shop, STRIPE, &id, Cycle::Resume);
    assert_eq!(shop.alerted(), ["order.ended"]);
    assert_has(shop.cli("status").out, "Nothing needs you");
}

#[test]
fn a_renewal_that_is_refunded_before_it_gets_through_waits_for_its_money_to_come_back() {
    let (shop, id) = subscribed("effects.ship.retry = ['1h']");
    shop.receiver.answer_with([Response::status(503)]);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    let refunded = shop
        .stripe
        .step(&shop.stripe.payments_of(&id)[1], refund("50.00"));
    shop.announce(STRIPE, &refunded);
    let renewal = shop.intent(&id, "ship");
    assert_eq!(renewal["category"], "payment_taken_back");
    assert_eq!(shop.act_on(&renewal, "retry").status, 409);

    let failed = with(&refunded["data"]["object"], json!({ "status": "failed" }));
    shop.announce(STRIPE, &shop.stripe_event("refund.failed", failed));
    assert_eq!(shop.intent(&id, "ship")["state"], "done");
    assert_eq!(heard(&shop), "paid renewed renewed");
}

#[test]
fn a_failed_call_that_is_retried_after_newer_ones_tells_how_the_order_stands_now() {
    let steps = [
        (Cycle::Change("team", 1), Cycle::Change("team", 3), "items"),
        (Cycle::Renew, Cycle::Renew, "valid_until"),
    ];
    for (first, second, field) in steps {
        let (shop, id) = subscribed("");
        shop.receiver.answer_with([Response::status(400)]);
        cycle(&shop, STRIPE, &id, first);
        let (failed, stale) = (shop.intent(&id, "ship"), last_order_sent(&shop));
        cycle(&shop, STRIPE, &id, second);
        assert_ne!(stale[field], shop.order(&id)[field]);

        shop.act_on(&failed, "retry");
        shop.settle();
        assert_eq!(shop.receiver.count(), 4);
        assert_eq!(last_order_sent(&shop)[field], shop.order(&id)[field]);
    }
}
