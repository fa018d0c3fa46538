//! Whether a payment meets the price of its order.

use crate::harness::*;

for_both_providers!(cheap_and_foreign_payments_are_held_and_a_right_one_fulfils);

fn cheap_and_foreign_payments_are_held_and_a_right_one_fulfils(kind: ProviderKind) {
    let shop = Shop::new().alerting(&["payment.needs_review"]).start();
    shop.register("O42", "40.00 EUR");
    let [cheap, foreign] =
        ["0.40 EUR", "40 JPY"].map(|price| shop.pay(kind, &sale(price).for_order("O42")));

    assert_held(
        &shop,
        &cheap,
        "amount_short",
        "Expected 40.00 EUR, received 0.40 EUR",
    );
    assert_held(
        &shop,
        &foreign,
        "currency_mismatch",
        "Expected 40.00 EUR, received 40 JPY",
    );
    assert_eq!(shop.order("O42")["state"], "held");
    assert_eq!(shop.alerted(), ["payment.needs_review"; 2]);
    shop.assert_nothing_delivered();

    shop.pay(kind, &sale("40.00 EUR").for_order("O42"));
    shop.assert_delivered_once("O42");
}

#[test]
fn sats_and_btc_are_one_currency() {
    let shop = Shop::started();
    let reviews = [
        ("a", "0.000021 BTC"),
        ("b", "21 SATS"),
        ("c", "0.000021 USD"),
    ]
    .map(|(order, price)| {
        shop.register(order, "2100 SATS");
        shop.payment(&shop.pay(BTCPAY, &sale(price).for_order(order)))["review"].clone()
    });
    assert_eq!(
        reviews,
        [
            Value::Null,
            json!("amount_short"),
            json!("currency_mismatch")
        ]
    );
    shop.assert_delivered_once("a");
}

fn pay_in_minor_units(shop: &Shop, order: &str, minor: i64, currency: &str) -> String {
    let payment = shop.stripe.open(&sale("1 USD").for_order(order));
    let sums =
        json!({ "amount": minor, "amount_received": minor, "currency": currency.to_lowercase() });
    shop.announce(
        STRIPE,
        &shop.stripe_event(
            "payment_intent.succeeded",
            with(&shop.purchase(&payment).intent, sums),
        ),
    );
    payment
}

#[test]
fn stripes_minor_units_are_read_per_currency() {
    let shop = Shop::started();
    for (amount, currency, minor) in [
        ("500", "JPY", 500),
        ("5", "ISK", 500),
        ("1.250", "KWD", 1250),
        ("19.99", "USD", 1999),
    ] {
        shop.register(currency, &format!("{amount} {currency}"));
        pay_in_minor_units(&shop, currency, minor, currency);
        let order = shop.order(currency);
        assert_eq!(
            [
                &order["state"],
                &order["amount"],
                &order["payments"][0]["amount"]
            ],
            ["paid", amount, amount]
        );
    }
}

#[test]
fn an_unclear_unit_is_held_until_it_is_configured() {
    let mut shop = Shop::started();
    shop.register("O42", "5000 UGX");
    assert_held(
        &shop,
        &pay_in_minor_units(&shop, "O42", 5000, "UGX"),
        "currency_unit_unknown",
        "currency_decimals",
    );
    shop.assert_nothing_delivered();

    shop.set("sources.stripe.currency_decimals = { UGX = 0 }");
    shop.restart();
    shop.assert_once("O42");
    assert_eq!(shop.ledger(), ["sale 5000"]);
}

#[test]
fn a_short_then_late_invoice_is_explained_and_fulfils_once() {
    for is_marked in [false, true] {
        let shop = Shop::started();
        shop.register("O42", "10000 SATS");
        let invoice = shop.btcpay.open(&sale("10000 SATS").for_order("O42"));
        let change = |status, paid, kind| {
            shop.change_invoice(&invoice, status, paid, kind);
        };
        change("New/PaidPartial", "7000", "InvoiceReceivedPayment");
        change("Expired/PaidPartial", "7000", "InvoiceExpired");
        assert_held(&shop, &invoice, "paid_partial", "3,000 SATS short");
        change("Expired/PaidLate", "13000", "InvoicePaidAfterExpiration");
        assert_held(&shop, &invoice, "paid_late", "late, 3,000 SATS over");
        shop.assert_nothing_delivered();

        if !is_marked {
            shop.cli(&format!("payments accept {invoice}")).ok();
            shop.assert_once("O42");
        }
        change("Settled/Marked", "13000", "InvoiceSettled");
        shop.assert_once("O42");
        assert_eq!(shop.ledger(), ["sale 13000"]);
    }
}

#[test]
fn a_zero_confirmation_payment_is_held_only_if_it_is_on_chain_and_not_allowed() {
    for (pays_on_chain, is_allowed, state) in [
        (true, false, "held"),
        (false, false, "paid"),
        (true, true, "paid"),
    ] {
        let shop = Shop::new()
            .with(&format!("sources.btcpay.allow_zero_conf = {is_allowed}"))
            .alerting(&["payment.settled"])
            .start();
        let invoice = shop.checkout(BTCPAY, "O42");
        shop.btcpay.records().invoices[&invoice]["checkout"]["speedPolicy"] = json!("HighSpeed");
        shop.btcpay.records().pays_on_chain = pays_on_chain;
        shop.tell(BTCPAY, &invoice, Step::Settle);
        assert_eq!(
            (&shop.order("O42")["state"], shop.alerts.count()),
            (&json!(state), usize::from(state == "paid"))
        );
    }
}

#[test]
fn a_large_shortfall_is_held_whatever_the_tolerance_and_an_old_server_without_paid_amount_works() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.btcpay.records().invoices[&invoice]["checkout"]["paymentTolerance"] = json!(100.0);
    shop.change_invoice(&invoice, "Settled", "0", "InvoiceSettled");
    assert_held(&shop, &invoice, "amount_short", "received 0.00 USD");

    shop.btcpay.records().reports_paid_amount = false;
    assert_eq!(
        shop.payment(&shop.pay(BTCPAY, &sale("25.00 USD").for_order("O42")))["amount"],
        "25.00"
    );
    shop.assert_delivered_once("O42");
}

#[test]
fn a_registered_order_takes_a_discount_only_if_the_source_allows_it() {
    for (is_allowed, state) in [(false, "held"), (true, "paid")] {
        let shop = Shop::new()
            .with(&format!("sources.stripe.allow_discounts = {is_allowed}"))
            .start();
        let session = with(
            &shop.purchase(&shop.checkout(STRIPE, "O42")).session,
            json!({ "amount_total": 2000 }),
        );
        shop.announce(
            STRIPE,
            &shop.stripe_event("checkout.session.completed", session),
        );
        assert_eq!(shop.order("O42")["state"], state);
    }
}

#[test]
fn a_partial_capture_counts_only_what_was_taken() {
    let shop = Shop::started();
    let payment = shop.checkout(STRIPE, "O42");
    shop.announce(
        STRIPE,
        &shop.stripe_event(
            "payment_intent.succeeded",
            with(
                &shop.purchase(&payment).intent,
                json!({ "amount_received": 1000 }),
            ),
        ),
    );
    assert_held(&shop, &payment, "amount_short", "received 10.00 USD");
}

#[test]
fn a_top_up_invoice_is_worth_only_the_payment_that_settled_it() {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let top_up = |amount, paid| {
        let invoice = shop.btcpay.open(&sale(amount).for_order("O42"));
        shop.btcpay.records().invoices[&invoice]["type"] = json!("TopUp");
        shop.change_invoice(&invoice, "Settled", paid, "InvoiceSettled");
        invoice
    };
    assert_held(
        &shop,
        &top_up("0.01 USD", "25.01"),
        "amount_short",
        "received 0.01 USD",
    );
    top_up("24.9991 USD", "25.00");
    shop.assert_delivered_once("O42");
}

#[test]
fn a_mistyped_price_that_only_a_command_has_seen_is_never_taken() {
    let mut shop = Shop::started();
    shop.set("products.app.price = '2.50 USD'");
    shop.cli("status").ok();
    wait_for_a_later_second();
    let cheap = shop.btcpay.open(&app("2.50 USD", 1));
    wait_for_a_later_second();
    shop.set("products.app.price = '25.00 USD'");
    shop.restart();
    shop.tell(BTCPAY, &cheap, Step::Settle);
    assert_held(&shop, &cheap, "amount_short", "22.50 USD short");
}
