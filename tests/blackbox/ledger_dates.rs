//! Every entry is dated when its money moved.

use crate::harness::*;

/// 29 December 2025, at noon.
const DEC_29: i64 = 1_767_009_600;
const DAY_SECONDS: i64 = 86_400;

fn entries(shop: &Shop) -> Vec<String> {
    let csv = shop.cli("ledger export").ok();
    let entry = |row: &str| {
        let cells: Vec<&str> = row.split(',').collect();
        format!("{} {} {}", &cells[0][5..10], cells[1], cells[2])
    };
    csv.lines().skip(1).map(entry).collect()
}

/// Adds an event to Stripe's list, dated so many days after 29 December.
fn event_on(shop: &Shop, day: i64, kind: &str, object: Value) -> Value {
    let event = with(
        &shop.stripe_event(kind, object),
        json!({ "created": DEC_29 + day * DAY_SECONDS }),
    );
    *shop.stripe.records().events.last_mut().unwrap() = event.clone();
    event
}

/// Returns its charge and its event.
fn sale_on(shop: &Shop, day: i64, price: &str) -> (Value, Value) {
    let purchase = shop.purchase(&shop.stripe.open(&sale(price)));
    let [charge, intent] = [purchase.charge, purchase.intent]
        .map(|object| with(&object, json!({ "created": DEC_29 + day * DAY_SECONDS })));
    (
        charge,
        event_on(shop, day, "payment_intent.succeeded", intent),
    )
}

fn refund_on(shop: &Shop, day: i64, charge: &Value, cents: i64, total: i64) -> [Value; 2] {
    let refund = json!({ "id": format!("re_{day}"), "payment_intent": charge["payment_intent"], "amount": cents, "currency": "usd", "status": "succeeded", "created": DEC_29 + day * DAY_SECONDS });
    [
        event_on(shop, day, "refund.created", refund),
        event_on(
            shop,
            day,
            "charge.refunded",
            with(charge, json!({ "amount_refunded": total })),
        ),
    ]
}

#[test]
fn catching_up_books_each_sale_and_each_refund_on_its_own_day() {
    let shop = Shop::new().with("sources.stripe.since = '2020-01-01'");
    let (first, _) = sale_on(&shop, 0, "19.00 USD");
    refund_on(&shop, 1, &first, 500, 500);
    let (second, _) = sale_on(&shop, 1, "19.00 USD");
    sale_on(&shop, 2, "19.00 USD");
    refund_on(&shop, 4, &first, 300, 800);
    refund_on(&shop, 5, &second, 1900, 1900);
    shop.cli("sync stripe").ok();

    let mut booked = entries(&shop);
    booked.sort();
    assert_eq!(
        booked,
        [
            "01-02 refund -3.00",
            "01-03 refund -19.00",
            "12-29 sale 19.00",
            "12-30 refund -5.00",
            "12-30 sale 19.00",
            "12-31 sale 19.00"
        ]
    );
}

#[test]
fn a_total_that_is_heard_first_is_corrected_when_its_refunds_are() {
    let shop = Shop::started();
    let (charge, sold) = sale_on(&shop, 0, "19.00 USD");
    let [december, _] = refund_on(&shop, 1, &charge, 500, 500);
    let [january, total] = refund_on(&shop, 4, &charge, 300, 800);
    for event in [total, january, december, sold] {
        shop.announce(STRIPE, &event);
    }
    let december = shop.cli("ledger export --to 2025-12-31").ok();
    assert_eq!(december.lines().count(), 3, "{december}");
    assert_eq!(
        entries(&shop)[..2],
        ["12-29 sale 19.00", "12-30 refund -5.00"]
    );
    let in_january: f64 = entries(&shop)[2..]
        .iter()
        .map(|entry| entry.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum();
    assert_eq!(in_january, -3.0);
}

#[test]
fn a_dispute_on_a_sale_from_before_the_installation_is_booked() {
    let shop = Shop::started();
    let dispute = json!({
        "id": "dp_1", "payment_intent": "pi_old", "amount": 1900, "currency": "usd", "status": "lost", "created": DEC_29,
        "balance_transactions": [{ "amount": -1900, "created": DEC_29 + DAY_SECONDS }],
    });
    shop.announce(
        STRIPE,
        &event_on(&shop, 30, "charge.dispute.closed", dispute),
    );
    assert_eq!(entries(&shop), ["12-30 dispute -19.00"]);
}

#[test]
fn an_invoice_is_dated_by_its_payment_and_a_refund_by_its_payouts() {
    let shop = Shop::new().with("sources.btcpay.since = '2020-01-01'");
    let invoice = shop.btcpay.open(&app("25.00 USD", 1));
    shop.btcpay.step(&invoice, Step::Settle);
    let new_year = DEC_29 + 2 * DAY_SECONDS + 12 * 3600;

    let mut records = shop.btcpay.records();
    records.invoices[&invoice] = with(
        &records.invoices[&invoice],
        json!({ "createdTime": new_year - 300, "expirationTime": new_year + 600 }),
    );
    records.paid_at.insert(invoice.clone(), new_year + 60);
    let pull = records.offer(&format!("Refund {invoice}"), "10", "USD");
    for (days, amount) in [(3, "4"), (40, "6")] {
        records.pay_out(&pull);
        let payout = records.payouts.last_mut().unwrap();
        *payout = with(
            payout,
            json!({ "date": new_year + days * DAY_SECONDS, "originalAmount": amount }),
        );
    }
    drop(records);
    shop.cli("sync btcpay").ok();
    assert_eq!(
        entries(&shop),
        [
            "01-01 sale 25.00",
            "01-04 refund -4.00",
            "02-10 refund -6.00"
        ]
    );
}

#[test]
fn a_settled_invoice_with_more_than_it_asked_is_not_taken_to_have_had_it_all_in_time() {
    let shop = Shop::new().with("sources.btcpay.since = '2020-01-01'");
    let invoice = shop.btcpay.open(&app("25.00 USD", 1));
    shop.btcpay.step(&invoice, Step::Settle);
    let mut records = shop.btcpay.records();
    let changes =
        json!({ "createdTime": DEC_29, "expirationTime": DEC_29 + 900, "paidAmount": "50" });
    records.invoices[&invoice] = with(&records.invoices[&invoice], changes);
    records.paid_at.insert(invoice, DEC_29 + DAY_SECONDS);
    drop(records);
    shop.cli("sync btcpay").ok();
    assert_eq!(entries(&shop), ["12-30 sale 50.00"]);
}

#[test]
fn entries_that_an_earlier_version_misdated_get_correcting_entries() {
    let mut shop = Shop::started();
    let (charge, sold) = sale_on(&shop, 0, "19.00 USD");
    let [refund, _] = refund_on(&shop, 1, &charge, 500, 500);
    shop.announce(STRIPE, &sold);
    shop.announce(STRIPE, &refund);
    shop.kill();
    let misdate = format!(
        "DROP TRIGGER ledger_is_never_changed; UPDATE ledger SET at = {}; INSERT INTO payments_to_rebook VALUES (1)",
        (DEC_29 + 4 * DAY_SECONDS) * 1000
    );
    shop.database().execute_batch(&misdate).unwrap();

    let corrected = [
        "12-29 adjustment 19.00",
        "12-30 refund -5.00",
        "01-02 sale 19.00",
        "01-02 refund -5.00",
        "01-02 adjustment -19.00",
        "01-02 refund 5.00",
    ];
    assert_eq!(entries(&shop), corrected);
    assert_eq!(entries(&shop), corrected, "and only once");
}
