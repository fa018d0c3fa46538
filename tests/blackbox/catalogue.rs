//! Selling with no backend: the payment itself makes the order, at our prices.

use crate::harness::*;

for_both_providers!(
    two_purchases_by_one_buyer_are_two_orders_with_two_keys,
    refunding_a_sale_from_before_the_start_delivers_nothing
);

fn pay_with_metadata(shop: &Shop, price: &str, metadata: Value) -> String {
    let invoice = shop.btcpay.open(&sale(price));
    shop.btcpay.records().invoices[&invoice]["metadata"] = metadata;
    shop.tell(BTCPAY, &invoice, Step::Settle);
    invoice
}

#[test]
fn a_free_point_of_sale_invoice_pays_nothing_and_a_count_of_three_gives_three_keys() {
    let shop = Shop::started();
    let free = shop.payment(&shop.pay(BTCPAY, &app("0 USD", 1)));
    assert_eq!(
        [&free["review"], &free["ignored"]],
        [&Value::Null, &json!(true)]
    );
    assert_has(&free["note"], "Expected 25.00 USD, received 0.00 USD");
    shop.assert_nothing_delivered();
    assert_held(
        &shop,
        &shop.pay(BTCPAY, &app("25.00 USD", 3)),
        "amount_short",
        "Expected 75.00 USD",
    );
    shop.assert_nothing_delivered();

    let order = shop.order(&shop.pay(BTCPAY, &app("75.00 USD", 3)));
    assert_eq!(order["items"], json!([{ "product": "app", "quantity": 3 }]));
    let keys: Vec<&str> = order["keys"]
        .as_array()
        .unwrap()
        .iter()
        .map(|key| key["key"].as_str().unwrap())
        .collect();
    assert_eq!(
        keys.iter().collect::<std::collections::HashSet<_>>().len(),
        3
    );
    keys.iter()
        .for_each(|key| assert_has(&shop.smtp.mailbox().mail[0].message, key));
    assert_eq!(shop.list("products")[0]["stock"], 99_997);
}

fn two_purchases_by_one_buyer_are_two_orders_with_two_keys(kind: ProviderKind) {
    let shop = Shop::started();
    let [first, second] = [(); 2].map(|()| shop.order(&shop.pay(kind, &app("25.00 USD", 1))));
    assert_eq!([&first["state"], &second["state"]], ["paid"; 2]);
    assert_ne!(first["keys"][0]["key"], second["keys"][0]["key"]);
    assert_eq!(
        (shop.receiver.count(), shop.smtp.mailbox().mail.len()),
        (2, 2)
    );
}

#[test]
fn a_cart_is_priced_line_by_line_and_brings_the_buyers_details() {
    let shop = Shop::new()
        .with("products.sticker = { name = 'Sticker', price = '4.50 USD', btcpay_item = 'Sticker 1' }")
        .start();
    let cart = json!({ "cart": [{ "id": "app", "count": 1, "price": 0.01 }, { "id": "Sticker 1", "count": 2 }] });
    let metadata = json!({ "orderId": 7, "posData": cart.to_string(), "buyerEmail": "zoe@example.com", "buyerName": "Zoë", "buyerCity": "Ghent", "size": "M" });
    let order = shop.order(&pay_with_metadata(&shop, "34.00 USD", metadata));

    assert_eq!(
        [&order["state"], &order["amount"], &order["email"]],
        ["paid", "34.00", "zoe@example.com"]
    );
    assert_eq!(
        order["buyer"],
        json!({ "name": "Zoë", "phone": null, "address": { "city": "Ghent" }, "answers": { "size": "M" } })
    );
}

#[test]
fn a_mixed_cart_that_is_accepted_as_one_product_gives_all_of_that_and_reports_the_rest() {
    let shop = Shop::new()
        .with("products.guide = { name = 'Guide', price = '5.00 USD' }")
        .start();
    let cart = [("app", 3), ("guide", 1), ("sticker", 1)]
        .map(|(id, count)| json!({ "id": id, "count": count }));
    let metadata = json!({ "posData": { "cart": cart }, "buyerEmail": "zoe@example.com" });
    let payment = pay_with_metadata(&shop, "83.00 USD", metadata);
    shop.cli(&format!("payments accept {payment} --product app"))
        .ok();
    assert_eq!(shop.order(&payment)["items"][0]["quantity"], 3);
    assert_has(shop.cli("status").out, "also paid for Guide (quantity 1)");
}

#[test]
fn a_crowdfund_perk_may_be_overpaid_and_odd_carts_match_nothing() {
    let shop = Shop::started();
    for count in [json!(0), json!(-1), json!(1.5), json!("x"), Value::Null] {
        let metadata =
            json!({ "itemCode": "app", "posData": { "cart": [{ "id": "app", "count": count }] } });
        assert_held(
            &shop,
            &pay_with_metadata(&shop, "50.00 USD", metadata),
            "unmatched",
            "no positive whole quantity",
        );
    }
    let unknown = json!({ "posData": { "cart": [{ "id": "app", "count": 1 }, { "id": "yacht", "count": 1 }] } });
    assert_held(
        &shop,
        &pay_with_metadata(&shop, "50.00 USD", unknown),
        "unmatched",
        "yacht",
    );
    assert_held(
        &shop,
        &pay_with_metadata(&shop, "50.00 USD", Value::Null),
        "unmatched",
        "names no order",
    );

    let perk = pay_with_metadata(
        &shop,
        "40.00 USD",
        json!({ "itemCode": "app", "buyerEmail": "zoe@example.com" }),
    );
    assert_has(&shop.payment(&perk)["note"], "15.00 USD more");
    shop.assert_delivered_once(&perk);
}

#[test]
fn a_payment_link_is_judged_by_its_subtotal_and_needs_a_key_for_quantities() {
    let shop = Shop::new()
        .with("sources.stripe = { api_key = '-', poll = '-' }")
        .start();
    assert_held(
        &shop,
        &shop.pay(STRIPE, &app("50.00 USD", 2)),
        "quantity_unknown",
        "Expected 25.00 USD, received 50.00 USD",
    );

    let payment = shop.stripe.open(&app("25.00 USD", 1));
    let fields = json!([{ "key": "size", "type": "dropdown", "dropdown": { "value": "M" } }]);
    let shipping = json!({ "shipping_details": { "name": "Zoë", "address": { "city": "Ghent", "line2": null } } });
    let promoted =
        json!({ "amount_total": 1250, "custom_fields": fields, "collected_information": shipping });
    shop.announce(
        STRIPE,
        &shop.stripe_event(
            "checkout.session.completed",
            with(&shop.purchase(&payment).session, promoted),
        ),
    );
    shop.assert_delivered_once(&payment);
    assert_eq!(
        shop.order(&payment)["buyer"],
        json!({ "name": "Zoë", "phone": null, "address": { "city": "Ghent" }, "answers": { "size": "M" } })
    );
    assert_eq!(shop.ledger(), ["sale 50.00", "sale 12.50"]);
}

#[test]
fn line_items_give_the_product_and_quantity() {
    let shop = Shop::new()
        .with("products.app.stripe_price = 'price_app'")
        .start();
    for purchase in [
        app("50.00 USD", 2),
        sale("50.00 USD").with_item("price_app", 2),
    ] {
        let payment = shop.stripe.open(&purchase);
        shop.tell(STRIPE, &payment, Step::Echo);
        shop.tell(STRIPE, &payment, Step::Settle);
        assert_eq!(shop.order(&payment)["keys"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_link_for_another_product_cannot_claim_an_order() {
    let shop = Shop::new()
        .with("products.poster = { name = 'Poster', price = '50.00 USD', stripe_link = 'plink_poster' }")
        .start();
    shop.register("O42", "50.00 USD");
    let poster = Sale {
        link: Some("plink_poster".into()),
        ..sale("50.00 USD").with_item("poster", 1).for_order("O42")
    };
    for kind in [STRIPE, BTCPAY] {
        assert_held(&shop, &shop.pay(kind, &poster), "claim_conflict", "poster");
    }
    shop.assert_nothing_delivered();
}

fn refunding_a_sale_from_before_the_start_delivers_nothing(kind: ProviderKind) {
    let shop = Shop::new()
        .with(&format!("sources.{kind}.since = '2100-01-01'"))
        .alerting(&["payment.settled"])
        .start();
    let payment = shop.pay(kind, &app("25.00 USD", 1));
    shop.tell(kind, &payment, refund("5"));
    assert_held(
        &shop,
        &payment,
        "before_start",
        "probably delivered by hand",
    );
    shop.tell(kind, &payment, refund("20"));

    assert_eq!(
        (&shop.payment(&payment)["state"], shop.alerts.count()),
        (&json!("reversed"), 0)
    );
    shop.assert_nothing_delivered();
}

#[test]
fn payment_settled_fires_once_for_any_money_and_never_for_none() {
    let shop = Shop::new().alerting(&["payment.settled"]).start();
    shop.pay(BTCPAY, &sale("0 USD"));
    let tip = shop.pay(BTCPAY, &sale("3.00 USD"));
    shop.tell(BTCPAY, &tip, Step::Echo);

    assert_eq!(shop.alerted(), ["payment.settled"]);
    let data = &shop.alerts.calls()[0].json()["data"];
    assert_eq!(
        (&data["payment"]["amount"], &data["order"]),
        (&json!("3.00"), &Value::Null)
    );
}

#[test]
fn a_checkout_whose_lines_were_not_read_needs_a_quantity_for_a_product_with_no_price() {
    let mut shop = Shop::new().with("products.app.stripe_link = '-'").start();
    let payment = shop.pay(STRIPE, &app("75.00 USD", 3));
    shop.set("products.app = { price = '-', stripe_price = 'app', stripe_link = 'plink_app' }");
    shop.restart();
    let accept = format!("payments accept {payment}");
    for command in [accept.clone(), format!("{accept} --product app")] {
        assert_has(shop.cli(&command).failed(), "and how many");
    }
    shop.cli(&format!("{accept} --product app --quantity 3"))
        .ok();
    assert_eq!(shop.order(&payment)["items"][0]["quantity"], 3);
}

#[test]
fn the_cart_of_a_link_that_was_added_late_is_delivered_whole() {
    let mut shop = Shop::started();
    let cart = Sale {
        link: Some("plink_new".into()),
        ..sale("75.00 USD").with_item("price_new", 3)
    };
    let payment = shop.pay(STRIPE, &cart);
    shop.set("products.app.stripe_price = 'price_new'");
    shop.restart();
    shop.cli(&format!("payments accept {payment}")).ok();
    assert_eq!(shop.order(&payment)["items"][0]["quantity"], 3);
}

#[test]
fn the_rest_of_a_cart_whose_lines_were_not_read_is_reported() {
    let shop = Shop::new().with("products.app.stripe_link = '-'").start();
    let payment = shop.pay(STRIPE, &app("35.00 USD", 1));
    shop.cli(&format!("payments accept {payment} --product app"))
        .ok();
    assert_has(shop.cli("status").out, "something worth 10.00 USD");
}

#[test]
fn a_buy_link_offers_several_passes_only_if_each_has_a_key() {
    for (keys, is_offered) in [("generate", true), ("-", false)] {
        let shop = Shop::new()
            .with(&format!(
                "products.app = {{ buy = ['btcpay'], term = '30d', track_stock = '-', keys = '{keys}' }}"
            ))
            .start();
        let page = shop.public("/buy/app").text;
        assert_eq!(page.contains("name=\"quantity\""), is_offered, "{page}");
    }
}

#[test]
fn an_invoice_for_one_unit_at_the_price_of_several_is_reported() {
    for (asked, is_reported) in [("75.00 USD", true), ("30.00 USD", false)] {
        let shop = Shop::started();
        shop.pay(BTCPAY, &app(asked, 1));
        let status = shop.cli("status").out;
        assert_eq!(status.contains("for more units"), is_reported, "{status}");
    }
}
