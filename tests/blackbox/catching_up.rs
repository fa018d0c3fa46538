//! Agreeing with the provider when webhooks are lost, late or never set up.

use crate::harness::*;

for_both_providers!(
    payments_made_while_down_are_each_fulfilled_once,
    a_source_with_no_secret_works_by_polling_alone,
    a_sale_refunded_while_down_is_never_delivered,
    events_recover_by_themselves_when_an_outage_ends,
    a_429_is_obeyed_and_nothing_is_lost,
    sync_previews_older_payments_and_changes_nothing_without_apply
);

fn polled(kind: ProviderKind) -> Shop {
    Shop::new().with(&format!("sources.{kind}.poll = '100ms'"))
}

fn until_paid(shop: &Shop, orders: usize) {
    until("the orders are paid", || {
        shop.stats()["orders"]["paid"] == orders
    });
    shop.settle();
}

fn payments_made_while_down_are_each_fulfilled_once(kind: ProviderKind) {
    let mut shop = polled(kind).start();
    until("it has polled", || {
        shop.list("sources")
            .iter()
            .any(|source| source["last_poll_at"].is_string())
    });
    shop.kill();
    let missed = [(); 3].map(|()| sell_unseen(&shop, kind));
    // A day passes: the sales lie between the last poll and any recent window.
    let day = 86_400;
    shop.database()
        .execute_batch(&format!(
            "UPDATE sources SET polled_to = polled_to - {day}000; UPDATE accounts SET since = since - {day}000 * 2; UPDATE sources SET since = since - {day}000 * 2"
        ))
        .unwrap();
    shop.btcpay
        .records()
        .invoices
        .values_mut()
        .for_each(|invoice| invoice["createdTime"] = json!(now() - day + 60));
    shop.stripe
        .records()
        .events
        .iter_mut()
        .for_each(|event| event["created"] = json!(now() - day + 60));

    shop.restart();
    until_paid(&shop, 3);
    shop.announce(kind, &missed[0].1);
    assert_eq!(
        (
            shop.receiver.count(),
            shop.smtp.mailbox().mail.len(),
            shop.ledger().len()
        ),
        (3, 3, 3)
    );
}

fn a_source_with_no_secret_works_by_polling_alone(kind: ProviderKind) {
    let shop = polled(kind)
        .with(&format!("sources.{kind}.secret = '-'"))
        .start();
    let (payment, event) = sell_unseen(&shop, kind);
    assert_eq!(
        shop.deliver(kind, &shop.provider(kind).sign(&event, ""))
            .unwrap()
            .status,
        401
    );
    until_paid(&shop, 1);
    shop.assert_once(&payment);

    shop.provider(kind).step(&payment, refund("25"));
    until("the refund is seen", || {
        shop.order(&payment)["state"] == "revoked"
    });
    assert_eq!(shop.stats()["deliveries"], 0);
}

fn a_sale_refunded_while_down_is_never_delivered(kind: ProviderKind) {
    let mut shop = polled(kind).start();
    shop.kill();
    let (payment, _) = sell_unseen(&shop, kind);
    shop.provider(kind).step(&payment, refund("25"));
    shop.restart();
    until("it has caught up", || shop.ledger().len() == 2);
    shop.assert_nothing_delivered();
}

#[test]
fn an_invoice_paid_after_it_expired_is_found_and_held() {
    let shop = polled(BTCPAY)
        .with("sources.btcpay.since = '2020-01-01'")
        .start();
    shop.register("O42", "25.00 USD");
    let invoice = shop.btcpay.open(&sale("25.00 USD").for_order("O42"));
    shop.tell(BTCPAY, &invoice, Step::Fail);
    let wait_for_polls = || {
        let before = shop.btcpay.trouble().requests.len();
        until("it has polled again", || {
            shop.btcpay.trouble().requests.len() > before + 6
        });
    };
    // It was made over an hour ago, and every poll since has seen it as one to watch.
    shop.btcpay.records().invoices[&invoice]["createdTime"] = json!(now() - 4500);
    until("a poll has taken the older time", || {
        shop.database()
            .execute(
                "UPDATE sources SET swept_at = NULL WHERE watch_from IS NULL OR watch_from > ?",
                [(now() - 4000) * 1000],
            )
            .unwrap();
        shop.payment(&invoice)["created_at"].as_str()
            < Some(&paidonce::domain::time::iso((now() - 4000) * 1000))
    });
    wait_for_polls();

    shop.btcpay.step(&invoice, Step::Late);
    wait_for_polls();
    assert_held(&shop, &invoice, "paid_late", "late");
    shop.assert_nothing_delivered();
}

#[test]
fn a_sweep_finds_an_old_archived_invoice_that_was_marked_by_hand() {
    let shop = Shop::new()
        .with("sources.btcpay = { poll = '5ms', since = '2020-01-01' }")
        .start();
    let invoice = shop.checkout(BTCPAY, "O42");
    let mut records = shop.btcpay.records();
    records.invoices[&invoice] = with(
        &records.invoices[&invoice],
        json!({ "createdTime": 1_700_000_000, "monitoringExpiration": 1_700_090_000, "archived": true }),
    );
    records.set(&invoice, "Settled/Marked", Some("0"));
    drop(records);
    until_paid(&shop, 1);
    shop.assert_once("O42");
}

fn events_recover_by_themselves_when_an_outage_ends(kind: ProviderKind) {
    let shop = polled(kind).alerting(&["attention"]).start();
    shop.provider(kind).trouble().outage = Some(502);
    let (payment, event) = sell_unseen(&shop, kind);
    shop.announce(kind, &event);
    shop.database()
        .execute("UPDATE events SET attempts = 50, due_at = 0", [])
        .unwrap();
    until("its attempts are used up", || {
        shop.list("events")[0]["state"] == "failed"
    });
    assert_has(&shop.list("events")[0]["error"], "502");
    until("the owner is told of the events and of the polls", || {
        shop.alerts.count() == 2
    });

    shop.provider(kind).trouble().outage = None;
    until("the event is done", || {
        shop.list("events")[0]["state"] == "done"
    });
    shop.assert_once(&payment);
    until("nothing needs the owner", || shop.stats()["notices"] == 0);
}

fn a_429_is_obeyed_and_nothing_is_lost(kind: ProviderKind) {
    let mut shop = polled(kind).start();
    shop.kill();
    let (payment, _) = sell_unseen(&shop, kind);
    shop.provider(kind).trouble().rate_limited = 2;
    let started = std::time::Instant::now();
    shop.restart();
    until_paid(&shop, 1);
    assert!(
        started.elapsed().as_secs() >= 2,
        "each 429 asked for a second's wait"
    );
    shop.assert_once(&payment);
}

#[test]
fn an_odd_answer_leaves_the_event_pending_with_its_cause() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    let event = shop.btcpay.step(&invoice, Step::Settle);
    shop.btcpay.records().invoices[&invoice]["amount"] = json!("twenty");
    shop.announce(BTCPAY, &event);
    assert_eq!(shop.list("events")[0]["state"], "pending");
    assert_has(
        &shop.list("events")[0]["error"],
        "`amount` is not as expected",
    );
    shop.assert_nothing_delivered();

    shop.btcpay.records().invoices[&invoice]["amount"] = json!(25.0);
    until_paid(&shop, 1);
}

/// An invoice that is open over midnight costs a further request, for the day of its payment.
fn keep_within_a_day(invoice: &mut Value) {
    invoice["expirationTime"] = invoice["createdTime"].clone();
}

#[test]
fn a_burst_of_events_about_one_invoice_shares_its_fetches() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    keep_within_a_day(&mut shop.btcpay.records().invoices[&invoice]);
    let events: Vec<Value> = (0..20)
        .map(|_| shop.btcpay.step(&invoice, Step::Echo))
        .collect();
    let signed: Vec<_> = events
        .iter()
        .map(|event| shop.btcpay.sign(event, SECRET))
        .collect();
    let stalled = shop.btcpay.records();
    signed
        .iter()
        .for_each(|signed| assert_eq!(shop.deliver(BTCPAY, signed).unwrap().status, 200));
    drop(stalled);

    shop.assert_once("O42");
    assert!(
        shop.btcpay.trouble().requests.len() <= 2,
        "one fetch that was under way, and one for all the rest"
    );
}

fn sync_previews_older_payments_and_changes_nothing_without_apply(kind: ProviderKind) {
    let shop = Shop::new()
        .with(&format!("sources.{kind}.since = '2100-01-01'"))
        .start();
    let (older, _) = sell_unseen(&shop, kind);
    shop.provider(kind)
        .step(&shop.checkout(kind, "O42"), Step::Settle);
    assert_has(shop.cli("sync").ok(), &format!("{kind}: nothing new"));

    let preview = shop.cli("sync --since 2020-01-01").ok();
    ["2 payments would be taken in", "before_start", "O42"]
        .iter()
        .for_each(|part| assert_has(&preview, part));
    assert_eq!(
        (shop.list("payments").len(), &shop.stats()["events"]),
        (0, &json!(0))
    );

    shop.cli("sync --since 2020-01-01 --apply").ok();
    assert_held(&shop, &older, "before_start", "by hand");
    shop.assert_delivered_once("O42");
}

/// `PAIDONCE_BACKLOG=10000` is the full-size run.
#[test]
fn a_backlog_is_caught_up_by_pages_through_ties_and_a_crash() {
    let backlog: usize =
        std::env::var("PAIDONCE_BACKLOG").map_or(900, |size| size.parse().unwrap());
    for kind in [BTCPAY, STRIPE] {
        let unhurried = format!(
            "sources.{kind} = {{ poll = '1h', since = '2020-01-01' }}\neffects.receipt = '-'\neffects.ship.idempotent = true"
        );
        let mut shop = Shop::new()
            .with(&unhurried)
            .with(if kind == STRIPE {
                "products.app.stripe_link = '-'"
            } else {
                ""
            })
            .start();
        shop.kill();
        shop.write(
            "orders.csv",
            (0..backlog).fold("id,amount,currency\n".to_owned(), |csv, number| {
                csv + &format!("O{number},25,USD\n")
            }),
        );
        shop.cli("orders import orders.csv").ok();
        for number in 0..backlog {
            let payment = shop
                .provider(kind)
                .open(&sale("25.00 USD").for_order(&format!("O{number}")));
            shop.provider(kind).step(&payment, Step::Settle);
        }
        // Three hundred share one second, which is more than a page; the rest share theirs by sevens.
        let (mut records, start) = (shop.btcpay.records(), now() as usize - 60);
        records
            .invoices
            .values_mut()
            .enumerate()
            .for_each(|(number, invoice)| {
                invoice["createdTime"] = json!(start - number.max(300) / 7);
                keep_within_a_day(invoice);
            });
        drop(records);
        // They were made while the server was down, so its last poll came before them.
        let sql = "UPDATE sources SET polled_to = polled_to - ?";
        shop.database()
            .execute(sql, [backlog as i64 * 1000])
            .unwrap();
        shop.provider(kind).trouble().requests.clear();

        shop.restart();
        until("it has begun", || shop.stats()["orders"]["paid"] != 0);
        shop.restart();
        until_paid(&shop, backlog);

        let keys: std::collections::HashSet<String> = shop
            .receiver
            .calls()
            .iter()
            .map(|call| call.header("idempotency-key").to_owned())
            .collect();
        assert_eq!(
            (keys.len(), &shop.stats()["intents"]["done"]),
            (backlog, &json!(backlog))
        );
        let requests = shop.provider(kind).trouble().requests.len();
        assert!(requests < backlog / 25, "{requests} requests");
        assert!(
            shop.server().peak_memory_mib() < 64,
            "{} MiB",
            shop.server().peak_memory_mib()
        );
        println!(
            "{kind}: {backlog} caught up with {requests} requests, peak memory {} MiB",
            shop.server().peak_memory_mib()
        );
    }
}

#[test]
fn absurd_invoices_stop_no_poll_and_an_unreadable_one_holds_back_no_other() {
    let shop = polled(BTCPAY).start();
    shop.btcpay.open(&sale("18000000000000000000 USD"));
    shop.btcpay
        .step(&shop.btcpay.open(&sale("0 <no/such>")), Step::Settle);
    sell_unseen(&shop, BTCPAY);
    until_paid(&shop, 1);
    assert_eq!(
        (
            &shop.list("sources")[0]["poll_error"],
            &shop.stats()["payments_in_review"]
        ),
        (&Value::Null, &json!(0))
    );

    let unreadable = shop.btcpay.open(&sale("1 USD"));
    shop.btcpay.records().invoices[&unreadable]["paidAmount"] = json!("some");
    sell_unseen(&shop, BTCPAY);
    until_paid(&shop, 2);
    until("the owner is told", || {
        shop.list("sources")[0]["poll_error"]
            .to_string()
            .contains("paidAmount")
    });
    assert_has(shop.cli("status").ok(), &unreadable);

    // It is tried again by itself, so the polls can move on.
    let cursor = || {
        shop.database()
            .query_row("SELECT max(polled_to) FROM sources", [], |row| {
                row.get::<_, i64>(0)
            })
            .unwrap()
    };
    let before = cursor();
    until("the cursor has moved", || cursor() > before);
    shop.btcpay.records().invoices[&unreadable]["paidAmount"] = json!("0");
    until("nothing needs the owner", || shop.stats()["notices"] == 0);
}

#[test]
fn an_invoice_from_before_the_start_is_taken_in_if_its_money_comes_later() {
    let shop = Shop::new().with("sources.btcpay.poll = '100ms'");
    let open = |sale: Sale, age: i64, lifetime: i64| {
        let id = shop.btcpay.open(&sale);
        let invoice = &mut shop.btcpay.records().invoices[&id];
        invoice["createdTime"] = json!(now() - age);
        invoice["expirationTime"] = json!(now() - age + lifetime);
        invoice["monitoringExpiration"] = json!(now() - age + lifetime + 86_400);
        id
    };
    let ordered = open(sale("25.00 USD").for_order("O42"), 20 * 86_400, 24 * 86_400);
    let unordered = open(app("25.00 USD", 1), 600, 900);
    let paid_before = open(app("25.00 USD", 1), 4 * 3600, 86_400);
    let [confirming, late] = [(); 2].map(|()| open(app("25.00 USD", 1), 3600, 900));
    let long_over = open(app("25.00 USD", 1), 3 * 86_400, 900);
    {
        let mut records = shop.btcpay.records();
        records.set(&confirming, "Processing", None);
        records.set(&long_over, "Settled/Marked", None);
        records.set(&paid_before, "Settled", None);
        records
            .paid_at
            .insert(paid_before.clone(), now() - 4 * 3600);
    }
    let shop = shop.start();
    shop.register("O42", "25.00 USD");
    until("it has polled", || {
        shop.payment_if_known(&confirming).is_some()
    });

    wait_for_a_later_second();
    for invoice in [&ordered, &unordered, &confirming] {
        shop.btcpay.records().set(invoice, "Settled", None);
    }
    shop.btcpay.records().set(&late, "Expired/PaidLate", None);
    until_paid(&shop, 1);
    for invoice in [&unordered, &confirming, &late] {
        until("it is held", || {
            shop.payment_if_known(invoice)
                .is_some_and(|payment| payment["review"] == "before_start")
        });
    }
    shop.assert_delivered_once("O42");
    assert_eq!(shop.list("payments").len(), 4);
}

#[test]
fn coins_that_may_have_confirmed_between_the_start_and_the_first_poll_are_held() {
    let shop = Shop::new().with("sources.btcpay.poll = '1h'");
    shop.btcpay.records().pays_on_chain = true;
    let [recent, _long_confirmed] = [1800, 5 * 3600].map(|age| {
        let id = shop.btcpay.open(&app("25.00 USD", 1));
        let mut records = shop.btcpay.records();
        records.invoices[&id]["createdTime"] = json!(now() - age);
        records.invoices[&id]["expirationTime"] = json!(now() - age + 900);
        records.set(&id, "Settled", None);
        records.paid_at.insert(id.clone(), now() - age);
        id
    });
    let shop = shop.start();
    shop.cli("sync").ok();
    assert_held(&shop, &recent, "before_start", "by hand");
    assert_eq!(shop.list("payments").len(), 1);
}
