//! What a paid order has not had yet waits while all of its money is on its way back.

use crate::harness::*;

/// A paid order that waits for a key and for its parcel. Returns its payment.
fn waiting_sale(kind: ProviderKind) -> (Shop, String) {
    let shop = Shop::new()
        .with("products.app.keys = 'pool'\neffects.pack = { on = 'order.paid', type = 'manual' }")
        .start();
    let payment = shop.buy(kind, "O42");
    (shop, payment)
}

fn assert_withheld(shop: &Shop) {
    assert_eq!(import_keys(shop, 0..1)["keys_left"], 1);
    shop.settle();
    assert_eq!(shop.receiver.count(), 0);
    for effect in ["ship", "receipt", "pack"] {
        assert_eq!(shop.intent("O42", effect)["category"], "waiting_for_refund");
    }
    assert_has(shop.cli("status").out, "while a full refund is under way");
}

fn assert_released(shop: &Shop) {
    shop.settle();
    assert_eq!(shop.receiver.count(), 1);
    assert_eq!(shop.order("O42")["keys"][0]["key"], "KEY-0000");
    assert_eq!(shop.intent("O42", "pack")["category"], "to_do");
    assert_lacks(shop.cli("status").out, "under way");
}

fn offer(shop: &Shop, invoice: &str, amount: &str) -> String {
    let name = format!("Refund {invoice}");
    let pull = shop.btcpay.records().offer(&name, amount, "USD");
    shop.cli("sync btcpay").ok();
    pull
}

#[test]
fn an_offered_refund_that_is_paid_out_leaves_the_key_in_the_pool() {
    let (mut shop, invoice) = waiting_sale(BTCPAY);
    let pull = offer(&shop, &invoice, "25");
    shop.restart();
    assert_withheld(&shop);

    shop.btcpay.records().pay_out(&pull);
    shop.cli("sync btcpay").ok();
    shop.settle();
    assert_eq!(shop.order("O42")["state"], "revoked");
    assert_eq!(
        (
            shop.receiver.count(),
            &import_keys(&shop, 0..1)["keys_left"]
        ),
        (0, &json!(1))
    );
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}

#[test]
fn an_offered_refund_that_is_archived_lets_everything_go_out() {
    let (shop, invoice) = waiting_sale(BTCPAY);
    let pull = offer(&shop, &invoice, "25");
    assert_withheld(&shop);
    shop.btcpay.records().pull_payments[&pull]["archived"] = json!(true);
    shop.cli("sync btcpay").ok();
    assert_released(&shop);
}

#[test]
fn a_partial_refund_holds_nothing_back() {
    let (shop, invoice) = waiting_sale(BTCPAY);
    offer(&shop, &invoice, "5");
    import_keys(&shop, 0..1);
    assert_released(&shop);
}

fn a_refund_that_cannot_be_made_yet_holds_the_goods_until_it_is_cancelled(kind: ProviderKind) {
    let (shop, payment) = waiting_sale(kind);
    shop.provider(kind).trouble().outage = Some(403);
    let refund = shop
        .cli(&format!("payments refund {payment} --json"))
        .json();
    assert_withheld(&shop);
    assert_eq!(shop.act_on(&refund, "cancel").status, 200);
    assert_released(&shop);
}

for_both_providers!(a_refund_that_cannot_be_made_yet_holds_the_goods_until_it_is_cancelled);
