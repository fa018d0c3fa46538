//! Stripe invoices that are open, or that count as paid although no money came.

use crate::{
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
};

#[test]
fn an_invoice_that_credit_notes_have_cleared_pays_no_order() {
    for (credited, words) in [(2500, "a credit note cleared"), (1000, "10.00 USD short")] {
        let shop = Shop::started();
        shop.register("O42", "25.00 USD");
        let invoice = json!({
            "id": "in_1", "status": "paid", "currency": "usd", "metadata": { "order_id": "O42" }, "total": 2500,
            "amount_due": 2500 - credited, "amount_paid": 0, "pre_payment_credit_notes_amount": credited,
        });
        shop.announce(STRIPE, &shop.stripe_event("invoice.paid", invoice));
        assert_held(&shop, "in_1", "amount_short", words);
        assert_eq!(heard(&shop), "");
    }
}

#[test]
fn a_renewal_that_a_credit_note_has_cleared_is_for_the_owner_to_give() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let before = shop.order(&id)["valid_until"].clone();
    let events = shop.stripe.cycle(&id, Cycle::RenewFromCredit);
    let invoice = &mut shop.stripe.records().invoices[1].clone();
    let changes = json!({ "total": 5000, "pre_payment_credit_notes_amount": 5000 });
    shop.stripe.records().invoices[1] = with(invoice, changes);
    shop.announce_all(STRIPE, &events);
    assert_eq!(
        (heard(&shop).as_str(), &shop.order(&id)["valid_until"]),
        ("paid", &before)
    );

    shop.cli(&format!(
        "payments accept {}",
        invoice["id"].as_str().unwrap()
    ))
    .ok();
    shop.settle();
    assert_eq!(heard(&shop), "paid renewed");
}

/// Bills a change from one number of seats to another, as Stripe does.
pub fn bill_change(shop: &Shop, seats: [i64; 2], changes: Value) {
    let mut records = shop.stripe.records();
    let line = |quantity, amount| {
        let period = &records.invoices[0]["lines"]["data"][0]["period"];
        json!({ "proration": true, "price": "pro", "quantity": quantity, "amount": amount, "period": period })
    };
    let change = json!({
        "id": format!("in_{}", seats[1]), "billing_reason": "subscription_update", "total": 90, "amount_paid": 0,
        "lines": { "data": [line(seats[1], 100), line(seats[0], -10)] }, "payments": { "data": [] },
    });
    let invoice = with(&with(&records.invoices[0], change), changes);
    records.invoices.push(invoice);
}

pub fn seats(shop: &Shop, id: &str) -> Value {
    shop.order(id)["items"][0]["quantity"].clone()
}

#[test]
fn a_paid_upgrade_is_delivered_although_the_next_one_is_unpaid() {
    let unpaid = [
        json!({ "status": "open" }),
        json!({ "pre_payment_credit_notes_amount": 90 }),
    ];
    for unpaid in unpaid {
        let shop = Shop::new().with(PLANS).start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        bill_change(&shop, [1, 5], json!({ "status": "open" }));
        bill_change(&shop, [5, 6], unpaid);
        cycle(&shop, STRIPE, &id, Cycle::Change("pro", 6));
        assert_eq!(seats(&shop, &id), 1);

        shop.stripe.records().invoices[1]["status"] = json!("paid");
        for _ in 0..2 {
            cycle(&shop, STRIPE, &id, Cycle::Resume);
        }
        assert_eq!(
            (seats(&shop, &id), heard(&shop).as_str()),
            (json!(5), "paid changed")
        );
    }
}

#[test]
fn an_unpaid_upgrade_does_not_undo_a_change_that_is_billed_later() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 3));
    bill_change(&shop, [3, 6], json!({ "status": "open" }));
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 6));
    assert_eq!(seats(&shop, &id), 3);
}

#[test]
fn an_unpaid_line_that_another_keeps_open_is_reported() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let mut subscription = shop.stripe.records().subscriptions[&id].object.clone();
    subscription["status"] = json!("past_due");
    subscription["items"] = json!({ "data": [{ "price": "team" }, { "price": "pro" }] });
    let path = format!("/v1/subscriptions/{id}");
    shop.stripe.api().intercept(move |request, usual| {
        if request.path == path {
            Response::json(200, &subscription)
        } else {
            usual()
        }
    });
    cycle(&shop, STRIPE, &id, Cycle::FailToRenew);
    assert_has(shop.cli("status").out, "all of it stays open");
}

#[test]
fn a_debt_is_not_forgotten_behind_many_later_invoices() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    bill_change(&shop, [1, 200], json!({ "status": "open" }));
    for seats in (80..200).rev() {
        bill_change(&shop, [seats + 1, seats], json!({ "total": -1 }));
    }
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 80));
    assert_eq!(seats(&shop, &id), 1);
}

#[test]
fn a_change_does_not_start_a_subscription_whose_first_invoice_is_unpaid() {
    let shop = Shop::new().with(PLANS).start();
    let (id, _) = shop
        .stripe
        .subscribe(&sale("50.00 USD").with_item("pro", 20), false);
    bill_change(&shop, [20, 21], json!({}));
    shop.stripe.records().invoices[0]["status"] = json!("open");
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 21));
    assert_held(
        &shop,
        "in_21",
        "amount_short",
        "the period itself is unpaid",
    );
    assert_eq!(heard(&shop), "");

    shop.stripe.records().invoices[0]["status"] = json!("paid");
    cycle(&shop, STRIPE, &id, Cycle::Resume);
    assert_eq!(
        (seats(&shop, &id), heard(&shop).as_str()),
        (json!(21), "paid")
    );
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}

#[test]
fn the_loss_of_one_part_of_an_invoice_is_reported() {
    let shop = Shop::new().with(PLANS).start();
    let (id, events) = shop.stripe.subscribe(&plan("pro"), false);
    let part = json!({ "status": "paid", "amount_paid": 100, "payment": { "payment_intent": "pi_small" } });
    shop.stripe.records().invoices[0]["payments"]["data"]
        .as_array_mut()
        .unwrap()
        .push(part);
    shop.announce_all(STRIPE, &events);
    assert_lacks(shop.cli("status").out, "still has access");
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
    assert_has(shop.cli("status").out, "another part of that invoice");
}

#[test]
fn an_invoice_that_is_partly_paid_outside_stripe_counts_for_that_part() {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let invoice = json!({
        "id": "in_1", "status": "paid", "currency": "usd", "metadata": { "order_id": "O42" }, "total": 2500,
        "amount_due": 2500, "amount_paid": 2500, "amount_paid_off_stripe": 100,
    });
    shop.announce(STRIPE, &shop.stripe_event("invoice.paid", invoice));
    assert_held(&shop, "in_1", "amount_short", "24.00 USD short");
}

#[test]
fn seats_are_not_added_while_their_period_is_unpaid() {
    for status in ["draft", "uncollectible"] {
        let shop = Shop::new().with(PLANS).start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        shop.stripe.cycle(&id, Cycle::Renew);
        shop.stripe.records().invoices[1]["status"] = json!(status);
        cycle(&shop, STRIPE, &id, Cycle::Change("pro", 5));
        assert_eq!(seats(&shop, &id), 1);

        shop.stripe.records().invoices[1]["status"] = json!("paid");
        cycle(&shop, STRIPE, &id, Cycle::Resume);
        assert_eq!(seats(&shop, &id), 5);
    }
}

#[test]
fn a_debt_for_a_change_that_ends_a_paid_period_is_reported() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    bill_change(
        &shop,
        [1, 5],
        json!({ "status": "open", "billing_reason": "manual" }),
    );
    let events = shop.stripe.cycle(&id, Cycle::Change("pro", 5));
    shop.announce_all(STRIPE, &events);
    assert_eq!(seats(&shop, &id), 1);

    let events = shop.stripe.cycle(&id, Cycle::FailToRenew);
    shop.stripe.records().subscriptions[&id].object["status"] = json!("unpaid");
    shop.announce_all(STRIPE, &events);
    assert_has(shop.cli("status").out, "But it is paid for until");
}

#[test]
fn a_cancellation_that_cuts_off_paid_time_is_reported_if_a_debt_caused_it() {
    for (reason, is_reported) in [("payment_failed", true), ("cancellation_requested", false)] {
        let shop = Shop::new().with(PLANS).start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        let events = shop.stripe.cycle(&id, Cycle::Cancel);
        shop.stripe.records().subscriptions[&id].object["cancellation_details"] =
            json!({ "reason": reason });
        shop.announce_all(STRIPE, &events);
        let status = shop.cli("status").out;
        assert_eq!(
            status.contains("it is paid for until"),
            is_reported,
            "{status}"
        );
    }
}

#[test]
fn credit_for_a_period_that_was_never_paid_buys_no_time() {
    for (status, is_delivered) in [("void", false), ("open", false), ("paid", true)] {
        let shop = Shop::new().with(PLANS).start();
        let (_, events) = shop.stripe.subscribe(&plan("pro"), false);
        {
            let mut records = shop.stripe.records();
            let first = records.invoices[0].clone();
            let old = &first["lines"]["data"][0]["period"];
            let line = |amount: i64, period: Value| json!({ "type": "subscription", "proration": amount < 0, "price": "pro", "amount": amount, "period": period });
            let month = json!({ "start": now(), "end": now() + 7 * 86_400 });
            let from_credit = |id, total, lines| {
                let changes = json!({
                    "id": id, "billing_reason": "subscription_update", "total": total, "amount_due": 0, "amount_paid": 0,
                    "lines": { "data": lines }, "payments": { "data": [] },
                });
                with(&first, changes)
            };
            records.invoices.extend([
                from_credit(
                    "in_switch",
                    -4000,
                    vec![line(-5000, old.clone()), line(1000, month.clone())],
                ),
                from_credit("in_next", 1000, vec![line(1000, month)]),
            ]);
            records.invoices[0]["status"] = json!(status);
        }
        shop.announce(STRIPE, events.last().unwrap());
        assert_eq!(heard(&shop).starts_with("paid"), is_delivered, "{status}");
        if !is_delivered {
            for invoice in ["in_switch", "in_next"] {
                assert_held(&shop, invoice, "amount_short", "was not paid");
            }
        }
    }
}

#[test]
fn an_upgrade_that_is_paid_after_the_cancellation_is_reported() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    let events = shop.stripe.cycle(&id, Cycle::Cancel);
    shop.announce_all(STRIPE, &events);
    let paid = json!({ "amount_paid": 90, "status_transitions": { "paid_at": now() + 60 } });
    bill_change(&shop, [1, 5], paid);
    let invoice = shop.stripe.records().invoices[1].clone();
    shop.announce(STRIPE, &shop.stripe_event("invoice.paid", invoice));
    assert_has(
        shop.cli("status").out,
        "after its subscription was cancelled",
    );
}

#[test]
fn a_one_off_product_beyond_an_invoices_first_page_is_reported() {
    let shop = Shop::new()
        .with(PLANS)
        .with("products.app.stripe_price = 'app'")
        .start();
    let (_, events) = shop.stripe.subscribe(&plan("pro"), false);
    let mut lines = shop.stripe.records().invoices[0]["lines"]["data"].clone();
    shop.stripe.records().invoices[0]["lines"]["has_more"] = json!(true);
    let extra = json!({ "id": "il_app", "type": "invoiceitem", "price": "app", "quantity": 1 });
    lines.as_array_mut().unwrap().push(extra);
    shop.stripe.api().intercept(move |request, usual| {
        if request.path.ends_with("/lines") {
            Response::json(200, &json!({ "data": lines, "has_more": false }))
        } else {
            usual()
        }
    });
    shop.announce_all(STRIPE, &events);
    assert_has(shop.cli("status").out, "paidonce orders give");
}

/// A subscriber whose renewal is unpaid, although Stripe calls them active.
fn subscriber_in_debt() -> (Shop, String) {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    shop.stripe.cycle(&id, Cycle::Renew);
    shop.stripe.records().invoices[1]["status"] = json!("open");
    (shop, id)
}

#[test]
fn an_unpaid_period_is_seen_beyond_its_invoices_first_page() {
    let (shop, id) = subscriber_in_debt();
    let first_page = json!({ "data": [], "has_more": true });
    let lines = std::mem::replace(&mut shop.stripe.records().invoices[1]["lines"], first_page);
    shop.stripe.api().intercept(move |request, usual| {
        if request.path.ends_with("/lines") {
            Response::json(200, &json!({ "data": lines["data"], "has_more": false }))
        } else {
            usual()
        }
    });
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 5));
    assert_eq!(seats(&shop, &id), 1);
}

#[test]
fn credit_for_an_unpaid_period_buys_no_time_however_many_renewals_it_covers() {
    let (shop, id) = subscriber_in_debt();
    let unpaid = shop.stripe.records().invoices[1].clone();
    let unused = &unpaid["lines"]["data"][0]["period"];
    let credit = json!({ "proration": true, "price": "pro", "amount": -5000, "period": unused });
    for day in 1..=10 {
        let period = json!({ "start": now(), "end": now() + day * 86_400 });
        let mut lines = vec![
            json!({ "type": "subscription", "price": "pro", "amount": 100, "period": period }),
        ];
        lines.extend((day == 1).then(|| credit.clone()));
        let changes = json!({
            "id": format!("in_day{day}"), "status": "paid", "total": 100, "amount_due": 0, "amount_paid": 0,
            "lines": { "data": lines }, "payments": { "data": [] },
        });
        shop.stripe.records().invoices.push(with(&unpaid, changes));
    }
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 1));
    assert_held(&shop, "in_day10", "amount_short", "was not paid");
}

#[test]
fn a_little_credit_does_not_pay_a_renewal_whose_rest_a_credit_note_has_cleared() {
    let (shop, id) = subscriber_in_debt();
    let renewal = shop.stripe.records().invoices[1].clone();
    let cleared = json!({
        "id": "in_cleared", "status": "paid", "total": 5000, "amount_due": 0, "amount_paid": 0,
        "pre_payment_credit_notes_amount": 4950, "payments": { "data": [] },
    });
    shop.stripe.records().invoices[1] = with(&renewal, cleared);
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 1));
    assert_held(&shop, "in_cleared", "amount_short", "credit note");
}
