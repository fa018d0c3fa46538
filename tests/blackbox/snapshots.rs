//! What was waiting for the owner when a long stop began. A snapshot that is put back looks the same.

use crate::{
    harness::*,
    lost_sales::{back_up, end_five_hours_ago, polling_shop, restore},
    older_copies::{restart_after_a_gap, sell},
    subscriptions::{PLANS, cycle, plan},
};

pub fn until_caught_up(shop: &Shop) {
    until("we have caught up", || {
        let sql = "SELECT count(*) = 0 FROM doubts WHERE source_seq = (SELECT seq FROM sources WHERE name = 'stripe')";
        shop.database()
            .query_row(sql, [], |row| row.get(0))
            .unwrap()
    });
}

#[test]
fn a_long_stop_in_the_middle_of_a_restore_loses_no_sale() {
    let mut shop = polling_shop("");
    back_up(&shop);
    let (undelivered, _) = sell_unseen(&shop, STRIPE);
    restore(&mut shop);
    shop.cli(&format!("payments accept {undelivered}")).ok();
    restart_after_a_gap(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_has(shop.cli("status").out, "it did not go out, so retry it");
    shop.cli("intents retry --state unknown").ok();
    shop.assert_delivered_once(&undelivered);
}

#[test]
fn a_restore_and_a_long_stop_in_the_middle_of_it_each_get_their_own_answer() {
    for answers in [
        ["delivered", "deliver-again"],
        ["deliver-again", "delivered"],
    ] {
        let mut shop = polling_shop("");
        back_up(&shop);
        let delivered = sell(&shop, STRIPE);
        restore(&mut shop);
        shop.kill();
        let (overnight, _) = sell_unseen(&shop, STRIPE);
        wait_for_a_later_second();
        restart_after_a_gap(&mut shop);
        shop.cli("sync").ok();
        for answer in answers {
            shop.cli(&format!("resume --{answer}")).ok();
        }
        shop.settle();
        let calls = shop.receiver.calls();
        let orders = calls
            .iter()
            .map(|call| call.json()["data"]["order"]["id"].clone());
        assert_eq!(Vec::from_iter(orders), [delivered, overnight]);
        assert_has(shop.cli("status").ok(), "Nothing needs you");
    }
}

fn restart_as_after_a_move(shop: &mut Shop) {
    shop.kill();
    std::fs::remove_file(shop.path("paidonce.db.marker")).unwrap();
    shop.restart();
}

#[test]
fn the_answer_for_a_later_move_leaves_what_a_restore_put_in_doubt() {
    let mut shop = polling_shop("");
    back_up(&shop);
    let delivered = sell(&shop, STRIPE);
    restore(&mut shop);
    shop.cli("resume").ok();
    restart_as_after_a_move(&mut shop);
    shop.cli("resume --deliver-again").ok();
    shop.settle();
    assert_has(shop.cli("status").out, "accept|dismiss|delivered");
    assert_held(&shop, &delivered, "after_restore", "delivered already");
    assert_eq!(shop.receiver.count(), 1);
}

#[test]
fn a_payment_that_may_have_been_accepted_stays_in_doubt_through_a_later_move() {
    let mut shop = polling_shop("");
    let short = shop.pay(STRIPE, &app("24.00 USD", 1));
    back_up(&shop);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    restart_as_after_a_move(&mut shop);
    shop.cli("resume --deliver-again").ok();
    shop.cli(&format!("payments delivered {short}")).ok();
    shop.settle();
    assert_eq!(shop.receiver.count(), 0);
}

#[test]
fn counted_stock_goes_back_on_sale_after_a_restore_although_a_source_is_never_polled() {
    let config = "sources.stripe.poll = 'off'\nproducts.app.buy = ['btcpay']\nproducts.app.track_stock = true";
    let mut shop = Shop::new()
        .with(config)
        .with("sources.btcpay.poll = '100ms'")
        .start();
    shop.cli("stock set app 5").ok();
    restart_as_after_a_move(&mut shop);
    shop.cli("resume --delivered").ok();
    let buyer = [("source", BTCPAY), ("email", "zoe@example.com")];
    until("it can be bought", || {
        crate::buy_links::try_to_buy(&shop, "app", 0, &buyer)
            .unwrap()
            .status
            == 303
    });
}

#[test]
fn a_newer_copy_is_noticed_beside_the_marker_of_an_older_one() {
    let mut shop = polling_shop("");
    shop.kill();
    let ran_on_elsewhere = "UPDATE installation SET alive_at = alive_at + 600000;
        UPDATE counts SET total = total + 50 WHERE name = 'progress'";
    shop.database().execute_batch(ran_on_elsewhere).unwrap();
    assert_has(shop.cli("status").out, "is an older copy");
}

#[test]
fn the_answer_for_a_move_does_not_repeat_a_call_that_a_crash_cut_off() {
    let mut shop = polling_shop("effects.receipt = '-'");
    shop.restart_with(&[("PAIDONCE_CRASH_AT", "after-effect")]);
    sell_unseen(&shop, STRIPE);
    shop.cli("sync").ok();
    shop.server().wait_for_exit();
    restart_as_after_a_move(&mut shop);
    shop.cli("resume --deliver-again").ok();
    shop.settle();
    assert_has(shop.cli("status").out, "it was going out");
    assert_eq!(shop.receiver.count(), 1);
}

#[test]
fn a_payment_that_was_held_is_in_doubt_only_once_it_would_be_delivered() {
    let mut shop = polling_shop("");
    let early = shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
    let short = shop.pay(STRIPE, &app("24.00 USD", 1));
    restart_after_a_gap(&mut shop);
    until_caught_up(&shop);
    assert_lacks(shop.cli("status").out, "paidonce resume");

    shop.cli(&format!("payments delivered {short}")).ok();
    shop.register("O42", "25.00 USD");
    assert_held(&shop, &early, "after_restore", "delivered already");
    shop.settle();
    assert_eq!(shop.receiver.count(), 0);
    shop.cli("resume --deliver-again").ok();
    shop.settle();
    assert_eq!(shop.receiver.count(), 1);
}

#[test]
fn a_held_payment_that_was_refunded_during_a_gap_may_have_been_accepted_first() {
    let mut shop = polling_shop("");
    let short = shop.pay(STRIPE, &app("24.00 USD", 1));
    shop.kill();
    shop.stripe.step(&short, refund("24.00"));
    wait_for_a_later_second();
    restart_after_a_gap(&mut shop);
    until_caught_up(&shop);
    assert_held(&shop, &short, "amount_short", "back by hand");
}

#[test]
fn a_to_do_from_before_a_gap_is_in_doubt_only_if_the_answer_tells_of_a_snapshot() {
    for (answer, left) in [("--deliver-again", 1), ("--delivered", 0)] {
        let mut shop = polling_shop("effects.pack = { on = 'order.paid', type = 'manual' }");
        sell(&shop, STRIPE);
        restart_after_a_gap(&mut shop);
        assert_eq!(shop.list("tasks").len(), 1);
        shop.cli(&format!("resume {answer}")).ok();
        assert_eq!(shop.list("tasks").len(), left);
        assert_eq!(shop.list("intents?state=unknown").len(), 1 - left);
    }
}

#[test]
fn the_answer_for_a_later_stop_leaves_what_a_restore_put_in_doubt() {
    for first_answer in ["resume --delivered", "resume"] {
        let mut shop = polling_shop("");
        back_up(&shop);
        let payment = shop.buy(STRIPE, "O42");
        restore(&mut shop);
        shop.cli(first_answer).ok();
        restart_after_a_gap(&mut shop);
        for _ in 0..2 {
            shop.cli("resume --deliver-again").ok();
        }
        shop.register("O42", "25.00 USD");
        assert_held(&shop, &payment, "after_restore", "delivered already");
        assert_lacks(shop.cli("status").out, "switched off");
        shop.cli(&format!("payments delivered {payment}")).ok();
        shop.settle();
        assert_eq!(shop.receiver.count(), 1);
    }
}

#[test]
fn a_snapshot_whose_marker_is_deleted_takes_no_resent_webhook_for_a_first_delivery() {
    let mut shop = polling_shop("");
    shop.kill();
    let (payment, event) = sell_unseen(&shop, STRIPE);
    wait_for_a_later_second();
    restart_after_a_gap(&mut shop);
    stop(&mut shop);
    std::fs::remove_file(shop.path("paidonce.db.marker")).unwrap();
    shop.cli("sync").ok();
    shop.restart();
    shop.announce(STRIPE, &event);
    assert_held(&shop, &payment, "after_restore", "delivered already");
    shop.cli("resume --delivered").ok();
    shop.settle();
    assert_eq!(shop.receiver.count(), 0);
}

#[test]
fn marking_a_held_invoice_settled_does_not_end_its_doubt() {
    let mut shop = polling_shop("sources.btcpay.poll = '1h'");
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.change_invoice(
        &invoice,
        "Expired/PaidLate",
        "25",
        "InvoicePaidAfterExpiration",
    );
    restart_after_a_gap(&mut shop);
    shop.change_invoice(&invoice, "Settled/Marked", "25", "InvoiceSettled");
    assert_held(&shop, &invoice, "after_restore", "delivered already");
}

#[test]
fn saying_that_all_was_delivered_covers_nothing_that_a_pause_held_back() {
    let mut shop = polling_shop("");
    shop.cli("pause").ok();
    shop.checkout(STRIPE, "O42");
    shop.cli("orders mark-paid O42").ok();
    back_up(&shop);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_eq!(shop.intent("O42", "ship")["state"], "unknown");
}

#[test]
fn a_subscriber_whom_catching_up_cannot_reach_is_not_delivered_again_at_their_renewal() {
    for is_moved_since in [false, true] {
        let mut shop = polling_shop(&format!("{PLANS}\nsources.stripe.since = '2020-01-01'"));
        back_up(&shop);
        let (id, _) = shop.stripe.subscribe(&plan("pro"), false);
        {
            let mut records = shop.stripe.records();
            records.events.clear();
            records.invoices[0]["status_transitions"]["paid_at"] = json!(now() - 31 * 86_400);
        }
        restore(&mut shop);
        shop.cli("resume --delivered").ok();
        until_caught_up(&shop);
        if is_moved_since {
            restart_as_after_a_move(&mut shop);
            shop.cli("resume --deliver-again").ok();
        }
        cycle(&shop, STRIPE, &id, Cycle::Renew);
        let first = shop.stripe.payments_of(&id).remove(0);
        assert_held(&shop, &first, "after_restore", "delivered already");
        assert_eq!(heard(&shop), "");
    }
}

#[test]
fn a_gap_freezes_the_pool_while_an_earlier_restore_has_left_a_payment_held() {
    let mut shop = polling_shop("products.app.keys = 'pool'\nsources.btcpay = '-'");
    import_keys(&shop, 0..3);
    back_up(&shop);
    shop.pay(STRIPE, &app("24.00 USD", 1));
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    shop.cli("keys confirm app").ok();
    restart_after_a_gap(&mut shop);
    until_caught_up(&shop);
    assert_has(shop.cli("status").out, "switched off");
    assert_eq!(shop.list("products")[0]["pool_frozen"], true);
    shop.cli("resume --deliver-again").ok();
    assert_eq!(shop.list("products")[0]["pool_frozen"], false);
}

#[test]
fn the_answer_for_a_move_leaves_a_restore_that_has_not_caught_up() {
    let mut shop = Shop::started();
    back_up(&shop);
    let delivered = sell(&shop, BTCPAY);
    stop(&mut shop);
    wait_for_a_later_second();
    shop.cli("restore copy.db").ok();
    shop.restart();
    shop.cli("resume --delivered").ok();
    restart_as_after_a_move(&mut shop);
    shop.cli("resume --deliver-again").ok();
    shop.cli("sync").ok();
    assert_held(&shop, &delivered, "after_restore", "delivered already");
}

#[test]
fn a_payment_that_was_confirming_in_the_copy_is_in_doubt_if_its_provider_may_be_a_copy_too() {
    for (kind, is_in_copy, answer, calls) in [
        (BTCPAY, true, "delivered", ""),
        (BTCPAY, false, "delivered", ""),
        (BTCPAY, true, "deliver-again", "paid"),
        (STRIPE, true, "delivered", "paid"),
    ] {
        let mut shop = Shop::started();
        let payment = shop.checkout(kind, "O42");
        back_up(&shop);
        if is_in_copy {
            shop.tell(kind, &payment, Step::Processing);
            back_up(&shop);
        }
        restore(&mut shop);
        shop.cli(&format!("resume --{answer}")).ok();
        shop.tell(kind, &payment, Step::Settle);
        assert_eq!(shop.order("O42")["state"], "paid");
        assert_eq!(heard(&shop), calls);
        let in_doubt = shop.list("intents?state=unknown&effect=ship");
        assert_eq!(in_doubt.len(), usize::from(calls.is_empty()));
    }
}

#[test]
fn the_sales_of_a_source_that_a_snapshot_lacks_are_found_although_it_has_run_since() {
    let mut shop = Shop::new();
    let with_btcpay = shop.config.clone();
    shop.set("sources.btcpay = '-'");
    shop.restart();
    let (payment, _) = sell_unseen(&shop, BTCPAY);
    end_five_hours_ago(&shop, &payment);
    shop.kill();
    let six_hours_ago = "UPDATE installation SET alive_at = alive_at - 6 * 3600000";
    shop.database().execute(six_hours_ago, []).unwrap();
    shop.restart();
    stop(&mut shop);
    std::fs::remove_file(shop.path("paidonce.db.marker")).unwrap();
    shop.config = with_btcpay;
    shop.restart();
    shop.cli("sync").ok();
    assert_held(&shop, &payment, "before_start", "this source's start");
}
