//! Which order a payment is for.

use crate::harness::*;

for_both_providers!(
    a_payment_that_beats_its_order_fulfils_when_the_order_appears,
    a_failed_payment_leaves_a_paid_order_paid,
    a_listed_payment_wins_over_a_claim_and_cannot_be_spent_twice,
    the_owner_can_accept_a_held_payment_onto_any_order_or_dismiss_it,
    an_order_registered_over_a_week_late_waits_for_the_owner
);

fn a_payment_that_beats_its_order_fulfils_when_the_order_appears(kind: ProviderKind) {
    let mut shop = Shop::started();
    let payment = shop.pay(kind, &sale("25.00 USD").for_order("O42"));
    assert_eq!(shop.payment(&payment)["review"], "unmatched");
    shop.restart();

    assert_eq!(shop.register("O42", "25.00 USD")["state"], "paid");
    shop.assert_once("O42");
    assert_eq!(
        (
            &shop.payment(&payment)["review"],
            &shop.list("ledger")[0]["order"]
        ),
        (&Value::Null, &json!("O42"))
    );
}

#[test]
fn an_unpaid_checkout_waits_for_its_delayed_outcome() {
    let shop = Shop::started();
    let [good, bad] =
        ["good", "bad"].map(|order| shop.purchase(&shop.checkout(STRIPE, order)).session);
    let unpaid = |session| with(session, json!({ "payment_status": "unpaid" }));
    for session in [&good, &bad] {
        shop.announce(
            STRIPE,
            &shop.stripe_event("checkout.session.completed", unpaid(session)),
        );
    }
    assert_eq!(shop.order("good")["state"], "processing");
    shop.assert_nothing_delivered();

    shop.announce(
        STRIPE,
        &shop.stripe_event("checkout.session.async_payment_failed", unpaid(&bad)),
    );
    shop.announce(
        STRIPE,
        &shop.stripe_event("checkout.session.async_payment_succeeded", good),
    );
    assert_eq!(shop.order("bad")["state"], "open");
    shop.assert_once("good");
}

#[test]
fn session_intent_and_charge_events_are_one_payment() {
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

fn a_failed_payment_leaves_a_paid_order_paid(paid_with: ProviderKind) {
    let shop = Shop::started();
    let first = shop.checkout(BTCPAY, "O42");
    shop.pay(paid_with, &sale("25.00 USD").for_order("O42"));
    shop.tell(BTCPAY, &first, Step::Fail);

    assert_eq!(shop.payment(&first)["state"], "failed");
    shop.assert_once("O42");
}

fn a_listed_payment_wins_over_a_claim_and_cannot_be_spent_twice(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.checkout(kind, "claimed");
    let listed = json!(shop.checkout_id(kind, &payment));
    let order = |id: &Value| json!({ "amount": "25.00", "currency": "USD", "items": [{ "product": "app" }], "payments": [id] });
    assert_eq!(
        shop.call("PUT", "/api/orders/listing", order(&listed))
            .status,
        201
    );
    shop.tell(kind, &payment, Step::Settle);

    assert_eq!(
        shop.call("PUT", "/api/orders/again", order(&json!(payment)))
            .status,
        409
    );
    assert_eq!(
        shop.call(
            "POST",
            &format!("/api/payments/{payment}/accept"),
            json!({ "order": "claimed" })
        )
        .status,
        409
    );
    assert_eq!(
        (&shop.order("claimed")["state"], shop.list("orders").len()),
        (&json!("open"), 2)
    );
    shop.assert_once("listing");
}

fn the_owner_can_accept_a_held_payment_onto_any_order_or_dismiss_it(kind: ProviderKind) {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let [stray, noise] = [(); 2].map(|()| shop.pay(kind, &sale("24.00 USD")));
    assert_has(
        shop.cli(&format!("payments accept {stray}")).failed(),
        "matches no order",
    );

    for _ in 0..2 {
        shop.cli(&format!("payments accept {stray} --order O42"))
            .ok();
        shop.cli(&format!("payments dismiss {noise}")).ok();
    }
    shop.tell(kind, &noise, Step::Echo);
    shop.assert_delivered_once("O42");
    assert_eq!(shop.stats()["payments_in_review"], 0);
    assert_has(shop.cli("orders show O42").ok(), "you accepted it");
    assert_has(
        shop.cli(&format!("payments show {noise}")).ok(),
        "you dismissed it",
    );
}

fn an_order_registered_over_a_week_late_waits_for_the_owner(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.pay(kind, &sale("25.00 USD").for_order("O42"));
    let eight_days_ago = (now() - 8 * 86_400) * 1000;
    shop.database()
        .execute(
            "UPDATE payments SET assessment = json_set(assessment, '$.settled_at', ?)",
            [eight_days_ago],
        )
        .unwrap();

    assert_eq!(
        shop.register("O42", "25.00 USD")["payments"][0]["review"],
        "registered_late"
    );
    shop.assert_nothing_delivered();
    assert_eq!(
        shop.post(&format!("/api/payments/{payment}/accept")).status,
        200
    );
    shop.assert_once("O42");
}
