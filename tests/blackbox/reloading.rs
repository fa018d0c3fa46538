//! A changed configuration is taken up with no restart.

use crate::harness::*;

const BOOK: &str = "products.book = { name = 'The book', price = '9 USD', keys = 'generate' }";

/// Sends SIGHUP, and waits for the outcome.
fn reload(shop: &Shop) {
    let outcomes = || {
        let log = shop.server().log();
        log.matches("is reloaded").count() + log.matches("was not taken up").count()
    };
    let before = outcomes();
    shop.server().hang_up();
    until("it has read the file", || outcomes() > before);
}

fn change(shop: &mut Shop, toml: &str) {
    shop.set(toml);
    shop.write_config();
    reload(shop);
}

#[test]
fn a_new_effect_and_product_work_after_a_sighup() {
    let mut shop = Shop::started();
    shop.buy(STRIPE, "before");
    let url = shop.alerts.url();
    change(
        &mut shop,
        &format!("{BOOK}\neffects.more = {{ on = 'order.paid', type = 'http', url = '{url}' }}"),
    );
    assert_eq!(shop.list("products").len(), 2);
    shop.buy(BTCPAY, "after");
    assert_eq!(
        (shop.receiver.calls().len(), shop.alerts.calls().len()),
        (2, 1)
    );
}

#[test]
fn a_mistake_leaves_the_old_configuration_running_and_is_shown_until_it_is_mended() {
    let mut shop = Shop::new().alerting(&["attention"]).start();
    let good = shop.config.clone();
    for (order, (mistake, cause)) in [
        ("products.app.price = 'cheap'", "products.app.price"),
        ("effects.receipt.subject = '{{ unclosed'", "effects.receipt"),
        (
            "public_url = 'http://127.0.0.1'\nproducts.app.file = 'missing.zip'",
            "products.app.file",
        ),
        ("database = 'other.db'", "needs a restart"),
    ]
    .into_iter()
    .enumerate()
    {
        change(&mut shop, mistake);
        until(&format!("the home page says {cause}"), || {
            Browser::sign_in(&shop).get("/").text.contains(cause)
        });
        shop.buy(STRIPE, &format!("O{order}"));
        assert_eq!(shop.receiver.calls().len(), order + 1);
        shop.config = good.clone();
    }
    assert_eq!(shop.alerted_of("configuration_refused"), 1);
    change(&mut shop, "");
    assert_eq!(shop.stats()["notices"], 0);
}

#[test]
fn the_dashboard_reloads_and_says_how_it_went() {
    let mut shop = Shop::started();
    let click = |shop: &Shop| {
        shop.write_config();
        Browser::sign_in(shop).click(&[("action", "reload"), ("back", "/products")])
    };
    shop.set(BOOK);
    let page = click(&shop);
    assert_has(&page, "The configuration is reloaded.");
    assert_has(&page, "The book");
    shop.set("products.book.prise = '9 USD'");
    let page = click(&shop);
    assert_has(&page, "was not taken up");
    assert_has(&page, "prise");
}

#[test]
fn a_new_admin_token_ends_the_old_one_and_its_sessions() {
    let shop = Shop::started();
    let browser = Browser::sign_in(&shop);
    reload(&shop);
    assert_eq!(browser.get("/").status, 200);
    let new_token = "another-admin-token-of-the-tests";
    shop.write(
        "paidonce.toml",
        shop.config.to_string().replace(TOKEN, new_token),
    );
    reload(&shop);
    assert_eq!(
        [
            browser.get("/").status,
            try_token(&shop, TOKEN).status,
            try_token(&shop, new_token).status
        ],
        [401, 401, 303]
    );
}

#[test]
fn a_call_in_flight_finishes_once_and_webhooks_are_taken_meanwhile() {
    let shop = Shop::started();
    let sell = |order| {
        assert_eq!(
            shop.send(
                STRIPE,
                &shop
                    .stripe
                    .step(&shop.checkout(STRIPE, order), Step::Settle)
            ),
            "accepted"
        )
    };
    let held = shop.receiver.hold();
    sell("first");
    until("the call is running", || {
        shop.intent("first", "ship")["state"] == "running"
    });
    shop.server().hang_up();
    sell("second");
    drop(held);
    until("it has reloaded", || {
        shop.server().log().contains("is reloaded")
    });
    shop.settle();
    assert_eq!(
        (
            shop.receiver.calls().len(),
            &shop.stats()["intents"]["done"]
        ),
        (2, &json!(4))
    );
}

#[test]
fn sales_at_both_providers_are_each_delivered_once_through_many_reloads() {
    let shop = Shop::started();
    std::thread::scope(|scope| {
        let sales = scope.spawn(|| {
            for (number, kind) in [BTCPAY, STRIPE].repeat(20).into_iter().enumerate() {
                let payment = shop.checkout(kind, &format!("O{number}"));
                assert_eq!(
                    shop.send(kind, &shop.provider(kind).step(&payment, Step::Settle)),
                    "accepted"
                );
            }
        });
        while !sales.is_finished() {
            reload(&shop);
        }
    });
    shop.settle();
    assert_eq!(
        (
            shop.receiver.calls().len(),
            &shop.stats()["intents"]["done"]
        ),
        (40, &json!(80))
    );
}

#[test]
fn a_receipt_for_a_product_that_only_a_command_knows_waits_for_a_reload() {
    let mut shop = Shop::started();
    shop.set("products.atlas = { name = 'Atlas', price = '9.00 USD', keys = 'generate' }");
    shop.write_config();
    shop.cli("orders give atlas --email zoe@example.com").ok();
    shop.settle();
    assert_has(shop.cli("status").out, "has not loaded product atlas");
    assert_eq!(shop.smtp.mailbox().mail.len(), 0);

    shop.restart();
    shop.cli("intents retry --state failed").ok();
    shop.settle();
    assert_eq!(shop.smtp.mailbox().mail.len(), 1);
}
