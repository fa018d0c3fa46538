//! Licence keys and stock.

use std::collections::HashSet;

use crate::harness::*;

fn keys_given(shop: &Shop) -> Vec<String> {
    shop.list("orders?limit=500")
        .iter()
        .filter_map(|order| Some(order["keys"][0]["key"].as_str()?.to_owned()))
        .collect()
}

#[test]
fn two_hundred_buyers_racing_for_a_hundred_keys_all_get_their_own() {
    let shop = Shop::new()
        .with("products.app.keys = 'pool'")
        .alerting(&["attention"])
        .start();
    assert_eq!(
        (
            &import_keys(&shop, 0..100)["added"],
            &import_keys(&shop, 0..100)["added"]
        ),
        (&json!(100), &json!(0))
    );
    let events: Vec<Value> = (0..200)
        .map(|_| {
            shop.stripe
                .step(&shop.stripe.open(&app("25.00 USD", 1)), Step::Settle)
        })
        .collect();
    assert_eq!(shop.send_together(STRIPE, &events), ["accepted"; 200]);
    shop.settle();

    assert_eq!(
        (
            &shop.stats()["orders"]["paid"],
            keys_given(&shop).len(),
            HashSet::<String>::from_iter(keys_given(&shop)).len()
        ),
        (&json!(200), 100, 100)
    );
    assert_eq!(
        (shop.receiver.count(), shop.smtp.mailbox().mail.len()),
        (100, 100),
        "messages that need a key wait for it"
    );
    assert_eq!(shop.alerted(), ["attention"]);

    let refill = import_keys(&shop, 50..210);
    assert_eq!(
        refill,
        json!({ "added": 110, "known": 50, "orders_completed": 100, "keys_left": 10 })
    );
    shop.settle();
    let sent: HashSet<String> = shop
        .receiver
        .calls()
        .iter()
        .map(|call| {
            call.json()["data"]["order"]["keys"][0]["key"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .collect();
    assert_eq!(
        (sent.len(), &sent),
        (200, &HashSet::from_iter(keys_given(&shop)))
    );
    assert_eq!(
        (
            shop.receiver.count(),
            shop.smtp.mailbox().mail.len(),
            &shop.stats()["notices"]
        ),
        (200, 200, &json!(0))
    );
}

#[test]
fn a_message_that_needs_no_key_does_not_wait_and_a_refunded_order_takes_none() {
    let shop = Shop::new()
        .with("products.app.keys = 'pool'\neffects.ship.body = '{\"text\": \"{{ summary }}\"}'")
        .start();
    let payment = shop.buy(STRIPE, "O42");
    assert_eq!(
        (shop.receiver.count(), shop.smtp.mailbox().mail.len()),
        (1, 0)
    );
    assert_has(
        shop.public(&shop.page_path("O42")).text,
        "key is on its way",
    );

    shop.tell(STRIPE, &payment, refund("25"));
    assert_eq!(import_keys(&shop, 0..1)["keys_left"], 1);
    assert_eq!(shop.intent("O42", "receipt")["state"], "cancelled");
}

#[test]
fn an_oversale_is_delivered_and_reported() {
    let shop = Shop::new().alerting(&["attention"]).start();
    shop.cli("stock set app 2").ok();
    shop.pay(BTCPAY, &app("25.00 USD", 1));
    assert_eq!(shop.alerts.count(), 0);
    let order = shop.pay(BTCPAY, &app("75.00 USD", 3));
    shop.tell(BTCPAY, &order, refund("75"));

    assert_eq!(
        (&shop.list("products")[0]["stock"], shop.receiver.count()),
        (&json!(-2), 2)
    );
    assert_has(
        &shop.alerts.calls()[0].json()["data"]["summary"],
        "oversold by 2",
    );
    shop.cli("stock set app 10").ok();
    let notice = &shop.get("/api/attention")["notices"][0];
    assert_eq!(notice["order"], order);
    assert_eq!(
        shop.post(&format!(
            "/api/notices/{}/dismiss",
            notice["id"].as_str().unwrap()
        ))
        .status,
        204
    );
    assert_eq!(shop.stats()["notices"], 0);
}

#[test]
fn the_key_check_knows_only_sold_keys_and_limits_each_client() {
    let shop = Shop::new().with("products.app.keys = 'pool'").start();
    import_keys(&shop, 0..2);
    shop.buy(STRIPE, "O42");
    let url = format!("{}/keys/check", shop.server().public);
    let check = |key: &str, client| {
        request(
            "POST",
            &url,
            &[("x-forwarded-for", client)],
            Some(json!({ "key": key }).to_string().as_bytes()),
        )
    };

    assert_eq!(
        check(" key-0000\n", "192.0.2.1").json(),
        json!({ "valid": true, "revoked": false, "expired": false, "product": "app", "valid_until": null })
    );
    assert_eq!(
        check("KEY-0001", "192.0.2.1").json(),
        check("NO-SUCH-KEY", "192.0.2.1").json()
    );
    until("the guesser is stopped", || {
        check("GUESS", "192.0.2.2").status == 429
    });
    assert_eq!(check("KEY-0000", "192.0.2.1").status, 200);
}

#[test]
fn a_message_waits_for_keys_only_if_it_would_hold_them() {
    let bodies = [
        ("{{ order }}", true),
        ("{{ data.order[\"ke\" ~ \"ys\"] }}", true),
        ("Three monkeys sold", false),
        ("{{ order.id | tojson }}", false),
    ];
    let mut shop = Shop::new().with("products.app.keys = 'pool'\neffects.ship = '-'");
    for (number, (body, _)) in bodies.iter().enumerate() {
        let target = format!(
            "url = '{}', headers = {{ Content-Type = 'text/plain' }}",
            shop.receiver.url()
        );
        shop.set(&format!(
            "effects.e{number} = {{ on = 'order.paid', type = 'http', body = '{body}', {target} }}"
        ));
    }
    let shop = shop.start();
    shop.buy(STRIPE, "O42");
    for (number, (body, waits)) in bodies.into_iter().enumerate() {
        assert_eq!(
            shop.intent("O42", &format!("e{number}"))["category"] == "waiting_for_keys",
            waits,
            "{body}"
        );
    }

    import_keys(&shop, 0..1);
    shop.settle();
    let has_key: Vec<bool> = shop
        .receiver
        .calls()
        .iter()
        .map(|call| call.body.contains("KEY-0000"))
        .collect();
    assert_eq!(has_key, [false, false, true, true]);
}
