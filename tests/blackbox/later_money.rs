//! Money that moves after the owner has answered a hold.

use crate::harness::*;

/// The invoice has expired with this much on it in all.
fn expire_with(shop: &Shop, invoice: &str, paid: &str) {
    shop.change_invoice(invoice, "Expired", paid, "InvoiceExpired");
}

#[test]
fn money_that_follows_a_refunded_part_payment_is_booked_and_held() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    expire_with(&shop, &invoice, "10");
    shop.tell(BTCPAY, &invoice, refund("10"));
    assert_eq!(shop.payment(&invoice)["state"], "reversed");

    expire_with(&shop, &invoice, "35");
    assert_held(
        &shop,
        &invoice,
        "paid_late",
        "of which 10.00 USD was refunded",
    );
    let entries = shop.list("ledger");
    let net: f64 = entries
        .iter()
        .map(|entry| entry["amount"].as_str().unwrap().parse::<f64>().unwrap())
        .sum();
    assert_eq!(net, 25.0);
    shop.cli(&format!("payments accept {invoice}")).ok();
    shop.settle();
    assert_eq!(shop.receiver.calls().len(), 1);
}

#[test]
fn a_dismissal_covers_only_the_money_that_the_owner_saw() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    for paid in ["1.00", "24.90"] {
        expire_with(&shop, &invoice, paid);
        assert_held(&shop, &invoice, "paid_partial", paid);
        shop.cli(&format!("payments dismiss {invoice}")).ok();
        expire_with(&shop, &invoice, paid);
        assert_eq!(shop.stats()["payments_in_review"], 0);
    }
}

fn a_held_payment_whose_refund_is_still_queued_pays_no_order(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.pay(kind, &sale("25.00 USD").for_order("O42"));
    shop.cli("pause").ok();
    shop.cli(&format!("payments refund {payment}")).ok();
    shop.register("O42", "25.00 USD");
    assert_held(&shop, &payment, "refund_offered", "You asked for a refund");
    shop.cli("resume").ok();
    shop.settle();
    assert_eq!(shop.receiver.calls().len(), 0);
}

for_both_providers!(a_held_payment_whose_refund_is_still_queued_pays_no_order);

#[test]
fn a_second_payment_that_was_mostly_refunded_does_not_keep_its_order_paid_unasked() {
    for (answer, state) in [("accept", "paid"), ("dismiss", "revoked")] {
        let shop = Shop::started();
        let first = shop.buy(STRIPE, "O42");
        let second = shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
        shop.tell(STRIPE, &second, refund("24"));
        shop.cli(&format!("payments dismiss {second}")).ok();
        shop.tell(STRIPE, &first, refund("25"));
        assert_held(&shop, &second, "refund_unclear", "only 1.00 USD is left");

        shop.cli(&format!("payments {answer} {second}")).ok();
        assert_eq!(shop.order("O42")["state"], state);
        assert_has(shop.cli("status").out, "Nothing needs you");
    }
}
