//! The dashboard's sign-in, forms and pages. `.ci/checks` also drives it in a real browser.

use crate::harness::*;

#[test]
fn a_form_needs_its_token_and_its_own_origin_and_a_session_opens_no_api() {
    let shop = Shop::started();
    let browser = Browser::sign_in(&shop);
    let (ours, csrf) = (&shop.server().admin, browser.csrf());
    assert_eq!(browser.post(ours, &[("action", "pause")]).status, 403);
    assert_eq!(
        browser
            .post(
                ours,
                &[
                    ("action", "pause"),
                    ("csrf", &Browser::sign_in(&shop).csrf())
                ]
            )
            .status,
        403
    );
    assert_eq!(
        browser
            .post(
                "https://elsewhere.example",
                &[("action", "pause"), ("csrf", &csrf)]
            )
            .status,
        403
    );
    assert_eq!(shop.stats()["paused"], false);
    assert_eq!(
        ["/api/stats", "/%61pi/stats", "/metrics"].map(|path| browser.get(path).status),
        [401; 3]
    );
    assert_has(
        browser.get("/").header("content-security-policy"),
        "default-src 'none'",
    );

    assert_eq!(
        browser
            .post(
                ours,
                &[
                    ("action", "pause"),
                    ("csrf", &csrf),
                    ("back", "//elsewhere.example")
                ]
            )
            .header("location"),
        "/"
    );
    assert_eq!(shop.stats()["paused"], true);
    browser.post(ours, &[("action", "sign-out"), ("csrf", &csrf)]);
    assert_eq!(browser.get("/").status, 401);
}

#[test]
fn guesses_are_throttled_but_a_script_with_an_old_token_locks_nobody_out() {
    let shop = Shop::started();
    assert_eq!(
        (0..30)
            .map(|_| try_token(&shop, "the-old-token").status)
            .collect::<Vec<_>>(),
        [401; 30]
    );
    assert_eq!(try_token(&shop, TOKEN).status, 303);
    assert!((0..30).any(|guess| try_token(&shop, &guess.to_string()).status == 429));
    assert_eq!(try_token(&shop, TOKEN).status, 429);
    // The backend has a count of its own.
    shop.register("O42", "25.00 USD");
}

#[test]
fn a_repeated_click_does_nothing_twice() {
    let shop = Shop::started();
    shop.receiver
        .answer_with([Response::cut(), Response::cut()]);
    let payment = shop.buy(STRIPE, "O42");
    let (browser, intent) = (Browser::sign_in(&shop), shop.intent("O42", "ship"));
    for _ in 0..2 {
        browser.click(&[
            ("action", "retry"),
            ("id", intent["id"].as_str().unwrap()),
            ("attempts", "1"),
        ]);
        browser.click(&[("action", "resend"), ("id", "O42"), ("key", "page-1")]);
        assert_has(
            browser.click(&[
                ("action", "refund"),
                ("id", &payment),
                ("amount", "5"),
                ("key", "page-1"),
            ]),
            "refund of 5.00 USD",
        );
        shop.settle();
    }
    assert_eq!(
        (
            shop.receiver.count(),
            shop.smtp.mailbox().mail.len(),
            shop.stripe.refunds(&payment).len()
        ),
        (2, 2, 1)
    );
}

#[test]
fn every_page_shows_with_every_kind_of_trouble_and_markup_stays_text() {
    let shop = Shop::new().with("products.app.keys = 'pool'").start();
    shop.cli("stock set app 0").ok();
    let hostile = Sale {
        name: Some(HOSTILE.into()),
        email: Some(HOSTILE.into()),
        ..sale("25.00 USD")
    };
    let stray = shop.pay(
        BTCPAY,
        &hostile.clone().for_order(HOSTILE).with_item(HOSTILE, 1),
    );
    let order = shop.pay(BTCPAY, &hostile.with_item("app", 1));
    shop.send(
        STRIPE,
        &with(
            &shop.stripe_event("refund.created", json!({})),
            json!({ "account": HOSTILE }),
        ),
    );
    shop.send(STRIPE, &shop.stripe_event(HOSTILE, json!({})));
    request("POST", &shop.webhook_url(STRIPE), &[], None);
    let browser = Browser::sign_in(&shop);

    let home = browser.get("/").text;
    [
        "matches no order",
        "waiting for keys",
        "oversold",
        "ignored webhooks",
        "silent source",
        "50.00 USD",
    ]
    .iter()
    .for_each(|part| assert_has(&home, part));
    assert_has(
        browser.click(&[("action", "keys"), ("id", "app"), ("keys", "<b>K1")]),
        "completed 1 waiting order",
    );
    shop.settle();
    let records = [
        format!("/orders/{order}"),
        format!("/payments/{stray}"),
        format!("/search?q={stray}"),
    ];
    let pages = [
        "/",
        "/orders",
        "/payments?state=review",
        "/events",
        "/intents",
        "/ledger",
        "/products",
        "/sources",
        "/sources/stripe",
        "/events/1",
        "/events/4",
        "/intents/1",
        "/search?q=%3Cb%3E",
    ];
    for path in pages.into_iter().chain(records.iter().map(String::as_str)) {
        let page = browser.get(path);
        assert_eq!(page.status, 200, "{path}");
        assert_lacks(&page.text, "<b>");
    }
    assert_has(browser.get(&records[0]).text, "&lt;b&gt;&quot;Zoë");
    assert_eq!(browser.get("/orders/nothing").status, 404);
}
