//! Refunds at BTCPay, which the buyer must claim and which may be in another currency.

use crate::harness::*;

/// Offers a refund that only a poll can tell of, and returns the pull payment's id.
fn offer(shop: &Shop, invoice: &str, amount: &str) -> String {
    let amount = money(amount);
    shop.btcpay.records().offer(
        &format!("Refund {invoice}"),
        &amount.amount_text(),
        &amount.currency,
    )
}

fn pay_out(shop: &Shop, pull_payment: &str) {
    shop.btcpay.records().pay_out(pull_payment);
    shop.cli("sync btcpay").ok();
}

#[test]
fn each_refund_in_a_third_currency_goes_to_the_owner() {
    let shop = Shop::started();
    let invoice = shop.buy(BTCPAY, "O42");
    let pull = offer(&shop, &invoice, "10 EUR");
    shop.cli("sync btcpay").ok();
    let payment = shop.payment(&invoice);
    assert_eq!(
        [
            &payment["refunds"][0]["amount"],
            &payment["refunds"][0]["currency"]
        ],
        ["10.00", "EUR"]
    );
    assert_eq!(
        (&payment["refundable"], &payment["review"]),
        (&json!("0.00"), &Value::Null)
    );

    pay_out(&shop, &pull);
    assert_held(&shop, &invoice, "refund_unclear", "10.00 EUR went back");
    shop.cli(&format!("payments accept {invoice}")).ok();
    assert_eq!(
        (
            &shop.order("O42")["state"],
            &shop.stats()["payments_in_review"]
        ),
        (&json!("paid"), &json!(0))
    );

    pay_out(&shop, &offer(&shop, &invoice, "13 EUR"));
    assert_held(&shop, &invoice, "refund_unclear", "13.00 EUR");
    shop.cli(&format!("payments dismiss {invoice}")).ok();
    assert_eq!(shop.order("O42")["state"], "revoked");
}

#[test]
fn a_refund_that_cannot_be_read_hides_no_other() {
    let shop = Shop::started();
    let (odd, plain) = (shop.buy(BTCPAY, "odd"), shop.buy(BTCPAY, "plain"));
    let pulls = [&odd, &plain].map(|invoice| offer(&shop, invoice, "25 USD"));
    shop.cli("sync btcpay").ok();
    pulls
        .iter()
        .for_each(|pull| _ = shop.btcpay.records().pay_out(pull));
    shop.btcpay.records().payouts[0]["originalAmount"] = Value::Null;

    assert_has(shop.cli("sync btcpay").failed(), "a payout with no amount");
    assert_eq!(
        [&shop.order("odd")["state"], &shop.order("plain")["state"]],
        ["paid", "revoked"]
    );
}

#[test]
fn a_marked_invoice_that_received_nothing_is_reversed_by_a_refund_of_its_amount() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.btcpay
        .records()
        .set(&invoice, "Settled/Marked", Some("0"));
    for (amount, state) in [("10 USD", "paid"), ("15 USD", "revoked")] {
        pay_out(&shop, &offer(&shop, &invoice, amount));
        assert_eq!(shop.order("O42")["state"], state);
    }
    assert_eq!(
        shop.ledger(),
        ["sale 0.00", "refund -10.00", "refund -15.00"]
    );
}

#[test]
fn a_late_webhook_does_not_deliver_an_invoice_that_was_refunded_meanwhile() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    let settled = with(
        &shop.btcpay.step(&invoice, Step::Settle),
        json!({ "timestamp": now() - 600 }),
    );
    shop.btcpay.step(&invoice, refund("25"));
    shop.announce(BTCPAY, &settled);

    shop.assert_nothing_delivered();
    assert_eq!(shop.payment(&invoice)["state"], "reversed");
}

#[test]
fn a_payment_with_a_full_refund_on_offer_pays_no_order_until_that_is_withdrawn() {
    let shop = Shop::started();
    let invoice = shop.pay(BTCPAY, &sale("25.00 USD").for_order("O42"));
    let pull = offer(&shop, &invoice, "25 USD");
    shop.cli("sync btcpay").ok();
    shop.register("O42", "25.00 USD");
    assert_held(&shop, &invoice, "refund_offered", "offered a refund");
    shop.assert_nothing_delivered();

    shop.btcpay.records().pull_payments[&pull]["archived"] = json!(true);
    shop.cli("sync btcpay").ok();
    shop.assert_once("O42");
}

#[test]
fn a_refund_in_another_currency_that_may_be_a_full_one_is_seen_to_before_any_delivery() {
    let cases = [
        ("0.00049 BTC", false, "refund_offered", "offered a refund"),
        (
            "0.00049 BTC",
            true,
            "refund_unclear",
            "24.50 USD of 25.00 USD",
        ),
        ("23 EUR", true, "refund_unclear", "23.00 EUR went back"),
    ];
    let shop = Shop::started();
    for (number, (amount, is_paid_out, review, note)) in cases.into_iter().enumerate() {
        let invoice = shop.checkout(BTCPAY, &number.to_string());
        shop.btcpay.step(&invoice, Step::Settle);
        let pull = offer(&shop, &invoice, amount);
        is_paid_out.then(|| shop.btcpay.records().pay_out(&pull));
        shop.cli("sync btcpay").ok();
        assert_held(&shop, &invoice, review, note);
        shop.cli(&format!("payments dismiss {invoice}")).ok();
    }
    shop.assert_nothing_delivered();
    assert_eq!(shop.stats()["payments_in_review"], 0);
}

#[test]
fn a_payment_held_for_another_reason_still_tells_of_its_refund() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.tell(BTCPAY, &invoice, Step::Late);
    offer(&shop, &invoice, "25 USD");
    shop.cli("sync btcpay").ok();
    assert_held(&shop, &invoice, "paid_late", "offered a refund");
}

#[test]
fn a_poll_takes_a_refund_made_in_parts_as_a_whole() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.tell(BTCPAY, &invoice, Step::Processing);
    [Step::Settle, refund("10"), refund("15")]
        .into_iter()
        .for_each(|step| _ = shop.btcpay.step(&invoice, step));
    shop.cli("sync btcpay").ok();

    shop.assert_nothing_delivered();
    assert_eq!(
        [&shop.order("O42")["state"], &shop.order("O42")["keys"]],
        [&json!("revoked"), &json!([])]
    );
}

#[test]
fn a_btcpay_refund_counts_when_paid_out_and_not_when_offered() {
    let shop = Shop::new().alerting(&["payment.refunded"]).start();
    let invoice = shop.buy(BTCPAY, "O42");
    let pull = shop
        .btcpay
        .records()
        .offer("Any name at all", "25.00", "USD");
    let offered = shop.btcpay.records().event("InvoiceRefund", &invoice);
    shop.announce(BTCPAY, &with(&offered, json!({ "pullPaymentId": pull })));
    assert_eq!(
        [
            &shop.order("O42")["state"],
            &shop.payment(&invoice)["refunded"],
            &shop.payment(&invoice)["refundable"]
        ],
        ["paid", "0.00", "0.00"]
    );

    let paid_out = shop.btcpay.records().pay_out(&pull);
    shop.announce(BTCPAY, &paid_out);
    assert_eq!(shop.order("O42")["state"], "revoked");
    assert_eq!(
        shop.alerts
            .calls()
            .iter()
            .map(|call| call.json()["data"]["refund"]["amount"].clone())
            .collect::<Vec<_>>(),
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
            let pull =
                shop.btcpay
                    .records()
                    .offer(&format!("Remboursement {invoice}"), "0.0002", "BTC");
            let paid_out = shop.btcpay.records().pay_out(&pull);
            shop.announce(BTCPAY, &paid_out);
        };
        for so_far in ["10.00 USD of 25.00 USD", "20.00 USD of 25.00 USD"] {
            shop.cli(&format!("payments accept {invoice}")).ok();
            assert_eq!(
                (
                    &shop.order("O42")["state"],
                    &shop.stats()["payments_in_review"]
                ),
                (&json!("paid"), &json!(0))
            );
            refund_in_coin();
            assert_held(&shop, &invoice, "refund_unclear", so_far);
        }
        shop.cli(&format!("payments dismiss {invoice}")).ok();
        assert_eq!(
            (
                &shop.order("O42")["state"],
                &shop.stats()["payments_in_review"]
            ),
            (&json!("revoked"), &json!(0))
        );
    }
}

#[test]
fn a_refund_is_found_however_its_name_joins_the_invoice_id_to_other_words() {
    let shop = Shop::started();
    for (order, name) in [
        "ID の返金",
        "IDの返金",
        "退款ID",
        "Refund:ID.",
        "Erstattung-ID",
        "RefundID",
    ]
    .iter()
    .enumerate()
    {
        let invoice = shop.buy(BTCPAY, &order.to_string());
        let pull = shop
            .btcpay
            .records()
            .offer(&name.replace("ID", &invoice), "25", "USD");
        pay_out(&shop, &pull);
        assert_eq!(shop.order(&order.to_string())["state"], "revoked", "{name}");
    }
}

#[test]
fn a_refund_that_names_no_invoice_is_put_before_the_owner_once_it_is_paid_out() {
    let shop = Shop::started();
    for (name, notices) in [
        ("Salary", 0),
        ("Credit refund for zoe@example.com", 1),
        ("Refund for order 1001", 2),
    ] {
        let pull = shop.btcpay.records().offer(name, "25", "USD");
        let event = shop.btcpay.records().pay_out(&pull);
        shop.announce(BTCPAY, &event);
        let status = shop.cli("status").out;
        assert_eq!(
            status.matches("25.00 USD has been paid out").count(),
            notices
        );
    }
}

#[test]
fn a_buyer_who_leaves_a_cent_of_a_full_refund_unclaimed_does_not_keep_the_goods_unasked() {
    let shop = Shop::started();
    let invoice = shop.buy(BTCPAY, "O42");
    let pull = offer(&shop, &invoice, "24.99 USD");
    shop.btcpay.records().pay_out(&pull);
    shop.btcpay.records().pull_payments[&pull]["amount"] = json!("25");
    shop.cli("sync btcpay").ok();
    assert_held(&shop, &invoice, "refund_unclear", "has claimed 24.99 USD");
}

#[test]
fn a_refund_of_more_coins_than_came_is_booked_as_the_whole_and_reported() {
    for (coins, is_reported) in [("0.0005", false), ("0.000625", true)] {
        let shop = Shop::started();
        let invoice = shop.buy(BTCPAY, "O42");
        let pull = shop
            .btcpay
            .records()
            .offer(&format!("Refund {invoice}"), coins, "BTC");
        let paid_out = shop.btcpay.records().pay_out(&pull);
        shop.announce(BTCPAY, &paid_out);
        assert_eq!(shop.payment(&invoice)["refunded"], "25.00");
        assert_eq!(shop.order("O42")["state"], "revoked");
        assert_eq!(shop.cli("status").out.contains("More coins"), is_reported);
    }
}

#[test]
fn a_refund_that_names_two_invoices_is_of_the_first_only() {
    for has_heard in [true, false] {
        let shop = Shop::started();
        let [kept, refunded] = [(); 2].map(|()| sell_unseen(&shop, BTCPAY).0);
        if has_heard {
            shop.cli("sync").ok();
        }
        let name = format!("Refund {refunded} (duplicate of {kept})");
        let pull = shop.btcpay.records().offer(&name, "25", "USD");
        shop.btcpay.records().pay_out(&pull);
        for _ in 0..2 {
            shop.cli("sync").ok();
        }
        let amounts = [&kept, &refunded].map(|invoice| shop.payment(invoice)["refunded"].clone());
        assert_eq!(amounts, ["0.00", "25.00"]);
    }
}

#[test]
fn a_poll_reports_a_refund_that_names_no_invoice_once() {
    let shop = Shop::started();
    shop.buy(BTCPAY, "O42");
    let pull = shop.btcpay.records().offer("Refund for Zoe", "25", "USD");
    shop.cli("sync").ok();
    assert_eq!(shop.stats()["notices"], 0);

    let event = shop.btcpay.records().pay_out(&pull);
    shop.cli("sync").ok();
    shop.settle();
    assert_has(shop.cli("status").out, "names no invoice");
    shop.announce(BTCPAY, &event);
    assert_eq!(shop.stats()["notices"], 1);
}

#[test]
fn refunds_that_come_to_more_than_their_payment_are_reported() {
    for (each, is_reported) in [("12.50 USD", false), ("25.00 USD", true)] {
        let shop = Shop::started();
        let invoice = shop.buy(BTCPAY, "O42");
        offer(&shop, &invoice, each);
        offer(&shop, &invoice, each);
        shop.cli("sync").ok();
        let status = shop.cli("status").out;
        assert_eq!(
            status.contains("though it brought"),
            is_reported,
            "{status}"
        );
    }
}
