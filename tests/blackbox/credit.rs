//! Periods that Stripe calls paid, and that credit or the owner has covered.

use crate::{
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
    unpaid_invoices::{bill_change, seats},
};

#[test]
fn credit_for_an_upgrade_that_was_never_paid_buys_no_period_and_no_seats() {
    for (status, is_held) in [("open", true), ("paid", false)] {
        let shop = Shop::new().with(PLANS).start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        bill_change(&shop, [1, 100], json!({ "status": status }));
        bill_change(&shop, [100, 10], json!({ "total": -90, "amount_due": 0 }));
        shop.stripe.cycle(&id, Cycle::Change("pro", 10));
        let events = shop.stripe.cycle(&id, Cycle::RenewFromCredit);
        let renewal = {
            let mut records = shop.stripe.records();
            let renewal = records.invoices.last_mut().unwrap();
            renewal["amount_due"] = json!(0);
            renewal["id"].as_str().unwrap().to_owned()
        };
        shop.announce_all(STRIPE, &events);
        assert_eq!(
            shop.payment(&renewal)["review"] == "amount_short",
            is_held,
            "{status}"
        );
        assert_eq!(seats(&shop, &id), if is_held { 1 } else { 10 }, "{status}");
    }
}

#[test]
fn an_upgrade_in_a_period_that_the_owner_gave_is_delivered_whichever_comes_first() {
    for is_accepted_first in [true, false] {
        let shop = Shop::new().with(PLANS).start();
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        let events = shop.stripe.cycle(&id, Cycle::RenewFromCredit);
        let invoice = shop.stripe.records().invoices[1].clone();
        let waived = json!({ "total": 5000, "pre_payment_credit_notes_amount": 5000 });
        shop.stripe.records().invoices[1] = with(&invoice, waived);
        shop.announce_all(STRIPE, &events);

        let accept = format!("payments accept {}", invoice["id"].as_str().unwrap());
        if is_accepted_first {
            shop.cli(&accept).ok();
        }
        cycle(&shop, STRIPE, &id, Cycle::Change("pro", 5));
        if !is_accepted_first {
            assert_eq!(seats(&shop, &id), 1);
            shop.cli(&accept).ok();
        }
        until("it has its seats", || seats(&shop, &id) == 5);
    }
}

#[test]
fn credit_for_an_upgrade_that_was_never_paid_does_not_buy_that_upgrade_again() {
    let shop = Shop::new().with(PLANS).start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    bill_change(&shop, [1, 100], json!({ "status": "void" }));
    bill_change(&shop, [100, 1], json!({ "total": -99, "amount_due": 0 }));
    bill_change(
        &shop,
        [1, 100],
        json!({ "id": "in_again", "amount_due": 0 }),
    );
    cycle(&shop, STRIPE, &id, Cycle::Change("pro", 100));
    assert_eq!(seats(&shop, &id), 1);
    assert_has(shop.cli("status").out, "was not paid");
}
