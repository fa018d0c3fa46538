//! Duplicates, reordering, crashes and lost replies, for both providers.

use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, prlimit};

use crate::{for_both_providers, harness::*};

for_both_providers!(
    a1_a_repeat_and_a_second_event_fulfil_once,
    a2_sixty_four_copies_then_sixty_four_events_fulfil_once,
    a3_every_order_of_arrival_ends_paid_once,
    a6_a_locked_database_answers_503_and_remembers_nothing,
    a6_a_database_that_cannot_be_written_answers_503_until_it_can,
    a8_a_lost_reply_or_a_500_is_unknown_and_not_repeated,
    a8_an_idempotent_effect_is_repeated_with_the_same_key_and_body,
    a9_a_double_clicked_retry_is_one_attempt_with_the_same_key,
);

fn a1_a_repeat_and_a_second_event_fulfil_once(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.checkout(kind, "O42");
    let [first, second] = [Step::Settle, Step::Echo].map(|step| shop.provider(kind).step(&payment, step));

    assert_eq!([&first, &first, &second].map(|event| shop.send(kind, event)), ["accepted", "duplicate", "accepted"]);

    shop.assert_once("O42");
    assert_eq!(shop.stats()["deliveries"], 3);
    assert_eq!(shop.stats()["events"], 2);
    assert_eq!(shop.list("payments").len(), 1);
}

fn a2_sixty_four_copies_then_sixty_four_events_fulfil_once(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.checkout(kind, "O42");

    let mut answers = shop.send_together(kind, &vec![shop.provider(kind).step(&payment, Step::Settle); 64]);
    answers.sort();
    assert_eq!(answers, [vec!["accepted"], vec!["duplicate"; 63]].concat());
    let others: Vec<Value> = (0..64).map(|_| shop.provider(kind).step(&payment, Step::Echo)).collect();
    assert_eq!(shop.send_together(kind, &others), ["accepted"; 64]);

    shop.assert_once("O42");
    assert_eq!((&shop.stats()["deliveries"], &shop.stats()["events"]), (&json!(128), &json!(65)));
}

fn a3_every_order_of_arrival_ends_paid_once(kind: ProviderKind) {
    for arrival in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let shop = Shop::started();
        let payment = shop.checkout(kind, "O42");
        let events = [Step::Fail, Step::Processing, Step::Settle].map(|step| shop.provider(kind).step(&payment, step));
        arrival.iter().for_each(|position| shop.announce(kind, &events[*position]));
        shop.assert_once("O42");
        assert_eq!(shop.payment(&payment)["state"], "settled");
    }
}

fn assert_refused_without_a_trace(shop: &Shop, kind: ProviderKind, event: &Value) {
    assert_eq!(shop.send(kind, event), "503");
    assert_eq!((&shop.stats()["deliveries"], &shop.stats()["events"]), (&json!(0), &json!(0)));
    assert_eq!(shop.order("O42")["state"], "open");
}

fn a6_a_locked_database_answers_503_and_remembers_nothing(kind: ProviderKind) {
    let shop = Shop::started();
    let event = shop.provider(kind).step(&shop.checkout(kind, "O42"), Step::Settle);
    let lock = shop.database();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();

    let asked = Instant::now();
    assert_refused_without_a_trace(&shop, kind, &event);
    assert!(asked.elapsed() < Duration::from_secs(10), "the promise is an answer within ten seconds");

    drop(lock);
    assert_eq!(shop.send(kind, &event), "accepted");
    shop.assert_once("O42");
}

fn a6_a_database_that_cannot_be_written_answers_503_until_it_can(kind: ProviderKind) {
    let shop = Shop::started();
    let event = shop.provider(kind).step(&shop.checkout(kind, "O42"), Step::Settle);
    let limit_files_to =
        |bytes| prlimit(Some(shop.server().pid), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();

    // No write at all, as on a read-only disk; then room for only part of the commit, as on a full one.
    for limit in [0, shop.path("paidonce.db-wal").metadata().unwrap().len() + 6000] {
        limit_files_to(Some(limit));
        assert_refused_without_a_trace(&shop, kind, &event);
    }

    limit_files_to(None);
    assert_eq!(shop.send(kind, &event), "accepted");
    shop.assert_once("O42");
}

fn a8_a_lost_reply_or_a_500_is_unknown_and_not_repeated(kind: ProviderKind) {
    for answer in [Response::cut(), Response::status(500)] {
        let mut shop = Shop::started();
        shop.receiver.answer_with([answer]);
        shop.buy(kind, "O42");
        shop.restart();

        let intent = shop.intent("O42", "ship");
        assert_eq!((&intent["state"], &intent["attempts"]), (&json!("unknown"), &json!(1)));
        assert_has(&intent["next_action"], "may have happened");
        assert_eq!(shop.act_on(&intent, "done").json()["state"], "done");
        shop.assert_once("O42");
    }
}

fn assert_same_call_repeated(shop: &Shop, times: usize) {
    shop.settle();
    let calls: Vec<_> = shop
        .receiver
        .calls()
        .iter()
        .map(|call| (call.header("idempotency-key").to_owned(), call.body.clone()))
        .collect();
    assert_eq!(calls, vec![calls[0].clone(); times]);
    assert_eq!(shop.intent("O42", "ship")["idempotency_key"], calls[0].0);
    assert_eq!(shop.intent("O42", "ship")["state"], "done");
}

fn a8_an_idempotent_effect_is_repeated_with_the_same_key_and_body(kind: ProviderKind) {
    let shop = Shop::new().with("effects.ship.idempotent = true").start();
    shop.receiver.answer_with([Response::cut(), Response::status(500)]);
    shop.buy(kind, "O42");
    assert_same_call_repeated(&shop, 3);
}

fn a9_a_double_clicked_retry_is_one_attempt_with_the_same_key(kind: ProviderKind) {
    let shop = Shop::started();
    shop.receiver.answer_with([Response::status(400)]);
    let payment = shop.buy(kind, "O42");
    let intent = shop.intent("O42", "ship");
    assert_eq!(intent["state"], "failed");
    // The order changes in between, and the payload must not.
    shop.tell(kind, &payment, refund("1"));

    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| assert_eq!(shop.act_on(&intent, "retry").status, 200)))
    });
    shop.settle();
    assert_eq!(shop.act_on(&intent, "retry").json()["state"], "done");

    assert_same_call_repeated(&shop, 2);
}

#[test]
fn a9_a_double_clicked_event_retry_fulfils_once() {
    for kind in [BTCPAY, STRIPE] {
        let shop = Shop::started();
        let payment =
            shop.provider(kind).open(&Sale { link: Some("plink_app".into()), ..sale("25.00 USD").with_item("app", 1) });
        shop.provider(kind).trouble().outage = Some(404);
        shop.tell(kind, &payment, Step::Settle);
        let id = shop.list("events")[0]["id"].as_str().unwrap().to_owned();
        until("its attempts are used up", || {
            shop.post(&format!("/api/events/{id}/retry")).status == 200 && {
                shop.settle();
                shop.list("events")[0]["state"] == "failed"
            }
        });
        assert_has(&shop.list("events")[0]["error"], "404");

        shop.provider(kind).trouble().outage = None;
        assert_eq!([(); 2].map(|()| shop.post(&format!("/api/events/{id}/retry")).status), [200; 2]);
        shop.assert_once(&payment);
    }
}

#[test]
fn sigterm_finishes_the_call_in_flight() {
    let mut shop = Shop::started();
    let held = shop.receiver.hold();
    assert_eq!(shop.send(STRIPE, &shop.stripe.step(&shop.checkout(STRIPE, "O42"), Step::Settle)), "accepted");
    until("the call has arrived", || shop.receiver.count() == 1);

    shop.server().terminate();
    until("it is stopping", || shop.server().log().contains("stopping"));
    drop(held);
    assert!(shop.server().wait_for_exit().success());

    shop.restart();
    assert_eq!(shop.intent("O42", "ship")["state"], "done");
    shop.assert_once("O42");
}

/// These kill the process at named points, which only a debug build has.
#[cfg(debug_assertions)]
mod crashes {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    for_both_providers!(
        a4_killed_before_the_commit_leaves_no_trace,
        a5_killed_after_the_commit_makes_the_retry_a_duplicate,
        a7_killed_before_the_effect_runs_it_after_the_restart,
        a8_killed_in_mid_call_is_unknown_unless_idempotent,
    );

    /// Returns the event, and the answer that it got before the server died and was started again.
    fn die_at(point: &str, shop: &mut Shop, kind: ProviderKind) -> (Value, String) {
        let event = shop.provider(kind).step(&shop.checkout(kind, "O42"), Step::Settle);
        shop.restart_with(&[("PAIDONCE_CRASH_AT", point)]);
        let answer = shop.send(kind, &event);
        assert_eq!(shop.server().wait_for_exit().signal(), Some(9));
        shop.restart();
        (event, answer)
    }

    fn a4_killed_before_the_commit_leaves_no_trace(kind: ProviderKind) {
        let mut shop = Shop::started();
        let (event, answer) = die_at("before-commit", &mut shop, kind);
        assert_eq!(answer, "cut");
        assert_eq!((&shop.stats()["events"], shop.list("payments").len()), (&json!(0), 0));
        shop.assert_nothing_delivered();

        assert_eq!(shop.send(kind, &event), "accepted");
        shop.assert_once("O42");
    }

    fn a5_killed_after_the_commit_makes_the_retry_a_duplicate(kind: ProviderKind) {
        let mut shop = Shop::started();
        let (event, answer) = die_at("after-commit", &mut shop, kind);
        assert_eq!([answer, shop.send(kind, &event)], ["cut", "duplicate"]);
        shop.assert_once("O42");
    }

    fn a7_killed_before_the_effect_runs_it_after_the_restart(kind: ProviderKind) {
        let mut shop = Shop::started();
        die_at("before-claim", &mut shop, kind);
        shop.assert_once("O42");
    }

    fn a8_killed_in_mid_call_is_unknown_unless_idempotent(kind: ProviderKind) {
        let mut shop = Shop::new().with("effects.receipt = '-'").start();
        die_at("after-effect", &mut shop, kind);
        shop.settle();
        assert_eq!((&shop.intent("O42", "ship")["state"], shop.receiver.count()), (&json!("unknown"), 1));

        let mut shop = Shop::new().with("effects.receipt = '-'\neffects.ship.idempotent = true").start();
        die_at("after-effect", &mut shop, kind);
        assert_same_call_repeated(&shop, 2);
    }

    #[test]
    fn a_migration_that_is_cut_short_leaves_nothing_behind() {
        let shop = Shop::new();
        shop.cli("completions bash").ok();
        let status =
            binary(&shop.path("")).arg("status").env("PAIDONCE_CRASH_AT", "before-migration-commit").status().unwrap();
        assert_eq!(status.signal(), Some(9));
        assert_eq!(
            shop.database().query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get::<_, i64>(0)).unwrap(),
            0
        );

        let shop = shop.start();
        shop.buy(STRIPE, "O42");
        shop.assert_once("O42");
    }
}
