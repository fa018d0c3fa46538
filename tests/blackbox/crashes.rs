//! Crashes, stops and a database that cannot be written.

use std::time::{Duration, Instant};

use crate::harness::*;

for_both_providers!(
    a_locked_database_answers_503_and_remembers_nothing,
    a_database_that_cannot_be_written_answers_503_until_it_can
);

fn assert_refused_without_a_trace(shop: &Shop, kind: ProviderKind, event: &Value) {
    assert_eq!(shop.send(kind, event), "503");
    assert_eq!(
        (&shop.stats()["deliveries"], &shop.stats()["events"]),
        (&json!(0), &json!(0))
    );
    assert_eq!(shop.order("O42")["state"], "open");
}

fn a_locked_database_answers_503_and_remembers_nothing(kind: ProviderKind) {
    let shop = Shop::started();
    let event = shop
        .provider(kind)
        .step(&shop.checkout(kind, "O42"), Step::Settle);
    let lock = shop.database();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();

    let asked = Instant::now();
    assert_refused_without_a_trace(&shop, kind, &event);
    assert!(
        asked.elapsed() < Duration::from_secs(10),
        "the promise is an answer within ten seconds"
    );

    drop(lock);
    assert_eq!(shop.send(kind, &event), "accepted");
    shop.assert_once("O42");
}

fn a_database_that_cannot_be_written_answers_503_until_it_can(kind: ProviderKind) {
    let shop = Shop::started();
    let event = shop
        .provider(kind)
        .step(&shop.checkout(kind, "O42"), Step::Settle);

    // No write at all, as on a read-only disk; then room for only part of the commit, as on a full one.
    for limit in [
        0,
        shop.path("paidonce.db-wal").metadata().unwrap().len() + 6000,
    ] {
        shop.server().limit_files_to(Some(limit));
        assert_refused_without_a_trace(&shop, kind, &event);
    }

    shop.server().limit_files_to(None);
    assert_eq!(shop.send(kind, &event), "accepted");
    shop.assert_once("O42");
}

#[test]
fn sigterm_finishes_the_call_in_flight() {
    let mut shop = Shop::started();
    let held = shop.receiver.hold();
    assert_eq!(
        shop.send(
            STRIPE,
            &shop
                .stripe
                .step(&shop.checkout(STRIPE, "O42"), Step::Settle)
        ),
        "accepted"
    );
    until("the call has arrived", || shop.receiver.count() == 1);

    shop.server().terminate();
    until("it is stopping", || {
        shop.server().log().contains("stopping")
    });
    drop(held);
    assert!(shop.server().wait_for_exit().success());

    shop.restart();
    assert_eq!(shop.intent("O42", "ship")["state"], "done");
    shop.assert_once("O42");
}

/// These kill the process at named points, which only a debug build has.
#[cfg(debug_assertions)]
mod at_named_points {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    for_both_providers!(
        killed_before_the_commit_leaves_no_trace,
        killed_after_the_commit_makes_the_retry_a_duplicate,
        killed_before_the_effect_runs_it_after_the_restart,
        killed_in_mid_call_is_unknown_unless_idempotent
    );

    /// Returns the event, and the answer that it got before the server died and was started again.
    fn die_at(point: &str, shop: &mut Shop, kind: ProviderKind) -> (Value, String) {
        let event = shop
            .provider(kind)
            .step(&shop.checkout(kind, "O42"), Step::Settle);
        shop.restart_with(&[("PAIDONCE_CRASH_AT", point)]);
        let answer = shop.send(kind, &event);
        assert_eq!(shop.server().wait_for_exit().signal(), Some(9));
        shop.restart();
        (event, answer)
    }

    fn killed_before_the_commit_leaves_no_trace(kind: ProviderKind) {
        let mut shop = Shop::started();
        let (event, answer) = die_at("before-commit", &mut shop, kind);
        assert_eq!(answer, "cut");
        assert_eq!(
            (&shop.stats()["events"], shop.list("payments").len()),
            (&json!(0), 0)
        );
        shop.assert_nothing_delivered();

        assert_eq!(shop.send(kind, &event), "accepted");
        shop.assert_once("O42");
    }

    fn killed_after_the_commit_makes_the_retry_a_duplicate(kind: ProviderKind) {
        let mut shop = Shop::started();
        let (event, answer) = die_at("after-commit", &mut shop, kind);
        assert_eq!([answer, shop.send(kind, &event)], ["cut", "duplicate"]);
        shop.assert_once("O42");
    }

    fn killed_before_the_effect_runs_it_after_the_restart(kind: ProviderKind) {
        let mut shop = Shop::started();
        die_at("before-claim", &mut shop, kind);
        shop.assert_once("O42");
    }

    fn killed_in_mid_call_is_unknown_unless_idempotent(kind: ProviderKind) {
        let mut shop = Shop::new().with("effects.receipt = '-'").start();
        die_at("after-effect", &mut shop, kind);
        shop.settle();
        assert_eq!(
            (&shop.intent("O42", "ship")["state"], shop.receiver.count()),
            (&json!("unknown"), 1)
        );

        let mut shop = Shop::new()
            .with("effects.receipt = '-'\neffects.ship.idempotent = true")
            .start();
        die_at("after-effect", &mut shop, kind);
        assert_same_call_repeated(&shop, 2);
    }

    #[test]
    fn a_migration_that_is_cut_short_leaves_nothing_behind() {
        let shop = Shop::new();
        shop.write_config();
        let status = binary(&shop.path(""))
            .arg("status")
            .env("PAIDONCE_CRASH_AT", "before-migration-commit")
            .status()
            .unwrap();
        assert_eq!(status.signal(), Some(9));
        assert_eq!(
            shop.database()
                .query_row("SELECT count(*) FROM sqlite_schema", [], |row| row
                    .get::<_, i64>(0))
                .unwrap(),
            0
        );

        let shop = shop.start();
        shop.buy(STRIPE, "O42");
        shop.assert_once("O42");
    }
}

#[test]
fn the_write_ahead_log_starts_over_under_steady_writing_and_a_kill_then_loses_nothing() {
    const EVENTS: usize = 120;
    const PADDING: usize = 1_000_000;
    let mut shop = Shop::new().with("effects.receipt = '-'").start();
    for number in 0..EVENTS {
        let event = shop
            .stripe
            .step(&shop.checkout(STRIPE, &number.to_string()), Step::Settle);
        let body = event.to_string() + &" ".repeat(PADDING);
        assert_eq!(
            shop.deliver(STRIPE, &sign(STRIPE, &body)).unwrap().status,
            200
        );
    }
    shop.settle();
    assert!((shop.path("paidonce.db-wal").metadata().unwrap().len() as usize) < EVENTS * PADDING);

    shop.restart();
    assert_eq!(
        (&shop.stats()["orders"]["paid"], shop.receiver.count()),
        (&json!(EVENTS), EVENTS)
    );
    assert_has(shop.cli("doctor").ok(), "every invariant holds");
}
