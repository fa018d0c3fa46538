//! An order that was paid in parts, each on an invoice that has expired.

use crate::harness::*;

fn change(shop: &Shop, invoice: &str, paid: &str) {
    shop.change_invoice(invoice, "Expired/PaidPartial", paid, "InvoiceExpired");
}

/// The part of 5.00 that the owner accepted, and that of 20.00.
fn paid_in_parts() -> (Shop, String, String) {
    let shop = Shop::started();
    shop.register("O42", "25.00 USD");
    let [accepted, other] = ["5", "20"].map(|paid| {
        let invoice = shop.btcpay.open(&sale("25.00 USD").for_order("O42"));
        change(&shop, &invoice, paid);
        invoice
    });
    shop.cli(&format!("payments accept {accepted}")).ok();
    shop.assert_delivered_once("O42");
    (shop, accepted, other)
}

#[test]
fn the_owner_hears_when_the_other_part_shrinks_or_is_spent_elsewhere() {
    let (shop, accepted, other) = paid_in_parts();
    change(&shop, &other, "10");
    assert_has(shop.cli("status").out, "only 10.00 USD arrived");
    change(&shop, &other, "0");
    assert_held(&shop, &accepted, "refund_unclear", "paid in parts");
    shop.cli(&format!("payments dismiss {accepted}")).ok();
    assert_eq!(shop.order("O42")["state"], "revoked");
}

#[test]
fn the_other_part_is_held_again_when_the_accepted_one_is_spent_elsewhere() {
    let (shop, accepted, other) = paid_in_parts();
    change(&shop, &accepted, "0");
    assert_eq!(shop.order("O42")["state"], "revoked");
    assert_held(&shop, &other, "paid_partial", "received 20.00 USD");
}

#[test]
fn too_much_money_on_the_other_part_is_reported() {
    let (shop, _, other) = paid_in_parts();
    shop.change_invoice(
        &other,
        "Expired/PaidLate",
        "45",
        "InvoicePaidAfterExpiration",
    );
    assert_has(shop.cli("status").out, "20.00 USD more than its checkout");
}
