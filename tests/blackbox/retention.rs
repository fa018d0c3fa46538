//! Pruning and forgetting.

use crate::harness::*;

#[test]
fn after_pruning_an_old_event_is_still_a_duplicate_and_unfinished_work_survives() {
    let shop = Shop::new().with("keep_bodies = '1s'").start();
    shop.receiver.answer_with([Response::status(400)]);
    let event = shop
        .stripe
        .step(&shop.checkout(STRIPE, "O42"), Step::Settle);
    shop.announce(STRIPE, &event);
    shop.btcpay.trouble().outage = Some(502);
    shop.buy(BTCPAY, "stuck");
    let kept = |table: &str| {
        shop.database()
            .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| {
                row.get::<_, i64>(0)
            })
            .unwrap()
    };
    until(
        "only the stuck event and the failed intent have bodies",
        || {
            (
                kept("bodies"),
                kept("payloads"),
                kept("attempts WHERE detail <> ''"),
            ) == (1, 1, 1)
        },
    );

    assert_eq!(shop.send(STRIPE, &event), "duplicate");
    assert_has(shop.cli("events show 1 --body").failed(), "no longer kept");
    assert_eq!(shop.ledger(), ["sale 25.00"]);
    shop.act_on(&shop.intent("O42", "ship"), "retry");
    shop.settle();
    assert_eq!(shop.receiver.calls()[0].body, shop.receiver.calls()[1].body);
    shop.btcpay.trouble().outage = None;
    shop.post("/api/events/2/retry");
    until("the stuck event is done", || {
        shop.order("stuck")["state"] == "paid"
    });
}

#[test]
fn forgetting_erases_the_buyer_from_the_files_and_keeps_the_identities() {
    for kind in [BTCPAY, STRIPE] {
        let shop = Shop::started();
        shop.receiver
            .answer_with([Response::json(400, &json!("cannot ship to Zebedee"))]);
        shop.cli("orders add O42 25 USD --item app --email zebedee@example.com --metadata {\"name\":\"Zebedee\"}").ok();
        let payment = shop.provider(kind).open(&Sale {
            name: Some("Zebedee".into()),
            email: Some("zebedee@example.org".into()),
            ..sale("25.00 USD").for_order("O42")
        });
        let event = shop.provider(kind).step(&payment, Step::Settle);
        shop.announce(kind, &event);
        assert_has(shop.cli("orders forget O42").failed(), "settle intent");
        shop.act_on(&shop.intent("O42", "ship"), "done");
        let is_in_a_file = || {
            ["paidonce.db", "paidonce.db-wal"]
                .iter()
                .any(|name| String::from_utf8_lossy(&shop.read(name)).contains("ebedee"))
        };
        assert!(is_in_a_file());

        shop.cli("orders forget O42").ok();
        assert!(!is_in_a_file());
        assert_eq!(shop.send(kind, &event), "duplicate");
        shop.tell(kind, &payment, Step::Settle);
        assert_lacks(
            shop.order("O42").to_string()
                + &shop.payment(&payment).to_string()
                + &shop.cli("events show 2 --body").out,
            "ebedee",
        );
        shop.assert_once("O42");
    }
}

#[test]
fn forgetting_says_so_when_a_reader_keeps_the_old_pages() {
    let shop = Shop::started();
    shop.buy(STRIPE, "O42");
    let reader = shop.database();
    reader.execute_batch("BEGIN").unwrap();
    assert_eq!(
        reader
            .query_row("SELECT count(*) FROM orders", [], |row| row
                .get::<_, i64>(0))
            .unwrap(),
        1
    );
    assert_has(shop.cli("orders forget O42").failed(), "do this again");

    drop(reader);
    shop.cli("orders forget O42").ok();
    let files = [shop.read("paidonce.db"), shop.read("paidonce.db-wal")].concat();
    assert_lacks(String::from_utf8_lossy(&files), "owner-of-the-order");
}

#[test]
fn a_dismissed_event_is_forgotten_with_its_order() {
    let shop = Shop::started();
    let invoice = shop.buy(BTCPAY, "O42");
    shop.btcpay.trouble().outage = Some(502);
    shop.tell(BTCPAY, &invoice, Step::Echo);
    assert_has(shop.cli("orders forget O42").failed(), "settle event 2");

    ["events dismiss 2", "orders forget O42"]
        .iter()
        .for_each(|command| _ = shop.cli(command).ok());
    assert_has(shop.cli("events show 2 --body").failed(), "no longer kept");
}
