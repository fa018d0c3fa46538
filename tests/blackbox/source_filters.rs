//! Events that are another mode's, account's, store's or shop's.

use crate::harness::*;

#[test]
fn unused_test_and_foreign_events_are_ignored_at_once() {
    let shop = Shop::started();
    let good = shop
        .btcpay
        .step(&shop.checkout(BTCPAY, "O42"), Step::Settle);
    let others = [
        json!({ "originalDeliveryId": "1", "type": "PluginDidSomething" }),
        json!({ "originalDeliveryId": "__test__1__test__", "invoiceId": "__test__2__test__", "metadata": null }),
        json!({ "originalDeliveryId": "3", "storeId": "AnotherStore" }),
    ];
    assert_eq!(
        others.map(|changes| shop.send(BTCPAY, &with(&good, changes))),
        ["ignored"; 3]
    );
    assert_eq!(
        shop.send(
            STRIPE,
            &shop.stripe_event("customer.created", json!({ "id": "cus_1" }))
        ),
        "ignored"
    );
    shop.assert_nothing_delivered();
    assert_eq!(shop.btcpay.trouble().requests, [""; 0]);

    shop.announce(BTCPAY, &good);
    shop.assert_once("O42");
}

#[test]
fn the_other_mode_is_ignored_until_the_setting_changes() {
    let mut shop = Shop::started();
    let in_test_mode = |order| {
        with(
            &shop
                .stripe
                .step(&shop.checkout(STRIPE, order), Step::Settle),
            json!({ "livemode": false }),
        )
    };
    assert_eq!(shop.send(STRIPE, &in_test_mode("O42")), "ignored");
    assert_has(
        &shop.list("events?state=ignored")[0]["error"],
        "live = true",
    );
    assert_has(
        &shop.get("/api/attention")["notices"][0]["message"],
        "live = true",
    );
    shop.assert_nothing_delivered();
    shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
    shop.assert_once("O42");

    assert_eq!(shop.send(STRIPE, &in_test_mode("O43")), "ignored");
    shop.set("sources.stripe.live = false");
    assert_has(
        shop.cli("serve").failed(),
        "a test card could pay a real order",
    );
    shop.set("sources.btcpay = '-'");
    shop.restart();
    assert_eq!(shop.order("O43")["state"], "paid");
    assert_eq!(shop.get("/api/attention")["notices"], json!([]));
    shop.settle();
    let marks: Vec<Value> = shop
        .receiver
        .calls()
        .iter()
        .map(|call| call.json()["test"].clone())
        .collect();
    assert_eq!(marks, [Value::Null, json!(true)]);
    assert_has(&shop.smtp.mailbox().mail[1].message, "[TEST]");
}

#[test]
fn another_connected_accounts_event_is_ignored() {
    let shop = Shop::new()
        .with("sources.stripe.account = 'acct_ours'")
        .start();
    let payment = shop.checkout(STRIPE, "O42");
    let from = |account: Value| {
        with(
            &shop.stripe.step(&payment, Step::Settle),
            json!({ "account": account }),
        )
    };
    assert_eq!(
        [json!("acct_theirs"), Value::Null, json!("acct_ours")]
            .map(|account| shop.send(STRIPE, &from(account))),
        ["ignored", "ignored", "accepted"]
    );
    shop.assert_once("O42");
}

#[test]
fn only_metadata_keeps_two_shops_apart() {
    let [north, south] = ["north", "south"].map(|site| {
        Shop::new()
            .with(&format!(
                "sources.stripe.only_metadata = {{ site = '{site}' }}"
            ))
            .start()
    });
    south.register("1001", "25.00 USD");
    let payment = north.checkout(STRIPE, "1001");
    let session = with(
        &north.purchase(&payment).session,
        json!({ "metadata": { "site": "north" } }),
    );
    // A refund carries no metadata, and may come before the event that does.
    let events = [
        north.stripe.step(&payment, refund("5")),
        north.stripe_event("checkout.session.completed", session),
        north.stripe.step(&payment, refund("1")),
    ];

    assert_eq!(
        events.each_ref().map(|event| north.send(STRIPE, event)),
        ["ignored", "accepted", "accepted"]
    );
    assert_eq!(
        events.each_ref().map(|event| south.send(STRIPE, event)),
        ["ignored"; 3]
    );
    north.assert_once("1001");
    assert_eq!(north.payment(&payment)["refunded"], "6.00");
    south.assert_nothing_delivered();
}
