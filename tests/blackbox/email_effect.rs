//! The `email` effect, and sending a receipt again.

use crate::harness::*;

#[test]
fn the_receipt_has_items_keys_and_link_and_a_hostile_name_stays_text() {
    let shop = Shop::new().with("public_url = 'https://pay.example.com'\neffects.receipt.subject = 'For {{ order.buyer.name if order.buyer }}'").start();
    shop.register("O42", "25.00 USD");
    shop.pay(
        BTCPAY,
        &Sale {
            name: Some(HOSTILE.into()),
            ..sale("25.00 USD").for_order("O42")
        },
    );

    let (mail, order) = (shop.smtp.mailbox().mail[0].clone(), shop.order("O42"));
    assert_eq!(
        mail.to,
        ["owner-of-the-order@example.com"],
        "the order's own email wins over the payer's"
    );
    let message = mail.message.replace("=\n", "");
    let message_id = format!(
        "Message-ID: <{}@example.com>",
        shop.intent("O42", "receipt")["idempotency_key"]
            .as_str()
            .unwrap()
    );
    for part in [
        "text/plain",
        "text/html",
        "1 x The app",
        "This is for you",
        &message_id,
        order["keys"][0]["key"].as_str().unwrap(),
        order["page_url"].as_str().unwrap(),
    ] {
        assert_has(&message, part);
    }
    assert_lacks(&message, "Thank you");
    assert_lacks(message.split("text/plain").next().unwrap(), "\nBcc");
}

#[test]
fn a_connection_cut_after_data_is_unknown() {
    let shop = Shop::new().with("effects.receipt.retry = ['1ms']").start();
    shop.smtp.trouble().cuts_after_data = true;
    shop.buy(STRIPE, "O42");
    assert_eq!(shop.intent("O42", "receipt")["state"], "unknown");
    shop.assert_once("O42");
}

#[test]
fn a_connection_cut_before_data_is_retried_and_its_notice_ends_with_its_retries() {
    let shop = Shop::new().with("effects.receipt.retry = ['1ms']").start();
    shop.smtp.trouble().cuts_before_data = true;
    shop.buy(STRIPE, "O42");
    let intent = shop.intent("O42", "receipt");
    assert_eq!(
        (&intent["state"], &intent["attempts"]),
        (&json!("failed"), &json!(2))
    );
    until("it is no longer said to be retrying", || {
        shop.stats()["notices"] == 0
    });
}

#[test]
fn while_smtp_is_down_only_emails_retry_and_one_refusal_shows() {
    let shop = Shop::new()
        .with(&format!(
            "effects.receipt.retry = {:?}",
            vec!["200ms"; 1000]
        ))
        .start();
    shop.smtp.trouble().is_down = true;
    shop.smtp.trouble().refuses = Some("buyer7@example.com".into());
    for number in 0..200 {
        let payment = shop.btcpay.open(&Sale {
            email: Some(format!("buyer{number}@example.com")),
            ..app("25.00 USD", 1)
        });
        assert_eq!(
            shop.send(BTCPAY, &shop.btcpay.step(&payment, Step::Settle)),
            "accepted"
        );
    }
    until("all are shipped and the emails are held back", || {
        shop.receiver.count() == 200
            && shop
                .get("/api/attention")
                .to_string()
                .contains("one call at a time")
    });
    let before = shop.list("orders?limit=500");

    shop.smtp.trouble().is_down = false;
    shop.settle();
    let (mail, failed) = (
        shop.smtp.mailbox().mail.clone(),
        shop.list("intents?state=failed"),
    );
    assert_eq!(
        (mail.len(), failed.len(), shop.receiver.count()),
        (199, 1, 200)
    );
    assert_has(&failed[0]["error"], "550");
    for mail in mail {
        let order = before
            .iter()
            .find(|order| order["email"] == mail.to[0])
            .unwrap();
        assert_has(&mail.message, order["keys"][0]["key"].as_str().unwrap());
    }
}

#[test]
fn an_email_with_no_address_waits_and_goes_once_there_is_one() {
    let shop = Shop::new().alerting(&["attention"]).start();
    ["later", "never"].iter().for_each(|order| {
        _ = shop
            .cli(&format!("orders add {order} 25 USD --item app"))
            .ok()
    });
    let later = shop.stripe.open(&sale("25.00 USD").for_order("later"));
    shop.tell(STRIPE, &later, Step::Echo);
    shop.pay(
        BTCPAY,
        &Sale {
            email: Some("a@example.com\r\nBcc: thief@example.com".into()),
            ..sale("25.00 USD").for_order("never")
        },
    );
    assert_eq!(
        [
            &shop.intent("later", "receipt")["category"],
            &shop.intent("never", "receipt")["category"]
        ],
        ["waiting_for_address"; 2]
    );
    assert_eq!(shop.alerted(), ["attention"; 2]);

    shop.tell(STRIPE, &later, Step::Settle);
    shop.cli("orders resend never --to found@example.com").ok();
    shop.settle();
    assert_eq!(
        shop.smtp
            .mailbox()
            .mail
            .iter()
            .flat_map(|mail| mail.to.clone())
            .collect::<Vec<_>>(),
        ["buyer@example.com", "found@example.com"]
    );
    assert_eq!(
        (
            &shop.stats()["notices"],
            &shop.stats()["intents"]["pending"],
            shop.receiver.count()
        ),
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
    mail.iter().for_each(|mail| {
        assert_has(
            &mail.message,
            shop.order("O42")["keys"][0]["key"].as_str().unwrap(),
        )
    });
    assert_ne!(
        calls[0].header("idempotency-key"),
        calls[1].header("idempotency-key")
    );
}

#[test]
fn a_domain_with_an_umlaut_needs_no_smtputf8() {
    let shop = Shop::new()
        .with("smtp.from = 'Bäckerei <shop@bäckerei.example>'")
        .start();
    shop.smtp.trouble().lacks_utf8 = true;
    shop.pay(
        BTCPAY,
        &Sale {
            email: Some("zoe@müller.example".into()),
            ..app("25.00 USD", 1)
        },
    );
    assert_eq!(
        shop.smtp.mailbox().mail[0].to,
        ["zoe@xn--mller-kva.example"]
    );
}

#[test]
fn a_receipt_greets_its_payer_in_text_that_stays_text() {
    let shop = Shop::started();
    shop.pay(
        STRIPE,
        &Sale {
            name: Some(HOSTILE.into()),
            ..app("25.00 USD", 1)
        },
    );
    let message = shop.smtp.mailbox().mail[0].message.replace("=\n", "");
    assert_has(&message, "&lt;b&gt;");
    assert_has(&message, "Reply-To: shop@example.com");
}

#[test]
fn receipts_share_a_connection_and_one_that_the_server_has_closed_costs_no_attempt() {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    };

    let (connections, senders) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0));
    let counted = Arc::clone(&connections);
    let smtp = paidonce::sandbox::smtp::Smtp::intercepted(move |line, usual| match line.get(..4) {
        None if line.is_empty() => {
            counted.fetch_add(1, SeqCst);
            Some(usual.to_owned())
        }

        Some("MAIL") if senders.fetch_add(1, SeqCst) == 3 => None,
        _ => Some(usual.to_owned()),
    })
    .unwrap();
    let shop = Shop::new()
        .with(&format!(
            "smtp.url = '{}'\neffects.receipt.concurrency = 1",
            smtp.url()
        ))
        .start();
    shop.cli("pause").ok();
    let orders: Vec<String> = (0..12).map(|number| format!("O{number}")).collect();
    for order in &orders {
        shop.buy(STRIPE, order);
    }
    shop.cli("resume").ok();
    until("all are sent", || smtp.mailbox().mail.len() >= 12);
    shop.settle();
    assert!(
        orders
            .iter()
            .all(|order| shop.intent(order, "receipt")["attempts"] == 1)
    );
    assert_eq!(smtp.mailbox().mail.len(), 12);
    assert!((2..12).contains(&connections.load(SeqCst)));
}
