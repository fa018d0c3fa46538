//! Subscriptions with several lines: add-ons, periods of different lengths, or something bought outright.

use crate::{
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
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

fn set_prices(shop: &Shop, id: &str, prices: &[&str]) {
    let subscription = &mut shop.stripe.records().subscriptions[id];
    let item = |price| json!({ "price": { "id": price }, "quantity": 1, "current_period_end": subscription.paid_until });
    let items = Vec::from_iter(prices.iter().map(item));
    subscription.object["items"] = json!({ "data": items, "has_more": false });
}

#[test]
fn a_product_that_is_left_out_of_an_accepted_subscription_is_reported_until_it_is_delivered() {
    let mut shop = Shop::new().with(PLANS).start();
    let (id, events) = shop.stripe.subscribe(&plan("support"), false);
    set_prices(&shop, &id, &["pro", "team", "support"]);
    shop.announce_all(STRIPE, &events);
    let payment = shop.stripe.payments_of(&id).remove(0);
    shop.cli(&format!("payments accept {payment} --product pro"))
        .ok();
    assert_has(shop.cli("status").out, "also subscribes to Team");

    shop.set("products.support = { name = 'Support', stripe_price = 'support' }");
    shop.restart();
    shop.settle();
    assert_eq!(shop.order(&id)["keys"].as_array().unwrap().len(), 2);
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}

#[test]
fn a_new_add_on_does_not_get_the_key_of_one_that_was_given_up() {
    let shop = Shop::new()
        .with(PLANS)
        .with("products.extra = { name = 'Extra', stripe_price = 'extra', keys = 'generate' }")
        .start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let add_on_key_with = |prices: &[&str]| {
        set_prices(&shop, &id, prices);
        cycle(&shop, STRIPE, &id, Cycle::Change("pro", 1));
        let keys = shop.order(&id)["keys"].as_array().unwrap().clone();
        let add_on = keys.iter().find(|key| key["product"] != "pro");
        add_on.map(|key| key["key"].clone())
    };
    let given_up = add_on_key_with(&["pro", "team"]).unwrap();
    assert_eq!(add_on_key_with(&["pro"]), None);
    assert_ne!(add_on_key_with(&["pro", "extra"]).unwrap(), given_up);
}

#[test]
fn an_email_that_only_the_new_plan_has_is_reported_as_not_sent() {
    let shop = Shop::new()
        .with(PLANS)
        .with("effects.welcome = { on = 'order.paid', type = 'email', products = ['team'] }")
        .start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Change("team", 1));
    assert_has(shop.cli("status").out, "does not listen for order.changed");
}

#[test]
fn a_key_moves_to_the_product_with_keys_and_a_choice_between_several_is_reported() {
    let config = "products.backup = { name = 'Backup', stripe_price = 'backup' }
        products.support = { name = 'Support', stripe_price = 'support' }
        products.vault = { name = 'Vault', stripe_price = 'vault', keys = 'generate' }";
    for (before, after, is_unclear) in [
        (&["pro", "support"][..], &["team"][..], false),
        (&["pro"], &["backup", "team"], false),
        (&["pro"], &["team", "vault"], true),
    ] {
        let shop = Shop::new().with(PLANS).with(config).start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        let key = shop.order(&id)["keys"][0]["key"].clone();
        for prices in [before, after] {
            set_prices(&shop, &id, prices);
            cycle(&shop, STRIPE, &id, Cycle::Change("pro", 1));
        }
        let moved = shop.order(&id)["keys"][0].clone();
        assert_eq!([&moved["product"], &moved["key"]], [&json!("team"), &key]);
        assert_eq!(
            shop.cli("status").out.contains("several products"),
            is_unclear
        );
    }
}
