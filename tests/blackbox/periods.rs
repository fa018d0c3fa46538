//! One delivery for each period that is paid for, and none for one that is not.

use crate::{
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
};

fn box_shop(config: &str) -> Shop {
    Shop::new()
        .with(PLANS)
        .with("effects.ship.on = ['order.paid', 'order.renewed']")
        .with(config)
        .start()
}

#[test]
fn dismissed_months_are_not_delivered_when_a_later_one_starts_the_order() {
    let mut shop = box_shop("");
    let id = subscribe(&shop, STRIPE, &plan("max"), false);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    for payment in shop.stripe.payments_of(&id) {
        shop.cli(&format!("payments dismiss {payment}")).ok();
    }
    shop.set("products.max = { name = 'Max', stripe_price = 'max' }");
    shop.restart();
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_eq!(heard(&shop), "paid");
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}

#[test]
fn a_month_that_was_refunded_before_it_was_packed_does_not_go_out_with_the_next() {
    let shop = box_shop("effects.pack = { on = ['order.paid', 'order.renewed'], type = 'manual' }");
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_eq!(shop.list("intents?state=pending&effect=pack").len(), 1);
    assert_eq!(heard(&shop), "paid renewed");
}

#[test]
fn a_renewal_waits_while_its_own_payment_is_being_refunded() {
    for (action, calls) in [("retry", "paid"), ("cancel", "paid renewed")] {
        let shop = box_shop("");
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        shop.cli("pause").ok();
        cycle(&shop, STRIPE, &id, Cycle::Renew);
        let payment = &shop.stripe.payments_of(&id)[1];
        let refund = shop
            .cli(&format!("payments refund {payment} --json"))
            .json();
        shop.stripe.trouble().outage = Some(403);
        shop.cli("resume").ok();
        until("it waits", || shop.cli("status").out.contains("under way"));
        until("the refund has failed", || {
            shop.list("intents?state=failed").len() == 1
        });

        shop.stripe.trouble().outage = None;
        assert_eq!(shop.act_on(&refund, action).status, 200);
        shop.settle();
        assert_eq!(heard(&shop), calls);
        assert_lacks(shop.cli("status").out, "under way");
    }
}

#[test]
fn a_delivery_that_waits_for_keys_goes_out_once_its_seats_are_given_up() {
    let shop = box_shop("products.pro.keys = 'pool'");
    shop.write("keys.txt", "KEY-0001\nKEY-0002\n");
    shop.cli("keys import pro keys.txt").ok();
    let id = subscribe(&shop, STRIPE, &sale("50.00 USD").with_item("pro", 3), false);
    assert_eq!(heard(&shop), "");
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 2));
    assert_eq!(heard(&shop), "paid");

    shop.write("keys.txt", "key-0001\nkey-0003\n");
    assert_eq!(
        shop.cli("keys import pro keys.txt --json").json()["added"],
        1
    );
    shop.write("keys.txt", "KEY0002\n");
    assert_eq!(
        shop.cli("keys import pro keys.txt --json").json()["added"],
        0
    );
}

#[test]
fn credit_that_reopens_an_order_whose_money_has_all_gone_back_is_reported() {
    let shop = box_shop("");
    let (id, events) = shop.stripe.subscribe(&plan("pro"), false);
    shop.stripe.records().invoices[0]["lines"]["data"][0]["period"]["end"] = json!(now() - 1);
    shop.announce_all(STRIPE, &events);
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
    cycle(&shop, STRIPE, &id, Cycle::RenewFromCredit);
    assert_has(shop.cli("status").out, "through a free period or credit");
}

#[test]
fn a_trial_that_puts_off_the_billing_day_is_no_renewal() {
    let shop = box_shop("");
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let before = shop.order(&id)["valid_until"].clone();
    let events = shop.stripe.cycle(&id, Cycle::RenewFromCredit);
    let mut records = shop.stripe.records();
    records.subscriptions[&id].object["trial_end"] = json!(records.subscriptions[&id].paid_until);
    drop(records);
    shop.announce_all(STRIPE, &events);
    assert!(shop.order(&id)["valid_until"].as_str() > before.as_str());
    assert_eq!(heard(&shop), "paid");
}

#[test]
fn a_renewal_that_was_dismissed_before_it_was_recognised_can_be_accepted() {
    let shop = box_shop("");
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let events = shop.stripe.cycle(&id, Cycle::Renew);
    let payment = &shop.stripe.payments_of(&id)[1];
    shop.stripe.trouble().outage = Some(503);
    shop.send(STRIPE, &events[0]);
    shop.cli(&format!("payments dismiss {payment}")).ok();
    shop.stripe.trouble().outage = None;
    shop.announce_all(STRIPE, &events[1..]);
    assert_eq!(heard(&shop), "paid");
    shop.cli(&format!("payments accept {payment}")).ok();
    shop.settle();
    assert_eq!(heard(&shop), "paid renewed");
}

#[test]
fn an_invoice_for_past_usage_or_for_a_change_buys_no_period_even_at_the_first_look() {
    let usage = json!({ "type": "subscription", "period": { "end": now() - 1 } });
    let prorated = |amount| json!({ "proration": true, "amount": amount, "period": { "end": now() + 86_400 } });
    for lines in [json!([usage]), json!([prorated(-5), prorated(10)])] {
        let shop = box_shop("");
        let (id, events) = shop.stripe.subscribe(&plan("pro"), false);
        shop.stripe.cycle(&id, Cycle::Renew);
        let mut records = shop.stripe.records();
        records.invoices[1]["billing_reason"] = json!("subscription_update");
        records.invoices[1]["lines"]["data"] = lines;
        drop(records);
        shop.announce_all(STRIPE, &events);
        assert_eq!(heard(&shop), "paid");
        shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
        assert!(!is_key_valid(&shop, &id));
    }
}

#[test]
fn a_subscriber_from_before_our_time_is_reported_with_each_payment_until_one_is_accepted() {
    let shop = box_shop("");
    let (id, events) = shop.btcpay.subscribe(&plan("pro"), false);
    shop.btcpay.records().subscribers[&id].created -= 60 * 86_400;
    shop.announce_all(BTCPAY, &events);
    let notice = shop.get("/api/attention")["notices"][0]["id"].clone();
    let dismiss = format!("/api/notices/{}/dismiss", notice.as_str().unwrap());
    assert_eq!(shop.post(&dismiss).status, 204);

    cycle(&shop, BTCPAY, &id, Cycle::Renew);
    assert_has(shop.cli("status").out, "has got nothing");
    let payment = &shop.btcpay.payments_of(&id)[1];
    for _ in 0..2 {
        assert_has(
            shop.cli(&format!("payments accept {payment}")).ok(),
            "is paid",
        );
    }
    cycle(&shop, BTCPAY, &id, Cycle::Renew);
    assert_eq!(heard(&shop), "paid renewed");
    assert!(is_key_valid(&shop, &id));
}

#[test]
fn a_few_more_days_at_btcpay_are_no_renewal_and_a_resend_keeps_to_its_source() {
    let shop = box_shop("effects.ship.sources = ['btcpay']\neffects.receipt.sources = ['stripe']");
    let id = subscribe(&shop, BTCPAY, &plan("pro"), false);
    shop.btcpay.records().subscribers[&id].paid_until += 2 * 86_400;
    cycle(&shop, BTCPAY, &id, Cycle::Resume);
    assert_eq!(heard(&shop), "paid");
    assert_has(shop.cli(&format!("orders resend {id}")).ok(), "ship");
    assert_eq!(shop.list("intents?effect=receipt").len(), 0);
}

#[test]
fn a_pass_that_ran_out_while_it_waited_for_its_key_is_reported() {
    let shop = box_shop("products.app.keys = 'pool'\nproducts.app.term = '1s'");
    shop.buy(STRIPE, "O42");
    import_keys(&shop, 0..1);
    assert_has(shop.cli("status").out, "its access was running out");
}

#[test]
fn a_billing_day_that_is_put_off_twice_before_we_look_is_no_renewal() {
    let shop = box_shop("");
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    shop.stripe.cycle(&id, Cycle::PutOffBillingDay);
    cycle(&shop, STRIPE, &id, Cycle::PutOffBillingDay);
    assert_eq!(heard(&shop), "paid");
    cycle(&shop, STRIPE, &id, Cycle::RenewFromCredit);
    assert_eq!(heard(&shop), "paid renewed");
}

#[test]
fn one_payment_for_two_subscriptions_renews_both_and_is_booked_once() {
    let shop = box_shop("");
    let ids = [(); 2].map(|()| subscribe(&shop, STRIPE, &plan("pro"), false));
    let before = shop.order(&ids[1])["valid_until"].clone();
    let mut events = shop.stripe.cycle(&ids[0], Cycle::Renew);
    events.extend(shop.stripe.cycle(&ids[1], Cycle::Renew).split_off(1));
    let shared = shop.stripe.payments_of(&ids[0]).remove(1);
    events[0]["data"]["object"]["amount_received"] = json!(10_000);
    shop.stripe.records().invoices[3]["payments"]["data"][0]["payment"]["payment_intent"] =
        json!(shared);
    shop.announce_all(STRIPE, &events);
    ids.iter()
        .for_each(|id| cycle(&shop, STRIPE, id, Cycle::Resume));

    assert_eq!(heard(&shop), "paid paid renewed renewed");
    for id in &ids {
        assert!(shop.order(id)["valid_until"].as_str() > before.as_str());
    }
    let booked: f64 = shop
        .list("ledger")
        .iter()
        .map(|entry| entry["amount"].as_str().unwrap().parse::<f64>().unwrap())
        .sum();
    assert_eq!(booked, 200.0);
    assert_has(shop.cli("status").out, "changes only the first");
}

#[test]
fn a_payment_that_has_bought_a_period_or_part_of_an_order_pays_no_other() {
    let shop = box_shop("");
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    shop.register("O42", "50.00 USD");
    shop.register("O43", "50.00 USD");
    let [first, second] = [(); 2].map(|()| shop.pay(STRIPE, &sale("25.00 USD").for_order("O42")));
    shop.cli(&format!("payments accept {first}")).ok();
    for payment in [&second, &shop.stripe.payments_of(&id)[1]] {
        let accept = shop.cli(&format!("payments accept {payment} --order O43"));
        assert_has(accept.failed(), "has already paid another order");
    }
}

#[test]
fn a_renewal_that_was_accepted_for_something_else_is_reported() {
    let shop = box_shop("");
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let events = shop.stripe.cycle(&id, Cycle::Renew);
    shop.stripe.trouble().outage = Some(503);
    shop.send(STRIPE, &events[0]);
    let payment = &shop.stripe.payments_of(&id)[1];
    shop.cli(&format!("payments accept {payment} --product team"))
        .ok();
    shop.stripe.trouble().outage = None;
    shop.announce_all(STRIPE, &events[1..]);
    assert_has(shop.cli("status").out, "its buyer has both");
}

#[test]
fn a_one_off_invoice_that_names_a_subscriptions_order_does_not_buy_it_for_good() {
    let shop = box_shop("");
    let order = json!({ "amount": "50", "currency": "USD", "items": [{ "product": "pro" }] });
    shop.call("PUT", "/api/orders/O42", order);
    let invoice = shop.pay(BTCPAY, &sale("50.00 USD").for_order("O42"));
    assert_held(&shop, &invoice, "claim_conflict", "is a one-off payment");
    assert_eq!(heard(&shop), "");
}
