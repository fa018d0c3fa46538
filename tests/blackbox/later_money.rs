//! Money that moves after a payment has been decided.

use crate::harness::*;

/// The invoice has expired with this much on it in all.
fn expire_with(shop: &Shop, invoice: &str, paid: &str) {
    shop.change_invoice(invoice, "Expired", paid, "InvoiceExpired");
}

#[test]
fn money_that_follows_a_refunded_part_payment_is_booked_and_held() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    expire_with(&shop, &invoice, "10");
    shop.tell(BTCPAY, &invoice, refund("10"));
    assert_eq!(shop.payment(&invoice)["state"], "reversed");

    expire_with(&shop, &invoice, "35");
    assert_held(
        &shop,
        &invoice,
        "paid_late",
        "of which 10.00 USD was refunded",
    );
    let entries = shop.list("ledger");
    let net: f64 = entries
        .iter()
        .map(|entry| entry["amount"].as_str().unwrap().parse::<f64>().unwrap())
        .sum();
    assert_eq!(net, 25.0);
    shop.cli(&format!("payments accept {invoice}")).ok();
    shop.settle();
    assert_eq!(shop.receiver.calls().len(), 1);
}

#[test]
fn a_dismissal_covers_only_the_money_that_the_owner_saw() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    for paid in ["1.00", "24.90"] {
        expire_with(&shop, &invoice, paid);
        assert_held(&shop, &invoice, "paid_partial", paid);
        shop.cli(&format!("payments dismiss {invoice}")).ok();
        expire_with(&shop, &invoice, paid);
        assert_eq!(shop.stats()["payments_in_review"], 0);
    }
}

fn a_held_payment_whose_refund_is_still_queued_pays_no_order(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.pay(kind, &sale("25.00 USD").for_order("O42"));
    shop.cli("pause").ok();
    shop.cli(&format!("payments refund {payment}")).ok();
    shop.register("O42", "25.00 USD");
    assert_held(&shop, &payment, "refund_offered", "You asked for a refund");
    shop.cli("resume").ok();
    shop.settle();
    assert_eq!(shop.receiver.calls().len(), 0);
}

for_both_providers!(a_held_payment_whose_refund_is_still_queued_pays_no_order);

#[test]
fn a_second_payment_that_was_mostly_refunded_does_not_keep_its_order_paid_unasked() {
    for (answer, state) in [("accept", "paid"), ("dismiss", "revoked")] {
        let shop = Shop::started();
        let first = shop.buy(STRIPE, "O42");
        let second = shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
        shop.tell(STRIPE, &second, refund("24"));
        shop.cli(&format!("payments dismiss {second}")).ok();
        shop.tell(STRIPE, &first, refund("25"));
        assert_held(&shop, &second, "refund_unclear", "only 1.00 USD is left");

        shop.cli(&format!("payments {answer} {second}")).ok();
        assert_eq!(shop.order("O42")["state"], state);
        assert_has(shop.cli("status").out, "Nothing needs you");
    }
}

#[test]
fn a_little_more_money_does_not_undo_a_refund() {
    for status in ["Settled", "Expired/PaidLate"] {
        let shop = Shop::started();
        let invoice = shop.checkout(BTCPAY, "O42");
        shop.change_invoice(&invoice, status, "25", "InvoiceReceivedPayment");
        shop.cli(&format!("payments accept {invoice}")).ok();
        shop.tell(BTCPAY, &invoice, refund("25"));
        for paid in ["25.50", "50"] {
            shop.change_invoice(&invoice, status, paid, "InvoiceReceivedPayment");
            assert_eq!(
                (
                    is_key_valid(&shop, "O42"),
                    &shop.stats()["payments_in_review"]
                ),
                (false, &json!(1)),
                "{status} {paid}"
            );
        }
        shop.cli(&format!("payments accept {invoice}")).ok();
        assert!(is_key_valid(&shop, "O42"));
    }
}

#[test]
fn money_on_an_invoice_that_was_marked_settled_and_then_invalid_is_held() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.change_invoice(&invoice, "Settled/Marked", "0", "InvoiceSettled");
    shop.change_invoice(&invoice, "Invalid/Marked", "0", "InvoiceInvalid");
    assert_has(shop.cli("status").out, "Nothing needs you");
    shop.change_invoice(&invoice, "Invalid/Marked", "25", "InvoiceReceivedPayment");
    assert_held(&shop, &invoice, "paid_late", "received 25.00 USD");

    shop.change_invoice(&invoice, "Settled/Marked", "25", "InvoiceSettled");
    shop.cli(&format!("payments accept {invoice}")).ok();
    assert!(is_key_valid(&shop, "O42"));
}

#[test]
fn a_refund_of_the_whole_price_of_an_overpaid_invoice_is_asked_about() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.change_invoice(&invoice, "Settled/PaidOver", "25.02", "InvoiceSettled");
    assert_has(shop.cli("status").out, "Nothing needs you");
    shop.tell(BTCPAY, &invoice, refund("25"));
    assert_held(&shop, &invoice, "refund_unclear", "all of the price");
    shop.cli(&format!("payments dismiss {invoice}")).ok();
    assert!(!is_key_valid(&shop, "O42"));
}

#[test]
fn an_invoice_that_is_paid_twice_is_reported_until_the_surplus_goes_back() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.change_invoice(&invoice, "Settled/PaidOver", "50", "InvoiceSettled");
    assert_has(
        shop.cli("status").out,
        "25.00 USD more than its checkout asked",
    );
    shop.tell(BTCPAY, &invoice, refund("25"));
    assert_has(shop.cli("status").out, "Nothing needs you");
    assert!(is_key_valid(&shop, "O42"));
}

#[test]
fn an_appeal_is_put_before_the_owner_and_can_overturn_a_dispute() {
    let shop = Shop::started();
    let payment = shop.buy(STRIPE, "O42");
    let steps = [
        ("won", true, false),
        ("appeal_needs_response", true, true),
        ("lost", false, false),
    ];
    for (later, (status, is_valid, needs_answer)) in (0..).zip(steps) {
        let dispute = json!({ "id": "dp_1", "payment_intent": payment, "amount": 2500, "currency": "usd", "status": status });
        let event = shop.stripe_event("charge.dispute.updated", dispute);
        shop.announce(STRIPE, &with(&event, json!({ "created": now() + later })));
        let is_asked = shop.cli("status").out.contains("Answer at the provider");
        assert_eq!(
            (is_key_valid(&shop, "O42"), is_asked),
            (is_valid, needs_answer),
            "{status}"
        );
    }
}

#[test]
fn each_stage_of_a_dispute_is_a_notice_of_its_own() {
    let shop = Shop::started();
    let payment = shop.buy(STRIPE, "O42");
    let stages = [
        "warning_needs_response",
        "needs_response",
        "under_review",
        "appeal_needs_response",
    ];
    let mut notices = stages.map(|status| {
        let dispute = json!({ "id": "dp_1", "payment_intent": payment, "amount": 2500, "currency": "usd", "status": status });
        shop.announce(STRIPE, &shop.stripe_event("charge.dispute.updated", dispute));
        shop.get("/api/attention")["notices"][0]["id"].clone()
    }).to_vec();
    notices.dedup();
    assert_eq!(notices.len(), 3);
}

#[test]
fn an_invoice_that_a_customers_credit_covers_pays_the_order_that_it_names() {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let invoice = json!({ "id": "in_1", "status": "paid", "currency": "usd", "total": 2500, "amount_due": 0, "amount_paid": 0 });
    let invoice = with(&invoice, json!({ "metadata": { "order_id": "O42" } }));
    shop.announce(STRIPE, &shop.stripe_event("invoice.paid", invoice));
    shop.assert_delivered_once("O42");
}

#[test]
fn a_payment_for_several_through_an_unknown_link_is_not_accepted_as_one() {
    let mut shop = Shop::new().with("products.app.stripe_link = '-'").start();
    let payment = shop.pay(STRIPE, &app("75.00 USD", 3));
    shop.set("products.app.stripe_link = 'plink_app'");
    shop.restart();
    for goods in ["", " --product app"] {
        let refusal = shop
            .cli(&format!("payments accept {payment}{goods}"))
            .failed();
        assert_has(refusal, "75.00 USD was paid and one costs 25.00 USD");
    }
    shop.cli(&format!(
        "payments accept {payment} --product app --quantity 3"
    ))
    .ok();
    assert_eq!(shop.order(&payment)["keys"].as_array().unwrap().len(), 3);
}

#[test]
fn money_that_comes_on_top_of_an_accepted_payment_is_reported() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    expire_with(&shop, &invoice, "23.00");
    shop.cli(&format!("payments accept {invoice}")).ok();
    expire_with(&shop, &invoice, "48.00");
    assert_has(shop.cli("status").out, "23.00 USD more than its checkout");
}

#[test]
fn a_dismissed_second_payment_does_not_keep_its_order_paid_unasked() {
    for (answer, state) in [("accept", "paid"), ("dismiss", "revoked")] {
        let shop = Shop::started();
        let first = shop.buy(STRIPE, "O42");
        let second = shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
        shop.cli(&format!("payments dismiss {second}")).ok();
        shop.tell(STRIPE, &first, refund("25"));
        assert_held(
            &shop,
            &second,
            "refund_unclear",
            "you had dismissed this one",
        );
        shop.cli(&format!("payments {answer} {second}")).ok();
        assert_eq!(shop.order("O42")["state"], state);
        assert_eq!(shop.ledger().len(), 3);
    }
}

fn a_payment_and_the_order_that_it_names_never_differ_unseen(kind: ProviderKind) {
    let shop = Shop::started();
    shop.pay(kind, &app("25.00 USD", 1).for_order("late"));
    shop.register("late", "25.00 USD");
    assert_has(shop.cli("status").out, "came first and was delivered");

    shop.register("one", "25.00 USD");
    let payment = shop.pay(kind, &app("75.00 USD", 3).for_order("one"));
    assert_held(&shop, &payment, "claim_conflict", "buys 3 of");
}

for_both_providers!(a_payment_and_the_order_that_it_names_never_differ_unseen);

#[test]
fn a_payment_that_succeeds_overrides_all_that_its_declined_attempt_said() {
    let shop = Shop::started();
    for (number, is_decline_first) in [(1, true), (2, false)] {
        let (given_up, wanted) = (format!("z{number}"), format!("a{number}"));
        shop.register(&given_up, "25.00 USD");
        shop.call(
            "PUT",
            &format!("/api/orders/{wanted}"),
            json!({ "amount": "20", "currency": "JPY" }),
        );
        let id = format!("pi_{number}");
        let declined = json!({
            "id": id, "status": "requires_payment_method", "amount": 2500, "currency": "usd", "metadata": { "order_id": given_up },
            "receipt_email": "zoe@exmaple.com", "shipping": { "name": "Zoe", "address": { "line1": "9 Old Road" } },
        });
        let paid = json!({
            "id": id, "status": "succeeded", "amount": 20, "amount_received": 20, "currency": "jpy", "metadata": { "order_id": wanted },
            "receipt_email": "zoe@example.com", "shipping": { "name": "Zoe", "address": { "line1": "12 New Street" } },
        });
        let mut events = [
            shop.stripe_event("payment_intent.payment_failed", declined),
            shop.stripe_event("payment_intent.succeeded", paid),
        ];
        events.rotate_left(usize::from(!is_decline_first));
        shop.announce_all(STRIPE, &events);

        assert_eq!(
            [&given_up, &wanted].map(|id| shop.order(id)["state"].clone()),
            ["open", "paid"]
        );
        let payment = shop.payment(&id);
        assert_eq!(payment["email"], "zoe@example.com");
        assert_eq!(payment["buyer"]["address"]["line1"], "12 New Street");
    }
    assert_eq!(shop.ledger(), ["sale 20", "sale 20"]);
}

#[test]
fn money_is_held_that_comes_on_an_invoice_marked_settled_and_then_invalid() {
    let shop = Shop::started();
    let invoice = shop.btcpay.open(&sale("25.00 USD").for_order("O42"));
    shop.change_invoice(&invoice, "Settled/Marked", "0", "InvoiceSettled");
    shop.change_invoice(&invoice, "Invalid/Marked", "0", "InvoiceInvalid");
    shop.change_invoice(&invoice, "Invalid/Marked", "25", "InvoiceReceivedPayment");
    assert_held(&shop, &invoice, "paid_late", "received 25.00 USD");
}

#[test]
fn a_new_payment_for_a_revoked_pass_buys_a_whole_term() {
    let shop = Shop::new().with("products.app.term = '30d'").start();
    let first = shop.buy(STRIPE, "O42");
    let first_end = shop.order("O42")["valid_until"].clone();
    shop.tell(STRIPE, &first, refund("25.00"));
    wait_for_a_later_second();
    let second = shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
    shop.cli(&format!("payments accept {second}")).ok();
    assert!(shop.order("O42")["valid_until"].as_str() > first_end.as_str());
    assert!(is_key_valid(&shop, "O42"));
}

#[test]
fn a_refund_of_the_coins_on_a_marked_invoice_is_for_the_owner_to_judge() {
    for is_refunded_first in [true, false] {
        let shop = Shop::started();
        let invoice = shop.checkout(BTCPAY, "O42");
        shop.change_invoice(&invoice, "Expired/PaidPartial", "5", "InvoiceExpired");
        let mark = || shop.change_invoice(&invoice, "Settled/Marked", "5", "InvoiceSettled");
        if !is_refunded_first {
            mark();
        }
        let pull = shop
            .btcpay
            .records()
            .offer(&format!("Refund {invoice}"), "5", "USD");
        shop.btcpay.records().pay_out(&pull);
        shop.cli("sync btcpay").ok();
        if is_refunded_first {
            mark();
        }
        assert_held(
            &shop,
            &invoice,
            "refund_unclear",
            "marked as paying 25.00 USD",
        );
        shop.cli(&format!("payments accept {invoice}")).ok();
        shop.assert_delivered_once("O42");
    }
}

#[test]
fn an_order_that_is_paid_again_after_its_refund_reports_what_does_not_run_again() {
    let shop = Shop::started();
    let first = shop.buy(STRIPE, "O42");
    shop.tell(STRIPE, &first, refund("25.00"));
    let second = shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
    shop.cli(&format!("payments accept {second}")).ok();
    assert_has(shop.cli("status").out, "orders resend ID --effect ship");
}

#[test]
fn accepted_money_that_vanishes_is_reported() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.change_invoice(&invoice, "Expired/PaidLate", "25.00", "InvoiceExpired");
    shop.cli(&format!("payments accept {invoice}")).ok();
    shop.settle();
    shop.change_invoice(&invoice, "Expired/PaidLate", "0", "InvoiceExpired");
    assert_eq!(shop.order("O42")["state"], "revoked");
    assert_has(shop.cli("status").out, "What has gone out for it is unpaid");
}

#[test]
fn a_late_payments_hold_tells_of_all_that_accepting_it_would_overrule() {
    for (asked, is_cheap) in [("5.00", true), ("500.00", false)] {
        let shop = Shop::started();
        shop.register("O42", "500.00 USD");
        let invoice = shop
            .btcpay
            .open(&sale(&format!("{asked} USD")).for_order("O42"));
        shop.change_invoice(&invoice, "Expired/PaidLate", asked, "InvoiceExpired");
        assert_held(&shop, &invoice, "paid_late", "late");
        let note = shop.payment(&invoice)["note"].to_string();
        assert_eq!(note.contains("495.00 USD short"), is_cheap, "{note}");
    }
}
