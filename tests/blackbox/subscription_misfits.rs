//! Orders and checkouts that do not fit the subscription that they are for.

use crate::{
    buy_links::try_to_buy,
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
};

fn selling(config: &str) -> Shop {
    let shop = Shop::new().with(PLANS).with(config).start();
    let config = paidonce::config::Config::load(&shop.path("paidonce.toml")).unwrap();
    for kind in [BTCPAY, STRIPE] {
        let product = &config.catalogue.for_sale["pro"];
        shop.provider(kind).put_on_sale(product);
    }
    shop
}

fn register(shop: &Shop, id: &str, quantity: i64) {
    let items = json!([{ "product": "pro", "quantity": quantity }]);
    let order = json!({ "amount": (50 * quantity).to_string(), "currency": "USD", "items": items, "email": "zoe@example.com" });
    shop.call("PUT", &format!("/api/orders/{id}"), order);
}

fn ask_for_checkout(shop: &Shop, order: &str, source: &str) -> Answer {
    let path = format!("/api/orders/{order}/checkout");
    shop.call("POST", &path, json!({ "source": source }))
}

#[test]
fn our_own_checkout_sells_no_subscription_for_good_at_the_price_of_a_period() {
    for (config, source, status) in [
        ("products.pro.btcpay_plan = '-'", BTCPAY, 409),
        ("products.pro.stripe_price = '-'", STRIPE, 409),
        (
            "products.pro = { btcpay_plan = '-', term = '30d' }",
            BTCPAY,
            200,
        ),
    ] {
        let shop = selling(config);
        register(&shop, "O42", 1);
        assert_eq!(
            ask_for_checkout(&shop, "O42", source).status,
            status,
            "{config}"
        );
    }
    for (price, is_sold) in [("50.00 USD", false), ("900.00 USD", true)] {
        let shop = selling(&format!(
            "products.pro = {{ stripe_price = '-', price = '{price}', buy = ['btcpay', 'stripe'] }}"
        ));
        try_to_buy(&shop, "pro", 0, &[("source", STRIPE)]);
        assert_eq!(shop.stripe.created().len(), usize::from(is_sold), "{price}");
    }
}

#[test]
fn a_plan_has_no_seats_and_a_subscriber_who_names_an_order_for_several_is_reported() {
    let shop = selling("");
    register(&shop, "O42", 2);
    assert_has(ask_for_checkout(&shop, "O42", BTCPAY).text, "has no seats");
    subscribe(&shop, BTCPAY, &plan("pro").for_order("O42"), false);
    assert_has(shop.cli("status").out, "that one stays unpaid");
}

#[test]
fn a_subscriber_whose_order_was_paid_already_waits_for_the_owner() {
    let shop = selling("");
    register(&shop, "O42", 1);
    shop.cli("orders mark-paid O42").ok();
    let id = subscribe(&shop, BTCPAY, &plan("pro").for_order("O42"), false);
    assert_has(shop.cli("status").out, "was paid already");
    assert_eq!(heard(&shop), "paid");

    let payment = shop.btcpay.payments_of(&id).remove(0);
    shop.cli(&format!("payments accept {payment}")).ok();
    shop.settle();
    assert_eq!(heard(&shop), "paid paid");
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}

#[test]
fn a_subscription_that_moves_to_a_product_of_ours_is_reported_and_can_be_delivered() {
    let shop = selling("");
    let id = subscribe(&shop, STRIPE, &plan("zzz"), false);
    let payment = shop.stripe.payments_of(&id).remove(0);
    shop.cli(&format!("payments dismiss {payment}")).ok();
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 1));
    assert_has(shop.cli("status").out, "has moved to a product of yours");

    shop.cli(&format!("payments accept {payment} --product pro"))
        .ok();
    shop.settle();
    assert!(is_key_valid(&shop, &id));
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}

#[test]
fn an_invoice_that_buys_for_good_at_the_price_of_a_period_is_held() {
    for (price, review) in [
        ("50.00 USD", json!("claim_conflict")),
        ("900.00 USD", Value::Null),
    ] {
        let shop = selling(&format!(
            "products.pro = {{ btcpay_plan = '-', price = '{price}' }}"
        ));
        subscribe(&shop, STRIPE, &plan("pro"), false);
        let invoice = shop.pay(BTCPAY, &sale(price).with_item("pro", 1));
        assert_eq!(shop.payment(&invoice)["review"], review);
    }
}

#[test]
fn a_buy_link_sells_nothing_for_good_at_what_subscribers_pay_for_a_period() {
    let shop =
        selling("products.pro = { btcpay_plan = '-', price = '50.00 USD', buy = ['btcpay'] }");
    subscribe(&shop, STRIPE, &plan("pro"), false);
    try_to_buy(&shop, "pro", 0, &[("source", BTCPAY)]);
    assert_eq!(shop.btcpay.created().len(), 0);
    assert_has(shop.cli("status").out, "has been sold by subscription");
}

#[test]
fn the_price_of_a_period_is_known_before_anyone_subscribes() {
    let shop = Shop::new()
        .with(PLANS)
        .with("products.pro = { btcpay_plan = '-', price = '50.00 USD' }");
    for (id, interval) in [("pro", "month"), ("pro_yearly", "year")] {
        let price = json!({ "id": id, "currency": "usd", "unit_amount": 5000, "recurring": { "interval": interval } });
        shop.stripe.records().prices.insert(id.to_owned(), price);
    }
    let shop = shop.start();
    until("it has asked Stripe", || {
        let sql = "SELECT EXISTS (SELECT 1 FROM period_prices)";
        shop.database()
            .query_row(sql, [], |row| row.get(0))
            .unwrap()
    });
    let invoice = shop.pay(BTCPAY, &sale("50.00 USD").with_item("pro", 1));
    assert_held(&shop, &invoice, "claim_conflict", "access never ends");
}
