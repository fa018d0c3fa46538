//! Orders whose access a lost database, or an older copy, may have taken away wrongly.

use crate::{
    harness::*,
    lost_sales::{back_up, polling_shop, restore},
    older_copies::{restart_after_a_gap, sell},
    snapshots::until_caught_up,
    subscriptions::{PLANS, plan, subscribe},
};

for_both_providers!(the_owner_hears_of_a_subscriber_who_lapsed_and_then_paid);

fn the_owner_hears_of_a_subscriber_who_lapsed_and_then_paid(kind: ProviderKind) {
    for has_lapsed in [true, false] {
        let mut shop = polling_shop(&format!("{PLANS}\nsources.btcpay.poll = '1h'"));
        let id = subscribe(&shop, kind, &plan("pro"), false);
        if has_lapsed {
            let ran_out = "UPDATE orders SET valid_until = 1, ends_at = 1";
            shop.database().execute(ran_out, []).unwrap();
        }
        back_up(&shop);
        shop.provider(kind).cycle(&id, Cycle::Renew);
        restore(&mut shop);
        shop.cli("resume --delivered").ok();
        shop.settle();
        let status = shop.cli("status").out;
        assert_eq!(
            status.contains("ran out, and was then paid"),
            has_lapsed,
            "{status}"
        );
    }
}

#[test]
fn the_owner_hears_of_an_order_that_was_refunded_and_then_paid_again() {
    let mut shop = polling_shop("effects.ship.on = ['order.paid', 'order.revoked']");
    let first = shop.checkout(STRIPE, "O42");
    back_up(&shop);
    shop.tell(STRIPE, &first, Step::Settle);
    shop.tell(STRIPE, &first, refund("25.00"));
    shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_has(shop.cli("status").out, "refunded, and then paid again");
}

#[test]
fn a_second_payment_that_is_found_first_does_not_deliver_its_order_again() {
    let mut shop = Shop::started();
    let first = shop.checkout(STRIPE, "O42");
    back_up(&shop);
    let event = shop.stripe.step(&first, Step::Settle);
    shop.announce(STRIPE, &event);
    stop(&mut shop);
    wait_for_a_later_second();
    shop.cli("restore copy.db").ok();
    shop.restart();
    wait_for_a_later_second();
    shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
    shop.announce(STRIPE, &event);
    shop.cli("resume --delivered").ok();
    shop.settle();
    assert_eq!(heard(&shop), "paid");
}

#[test]
fn a_sale_that_catching_up_took_for_another_shops_is_in_doubt_once_it_is_ours() {
    for setting in ["only_metadata = { site = 'north' }", "unmatched = 'ignore'"] {
        let mut shop = polling_shop(&format!("sources.stripe.{setting}"));
        let payment = shop.stripe.open(&sale("25.00 USD"));
        shop.send(STRIPE, &shop.stripe.step(&payment, Step::Settle));
        wait_for_a_later_second();
        restart_after_a_gap(&mut shop);
        until_caught_up(&shop);
        let order = json!({ "amount": "25", "currency": "USD", "payments": [payment] });
        shop.call("PUT", "/api/orders/O42", order);
        shop.settle();
        assert_held(&shop, &payment, "after_restore", "delivered already");
    }
}

#[test]
fn the_owner_hears_of_a_lapse_in_a_gap() {
    let mut shop = polling_shop(PLANS);
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    stop(&mut shop);
    let ran_out = "UPDATE orders SET valid_until = 1, ends_at = 1";
    shop.database().execute(ran_out, []).unwrap();
    shop.stripe.cycle(&id, Cycle::Renew);
    wait_for_a_later_second();
    restart_after_a_gap(&mut shop);
    until_caught_up(&shop);
    assert_has(shop.cli("status").out, "ran out, and was then paid");
}

#[test]
fn the_owner_hears_of_a_lapse_by_a_subscriber_whom_the_backup_lacks() {
    let mut shop = polling_shop(&format!("{PLANS}\nsources.stripe.since = '2020-01-01'"));
    back_up(&shop);
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    shop.stripe.cycle(&id, Cycle::Renew);
    {
        let mut records = shop.stripe.records();
        records
            .events
            .retain(|event| event["type"] != "invoice.paid");
        let first = &mut records.invoices[0];
        first["created"] = json!(now() - 20 * 86_400);
        first["status_transitions"]["paid_at"] = json!(now() - 20 * 86_400);
        first["lines"]["data"][0]["period"]["end"] = json!(now() - 10 * 86_400);
    }
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_has(shop.cli("status").out, "ran out, and was then paid");
}

/// Its order O42 runs out during a long stop, after it has been paid.
fn pay_in_time_during_a_gap(shop: &mut Shop) {
    let payment = shop.checkout(STRIPE, "O42");
    stop(shop);
    shop.stripe.step(&payment, Step::Settle);
    let ran_out = "UPDATE orders SET expires_at = 1";
    shop.database().execute(ran_out, []).unwrap();
    wait_for_a_later_second();
    restart_after_a_gap(shop);
}

const SHIP_AND_CANCEL: &str = "effects.ship.on = ['order.paid', 'order.cancelled']";

#[test]
fn an_order_that_was_paid_during_a_gap_does_not_expire() {
    let mut shop = polling_shop(SHIP_AND_CANCEL);
    pay_in_time_during_a_gap(&mut shop);
    until_caught_up(&shop);
    shop.cli("resume --delivered").ok();
    shop.settle();
    assert_eq!(shop.order("O42")["state"], "paid");
    assert_eq!(heard(&shop), "");
}

#[test]
fn the_owner_hears_of_a_delivered_order_that_expired_as_its_source_is_not_polled() {
    let mut shop = Shop::new().with(SHIP_AND_CANCEL).start();
    pay_in_time_during_a_gap(&mut shop);
    shop.settle();
    assert_eq!(heard(&shop), "cancelled");
    shop.cli("sync").ok();
    shop.cli("resume --delivered").ok();
    assert_has(
        shop.cli("status").out,
        "undo whatever that cancellation did",
    );
}

#[test]
fn the_owner_hears_of_a_refunded_sale_that_is_not_delivered_again() {
    let mut shop = polling_shop("");
    back_up(&shop);
    let payment = sell(&shop, STRIPE);
    shop.stripe.step(&payment, refund("25.00"));
    restore(&mut shop);
    assert_held(&shop, &payment, "after_restore", "taken back");
    shop.cli("resume --deliver-again").ok();
    assert_has(shop.cli("status").out, "take its access away by hand");
}

#[test]
fn a_delivery_that_a_failed_refund_releases_is_in_doubt_after_a_gap() {
    for was_queued in [true, false] {
        let mut shop = polling_shop("");
        let payment = shop.checkout(STRIPE, "O42");
        shop.cli("pause").ok();
        let settled = shop.stripe.step(&payment, Step::Settle);
        let refunded = shop.stripe.step(&payment, refund("25.00"));
        let mut events = [settled, refunded.clone()];
        if !was_queued {
            events.reverse();
        }
        shop.announce_all(STRIPE, &events);
        shop.cli("resume").ok();
        let failed = with(&refunded["data"]["object"], json!({ "status": "failed" }));
        let failed = shop.stripe_event("refund.failed", failed);
        shop.set("sources.stripe.poll = 'off'");
        wait_for_a_later_second();
        restart_after_a_gap(&mut shop);
        shop.announce(STRIPE, &failed);
        assert_eq!(shop.order("O42")["state"], "paid");
        assert_eq!(heard(&shop), "");
    }
}
