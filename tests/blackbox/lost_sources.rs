//! A source is removed, given another account or left unread, while buyers are still paying there.

use crate::{
    buy_links::selling_shop,
    harness::*,
    lost_sales::{back_up, restore},
    subscriptions::{PLANS, plan, subscribe},
};

#[test]
fn a_running_subscription_that_nobody_can_be_asked_about_is_reported() {
    for is_removed in [true, false] {
        let mut shop = Shop::new().with(PLANS).start();
        subscribe(&shop, STRIPE, &plan("pro"), false);
        stop(&mut shop);
        if is_removed {
            shop.set("sources.stripe = '-'");
        } else {
            shop.stripe.records().subscriptions.clear();
        }
        let is_due = "UPDATE subscriptions SET check_at = 0";
        shop.database().execute(is_due, []).unwrap();
        shop.restart();
        shop.settle();
        assert_has(shop.cli("status").out, "was running, but stripe");
    }
}

#[test]
fn an_open_checkout_that_nobody_can_be_asked_about_is_reported() {
    for is_removed in [true, false] {
        let mut shop = selling_shop("products.app.buy = ['btcpay']", 5);
        shop.register("O42", "25.00 USD");
        shop.call(
            "POST",
            "/api/orders/O42/checkout",
            json!({ "source": "stripe" }),
        );
        stop(&mut shop);
        if is_removed {
            shop.set("sources.stripe = '-'");
        }
        let is_due = "UPDATE checkouts SET check_at = 0, id = 'cs_test_of_another_account'";
        assert_eq!(shop.database().execute(is_due, []).unwrap(), 1);
        shop.restart();
        shop.settle();
        assert_has(shop.cli("status").out, "had a checkout open at stripe");
    }
}

#[test]
fn a_source_that_was_left_out_of_the_copy_is_in_doubt_when_it_returns() {
    let mut shop = Shop::started();
    let with_btcpay = shop.config.clone();
    shop.set("sources.btcpay = '-'");
    shop.restart();
    back_up(&shop);
    let (payment, _) = sell_unseen(&shop, BTCPAY);
    restore(&mut shop);
    shop.config = with_btcpay;
    shop.restart();
    shop.cli("sync").ok();
    assert_held(&shop, &payment, "after_restore", "delivered already");
}

#[test]
fn a_first_poll_that_cannot_reach_the_sources_start_is_reported() {
    let mut shop = Shop::started();
    stop(&mut shop);
    let forty_days_ago = "UPDATE sources SET since = since - 40 * 86400000";
    shop.database().execute(forty_days_ago, []).unwrap();
    shop.cli("sync").ok();
    assert_has(shop.cli("status").out, "may have been missed");
}
