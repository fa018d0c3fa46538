//! Every button does what it says, or says in red that it did not.

use crate::harness::*;

fn id_of(record: &Value) -> &str {
    record["id"].as_str().unwrap()
}

#[test]
fn cancelling_a_call_works_from_a_page_that_is_one_retry_behind() {
    let shop = Shop::new()
        .with("effects.ship.retry = ['20ms', '1h']")
        .start();
    shop.receiver
        .answer_with([Response::status(503), Response::status(503)]);
    shop.buy(STRIPE, "O42");
    until("it has been retried", || {
        shop.intent("O42", "ship")["attempts"] == 2
    });
    shop.settle();
    let (browser, intent) = (Browser::sign_in(&shop), shop.intent("O42", "ship"));

    let page = browser.click(&[
        ("action", "cancel"),
        ("id", id_of(&intent)),
        ("attempts", "1"),
    ]);
    assert_eq!(shop.intent("O42", "ship")["state"], "cancelled");
    assert_has(&page, "O42");

    assert_has(
        browser.get("/orders/O42").text,
        &format!("/intents/{}", id_of(&intent)),
    );
}

#[test]
fn a_payment_goes_onto_a_typed_order_only_after_the_owner_has_seen_that_they_do_not_fit() {
    let shop = Shop::started();
    shop.register("big", "500.00 USD");
    let stray = shop.pay(STRIPE, &sale("1.00 EUR"));
    let browser = Browser::sign_in(&shop);

    let page = browser.click(&[("action", "accept"), ("id", &stray), ("order", "big")]);
    for part in [
        "500.00 USD",
        "another currency",
        "Deliver this order anyway",
        "Deliver this product",
    ] {
        assert_has(&page, part);
    }
    shop.assert_nothing_delivered();

    browser.click(&[
        ("action", "accept-as-product"),
        ("id", &stray),
        ("product", "app"),
    ]);
    shop.assert_once(&stray);
    assert_eq!(shop.order("big")["state"], "open");
}

#[test]
fn a_bulk_action_covers_what_is_listed_and_nothing_else() {
    let shop = Shop::started();
    shop.cli("pause").ok();
    shop.buy(STRIPE, "O42");
    shop.buy(STRIPE, "P7");
    let browser = Browser::sign_in(&shop);
    assert_has(
        browser.get("/intents?state=pending&effect=ship").text,
        "cancel-listed",
    );

    let listed = [
        ("action", "cancel-listed"),
        ("state", "pending"),
        ("effect", "ship"),
        ("q", "O42"),
    ];
    assert_has(browser.click(&listed), "Cancelled: 1.");
    let states = [("O42", "ship"), ("O42", "receipt"), ("P7", "ship")]
        .map(|(order, effect)| shop.intent(order, effect)["state"].clone());
    assert_eq!(states, ["cancelled", "pending", "pending"]);

    let seen_before_it_existed = [
        ("action", "cancel-listed"),
        ("state", "pending"),
        ("seen_at", "1"),
    ];
    assert_has(browser.click(&seen_before_it_existed), "othing was done");
}

#[test]
fn a_resend_to_a_corrected_address_replaces_the_waiting_receipt_and_is_remembered() {
    let shop = Shop::started();
    shop.cli("pause").ok();
    shop.buy(STRIPE, "O42");
    let browser = Browser::sign_in(&shop);
    let resend = |to, key| {
        browser.click(&[
            ("action", "resend"),
            ("id", "O42"),
            ("to", to),
            ("key", key),
        ])
    };
    assert_lacks(resend("right@example.com", "1"), "may have reached");
    shop.cli("resume").ok();
    shop.settle();
    let recipients: Vec<_> = shop
        .smtp
        .mailbox()
        .mail
        .iter()
        .flat_map(|mail| mail.to.clone())
        .collect();
    assert_eq!(recipients, ["right@example.com"]);
    assert_has(browser.get("/orders/O42").text, "right@example.com");
    assert_eq!(shop.list("orders?q=right@example.com")[0]["id"], "O42");
    assert_has(
        resend("other@example.com", "2"),
        "may have reached right@example.com",
    );
}

#[test]
fn one_effect_can_be_run_again_and_the_call_that_this_replaces_cannot_be_retried() {
    let shop = Shop::started();
    shop.receiver.answer_with(vec![Response::status(404)]);
    shop.register("O42", "25.00 USD");
    shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
    let failed = shop.intent("O42", "ship")["id"].clone();
    let browser = Browser::sign_in(&shop);
    assert_has(browser.get("/orders/O42").text, "<option>ship</option>");
    browser.click(&[
        ("action", "resend"),
        ("id", "O42"),
        ("effect", "ship"),
        ("key", "1"),
    ]);
    shop.settle();

    let retry = shop.cli(&format!("intents retry {}", failed.as_str().unwrap()));
    assert_has(retry.failed(), "no longer needed");
    assert_eq!(
        (shop.receiver.count(), shop.smtp.mailbox().mail.len()),
        (2, 1)
    );
}

#[test]
fn a_refund_that_must_be_claimed_prompts_the_owner_until_it_is() {
    let shop = Shop::started();
    let payment = shop.buy(BTCPAY, "O42");
    let browser = Browser::sign_in(&shop);
    browser.click(&[
        ("action", "refund"),
        ("id", &payment),
        ("amount", "5"),
        ("key", "1"),
    ]);
    shop.settle();
    assert_has(browser.get("/").text, "Send the buyer its claim link");
    assert_has(browser.get("/intents").text, "5.00 USD");
    assert_has(browser.get("/intents").text, "not claimed yet");
    assert_has(shop.public(&shop.page_path("O42")).text, "Refund to claim");
}

#[test]
fn no_button_is_offered_that_can_only_fail() {
    let shop = Shop::new().with("sources.stripe.api_key = '-'").start();
    shop.cli("pause").ok();
    let payment = shop.buy(STRIPE, "O42");
    let browser = Browser::sign_in(&shop);
    assert_lacks(
        browser.get(&format!("/payments/{payment}")).text,
        "value=\"refund\"",
    );

    shop.tell(STRIPE, &payment, refund("25.00"));
    let cancelled = shop.intent("O42", "ship");
    assert_eq!(cancelled["state"], "cancelled");
    assert_lacks(
        browser.get(&format!("/intents/{}", id_of(&cancelled))).text,
        "value=\"retry\"",
    );
}

#[test]
fn a_dismissed_webhook_leaves_the_home_page_and_a_payer_with_no_order_can_be_forgotten() {
    let shop = Shop::started();
    shop.send(
        STRIPE,
        &shop.stripe_event(
            "payment_intent.succeeded",
            json!({ "id": "pi_1", "object": "payment_intent" }),
        ),
    );
    let stray = shop.pay(STRIPE, &sale("1.00 USD"));
    let browser = Browser::sign_in(&shop);
    assert_has(browser.get("/").text, "unreadable webhook");

    browser.click(&[
        ("action", "dismiss-event"),
        ("id", id_of(&shop.list("events?state=invalid")[0])),
    ]);
    assert_lacks(browser.get("/").text, "unreadable webhook");
    browser.click(&[("action", "forget-payer"), ("id", &stray)]);
    assert_lacks(shop.payment(&stray), "buyer@example.com");
}

#[test]
fn a_refused_paste_of_keys_is_shown_again() {
    let shop = Shop::new().with("products.app.keys = 'pool'").start();
    let paste = "Purchase Email,License Key\nzoe@example.com,SOLD-0001";
    let page = Browser::sign_in(&shop).click(&[
        ("action", "keys"),
        ("id", "app"),
        ("keys", paste),
        ("back", "/products"),
    ]);
    assert_has(page, "zoe@example.com,SOLD-0001</textarea>");
    assert_eq!(shop.list("products")[0]["keys_left"], 0);
}

#[test]
fn signing_in_leads_to_the_page_that_was_asked_for_and_tells_of_an_action_that_was_dropped() {
    let shop = Shop::started();
    let url = |path: &str| format!("{}{path}", shop.server().admin);
    let as_form = [("content-type", "application/x-www-form-urlencoded")];
    assert_has(request("GET", &url("/ledger"), &[], None).text, "ledger\"");
    for (next, location) in [("/ledger", "/ledger"), ("//elsewhere.example", "/")] {
        let body = form(&[("token", TOKEN), ("next", next)]);
        assert_eq!(
            request("POST", &url("/sign-in"), &as_form, Some(body.as_bytes())).header("location"),
            location
        );
    }
    assert_has(
        request("POST", &url("/act"), &as_form, Some(b"action=pause")).text,
        "othing was done",
    );
}

#[test]
fn an_old_tab_neither_refunds_again_nor_undoes_a_dismissal() {
    let shop = Shop::started();
    let paid = shop.buy(STRIPE, "O42");
    let short = shop.pay(STRIPE, &app("2.00 USD", 1));
    let browser = Browser::sign_in(&shop);
    let refund_from = |tab| {
        browser.click(&[
            ("action", "refund"),
            ("id", &paid),
            ("amount", "5"),
            ("refundable", "25.00"),
            ("key", tab),
        ])
    };
    assert_has(refund_from("first-tab"), "refund of 5.00 USD");
    assert_has(refund_from("second-tab"), "othing was done");
    shop.settle();
    assert_eq!(shop.stripe.refunds(&paid).len(), 1);

    shop.cli(&format!("payments dismiss {short}")).ok();
    assert_has(
        browser.click(&[
            ("action", "accept"),
            ("id", &short),
            ("review", "amount_short"),
        ]),
        "has been settled since",
    );
    assert_eq!(shop.receiver.count(), 1);
}

#[test]
fn accepting_a_payment_whose_refund_is_on_offer_asks_first() {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let payment = shop.pay(BTCPAY, &sale("20.00 USD").for_order("O42"));
    shop.cli(&format!("payments refund {payment}")).ok();
    shop.settle();
    let browser = Browser::sign_in(&shop);
    assert_lacks(browser.get("/").text, "value=\"accept\"");
    assert_has(
        browser
            .get(&format!("/payments/{payment}/match?order=O42"))
            .text,
        "would have both",
    );
    assert_has(browser.get("/orders/O42").text, "O42&quot; is held.");
}

#[test]
fn the_order_list_shows_a_cancelled_delivery_and_a_shortened_id_finds_its_payment() {
    let shop = Shop::started();
    shop.cli("pause").ok();
    let payment = shop.buy(STRIPE, "O42");
    shop.act_on(&shop.intent("O42", "ship"), "cancel");
    let browser = Browser::sign_in(&shop);
    assert_has(browser.get("/orders").text, "delivery cancelled");
    assert_has(
        browser
            .get(&format!(
                "/search?q={}%E2%80%A6{}",
                &payment[..12],
                &payment[15..]
            ))
            .text,
        "O42",
    );

    let page = browser.get("/ledger?from=2027-02-01&to=2027-01-01").text;
    assert_has(&page, "swap the two dates");
    assert_has(&page, "value=\"2027-02-01\"");
}

#[test]
fn delivering_a_product_gives_as_many_as_were_bought() {
    let shop = Shop::started();
    let payment = shop.pay(BTCPAY, &sale("75.00 USD").with_item("unknown", 3));
    let browser = Browser::sign_in(&shop);
    browser.click(&[
        ("action", "accept-as-product"),
        ("id", &payment),
        ("product", "app"),
        ("quantity", ""),
    ]);
    assert_eq!(shop.order(&payment)["items"][0]["quantity"], 3);
}

#[test]
fn a_page_from_before_a_dismissal_delivers_no_product() {
    let shop = Shop::started();
    let payment = shop.pay(BTCPAY, &sale("25.00 USD"));
    let browser = Browser::sign_in(&shop);
    let page = browser.get(&format!("/payments/{payment}/match")).text;
    assert_has(page, r#"name="review" value="unmatched""#);
    shop.cli(&format!("payments dismiss {payment}")).ok();
    browser.click(&[
        ("action", "accept-as-product"),
        ("id", &payment),
        ("product", "app"),
        ("review", "unmatched"),
    ]);
    shop.assert_nothing_delivered();
}

#[test]
fn a_page_from_before_a_refund_accepts_nothing() {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let payment = shop.pay(STRIPE, &sale("20.00 USD").for_order("O42"));
    let browser = Browser::sign_in(&shop);
    assert_has(browser.get("/").text, r#"name="refunded" value="0.00""#);
    shop.tell(STRIPE, &payment, refund("19"));
    let page = browser.click(&[("action", "accept"), ("id", &payment), ("refunded", "0.00")]);
    assert_has(page, "has had a refund since");
    shop.assert_nothing_delivered();
}

#[test]
fn finishing_the_to_do_of_an_order_that_has_just_been_refunded_says_so() {
    let shop = Shop::new()
        .with("effects.pack = { on = 'order.paid', type = 'manual' }")
        .start();
    let payment = shop.buy(STRIPE, "O42");
    let to_do = shop.intent("O42", "pack");
    shop.tell(STRIPE, &payment, refund("25"));
    let page = Browser::sign_in(&shop).click(&[("action", "done"), ("id", id_of(&to_do))]);
    assert_has(page, "Stop the parcel");
}
