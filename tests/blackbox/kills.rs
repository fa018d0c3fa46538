//! SIGKILL at random moments under load, with providers that retry. `PAIDONCE_KILLS` sets how many.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use crate::harness::*;

const SENDERS: usize = 6;
const MOST_EVENTS_A_LIFE: usize = 200;

/// Sells until the server dies or `is_last` stops new sales. An event is dropped only once it is acknowledged.
fn provider(
    shop: &Shop,
    kind: ProviderKind,
    unacknowledged: &mut Vec<Value>,
    acknowledged: &AtomicUsize,
    is_last: bool,
) {
    for _ in 0..MOST_EVENTS_A_LIFE {
        if unacknowledged.is_empty() && !is_last {
            let payment = shop.provider(kind).open(&app("25.00 USD", 1));
            let event = shop.provider(kind).step(&payment, Step::Settle);
            // Mostly the event comes only once, so that losing it would lose the sale.
            unacknowledged.extend(vec![
                event;
                if acknowledged.load(SeqCst).is_multiple_of(4) {
                    2
                } else {
                    1
                }
            ]);
        }
        match unacknowledged
            .last()
            .map(|event| shop.send(kind, event))
            .as_deref()
        {
            Some("accepted" | "duplicate") => {
                _ = (unacknowledged.pop(), acknowledged.fetch_add(1, SeqCst))
            }
            _ => return,
        }
    }
}

#[test]
fn random_kills_lose_nothing_and_double_nothing() {
    let kills: usize = std::env::var("PAIDONCE_KILLS").map_or(8, |kills| kills.parse().unwrap());
    let shop =
        Shop::new().with("effects.receipt = '-'\nsources.stripe = { api_key = '-', poll = '-' }");
    let safe_to_repeat = format!(
        "effects.sync = {{ on = 'order.paid', type = 'http', url = '{}', idempotent = true }}",
        shop.alerts.url()
    );
    let mut shop = shop.with(&safe_to_repeat).start();
    let (mut rng, mut queues) = (fastrand::Rng::with_seed(9), vec![Vec::new(); SENDERS]);

    for life in 0..=kills {
        let (acknowledged, is_last, has_stopped) =
            (AtomicUsize::new(0), life == kills, AtomicBool::new(false));
        std::thread::scope(|scope| {
            for (queue, kind) in queues.iter_mut().zip([BTCPAY, STRIPE].into_iter().cycle()) {
                let (shop, acknowledged, has_stopped) = (&shop, &acknowledged, &has_stopped);
                scope.spawn(move || {
                    (
                        provider(shop, kind, queue, acknowledged, is_last),
                        has_stopped.store(true, SeqCst),
                    )
                });
            }
            if !is_last {
                let moment = rng.usize(0..60);
                until("the moment has come", || {
                    acknowledged.load(SeqCst) >= moment || has_stopped.load(SeqCst)
                });
                std::thread::sleep(Duration::from_micros(rng.u64(0..5000)));
                rustix::process::kill_process(shop.server().pid, rustix::process::Signal::KILL)
                    .unwrap();
            }
        });
        if !is_last {
            shop.restart();
        }
    }
    assert!(queues.iter().all(Vec::is_empty));
    shop.settle();

    let mut sold: Vec<String> = shop.btcpay.records().invoices.keys().cloned().collect();
    sold.extend(shop.stripe.records().purchases.keys().cloned());
    let by_order = |calls: Vec<paidonce::sandbox::wire::Request>| {
        let mut by_order = HashMap::<String, Vec<(String, String)>>::new();
        for call in calls {
            by_order
                .entry(
                    call.json()["data"]["order"]["id"]
                        .as_str()
                        .unwrap()
                        .to_owned(),
                )
                .or_default()
                .push((call.header("webhook-id").to_owned(), call.body));
        }
        by_order
    };
    let (shipped, synced) = (
        by_order(shop.receiver.calls()),
        by_order(shop.alerts.calls()),
    );
    for id in &sold {
        let (calls, state) = (
            shipped.get(id).map_or(0, Vec::len),
            shop.intent(id, "ship")["state"].clone(),
        );
        assert!(
            (state == "done" && calls == 1) || (state == "unknown" && calls <= 1),
            "{id}: {state} after {calls} calls"
        );
        assert_eq!(
            synced[id].iter().collect::<HashSet<_>>().len(),
            1,
            "{id}: one key and one body"
        );
    }
    let stats = shop.stats();
    assert_eq!(
        (
            &stats["orders"]["paid"],
            &stats["events"],
            &stats["restored"]
        ),
        (&json!(sold.len()), &json!(sold.len()), &json!(false))
    );
    assert_eq!(shop.list("products")[0]["stock"], 100_000 - sold.len());
    println!(
        "{kills} kills, {} orders, {} left unknown for the owner",
        sold.len(),
        stats["intents"]["unknown"]
    );
}
