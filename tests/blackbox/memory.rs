//! Large shops and greedy clients stay within the server's memory, and shut nobody out.

use std::{io::Write, net::TcpStream};

use crate::harness::*;

fn ask_without_reading(address: &str, path: &str, header: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&address["http://".len()..]).unwrap();
    write!(
        stream,
        "GET {path} HTTP/1.1\r\nhost: shop\r\n{header}\r\n\r\n"
    )
    .unwrap();
    stream
}

#[track_caller]
fn assert_within_memory(shop: &Shop) {
    let peak = shop.server().peak_memory_mib();
    assert!(peak < 128, "{peak} MiB");
    println!("peak memory {peak} MiB");
}

/// `PAIDONCE_ROWS=740000` is the full-size run.
fn rows() -> usize {
    std::env::var("PAIDONCE_ROWS").map_or(12_000, |rows| rows.parse().unwrap())
}

#[test]
fn large_imports_fit_in_memory_and_cost_no_webhook_its_answer() {
    let shop = Shop::new()
        .with("products.game = { name = 'Game', price = '1 USD', keys = 'pool' }")
        .start();
    let orders: String = (0..rows())
        .map(|number| format!("order-{number:07},19,USD,z@example.com,app\r\n"))
        .collect();
    shop.write(
        "keys.txt",
        (0..rows() * 3 / 2)
            .map(|number| format!("KEY-{number:020}\n"))
            .collect::<String>(),
    );

    std::thread::scope(|scope| {
        let importing = scope.spawn(|| {
            let file = format!("id,amount,currency,email,product\n{orders}");
            assert_eq!(
                shop.admin("POST", "/api/orders", &[], Some(file.as_bytes()))
                    .json()["added"],
                rows()
            );
            assert_eq!(
                shop.cli("keys import game keys.txt --json").json()["added"],
                rows() * 3 / 2
            );
            assert_eq!(
                shop.admin(
                    "POST",
                    "/api/products/game/keys",
                    &[],
                    Some(&shop.read("keys.txt"))
                )
                .json()["added"],
                0
            );
        });
        until("the imports are done", || {
            assert_eq!(
                shop.send(
                    STRIPE,
                    &shop
                        .stripe
                        .step(&shop.stripe.open(&sale("1 USD")), Step::Echo)
                ),
                "accepted"
            );
            importing.is_finished()
        });
    });
    assert_within_memory(&shop);
}

#[test]
fn a_list_of_huge_orders_comes_in_short_pages_that_leave_none_out() {
    let shop = Shop::new()
        .with("effects.receipt = '-'\neffects.ship = '-'")
        .start();
    for _ in 0..5 {
        shop.pay(BTCPAY, &app("250000.00 USD", 10_000));
    }
    let first = shop.get("/api/orders");
    let listed = first["items"].as_array().unwrap().len();
    assert!(listed < 5);
    assert_eq!(
        shop.list(&format!(
            "orders?cursor={}",
            first["next"].as_str().unwrap()
        ))
        .len(),
        5 - listed
    );
    for page in [
        "/orders".to_owned(),
        format!("/orders/{}", first["items"][0]["id"].as_str().unwrap()),
    ] {
        assert!(shop.admin("GET", &page, &[], None).text.len() < 100_000);
    }
    assert_within_memory(&shop);
}

#[test]
fn cheap_payments_do_not_swell_an_orders_page() {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    for _ in 0..120 {
        shop.send(
            STRIPE,
            &shop.stripe.step(
                &shop.stripe.open(&sale("0.01 USD").for_order("O42")),
                Step::Echo,
            ),
        );
    }
    let payer = shop.pay(BTCPAY, &sale("25.00 USD").for_order("O42"));
    let page = shop.admin("GET", "/orders/O42", &[], None).text;
    assert!(page.len() < 120_000, "{} bytes", page.len());
    assert_has(&page, &format!("/payments/{payer}"));
    assert_has(&page, "All 121 payments");
}

#[test]
fn unread_downloads_shut_out_neither_webhooks_nor_other_buyers() {
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit {
            current: files.maximum,
            ..files
        },
    )
    .unwrap();
    let shop = Shop::new().with("public_url = 'https://pay.example.com'\nproducts.app = { file = 'film', download_limit = 100000 }");
    shop.write("film", vec![0; 16 << 20]);
    let shop = shop.start();
    shop.buy(STRIPE, "greedy");

    let path = format!("{}/files/app", shop.page_path("greedy"));
    let _unread: Vec<TcpStream> = (0..4200)
        .map(|_| ask_without_reading(&shop.server().public, &path, "range: bytes=1-"))
        .collect();
    shop.buy(STRIPE, "O42");
    assert_eq!(
        shop.public(&format!("{}/files/app", shop.page_path("O42")))
            .text
            .len(),
        16 << 20
    );
    assert_eq!(shop.public(&path).status, 429);
    assert_within_memory(&shop);
}

#[test]
fn stalled_exports_stop_no_fulfilment() {
    let mut shop = Shop::started();
    shop.pay(STRIPE, &sale("1 USD"));
    shop.kill();
    let fill = "WITH RECURSIVE numbers (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < 20000)
        INSERT INTO ledger SELECT NULL, 1, n, 'adjustment', '1', 'USD', n, hex(zeroblob(400)), 'stripe', 'stripe', NULL FROM numbers;
        UPDATE payments SET assessment = json_set(assessment, '$.booked.entries', 20000)";
    shop.database().execute_batch(fill).unwrap();
    shop.restart();

    let bearer = format!("authorization: Bearer {TOKEN}");
    let stalled: Vec<TcpStream> = (0..10)
        .map(|_| ask_without_reading(&shop.server().admin, "/api/ledger.csv", &bearer))
        .collect();
    stalled
        .iter()
        .for_each(|stream| assert_eq!(stream.peek(&mut [0]).unwrap(), 1));
    shop.buy(BTCPAY, "O42");
    shop.assert_delivered_once("O42");
    assert_eq!(
        shop.admin("GET", "/api/ledger.csv", &[], None)
            .text
            .lines()
            .count(),
        20_002
    );
}
