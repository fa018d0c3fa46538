//! Backups, and what a database does when it finds that it is an older copy.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering},
};

use crate::harness::*;

#[test]
fn yesterdays_file_copied_back_by_hand_sends_nothing_twice() {
    let mut shop = Shop::started();
    shop.cli("pause").ok();
    shop.buy(STRIPE, "unfinished");
    let later = shop.checkout(BTCPAY, "later");
    stop(&mut shop);
    shop.cli("resume").ok();
    std::fs::copy(shop.path("paidonce.db"), shop.path("yesterday.db")).unwrap();

    shop.restart();
    let event = shop.btcpay.step(&later, Step::Settle);
    shop.announce(BTCPAY, &event);
    let key = shop.order("later")["keys"].clone();
    stop(&mut shop);
    std::fs::copy(shop.path("yesterday.db"), shop.path("paidonce.db")).unwrap();
    shop.restart();

    assert_eq!(
        [&shop.stats()["restored"], &shop.stats()["paused"]],
        [true; 2]
    );
    shop.announce(BTCPAY, &event);
    assert_held(&shop, &later, "after_restore", "restored");
    shop.cli("resume").ok();
    shop.settle();
    assert_eq!(shop.intent("unfinished", "ship")["state"], "unknown");

    shop.cli("resume --delivered").ok();
    shop.settle();
    assert_eq!(
        (shop.receiver.count(), shop.smtp.mailbox().mail.len()),
        (2, 2)
    );
    assert_eq!(
        (
            &shop.order("later")["keys"],
            &shop.stats()["intents"]["done"]
        ),
        (&key, &json!(4)),
        "a generated key comes out the same"
    );

    shop.restart();
    wait_for_a_later_second();
    shop.buy(STRIPE, "new");
    assert_eq!(
        (shop.receiver.count(), &shop.stats()["restored"]),
        (3, &json!(false))
    );
}

#[test]
fn a_database_moved_without_its_marker_is_restored_and_can_deliver_again_with_the_same_keys() {
    let mut shop = Shop::new().with("effects.ship.retry = ['1h']").start();
    shop.receiver.answer_with([Response::status(503)]);
    shop.buy(STRIPE, "O42");
    shop.kill();
    std::fs::remove_file(shop.path("paidonce.db.marker")).unwrap();
    shop.restart();
    assert_eq!(shop.intent("O42", "ship")["state"], "unknown");

    shop.cli("resume --deliver-again").ok();
    shop.settle();
    let calls = shop.receiver.calls();
    assert_eq!(
        (
            calls.len(),
            calls[0].header("webhook-id"),
            shop.smtp.mailbox().mail.len()
        ),
        (2, calls[1].header("webhook-id"), 1)
    );
}

/// Leaves `paidonce.db*` as a copy of the folder, put back later, would leave them.
fn copy_files(shop: &Shop) -> impl FnOnce(&Shop) + use<> {
    let names = [
        "paidonce.db",
        "paidonce.db-wal",
        "paidonce.db-shm",
        "paidonce.db.marker",
    ];
    let files = names.map(|name| (name, std::fs::read(shop.path(name)).unwrap_or_default()));
    |shop| {
        for (name, bytes) in files {
            shop.write("copy", bytes);
            std::fs::rename(shop.path("copy"), shop.path(name)).unwrap();
        }
    }
}

#[test]
fn a_folder_copied_while_the_server_ran_is_restored_even_with_its_marker() {
    let mut shop = Shop::started();
    let payment = shop.checkout(STRIPE, "O42");
    stop(&mut shop);
    shop.restart();
    let put_back = copy_files(&shop);
    let event = shop.stripe.step(&payment, Step::Settle);
    shop.announce(STRIPE, &event);
    shop.kill();
    put_back(&shop);
    shop.restart();

    shop.announce(STRIPE, &event);
    assert_held(&shop, &payment, "after_restore", "restored");
    shop.cli("resume --delivered").ok();
    shop.restart();
    assert_eq!(shop.stats()["restored"], false);
    shop.assert_once("O42");
}

#[test]
fn a_folder_that_was_moved_asks_one_question_and_none_after_a_crash() {
    let mut shop = Shop::started();
    let payment = shop.checkout(STRIPE, "O42");
    stop(&mut shop);
    copy_files(&shop)(&shop);
    shop.restart();
    assert_eq!(shop.stats()["restored"], true);
    shop.cli("resume --deliver-again").ok();
    shop.tell(STRIPE, &payment, Step::Settle);
    shop.restart();

    assert_eq!(shop.stats()["restored"], false);
    shop.assert_once("O42");
}

#[test]
fn a_backup_under_load_restores_passes_doctor_and_repeats_no_effect() {
    let mut shop = Shop::new().with("effects.receipt = '-'").start();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for kind in [BTCPAY, STRIPE] {
            let (shop, is_done) = (&shop, &is_done);
            scope.spawn(move || {
                for _ in (0..2000).take_while(|_| !is_done.load(Ordering::SeqCst)) {
                    let provider = shop.provider(kind);
                    assert_eq!(
                        shop.send(
                            kind,
                            &provider.step(&provider.open(&app("25.00 USD", 1)), Step::Settle)
                        ),
                        "accepted"
                    );
                }
            });
        }
        until("some are delivered", || shop.receiver.count() > 20);
        shop.cli("backup copy.db").ok();
        let sold = shop.btcpay.records().invoices.len();
        until("more are sold", || {
            shop.btcpay.records().invoices.len() > (sold + 10).min(1999)
        });
        is_done.store(true, Ordering::SeqCst);
    });
    shop.settle();
    let delivered = shop.receiver.count();
    assert_has(shop.cli("backup copy.db").failed(), "exists already");
    assert_has(shop.cli("restore copy.db").failed(), "server is running");

    shop.kill();
    let replaced = shop.cli("restore copy.db --json").json()["replaced"]
        .as_str()
        .unwrap()
        .to_owned();
    let paid_in_replaced: i64 = rusqlite::Connection::open(replaced)
        .unwrap()
        .query_row(
            "SELECT count(*) FROM orders WHERE state = 'paid'",
            [],
            |row| row.get(0),
        )
        .unwrap();
    assert_eq!(paid_in_replaced as usize, delivered);
    shop.cli("doctor").ok();
    shop.restart();
    shop.cli("sync").ok();
    shop.cli("resume").ok();
    shop.settle();
    assert!(shop.stats()["payments_in_review"].as_i64() > Some(0));
    shop.cli("resume --delivered").ok();
    for in_flight in shop.list("intents?state=unknown") {
        assert_has(
            in_flight.to_string(),
            "was going out when the copy was made",
        );
        shop.act_on(&in_flight, "done");
    }
    shop.settle();

    assert_eq!(
        (
            shop.receiver.count(),
            &shop.stats()["orders"]["paid"],
            &shop.stats()["intents"]["done"]
        ),
        (delivered, &json!(delivered), &json!(delivered))
    );
}

#[test]
fn restore_refuses_a_bad_file_and_changes_nothing() {
    let shop = Shop::new();
    shop.cli("orders add O42 5 USD").ok();
    shop.cli("backup good.db").ok();
    let mut damaged = shop.read("good.db");
    let middle = damaged.len() / 2;
    damaged[middle..].fill(0xff);
    shop.write("damaged.db", damaged);
    shop.write("empty.db", "");

    for (file, cause) in [
        ("damaged.db", "damaged.db"),
        ("empty.db", "empty"),
        ("paidonce.toml", "not a database"),
        ("missing.db", "missing.db"),
    ] {
        assert_has(shop.cli(&format!("restore {file}")).failed(), cause);
    }
    let stats = shop.cli("status --json").json();
    assert_eq!(
        (&stats["orders"]["open"], &stats["restored"]),
        (&json!(1), &json!(false))
    );
}

#[test]
fn a_restored_pool_is_frozen_until_the_keys_sold_since_are_taken_out() {
    let mut shop = Shop::new().with("products.app.keys = 'pool'").start();
    import_keys(&shop, 0..3);
    shop.cli("backup copy.db").ok();
    shop.buy(STRIPE, "before");
    shop.kill();
    shop.cli("restore copy.db").ok();
    shop.cli("resume").ok();
    shop.restart();
    wait_for_a_later_second();

    shop.buy(STRIPE, "after");
    assert_eq!(
        (&shop.order("after")["keys"], shop.receiver.count()),
        (&json!([]), 1)
    );
    shop.write("sold.txt", "KEY-0000.\n");
    assert_has(
        shop.cli("keys confirm app --used sold.txt").failed(),
        "key number 1 is not",
    );
    shop.write("sold.txt", "KEY-0000\n");
    shop.cli("keys confirm app --used sold.txt").ok();
    shop.settle();
    assert_eq!(
        (
            &shop.order("after")["keys"][0]["key"],
            shop.receiver.count()
        ),
        (&json!("KEY-0001"), 2)
    );
}

#[test]
fn pool_keys_of_orders_counted_as_delivered_are_neither_sold_again_nor_shown_to_another_buyer() {
    let mut shop = Shop::new().with("products.app.keys = 'pool'").start();
    import_keys(&shop, 0..3);
    shop.cli("backup copy.db").ok();
    let sold = [(); 2].map(|()| shop.pay(BTCPAY, &app("25.00 USD", 1)));
    shop.kill();
    [
        "restore copy.db",
        "sync",
        "resume --delivered",
        "keys confirm app",
    ]
    .iter()
    .for_each(|command| _ = shop.cli(command).ok());
    shop.restart();

    assert_eq!(
        sold.map(|order| shop.order(&order)["keys"].clone()),
        [json!([]), json!([])]
    );
    assert_eq!(
        (
            &shop.list("products")[0]["keys_left"],
            &shop.stats()["notices"],
            shop.receiver.count()
        ),
        (&json!(1), &json!(0), 2)
    );
}

#[test]
fn scheduled_backups_rotate_and_leave_other_files_alone() {
    let shop = Shop::new().with("backup = { dir = 'backups', every = '1s', keep = 2 }");
    std::fs::create_dir(shop.path("backups")).unwrap();
    shop.write("backups/paidonce-mine.db", "");
    let shop = shop.start();
    let names = || {
        shop.path("backups")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .filter(|name| name.ends_with("Z.db"))
            .collect::<Vec<_>>()
    };

    let mut seen = HashSet::new();
    until("four were made and two are left", || {
        seen.extend(names());
        seen.len() >= 4 && names().len() == 2
    });
    assert!(shop.path("backups/paidonce-mine.db").exists());
}

#[test]
fn accepting_after_a_restore_sends_only_what_the_owner_was_warned_of() {
    let mut shop = Shop::started();
    let short = shop.pay(BTCPAY, &app("20.00 USD", 1));
    shop.cli("backup copy.db").ok();
    shop.cli(&format!("payments accept {short}")).ok();
    shop.settle();
    shop.kill();
    let unseen = shop.btcpay.open(&app("25.00 USD", 1));
    shop.btcpay.step(&unseen, Step::Settle);
    for command in [
        "restore copy.db",
        "sync",
        "resume",
        &format!("payments accept {short}"),
        &format!("payments accept {unseen}"),
    ] {
        shop.cli(command).ok();
    }
    shop.restart();
    shop.settle();

    assert_eq!(
        [
            &shop.intent(&short, "ship")["state"],
            &shop.intent(&unseen, "ship")["state"]
        ],
        ["unknown", "done"]
    );
    assert_eq!(shop.receiver.count(), 2);
}

#[test]
fn a_database_that_is_gone_is_not_replaced_by_an_empty_one_unasked() {
    let mut shop = Shop::started();
    shop.buy(STRIPE, "O42");
    shop.cli("backup copy.db").ok();
    shop.kill();
    let remove = |name| std::fs::remove_file(shop.path(name)).unwrap();

    remove("paidonce.db");
    assert_has(shop.cli("status").failed(), "it is gone");
    assert!(!shop.path("paidonce.db").exists());
    shop.cli("restore copy.db").ok();
    assert_eq!(shop.cli("orders show O42 --json").json()["state"], "paid");

    ["paidonce.db", "paidonce.db.marker"]
        .into_iter()
        .for_each(remove);
    assert_eq!(shop.cli("orders list --json").json()["items"], json!([]));
}
