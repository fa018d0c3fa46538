//! What follows a call that fails or whose reply is lost.

use crate::harness::*;

for_both_providers!(
    a_lost_reply_or_a_500_is_unknown_and_not_repeated,
    an_idempotent_effect_is_repeated_with_the_same_key_and_body,
    a_double_clicked_retry_is_one_attempt_with_the_same_key
);

fn a_lost_reply_or_a_500_is_unknown_and_not_repeated(kind: ProviderKind) {
    for answer in [Response::cut(), Response::status(500)] {
        let mut shop = Shop::started();
        shop.receiver.answer_with([answer]);
        shop.buy(kind, "O42");
        shop.restart();

        let intent = shop.intent("O42", "ship");
        assert_eq!(
            (&intent["state"], &intent["attempts"]),
            (&json!("unknown"), &json!(1))
        );
        assert_has(&intent["next_action"], "may have happened");
        assert_eq!(shop.act_on(&intent, "done").json()["state"], "done");
        shop.assert_once("O42");
    }
}

fn an_idempotent_effect_is_repeated_with_the_same_key_and_body(kind: ProviderKind) {
    let shop = Shop::new().with("effects.ship.idempotent = true").start();
    shop.receiver
        .answer_with([Response::cut(), Response::status(500)]);
    shop.buy(kind, "O42");
    assert_same_call_repeated(&shop, 3);
}

fn a_double_clicked_retry_is_one_attempt_with_the_same_key(kind: ProviderKind) {
    let shop = Shop::started();
    shop.receiver.answer_with([Response::status(400)]);
    let payment = shop.buy(kind, "O42");
    let intent = shop.intent("O42", "ship");
    assert_eq!(intent["state"], "failed");
    // The order changes in between, and the payload must not.
    shop.tell(kind, &payment, refund("1"));

    std::thread::scope(|scope| {
        (0..4)
            .for_each(|_| _ = scope.spawn(|| assert_eq!(shop.act_on(&intent, "retry").status, 200)))
    });
    shop.settle();
    assert_eq!(shop.act_on(&intent, "retry").json()["state"], "done");

    assert_same_call_repeated(&shop, 2);
}

#[test]
fn each_answer_leads_to_its_state() {
    let shop = Shop::new().alerting(&["intent.failed"]).start();
    let cases: [(&[u16], &str, i64); 6] = [
        (&[204], "done", 1),
        (&[503, 429], "done", 3),
        (&[408, 503, 503], "failed", 3),
        (&[302], "failed", 1),
        (&[404], "failed", 1),
        (&[502], "unknown", 1),
    ];
    for (number, (statuses, state, attempts)) in cases.into_iter().enumerate() {
        shop.receiver.answer_with(
            statuses.iter().map(|status| {
                Response::status(*status).with_header("location", &shop.alerts.url())
            }),
        );
        shop.buy(STRIPE, &number.to_string());
        let intent = shop.intent(&number.to_string(), "ship");
        assert_eq!(
            (&intent["state"], &intent["attempts"]),
            (&json!(state), &json!(attempts)),
            "{statuses:?}"
        );
    }
    assert_eq!(shop.alerted(), ["intent.failed"; 4]);
    assert_has(shop.cli("intents retry --failed").ok(), "3 failed intents");
    shop.settle();
    assert_eq!(
        (
            &shop.stats()["intents"]["failed"],
            &shop.stats()["intents"]["unknown"]
        ),
        (&json!(0), &json!(1))
    );
}

#[test]
fn no_connection_is_retried_a_timeout_is_not_and_retry_after_is_obeyed() {
    let shop = Shop::new().with("effects.ship.timeout = '2s'\neffects.dead = { on = 'order.paid', type = 'http', url = 'http://127.0.0.1:1', retry = ['1ms'] }").start();
    let held = shop.receiver.hold();
    shop.buy(STRIPE, "slow");
    drop(held);
    assert_eq!(
        (&shop.intent("slow", "ship")["state"], shop.receiver.count()),
        (&json!("unknown"), 1)
    );
    assert_eq!(
        (
            &shop.intent("slow", "dead")["state"],
            &shop.intent("slow", "dead")["attempts"]
        ),
        (&json!("failed"), &json!(2))
    );

    shop.receiver
        .answer_with([Response::status(429).with_header("retry-after", "3600")]);
    shop.buy(STRIPE, "later");
    assert!(
        shop.intent("later", "ship")["next_attempt_at"].as_str()
            > Some(&paidonce::domain::time::iso((now() + 3500) * 1000))
    );
}

#[test]
fn a_repeated_request_does_not_retry_what_its_first_copy_left_in_doubt() {
    let shop = Shop::started();
    shop.receiver
        .answer_with([Response::cut(), Response::cut()]);
    shop.buy(STRIPE, "O42");
    let intent = shop.intent("O42", "ship");
    assert_eq!(shop.act_on(&intent, "retry").status, 200);
    shop.settle();
    assert_eq!(
        (shop.act_on(&intent, "retry").status, shop.receiver.count()),
        (409, 2)
    );

    shop.call(
        "POST",
        &format!("/api/intents/{}/retry", intent["id"].as_str().unwrap()),
        json!({ "attempts": 2 }),
    );
    shop.settle();
    assert_eq!(shop.intent("O42", "ship")["state"], "done");
}
