//! Floods, slow clients and oversized input.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use crate::harness::*;

#[test]
fn a_flood_of_bad_signatures_writes_nothing_and_does_not_shut_out_the_provider() {
    let shop = Shop::started();
    let event = shop
        .stripe
        .step(&shop.checkout(STRIPE, "O42"), Step::Settle);
    let forged = shop.stripe.sign(&event, "whsec_wrong");
    let flood =
        || (0..250).for_each(|_| assert_eq!(shop.deliver(STRIPE, &forged).unwrap().status, 401));
    let files = || ["paidonce.db", "paidonce.db-wal"].map(|name| shop.read(name));
    let before = files();

    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(flood)));
    assert!(files() == before);
    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(flood));
        assert_eq!(shop.send(STRIPE, &event), "accepted");
    });

    shop.assert_once("O42");
    assert!(
        shop.server().log().matches("refused a request").count() <= 3,
        "a line a minute"
    );
    let source = &shop.list("sources")[1];
    assert_eq!(
        (
            &source["refused"],
            source["refusals"].as_array().unwrap().len()
        ),
        (&json!(2000), 1)
    );
}

#[test]
fn slow_clients_and_large_bodies_do_not_shut_out_the_provider() {
    let shop = Shop::started();
    let stall = |start: &[u8]| {
        let mut stream = TcpStream::connect(&shop.server().public["http://".len()..]).unwrap();
        // Past the shared budget, the server may refuse before all is written.
        let _ = stream.write_all(start);
        stream
    };
    let large = [
        b"POST /webhooks/stripe HTTP/1.1\r\nhost: shop\r\ncontent-length: 1048576\r\n\r\n".to_vec(),
        vec![b' '; 1_000_000],
    ]
    .concat();
    let mut slow: Vec<TcpStream> = (0..100)
        .map(|_| stall(b"POST /webhooks/stripe HTTP/1.1\r\nhost"))
        .collect();
    let _large: Vec<TcpStream> = (0..100).map(|_| stall(&large)).collect();
    until("the budget for large bodies has run out", || {
        shop.list("sources")[1]["refusals"]
            .to_string()
            .contains("too many large bodies")
    });

    shop.buy(STRIPE, "O42");
    shop.assert_once("O42");
    let mut answer = String::new();
    slow[0].read_to_string(&mut answer).unwrap();
    assert_has(answer, "408");
}

#[test]
fn a_body_at_the_limit_is_taken_and_deep_or_long_fields_are_bounded() {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let payment = shop.stripe.open(&Sale {
        name: Some("x".repeat(100_000)),
        ..sale("25.00 USD").for_order("O42")
    });
    let deep = shop
        .stripe
        .step(&payment, Step::Echo)
        .to_string()
        .replace("\"O42\"", &("[".repeat(200_000) + &"]".repeat(200_000)));
    assert_eq!(
        shop.deliver(STRIPE, &sign(STRIPE, &deep)).unwrap().status,
        200
    );
    assert_has(
        &shop.list("events?state=invalid")[0]["error"],
        "nested more than 128",
    );

    let event = shop.stripe.step(&payment, Step::Settle).to_string();
    let padded = " ".repeat((1 << 20) - event.len()) + &event;
    assert_eq!(
        shop.deliver(STRIPE, &sign(STRIPE, &padded)).unwrap().status,
        200
    );
    shop.assert_once("O42");
    assert_eq!(
        shop.order("O42")["buyer"]["name"].as_str().unwrap().len(),
        1000
    );
}

#[test]
fn behind_a_proxy_each_buyer_is_a_client_of_their_own_however_it_writes_them() {
    let shop = Shop::started();
    let check = |client: &str| {
        request(
            "POST",
            &format!("{}/keys/check", shop.server().public),
            &[("x-forwarded-for", client)],
            Some(br#"{"key":"x"}"#),
        )
        .status
    };
    until("one client is throttled", || check("203.0.113.1") == 429);
    assert_eq!(
        [
            "::ffff:203.0.113.2",
            "203.0.113.3:4711",
            "[2001:db8::1]:4711"
        ]
        .map(check),
        [200; 3]
    );
    until("it is the same client in another spelling", || {
        check("::ffff:203.0.113.1") == 429 && check("203.0.113.1:9") == 429
    });
    assert_eq!(
        ["::ffff:203.0.113.2", "203.0.113.3:4712"].map(check),
        [200; 2]
    );
}
