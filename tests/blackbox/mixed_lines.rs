//! Subscriptions whose invoices bill for periods of different lengths, or for something bought outright.

use crate::{
    harness::*,
    subscriptions::{PLANS, cycle, plan},
};

/// Subscribes, with a further line on the first invoice. `changes` makes that from the usual one.
fn subscribe_with_line(shop: &Shop, sale: &Sale, changes: impl FnOnce(&Value) -> Value) -> String {
    let (id, events) = shop.stripe.subscribe(sale, false);
    let mut records = shop.stripe.records();
    let lines = records.invoices[0]["lines"]["data"].as_array_mut().unwrap();
    lines.push(with(&lines[0], changes(&lines[0])));
    drop(records);
    shop.announce_all(STRIPE, &events);
    id
}

/// One of its lines is paid for three periods at once.
fn subscribe_for_one_and_three(shop: &Shop) -> String {
    subscribe_with_line(shop, &plan("pro"), |line| {
        let [start, end] = ["start", "end"].map(|edge| line["period"][edge].as_i64().unwrap());
        json!({ "period": { "start": start, "end": start + 3 * (end - start) } })
    })
}

#[test]
fn the_period_that_ends_with_the_longer_one_is_a_renewal_too() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe_for_one_and_three(&shop);
    (0..2).for_each(|_| cycle(&shop, STRIPE, &id, Cycle::Renew));
    assert_eq!(heard(&shop), "paid renewed renewed");
    assert_has(shop.cli("status").ok(), "Nothing needs you");

    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_has(shop.cli("status").out, "is no longer paid for");
}

#[test]
fn a_refund_of_the_longer_period_is_reported_while_a_shorter_one_keeps_it_open() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe_for_one_and_three(&shop);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50.00"));
    assert_has(shop.cli("status").out, "is no longer paid for");
}

#[test]
fn a_links_product_that_is_bought_outright_beside_a_subscription_is_reported() {
    let shop = Shop::new()
        .with(PLANS)
        .with("products.atlas = { name = 'Atlas', price = '49.00 USD', stripe_link = 'plink_1' }")
        .start();
    let sale = Sale {
        link: Some("plink_1".to_owned()),
        ..plan("pro")
    };
    subscribe_with_line(
        &shop,
        &sale,
        |_| json!({ "parent": { "type": "invoice_item_details" }, "pricing": { "price_details": { "price": "price_once" } } }),
    );
    assert_has(shop.cli("status").out, "paid together with Atlas");
}
