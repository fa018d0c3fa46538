//! The `http` effect: what it sends.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::harness::*;

#[test]
fn a_call_is_signed_and_carries_the_apis_shapes() {
    let key = [7; 32];
    let shop = Shop::new()
        .with(&format!(
            "effects.ship.secret = 'whsec_{}'",
            BASE64_STANDARD.encode(key)
        ))
        .start();
    let payment = shop.buy(STRIPE, "O42");

    let call = &shop.receiver.calls()[0];
    let (id, timestamp) = (
        call.header("webhook-id"),
        call.header("webhook-timestamp").parse().unwrap(),
    );
    assert_eq!(call.header("idempotency-key"), id);
    assert_eq!(
        call.header("webhook-signature"),
        paidonce::effects::signature(&[key.to_vec()], id, timestamp, call.body.as_bytes())
    );
    let mut order = shop.order("O42");
    order.as_object_mut().unwrap().remove("intents");
    assert_eq!(
        (
            &call.json()["type"],
            &call.json()["data"]["order"],
            &call.json()["data"]["payment"]["id"]
        ),
        (&json!("order.paid"), &order, &json!(payment))
    );
}

#[test]
fn templates_keep_a_buyers_text_as_text_in_each_content_type() {
    let name = "{{ order.buyer.name if order.buyer }}";
    let bodies = [
        ("application/json", format!("{{\"name\": \"{name}\"}}")),
        (
            "application/x-www-form-urlencoded",
            format!("name={name}&b=1"),
        ),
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
    shop.pay(
        STRIPE,
        &Sale {
            name: Some(HOSTILE.into()),
            ..sale("25.00 USD").for_order("O42")
        },
    );

    let mut calls = shop.receiver.calls();
    calls.sort_by_key(|call| call.path.clone());
    assert_eq!(calls[0].json(), json!({ "name": HOSTILE }));
    assert_eq!(calls[1].fields("name"), [HOSTILE]);
    assert_has(&calls[2].body, "<p>&lt;b&gt;&quot;Zoë");
    assert_lacks(&calls[3].body, "\n");
    let title = BASE64_STANDARD
        .decode(
            calls[0]
                .header("title")
                .strip_prefix("=?UTF-8?B?")
                .unwrap()
                .strip_suffix("?=")
                .unwrap(),
        )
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
    shop.set(&format!(
        "effects.ship = {{ url = '{url}', headers = {{ Authorization = 'Bearer HUSH789' }} }}"
    ));
    shop.set("effects.dead = { on = 'order.paid', type = 'http', url = 'http://127.0.0.1:1/HUSH000', retry = [] }");
    shop = shop.start();
    shop.restart_with(&[("RUST_LOG", "trace")]);
    shop.receiver.answer_with([Response::json(
        404,
        &json!("Cannot POST /botHUSH123/send?token=HUSH456 as HUSH789"),
    )]);
    shop.buy(BTCPAY, "O42");

    assert_eq!(
        shop.receiver.calls()[0].header("authorization"),
        "Bearer HUSH789"
    );
    let all = shop.server().log()
        + &shop.order("O42").to_string()
        + &shop.admin("GET", "/orders/O42", &[], None).text
        + &shop.cli("simulate paid").ok();
    assert_has(&all, "Cannot POST");
    ["HUSH", SECRET, TOKEN, paidonce::sandbox::API_KEY]
        .iter()
        .for_each(|secret| assert_lacks(&all, secret));
    assert_lacks(shop.server().log(), "example.com");
}

#[test]
fn a_body_longer_than_the_clients_buffer_reaches_a_named_host_whole_on_a_kept_connection() {
    let shop = Shop::new();
    let (url, filler) = (
        shop.receiver.url().replace("127.0.0.1", "localhost"),
        "0123456789".repeat(5000),
    );
    let body = format!(r#"{{"filler": "{filler}", "id": "{{{{ order.id }}}}"}}"#);
    let shop = shop
        .with(&format!(
            "effects.ship = {{ idempotent = true, url = '{url}', body = '{body}' }}"
        ))
        .start();
    ["first", "second"]
        .iter()
        .for_each(|order| _ = shop.buy(STRIPE, order));

    let bodies: Vec<Value> = shop
        .receiver
        .calls()
        .iter()
        .map(|call| call.json())
        .collect();
    assert!(bodies == ["first", "second"].map(|id| json!({ "filler": filler, "id": id })));
}
