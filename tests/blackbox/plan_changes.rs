//! Subscriptions whose lines change, or are paid for with something else.

use crate::{
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
};

fn change_last_invoice(shop: &Shop, change: impl FnOnce(&mut Value)) {
    change(&mut shop.stripe.records().invoices.last_mut().unwrap()["lines"]["data"]);
}

#[test]
fn an_effect_that_gains_an_order_unawares_is_reported() {
    let shop = Shop::new()
        .with(PLANS)
        .with("effects.ship.on = ['order.paid']\neffects.ship.products = ['team']")
        .start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    assert_lacks(shop.cli("status").out, "order.changed");
    cycle(&shop, STRIPE, &id, Cycle::Change("team", 1));
    assert_has(shop.cli("status").out, "does not listen for order.changed");
}

#[test]
fn a_seat_whose_key_would_be_that_of_a_former_plan_gets_another() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Change("team", 1));
    let mut subscription = shop.stripe.records().subscriptions[&id].object.clone();
    subscription["items"] =
        json!({ "data": [{ "price": { "id": "team" } }, { "price": { "id": "pro" } }] });
    let path = format!("/v1/subscriptions/{id}");
    shop.stripe.api().intercept(move |request, usual| {
        if request.path == path {
            paidonce::sandbox::wire::Response::json(200, &subscription)
        } else {
            usual()
        }
    });
    cycle(&shop, STRIPE, &id, Cycle::Resume);
    let keys = shop.order(&id)["keys"].clone();
    assert_eq!([&keys[0]["product"], &keys[1]["product"]], ["pro", "team"]);
    assert_ne!(keys[0]["key"], keys[1]["key"]);
}

#[test]
fn a_one_off_product_in_a_subscriptions_checkout_is_put_before_the_owner() {
    let shop = Shop::new()
        .with(PLANS)
        .with("products.app.stripe_price = 'app'")
        .start();
    let (_, events) = shop.stripe.subscribe(&plan("pro"), false);
    change_last_invoice(&shop, |lines| {
        let line = json!({ "parent": { "type": "invoice_item_details" }, "pricing": { "price_details": { "price": "app" } } });
        lines.as_array_mut().unwrap().push(line);
    });
    shop.announce_all(STRIPE, &events);
    assert_has(shop.cli("status").out, "paid together with The app");
}

#[test]
fn a_refunded_upgrade_is_put_before_the_owner() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let events = shop.stripe.cycle(&id, Cycle::Renew);
    change_last_invoice(&shop, |lines| {
        lines[0]["parent"]["subscription_item_details"]["proration"] = json!(true)
    });
    shop.announce_all(STRIPE, &events);
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[1], refund("50.00"));
    assert_has(shop.cli("status").out, "bought no period");
}

#[test]
fn a_change_to_an_unknown_plan_applies_once_its_product_is_added() {
    let mut shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Change("max", 1));
    assert_has(shop.cli("status").out, "until a product has that price");

    shop.set("products.max = { name = 'Max', stripe_price = 'max', keys = 'generate' }");
    for _ in 0..2 {
        shop.restart();
        shop.settle();
    }
    assert_eq!(shop.order(&id)["items"][0]["product"], "max");
    assert_eq!(heard(&shop), "paid changed");
    assert_has(shop.cli("status").out, "Nothing needs you");
}

#[test]
fn each_correction_of_a_prices_product_is_told() {
    let mut shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Change("max", 1));
    for prices in [
        "products.team.stripe_price = 'max'",
        "products.team.stripe_price = 'team'\nproducts.app.stripe_price = 'max'",
    ] {
        shop.set(prices);
        shop.restart();
        shop.settle();
    }
    assert_eq!(heard(&shop), "paid changed changed");
}

#[test]
fn seats_that_are_billed_at_once_come_only_with_their_money() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let bill = |status: &str| {
        let mut records = shop.stripe.records();
        records.invoices.truncate(1);
        let changes = json!({
            "id": format!("in_{status}"), "status": status, "billing_reason": "subscription_update",
            "amount_paid": 0, "lines": { "data": [] }, "payments": { "data": [] },
        });
        let invoice = with(&records.invoices[0], changes);
        records.invoices.push(invoice);
        drop(records);
        cycle(&shop, STRIPE, &id, Cycle::Change("pro", 10));
        let seats = shop.order(&id)["keys"].as_array().unwrap().len();
        let notice = format!("invoice in_{status} for that was not paid");
        (seats, shop.cli("status").out.contains(&notice))
    };
    assert_eq!(
        ["open", "void", "uncollectible", "paid"].map(bill),
        [(1, false), (1, true), (1, true), (10, false)]
    );
    assert_eq!(heard(&shop), "paid changed");
}
