//! Which order a payment is for, and whether it pays it.

use crate::{for_both_providers, harness::*};

for_both_providers!(
    b5_a_payment_that_beats_its_order_fulfils_when_the_order_appears,
    b8_a_failed_payment_leaves_a_paid_order_paid,
    b9_cheap_and_foreign_payments_are_held_and_a_right_one_fulfils,
    a_listed_payment_wins_over_a_claim_and_cannot_be_spent_twice,
    the_owner_can_accept_a_held_payment_onto_any_order_or_dismiss_it,
    an_order_registered_over_a_week_late_waits_for_the_owner,
);

#[test]
fn b4_unused_test_and_foreign_events_are_ignored_at_once() {
    let shop = Shop::started();
    let good = shop.btcpay.step(&shop.checkout(BTCPAY, "O42"), Step::Settle);
    let others = [
        json!({ "originalDeliveryId": "1", "type": "PluginDidSomething" }),
        json!({ "originalDeliveryId": "__test__1__test__", "invoiceId": "__test__2__test__", "metadata": null }),
        json!({ "originalDeliveryId": "3", "storeId": "AnotherStore" }),
    ];
    assert_eq!(others.map(|changes| shop.send(BTCPAY, &with(&good, changes))), ["ignored"; 3]);
    assert_eq!(shop.send(STRIPE, &shop.stripe_event("customer.created", json!({ "id": "cus_1" }))), "ignored");
    shop.assert_nothing_delivered();
    assert_eq!(shop.btcpay.trouble().requests, [""; 0]);

    shop.announce(BTCPAY, &good);
    shop.assert_once("O42");
}

fn b5_a_payment_that_beats_its_order_fulfils_when_the_order_appears(kind: ProviderKind) {
    let mut shop = Shop::started();
    let payment = shop.pay(kind, &sale("25.00 USD").for_order("O42"));
    assert_eq!(shop.payment(&payment)["review"], "unmatched");
    shop.restart();

    assert_eq!(shop.register("O42", "25.00 USD")["state"], "paid");
    shop.assert_once("O42");
    assert_eq!((&shop.payment(&payment)["review"], &shop.list("ledger")[0]["order"]), (&Value::Null, &json!("O42")));
}

#[test]
fn b6_an_unpaid_checkout_waits_for_its_delayed_outcome() {
    let shop = Shop::started();
    let [good, bad] = ["good", "bad"].map(|order| shop.purchase(&shop.checkout(STRIPE, order)).session);
    let unpaid = |session| with(session, json!({ "payment_status": "unpaid" }));
    for session in [&good, &bad] {
        shop.announce(STRIPE, &shop.stripe_event("checkout.session.completed", unpaid(session)));
    }
    assert_eq!(shop.order("good")["state"], "processing");
    shop.assert_nothing_delivered();

    shop.announce(STRIPE, &shop.stripe_event("checkout.session.async_payment_failed", unpaid(&bad)));
    shop.announce(STRIPE, &shop.stripe_event("checkout.session.async_payment_succeeded", good));
    assert_eq!(shop.order("bad")["state"], "open");
    shop.assert_once("good");
}

#[test]
fn b7_session_intent_and_charge_events_are_one_payment() {
    let shop = Shop::started();
    let purchase = shop.purchase(&shop.checkout(STRIPE, "O42"));
    let events = [
        ("checkout.session.completed", purchase.session),
        ("payment_intent.succeeded", purchase.intent),
        ("charge.succeeded", purchase.charge),
    ];
    let events = events.map(|(kind, object)| shop.stripe_event(kind, object));

    let mut answers = shop.send_together(STRIPE, &[events.clone(), events].concat());
    answers.sort();
    assert_eq!(answers, [["accepted"; 3], ["duplicate"; 3]].concat());
    assert_eq!(shop.list("payments").len(), 1);
    shop.assert_once("O42");
}

fn b8_a_failed_payment_leaves_a_paid_order_paid(paid_with: ProviderKind) {
    let shop = Shop::started();
    let first = shop.checkout(BTCPAY, "O42");
    shop.pay(paid_with, &sale("25.00 USD").for_order("O42"));
    shop.tell(BTCPAY, &first, Step::Fail);

    assert_eq!(shop.payment(&first)["state"], "failed");
    shop.assert_once("O42");
}

#[track_caller]
pub fn assert_held(shop: &Shop, payment: &str, review: &str, words: &str) {
    let payment = shop.payment(payment);
    assert_eq!(payment["review"], review, "{payment:#}");
    assert_has(&payment["note"], words);
}

fn b9_cheap_and_foreign_payments_are_held_and_a_right_one_fulfils(kind: ProviderKind) {
    let shop = Shop::new().alerting(&["payment.needs_review"]).start();
    shop.register("O42", "40.00 EUR");
    let [cheap, foreign] = ["0.40 EUR", "40 JPY"].map(|price| shop.pay(kind, &sale(price).for_order("O42")));

    assert_held(&shop, &cheap, "amount_short", "Expected 40.00 EUR, received 0.40 EUR");
    assert_held(&shop, &foreign, "currency_mismatch", "Expected 40.00 EUR, received 40 JPY");
    assert_eq!(shop.order("O42")["state"], "held");
    assert_eq!(shop.alerted(), ["payment.needs_review"; 2]);
    shop.assert_nothing_delivered();

    shop.pay(kind, &sale("40.00 EUR").for_order("O42"));
    shop.assert_delivered_once("O42");
}

#[test]
fn b10_sats_and_btc_are_one_currency() {
    let shop = Shop::started();
    let reviews = [("a", "0.000021 BTC"), ("b", "21 SATS"), ("c", "0.000021 USD")].map(|(order, price)| {
        shop.register(order, "2100 SATS");
        shop.payment(&shop.pay(BTCPAY, &sale(price).for_order(order)))["review"].clone()
    });
    assert_eq!(reviews, [Value::Null, json!("amount_short"), json!("currency_mismatch")]);
    shop.assert_delivered_once("a");
}

fn pay_in_minor_units(shop: &Shop, order: &str, minor: i64, currency: &str) -> String {
    let payment = shop.stripe.open(&sale("1 USD").for_order(order));
    let sums = json!({ "amount": minor, "amount_received": minor, "currency": currency.to_lowercase() });
    shop.announce(STRIPE, &shop.stripe_event("payment_intent.succeeded", with(&shop.purchase(&payment).intent, sums)));
    payment
}

#[test]
fn b11_stripes_minor_units_are_read_per_currency() {
    let shop = Shop::started();
    for (amount, currency, minor) in
        [("500", "JPY", 500), ("5", "ISK", 500), ("1.250", "KWD", 1250), ("19.99", "USD", 1999)]
    {
        shop.register(currency, &format!("{amount} {currency}"));
        pay_in_minor_units(&shop, currency, minor, currency);
        let order = shop.order(currency);
        assert_eq!([&order["state"], &order["amount"], &order["payments"][0]["amount"]], ["paid", amount, amount]);
    }
}

#[test]
fn an_unclear_unit_is_held_until_it_is_configured() {
    let mut shop = Shop::started();
    shop.register("O42", "5000 UGX");
    assert_held(&shop, &pay_in_minor_units(&shop, "O42", 5000, "UGX"), "currency_unit_unknown", "currency_decimals");
    shop.assert_nothing_delivered();

    shop.set("sources.stripe.currency_decimals = { UGX = 0 }");
    shop.restart();
    shop.assert_once("O42");
    assert_eq!(shop.ledger(), ["sale 5000"]);
}

#[test]
fn b12_the_other_mode_is_ignored_until_the_setting_changes() {
    let mut shop = Shop::started();
    let in_test_mode =
        |order| with(&shop.stripe.step(&shop.checkout(STRIPE, order), Step::Settle), json!({ "livemode": false }));
    assert_eq!(shop.send(STRIPE, &in_test_mode("O42")), "ignored");
    assert_has(&shop.list("events?state=ignored")[0]["error"], "live = true");
    assert_has(&shop.get("/api/attention")["notices"][0]["message"], "live = true");
    shop.assert_nothing_delivered();
    shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
    shop.assert_once("O42");

    assert_eq!(shop.send(STRIPE, &in_test_mode("O43")), "ignored");
    shop.set("sources.stripe.live = false");
    shop.restart();
    assert_eq!(shop.order("O43")["state"], "paid");
    assert_eq!(shop.get("/api/attention")["notices"], json!([]));
}

#[test]
fn another_connected_accounts_event_is_ignored() {
    let shop = Shop::new().with("sources.stripe.account = 'acct_ours'").start();
    let payment = shop.checkout(STRIPE, "O42");
    let from = |account: Value| with(&shop.stripe.step(&payment, Step::Settle), json!({ "account": account }));
    assert_eq!(
        [json!("acct_theirs"), Value::Null, json!("acct_ours")].map(|account| shop.send(STRIPE, &from(account))),
        ["ignored", "ignored", "accepted"]
    );
    shop.assert_once("O42");
}

#[test]
fn b13_only_metadata_keeps_two_shops_apart() {
    let [north, south] = ["north", "south"]
        .map(|site| Shop::new().with(&format!("sources.stripe.only_metadata = {{ site = '{site}' }}")).start());
    south.register("1001", "25.00 USD");
    let payment = north.checkout(STRIPE, "1001");
    let session = with(&north.purchase(&payment).session, json!({ "metadata": { "site": "north" } }));
    // A refund carries no metadata, and may come before the event that does.
    let events = [
        north.stripe.step(&payment, refund("5")),
        north.stripe_event("checkout.session.completed", session),
        north.stripe.step(&payment, refund("1")),
    ];

    assert_eq!(events.each_ref().map(|event| north.send(STRIPE, event)), ["ignored", "accepted", "accepted"]);
    assert_eq!(events.each_ref().map(|event| south.send(STRIPE, event)), ["ignored"; 3]);
    north.assert_once("1001");
    assert_eq!(north.payment(&payment)["refunded"], "6.00");
    south.assert_nothing_delivered();
}

fn a_listed_payment_wins_over_a_claim_and_cannot_be_spent_twice(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.checkout(kind, "claimed");
    let listed = if kind == STRIPE { shop.purchase(&payment).session["id"].clone() } else { json!(payment) };
    let order =
        |id: &Value| json!({ "amount": "25.00", "currency": "USD", "items": [{ "product": "app" }], "payments": [id] });
    assert_eq!(shop.call("PUT", "/api/orders/listing", order(&listed)).status, 201);
    shop.tell(kind, &payment, Step::Settle);

    assert_eq!(shop.call("PUT", "/api/orders/again", order(&json!(payment))).status, 409);
    assert_eq!(
        shop.call("POST", &format!("/api/payments/{payment}/accept"), json!({ "order": "claimed" })).status,
        409
    );
    assert_eq!((&shop.order("claimed")["state"], shop.list("orders").len()), (&json!("open"), 2));
    shop.assert_once("listing");
}

fn the_owner_can_accept_a_held_payment_onto_any_order_or_dismiss_it(kind: ProviderKind) {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let [stray, noise] = [(); 2].map(|()| shop.pay(kind, &sale("24.00 USD")));
    assert_has(shop.cli(&format!("payments accept {stray}")).failed(), "matches no order");

    for _ in 0..2 {
        shop.cli(&format!("payments accept {stray} --order O42")).ok();
        shop.cli(&format!("payments dismiss {noise}")).ok();
    }
    shop.tell(kind, &noise, Step::Echo);
    shop.assert_delivered_once("O42");
    assert_eq!(shop.stats()["payments_in_review"], 0);
    assert_has(shop.cli("orders show O42").ok(), "you accepted it");
    assert_has(shop.cli(&format!("payments show {noise}")).ok(), "you dismissed it");
}

fn an_order_registered_over_a_week_late_waits_for_the_owner(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.pay(kind, &sale("25.00 USD").for_order("O42"));
    let eight_days_ago = (now() - 8 * 86_400) * 1000;
    shop.database()
        .execute("UPDATE payments SET standing = json_set(standing, '$.settled_at', ?)", [eight_days_ago])
        .unwrap();

    assert_eq!(shop.register("O42", "25.00 USD")["payments"][0]["review"], "registered_late");
    shop.assert_nothing_delivered();
    assert_eq!(shop.post(&format!("/api/payments/{payment}/accept")).status, 200);
    shop.assert_once("O42");
}

#[test]
fn b15_a_short_then_late_invoice_is_explained_and_fulfils_once() {
    for is_marked in [false, true] {
        let shop = Shop::started();
        shop.register("O42", "10000 SATS");
        let invoice = shop.btcpay.open(&sale("10000 SATS").for_order("O42"));
        let change = |status, paid, kind| {
            shop.btcpay.records().set(&invoice, status, Some(paid));
            let event = shop.btcpay.records().event(kind, &invoice);
            shop.announce(BTCPAY, &event);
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
    for (pays_on_chain, is_allowed, state) in [(true, false, "held"), (false, false, "paid"), (true, true, "paid")] {
        let shop = Shop::new()
            .with(&format!("sources.btcpay.allow_zero_conf = {is_allowed}"))
            .alerting(&["payment.settled"])
            .start();
        let invoice = shop.checkout(BTCPAY, "O42");
        shop.btcpay.records().invoices[&invoice]["checkout"]["speedPolicy"] = json!("HighSpeed");
        shop.btcpay.records().pays_on_chain = pays_on_chain;
        shop.tell(BTCPAY, &invoice, Step::Settle);
        assert_eq!((&shop.order("O42")["state"], shop.alerts.count()), (&json!(state), usize::from(state == "paid")));
    }
}

#[test]
fn a_tolerated_shortfall_is_held_and_an_old_server_without_paid_amount_works() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.btcpay.records().invoices[&invoice]["checkout"]["paymentTolerance"] = json!(100.0);
    shop.btcpay.records().set(&invoice, "Settled", Some("0"));
    let event = shop.btcpay.records().event("InvoiceSettled", &invoice);
    shop.announce(BTCPAY, &event);
    assert_held(&shop, &invoice, "amount_short", "received 0.00 USD");

    shop.btcpay.records().reports_paid_amount = false;
    assert_eq!(shop.payment(&shop.pay(BTCPAY, &sale("25.00 USD").for_order("O42")))["amount"], "25.00");
    shop.assert_delivered_once("O42");
}

#[test]
fn a_registered_order_takes_a_discount_only_if_the_source_allows_it() {
    for (is_allowed, state) in [(false, "held"), (true, "paid")] {
        let shop = Shop::new().with(&format!("sources.stripe.allow_discounts = {is_allowed}")).start();
        let session = with(&shop.purchase(&shop.checkout(STRIPE, "O42")).session, json!({ "amount_total": 2000 }));
        shop.announce(STRIPE, &shop.stripe_event("checkout.session.completed", session));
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
            with(&shop.purchase(&payment).intent, json!({ "amount_received": 1000 })),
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
        shop.btcpay.records().set(&invoice, "Settled", Some(paid));
        let event = shop.btcpay.records().event("InvoiceSettled", &invoice);
        shop.announce(BTCPAY, &event);
        invoice
    };
    assert_held(&shop, &top_up("0.01 USD", "25.01"), "amount_short", "received 0.01 USD");
    top_up("24.9991 USD", "25.00");
    shop.assert_delivered_once("O42");
}

#[test]
fn money_on_a_dismissed_late_invoice_enters_the_ledger() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.tell(BTCPAY, &invoice, Step::Late);
    assert_eq!(shop.ledger(), [""; 0]);
    shop.cli(&format!("payments dismiss {invoice}")).ok();
    assert_eq!(shop.ledger(), ["sale 25.00"]);
    shop.assert_nothing_delivered();
}
