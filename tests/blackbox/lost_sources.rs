//! A source is removed, or given another account, while buyers are still paying there.

use crate::{
    buy_links::selling_shop,
    harness::*,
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
    for change in ["sources.btcpay = '-'", "sources.btcpay.store_id = 'Other'"] {
        let mut shop = selling_shop("products.app.buy = ['stripe']", 5);
        shop.register("O42", "25.00 USD");
        shop.call(
            "POST",
            "/api/orders/O42/checkout",
            json!({ "source": "btcpay" }),
        );
        stop(&mut shop);
        shop.set(change);
        shop.btcpay.records().invoices.clear();
        let is_due = "UPDATE checkouts SET check_at = 0";
        assert_eq!(shop.database().execute(is_due, []).unwrap(), 1);
        shop.restart();
        shop.settle();
        assert_has(shop.cli("status").out, "had a checkout open at btcpay");
    }
}
