//! A database that a release wrote opens whole in this version.

use crate::harness::{project::root, *};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(root().join("tests/fixtures/format-1").join(name)).unwrap()
}

/// The shop as 1aec7df left it, and what that release said of it.
fn released_shop() -> (Shop, Value) {
    let shop = Shop::new().with(
        "keep_bodies = '36500d'
         public_url = 'https://pay.example.com'
         products.book = { name = 'The book', price = '25.00 USD', file = 'book.txt', download_limit = 3, download_expiry = '36500d' }
         products.game = { name = 'The game', price = '25.00 USD', keys = 'pool' }
         effects.ship.retry = ['1h']",
    );
    shop.write("book.txt", "the book");
    shop.write("paidonce.db", fixture("paidonce.db"));

    write_marker_as_if_untouched(&shop.path(""), &fixture("paidonce.db.marker"));

    let expected: Value = serde_json::from_slice(&fixture("expected.json")).unwrap();
    shop.stripe.records().refunds = expected["stripe_refunds"].as_array().unwrap().clone();
    (shop, expected)
}

/// Fields may have been added since, and advice may have been reworded.
#[track_caller]
fn assert_keeps(old: &Value, new: &Value, place: &str) {
    match old {
        Value::Object(fields) => {
            for (name, value) in fields.iter().filter(|(name, _)| *name != "next_action") {
                assert_keeps(value, &new[name], &format!("{place}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(Some(items.len()), new.as_array().map(Vec::len), "{place}");
            for (position, item) in items.iter().enumerate() {
                let with_same_id = new
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|other| item["id"].is_string() && other["id"] == item["id"]);
                assert_keeps(
                    item,
                    with_same_id.unwrap_or(&new[position]),
                    &format!("{place}[{position}]"),
                );
            }
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

#[track_caller]
fn assert_whole(shop: &Shop, expected: &Value) {
    for list in ["orders", "payments", "events", "intents"] {
        assert_keeps(
            &expected[list],
            &shop.cli(&format!("{list} list --limit 500 --json")).json()["items"],
            list,
        );
    }
    let [old, new] = [
        &expected["ledger"],
        &shop.cli("ledger export --json").json()["items"],
    ]
    .map(|entries| {
        let mut entries = entries.as_array().unwrap().clone();
        entries.sort_by_key(|entry| format!("{} {}", entry["payment"], entry["kind"]));
        json!(entries)
    });
    assert_keeps(&old, &new, "ledger");
    let stats = shop.cli("status --json").json();
    for total in [
        "deliveries",
        "event_states",
        "orders",
        "payments",
        "intents",
        "payments_in_review",
        "paused",
        "restored",
    ] {
        assert_keeps(&expected["stats"][total], &stats[total], total);
    }
}

fn format_of(shop: &Shop) -> i64 {
    shop.database()
        .query_row("PRAGMA user_version", [], |row| row.get(0))
        .unwrap()
}

#[test]
fn format_1_opens_with_every_record_link_and_key_as_it_was() {
    let (shop, expected) = released_shop();
    assert_eq!(format_of(&shop), 1);
    assert_whole(&shop, &expected);
    assert_eq!(format_of(&shop), 2);
}

#[test]
fn format_1_repeats_nothing_and_retries_under_the_old_keys() {
    let (mut shop, expected) = released_shop();
    shop.restart();
    for order in ["retrying", "failed", "unknown", "cancelled", "running"] {
        assert_eq!(
            shop.act_on(&shop.intent(order, "ship"), "retry").status,
            200
        );
    }
    let refund = shop.intent("refunding", "refund:stripe");
    shop.act_on(&refund, "retry");
    shop.settle();

    let calls = shop.receiver.calls();
    assert_eq!(calls.len(), 5);
    for call in calls {
        let first = &expected["calls"][call.json()["data"]["order"]["id"].as_str().unwrap()];
        assert_eq!(
            json!({ "key": call.header("idempotency-key"), "body": call.body }),
            *first
        );
    }
    assert_eq!(shop.smtp.mailbox().mail.len(), 0);
    // The refund whose reply was lost is found, and not made again.
    assert_eq!(shop.intent("refunding", "refund:stripe")["state"], "done");
    assert_eq!(
        json!(shop.stripe.records().refunds),
        expected["stripe_refunds"]
    );
}

#[test]
fn the_buyers_of_format_1_own_what_they_paid_for() {
    let (mut shop, _) = released_shop();
    shop.restart();
    assert!(
        is_key_valid(&shop, "paid")
            && is_key_valid(&shop, "pool-key")
            && !is_key_valid(&shop, "revoked")
    );
    assert_has(
        shop.public(&shop.page_path("book")).text,
        "2 downloads left",
    );
    assert_eq!(
        shop.public(&format!("{}/files/book", shop.page_path("book")))
            .text,
        "the book"
    );
    assert_has(shop.cli("status").ok(), "Product \"poster\" was sold");

    shop.write("keys.txt", "GAME-2\n");
    shop.cli("keys import game keys.txt").ok();
    shop.settle();
    assert_has(&shop.smtp.mailbox().mail[0].message, "GAME-2");
}

#[test]
fn a_sale_of_format_1_is_revoked_by_its_refund_after_its_source_has_gone() {
    let (mut shop, _) = released_shop();
    shop.restart();
    let payment = &shop.order("closed-source")["payments"][0]["id"];
    let refund = json!({ "id": "re_late", "payment_intent": payment, "amount": 2500, "currency": "usd", "status": "succeeded" });
    shop.announce(STRIPE, &shop.stripe_event("refund.created", refund));
    assert!(!is_key_valid(&shop, "closed-source"));
}

#[test]
#[cfg(debug_assertions)]
fn a_migration_that_is_killed_half_way_loses_nothing() {
    use std::os::unix::process::ExitStatusExt;
    let (shop, expected) = released_shop();
    shop.write_config();
    let mut server = binary(&shop.path(""));
    let status = server
        .arg("serve")
        .env("PAIDONCE_CRASH_AT", "before-migration-commit")
        .status()
        .unwrap();
    assert_eq!(status.signal(), Some(9));
    assert!(
        shop.path("paidonce.db-wal").metadata().unwrap().len() > 0,
        "the migration had begun"
    );

    assert_whole(&shop, &expected);
}

#[test]
fn a_command_does_not_migrate_under_a_running_server() {
    let (shop, _) = released_shop();
    let lock = std::fs::File::create(shop.path("paidonce.db.lock")).unwrap();
    lock.lock().unwrap();
    assert_has(shop.cli("status").failed(), "server is running");
    assert_eq!(format_of(&shop), 1);
}

#[test]
fn a_refund_that_was_marked_done_still_counts_after_the_upgrade() {
    let (shop, _) = released_shop();
    let marked_done = "UPDATE intents SET state = 'done', due_at = NULL WHERE seq = 53;
        INSERT INTO attempts VALUES (53, 99, 0, 'owner', 'you marked it done')";
    shop.database().execute_batch(marked_done).unwrap();
    let sql = "SELECT id FROM payments WHERE seq = 23";
    let id: String = shop
        .database()
        .query_row(sql, [], |row| row.get(0))
        .unwrap();
    shop.write_config();
    let payment = shop.cli(&format!("payments show {id} --json")).json();
    assert_eq!(payment["refundable"], "15.00");
}
