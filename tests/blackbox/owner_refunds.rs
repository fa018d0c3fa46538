//! Refunds that the owner asks for.

use rust_decimal::Decimal;

use crate::{
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
};

for_both_providers!(
    a_refund_that_was_cancelled_in_doubt_is_looked_for_before_another_is_made,
    a_refund_asked_for_twice_is_made_once_and_never_above_what_remains,
    a_refund_whose_reply_is_lost_is_found_and_not_made_again
);

fn a_refund_asked_for_twice_is_made_once_and_never_above_what_remains(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.buy(kind, "O42");
    let ask = |key, amount: &str| {
        shop.post_once(
            &format!("/api/payments/{payment}/refund"),
            key,
            json!({ "amount": amount }),
        )
    };
    shop.cli("pause").ok();

    assert_eq!(ask("a", "10.00").json()["id"], ask("a", "10").json()["id"]);
    assert_eq!(
        [
            ask("a", "11").status,
            ask("", "1").status,
            ask("b", "1.001").status,
            ask("b", "0").status
        ],
        [409, 422, 422, 422]
    );
    assert_has(ask("b", "15.01").text, "15.00 USD that remains");
    assert_has(
        shop.cli(&format!("payments refund {payment}")).ok(),
        "waits until you resume",
    );
    assert_has(
        shop.cli(&format!("payments refund {payment}")).ok(),
        "asked for this refund before",
    );
    assert_has(ask("c", "1").text, "nothing remains");

    shop.cli("resume").ok();
    shop.settle();
    assert_eq!(
        shop.provider(kind).refunds(&payment),
        [10, 15].map(Decimal::from)
    );
    // A BTCPay refund is only an offer until the buyer claims it.
    assert_eq!(
        shop.order("O42")["state"],
        if kind == STRIPE { "revoked" } else { "paid" }
    );
}

fn a_refund_whose_reply_is_lost_is_found_and_not_made_again(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.buy(kind, "O42");
    shop.provider(kind).trouble().lost_replies = 1;
    let intent = shop
        .post_once(
            &format!("/api/payments/{payment}/refund"),
            "a",
            json!({ "amount": "10" }),
        )
        .json();
    let intent_now = || shop.payment(&payment)["intents"][0].clone();
    until("the reply is lost", || {
        intent_now()["category"] == "uncertain"
    });

    // A day later, Stripe would not know the key.
    shop.stripe.records().idempotency_keys.clear();
    shop.act_on(&intent, "retry");
    until("the refund is found", || intent_now()["state"] == "done");

    assert_eq!(shop.provider(kind).refunds(&payment), [Decimal::TEN]);
    assert_eq!(shop.payment(&payment)["refundable"], "15.00");
}

#[test]
fn btcpay_is_not_asked_again_while_a_call_with_no_answer_may_still_be_running() {
    let shop = Shop::started();
    let invoice = shop.buy(BTCPAY, "O42");
    shop.btcpay.trouble().lost_replies = 1;
    let intent = shop
        .post_once(&format!("/api/payments/{invoice}/refund"), "a", json!({}))
        .json();
    let intent_now = || shop.payment(&invoice)["intents"][0].clone();
    until("the reply is lost", || {
        intent_now()["category"] == "uncertain"
    });

    let still_running = std::mem::take(&mut shop.btcpay.records().pull_payments);
    shop.act_on(&intent, "retry");
    until("it holds back", || intent_now()["category"] == "busy");
    assert_eq!(shop.btcpay.refunds(&invoice), []);

    shop.btcpay.records().pull_payments = still_running.clone();
    shop.act_on(&intent, "retry");
    until("the refund is found", || intent_now()["state"] == "done");
    let pull = still_running.keys().next().unwrap();
    assert_has(
        shop.cli(&format!("payments show {invoice}")).ok(),
        &format!("/pull-payments/{pull}"),
    );
    assert_lacks(shop.server().log(), pull);
}

#[test]
fn a_refund_made_by_hand_and_marked_done_is_counted_once() {
    let shop = Shop::started();
    let payment = shop.buy(STRIPE, "O42");
    shop.cli("pause").ok();
    let intent = shop
        .post_once(
            &format!("/api/payments/{payment}/refund"),
            "a",
            json!({ "amount": "10" }),
        )
        .json();
    shop.tell(STRIPE, &payment, refund("10"));
    shop.act_on(&intent, "done");
    assert_eq!(shop.payment(&payment)["refundable"], "15.00");
}

fn a_refund_that_was_cancelled_in_doubt_is_looked_for_before_another_is_made(kind: ProviderKind) {
    for (amount, state) in [("10", "done"), ("7", "failed")] {
        let shop = Shop::started();
        let payment = shop.buy(kind, "O42");
        let ask = |key, amount| {
            shop.post_once(
                &format!("/api/payments/{payment}/refund"),
                key,
                json!({ "amount": amount }),
            )
            .json()
        };
        shop.provider(kind).trouble().lost_replies = 1;
        let lost = ask("a", "10");
        until("the reply is lost", || {
            shop.payment(&payment)["intents"][0]["category"] == "uncertain"
        });
        shop.act_on(&lost, "cancel");

        ask("b", amount);
        until("the second has ended", || {
            shop.payment(&payment)["intents"][1]["state"] == state
        });
        assert_eq!(shop.provider(kind).refunds(&payment), [Decimal::TEN]);
        assert_eq!(shop.payment(&payment)["intents"][0]["state"], "done");
    }
}

#[test]
fn a_refund_that_was_archived_unclaimed_is_not_called_done() {
    let shop = Shop::started();
    let invoice = shop.buy(BTCPAY, "O42");
    let ask = || shop.cli(&format!("payments refund {invoice}")).ok();
    ask();
    shop.settle();
    shop.btcpay.records().pull_payments[0]["archived"] = json!(true);
    shop.cli("sync").ok();
    assert_has(ask(), "was withdrawn before the buyer claimed it");
    assert_eq!(
        shop.payment(&invoice)["intents"][0]["category"],
        "withdrawn"
    );
}

#[test]
fn a_full_refund_that_is_marked_done_and_never_shown_is_asked_about() {
    for has_bounced in [false, true] {
        for (answer, state, to_dos) in [("accept", "paid", 1), ("dismiss", "revoked", 0)] {
            let shop = Shop::new()
                .with("effects.pack = { on = 'order.paid', type = 'manual' }")
                .start();
            let payment = shop.buy(STRIPE, "O42");
            if !has_bounced {
                shop.cli("pause").ok();
            }
            let path = format!("/api/payments/{payment}/refund");
            let intent = shop.post_once(&path, "a", json!({})).json();
            if has_bounced {
                shop.settle();
                let refund = shop.stripe.records().refunds[0].clone();
                let failed = with(&refund, json!({ "status": "failed" }));
                shop.announce(STRIPE, &shop.stripe_event("refund.failed", failed));
            }
            shop.cli(&format!("intents done {}", intent["id"].as_str().unwrap()))
                .ok();
            shop.cli("resume").ok();
            shop.settle();
            assert_held(
                &shop,
                &payment,
                "refund_unclear",
                "marked a refund of 25.00 USD done",
            );
            assert_eq!(shop.list("tasks").len(), 0);

            shop.cli(&format!("payments {answer} {payment}")).ok();
            shop.settle();
            assert_eq!(shop.order("O42")["state"], state);
            assert_eq!(shop.list("tasks").len(), to_dos);
            assert_eq!(shop.list("intents?state=failed").len(), 0);
        }
    }
}

/// Asks for a refund that is never attempted, and marks it done.
fn refund_by_hand(shop: &Shop, payment: &str) {
    shop.cli("pause").ok();
    let intent = shop.post_once(&format!("/api/payments/{payment}/refund"), "a", json!({}));
    shop.cli(&format!(
        "intents done {}",
        intent.json()["id"].as_str().unwrap()
    ))
    .ok();
    shop.cli("resume").ok();
}

#[test]
fn an_earlier_refund_of_the_same_amount_is_not_taken_for_one_by_hand() {
    let shop = Shop::started();
    let payment = shop.buy(STRIPE, "O42");
    shop.tell(STRIPE, &payment, refund("12.50"));
    wait_for_a_later_second();
    refund_by_hand(&shop, &payment);
    assert_held(&shop, &payment, "refund_unclear", "12.50 USD done");
}

#[test]
fn a_renewal_that_is_refunded_by_hand_is_asked_about() {
    for answer in ["accept", "dismiss"] {
        let shop = Shop::new().with(PLANS).start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        let first_end = shop.order(&id)["valid_until"].clone();
        cycle(&shop, STRIPE, &id, Cycle::Renew);
        let renewal = shop.stripe.payments_of(&id).remove(1);
        refund_by_hand(&shop, &renewal);
        assert_held(&shop, &renewal, "refund_unclear", "50.00 USD done");

        shop.cli(&format!("payments {answer} {renewal}")).ok();
        shop.settle();
        assert_eq!(
            shop.order(&id)["valid_until"] == first_end,
            answer == "dismiss"
        );
        assert_has(shop.cli("status").ok(), "Nothing needs you");
    }
}

#[test]
fn a_part_that_is_refunded_by_hand_is_asked_about() {
    for (answer, still_held) in [("accept", 0), ("dismiss", 1)] {
        let shop = Shop::started();
        shop.register("O42", "25.00 USD");
        let [large, small] =
            ["20.00 USD", "5.00 USD"].map(|part| shop.pay(STRIPE, &sale(part).for_order("O42")));
        shop.cli(&format!("payments accept {small}")).ok();
        shop.settle();
        refund_by_hand(&shop, &large);
        assert_held(&shop, &large, "refund_unclear", "20.00 USD done");

        shop.cli(&format!("payments {answer} {large}")).ok();
        assert_eq!(shop.stats()["payments_in_review"], still_held);
    }
}

#[test]
fn a_refund_that_has_bounced_fails_again_if_it_is_retried() {
    let shop = Shop::started();
    let payment = shop.buy(STRIPE, "O42");
    let path = format!("/api/payments/{payment}/refund");
    let intent = shop.post_once(&path, "a", json!({})).json();
    shop.settle();
    shop.stripe.records().refunds[0]["status"] = json!("failed");
    let failed = shop.stripe.records().refunds[0].clone();
    shop.announce(STRIPE, &shop.stripe_event("refund.failed", failed));

    shop.act_on(&intent, "retry");
    shop.settle();
    let failed = shop.list("intents?state=failed");
    assert_eq!(failed.len(), 1);
    assert_has(&failed[0]["error"], "could not pay it out");
    assert_eq!(shop.stripe.records().refunds.len(), 1);
}
