//! Refunds and disputes, revocation and the ledger.

use crate::{for_both_providers, harness::*, matching::assert_held};

for_both_providers!(
    b19_a_second_payment_delivers_nothing_and_keeps_the_key_alive,
    a_refund_known_before_the_success_means_nothing_is_delivered,
    a_payment_after_revocation_waits_for_the_owner
);

fn is_key_valid(shop: &Shop, order: &str) -> bool {
    let question = json!({ "key": shop.order(order)["keys"][0]["key"] }).to_string();
    request("POST", &format!("{}/keys/check", shop.server().public), &[], Some(question.as_bytes())).json()["valid"]
        == true
}

#[test]
fn b18_running_totals_and_single_refunds_add_up_in_any_order() {
    let shop = Shop::started();
    let mut rng = fastrand::Rng::with_seed(18);
    for round in 0..10 {
        let order = format!("O{round}");
        shop.register(&order, "60.00 USD");
        let payment = shop.pay(STRIPE, &sale("60.00 USD").for_order(&order));
        let total = |cents: i64| {
            shop.stripe_event(
                "charge.refunded",
                with(&shop.purchase(&payment).charge, json!({ "amount_refunded": cents })),
            )
        };
        let mut events = [
            total(2500),
            total(1000),
            total(2500),
            shop.stripe.step(&payment, refund("10")),
            shop.stripe.step(&payment, refund("15")),
        ];
        if round > 0 {
            rng.shuffle(&mut events);
        }
        events.iter().for_each(|event| shop.announce(STRIPE, event));

        assert_eq!([&shop.payment(&payment)["refunded"], &shop.order(&order)["state"]], ["25.00", "paid"]);
        let entries = shop.list(&format!("ledger?q={payment}"));
        let net: rust_decimal::Decimal = entries
            .iter()
            .map(|entry| entry["amount"].as_str().unwrap().parse::<rust_decimal::Decimal>().unwrap())
            .sum();
        assert_eq!(net, 35.into());
    }
}

fn b19_a_second_payment_delivers_nothing_and_keeps_the_key_alive(kind: ProviderKind) {
    let shop = Shop::new().alerting(&["payment.needs_review", "order.revoked"]).start();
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
        (&shop.order("O42")["state"], &shop.order("O42")["keys"][0]["revoked"]),
        (&json!("revoked"), &json!(true))
    );
    assert_eq!(shop.alerted(), ["payment.needs_review", "order.revoked"]);
    assert_eq!(shop.ledger(), ["sale 25.00", "sale 25.00", "refund -25.00", "refund -25.00"]);
}

fn dispute(shop: &Shop, payment: &str, kind: &str, status: &str) {
    let dispute = json!({ "id": format!("dp_{payment}"), "object": "dispute", "payment_intent": payment, "amount": 2500, "currency": "usd", "status": status });
    shop.announce(STRIPE, &shop.stripe_event(kind, dispute));
}

#[test]
fn b20_a_won_dispute_delivers_nothing_more_and_one_lost_early_nothing_at_all() {
    let shop = Shop::new().alerting(&["payment.disputed"]).start();
    let won = shop.buy(STRIPE, "won");
    dispute(&shop, &won, "charge.dispute.created", "needs_response");
    dispute(&shop, &won, "charge.dispute.closed", "won");
    dispute(&shop, &won, "charge.dispute.updated", "under_review");
    assert_eq!(shop.ledger(), ["sale 25.00", "dispute -25.00", "dispute_returned 25.00"]);

    let lost = shop.checkout(STRIPE, "lost");
    dispute(&shop, &lost, "charge.dispute.closed", "lost");
    shop.tell(STRIPE, &lost, Step::Settle);
    assert_eq!([&shop.order("lost")["state"], &shop.payment(&lost)["state"]], ["revoked", "reversed"]);
    assert_eq!(shop.alerted(), ["payment.disputed"; 2]);
    shop.assert_delivered_once("won");
}

fn a_refund_known_before_the_success_means_nothing_is_delivered(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.checkout(kind, "O42");
    shop.tell(kind, &payment, Step::Processing);
    let [success, refunded] = [Step::Settle, refund("25")].map(|step| shop.provider(kind).step(&payment, step));
    shop.announce(kind, &refunded);
    shop.announce(kind, &success);

    shop.assert_nothing_delivered();
    assert_eq!(shop.order("O42")["keys"], json!([]));
    assert_eq!(shop.ledger(), ["sale 25.00", "refund -25.00"]);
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
fn c3_a_waiting_delivery_is_cancelled_by_a_refund_and_armed_again_when_it_fails() {
    let shop = Shop::new().with("effects.ship.retry = ['1h']").start();
    shop.receiver.answer_with([Response::status(503)]);
    let payment = shop.buy(STRIPE, "O42");
    let refunded = shop.stripe.step(&payment, refund("25"));
    shop.announce(STRIPE, &refunded);
    shop.announce(STRIPE, &shop.stripe_event("charge.refunded", shop.purchase(&payment).charge));

    let intent = shop.intent("O42", "ship");
    assert_eq!(intent["state"], "cancelled");
    assert_eq!(shop.act_on(&intent, "retry").status, 409);
    assert_eq!(shop.post_once("/api/orders/O42/resend", "1", json!({})).status, 409);

    shop.announce(
        STRIPE,
        &shop.stripe_event("refund.failed", with(&refunded["data"]["object"], json!({ "status": "failed" }))),
    );
    assert_eq!([&shop.order("O42")["state"], &shop.intent("O42", "ship")["state"]], ["paid", "done"]);
    assert_eq!(
        (shop.receiver.count(), shop.smtp.mailbox().mail.len()),
        (2, 1),
        "the refused call, one delivery, and one receipt"
    );
    assert_eq!(shop.ledger(), ["sale 25.00", "refund -25.00", "refund_failed 25.00"]);
}

#[test]
fn a_btcpay_refund_counts_when_paid_out_and_not_when_offered() {
    let shop = Shop::new().alerting(&["payment.refunded"]).start();
    let invoice = shop.buy(BTCPAY, "O42");
    let pull = shop.btcpay.records().offer("Any name at all", "25.00", "USD");
    let offered = shop.btcpay.records().event("InvoiceRefund", &invoice);
    shop.announce(BTCPAY, &with(&offered, json!({ "pullPaymentId": pull })));
    assert_eq!(
        [&shop.order("O42")["state"], &shop.payment(&invoice)["refunded"], &shop.payment(&invoice)["refundable"]],
        ["paid", "0.00", "0.00"]
    );

    let paid_out = shop.btcpay.records().pay_out(&pull);
    shop.announce(BTCPAY, &paid_out);
    assert_eq!(shop.order("O42")["state"], "revoked");
    assert_eq!(
        shop.alerts.calls().iter().map(|call| call.json()["data"]["refund"]["amount"].clone()).collect::<Vec<_>>(),
        ["25.00"]
    );
    assert_lacks(shop.server().log() + &shop.alerts.calls()[0].body, &pull);
}

#[test]
fn each_refund_in_the_coin_that_may_be_a_full_one_goes_to_the_owner() {
    for step in [Step::Settle, Step::Late] {
        let shop = Shop::started();
        let invoice = shop.checkout(BTCPAY, "O42");
        shop.tell(BTCPAY, &invoice, step);
        let refund_in_coin = || {
            let pull = shop.btcpay.records().offer(&format!("Remboursement {invoice}"), "0.0002", "BTC");
            let paid_out = shop.btcpay.records().pay_out(&pull);
            shop.announce(BTCPAY, &paid_out);
        };
        for so_far in ["10.00 USD of 25.00 USD", "20.00 USD of 25.00 USD"] {
            shop.cli(&format!("payments accept {invoice}")).ok();
            assert_eq!((&shop.order("O42")["state"], &shop.stats()["payments_in_review"]), (&json!("paid"), &json!(0)));
            refund_in_coin();
            assert_held(&shop, &invoice, "refund_unclear", so_far);
        }
        shop.cli(&format!("payments dismiss {invoice}")).ok();
        assert_eq!((&shop.order("O42")["state"], &shop.stats()["payments_in_review"]), (&json!("revoked"), &json!(0)));
    }
}

#[test]
fn a_marked_invoice_pays_with_what_really_arrived_and_can_be_turned_invalid_and_back() {
    let shop = Shop::new().alerting(&["order.revoked", "attention"]).start();
    let invoice = shop.checkout(BTCPAY, "O42");
    let mark = |status: &str| {
        shop.btcpay.records().set(&invoice, &format!("{status}/Marked"), Some("0"));
        let event = shop.btcpay.records().event(&format!("Invoice{status}"), &invoice);
        shop.announce(BTCPAY, &event);
        shop.order("O42")["state"].clone()
    };
    assert_eq!(["Settled", "Invalid", "Settled"].map(mark), ["paid", "revoked", "paid"]);
    assert_eq!(shop.ledger(), ["sale 0.00"]);
    assert_eq!(shop.alerted(), ["order.revoked", "attention"]);
    shop.assert_once("O42");
}

#[test]
fn the_ledger_exports_a_period_safely_and_cannot_be_changed() {
    let shop = Shop::started();
    shop.cli("orders add =cmd|calc 25.00 USD").ok();
    let payment = shop.pay(STRIPE, &sale("25.00 USD").for_order("=cmd|calc"));
    shop.tell(STRIPE, &payment, refund("5"));

    let csv = shop.cli("ledger export").ok();
    let rows: Vec<&str> = csv.lines().map(|row| row.split_once(',').unwrap().1).collect();
    let entry = |kind_and_amount| format!("{kind_and_amount},USD,'=cmd|calc,{payment},stripe,stripe");
    assert_eq!(
        rows,
        ["kind,amount,currency,order,payment,provider,source", &entry("sale,25.00"), &entry("refund,-5.00")]
    );
    assert_eq!(shop.admin("GET", "/api/ledger.csv?from=2020-01-01", &[], None).text, csv);
    assert_eq!(shop.cli("ledger export --to 2020-01-01").ok().lines().count(), 1);
    assert_eq!(shop.cli("ledger export --json").json()["items"][1]["amount"], "-5.00");
    assert_has(shop.cli("ledger export --from 01/02/2027").failed(), "write the year first");
    for change in ["UPDATE ledger SET amount = '1'", "DELETE FROM ledger"] {
        assert_has(shop.database().execute(change, []).unwrap_err(), "append-only");
    }
}
