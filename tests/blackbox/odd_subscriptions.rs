//! Subscriptions whose money and access could come apart: a second one for an order, a late payment, a proration.

use crate::{
    buy_links::{checkout_of, run_out, try_to_buy},
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
};

fn shop_with_order() -> Shop {
    let shop = Shop::new().with(PLANS).start();
    let order = json!({ "amount": "50.00", "currency": "USD", "items": [{ "product": "pro" }] });
    assert_eq!(shop.call("PUT", "/api/orders/O42", order).status, 201);
    shop
}

fn refund_and_cancel(shop: &Shop, id: &str) {
    shop.tell(STRIPE, &shop.stripe.payments_of(id)[0], refund("50.00"));
    cycle(shop, STRIPE, id, Cycle::Cancel);
}

#[test]
fn an_order_follows_the_second_subscription_when_its_first_is_refunded() {
    for is_refunded_first in [false, true] {
        let (shop, sale) = (shop_with_order(), plan("pro").for_order("O42"));
        let first = subscribe(&shop, STRIPE, &sale, false);
        if is_refunded_first {
            refund_and_cancel(&shop, &first);
        }
        let second = subscribe(&shop, STRIPE, &sale, false);
        if is_refunded_first {
            shop.cli(&format!(
                "payments accept {}",
                shop.stripe.payments_of(&second)[0]
            ))
            .ok();
            shop.settle();
        } else {
            refund_and_cancel(&shop, &first);
        }
        cycle(&shop, STRIPE, &second, Cycle::Renew);

        assert_eq!(shop.order("O42")["subscription"]["id"], second);
        assert!(is_key_valid(&shop, "O42"));
        let story = if is_refunded_first {
            "paid revoked restored renewed"
        } else {
            "paid renewed"
        };
        assert_eq!(heard(&shop), story);
        assert_has(shop.cli("status").out, "Nothing needs you");
    }
}

#[test]
fn an_order_that_is_paid_outright_no_longer_ends_with_its_refunded_subscription() {
    let shop = shop_with_order();
    refund_and_cancel(
        &shop,
        &subscribe(&shop, STRIPE, &plan("pro").for_order("O42"), false),
    );
    let payment = shop.pay(STRIPE, &sale("50.00 USD").for_order("O42"));
    assert_has(
        shop.cli(&format!("payments accept {payment}")).ok(),
        "its access never ends",
    );
    shop.settle();
    assert!(is_key_valid(&shop, "O42"));
}

#[test]
fn a_first_period_whose_refund_fails_after_a_renewal_is_no_duplicate() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    let refunded = shop
        .stripe
        .step(&shop.stripe.payments_of(&id)[0], refund("50.00"));
    let failed = with(&refunded["data"]["object"], json!({ "status": "failed" }));
    shop.announce_all(
        STRIPE,
        &[refunded, shop.stripe_event("refund.failed", failed)],
    );
    assert_eq!(shop.stats()["payments_in_review"], 0);
}

#[test]
fn a_payment_link_stands_only_for_the_price_that_it_sold() {
    for is_heard_in_time in [true, false] {
        let shop = Shop::new().with(PLANS).start();
        let (id, events) = shop.stripe.subscribe(&app("25.00 USD", 1), false);
        if is_heard_in_time {
            shop.announce_all(STRIPE, &events);
        }
        cycle(&shop, STRIPE, &id, Cycle::Change("dearer", 1));
        assert_has(
            shop.cli("status").out,
            "item \"dearer\" is not one of your products",
        );
    }
}

#[test]
fn a_payment_that_comes_after_the_cancellation_is_put_before_the_owner() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Cancel);
    wait_for_a_later_second();
    let events = shop.stripe.cycle(&id, Cycle::Renew);
    shop.stripe.records().subscriptions[&id].object["status"] = json!("canceled");
    shop.announce_all(STRIPE, &events);
    assert_has(
        shop.cli("status").out,
        "after its subscription was cancelled",
    );
}

/// A line of a proration that ends in so many days.
fn proration(amount: i64, days: i64) -> Value {
    let parent = json!({ "type": "subscription_item_details", "subscription_item_details": { "proration": true } });
    json!({ "amount": amount, "period": { "end": now() + days * 86_400 }, "parent": parent })
}

#[test]
fn a_proration_buys_time_only_up_to_the_first_billing_day_or_for_a_longer_interval() {
    let cases = [
        ("subscription_create", vec![proration(2000, 42)], true),
        (
            "subscription_update",
            vec![proration(-2500, 15), proration(25_000, 350)],
            true,
        ),
        (
            "subscription_update",
            vec![proration(-2500, 45), proration(5000, 45)],
            false,
        ),
        (
            "subscription_threshold",
            vec![json!({ "type": "subscription", "period": { "end": now() + 45 * 86_400 } })],
            false,
        ),
    ];
    for (reason, lines, buys_time) in cases {
        let shop = Shop::new().with(PLANS).start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        let before = shop.order(&id)["valid_until"].clone();
        let events = shop.stripe.cycle(&id, Cycle::Renew);
        let mut records = shop.stripe.records();
        records.invoices[1]["billing_reason"] = json!(reason);
        records.invoices[1]["lines"]["data"] = json!(lines);
        drop(records);
        shop.announce_all(STRIPE, &events);
        assert_eq!(
            shop.order(&id)["valid_until"] != before,
            buys_time,
            "{reason}"
        );
    }
}

#[test]
fn an_end_that_stripe_knows_nothing_of_is_put_before_the_owner() {
    let shop = Shop::new()
        .with(PLANS)
        .with("products.pro.grace = '0s'")
        .start();
    let (id, events) = shop.stripe.subscribe(&plan("pro"), false);
    shop.stripe.records().invoices[0]["billing_reason"] = json!("subscription_threshold");
    shop.announce_all(STRIPE, &events);
    assert!(!is_key_valid(&shop, &id));
    assert_has(
        shop.cli("status").out,
        "still calls its subscription active",
    );
}

#[test]
fn a_late_invoice_for_a_subscribers_credit_cannot_buy_its_product_for_good() {
    let shop = Shop::new().with(PLANS).start();
    let (id, _) = shop.btcpay.subscribe(&plan("pro"), false);
    let invoice = shop.btcpay.payments_of(&id).remove(0);
    shop.change_invoice(
        &invoice,
        "Expired/PaidLate",
        "50.00",
        "InvoicePaidAfterExpiration",
    );
    assert_held(&shop, &invoice, "paid_late", "nobody was credited");
    assert_has(
        shop.cli(&format!("payments accept {invoice} --product pro"))
            .failed(),
        "pays no order",
    );
    assert_eq!(shop.list("orders").len(), 0);
}

#[test]
fn an_overdue_period_that_is_paid_after_a_newer_one_is_announced_too() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let overdue_events = shop.stripe.cycle(&id, Cycle::Renew);
    let overdue = shop.stripe.records().invoices.pop().unwrap();
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_eq!(heard(&shop), "paid renewed");

    shop.stripe.records().invoices.push(overdue);
    shop.announce_all(STRIPE, &overdue_events);
    assert_eq!(heard(&shop), "paid renewed renewed");
}

#[test]
fn a_subscription_pays_an_order_that_it_names_only_with_its_goods_or_its_price() {
    let cases = [
        ("other", "5.00 USD", false, json!([]), "held"),
        ("other", "500.00 USD", true, json!([]), "held"),
        (
            "other",
            "5.00 USD",
            false,
            json!([{ "product": "app" }]),
            "held",
        ),
        (
            "pro",
            "500.00 USD",
            false,
            json!([{ "product": "team" }]),
            "held",
        ),
        ("other", "500.00 USD", false, json!([]), "paid"),
        (
            "pro",
            "5.00 USD",
            true,
            json!([{ "product": "pro" }]),
            "paid",
        ),
    ];
    let shop = Shop::new().with(PLANS).start();
    for (number, (code, price, is_trial, items, state)) in cases.into_iter().enumerate() {
        let id = number.to_string();
        let order = json!({ "amount": "500", "currency": "USD", "items": items });
        shop.call("PUT", &format!("/api/orders/{id}"), order);
        let sale = sale(price).with_item(code, 1).for_order(&id);
        subscribe(&shop, STRIPE, &sale, is_trial);
        assert_eq!(shop.order(&id)["state"], state, "{id}");
    }
    assert_eq!(heard(&shop), "paid paid");
}

#[test]
fn an_invoice_for_a_subscribers_credit_that_is_only_marked_settled_is_held() {
    let shop = Shop::new().with(PLANS).start();
    let (id, _) = shop.btcpay.subscribe(&plan("pro"), false);
    let invoice = shop.btcpay.payments_of(&id).remove(0);
    shop.btcpay.records().subscribers.clear();
    for checkout in shop.btcpay.records().plan_checkouts.values_mut() {
        checkout["subscriber"] = Value::Null;
    }
    shop.change_invoice(&invoice, "Settled/Marked", "0", "InvoiceSettled");
    assert_held(&shop, &invoice, "paid_partial", "lacks credit");
    shop.cli(&format!("payments dismiss {invoice}")).ok();
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}

#[test]
fn an_invoice_for_credit_that_is_marked_settled_when_partly_paid_stays_held() {
    let shop = Shop::new().with(PLANS).start();
    let (id, _) = shop.btcpay.subscribe(&plan("pro"), false);
    let invoice = shop.btcpay.payments_of(&id).remove(0);
    shop.change_invoice(&invoice, "Settled/Marked", "48", "InvoiceSettled");
    assert_held(
        &shop,
        &invoice,
        "paid_partial",
        "only 48.00 USD of 50.00 USD",
    );
}

fn a_subscribers_seat_stays_reserved_while_their_first_payment_confirms(kind: ProviderKind) {
    let shop = Shop::new()
        .with(PLANS)
        .with(&format!("products.pro.buy = ['{kind}']"))
        .start();
    let config = paidonce::config::Config::load(&shop.path("paidonce.toml")).unwrap();
    let provider = shop.provider(kind);
    provider.put_on_sale(&config.catalogue.for_sale["pro"]);
    let fields = [("source", kind), ("email", "zoe@example.com")];
    let answer = try_to_buy(&shop, "pro", 0, &fields).unwrap();
    let checkout = checkout_of(&shop, kind, answer.header("location"));
    let order = checkout.sale.order.clone().unwrap();

    let mut invoice = String::new();
    if kind == STRIPE {
        let (_, events) = provider.subscribe(&checkout.sale, false);
        let changes =
            json!({ "id": checkout.id, "status": "complete", "payment_status": "unpaid" });
        let session = with(&events[2]["data"]["object"], changes);
        shop.stripe_event("checkout.session.completed", session);
    } else {
        invoice = provider.open(&sale("50.00 USD"));
        let plan_checkout =
            json!({ "isExpired": true, "planStarted": false, "invoiceId": invoice });
        let mut records = shop.btcpay.records();
        records.created.shift_remove(&checkout.id);
        records
            .plan_checkouts
            .insert(checkout.id.clone(), plan_checkout);
    }
    for (at_stripe, at_btcpay, state) in [
        ("open", "Processing", "open"),
        ("void", "Invalid", "cancelled"),
    ] {
        if kind == STRIPE {
            shop.stripe.records().invoices[0]["status"] = json!(at_stripe);
        } else {
            shop.btcpay.records().set(&invoice, at_btcpay, None);
        }
        run_out(&shop, &checkout);
        shop.settle();
        assert_eq!(shop.order(&order)["state"], state);
    }
}

for_both_providers!(a_subscribers_seat_stays_reserved_while_their_first_payment_confirms);

#[test]
fn a_deleted_subscriber_who_returns_for_a_new_order_pays_that_one() {
    let shop = Shop::new().with(PLANS).start();
    for id in ["first", "second"] {
        let order = json!({ "amount": "50", "currency": "USD", "items": [{ "product": "pro" }] });
        shop.call("PUT", &format!("/api/orders/{id}"), order);
    }
    let id = subscribe(&shop, BTCPAY, &plan("pro").for_order("first"), false);
    let mut records = shop.btcpay.records();
    records.subscribers[&id].sale.order = Some("second".to_owned());
    records.subscribers[&id].created += 1;
    drop(records);
    cycle(&shop, BTCPAY, &id, Cycle::Renew);
    assert_eq!(
        ["first", "second"].map(|id| is_key_valid(&shop, id)),
        [false, true]
    );
    let mut calls: Vec<String> = heard(&shop).split(' ').map(str::to_owned).collect();
    calls.sort();
    assert_eq!(calls, ["ended", "paid", "paid"]);
}

#[test]
fn an_unknown_subscription_that_is_paid_outside_stripe_is_held() {
    let shop = Shop::new().with(PLANS).start();
    let (_, events) = shop.stripe.subscribe(&plan("other"), true);
    let mut records = shop.stripe.records();
    let changes = json!({ "subtotal": 5000, "total": 5000, "amount_paid_off_stripe": 5000 });
    records.invoices[0] = with(&records.invoices[0], changes);
    let invoice = records.invoices[0]["id"].as_str().unwrap().to_owned();
    drop(records);
    shop.announce_all(STRIPE, &events);
    assert_held(&shop, &invoice, "unmatched", "not one of your products");
}

#[test]
fn after_a_full_refund_a_credit_restores_nothing_and_money_that_buys_no_time_is_reported() {
    for (step, state, is_reported) in [
        (Cycle::RenewFromCredit, "revoked", false),
        (Cycle::Renew, "paid", true),
    ] {
        let shop = Shop::new().with(PLANS).start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
        let events = shop.stripe.cycle(&id, step);
        shop.stripe.records().invoices[1]["lines"]["data"] = json!([]);
        shop.announce_all(STRIPE, &events);
        assert_eq!(shop.order(&id)["state"], state);
        let status = shop.cli("status").out;
        assert_eq!(
            status.contains("still calls its subscription active"),
            is_reported
        );
    }
}
