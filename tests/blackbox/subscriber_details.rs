//! Subscribers move house, change their email and change their plan, while parcels are still to be packed.

use crate::{
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
};

fn packing_shop() -> (Shop, String) {
    let shop = Shop::new()
        .with(PLANS)
        .with("effects.pack = { on = 'order.renewed', type = 'manual' }")
        .start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    (shop, id)
}

fn renew_with(shop: &Shop, id: &str, field: &str, value: Value) {
    let events = shop.stripe.cycle(id, Cycle::Renew);
    shop.stripe.records().invoices.last_mut().unwrap()[field] = value;
    shop.announce_all(STRIPE, &events);
}

fn to_dos(shop: &Shop) -> Vec<Value> {
    shop.list("tasks")
}

#[test]
fn a_parcel_goes_to_the_latest_shipping_address_and_never_to_a_billing_address() {
    let (shop, id) = packing_shop();
    let address = || to_dos(&shop).pop().unwrap()["order"]["buyer"]["address"]["line1"].clone();
    let shipping = json!({ "name": "Zoe", "address": { "line1": "2 New Road" } });
    renew_with(&shop, &id, "customer_shipping", shipping);
    assert_eq!(address(), "2 New Road");
    renew_with(
        &shop,
        &id,
        "customer_address",
        json!({ "line1": "3 Bank Street" }),
    );
    assert_eq!(address(), "2 New Road");
    assert_has(shop.cli("orders export").ok(), "2 New Road");

    for to_do in to_dos(&shop) {
        shop.cli(&format!("intents done {}", to_do["id"].as_str().unwrap()))
            .ok();
    }
    shop.cli(&format!("orders forget {id}")).ok();
    assert_lacks(shop.cli("orders export").ok(), "2 New Road");
}

#[test]
fn emails_follow_a_subscriber_to_their_new_address() {
    let (shop, id) = packing_shop();
    renew_with(&shop, &id, "customer_email", json!("zoe@new.example"));
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 3));
    let mail = shop.smtp.mailbox().mail.clone();
    let recipients: Vec<&str> = mail[1..].iter().map(|mail| mail.to[0].as_str()).collect();
    assert_eq!(recipients, ["zoe@new.example"; 2]);
    assert_eq!(shop.order(&id)["email"], "zoe@new.example");
}

#[test]
fn a_to_do_is_for_what_its_period_was_billed_for() {
    for is_heard_late in [false, true] {
        let (shop, id) = packing_shop();
        let events = shop.stripe.cycle(&id, Cycle::Renew);
        if !is_heard_late {
            shop.announce_all(STRIPE, &events);
        }
        cycle(&shop, STRIPE, &id, Cycle::Change("pro", 3));
        assert_eq!(shop.order(&id)["items"][0]["quantity"], 3);
        assert_eq!(to_dos(&shop)[0]["items"], "1 × Pro");
        let calls = shop.receiver.calls();
        let mut bodies = calls.iter().map(|call| call.json());
        let renewal = bodies.find(|body| body["type"] == "order.renewed").unwrap();
        assert_eq!(renewal["data"]["renewed_items"][0]["quantity"], 1);
    }
}

#[test]
fn a_first_to_do_that_stands_in_for_a_renewal_is_for_the_renewals_items() {
    let shop = Shop::new()
        .with(PLANS)
        .with("effects.pack = { on = ['order.paid', 'order.renewed'], type = 'manual' }")
        .start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let first = shop.stripe.payments_of(&id).remove(0);
    shop.announce_all(STRIPE, &[shop.stripe.step(&first, refund("50.00"))]);
    cycle(&shop, STRIPE, &id, Cycle::Change("team", 1));
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    let items = to_dos(&shop)
        .into_iter()
        .map(|to_do| to_do["items"].clone());
    assert_eq!(Vec::from_iter(items), ["1 × Team"]);
}

#[test]
fn a_members_second_order_is_found_by_either_of_their_addresses() {
    for address in ["zoe@new.example", "buyer@example.com"] {
        let (shop, id) = packing_shop();
        renew_with(&shop, &id, "customer_email", json!("zoe@new.example"));
        shop.cli(&format!("orders give pro --email {address} --id gift"))
            .ok();
        cycle(&shop, STRIPE, &id, Cycle::Cancel);
        assert_has(
            shop.get("/api/attention"),
            "the same buyer still has order \\\"gift",
        );
    }
}

#[test]
fn a_parcel_that_only_a_receipt_follows_is_reported() {
    for (on, reports) in [
        ("['order.paid', 'order.renewed']", 0),
        ("'order.paid'", 1),
        ("'order.ended'", 2),
    ] {
        let shop = Shop::new()
            .with(PLANS)
            .with("effects.ship = '-'\nproducts.pro.ship_to = 'DE'")
            .with(&format!("effects.pack = {{ on = {on}, type = 'manual' }}"))
            .start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        cycle(&shop, STRIPE, &id, Cycle::Renew);
        let status = shop.cli("status").out;
        assert_eq!(
            status.matches("must be shipped").count(),
            reports,
            "{status}"
        );
    }
}

#[test]
fn a_renewal_takes_stock_only_for_a_parcel() {
    for (ship_to, left) in [("DE", 3), ("-", 4)] {
        let shop = Shop::new()
            .with(PLANS)
            .with(&format!(
                "products.pro = {{ track_stock = true, ship_to = '{ship_to}' }}"
            ))
            .start();
        shop.cli("stock set pro 5").ok();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        cycle(&shop, STRIPE, &id, Cycle::Renew);
        let products = shop.list("products");
        let pro = products.iter().find(|product| product["id"] == "pro");
        assert_eq!(pro.unwrap()["stock"], left);
    }
}
