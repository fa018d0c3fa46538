//! Refunds whose size or timing is not what it seems.

use crate::{harness::*, matching::assert_held};

/// Offers a refund that only a poll can tell of, and returns the pull payment's id.
fn offer(shop: &Shop, invoice: &str, amount: &str) -> String {
    let amount = money(amount);
    shop.btcpay.records().offer(&format!("Refund {invoice}"), &amount.amount_text(), &amount.currency)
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
    assert_eq!([&payment["refunds"][0]["amount"], &payment["refunds"][0]["currency"]], ["10.00", "EUR"]);
    assert_eq!((&payment["refundable"], &payment["review"]), (&json!("0.00"), &Value::Null));

    pay_out(&shop, &pull);
    assert_held(&shop, &invoice, "refund_unclear", "10.00 EUR went back");
    shop.cli(&format!("payments accept {invoice}")).ok();
    assert_eq!((&shop.order("O42")["state"], &shop.stats()["payments_in_review"]), (&json!("paid"), &json!(0)));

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
    pulls.iter().for_each(|pull| _ = shop.btcpay.records().pay_out(pull));
    shop.btcpay.records().payouts[0]["originalAmount"] = Value::Null;

    assert_has(shop.cli("sync btcpay").failed(), "a payout with no amount");
    assert_eq!([&shop.order("odd")["state"], &shop.order("plain")["state"]], ["paid", "revoked"]);
}

#[test]
fn a_marked_invoice_that_received_nothing_is_reversed_by_a_refund_of_its_amount() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.btcpay.records().set(&invoice, "Settled/Marked", Some("0"));
    for (amount, state) in [("10 USD", "paid"), ("15 USD", "revoked")] {
        pay_out(&shop, &offer(&shop, &invoice, amount));
        assert_eq!(shop.order("O42")["state"], state);
    }
    assert_eq!(shop.ledger(), ["sale 0.00", "refund -10.00", "refund -15.00"]);
}

#[test]
fn a_late_webhook_does_not_deliver_an_invoice_that_was_refunded_meanwhile() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    let settled = with(&shop.btcpay.step(&invoice, Step::Settle), json!({ "timestamp": now() - 600 }));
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
fn under_an_old_api_version_only_a_real_refund_reverses_a_partial_capture() {
    // What the charge's total comes to, with and without a refund for the part that was let go.
    for (at_capture, at_last) in [(1500, 4000), (0, 2500)] {
        let shop = Shop::started();
        let payment = shop.checkout(STRIPE, "O42");
        let tell = |kind, total, is_refunded| {
            let charge =
                json!({ "amount": 4000, "amount_captured": 2500, "amount_refunded": total, "refunded": is_refunded });
            let event = shop.stripe_event(kind, with(&shop.purchase(&payment).charge, charge));
            shop.announce(STRIPE, &with(&event, json!({ "api_version": "2024-06-20" })));
            shop.order("O42")["state"].clone()
        };
        assert_eq!(tell("charge.captured", at_capture, false), "paid");
        assert_eq!(tell("charge.refunded", at_last, true), "revoked");
        assert_eq!(shop.ledger(), ["sale 25.00", "refund -25.00"]);
    }
}

#[test]
fn a_refund_in_another_currency_that_may_be_a_full_one_is_seen_to_before_any_delivery() {
    let cases = [
        ("0.00049 BTC", false, "refund_offered", "offered a refund"),
        ("0.00049 BTC", true, "refund_unclear", "24.50 USD of 25.00 USD"),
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
    [Step::Settle, refund("10"), refund("15")].into_iter().for_each(|step| _ = shop.btcpay.step(&invoice, step));
    shop.cli("sync btcpay").ok();

    shop.assert_nothing_delivered();
    assert_eq!([&shop.order("O42")["state"], &shop.order("O42")["keys"]], [&json!("revoked"), &json!([])]);
}
