//! Which requests are authentic, and the answers to those that are not.

use paidonce::sandbox::{Signed, stripe};

use crate::harness::*;

for_both_providers!(
    the_exact_bytes_are_what_is_signed,
    either_secret_works_during_a_rotation,
    bad_requests_get_their_own_answers_and_leave_no_trace
);

fn the_exact_bytes_are_what_is_signed(kind: ProviderKind) {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let payment = shop.provider(kind).open(&Sale {
        name: Some("Zoë".into()),
        ..sale("25.00 USD").for_order("O42")
    });
    let event = shop.provider(kind).step(&payment, Step::Settle);
    let Signed { header, body } = sign(kind, &format!("{event:#}").replace('\n', "\r\n"));
    let minified = Signed {
        header: header.clone(),
        body: event.to_string(),
    };

    assert_eq!(shop.deliver(kind, &minified).unwrap().status, 401);

    let head = format!(
        "POST /webhooks/{kind}/ HTTP/1.1\r\nhost: shop\r\nconnection: close\r\ntransfer-encoding: chunked\r\n{}: {}\r\n\r\n",
        header.0.to_lowercase(),
        header.1
    );
    let chunks = body
        .as_bytes()
        .chunks(7)
        .flat_map(|chunk| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    assert_has(
        shop.raw(
            &head
                .bytes()
                .chain(chunks)
                .chain(*b"0\r\n\r\n")
                .collect::<Vec<_>>(),
        ),
        r#"{"result":"accepted"}"#,
    );

    assert_eq!(shop.deliver(kind, &minified).unwrap().status, 401);
    shop.assert_once("O42");
    assert_eq!(
        (
            &shop.order("O42")["buyer"]["name"],
            &shop.stats()["deliveries"]
        ),
        (&json!("Zoë"), &json!(1))
    );
}

#[test]
fn any_v1_signature_may_match_and_an_old_one_names_the_clock() {
    let shop = Shop::started();
    let body = shop
        .stripe
        .step(&shop.checkout(STRIPE, "O42"), Step::Settle)
        .to_string();
    let send = |header: String| {
        shop.deliver(
            STRIPE,
            &Signed {
                header: ("Stripe-Signature", header),
                body: body.clone(),
            },
        )
        .unwrap()
    };
    let (good, wrong) = (
        stripe::signature(SECRET, now(), &body),
        format!("v1={}", "0".repeat(64)),
    );

    let stale = send(stripe::signature(SECRET, now() - 7 * 60, &body));
    assert_eq!(stale.status, 401);
    assert_has(&stale.text, "clock skew");
    until("the log names the cause", || {
        shop.server().log().contains("7m old: clock skew")
    });
    assert_has(
        &shop.list("sources")[1]["refusals"][0]["cause"],
        "clock skew",
    );
    assert_eq!(send(good.replace("v1=", "v0=")).status, 401);
    assert_eq!(send(format!("t=1,{good}")).status, 401);

    assert_eq!(send(format!("{good},{wrong}")).json()["result"], "accepted");
    assert_eq!(
        send(format!("{wrong},{good}")).json()["result"],
        "duplicate"
    );
    shop.assert_once("O42");
}

fn either_secret_works_during_a_rotation(kind: ProviderKind) {
    let shop = Shop::new()
        .with(&format!(
            "sources.{kind}.secret = ['whsec_old', 'whsec_new']"
        ))
        .start();
    let event = shop
        .provider(kind)
        .step(&shop.checkout(kind, "O42"), Step::Settle);
    let statuses = ["whsec_old", "whsec_new", "whsec_other"].map(|secret| {
        shop.deliver(kind, &shop.provider(kind).sign(&event, secret))
            .unwrap()
            .status
    });
    assert_eq!(statuses, [200, 200, 401]);
}

fn bad_requests_get_their_own_answers_and_leave_no_trace(kind: ProviderKind) {
    let shop = Shop::started();
    let url = shop.webhook_url(kind);
    for unreadable in [
        "",
        "not json",
        "[]",
        "{}",
        r#"{"id": "evt_1", "deliveryId": "d"}"#,
    ] {
        assert_eq!(
            shop.deliver(kind, &sign(kind, unreadable)).unwrap().status,
            400,
            "{unreadable}"
        );
    }
    assert_eq!(request("POST", &url, &[], Some(b"{}")).status, 401);
    assert_eq!(request("GET", &url, &[], None).status, 405);
    assert_eq!(
        request("POST", &shop.webhook_url("nobody"), &[], None).status,
        404
    );
    let oversized = format!(
        "POST /webhooks/{kind} HTTP/1.1\r\nhost: shop\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        (1 << 20) + 1
    );
    assert_has(shop.raw(oversized.as_bytes()), "413");
    assert_eq!(shop.stats()["deliveries"], 0);
    assert_eq!(shop.public("/healthz").status, 200);
}

#[test]
fn signatures_match_fixed_vectors() {
    let stripe = stripe::signature("whsec_test", 1_700_000_000, r#"{"id":"evt_1"}"#);
    assert_eq!(
        stripe,
        "t=1700000000,v1=c89214b5b5da833daed6f0b8c5bb6bd58cea9022bd80ccc78230f3942d632925"
    );
    let standard = paidonce::effects::signature(
        &[b"example-key-of-24-bytes!".to_vec()],
        "msg_1",
        1_700_000_000,
        br#"{"a":1}"#,
    );
    assert_eq!(standard, "v1,Vn+tIq+/+0diJ9VVT752nKAJE7BB1d7ubZpm7FES5Dk=");
}

#[test]
fn authentic_but_unusable_content_is_kept_for_the_owner() {
    let shop = Shop::new().alerting(&["attention"]).start();
    let intent = shop.purchase(&shop.checkout(STRIPE, "O42")).intent;
    shop.announce(
        STRIPE,
        &shop.stripe_event(
            "payment_intent.succeeded",
            with(&intent, json!({ "amount_received": "lots" })),
        ),
    );
    shop.announce(STRIPE, &json!({ "id": "evt_thin", "object": "v2.core.event", "type": "v1.checkout.session.completed", "created": "2027-01-01T00:00:00Z" }));

    let invalid = shop.list("events?state=invalid");
    assert_has(&invalid[0]["error"], "thin event");
    assert_has(&invalid[1]["error"], "amount_received");
    assert_eq!(shop.alerted(), ["attention"]);
    shop.assert_nothing_delivered();
}
