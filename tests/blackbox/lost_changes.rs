//! Buy pages, renames and changes of plan that came after a backup. Their buyers keep what they were sent.

use crate::{
    buy_links::{checkout_of, settle, try_to_buy},
    harness::*,
    lost_sales::{back_up, polling_shop, restore},
    older_copies::{keys_sent, sell},
    snapshots::until_caught_up,
    subscriptions::{PLANS, cycle, plan, subscribe},
};

fn check(shop: &Shop, key: &Value) -> Value {
    shop.key_call("check", json!({ "key": key })).json()
}

for_both_providers!(
    a_buy_pages_order_comes_back_with_its_id_and_key,
    a_key_outlives_a_change_of_plan_that_the_backup_lacks,
);

fn a_buy_pages_order_comes_back_with_its_id_and_key(kind: ProviderKind) {
    let mut shop = polling_shop(&format!(
        "products.app.buy = ['{kind}']\nproducts.app.keys = 'generate'\nsources.{kind}.unmatched = 'ignore'"
    ));
    back_up(&shop);
    let answer = try_to_buy(
        &shop,
        "app",
        1,
        &[("email", "zoe@example.com"), ("quantity", "2")],
    )
    .unwrap();
    let checkout = checkout_of(&shop, kind, answer.header("location"));
    settle(&shop, kind, &checkout);
    restore(&mut shop);
    shop.cli("resume --deliver-again").ok();
    shop.settle();

    let calls = shop.receiver.calls();
    assert_eq!(calls.len(), 2);
    for part in ["id", "keys", "page_url"] {
        let [first, again] = [0, 1].map(|call| calls[call].json()["data"]["order"][part].clone());
        assert_eq!(
            first.to_string().rsplit('/').next(),
            again.to_string().rsplit('/').next()
        );
    }
    assert_eq!(calls[0].header("webhook-id"), calls[1].header("webhook-id"));
}

#[test]
fn a_payment_that_says_what_was_bought_brings_its_buy_pages_order_back_by_itself() {
    let (shop, id) = (polling_shop(""), "buy-0123456789abcdef");
    let payment = shop.pay(STRIPE, &app("25.00 USD", 1).for_order(id));
    assert_eq!(shop.payment(&payment)["order"], id);
    assert_eq!(shop.order(id)["state"], "paid");
}

#[test]
fn a_key_outlives_a_rename_that_the_backup_lacks() {
    let mut shop =
        polling_shop("products.app.keys = 'generate'\nproducts.app.stripe_price = 'app'");
    back_up(&shop);
    let order = sell(&shop, STRIPE);
    let key = keys_sent(&shop).remove(0);
    rename(&mut shop, "products", "app", "suite");
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_eq!(check(&shop, &key)["valid"], true);

    shop.tell(STRIPE, &order, refund("25.00"));
    assert_eq!(check(&shop, &key)["valid"], false);
}

fn a_key_outlives_a_change_of_plan_that_the_backup_lacks(kind: ProviderKind) {
    let mut shop = polling_shop(&format!("{PLANS}\nsources.btcpay.poll = '1h'"));
    back_up(&shop);
    let id = subscribe(&shop, kind, &plan("pro"), false);
    let key = keys_sent(&shop).remove(0);
    cycle(&shop, kind, &id, Cycle::Change("team", 1));
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    shop.settle();
    let answer = check(&shop, &key);
    assert_eq!(
        (&answer["valid"], &answer["product"]),
        (&json!(true), &json!("team"))
    );
    assert_eq!(heard(&shop), "paid changed");
}

#[test]
fn a_seat_that_the_backup_lacks_is_not_announced_twice_and_its_key_is_not_sold_again() {
    let mut shop = polling_shop(&format!(
        "{PLANS}\nproducts.app.keys = 'pool'\nproducts.app.stripe_price = 'app'"
    ));
    import_keys(&shop, 0..9);
    let id = subscribe(&shop, STRIPE, &plan("app"), false);
    back_up(&shop);
    sell(&shop, STRIPE);
    cycle(&shop, STRIPE, &id, Cycle::Change("app", 2));
    assert_eq!(shop.order(&id)["keys"][1]["key"], "KEY-0002");
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    shop.cli("keys confirm app").ok();
    shop.settle();
    assert_eq!(heard(&shop), "paid paid changed");
    assert_eq!(shop.list("intents?state=unknown&effect=ship").len(), 1);
    assert_eq!(shop.order(&id)["keys"][1]["key"], "KEY-0003");
    assert_has(shop.cli("status").out, "gained seats");
}

#[test]
fn a_pass_that_ran_out_before_the_restore_stays_ended() {
    let mut shop = polling_shop("products.app.keys = 'generate'\nproducts.app.term = '1s'");
    back_up(&shop);
    let order = sell(&shop, STRIPE);
    until("it has ended", || shop.order(&order)["access"] == "ended");
    let end = shop.order(&order)["valid_until"].clone();
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert!(shop.order(&order)["valid_until"].as_str().unwrap() <= end.as_str().unwrap());
}

#[test]
fn the_owner_is_told_when_access_ends_for_a_key_that_only_the_lost_database_knew() {
    let mut shop = polling_shop("products.app.keys = 'pool'\nproducts.app.stripe_price = 'app'");
    import_keys(&shop, 0..3);
    back_up(&shop);
    let id = subscribe(&shop, STRIPE, &plan("app"), false);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    cycle(&shop, STRIPE, &id, Cycle::Cancel);
    shop.settle();
    assert_has(shop.cli("status").out, "keys disable");
}

#[test]
fn buy_page_sales_from_after_the_backup_end_with_one_pool_key_and_one_delivery_each() {
    let mut shop = polling_shop("products.app = { buy = ['stripe'], keys = 'pool' }");
    import_keys(&shop, 0..9);
    back_up(&shop);
    let [served, unserved] = [1, 2].map(|visitor| {
        let answer = try_to_buy(&shop, "app", visitor, &[("email", "zoe@example.com")]).unwrap();
        checkout_of(&shop, STRIPE, answer.header("location"))
    });
    settle(&shop, STRIPE, &served);
    let (served, unserved) = (served.payment.unwrap(), unserved.payment.unwrap());
    shop.stripe.step(&unserved, Step::Settle);
    restore(&mut shop);

    assert_held(&shop, &served, "after_restore", "delivered already");
    shop.cli(&format!("payments accept {unserved}")).ok();
    shop.cli("resume --delivered").ok();
    shop.cli("keys confirm app").ok();
    shop.settle();
    assert_eq!(
        crate::older_copies::keys_sent(&shop),
        ["KEY-0000", "KEY-0001"]
    );
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}

#[test]
fn a_refund_that_was_told_and_then_failed_while_we_were_down_is_put_before_the_owner() {
    let mut shop =
        polling_shop("effects.ship.on = ['order.paid', 'order.revoked', 'order.restored']");
    let payment = sell(&shop, STRIPE);
    back_up(&shop);
    let refunded = shop.stripe.step(&payment, refund("25"));
    shop.announce(STRIPE, &refunded);
    // Its webhook does not reach the old server.
    shop.stripe_event(
        "refund.failed",
        with(&refunded["data"]["object"], json!({ "status": "failed" })),
    );
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_eq!(heard(&shop), "paid revoked");
    assert_has(shop.cli("status").out, "give its access back by hand");
}

#[test]
fn one_payment_is_counted_as_delivered_by_a_button_a_call_or_a_command() {
    let mut shop = polling_shop("products.app.keys = 'pool'");
    import_keys(&shop, 0..9);
    back_up(&shop);
    let [by_button, by_call] = [(); 2].map(|()| sell(&shop, STRIPE));
    let short = shop.pay(STRIPE, &app("24.00 USD", 1));
    restore(&mut shop);
    assert_has(shop.cli("status").out, "buyer@example.com");

    let browser = Browser::sign_in(&shop);
    assert_has(browser.get("/").text, "It was delivered");
    assert_has(
        browser.click(&[("action", "delivered"), ("id", &by_button)]),
        "Counted as delivered",
    );
    for _ in 0..2 {
        let answer = shop.post(&format!("/api/payments/{by_call}/delivered"));
        assert_eq!(
            (answer.status, &answer.json()["review"]),
            (200, &Value::Null)
        );
    }
    assert_has(
        shop.cli(&format!("payments delivered {short}")).ok(),
        "1.00 USD short",
    );

    shop.cli("resume").ok();
    shop.settle();
    assert_eq!(
        (shop.receiver.count(), &shop.stats()["orders"]["paid"]),
        (2, &json!(3))
    );
    assert_has(
        shop.public(&shop.page_path(&by_call)).text,
        "It is in the email that you were sent",
    );
    assert_has(
        shop.cli(&format!("orders resend {by_call}")).ok(),
        "It lacks the key",
    );
}

#[test]
fn a_checkout_whose_order_is_missing_with_no_sign_of_a_restore_says_what_it_is_for_and_waits() {
    let shop = Shop::started();
    let payment = shop
        .stripe
        .open(&sale("50.00 USD").for_order("buy-0123456789abcdef"));
    let marked = json!({ "metadata": { "paidonce_item": "app:2" } });
    let session = with(&shop.purchase(&payment).session, marked);
    shop.announce(
        STRIPE,
        &shop.stripe_event("checkout.session.completed", session),
    );
    assert_held(&shop, &payment, "unmatched", "2 of product app");

    shop.cli(&format!("payments accept {payment}")).ok();
    assert_eq!(
        shop.order("buy-0123456789abcdef")["items"][0]["quantity"],
        2
    );
}

#[test]
fn a_change_of_plan_by_a_subscriber_whom_the_backup_lacks_is_put_before_the_owner() {
    for (product, seats) in [("pro", 3), ("team", 1)] {
        let mut shop = polling_shop(PLANS);
        back_up(&shop);
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        shop.stripe.cycle(&id, Cycle::Change(product, seats));
        restore(&mut shop);
        until_caught_up(&shop);
        shop.cli("resume --delivered").ok();
        shop.settle();
        assert_eq!(heard(&shop), "paid");

        shop.cli("intents retry --state unknown").ok();
        shop.settle();
        assert_eq!(heard(&shop), "paid changed");
        assert_eq!(
            shop.receiver.calls()[1].json()["data"]["order"]["items"],
            json!([{ "product": product, "quantity": seats }])
        );
    }
}

#[test]
fn accepting_a_renewal_does_not_deliver_a_sale_that_is_in_doubt() {
    let mut shop = polling_shop(PLANS);
    back_up(&shop);
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    shop.stripe.cycle(&id, Cycle::Renew);
    restore(&mut shop);
    let payments = shop.stripe.payments_of(&id);
    assert_has(
        shop.cli(&format!("payments accept {}", payments[1]))
            .failed(),
        &format!("began with payment {}", payments[0]),
    );
}
