//! The record of money in and out.

use crate::harness::*;

#[test]
fn running_totals_and_single_refunds_add_up_in_any_order() {
    let shop = Shop::started();
    let mut rng = fastrand::Rng::with_seed(18);
    for round in 0..10 {
        let order = format!("O{round}");
        shop.register(&order, "60.00 USD");
        let payment = shop.pay(STRIPE, &sale("60.00 USD").for_order(&order));
        let total = |cents: i64| {
            shop.stripe_event(
                "charge.refunded",
                with(
                    &shop.purchase(&payment).charge,
                    json!({ "amount_refunded": cents }),
                ),
            )
        };
        let mut events = [
            total(2500),
            total(1000),
            total(2500),
            shop.stripe.step(&payment, refund("10")),
            shop.stripe.step(&payment, refund("15")),
        ];
        if round > 0 {
            rng.shuffle(&mut events);
        }
        shop.announce_all(STRIPE, &events);

        assert_eq!(
            [
                &shop.payment(&payment)["refunded"],
                &shop.order(&order)["state"]
            ],
            ["25.00", "paid"]
        );
        let entries = shop.list(&format!("ledger?q={payment}"));
        let net: rust_decimal::Decimal = entries
            .iter()
            .map(|entry| {
                entry["amount"]
                    .as_str()
                    .unwrap()
                    .parse::<rust_decimal::Decimal>()
                    .unwrap()
            })
            .sum();
        assert_eq!(net, 35.into());
    }
}

#[test]
fn the_ledger_exports_a_period_safely_and_cannot_be_changed() {
    let shop = Shop::started();
    shop.cli("orders add =cmd|calc 25.00 USD").ok();
    let payment = shop.pay(STRIPE, &sale("25.00 USD").for_order("=cmd|calc"));
    shop.tell(STRIPE, &payment, refund("5"));

    let csv = shop.cli("ledger export").ok();
    let rows: Vec<&str> = csv
        .lines()
        .map(|row| row.split_once(',').unwrap().1)
        .collect();
    let entry =
        |kind_and_amount| format!("{kind_and_amount},USD,'=cmd|calc,{payment},stripe,stripe");
    assert_eq!(
        rows,
        [
            "kind,amount,currency,order,payment,provider,source",
            &entry("sale,25.00"),
            &entry("refund,-5.00")
        ]
    );
    assert_eq!(
        shop.admin("GET", "/api/ledger.csv?from=2020-01-01", &[], None)
            .text,
        csv
    );
    assert_eq!(
        shop.cli("ledger export --to 2020-01-01")
            .ok()
            .lines()
            .count(),
        1
    );
    assert_eq!(
        shop.cli("ledger export --json").json()["items"][1]["amount"],
        "-5.00"
    );
    assert_has(
        shop.cli("ledger export --from 01/02/2027").failed(),
        "write the year first",
    );
    for change in ["UPDATE ledger SET amount = '1'", "DELETE FROM ledger"] {
        assert_has(
            shop.database().execute(change, []).unwrap_err(),
            "append-only",
        );
    }
}

#[test]
fn money_on_a_dismissed_late_invoice_enters_the_ledger() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.tell(BTCPAY, &invoice, Step::Late);
    assert_eq!(shop.ledger(), [""; 0]);
    shop.cli(&format!("payments dismiss {invoice}")).ok();
    assert_eq!(shop.ledger(), ["sale 25.00"]);
    shop.assert_nothing_delivered();
}
