//! The answers for a restore and for a long stop after it each cover their own doubts.

use crate::{
    harness::*,
    lost_sales::{back_up, polling_shop, restore},
    older_copies::{restart_after_a_gap, sell},
    subscriptions::{PLANS, cycle, plan, subscribe},
};

#[test]
fn the_answer_for_a_stop_repeats_no_renewal_that_a_restore_has_found() {
    for is_found_late in [false, true] {
        let mut shop = polling_shop(PLANS);
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        back_up(&shop);
        cycle(&shop, STRIPE, &id, Cycle::Renew);
        if is_found_late {
            stop(&mut shop);
            wait_for_a_later_second();
            shop.cli("restore copy.db").ok();
            shop.cli("resume --delivered").ok();
        } else {
            restore(&mut shop);
        }
        restart_after_a_gap(&mut shop);
        shop.cli("sync").ok();
        shop.cli("resume --deliver-again").ok();
        shop.settle();
        assert_eq!(heard(&shop), "paid renewed");
        assert_eq!(shop.list("intents?state=unknown&effect=ship").len(), 1);
    }
}

#[test]
fn the_late_answer_for_a_restore_drops_no_sale_from_a_stop() {
    let mut shop = polling_shop("");
    back_up(&shop);
    let delivered = sell(&shop, STRIPE);
    restore(&mut shop);
    shop.cli("resume").ok();
    shop.kill();
    let (overnight, _) = sell_unseen(&shop, STRIPE);
    wait_for_a_later_second();
    restart_after_a_gap(&mut shop);
    shop.cli("sync").ok();
    shop.cli("resume --delivered").ok();
    assert_eq!(shop.order(&delivered)["state"], "paid");
    assert_held(&shop, &overnight, "after_restore", "");
}

#[test]
fn the_answer_for_a_stop_leaves_the_sales_of_a_restore_that_had_not_caught_up() {
    let mut shop = Shop::started();
    back_up(&shop);
    let delivered = sell(&shop, STRIPE);
    stop(&mut shop);
    wait_for_a_later_second();
    shop.cli("restore copy.db").ok();
    shop.restart();
    restart_after_a_gap(&mut shop);
    shop.cli("sync").ok();
    shop.cli("resume --deliver-again").ok();
    assert_held(&shop, &delivered, "after_restore", "delivered already");
}

#[test]
fn the_answer_for_a_restore_leaves_a_call_that_a_stop_was_holding_up_in_the_copy() {
    let mut shop = Shop::started();
    stop(&mut shop);
    shop.cli("orders give app --email zoe@example.com").ok();
    restart_after_a_gap(&mut shop);
    back_up(&shop);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_eq!(shop.list("intents?state=unknown&effect=ship").len(), 1);
}

#[test]
fn the_answer_for_a_stop_leaves_what_a_restore_has_put_in_doubt_since_an_earlier_stop() {
    let mut shop = polling_shop("");
    shop.register("O42", "25.00 USD");
    back_up(&shop);
    let short = shop.pay(STRIPE, &sale("20.00 USD").for_order("O42"));
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    restart_after_a_gap(&mut shop);
    shop.cli("sync").ok();
    let accepted = shop.cli(&format!("payments accept {short}")).ok();
    assert_has(accepted, "so it waits");
    restart_after_a_gap(&mut shop);
    shop.cli("resume --deliver-again").ok();
    shop.settle();
    assert_eq!(heard(&shop), "");
}
