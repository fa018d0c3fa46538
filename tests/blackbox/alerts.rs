//! What the owner is told, and when.

use crate::harness::*;

#[test]
fn an_alert_never_alerts_about_itself() {
    let shop = Shop::new().alerting(&["intent.failed"]).start();
    shop.receiver.answer_with([Response::status(400)]);
    shop.alerts.answer_with(vec![Response::status(400); 5]);
    shop.buy(STRIPE, "O42");
    assert_eq!(
        (shop.alerts.count(), &shop.stats()["intents"]["failed"]),
        (1, &json!(2))
    );
}

#[test]
fn filters_choose_effects_and_an_order_with_nothing_to_deliver_is_reported() {
    let shop = Shop::new()
        .with("effects.ship.products = ['app']\neffects.receipt.sources = ['btcpay']")
        .alerting(&["attention"])
        .start();
    shop.buy(STRIPE, "with-app");
    shop.cli("orders add bare 5 USD").ok();
    shop.pay(STRIPE, &sale("5 USD").for_order("bare"));

    assert_eq!(
        (shop.receiver.count(), shop.smtp.mailbox().mail.len()),
        (1, 0)
    );
    assert_eq!(
        shop.alerts
            .calls()
            .iter()
            .map(|call| call.json()["data"]["attention"]["kind"].clone())
            .collect::<Vec<_>>(),
        ["nothing_to_deliver"]
    );
}

#[test]
fn the_owner_gets_a_readable_alert_by_email() {
    let shop = Shop::new().with("review_delay = '0s'\neffects.alerts = { on = 'payment.needs_review', type = 'email', to = 'me@example.com' }").start();
    let payment = shop.pay(BTCPAY, &sale("3.00 USD"));
    let mail = shop.smtp.mailbox().mail[0].clone();
    assert_eq!(mail.to, ["me@example.com"]);
    assert_has(
        mail.message.replace("=\n", ""),
        &format!("paidonce payments accept {payment}"),
    );
}

#[test]
fn a_summary_holds_neither_a_whole_invoice_id_nor_what_the_receiver_said() {
    let shop = Shop::new()
        .alerting(&["order.paid", "intent.failed"])
        .start();
    shop.receiver
        .answer_with([Response::json(400, &json!("cannot ship to Zebedee"))]);
    let invoice = shop.pay(BTCPAY, &app("25.00 USD", 1));

    assert_eq!(shop.alerts.count(), 2);
    for summary in shop
        .alerts
        .calls()
        .iter()
        .map(|call| call.json()["data"]["summary"].clone())
    {
        assert_has(&summary, &invoice[..8]);
        [&invoice, "Zebedee"]
            .iter()
            .for_each(|secret| assert_lacks(&summary, secret));
    }
}

#[test]
fn a_payment_that_is_held_again_for_the_same_reason_alerts_again() {
    let shop = Shop::new().alerting(&["payment.needs_review"]).start();
    let invoice = shop.buy(BTCPAY, "O42");
    for alerts in 1..=2 {
        let pull = shop
            .btcpay
            .records()
            .offer(&format!("Refund {invoice}"), "0.0002", "BTC");
        let paid_out = shop.btcpay.records().pay_out(&pull);
        shop.announce(BTCPAY, &paid_out);
        assert_held(&shop, &invoice, "refund_unclear", "");
        assert_eq!(shop.alerts.count(), alerts);
        shop.cli(&format!("payments accept {invoice}")).ok();
    }
}
