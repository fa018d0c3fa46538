//! Changes of plan that start a period out of turn, or meet a refund.

use crate::{
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
    unpaid_invoices::seats,
};

/// Bills a new period of the `price` at once, less a credit for unused time. Amounts are in cents.
fn switch(shop: &Shop, id: &str, price: &'static str, days: i64, cost: i64, due: i64) {
    shop.stripe.cycle(id, Cycle::Renew);
    {
        let mut records = shop.stripe.records();
        let count = records.invoices.len();
        let unused = records.invoices[count - 2]["lines"]["data"][0]["period"].clone();
        // No two switches end in the same second.
        let period = json!({ "start": now(), "end": now() + days * 86_400 + count as i64 });
        let lines = json!([
            { "type": "subscription", "price": price, "quantity": 1, "amount": cost, "period": period },
            { "proration": true, "price": "pro", "quantity": 1, "amount": -1000, "period": unused },
        ]);
        let changes = json!({
            "billing_reason": "subscription_update", "amount_due": due, "lines": { "data": lines },
        });
        records.invoices[count - 1] = with(&records.invoices[count - 1], changes);
    }
    cycle(shop, STRIPE, id, Cycle::Change(price, 1));
}

#[test]
fn a_switch_is_a_renewal_only_if_money_pays_for_most_of_it() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    switch(&shop, &id, "pro_yearly", 365, 10_000, 9000);
    assert_eq!(heard(&shop), "paid renewed");
    switch(&shop, &id, "pro", 30, 1000, 0);
    switch(&shop, &id, "pro_yearly", 365, 10_000, 3);
    assert_eq!(heard(&shop), "paid renewed");
    assert_eq!(shop.order(&id)["access"], "active");
}

#[test]
fn a_change_waits_while_a_refund_has_ended_the_order() {
    let shop = Shop::new()
        .with(PLANS)
        .with("sources.stripe.since = '2020-01-01'")
        .start();
    let (id, events) = shop.stripe.subscribe(&plan("pro"), false);
    {
        let first = &mut shop.stripe.records().invoices[0];
        first["created"] = json!(now() - 31 * 86_400);
        first["lines"]["data"][0]["period"]["end"] = json!(now() - 86_400);
    }
    shop.announce_all(STRIPE, &events);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[1], refund("50"));
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 5));
    assert_eq!(heard(&shop), "paid renewed ended");
    assert_eq!(seats(&shop, &id), 1);

    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_eq!(seats(&shop, &id), 5);
}

#[test]
fn a_payment_for_a_change_does_not_deliver_a_first_period_that_was_refunded() {
    let shop = Shop::new()
        .with(PLANS)
        .with("effects.pack = { on = ['order.paid', 'order.renewed'], type = 'manual' }")
        .start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    shop.stripe.cycle(&id, Cycle::Renew);
    {
        let mut records = shop.stripe.records();
        let period = records.invoices[0]["lines"]["data"][0]["period"].clone();
        let line = json!({ "proration": true, "price": "pro", "quantity": 2, "amount": 200, "period": period });
        let changes =
            json!({ "billing_reason": "subscription_update", "lines": { "data": [line] } });
        records.invoices[1] = with(&records.invoices[1], changes);
    }
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 2));
    assert_eq!(shop.list("tasks").len(), 1);
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
    assert_eq!(shop.order(&id)["state"], "paid");
    assert_eq!(shop.list("tasks").len(), 0);

    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_eq!(shop.list("tasks").len(), 1);
}

#[test]
fn a_renewal_goes_to_the_effects_of_the_plan_that_it_was_billed_for() {
    for (product, calls) in [("pro", "paid changed renewed"), ("team", "changed")] {
        let shop = Shop::new()
            .with(PLANS)
            .with(&format!("effects.ship.products = ['{product}']"))
            .start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        shop.stripe.cycle(&id, Cycle::Renew);
        cycle(&shop, STRIPE, &id, Cycle::Change("team", 1));
        assert_eq!(heard(&shop), calls);
    }
}

#[test]
fn a_retired_products_parcels_are_still_packed_or_reported() {
    for (change, on, to_dos, report) in [
        (Cycle::Change("pro", 2), "order.renewed", 2, "2 × Pro"),
        (Cycle::Change("team", 1), "order.renewed", 1, "was not told"),
        (Cycle::Change("pro", 1), "order.ended", 1, "must be shipped"),
    ] {
        let mut shop = Shop::new()
            .with(PLANS)
            .with("effects.ship = '-'\nproducts.pro.ship_to = 'DE'")
            .with(&format!(
                "effects.pack = {{ on = ['order.paid', '{on}'], type = 'manual' }}"
            ))
            .with("effects.pack.products = ['pro', 'team', 'app']")
            .start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        cycle(&shop, STRIPE, &id, change);
        shop.set("products.pro = '-'\nproducts.team = '-'\neffects.pack.products = ['app']");
        shop.restart();
        cycle(&shop, STRIPE, &id, Cycle::Renew);
        assert_eq!(shop.list("tasks").len(), to_dos);
        assert_has(shop.cli("status").out, report);
    }
}

#[test]
fn there_is_one_parcel_for_each_period_that_is_paid_whatever_becomes_of_the_first() {
    let shop = Shop::new()
        .with(PLANS)
        .with("effects.pack = { on = ['order.paid', 'order.renewed'], type = 'manual' }")
        .start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
    assert_eq!(shop.list("tasks").len(), 1);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_eq!(shop.list("tasks").len(), 2);

    let failed = with(
        &shop.stripe.records().refunds[0],
        json!({ "status": "failed" }),
    );
    shop.announce(STRIPE, &shop.stripe_event("refund.failed", failed));
    assert_eq!(shop.list("intents?state=pending&effect=pack").len(), 3);
}

#[test]
fn a_refunded_first_period_loses_its_to_do_after_a_later_one_is_done() {
    let shop = Shop::new()
        .with(PLANS)
        .with("effects.pack = { on = ['order.paid', 'order.renewed'], type = 'manual' }")
        .start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    shop.act_on(&shop.list("intents?effect=pack")[0], "done");
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
    assert_eq!(shop.list("tasks").len(), 0);
}

#[test]
fn a_paid_period_is_a_renewal_although_a_trial_ends_with_it() {
    for is_paid_late in [false, true] {
        let shop = Shop::new().with(PLANS).start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        let events = shop.stripe.cycle(&id, Cycle::Renew);
        {
            let mut records = shop.stripe.records();
            let renewal = records.invoices[1].clone();
            let line = with(&renewal["lines"]["data"][0], json!({ "amount": 0 }));
            records.subscriptions[&id].object["trial_end"] = line["period"]["end"].clone();
            let trial = json!({
                "id": "in_trial", "billing_reason": "subscription_update", "total": 0, "amount_due": 0, "amount_paid": 0,
                "lines": { "data": [line] }, "payments": { "data": [] },
            });
            records.invoices.push(with(&renewal, trial));
        }
        if is_paid_late {
            shop.stripe.records().invoices[1]["status"] = json!("open");
            cycle(&shop, STRIPE, &id, Cycle::Change("pro", 1));
            assert_eq!(heard(&shop), "paid");
            shop.stripe.records().invoices[1]["status"] = json!("paid");
        }
        shop.announce_all(STRIPE, &events);
        assert_eq!(heard(&shop), "paid renewed");
    }
}

#[test]
fn a_failed_first_delivery_is_cancelled_by_its_refund_after_a_renewal_has_gone_out() {
    let shop = Shop::new().with(PLANS).start();
    shop.receiver.answer_with([Response::status(422)]);
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_eq!(shop.list("intents?state=failed").len(), 1);
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
    assert_eq!(shop.list("intents?state=failed").len(), 0);
}
