//! What a checkout asked, who the buyer is, and payments that no webhook tells of in time.

use crate::harness::*;

for_both_providers!(
    a_price_that_changes_while_a_checkout_is_open_holds_no_buyer_who_paid_what_was_asked,
    parts_that_add_up_show_their_sum_and_one_accept_takes_them_all,
    a_buyer_who_waits_at_the_return_link_has_the_payment_looked_up
);

fn pay_at_point_of_sale(shop: &Shop, total: &str, pos_data: Value) -> Value {
    let invoice = shop.btcpay.open(&sale(total));
    shop.btcpay.records().invoices[&invoice]["metadata"] =
        json!({ "posData": pos_data, "buyerEmail": "zoe@example.com" });
    shop.tell(BTCPAY, &invoice, Step::Settle);
    shop.payment(&invoice)
}

#[test]
fn a_settled_invoice_may_be_short_by_rounding_or_a_tolerance_of_one_percent_and_no_more() {
    let shop = Shop::started();
    let cases = [
        ("1.00", 0.0, false),
        ("24.80", 0.0, false),
        ("24.99", 0.0, true),
        ("24.75", 1.0, true),
        ("24.80", 5.0, true),
        ("24.00", 5.0, false),
    ];
    for (paid, tolerance, passes) in cases {
        let invoice = shop.btcpay.open(&app("25.00 USD", 1));
        shop.btcpay.records().invoices[&invoice]["checkout"]["paymentTolerance"] = json!(tolerance);
        shop.change_invoice(&invoice, "Settled", paid, "InvoiceSettled");
        assert_eq!(
            shop.order(&invoice)["state"],
            if passes { "paid" } else { "held" },
            "{paid} within {tolerance}%"
        );
    }
}

#[test]
fn tax_and_tips_neither_meet_the_price_nor_count_as_overpayment() {
    let shop = Shop::started();
    let cart = json!([{ "id": "app", "count": 1, "price": 25 }]);
    let discounted = pay_at_point_of_sale(
        &shop,
        "25.50 USD",
        json!({ "cart": cart, "discountAmount": 3.75, "tax": 4.25 }),
    );
    assert_has(
        &discounted["note"],
        "received 21.25 USD without tax and tip",
    );
    let tipped = pay_at_point_of_sale(
        &shop,
        "26.00 USD",
        json!({ "cart": cart, "discountAmount": 5, "tip": 6 }),
    );
    assert_eq!(tipped["review"], "amount_short");

    let added = pay_at_point_of_sale(
        &shop,
        "32.00 USD",
        json!({ "cart": cart, "tax": 5, "tip": 2 }),
    );
    let included = pay_at_point_of_sale(
        &shop,
        "27.00 USD",
        json!({ "cart": cart, "tax": 4.17, "tip": 2 }),
    );
    let card = shop.stripe.open(&app("25.00 USD", 1));
    let shipped = with(
        &shop.purchase(&card).session,
        json!({ "amount_total": 3400 }),
    );
    shop.announce(
        STRIPE,
        &shop.stripe_event("checkout.session.completed", shipped),
    );
    for payment in [added, included, shop.payment(&card)] {
        assert_eq!([&payment["review"], &payment["note"]], [&Value::Null; 2]);
    }
    assert_eq!(shop.receiver.count(), 3);
}

#[test]
fn a_free_product_blocks_no_cart_and_can_be_had_alone() {
    let shop = Shop::new()
        .with("products.a-sticker = { name = 'Sticker', price = '0 EUR' }")
        .start();
    let (sticker, app) = (
        json!({ "id": "a-sticker", "count": 2 }),
        json!({ "id": "app", "count": 1 }),
    );
    pay_at_point_of_sale(&shop, "25.00 USD", json!({ "cart": [sticker, app] }));
    pay_at_point_of_sale(&shop, "0 USD", json!({ "cart": [sticker] }));
    assert_eq!(
        (shop.receiver.count(), &shop.stats()["payments_in_review"]),
        (2, &json!(0))
    );
}

#[test]
fn an_extra_with_its_own_price_is_sold_beside_a_links_product() {
    let shop = Shop::new()
        .with(
            "products.extra = { name = 'Extra', price = '5.00 USD', stripe_price = 'price_extra' }",
        )
        .start();
    shop.stripe.api().intercept(|_, _| {
        let lines = ["price_unknown", "price_extra"]
            .map(|price| json!({ "id": price, "price": price, "quantity": 1 }));
        Response::json(200, &json!({ "data": lines, "has_more": false }))
    });
    let order = shop.order(&shop.pay(STRIPE, &app("30.00 USD", 1)));
    assert_eq!(
        [
            &order["state"],
            &order["items"][0]["product"],
            &order["items"][1]["product"]
        ],
        ["paid", "app", "extra"]
    );
}

fn a_price_that_changes_while_a_checkout_is_open_holds_no_buyer_who_paid_what_was_asked(
    kind: ProviderKind,
) {
    let mut shop = Shop::started();
    let open = shop.provider(kind).open(&app("25.00 USD", 1));
    shop.set("products.app.price = '30.00 USD'");
    shop.restart();
    shop.restart();
    shop.tell(kind, &open, Step::Settle);
    assert_eq!(
        [&shop.order(&open)["state"], &shop.order(&open)["amount"]],
        ["paid", "25.00"]
    );

    wait_for_a_later_second();
    assert_held(
        &shop,
        &shop.pay(kind, &app("25.00 USD", 1)),
        "amount_short",
        "Expected 30.00 USD",
    );
}

fn parts_that_add_up_show_their_sum_and_one_accept_takes_them_all(kind: ProviderKind) {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let pay = |amount| shop.pay(kind, &sale(amount).for_order("O42"));
    let (first, second) = (pay("10.00 USD"), pay("10.00 USD"));
    assert_held(
        &shop,
        &first,
        "amount_short",
        "2 short payments come to 20.00 USD, which is still short",
    );
    pay("5.00 USD");
    assert_held(
        &shop,
        &first,
        "amount_short",
        "come to 25.00 USD, which meets the price",
    );

    shop.cli(&format!("payments accept {second}")).ok();
    shop.assert_delivered_once("O42");
    assert_has(shop.cli("status").ok(), "Nothing needs you");
    shop.tell(kind, &second, refund("10"));
    assert_eq!(
        (
            &shop.order("O42")["state"],
            &shop.stats()["payments_in_review"]
        ),
        (&json!("revoked"), &json!(2))
    );
}

#[test]
fn the_first_call_waits_for_the_session_only_at_a_source_that_uses_checkout() {
    let shop = Shop::started();
    let is_delayed = |order| {
        shop.cli(&format!("orders add {order} 25.00 USD")).ok();
        let payment = shop.stripe.open(&sale("25.00 USD").for_order(order));
        shop.send(STRIPE, &shop.stripe.step(&payment, Step::Echo));
        let sql = "SELECT due_at > created_at FROM intents WHERE lane = 'ship' ORDER BY seq DESC";
        let is_delayed = shop
            .database()
            .query_row(sql, [], |row| row.get::<_, Option<bool>>(0))
            .unwrap();
        shop.tell(STRIPE, &payment, Step::Settle);
        is_delayed == Some(true)
    };
    assert!(!is_delayed("first"));
    assert!(is_delayed("second"));
    assert_eq!(
        shop.receiver.calls()[1].json()["data"]["order"]["email"],
        "buyer@example.com"
    );
}

#[test]
fn an_invoice_paid_outside_stripe_pays_the_order_that_it_names_or_that_lists_it() {
    let shop = Shop::started();
    let paid = |id: &str, how: Value| {
        let invoice = json!({ "id": id, "object": "invoice", "status": "paid", "currency": "usd", "total": 2500, "amount_due": 2500, "amount_paid": 2500 });
        let result = shop.send(
            STRIPE,
            &shop.stripe_event("invoice.paid", with(&invoice, how)),
        );
        shop.settle();
        result
    };
    shop.register("O42", "25.00 USD");
    assert_eq!(
        paid("in_card", json!({ "metadata": { "order_id": "O42" } })),
        "ignored"
    );
    assert_eq!(
        paid(
            "in_cash",
            json!({ "metadata": { "order_id": "O42" }, "amount_paid_off_stripe": 2500 })
        ),
        "accepted"
    );
    shop.assert_delivered_once("O42");

    assert_eq!(
        paid("in_listed", json!({ "paid_out_of_band": true })),
        "accepted"
    );
    assert_held(&shop, "in_listed", "unmatched", "names no order");
    assert_has(
        shop.cli("orders add O43 25 USD --payment in_listed").ok(),
        "is paid",
    );
}

#[test]
fn a_payment_that_an_order_lists_needs_no_mark_whichever_comes_first() {
    let shop = Shop::new()
        .with("sources.stripe.only_metadata = { site = 'north' }")
        .start();
    for (order, is_registered_first, by_session) in [
        ("a", true, true),
        ("b", false, true),
        ("c", true, false),
        ("d", false, false),
    ] {
        let payment = shop.stripe.open(&sale("25.00 USD"));
        let listed = if by_session {
            shop.purchase(&payment).session["id"].clone()
        } else {
            json!(payment)
        };
        let register = || {
            shop.call(
                "PUT",
                &format!("/api/orders/{order}"),
                json!({ "amount": "25", "currency": "USD", "payments": [listed] }),
            )
        };
        if is_registered_first {
            register();
        }
        shop.send(STRIPE, &shop.stripe.step(&payment, Step::Settle));
        assert_eq!(register().json()["state"], "paid", "{order}");
    }
}

fn a_buyer_who_waits_at_the_return_link_has_the_payment_looked_up(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.provider(kind).open(&app("25.00 USD", 1));
    shop.provider(kind).step(&payment, Step::Settle);
    let checkout = shop.checkout_id(kind, &payment);
    until("it leads to the order", || {
        shop.public(&format!("/return/{kind}/{checkout}")).status == 303
    });
    shop.assert_once(&payment);

    // Strangers cannot spend the provider's allowance.
    shop.provider(kind).trouble().requests.clear();
    (0..200).for_each(|number| {
        _ = shop.public(&format!("/return/{kind}/cs_made_up_by_a_stranger{number}"))
    });
    let lookups = || {
        shop.provider(kind)
            .trouble()
            .requests
            .iter()
            .filter(|request| request.contains("cs_made_up"))
            .count()
    };
    until("the ration is spent", || lookups() == 29);
}
