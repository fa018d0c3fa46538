//! One fault must not become a thousand things for the owner to settle.

use crate::harness::*;

fn sell_many(shop: &Shop, count: usize, sale: &Sale) {
    for _ in 0..count {
        assert_eq!(
            shop.send(
                BTCPAY,
                &shop.btcpay.step(&shop.btcpay.open(sale), Step::Settle)
            ),
            "accepted"
        );
    }
    until("all are decided", || {
        shop.stats()["event_states"]["pending"] == 0
    });
}

#[test]
fn an_outage_spends_a_few_orders_and_the_owners_word_sends_the_rest() {
    let mut shop = Shop::new()
        .with("effects.receipt = '-'")
        .alerting(&["attention"])
        .start();
    shop.receiver.answer_with(vec![Response::status(502); 500]);
    sell_many(&shop, 200, &app("25.00 USD", 1));
    shop.wait_for_alert("effect_retrying");
    shop.restart();
    assert_has(
        &shop.list("intents?state=pending&effect=ship")[0]["error"],
        "keep failing",
    );

    shop.cli("pause").ok();
    until("none is running", || {
        shop.stats()["intents"]["running"] == 0
    });
    let spent = shop.list("intents?state=unknown&effect=ship").len();
    assert!((5..=20).contains(&spent), "{spent} were spent");
    shop.receiver.answer_with([]);
    shop.cli("resume").ok();
    until("the rest have gone out", || {
        shop.list("intents?state=done&effect=ship&limit=500").len() == 200 - spent
    });

    assert_has(
        shop.cli("intents retry --state unknown --effect nobody")
            .ok(),
        "Retrying 0",
    );
    assert_has(
        shop.cli("intents retry --state unknown --effect ship").ok(),
        &format!("Retrying {spent} unknown"),
    );
    until("nothing needs the owner", || {
        shop.cli("status").ok().contains("Nothing needs you")
    });
}

#[test]
fn one_success_opens_a_failing_lane() {
    let shop = Shop::new().with("effects.ship.concurrency = 1").start();
    shop.receiver.answer_with(vec![Response::status(500); 5]);
    sell_many(&shop, 30, &app("25.00 USD", 1));
    until("all are tried", || shop.receiver.count() == 30);
    assert_eq!(shop.stats()["intents"]["unknown"], 5);
    let marked = shop
        .call(
            "POST",
            "/api/bulk/intents/done",
            json!({ "state": "unknown" }),
        )
        .json();
    assert_eq!(marked, json!({ "changed": 5, "skipped": 0 }));
}

#[test]
fn a_person_gets_a_few_alerts_and_then_summaries_while_a_program_hears_of_each() {
    let by_mail =
        "effects.mail = { on = 'payment.needs_review', type = 'email', to = 'me@example.com' }";
    let shop = Shop::new()
        .with(by_mail)
        .alerting(&["payment.needs_review"])
        .start();
    sell_many(&shop, 60, &sale("3.00 USD"));
    until("the program has heard of each", || {
        shop.alerts.count() == 60
    });
    until("none is left", || shop.stats()["intents"]["pending"] == 0);
    shop.settle();

    let mail = shop.smtp.mailbox().mail.clone();
    assert!(mail.len() <= 10, "{} emails", mail.len());
    let told_of = |message: &str| match message.split_once(" more payments need your review") {
        Some((before, _)) => before.rsplit(' ').next().unwrap().parse().unwrap(),
        None => 1,
    };
    assert_eq!(
        mail.iter()
            .map(|mail| told_of(&mail.message))
            .sum::<usize>(),
        60
    );

    assert_has(
        shop.cli("payments dismiss --review amount_short").ok(),
        "Dismissed 0",
    );
    assert_has(
        shop.cli("payments dismiss --review unmatched").ok(),
        "Dismissed 60",
    );
    assert_has(
        shop.cli("payments dismiss --review nonsense").failed(),
        "must be one of",
    );
}

#[test]
fn ignored_sales_go_to_the_ledger_alone_but_a_doubtful_one_of_ours_is_still_held() {
    let triggers = [
        "payment.settled",
        "payment.refunded",
        "payment.needs_review",
        "attention",
    ];
    let mut shop = Shop::started();
    let earlier = shop.pay(STRIPE, &sale("7.00 USD"));
    shop.set("sources.stripe.unmatched = 'ignore'\nsources.btcpay.unmatched = 'ignore'");
    let mut shop = shop.alerting(&triggers);
    shop.restart();
    assert_eq!(shop.payment(&earlier)["ignored"], true);

    let unrelated = shop.pay(STRIPE, &sale("9.00 USD"));
    shop.tell(STRIPE, &unrelated, refund("9"));
    assert_eq!(shop.ledger(), ["sale 7.00", "sale 9.00", "refund -9.00"]);
    let early = shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
    assert_eq!(
        (shop.alerts.count(), &shop.stats()["payments_in_review"]),
        (0, &json!(0))
    );

    shop.register("O42", "25.00 USD");
    shop.assert_delivered_once("O42");
    assert_eq!(
        (shop.alerted(), &shop.payment(&early)["ignored"]),
        (vec!["payment.settled".to_owned()], &json!(false))
    );
    let mixed = shop.btcpay.open(&sale("30.00 USD"));
    shop.btcpay.records().invoices[&mixed]["metadata"] = json!({ "posData": { "cart": [{ "id": "app", "count": 1 }, { "id": "tea", "count": 1 }] } });
    shop.tell(BTCPAY, &mixed, Step::Settle);
    assert_held(&shop, &mixed, "unmatched", "tea");
}
