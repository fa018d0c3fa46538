//! To-dos and subscribers across a restore. No held payment stands for them, so the owner settles each.

use crate::{
    buy_links::{checkout_of, settle, try_to_buy},
    harness::*,
    lost_sales::{back_up, polling_shop, restore},
    older_copies::{keys_sent, restart_after_a_gap, sell},
    subscriptions::{PLANS, cycle, plan, subscribe},
};

#[test]
fn saying_that_all_was_delivered_closes_no_to_do() {
    let mut shop = polling_shop("effects.pack = { on = 'order.paid', type = 'manual' }");
    sell(&shop, STRIPE);
    back_up(&shop);
    sell(&shop, STRIPE);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_has(shop.cli("status").out, "back on your list");
    assert_eq!(shop.list("intents?state=unknown&effect=pack").len(), 2);

    shop.cli("intents retry --state unknown").ok();
    shop.settle();
    assert_eq!((shop.list("tasks").len(), shop.receiver.count()), (2, 2));
}

fn shop_with_pooled_plan() -> Shop {
    let shop = polling_shop(&format!("{PLANS}\nsources.btcpay.poll = '1h'").replacen(
        "'generate'",
        "'pool'",
        1,
    ));
    shop.write("keys.txt", "KEY-1\nKEY-2\nKEY-3\n");
    shop.cli("keys import pro keys.txt").ok();
    back_up(&shop);
    shop
}

#[test]
fn a_trial_that_is_heard_of_long_after_a_restore_is_not_delivered_again_unasked() {
    let mut shop = shop_with_pooled_plan();
    let id = subscribe(&shop, BTCPAY, &plan("pro"), true);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    shop.write("sold.txt", "KEY-1\n");
    shop.cli("keys confirm pro --used sold.txt").ok();
    until("we have caught up", || {
        shop.database()
            .query_row("SELECT count(*) = 0 FROM doubts", [], |row| row.get(0))
            .unwrap()
    });

    cycle(&shop, BTCPAY, &id, Cycle::Resume);
    assert_eq!(keys_sent(&shop), ["KEY-1"]);
    assert_eq!(shop.intent(&id, "ship")["state"], "unknown");
}

#[test]
fn a_subscriber_from_after_the_backup_is_listed_and_keeps_the_key_that_they_have() {
    let mut shop = shop_with_pooled_plan();
    let id = subscribe(&shop, BTCPAY, &plan("pro"), false);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_has(shop.cli("status").out, "nothing went out");

    shop.cli("intents done --state unknown").ok();
    shop.cli("keys confirm pro").ok();
    assert_eq!(shop.list("products/pro/keys")[0]["key"], "KEY-2");
    cycle(&shop, BTCPAY, &id, Cycle::Cancel);
    assert_has(
        shop.cli("status").out,
        "went out before a restore and is still valid",
    );
}

#[test]
fn saying_that_all_was_delivered_covers_no_renewal_or_refund_and_no_sale_that_was_picked_out() {
    let triggers = "['order.renewed', 'payment.settled', 'payment.refunded']";
    let mut shop = polling_shop(PLANS);
    shop.set(&format!(
        "effects.ship.on = {triggers}\neffects.receipt = '-'"
    ));
    shop.restart();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    back_up(&shop);
    let delivered = sell(&shop, STRIPE);
    // The old server hears of none of these.
    let (missed, _) = sell_unseen(&shop, STRIPE);
    shop.stripe.step(&delivered, refund("5"));
    shop.stripe.cycle(&id, Cycle::Renew);
    restore(&mut shop);
    shop.cli(&format!("payments accept {missed}")).ok();
    shop.cli("resume --delivered").ok();

    let mut left: Vec<String> = shop
        .list("intents?state=unknown")
        .iter()
        .map(|intent| intent["trigger"].as_str().unwrap().to_owned())
        .collect();
    left.sort();
    assert_eq!(
        left,
        [
            "order.renewed",
            "payment.refunded",
            "payment.settled",
            "payment.settled"
        ]
    );
}

#[test]
fn one_answer_ends_the_question_for_a_subscriber_who_joined_and_renewed_since_the_backup() {
    for (answer, calls) in [("--delivered", 2), ("--deliver-again", 4)] {
        let mut shop = polling_shop(PLANS);
        back_up(&shop);
        let id = subscribe(&shop, STRIPE, &plan("pro"), false);
        cycle(&shop, STRIPE, &id, Cycle::Renew);
        restore(&mut shop);
        shop.cli(&format!("resume {answer}")).ok();
        shop.settle();
        assert_lacks(shop.cli("status").out, "paidonce resume");
        assert_eq!(shop.receiver.count(), calls, "{answer}");
    }
}

#[test]
fn what_is_free_is_guarded_after_a_gap_and_after_a_restore() {
    let free =
        "products.app.price = '0 USD'\nproducts.app.stripe_link = '-'\nproducts.app.buy = []";
    let mut shop = polling_shop(&format!("{free}\nproducts.app.keys = 'pool'"));
    import_keys(&shop, 0..2);
    shop.cli("stock set app 1").ok();
    back_up(&shop);
    restart_after_a_gap(&mut shop);
    until("the owner is asked", || {
        shop.cli("status").out.contains("paidonce resume")
    });

    restore(&mut shop);
    let answer = crate::buy_links::try_to_buy(&shop, "app", 0, &[("email", "zoe@example.com")]);
    assert_has(answer.unwrap().text, "not on sale just now");
}

#[test]
fn a_renewal_that_is_held_through_two_gaps_is_not_announced_unasked() {
    let mut shop = polling_shop(PLANS);
    shop.kill();
    let (id, _) = shop.stripe.subscribe(&plan("pro"), false);
    restart_after_a_gap(&mut shop);
    until("it is found", || shop.stats()["payments_in_review"] == 1);
    wait_for_a_later_second();
    cycle(&shop, STRIPE, &id, Cycle::Renew);

    // A database that this one has replaced may have had the owner's answer meanwhile.
    restart_after_a_gap(&mut shop);
    let doubts =
        "SELECT count(*) FROM doubts JOIN sources ON seq = source_seq WHERE name = 'stripe'";
    until("it has caught up", || {
        shop.database().query_row(doubts, [], |row| row.get(0)) == Ok(0)
    });
    shop.cli("resume --delivered").ok();
    shop.settle();
    assert_eq!(heard(&shop), "");
    assert_eq!(shop.list("intents?state=unknown&effect=ship").len(), 1);
}

#[test]
fn a_renewal_that_made_its_orders_first_delivery_does_not_make_it_again() {
    let mut shop = polling_shop(PLANS);
    let (id, events) = shop.stripe.subscribe(&plan("pro"), false);
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
    shop.announce_all(STRIPE, &events);
    back_up(&shop);
    cycle(&shop, STRIPE, &id, Cycle::Renew);
    assert_eq!(heard(&shop), "paid");

    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    shop.settle();
    assert_eq!(heard(&shop), "paid");
    assert!(is_key_valid(&shop, &id));
}

#[test]
fn a_failed_call_that_a_gap_put_in_doubt_does_not_bring_an_old_plan_back() {
    let mut shop = polling_shop(PLANS);
    shop.receiver.answer_with([Response::status(400)]);
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    cycle(&shop, STRIPE, &id, Cycle::Change("team", 1));
    restart_after_a_gap(&mut shop);
    shop.cli("resume --deliver-again").ok();
    shop.settle();

    assert_eq!(heard(&shop), "paid changed paid");
    let last = shop.receiver.calls().pop().unwrap().json();
    assert_eq!(last["data"]["order"]["items"][0]["product"], "team");
}

#[test]
fn saying_that_all_was_delivered_covers_no_receipt_that_had_no_address() {
    let mut shop = polling_shop("");
    let nameless = Sale {
        email: None,
        ..app("25.00 USD", 1)
    };
    shop.pay(STRIPE, &nameless);
    back_up(&shop);
    shop.pay(STRIPE, &nameless);
    restore(&mut shop);
    shop.cli("resume --delivered").ok();
    assert_has(shop.cli("status").out, "gave no address");
    assert_eq!(shop.list("intents?state=unknown&effect=receipt").len(), 2);
}

#[test]
fn a_buy_pages_order_comes_back_with_its_postal_address() {
    let mut shop = polling_shop(
        "sources.btcpay.poll = '1h'\nproducts.app = { buy = ['btcpay'], ship_to = ['DE'] }",
    );
    back_up(&shop);
    let fields = [
        ("email", "zoe@example.com"),
        ("name", "Zoë"),
        ("line1", "Weg 1"),
        ("city", "Köln"),
        ("postal_code", "50667"),
        ("country", "DE"),
    ];
    let answer = try_to_buy(&shop, "app", 1, &fields).unwrap();
    settle(
        &shop,
        BTCPAY,
        &checkout_of(&shop, BTCPAY, answer.header("location")),
    );
    restore(&mut shop);
    shop.cli("resume --deliver-again").ok();
    shop.settle();
    let calls = shop.receiver.calls();
    let [first, again] = [0, 1].map(|call| calls[call].json()["data"]["order"]["buyer"].clone());
    assert_eq!(first["address"]["city"], "Köln");
    assert_eq!(first, again);
}

#[test]
fn a_gift_or_cash_sale_that_is_entered_again_does_not_go_out_again() {
    let mut shop = polling_shop("");
    shop.register("O42", "25.00 USD");
    back_up(&shop);
    restore(&mut shop);
    shop.cli("orders give app --email zoe@example.com").ok();
    shop.cli("resume --delivered").ok();
    shop.cli("orders mark-paid O42").ok();
    shop.settle();
    assert_eq!(heard(&shop), "");
    assert_eq!(shop.list("intents?state=unknown&effect=ship").len(), 2);
}
