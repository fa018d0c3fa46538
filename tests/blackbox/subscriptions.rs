//! Subscriptions, over real HTTP. `subscription_years` has what takes months.

use crate::harness::*;

pub const PLANS: &str = "
    products.pro = { name = 'Pro', stripe_price = ['pro', 'pro_yearly'], btcpay_plan = 'pro', keys = 'generate' }
    products.team = { name = 'Team', stripe_price = 'team', btcpay_plan = 'team', keys = 'generate' }
    effects.ship.on = ['order.paid', 'order.renewed', 'order.changed', 'order.ended', 'order.restored', 'order.revoked']
    effects.receipt.on = ['order.paid', 'order.renewed', 'order.changed', 'order.ended', 'order.restored']";

pub fn plan(code: &str) -> Sale {
    sale("50.00 USD").with_item(code, 1)
}

fn subscribing_shop(config: &str) -> Shop {
    Shop::new()
        .with(PLANS)
        .with(config)
        .alerting(&["payment.needs_review", "attention"])
        .start()
}

pub fn subscribe(shop: &Shop, kind: ProviderKind, sale: &Sale, is_trial: bool) -> String {
    let (id, events) = shop.provider(kind).subscribe(sale, is_trial);
    shop.announce_all(kind, &events);
    id
}

pub fn cycle(shop: &Shop, kind: ProviderKind, id: &str, step: Cycle) {
    shop.announce_all(kind, &shop.provider(kind).cycle(id, step));
}

for_both_providers!(
    a_subscription_is_one_order_with_one_key_from_trial_to_cancellation,
    a_change_of_plan_keeps_the_key,
    a_subscription_to_something_else_follows_unmatched,
    an_end_waits_for_the_provider_and_a_renewal_that_it_shows_prevents_it,
);

fn a_subscription_is_one_order_with_one_key_from_trial_to_cancellation(kind: ProviderKind) {
    let shop = subscribing_shop("");
    let id = subscribe(&shop, kind, &plan("pro"), true);
    let trial = shop.order(&id);
    assert_eq!(
        [&trial["access"], &trial["subscription"]["status"]],
        ["active", "trialing"]
    );
    assert_has(
        shop.public(&shop.page_path(&id)).text,
        "Your trial runs until",
    );

    for step in [Cycle::Renew, Cycle::RenewFromCredit, Cycle::Pause] {
        cycle(&shop, kind, &id, step);
    }
    assert!(!is_key_valid(&shop, &id));
    assert_eq!(stage(&shop, &shop.page_path(&id)), "ended");
    cycle(&shop, kind, &id, Cycle::Resume);
    assert!(is_key_valid(&shop, &id));
    assert!(shop.order(&id)["valid_until"].as_str() > trial["valid_until"].as_str());
    let manage = request(
        "POST",
        &format!("{}{}/manage", shop.server().public, shop.page_path(&id)),
        &[],
        None,
    );
    assert!(
        manage
            .header("location")
            .starts_with(&shop.provider(kind).url())
    );
    assert_has(
        Browser::sign_in(&shop).get("/subscribers").text,
        "buyer@example.com",
    );

    cycle(&shop, kind, &id, Cycle::Cancel);
    let order = shop.order(&id);
    assert_eq!(
        [&order["state"], &order["access"], &order["keys"]],
        [&json!("paid"), &json!("ended"), &trial["keys"]]
    );
    assert_eq!(heard(&shop), "paid renewed renewed ended restored ended");
    assert_eq!((shop.list("orders").len(), shop.alerts.count()), (1, 0));
    assert_eq!(
        shop.ledger()
            .iter()
            .filter(|entry| *entry == "sale 50.00")
            .count(),
        1
    );
    let mail = shop.smtp.mailbox().mail.clone();
    for (mail, words) in mail.iter().zip([
        "is paid",
        "is renewed",
        "is renewed",
        "has ended",
        "is back",
        "has ended",
    ]) {
        assert_has(&mail.message, words);
    }
    assert_eq!(mail.len(), 6);
}

fn a_change_of_plan_keeps_the_key(kind: ProviderKind) {
    let shop = subscribing_shop("");
    let id = subscribe(&shop, kind, &plan("pro"), false);
    let key = shop.order(&id)["keys"][0]["key"].clone();
    cycle(&shop, kind, &id, Cycle::Change("team", 1));
    assert_eq!(
        shop.order(&id)["keys"],
        json!([{ "product": "team", "key": key, "revoked": false }])
    );
    assert_eq!(heard(&shop), "paid changed");

    cycle(&shop, kind, &id, Cycle::Change("other", 1));
    assert_eq!(shop.alerted_of("unmatched_subscriber"), 1);
    assert!(is_key_valid(&shop, &id));
}

#[test]
fn seats_that_are_given_up_lose_their_keys_and_get_the_same_ones_back() {
    let shop = subscribing_shop("");
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Change("pro_yearly", 3));
    let keys = shop.order(&id)["keys"].clone();
    let are_valid = || {
        [0, 1, 2].map(|seat| {
            shop.key_call("check", json!({ "key": keys[seat]["key"] }))
                .json()["valid"]
                == true
        })
    };
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 2));
    assert_eq!(are_valid(), [true, true, false]);
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 3));
    assert_eq!((are_valid(), &shop.order(&id)["keys"]), ([true; 3], &keys));
}

fn a_subscription_to_something_else_follows_unmatched(kind: ProviderKind) {
    for (unmatched, alerts) in [("hold", 1), ("ignore", 0)] {
        let shop = subscribing_shop(&format!("sources.{kind}.unmatched = '{unmatched}'"));
        subscribe(&shop, kind, &plan("other"), false);
        assert_eq!(
            (shop.alerts.count(), shop.receiver.count(), shop.ledger()),
            (alerts, 0, vec!["sale 50.00".to_owned()])
        );
    }
}

fn an_end_waits_for_the_provider_and_a_renewal_that_it_shows_prevents_it(kind: ProviderKind) {
    let mut shop = subscribing_shop("products.pro.grace = '0s'");
    let id = subscribe(&shop, kind, &plan("pro"), false);
    shop.provider(kind).cycle(&id, Cycle::RenewFromCredit);
    shop.provider(kind).trouble().outage = Some(502);
    let make_due = |shop: &Shop| {
        shop.database()
            .execute("UPDATE subscriptions SET check_at = 1", [])
            .unwrap()
    };
    make_due(&shop);
    shop.wait_for_alert("subscriptions_unchecked");
    assert_eq!(heard(&shop), "paid");

    shop.provider(kind).trouble().outage = None;
    make_due(&shop);
    shop.restart();
    shop.settle();
    assert_eq!(heard(&shop), "paid renewed");
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}

#[test]
fn a_renewals_payment_raises_no_alert_even_if_its_invoice_is_never_told_of() {
    for sends_old_forms in [false, true] {
        let shop = subscribing_shop("");
        shop.stripe.records().sends_old_forms = sends_old_forms;
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        let events = shop.stripe.cycle(&id, Cycle::Renew);
        assert_eq!(events[0]["type"], "payment_intent.succeeded");
        shop.announce(STRIPE, &events[0]);
        assert_eq!(
            (heard(&shop).as_str(), shop.alerts.count()),
            ("paid renewed", 0)
        );
        shop.announce_all(STRIPE, &events[1..]);
        assert_eq!(
            (heard(&shop).as_str(), shop.ledger().len()),
            ("paid renewed", 2)
        );
    }
}

#[test]
fn only_a_refund_of_the_latest_period_takes_time_back() {
    let shop = subscribing_shop("");
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let mut ends = vec![shop.order(&id)["valid_until"].clone()];
    for _ in 0..2 {
        cycle(&shop, STRIPE, &id, Cycle::Renew);
        ends.push(shop.order(&id)["valid_until"].clone());
    }
    let payments = shop.stripe.payments_of(&id);
    for (refunded, end) in [(0, 2), (2, 1)] {
        shop.tell(STRIPE, &payments[refunded], refund("50.00"));
        assert_eq!(shop.order(&id)["valid_until"], ends[end]);
    }
    shop.tell(STRIPE, &payments[1], refund("50.00"));
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_eq!(
        heard(&shop),
        "paid renewed renewed revoked restored renewed"
    );
    assert_eq!(shop.alerts.count(), 0);
}

#[test]
fn a_subscription_that_was_sold_as_a_single_payment_is_joined_to_that_order() {
    let shop = subscribing_shop("");
    let (id, events) = shop.stripe.subscribe(&app("25.00 USD", 1), false);
    // An earlier version knew only the checkout and its payment.
    let first = shop.stripe.payments_of(&id).remove(0);
    let session = with(
        &events[2]["data"]["object"],
        json!({ "subscription": null, "payment_intent": first }),
    );
    shop.announce(
        STRIPE,
        &shop.stripe_event("checkout.session.completed", session),
    );
    let before = shop.order(&first);

    cycle(&shop, STRIPE, &id, Cycle::Renew);
    let order = shop.order(&id);
    assert_eq!(
        [&order["id"], &order["keys"]],
        [&before["id"], &before["keys"]]
    );
    assert_eq!(
        (heard(&shop).as_str(), shop.alerts.count()),
        ("paid renewed", 0)
    );
}

#[test]
fn a_subscription_pays_the_order_that_its_checkout_names_whichever_event_comes_first() {
    let shop = subscribing_shop("");
    let order = json!({ "amount": "50", "currency": "USD", "items": [{ "product": "pro" }] });
    shop.call("PUT", "/api/orders/O42", order);
    let id = subscribe(&shop, STRIPE, &plan("pro").for_order("O42"), true);
    assert_eq!(
        (&shop.order(&id)["id"], shop.list("orders").len()),
        (&json!("O42"), 1)
    );
}

#[test]
fn a_subscriber_from_before_the_start_is_held_once_and_can_be_accepted() {
    let shop = subscribing_shop("sources.stripe.since = '2100-01-01'");
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let first = shop.stripe.payments_of(&id).remove(0);
    assert_held(&shop, &first, "before_start", "delivered by hand");
    shop.cli(&format!("payments accept {first}")).ok();
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_eq!(
        (
            heard(&shop).as_str(),
            shop.stats()["payments_in_review"].as_i64()
        ),
        ("paid renewed", Some(0))
    );
}

#[test]
fn with_no_api_key_a_subscription_is_held() {
    let shop = subscribing_shop("sources.stripe = { api_key = '-', poll = '-' }");
    let (_, events) = shop.stripe.subscribe(&app("25.00 USD", 1), true);
    shop.announce(STRIPE, &events[1]);
    assert_held(
        &shop,
        events[1]["data"]["object"]["id"].as_str().unwrap(),
        "subscription_unjoined",
        "api_key",
    );
    shop.assert_nothing_delivered();
}

#[test]
fn an_invoice_that_names_anothers_plan_checkout_buys_no_credit() {
    let shop = subscribing_shop("");
    let id = subscribe(&shop, BTCPAY, &plan("pro"), false);
    let (real, forged) = (
        shop.btcpay.payments_of(&id).remove(0),
        shop.btcpay.open(&plan("pro")),
    );
    let checkout = shop.btcpay.records().invoices[&real]["checkout"].clone();
    shop.btcpay.records().invoices[&forged]["checkout"] = checkout;
    shop.tell(BTCPAY, &forged, Step::Settle);
    assert_held(&shop, &forged, "unmatched", "not one of your products");
}

#[test]
fn a_fixed_term_ends_once_even_if_the_server_was_down() {
    let mut shop = subscribing_shop("products.app.term = '1h'");
    shop.buy(STRIPE, "O42");
    assert!(is_key_valid(&shop, "O42"));
    assert_has(Browser::sign_in(&shop).get("/subscribers").text, "O42");
    stop(&mut shop);
    let sql = "UPDATE orders SET valid_until = 1, ends_at = 1, announce_end_at = 1; UPDATE entitlements SET valid_until = 1, ends_at = 1";
    shop.database().execute_batch(sql).unwrap();
    for _ in 0..2 {
        shop.restart();
        shop.settle();
    }
    let check = shop
        .key_call(
            "check",
            json!({ "key": shop.order("O42")["keys"][0]["key"] }),
        )
        .json();
    assert_eq!(
        [&check["valid"], &check["expired"], &check["revoked"]],
        [false, true, false]
    );
    assert_eq!(heard(&shop), "paid ended");
}

#[test]
fn the_manuals_subscription_guide_works() {
    let sample: toml::Table = project::sample("docs/subscriptions.md", "products.pro")
        .parse()
        .unwrap();
    let mut product = sample["products"]["pro"].clone();
    product["buy"] = STRIPE.into();
    let receipt = &sample["effects"]["receipt"];
    let shop = Shop::new()
        .with(&format!(
            "public_url = 'http://127.0.0.1'\nproducts.pro = {product}\neffects.receipt = {receipt}"
        ))
        .start();
    let id = subscribe(&shop, STRIPE, &plan("price_month"), false);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    cycle(&shop, STRIPE, &id, Cycle::Cancel);
    assert_has(shop.cli(&format!("orders show {id}")).ok(), "ended");
    assert_eq!(shop.smtp.mailbox().mail.len(), 3);
}

#[test]
fn a_resend_after_the_end_is_followed_by_the_end_again() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Cancel);
    shop.cli(&format!("orders resend {id} --effect ship")).ok();
    shop.settle();
    assert_eq!(heard(&shop), "paid ended paid ended");
}

#[test]
fn an_effect_that_heard_of_a_subscription_hears_its_renewals_after_its_filter_has_changed() {
    let mut shop = Shop::new()
        .with(PLANS)
        .with("effects.ship.products = ['pro']")
        .start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    shop.set("effects.ship.products = ['team']\nproducts.pro = '-'");
    shop.restart();
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_eq!(heard(&shop), "paid renewed");
}
