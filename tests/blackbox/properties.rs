//! Seeded property tests, on the real use cases and database but without the web server.

use paidonce::{
    app::{doctor::broken_invariants, import::import_orders, inbox::lookups},
    context::App,
    domain::money::parse_amount,
    sandbox::Signed,
    views::{self, lists::Query},
};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use rust_decimal::Decimal;

use crate::harness::*;

fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest::test_runner::TestRunner::new(config)
        .run(&strategy, |value| {
            test(value);
            Ok(())
        })
        .map_err(|error| error.to_string())
        .unwrap();
}

/// False if it was refused.
fn receive(running: &App, kind: ProviderKind, signed: Signed) -> bool {
    let source = running.shop.source(kind).unwrap();
    let queued =
        paidonce::app::inbox::receive::receive(running, source, &[signed.header], signed.body);
    queued.map(|stored| stored.wait().unwrap()).is_ok()
}

/// 27 January 2020, so that a purchase's story crosses the month's end.
const START: i64 = 1_580_083_200;
const DAY_SECONDS: i64 = 86_400;
/// What moved on each day, for each ending of the story.
const DAILY_TOTALS: [&str; 5] = [
    "01-30 25, 02-01 -10",
    "01-30 25, 02-01 -10, 02-03 -15",
    "01-30 25, 02-01 -10, 02-03 -15, 02-06 10",
    "01-30 25, 02-01 -10, 02-04 -15, 02-05 15",
    "01-30 25, 02-01 -10, 02-04 -15",
];

/// The events of one purchase, a day apart, and what must be true at the end: refunded, net and the order's state.
fn story(shop: &Shop, payment: &str, ending: usize) -> (Vec<Value>, [&'static str; 3]) {
    let mut purchase = shop.purchase(payment);
    for object in [
        &mut purchase.session,
        &mut purchase.intent,
        &mut purchase.charge,
    ] {
        object["created"] = json!(START);
    }
    let refund = |name: &str, amount: i64, status: &str, second: i64| json!({ "id": format!("re_{name}{payment}"), "payment_intent": payment, "amount": amount, "currency": "usd", "status": status, "created": START + second * DAY_SECONDS / 10 });
    let total = |cents: i64| {
        (
            "charge.refunded",
            with(&purchase.charge, json!({ "amount_refunded": cents })),
        )
    };
    let dispute = |status: &str| json!({ "id": format!("dp_{payment}"), "payment_intent": payment, "amount": 1500, "currency": "usd", "status": status, "created": START + 8 * DAY_SECONDS });
    let unpaid = |status: &str| {
        with(
            &purchase.intent,
            json!({ "status": status, "amount_received": 0 }),
        )
    };
    let mut events = vec![
        (
            "payment_intent.payment_failed",
            unpaid("requires_payment_method"),
        ),
        ("payment_intent.processing", unpaid("processing")),
        (
            "checkout.session.completed",
            with(&purchase.session, json!({ "payment_status": "unpaid" })),
        ),
        ("charge.succeeded", purchase.charge.clone()),
        ("payment_intent.succeeded", purchase.intent.clone()),
        (
            "checkout.session.async_payment_succeeded",
            purchase.session.clone(),
        ),
        ("refund.created", refund("a", 1000, "pending", 55)),
        total(1000),
    ];
    let (rest, expected) = match ending {
        0 => (
            vec![("refund.updated", refund("a", 1000, "succeeded", 55))],
            ["10.00", "15", "paid"],
        ),
        1 => (
            vec![
                ("refund.created", refund("b", 1500, "succeeded", 75)),
                total(2500),
            ],
            ["25.00", "0", "revoked"],
        ),
        2 => (
            vec![
                ("refund.created", refund("b", 1500, "succeeded", 75)),
                total(2500),
                ("refund.failed", refund("a", 1000, "failed", 55)),
            ],
            ["15.00", "10", "paid"],
        ),
        3 => (
            vec![
                ("charge.dispute.created", dispute("needs_response")),
                ("charge.dispute.closed", dispute("won")),
            ],
            ["10.00", "15", "paid"],
        ),
        _ => (
            vec![
                ("charge.dispute.created", dispute("needs_response")),
                ("charge.dispute.closed", dispute("lost")),
            ],
            ["10.00", "0", "revoked"],
        ),
    };
    events.extend(rest);
    let timed = events.into_iter().zip(0..).map(|((kind, object), step)| {
        with(
            &shop.stripe_event(kind, object),
            json!({ "created": START + step * DAY_SECONDS }),
        )
    });
    (timed.collect(), expected)
}

#[test]
fn any_order_and_repetition_of_a_purchases_events_ends_the_same() {
    let shop =
        Shop::new().with("sources.stripe = { api_key = '-', poll = '-', since = '2020-01-01' }");
    let running = shop.open_in_process();
    let arrivals = (0..5_usize, prop::collection::vec(0..11_usize, 0..8)).prop_flat_map(
        |(ending, repeats)| {
            (
                Just(ending),
                Just((0..11).chain(repeats).collect::<Vec<_>>()).prop_shuffle(),
            )
        },
    );
    check(120, arrivals, |(ending, arrival)| {
        let id = shop.stripe.open(&app("25.00 USD", 1));
        let (events, expected) = story(&shop, &id, ending);
        arrival
            .iter()
            .filter_map(|position| events.get(*position))
            .for_each(|event| assert!(receive(&running, STRIPE, shop.stripe.sign(event, SECRET))));

        let payment = running
            .read(|tx| views::payments::get(tx, &id))
            .unwrap()
            .payment;
        let order = running.read(|tx| views::orders::get(tx, &id)).unwrap();
        let ledger = running
            .read(|tx| {
                views::ledger::list(
                    tx,
                    &Query {
                        q: Some(id),
                        ..Query::default()
                    },
                )
            })
            .unwrap()
            .items;
        let mut by_day = std::collections::BTreeMap::<&str, Decimal>::new();
        for entry in &ledger {
            *by_day.entry(&entry.at[5..10]).or_default() +=
                entry.amount.parse::<Decimal>().unwrap();
        }
        by_day.retain(|_, total| !total.is_zero());
        let days: Vec<String> = by_day
            .iter()
            .map(|(day, total)| format!("{day} {}", total.normalize()))
            .collect();
        assert_eq!(days.join(", "), DAILY_TOTALS[ending]);
        let net: Decimal = by_day.values().sum();
        assert_eq!(
            [
                &payment.brief.refunded,
                &net.normalize().to_string(),
                order.state.into_str()
            ],
            expected
        );
        assert_eq!(
            (
                payment.brief.amount.as_str(),
                payment.brief.review,
                payment.email.as_deref()
            ),
            ("25.00", None, Some("buyer@example.com"))
        );
        assert_eq!(
            payment.brief.state.into_str(),
            if expected[2] == "paid" {
                "settled"
            } else {
                "reversed"
            }
        );
        assert!(order.keys.len() <= 1 && (expected[2] != "paid" || order.keys.len() == 1));
    });
    assert_eq!(running.read(broken_invariants).unwrap(), [""; 0]);
}

#[test]
fn no_signature_header_panics_or_passes() {
    let shop = Shop::new();
    let running = shop.open_in_process();
    let headers = prop_oneof![
        ".{0,80}",
        "((t|v1|v0|sha256)=(-?[0-9]{0,22}|[0-9a-f]{63,65}|.?),?){0,5}"
    ];
    check(2000, headers, |header| {
        for kind in [BTCPAY, STRIPE] {
            assert!(!receive(
                &running,
                kind,
                Signed {
                    header: (sign(kind, "").header.0, header.clone()),
                    body: r#"{"id":"e","deliveryId":"d","type":"t"}"#.into()
                }
            ));
        }
    });
}

#[test]
fn no_amount_panics_and_those_taken_are_exact() {
    let shop = Shop::new();
    let running = shop.open_in_process();
    check(
        1500,
        prop_oneof![
            "[0-9]{1,32}(\\.[0-9]{1,32})?",
            "[-0-9.,' €$eE+]{0,12}",
            "\\PC{0,6}"
        ],
        |text| {
            if let Ok(amount) = parse_amount(&text)
                && text.len() <= 19
            {
                assert_eq!(amount, Decimal::from_str_exact(text.trim()).unwrap());
                assert_eq!(
                    parse_amount(&Money::new(amount, "USD").amount_text()),
                    Ok(amount)
                );
            }
            // The second row is wrong, so the file must be refused however the first is read.
            assert!(
                import_orders(
                    &running,
                    format!("id;amount;currency\na;{text};EUR\nb;;EUR")
                        .replace('"', "")
                        .as_bytes()
                )
                .is_err()
            );
        },
    );
}

/// Replaces one value, anywhere in the document.
fn spoil(document: &mut Value, place: Index, replacement: &Value) {
    fn pointers(value: &Value, prefix: &str, found: &mut Vec<String>) {
        for (key, inner) in value.as_object().into_iter().flatten() {
            found.push(format!("{prefix}/{key}"));
            pointers(inner, &format!("{prefix}/{key}"), found);
        }
    }
    let mut found = Vec::new();
    pointers(document, "", &mut found);
    *document.pointer_mut(place.get(&found).as_str()).unwrap() = replacement.clone();
}

#[test]
fn no_event_body_or_invoice_panics_or_breaks_an_invariant() {
    let shop = Shop::new().with("sources.stripe = { api_key = '-', poll = '-' }");
    let running = shop.open_in_process();
    let oddities = json!([null, true, -1, 0, 1.5, i64::MAX, i64::MIN, u64::MAX, "", "x", "-5", "99999999999999999999999999999999", "999999999999999", "\u{0}é", [], [[]], {}, { "id": 1 }]);
    let changes = prop::collection::vec(
        (
            any::<Index>(),
            prop::sample::select(oddities.as_array().unwrap().clone()),
        ),
        1..4,
    );
    check(
        400,
        (any::<Index>(), 0..5_usize, changes),
        |(which, ending, changes)| {
            let spoilt = |mut document: Value| {
                changes
                    .iter()
                    .for_each(|(place, replacement)| spoil(&mut document, *place, replacement));
                document
            };
            let (events, _) = story(&shop, &shop.stripe.open(&app("25.00 USD", 1)), ending);
            let body = spoilt(which.get(&events).clone()).to_string();
            receive(&running, STRIPE, sign(STRIPE, &body));
            assert!(receive(
                &running,
                STRIPE,
                shop.stripe.sign(&events[5], SECRET)
            ));

            let invoice = shop.btcpay.open(&app("25.00 USD", 1));
            let event = shop.btcpay.step(&invoice, Step::Settle);
            let record = spoilt(shop.btcpay.records().invoices[&invoice].clone());
            shop.btcpay.records().invoices[&invoice] = record;
            for body in [spoilt(event.clone()).to_string(), event.to_string()] {
                receive(&running, BTCPAY, sign(BTCPAY, &body));
            }
            lookups::look_up(&running, running.shop.source(BTCPAY).unwrap(), &invoice).unwrap();
        },
    );
    assert!(running.read(views::takings::by_currency).is_ok());
    assert!(
        running
            .read(|tx| views::payments::list(
                tx,
                &Query {
                    limit: Some(500),
                    ..Query::default()
                }
            ))
            .is_ok()
    );
    assert_eq!(running.read(broken_invariants).unwrap(), [""; 0]);
}
