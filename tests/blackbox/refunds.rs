//! Refunds, disputes and revocation.

use crate::harness::*;

for_both_providers!(
    a_second_payment_delivers_nothing_and_keeps_the_key_alive,
    a_refund_known_before_the_success_means_nothing_is_delivered,
    a_payment_after_revocation_waits_for_the_owner
);

fn a_second_payment_delivers_nothing_and_keeps_the_key_alive(kind: ProviderKind) {
    let shop = Shop::new()
        .alerting(&["payment.needs_review", "order.revoked"])
        .start();
    let first = shop.buy(kind, "O42");
    let second = shop.pay(kind, &sale("25.00 USD").for_order("O42"));
    assert_held(&shop, &second, "duplicate_payment", "already paid");
    assert_eq!(shop.alerted(), ["payment.needs_review"]);

    shop.tell(kind, &first, refund("25"));
    shop.assert_delivered_once("O42");
    assert!(is_key_valid(&shop, "O42"));

    shop.tell(kind, &second, refund("25"));
    assert!(!is_key_valid(&shop, "O42"));
    assert_eq!(
        (
            &shop.order("O42")["state"],
            &shop.order("O42")["keys"][0]["revoked"]
        ),
        (&json!("revoked"), &json!(true))
    );
    assert_eq!(shop.alerted(), ["payment.needs_review", "order.revoked"]);
    assert_eq!(
        shop.ledger(),
        ["sale 25.00", "sale 25.00", "refund -25.00", "refund -25.00"]
    );
}

fn dispute(shop: &Shop, payment: &str, kind: &str, status: &str) {
    let dispute = json!({ "id": format!("dp_{payment}"), "object": "dispute", "payment_intent": payment, "amount": 2500, "currency": "usd", "status": status });
    shop.announce(STRIPE, &shop.stripe_event(kind, dispute));
}

#[test]
fn a_won_dispute_delivers_nothing_more_and_one_lost_early_nothing_at_all() {
    let shop = Shop::new().alerting(&["payment.disputed"]).start();
    let won = shop.buy(STRIPE, "won");
    dispute(&shop, &won, "charge.dispute.created", "needs_response");
    dispute(&shop, &won, "charge.dispute.closed", "won");
    dispute(&shop, &won, "charge.dispute.updated", "under_review");
    assert_eq!(
        shop.ledger(),
        ["sale 25.00", "dispute -25.00", "dispute_returned 25.00"]
    );

    let lost = shop.checkout(STRIPE, "lost");
    dispute(&shop, &lost, "charge.dispute.closed", "lost");
    shop.tell(STRIPE, &lost, Step::Settle);
    assert_eq!(
        [&shop.order("lost")["state"], &shop.payment(&lost)["state"]],
        ["revoked", "reversed"]
    );
    assert_eq!(shop.alerted(), ["payment.disputed"; 2]);
    shop.assert_delivered_once("won");
}

fn a_refund_known_before_the_success_means_nothing_is_delivered(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.checkout(kind, "O42");
    shop.tell(kind, &payment, Step::Processing);
    let [success, refunded] =
        [Step::Settle, refund("25")].map(|step| shop.provider(kind).step(&payment, step));
    shop.announce(kind, &refunded);
    shop.announce(kind, &success);

    shop.assert_nothing_delivered();
    assert_eq!(shop.order("O42")["keys"], json!([]));
    let mut ledger = shop.ledger();
    ledger.sort();
    assert_eq!(ledger, ["refund -25.00", "sale 25.00"]);
}

fn a_payment_after_revocation_waits_for_the_owner(kind: ProviderKind) {
    let shop = Shop::started();
    shop.tell(kind, &shop.buy(kind, "O42"), refund("25"));
    let again = shop.pay(kind, &sale("25.00 USD").for_order("O42"));
    assert_held(&shop, &again, "paid_after_revoke", "revoked");

    shop.cli(&format!("payments accept {again}")).ok();
    assert!(is_key_valid(&shop, "O42"));
    shop.assert_delivered_once("O42");
}

#[test]
fn a_waiting_delivery_is_cancelled_by_a_refund_and_armed_again_when_it_fails() {
    let shop = Shop::new().with("effects.ship.retry = ['1h']").start();
    shop.receiver.answer_with([Response::status(503)]);
    let payment = shop.buy(STRIPE, "O42");
    let refunded = shop.stripe.step(&payment, refund("25"));
    shop.announce(STRIPE, &refunded);
    shop.announce(
        STRIPE,
        &shop.stripe_event("charge.refunded", shop.purchase(&payment).charge),
    );

    let intent = shop.intent("O42", "ship");
    assert_eq!(intent["state"], "cancelled");
    assert_eq!(shop.act_on(&intent, "retry").status, 409);
    assert_eq!(
        shop.post_once("/api/orders/O42/resend", "1", json!({}))
            .status,
        409
    );

    shop.announce(
        STRIPE,
        &shop.stripe_event(
            "refund.failed",
            with(&refunded["data"]["object"], json!({ "status": "failed" })),
        ),
    );
    assert_eq!(
        [
            &shop.order("O42")["state"],
            &shop.intent("O42", "ship")["state"]
        ],
        ["paid", "done"]
    );
    assert_eq!(
        (shop.receiver.count(), shop.smtp.mailbox().mail.len()),
        (2, 1),
        "the refused call, one delivery, and one receipt"
    );
    assert_eq!(
        shop.ledger(),
        ["sale 25.00", "refund -25.00", "refund_failed 25.00"]
    );
}

#[test]
fn a_marked_invoice_pays_with_what_really_arrived_and_can_be_turned_invalid_and_back() {
    let shop = Shop::new()
        .alerting(&["order.revoked", "attention"])
        .start();
    let invoice = shop.checkout(BTCPAY, "O42");
    let mark = |status: &str| {
        shop.change_invoice(
            &invoice,
            &format!("{status}/Marked"),
            "0",
            &format!("Invoice{status}"),
        );
        shop.order("O42")["state"].clone()
    };
    assert_eq!(
        ["Settled", "Invalid", "Settled"].map(mark),
        ["paid", "revoked", "paid"]
    );
    assert_eq!(shop.ledger(), ["sale 0.00"]);
    assert_eq!(shop.alerted(), ["order.revoked", "attention"]);
    shop.assert_once("O42");
}

#[test]
fn under_an_old_api_version_only_a_real_refund_reverses_a_partial_capture() {
    // What the charge's total comes to, with and without a refund for the part that was let go.
    for (at_capture, at_last) in [(1500, 4000), (0, 2500)] {
        let shop = Shop::started();
        let payment = shop.checkout(STRIPE, "O42");
        let tell = |kind, total, is_refunded| {
            let charge = json!({ "amount": 4000, "amount_captured": 2500, "amount_refunded": total, "refunded": is_refunded });
            let event = shop.stripe_event(kind, with(&shop.purchase(&payment).charge, charge));
            shop.announce(
                STRIPE,
                &with(&event, json!({ "api_version": "2024-06-20" })),
            );
            shop.order("O42")["state"].clone()
        };
        assert_eq!(tell("charge.captured", at_capture, false), "paid");
        assert_eq!(tell("charge.refunded", at_last, true), "revoked");
        assert_eq!(shop.ledger(), ["sale 25.00", "refund -25.00"]);
    }
}

#[test]
fn a_partial_capture_is_read_by_its_refunds_whatever_the_webhooks_api_version() {
    let cases = [
        ("2026-09-30.endive", 7500, vec!["sale 25.00"]),
        ("2024-06-20", 500, vec!["sale 25.00", "refund -5.00"]),
    ];
    for (version, total, ledger) in cases {
        for kinds in [
            ["charge.captured", "charge.refunded"],
            ["charge.refunded", "charge.captured"],
        ] {
            let shop = Shop::started();
            let payment = shop.checkout(STRIPE, "O42");
            for kind in kinds {
                let total = if kind == "charge.refunded" { total } else { 0 };
                let charge = json!({ "amount": 10_000, "amount_captured": 2500, "amount_refunded": total, "refunded": false });
                let event = shop.stripe_event(kind, with(&shop.purchase(&payment).charge, charge));
                shop.announce(STRIPE, &with(&event, json!({ "api_version": version })));
            }
            assert_eq!(shop.order("O42")["state"], "paid");
            assert_eq!(shop.ledger(), ledger, "{version} {kinds:?}");
        }
    }
}

#[test]
fn a_prevented_dispute_revokes_only_if_the_buyer_was_repaid() {
    let endings = [
        (
            json!({ "payment_method_details": { "card": { "case_type": "block" } } }),
            "paid",
            1,
        ),
        (
            json!({ "payment_method_details": { "card": { "case_type": "resolution" } } }),
            "revoked",
            2,
        ),
        (
            json!({ "balance_transactions": [{ "amount": -2500, "created": now() }] }),
            "revoked",
            2,
        ),
    ];
    for (ending, state, entries) in endings {
        let shop = Shop::started();
        let dispute = json!({ "id": "dp_1", "payment_intent": shop.buy(STRIPE, "O42"), "amount": 2500, "currency": "usd", "status": "prevented" });
        shop.announce(
            STRIPE,
            &shop.stripe_event("charge.dispute.closed", with(&dispute, ending)),
        );
        assert_eq!(
            (&shop.order("O42")["state"], shop.ledger().len()),
            (&json!(state), entries)
        );
    }
}

#[test]
fn a_cancelled_authorisation_moves_no_money_although_an_old_api_version_calls_it_a_refund() {
    let shop = Shop::started();
    let payment = shop.checkout(STRIPE, "O42");
    let released = json!({ "captured": false, "amount_captured": 0, "amount_refunded": 2500, "refunded": true });
    let refund = json!({ "id": "re_1", "object": "refund", "payment_intent": payment, "amount": 2500, "currency": "usd", "status": "succeeded", "created": now() });
    for (kind, object) in [
        (
            "charge.refunded",
            with(&shop.purchase(&payment).charge, released),
        ),
        ("refund.created", refund),
    ] {
        let event = shop.stripe_event(kind, object);
        shop.announce(
            STRIPE,
            &with(&event, json!({ "api_version": "2024-06-20" })),
        );
    }
    assert_eq!(shop.ledger(), [""; 0]);
}

#[test]
fn an_order_paid_in_parts_is_put_to_the_owner_when_a_part_is_taken_back() {
    for (answer, state) in [("accept", "paid"), ("dismiss", "revoked")] {
        let shop = Shop::started();
        shop.register("O42", "25.00 USD");
        let [small, large] = ["1.00 USD", "24.00 USD"]
            .map(|amount| shop.pay(STRIPE, &sale(amount).for_order("O42")));
        shop.cli(&format!("payments accept {small}")).ok();
        shop.tell(STRIPE, &large, refund("24.00"));
        assert_held(
            &shop,
            &small,
            "refund_unclear",
            "the part of 24.00 USD has been taken back",
        );

        shop.cli(&format!("payments {answer} {small}")).ok();
        assert_eq!(shop.order("O42")["state"], state);
        assert_eq!(shop.stats()["payments_in_review"], 0);
    }
}
