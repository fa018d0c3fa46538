//! The `http` and `email` effects: what they send, and what each answer leads to.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::harness::*;

pub const HOSTILE: &str = "<b>\"Zoë\" & $(touch pwned) `id`\r\nBcc: thief@example.com\u{1b}[2J";

#[test]
fn a_call_is_signed_and_carries_the_apis_shapes() {
    let key = [7; 32];
    let shop = Shop::new().with(&format!("effects.ship.secret = 'whsec_{}'", BASE64_STANDARD.encode(key))).start();
    let payment = shop.buy(STRIPE, "O42");

    let call = &shop.receiver.calls()[0];
    let (id, timestamp) = (call.header("webhook-id"), call.header("webhook-timestamp").parse().unwrap());
    assert_eq!(call.header("idempotency-key"), id);
    assert_eq!(
        call.header("webhook-signature"),
        paidonce::effects::signature(&[key.to_vec()], id, timestamp, call.body.as_bytes())
    );
    let mut order = shop.order("O42");
    order.as_object_mut().unwrap().remove("intents");
    assert_eq!(
        (&call.json()["type"], &call.json()["data"]["order"], &call.json()["data"]["payment"]["id"]),
        (&json!("order.paid"), &order, &json!(payment))
    );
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
            statuses.iter().map(|status| Response::status(*status).with_header("location", &shop.alerts.url())),
        );
        shop.buy(STRIPE, &number.to_string());
        let intent = shop.intent(&number.to_string(), "ship");
        assert_eq!((&intent["state"], &intent["attempts"]), (&json!(state), &json!(attempts)), "{statuses:?}");
    }
    assert_eq!(shop.alerted(), ["intent.failed"; 4]);
    assert_has(shop.cli("intents retry --failed").ok(), "3 failed intents");
    shop.settle();
    assert_eq!((&shop.stats()["intents"]["failed"], &shop.stats()["intents"]["unknown"]), (&json!(0), &json!(1)));
}

#[test]
fn no_connection_is_retried_a_timeout_is_not_and_retry_after_is_obeyed() {
    let shop = Shop::new().with("effects.ship.timeout = '2s'\neffects.dead = { on = 'order.paid', type = 'http', url = 'http://127.0.0.1:1', retry = ['1ms'] }").start();
    let held = shop.receiver.hold();
    shop.buy(STRIPE, "slow");
    drop(held);
    assert_eq!((&shop.intent("slow", "ship")["state"], shop.receiver.count()), (&json!("unknown"), 1));
    assert_eq!(
        (&shop.intent("slow", "dead")["state"], &shop.intent("slow", "dead")["attempts"]),
        (&json!("failed"), &json!(2))
    );

    shop.receiver.answer_with([Response::status(429).with_header("retry-after", "3600")]);
    shop.buy(STRIPE, "later");
    assert!(
        shop.intent("later", "ship")["next_attempt_at"].as_str()
            > Some(&paidonce::domain::time::iso((now() + 3500) * 1000))
    );
}

#[test]
fn a_stalled_effect_delays_no_other_and_keeps_to_its_concurrency() {
    let shop = Shop::new().with("effects.ship.concurrency = 2").start();
    let held = shop.receiver.hold();
    for number in 0..5 {
        shop.send(STRIPE, &shop.stripe.step(&shop.checkout(STRIPE, &number.to_string()), Step::Settle));
    }
    until("the receipts have gone and two calls are open", || {
        shop.smtp.mailbox().mail.len() == 5 && shop.receiver.count() >= 2
    });
    assert_eq!(shop.receiver.count(), 2);
    drop(held);
    shop.settle();
    assert_eq!(shop.receiver.count(), 5);
}

#[test]
fn an_alert_never_alerts_about_itself() {
    let shop = Shop::new().alerting(&["intent.failed"]).start();
    shop.receiver.answer_with([Response::status(400)]);
    shop.alerts.answer_with(vec![Response::status(400); 5]);
    shop.buy(STRIPE, "O42");
    assert_eq!((shop.alerts.count(), &shop.stats()["intents"]["failed"]), (1, &json!(2)));
}

#[test]
fn a_renamed_effect_fires_for_no_past_order_and_its_old_intents_fail_visibly() {
    let mut shop = Shop::started();
    shop.cli("pause").ok();
    let payment = shop.buy(STRIPE, "O42");
    let ship = shop.config["effects"].as_table_mut().unwrap().remove("ship").unwrap();
    shop.config["effects"].as_table_mut().unwrap().insert("dispatch".into(), ship);
    shop.restart();
    shop.cli("resume").ok();
    shop.tell(STRIPE, &payment, Step::Echo);

    assert_eq!((&shop.intent("O42", "ship")["state"], shop.receiver.count()), (&json!("failed"), 0));
    assert_has(&shop.intent("O42", "ship")["error"], "no longer in the configuration");
}

#[test]
fn filters_choose_effects_and_an_order_with_nothing_to_deliver_is_reported() {
    let shop = Shop::new()
        .with("effects.ship.products = ['app']\neffects.receipt.sources = ['btcpay']")
        .alerting(&["attention"])
        .start();
    shop.buy(STRIPE, "with-app");
    shop.cli("orders add bare 5 USD").ok();
    shop.pay(STRIPE, &sale("5 USD").for_order("bare"));

    assert_eq!((shop.receiver.count(), shop.smtp.mailbox().mail.len()), (1, 0));
    assert_eq!(
        shop.alerts.calls().iter().map(|call| call.json()["data"]["attention"]["kind"].clone()).collect::<Vec<_>>(),
        ["nothing_to_deliver"]
    );
}

#[test]
fn templates_keep_a_buyers_text_as_text_in_each_content_type() {
    let name = "{{ order.buyer.name if order.buyer }}";
    let bodies = [
        ("application/json", format!("{{\"name\": \"{name}\"}}")),
        ("application/x-www-form-urlencoded", format!("name={name}&b=1")),
        ("text/html", format!("<p>{name}</p>")),
        ("text/plain", format!("From {name}")),
    ];
    let mut shop = Shop::new().with("effects.ship = '-'");
    for (number, (content_type, body)) in bodies.iter().enumerate() {
        let url = format!("{}/{number}", shop.receiver.url());
        shop.set(&format!("effects.e{number} = {{ on = 'order.paid', type = 'http', url = '{url}', body = '{body}', headers = {{ Content-Type = '{content_type}', Title = '{name}' }} }}"));
    }
    let shop = shop.start();
    shop.register("O42", "25.00 USD");
    shop.pay(STRIPE, &Sale { name: Some(HOSTILE.into()), ..sale("25.00 USD").for_order("O42") });

    let mut calls = shop.receiver.calls();
    calls.sort_by_key(|call| call.path.clone());
    assert_eq!(calls[0].json(), json!({ "name": HOSTILE }));
    assert_eq!(calls[1].fields("name"), [HOSTILE]);
    assert_has(&calls[2].body, "<p>&lt;b&gt;&quot;Zoë");
    assert_lacks(&calls[3].body, "\n");
    let title = BASE64_STANDARD
        .decode(calls[0].header("title").strip_prefix("=?UTF-8?B?").unwrap().strip_suffix("?=").unwrap())
        .unwrap();
    assert_eq!(title, HOSTILE.replace(char::is_control, " ").as_bytes());
    for command in ["orders show O42", "orders show O42 --json", "payments list"] {
        assert_lacks(shop.cli(command).ok(), "\u{1b}");
    }
}

#[test]
fn secrets_in_an_address_or_header_stay_out_of_logs_errors_and_pages() {
    let mut shop = Shop::new();
    let url = format!("{}/botHUSH123/send?token=HUSH456", shop.receiver.url());
    shop.set(&format!("effects.ship = {{ url = '{url}', headers = {{ Authorization = 'Bearer HUSH789' }} }}"));
    shop.set("effects.dead = { on = 'order.paid', type = 'http', url = 'http://127.0.0.1:1/HUSH000', retry = [] }");
    shop = shop.start();
    shop.restart_with(&[("RUST_LOG", "trace")]);
    shop.receiver.answer_with([Response::json(404, &json!("Cannot POST /botHUSH123/send?token=HUSH456 as HUSH789"))]);
    shop.buy(BTCPAY, "O42");

    assert_eq!(shop.receiver.calls()[0].header("authorization"), "Bearer HUSH789");
    let all = shop.server().log()
        + &shop.order("O42").to_string()
        + &shop.admin("GET", "/orders/O42", &[], None).text
        + &shop.cli("simulate paid").ok();
    assert_has(&all, "Cannot POST");
    ["HUSH", SECRET, TOKEN, paidonce::sandbox::API_KEY].iter().for_each(|secret| assert_lacks(&all, secret));
    assert_lacks(shop.server().log(), "example.com");
}

#[test]
fn the_receipt_has_items_keys_and_link_and_a_hostile_name_stays_text() {
    let shop = Shop::new().with("public_url = 'https://pay.example.com'\neffects.receipt.subject = 'For {{ order.buyer.name if order.buyer }}'").start();
    shop.register("O42", "25.00 USD");
    shop.pay(BTCPAY, &Sale { name: Some(HOSTILE.into()), ..sale("25.00 USD").for_order("O42") });

    let (mail, order) = (shop.smtp.mailbox().mail[0].clone(), shop.order("O42"));
    assert_eq!(mail.to, ["owner-of-the-order@example.com"], "the order's own email wins over the payer's");
    let message = mail.message.replace("=\n", "");
    let message_id =
        format!("Message-ID: <{}@example.com>", shop.intent("O42", "receipt")["idempotency_key"].as_str().unwrap());
    for part in [
        "text/plain",
        "text/html",
        "1 x The app",
        "&lt;b&gt;",
        &message_id,
        order["keys"][0]["key"].as_str().unwrap(),
        order["page_url"].as_str().unwrap(),
    ] {
        assert_has(&message, part);
    }
    assert_lacks(message.split("text/plain").next().unwrap(), "\nBcc");
}

#[test]
fn a_connection_cut_after_data_is_unknown() {
    let shop = Shop::new().with("effects.receipt.retry = ['1ms']").start();
    shop.smtp.mailbox().cuts_after_data = true;
    shop.buy(STRIPE, "O42");
    assert_eq!(shop.intent("O42", "receipt")["state"], "unknown");
    shop.assert_once("O42");
}

#[test]
fn a_connection_cut_before_data_is_retried_and_its_notice_ends_with_its_retries() {
    let shop = Shop::new().with("effects.receipt.retry = ['1ms']").start();
    shop.smtp.mailbox().cuts_before_data = true;
    shop.buy(STRIPE, "O42");
    let intent = shop.intent("O42", "receipt");
    assert_eq!((&intent["state"], &intent["attempts"]), (&json!("failed"), &json!(2)));
    until("it is no longer said to be retrying", || shop.stats()["notices"] == 0);
}

#[test]
fn b22_while_smtp_is_down_only_emails_retry_and_one_refusal_shows() {
    let shop = Shop::new().with(&format!("effects.receipt.retry = {:?}", vec!["200ms"; 1000])).start();
    shop.smtp.mailbox().is_down = true;
    shop.smtp.mailbox().refuses = Some("buyer7@example.com".into());
    for number in 0..200 {
        let payment = shop
            .btcpay
            .open(&Sale { email: Some(format!("buyer{number}@example.com")), ..crate::catalogue::app("25.00 USD", 1) });
        assert_eq!(shop.send(BTCPAY, &shop.btcpay.step(&payment, Step::Settle)), "accepted");
    }
    until("all are shipped and each email has been tried", || {
        shop.receiver.count() == 200 && shop.list("intents?limit=500").iter().all(|intent| intent["attempts"] != 0)
    });
    let before = shop.list("orders?limit=500");

    shop.smtp.mailbox().is_down = false;
    shop.settle();
    let (mail, failed) = (shop.smtp.mailbox().mail.clone(), shop.list("intents?state=failed"));
    assert_eq!((mail.len(), failed.len(), shop.receiver.count()), (199, 1, 200));
    assert_has(&failed[0]["error"], "550");
    for mail in mail {
        let order = before.iter().find(|order| order["email"] == mail.to[0]).unwrap();
        assert_has(&mail.message, order["keys"][0]["key"].as_str().unwrap());
    }
}

#[test]
fn an_email_with_no_address_waits_and_goes_once_there_is_one() {
    let shop = Shop::new().alerting(&["attention"]).start();
    ["later", "never"].iter().for_each(|order| _ = shop.cli(&format!("orders add {order} 25 USD --item app")).ok());
    let later = shop.stripe.open(&sale("25.00 USD").for_order("later"));
    shop.tell(STRIPE, &later, Step::Echo);
    shop.pay(
        BTCPAY,
        &Sale { email: Some("a@example.com\r\nBcc: thief@example.com".into()), ..sale("25.00 USD").for_order("never") },
    );
    assert_eq!(
        [&shop.intent("later", "receipt")["category"], &shop.intent("never", "receipt")["category"]],
        ["waiting_for_address"; 2]
    );
    assert_eq!(shop.alerted(), ["attention"; 2]);

    shop.tell(STRIPE, &later, Step::Settle);
    shop.cli("orders resend never --to found@example.com").ok();
    shop.settle();
    assert_eq!(
        shop.smtp.mailbox().mail.iter().flat_map(|mail| mail.to.clone()).collect::<Vec<_>>(),
        ["buyer@example.com", "found@example.com"]
    );
    assert_eq!(
        (&shop.stats()["notices"], &shop.stats()["intents"]["pending"], shop.receiver.count()),
        (&json!(0), &json!(0), 2)
    );
}

#[test]
fn a_resend_is_a_new_operation_with_the_same_licence_key() {
    let shop = Shop::started();
    shop.buy(STRIPE, "O42");
    let resend = |key, body| shop.post_once("/api/orders/O42/resend", key, body).status;
    assert_eq!(
        [
            resend("a", json!({})),
            resend("a", json!({})),
            resend("a", json!({ "to": "x@example.com" })),
            resend("", json!({}))
        ],
        [200, 200, 409, 422]
    );
    assert_eq!(resend("b", json!({ "effect": "ship" })), 200);
    shop.settle();

    let (mail, calls) = (shop.smtp.mailbox().mail.clone(), shop.receiver.calls());
    assert_eq!((mail.len(), calls.len()), (2, 2));
    mail.iter().for_each(|mail| assert_has(&mail.message, shop.order("O42")["keys"][0]["key"].as_str().unwrap()));
    assert_ne!(calls[0].header("idempotency-key"), calls[1].header("idempotency-key"));
}

#[test]
fn the_owner_gets_a_readable_alert_by_email() {
    let shop = Shop::new().with("review_delay = '0s'\neffects.alerts = { on = 'payment.needs_review', type = 'email', to = 'me@example.com' }").start();
    let payment = shop.pay(BTCPAY, &sale("3.00 USD"));
    let mail = shop.smtp.mailbox().mail[0].clone();
    assert_eq!(mail.to, ["me@example.com"]);
    assert_has(mail.message.replace("=\n", ""), &format!("paidonce payments accept {payment}"));
}

#[test]
fn a_summary_holds_neither_a_whole_invoice_id_nor_what_the_receiver_said() {
    let shop = Shop::new().alerting(&["order.paid", "intent.failed"]).start();
    shop.receiver.answer_with([Response::json(400, &json!("cannot ship to Zebedee"))]);
    let invoice = shop.pay(BTCPAY, &crate::catalogue::app("25.00 USD", 1));

    assert_eq!(shop.alerts.count(), 2);
    for summary in shop.alerts.calls().iter().map(|call| call.json()["data"]["summary"].clone()) {
        assert_has(&summary, &invoice[..8]);
        [&invoice, "Zebedee"].iter().for_each(|secret| assert_lacks(&summary, secret));
    }
}

#[test]
fn a_repeated_request_does_not_retry_what_its_first_copy_left_in_doubt() {
    let shop = Shop::started();
    shop.receiver.answer_with([Response::cut(), Response::cut()]);
    shop.buy(STRIPE, "O42");
    let intent = shop.intent("O42", "ship");
    assert_eq!(shop.act_on(&intent, "retry").status, 200);
    shop.settle();
    assert_eq!((shop.act_on(&intent, "retry").status, shop.receiver.count()), (409, 2));

    shop.call("POST", &format!("/api/intents/{}/retry", intent["id"].as_str().unwrap()), json!({ "attempts": 2 }));
    shop.settle();
    assert_eq!(shop.intent("O42", "ship")["state"], "done");
}
