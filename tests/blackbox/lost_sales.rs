//! What happened after a backup, and so is missing from the database that is restored.

use crate::{
    harness::*,
    older_copies::{keys_sent, pool_shop, restart_after_a_gap, sell},
};

const SHIP_AND_REVOKE: &str = "effects.ship.on = ['order.paid', 'order.revoked']";

pub fn polling_shop(config: &str) -> Shop {
    Shop::new()
        .with("sources.stripe.poll = '1h'")
        .with(config)
        .start()
}

pub fn back_up(shop: &Shop) {
    _ = std::fs::remove_file(shop.path("copy.db"));
    shop.cli("backup copy.db").ok();
}

pub fn restore(shop: &mut Shop) {
    stop(shop);
    wait_for_a_later_second();
    shop.cli("restore copy.db").ok();
    shop.cli("sync").ok();
    shop.restart();
    wait_for_a_later_second();
}

#[test]
fn a_sale_that_was_delivered_and_then_refunded_is_revoked_and_its_key_is_not_sold_again() {
    let mut shop = polling_shop(&format!("products.app.keys = 'pool'\n{SHIP_AND_REVOKE}"));
    import_keys(&shop, 0..9);
    back_up(&shop);
    let refunded = sell(&shop, STRIPE);
    sell(&shop, STRIPE);
    shop.stripe.step(&refunded, refund("25.00"));
    restore(&mut shop);
    assert_held(&shop, &refunded, "after_restore", "delivered already");

    shop.cli("resume --delivered").ok();
    shop.cli("keys confirm app").ok();
    shop.settle();
    assert_eq!(shop.order(&refunded)["state"], "revoked");
    // Only the owner can know whether the old server told of the refund.
    let doubtful = shop.list("intents?state=unknown");
    assert_eq!(doubtful.len(), 1);
    shop.act_on(&doubtful[0], "retry");
    shop.settle();
    let calls = shop.receiver.calls();
    assert_eq!(
        (calls.len(), &calls[2].json()["type"]),
        (3, &json!("order.revoked"))
    );
    sell(&shop, STRIPE);
    assert_eq!(keys_sent(&shop)[3], "KEY-0002");
}

#[test]
fn keys_that_were_imported_and_sold_after_the_backup_are_not_sold_again() {
    let mut shop = polling_shop("products.app.keys = 'pool'");
    back_up(&shop);
    import_keys(&shop, 0..3);
    sell(&shop, STRIPE);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_eq!(shop.list("products")[0]["pool_frozen"], true);

    import_keys(&shop, 0..3);
    shop.cli("keys confirm app").ok();
    sell(&shop, STRIPE);
    assert_eq!(keys_sent(&shop), ["KEY-0000", "KEY-0001"]);
}

#[test]
fn a_payment_for_a_lost_order_waits_for_it_and_makes_no_order_of_its_own() {
    let mut shop = polling_shop("");
    shop.register("earlier", "25.00 USD");
    back_up(&shop);
    shop.register("O42", "25.00 USD");
    let payment = shop.pay(STRIPE, &app("25.00 USD", 1).for_order("O42"));
    restore(&mut shop);
    shop.cli("resume --deliver-again").ok();
    assert_held(
        &shop,
        &payment,
        "order_missing",
        "register that order again",
    );

    shop.register("O42", "25.00 USD");
    shop.settle();
    let calls = shop.receiver.calls();
    assert_eq!(
        (calls.len(), calls[0].header("webhook-id")),
        (2, calls[1].header("webhook-id"))
    );
}

#[test]
fn the_sales_of_a_source_that_was_added_after_the_backup_are_found() {
    let mut shop = Shop::new().with("sources.stripe.poll = '1h'");
    let with_stripe = shop.config.clone();
    shop.set("sources.stripe = '-'");
    shop.restart();
    back_up(&shop);
    shop.config = with_stripe;
    shop.restart();
    let payment = sell(&shop, STRIPE);
    restore(&mut shop);
    assert_held(
        &shop,
        &payment,
        "before_start",
        "before this source's start",
    );
}

#[test]
fn saying_that_the_rest_was_delivered_leaves_out_a_payment_that_was_just_accepted() {
    let mut shop = polling_shop("");
    back_up(&shop);
    let short = shop.pay(STRIPE, &app("24.00 USD", 1));
    restore(&mut shop);
    shop.cli(&format!("payments accept {short}")).ok();
    assert_has(shop.cli("resume --delivered").ok(), "Still waiting for you");
    assert_eq!(shop.intent(&short, "ship")["state"], "unknown");
}

#[test]
fn a_gap_freezes_the_pool_that_a_held_payment_may_have_been_given_a_key_from() {
    let mut shop = pool_shop();
    let short = shop.pay(STRIPE, &app("24.00 USD", 1));
    restart_after_a_gap(&mut shop);
    shop.wait_for_alert("older_copy");
    assert_eq!(shop.list("products")[0]["pool_frozen"], true);

    shop.cli("resume --deliver-again").ok();
    shop.cli(&format!("payments accept {short}")).ok();
    shop.settle();
    assert_eq!(keys_sent(&shop), ["KEY-0000"]);
}

#[test]
fn a_refund_of_ours_that_fails_is_reported_although_its_intent_was_lost() {
    let mut shop = polling_shop("");
    let payment = sell(&shop, STRIPE);
    back_up(&shop);
    shop.cli(&format!("payments refund {payment} --amount 10"))
        .ok();
    shop.settle();
    restore(&mut shop);
    shop.cli("resume --delivered").ok();

    let made = shop.stripe.records().refunds.last().cloned().unwrap();
    shop.announce(
        STRIPE,
        &shop.stripe_event("refund.failed", with(&made, json!({ "status": "failed" }))),
    );
    assert_has(shop.get("/api/attention"), "the buyer did not get it");
}

#[test]
fn an_order_that_was_waiting_at_the_backup_gets_the_key_that_it_was_sent_and_no_other() {
    let mut shop = polling_shop("products.app.keys = 'pool'");
    let waiting = sell(&shop, STRIPE);
    back_up(&shop);
    import_keys(&shop, 0..4);
    sell(&shop, STRIPE);
    restore(&mut shop);
    assert_has(
        shop.cli("keys confirm app").failed(),
        "first say whether they were delivered",
    );
    shop.cli("resume --delivered").ok();
    import_keys(&shop, 0..4);
    shop.cli("keys confirm app").ok();
    sell(&shop, STRIPE);
    assert_eq!(shop.order(&waiting)["keys"][0]["key"], "KEY-0000");
    // Calls about different orders may overtake each other.
    let mut sent = keys_sent(&shop);
    sent.sort_by_key(ToString::to_string);
    assert_eq!(sent, ["KEY-0000", "KEY-0001", "KEY-0002"]);
}

#[test]
fn an_order_that_was_waiting_at_the_backup_gets_no_second_key_when_the_used_ones_are_listed() {
    for was_frozen in [false, true] {
        let mut shop = polling_shop("products.app.keys = 'pool'");
        if was_frozen {
            back_up(&shop);
            restore(&mut shop);
            shop.cli("resume --deliver-again").ok();
        }
        let waiting = sell(&shop, STRIPE);
        back_up(&shop);
        import_keys(&shop, 0..4);
        shop.cli("keys confirm app").ok();
        shop.settle();
        restore(&mut shop);
        shop.cli("resume --delivered").ok();
        import_keys(&shop, 0..4);

        shop.write("sold.txt", "KEY-0000\n");
        let confirm = "keys confirm app --used sold.txt";
        if was_frozen {
            assert_has(shop.cli(confirm).failed(), "may have been sent one");
            shop.cli("intents done --state unknown").ok();
        }
        shop.cli(confirm).ok();
        let key = if was_frozen {
            Value::Null
        } else {
            json!("KEY-0000")
        };
        assert_eq!(shop.order(&waiting)["keys"][0]["key"], key);
        sell(&shop, STRIPE);
        assert_eq!(keys_sent(&shop), ["KEY-0000", "KEY-0001"]);
    }
}

#[test]
fn a_receipt_that_was_waiting_at_the_backup_still_gets_a_key_if_only_the_call_went_out() {
    let mut shop = polling_shop("products.app.keys = 'pool'");
    import_keys(&shop, 0..4);
    back_up(&shop);
    restore(&mut shop);
    shop.cli("resume --deliver-again").ok();
    let waiting = sell(&shop, STRIPE);
    back_up(&shop);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    shop.cli("intents done --state unknown --effect ship").ok();
    shop.cli("intents retry --state unknown").ok();
    shop.cli("keys confirm app").ok();
    shop.settle();
    assert_eq!(shop.order(&waiting)["keys"][0]["key"], "KEY-0000");
    assert_has(&shop.smtp.mailbox().mail[0].message, "KEY-0000");
}

#[test]
fn a_restore_does_not_send_a_refund_that_had_been_called_off() {
    let mut shop = polling_shop("");
    let payment = sell(&shop, STRIPE);
    shop.cli("pause").ok();
    shop.cli(&format!("payments refund {payment} --amount 10"))
        .ok();
    shop.act_on(&shop.list("intents?state=pending")[0], "cancel");
    back_up(&shop);
    restore(&mut shop);
    shop.cli("resume --deliver-again").ok();
    shop.settle();
    assert_eq!(shop.stripe.refunds(&payment).len(), 0);
}

#[test]
fn saying_that_all_was_delivered_leaves_a_failed_call_and_a_revocation_to_the_owner() {
    let mut shop = polling_shop(SHIP_AND_REVOKE);
    let refunded = sell(&shop, STRIPE);
    shop.receiver.answer_with([Response::status(400)]);
    let refused = sell(&shop, STRIPE);
    back_up(&shop);
    shop.stripe.step(&refunded, refund("25.00"));
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    for (order, why) in [(&refused, "was failing"), (&refunded, "nothing went out")] {
        let intent = shop.intent(order, "ship");
        assert_eq!(intent["state"], "unknown");
        assert_has(&intent["error"], why);
    }
}

#[test]
fn refunding_a_sale_whose_key_was_lost_in_a_restore_says_that_the_key_still_works() {
    let mut shop = polling_shop("products.app.keys = 'pool'");
    import_keys(&shop, 0..3);
    back_up(&shop);
    let payment = sell(&shop, STRIPE);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    shop.tell(STRIPE, &payment, refund("25.00"));
    assert_has(shop.get("/api/attention"), "is still valid");
}

#[test]
fn a_stop_that_outlasts_the_providers_records_is_reported() {
    let mut shop = polling_shop("");
    shop.cli("sync").ok();
    stop(&mut shop);
    shop.database()
        .execute(
            "UPDATE sources SET polled_to = polled_to - 40 * 86400000",
            [],
        )
        .unwrap();
    shop.cli("sync").ok();
    assert_has(shop.cli("status").ok(), "may have been missed");
}

#[test]
fn calls_that_waited_behind_an_outage_at_the_backup_are_not_counted_as_delivered() {
    let mut shop = polling_shop("effects.ship = { retry = ['1h'], concurrency = 1 }");
    shop.receiver.answer_with(vec![Response::status(503); 100]);
    for _ in 0..30 {
        let payment = shop.stripe.open(&app("25.00 USD", 1));
        shop.send(STRIPE, &shop.stripe.step(&payment, Step::Settle));
    }
    until("the calls are held back", || {
        shop.get("/api/attention")
            .to_string()
            .contains("one call at a time")
    });
    back_up(&shop);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_eq!(shop.list("intents?effect=ship&state=unknown").len(), 30);
}

#[test]
fn a_payment_that_may_have_been_accepted_stays_held_after_its_refund() {
    let mut shop = polling_shop("");
    let short = shop.pay(STRIPE, &app("24.00 USD", 1));
    back_up(&shop);
    shop.cli(&format!("payments accept {short}")).ok();
    shop.stripe.step(&short, refund("24.00"));
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_held(
        &shop,
        &short,
        "amount_short",
        "take its access and keys back",
    );
}

#[test]
fn a_lost_order_that_was_paid_twice_and_refunded_once_stays_paid() {
    let mut shop = polling_shop("");
    shop.register("O42", "25.00 USD");
    back_up(&shop);
    let payments = [(); 2].map(|()| shop.pay(STRIPE, &sale("25.00 USD").for_order("O42")));
    shop.tell(STRIPE, &payments[0], refund("25.00"));
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_eq!(shop.order("O42")["state"], "paid");
}

#[test]
fn a_gap_freezes_the_pool_while_a_payment_with_no_order_is_held() {
    let mut shop = pool_shop();
    shop.pay(STRIPE, &sale("25.00 USD"));
    restart_after_a_gap(&mut shop);
    shop.wait_for_alert("older_copy");
    assert_eq!(shop.list("products")[0]["pool_frozen"], true);
}

#[test]
fn one_sale_can_be_counted_as_delivered_and_its_key_then_works() {
    let mut shop = polling_shop("");
    back_up(&shop);
    let (delivered, other) = (sell(&shop, STRIPE), sell(&shop, STRIPE));
    restore(&mut shop);
    shop.cli("resume").ok();
    for _ in 0..2 {
        shop.cli(&format!("payments delivered {delivered}")).ok();
    }
    shop.settle();
    assert!(is_key_valid(&shop, &delivered));
    assert_eq!(shop.receiver.calls().len(), 2);
    assert_held(&shop, &other, "after_restore", "delivered already");
}

/// So that a source which starts now does not take the invoice for one of its own.
pub fn end_five_hours_ago(shop: &Shop, invoice: &str) {
    for field in ["createdTime", "monitoringExpiration"] {
        shop.btcpay.records().invoices[invoice][field] = json!(now() - 5 * 3600);
    }
}

#[test]
fn the_sales_of_a_store_that_was_changed_after_the_backup_are_found() {
    let mut shop = Shop::new();
    let with_real_store = shop.config.clone();
    shop.set("sources.btcpay.store_id = 'trial'");
    shop.restart();
    stop(&mut shop);
    back_up(&shop);
    let six_hours_ago = "UPDATE installation SET alive_at = alive_at - 6 * 3600000";
    let copy = rusqlite::Connection::open(shop.path("copy.db")).unwrap();
    copy.execute(six_hours_ago, []).unwrap();
    drop(copy);
    shop.config = with_real_store;
    shop.restart();
    let payment = sell(&shop, BTCPAY);
    end_five_hours_ago(&shop, &payment);
    restore(&mut shop);
    assert_held(&shop, &payment, "before_start", "this source's start");
}
