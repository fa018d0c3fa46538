//! Every way of putting an older copy back, and what is asked after a gap.

use std::process::Command;

use paidonce::domain::{restore::AfterRestore, time::MINUTE};

use crate::harness::*;

for_both_providers!(
    a_sale_from_a_gap_waits_for_one_answer_and_new_sales_go_on,
    the_providers_own_retry_clears_a_sale_from_a_gap_whichever_is_heard_first,
    a_restore_on_a_slow_clock_repeats_nothing_and_holds_no_new_sale
);

fn run(shop: &Shop, script: &str) {
    assert!(
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(shop.path(""))
            .status()
            .unwrap()
            .success()
    );
}

pub fn pool_shop() -> Shop {
    let shop = Shop::new().with(
        "products.app.keys = 'pool'\nsources.btcpay.poll = '100ms'\nsources.stripe.poll = '100ms'",
    );
    let shop = shop.alerting(&["attention"]).start();
    import_keys(&shop, 0..9);
    shop
}

pub fn sell(shop: &Shop, kind: ProviderKind) -> String {
    let payment = shop.provider(kind).open(&app("25.00 USD", 1));
    shop.send(kind, &shop.provider(kind).step(&payment, Step::Settle));
    until("it is paid", || {
        shop.payment_if_known(&payment)
            .is_some_and(|payment| payment["state"] == "settled")
    });
    shop.settle();
    payment
}

pub fn restart_after_a_gap(shop: &mut Shop) {
    shop.kill();
    shop.database()
        .execute(
            "UPDATE installation SET alive_at = alive_at - 2 * 3600000",
            [],
        )
        .unwrap();
    shop.restart();
}

pub fn keys_sent(shop: &Shop) -> Vec<Value> {
    shop.receiver
        .calls()
        .iter()
        .map(|call| call.json()["data"]["order"]["keys"][0]["key"].clone())
        .collect()
}

#[test]
fn no_way_of_putting_a_copy_back_goes_unnoticed() {
    let ways = [
        "rm paidonce.db*; cp -p copy/* .",
        "cp copy/* .",
        "cp -p copy/* .",
        "mv copy/* .",
    ];
    std::thread::scope(|scope| {
        for way in ways {
            for is_running in [false, true] {
                scope.spawn(move || put_a_copy_back(way, is_running));
            }
        }
    });
}

fn put_a_copy_back(way: &str, is_running: bool) {
    let mut shop = pool_shop();
    sell(&shop, BTCPAY);
    if is_running {
        // No commit can then fall between the copies of two files.
        let database = shop.database();
        database.execute_batch("BEGIN IMMEDIATE").unwrap();
        run(
            &shop,
            "mkdir copy; cp -p paidonce.db paidonce.db-wal paidonce.db.marker copy",
        );
    } else {
        stop(&mut shop);
        run(
            &shop,
            "mkdir copy; cp -p paidonce.db paidonce.db.marker copy",
        );
        shop.restart();
    }
    let later = [STRIPE, BTCPAY, STRIPE].map(|kind| sell(&shop, kind));
    stop(&mut shop);
    run(&shop, way);
    shop.restart();

    until("the later sales are found", || {
        shop.stats()["payments_in_review"] == 3
    });
    later
        .iter()
        .for_each(|payment| assert_held(&shop, payment, "after_restore", "delivered already"));
    shop.wait_for_alert("older_copy");
    shop.cli("resume --delivered").ok();
    shop.cli("keys confirm app").ok();
    wait_for_a_later_second();
    sell(&shop, STRIPE);
    assert_eq!(
        keys_sent(&shop),
        ["KEY-0000", "KEY-0001", "KEY-0002", "KEY-0003", "KEY-0004"],
        "{way}"
    );
    assert_eq!(shop.smtp.mailbox().mail.len(), 5);
}

#[test]
fn a_copy_written_under_a_running_server_stops_its_writes() {
    let shop = Shop::started();
    let payment = shop.checkout(STRIPE, "O42");
    shop.database()
        .execute("UPDATE counts SET total = 1 WHERE name = 'progress'", [])
        .unwrap();
    assert_eq!(
        shop.send(STRIPE, &shop.stripe.step(&payment, Step::Settle)),
        "503"
    );
    assert_has(
        shop.get("/api/attention"),
        "an older copy was written over it",
    );
    assert_eq!(shop.receiver.count(), 0);
}

#[test]
fn a_gap_in_which_nothing_happened_asks_nothing() {
    let mut shop = pool_shop();
    sell(&shop, STRIPE);
    restart_after_a_gap(&mut shop);
    until("the pool is in use", || {
        shop.list("products")[0]["pool_frozen"] == false
    });
    wait_for_a_later_second();
    sell(&shop, BTCPAY);
    assert_eq!(keys_sent(&shop), ["KEY-0000", "KEY-0001"]);
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}

fn a_sale_from_a_gap_waits_for_one_answer_and_new_sales_go_on(kind: ProviderKind) {
    for (answer, calls) in [("--delivered", 1), ("--deliver-again", 3)] {
        let mut shop = Shop::new()
            .with(&format!("sources.{kind}.poll = '100ms'"))
            .alerting(&["attention"])
            .start();
        shop.kill();
        let missed = [(); 2].map(|()| sell_unseen(&shop, kind).0);
        restart_after_a_gap(&mut shop);
        until("both are found", || shop.stats()["payments_in_review"] == 2);
        assert_held(
            &shop,
            &missed[0],
            "after_restore",
            "while paidonce was away",
        );
        shop.wait_for_alert("older_copy");

        wait_for_a_later_second();
        sell(&shop, kind);
        assert_eq!(shop.receiver.count(), 1);
        shop.cli(&format!("resume {answer}")).ok();
        shop.settle();
        assert_eq!(
            (shop.receiver.count(), &shop.stats()["orders"]["paid"]),
            (calls, &json!(3))
        );
        assert_has(shop.cli("status").ok(), "Nothing needs you");
    }
}

fn the_providers_own_retry_clears_a_sale_from_a_gap_whichever_is_heard_first(kind: ProviderKind) {
    for poll in ["100ms", "off"] {
        let mut shop = Shop::new()
            .with(&format!("sources.{kind}.poll = '{poll}'"))
            .start();
        shop.kill();
        let (payment, event) = sell_unseen(&shop, kind);
        restart_after_a_gap(&mut shop);
        until("polling has found it", || {
            poll == "off" || shop.stats()["payments_in_review"] == 1
        });
        shop.send(kind, &event);
        shop.assert_once(&payment);
        assert_eq!(shop.stats()["in_doubt"], false);
    }
}

#[test]
fn a_webhook_resent_by_hand_clears_nothing() {
    let mut shop = Shop::started();
    shop.kill();
    let (invoice, event) = sell_unseen(&shop, BTCPAY);
    restart_after_a_gap(&mut shop);
    shop.announce(
        BTCPAY,
        &with(
            &event,
            json!({ "isRedelivery": true, "timestamp": now() - 2 * 3600 }),
        ),
    );
    assert_held(&shop, &invoice, "after_restore", "away");
}

#[test]
fn a_gap_puts_in_doubt_only_the_calls_that_would_do_harm_twice_unless_it_is_off() {
    for (gap, state) in [("1h", "unknown"), ("off", "pending")] {
        let mut shop = Shop::started();
        let safe = format!(
            "{{ on = 'order.paid', type = 'http', url = '{}', idempotent = true }}",
            shop.alerts.url()
        );
        shop.set(&format!("ask_after_gap = '{gap}'\neffects.safe = {safe}"));
        shop.restart();
        shop.cli("pause").ok();
        shop.buy(STRIPE, "O42");
        restart_after_a_gap(&mut shop);
        assert_eq!(
            [
                &shop.intent("O42", "ship")["state"],
                &shop.intent("O42", "safe")["state"]
            ],
            [state, "pending"]
        );
    }
}

#[test]
fn after_a_gap_a_pool_waits_for_the_owner_if_a_source_cannot_poll() {
    let mut shop = Shop::new().with("products.app.keys = 'pool'").start();
    import_keys(&shop, 0..2);
    restart_after_a_gap(&mut shop);
    wait_for_a_later_second();
    sell(&shop, STRIPE);
    assert_eq!(
        (shop.receiver.count(), &shop.stats()["in_doubt"]),
        (0, &json!(true))
    );
    shop.cli("resume --deliver-again").ok();
    shop.settle();
    assert_eq!(keys_sent(&shop), ["KEY-0000"]);
}

fn a_restore_on_a_slow_clock_repeats_nothing_and_holds_no_new_sale(kind: ProviderKind) {
    let mut shop = InProcess::new("", 0);
    shop.sell(kind);
    let backup = shop.around.path("copy.db");
    paidonce::app::backups::back_up(shop.app(), &backup).unwrap();
    shop.sell(kind);
    shop.sell(kind);

    shop.reopen_with(-10 * MINUTE, |around| {
        std::fs::rename(&backup, around.path("paidonce.db")).unwrap()
    });
    shop.poll(kind);
    shop.app()
        .write(|tx| paidonce::app::restore::resume(tx, Some(AfterRestore::Delivered)))
        .unwrap();
    shop.work();
    assert_eq!(shop.around.receiver.count(), 3);

    until("some seconds have passed", {
        let second = now();
        move || now() > second + 1
    });
    shop.sell(kind);
    assert_eq!(shop.around.receiver.count(), 4);
}

#[test]
fn a_clock_that_is_put_right_between_a_restore_and_the_next_command_repeats_nothing() {
    let mut shop = InProcess::new("", 0);
    shop.around.write_config();
    let backup = shop.around.path("copy.db");
    paidonce::app::backups::back_up(shop.app(), &backup).unwrap();
    shop.sell(STRIPE);
    wait_for_a_later_second();

    shop.reopen_with(0, |around| {
        std::fs::rename(&backup, around.path("paidonce.db")).unwrap();
        let clock = paidonce::clock::Clock::default();
        clock.advance(-30 * MINUTE);
        let options = paidonce::context::Options {
            clock,
            is_test: false,
        };
        let config = paidonce::config::Config::load(&around.path("paidonce.toml")).unwrap();
        paidonce::app::startup::open(config, options, None).unwrap();
    });
    shop.poll(STRIPE);
    shop.app()
        .write(|tx| paidonce::app::restore::resume(tx, Some(AfterRestore::Delivered)))
        .unwrap();
    shop.work();
    assert_eq!(shop.around.receiver.count(), 1);
}

#[test]
fn commands_that_race_to_make_the_database_do_not_take_it_for_a_copy() {
    for _ in 0..10 {
        let shop = Shop::new();
        shop.write_config();
        let folder = &shop.path("");
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| run_in(folder, &["stock", "list"]).ok());
            }
        });
        let sql = "SELECT count(*) FROM doubts";
        assert_eq!(shop.database().query_row(sql, [], |row| row.get(0)), Ok(0));
    }
}

#[test]
fn a_pass_that_is_sold_on_a_slow_clock_runs_for_its_whole_term() {
    let mut shop = InProcess::new("products.app.term = '1d'", -2 * 24 * 60 * MINUTE);
    shop.poll(BTCPAY);
    let order = shop.sell(BTCPAY);
    shop.reopen_with(0, |_| {});
    let order = shop
        .app()
        .read(|tx| paidonce::views::orders::get(tx, &order));
    assert_eq!(json!(order.unwrap().access), "active");
}

#[test]
fn a_gap_that_a_fast_clock_hides_is_shown_by_the_provider() {
    let mut shop = InProcess::new("sources.btcpay.poll = '1m'", 0);
    shop.poll(BTCPAY);
    let provider = shop.around.provider(BTCPAY);
    let payment = provider.open(&app("25.00 USD", 1));
    provider.step(&payment, Step::Settle);
    wait_for_a_later_second();
    shop.reopen_with(0, |around| {
        let two_hours_ago =
            "UPDATE sources SET polled_to = polled_to - 7200000, clock_lead = -7200000";
        around.database().execute(two_hours_ago, []).unwrap();
    });
    shop.poll(BTCPAY);
    assert_eq!(shop.around.receiver.count(), 0);
    assert!(
        shop.app()
            .read(paidonce::views::stats::get)
            .unwrap()
            .in_doubt
    );
}
