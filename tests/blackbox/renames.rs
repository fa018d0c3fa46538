//! Sources, products and effects that are renamed or removed.

use crate::harness::*;

#[test]
fn an_order_for_a_product_that_has_left_the_configuration_waits_for_it() {
    let mut shop = Shop::started();
    let payment = shop.checkout(STRIPE, "O42");
    rename(&mut shop, "products", "app", "app2");
    shop.tell(STRIPE, &payment, Step::Settle);
    assert_held(&shop, &payment, "product_removed", "has left the configuration");
    shop.assert_nothing_delivered();

    rename(&mut shop, "products", "app2", "app");
    shop.cli(&format!("payments accept {payment}")).ok();
    shop.assert_once("O42");
}

#[test]
fn an_undecided_event_of_a_renamed_source_stays_in_front_of_the_owner() {
    let mut shop = Shop::started();
    shop.stripe.trouble().outage = Some(503);
    let payment = shop.pay(STRIPE, &app("25.00 USD", 1));
    rename(&mut shop, "sources", "stripe", "cards");
    assert_has(shop.cli("status").ok(), "Events at stripe are undecided");
    assert_has(&shop.list("events")[0]["next_action"], "Put its source back");

    shop.stripe.trouble().outage = None;
    rename(&mut shop, "sources", "cards", "stripe");
    until("it is decided", || shop.stats()["event_states"]["done"] == 1);
    shop.assert_once(&payment);
    assert_eq!(shop.stats()["notices"], 0);
}

#[test]
fn accepting_an_order_whose_product_has_gone_leaves_a_notice() {
    let mut shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    rename(&mut shop, "products", "app", "app2");
    shop.tell(BTCPAY, &invoice, Step::Late);
    assert_held(&shop, &invoice, "paid_late", "has left the configuration");

    shop.cli(&format!("payments accept {invoice}")).ok();
    assert_has(shop.cli("status").ok(), "got no key or file");
}

#[test]
fn a_renamed_effect_fires_for_no_past_order_and_its_old_intents_fail_visibly() {
    let mut shop = Shop::started();
    shop.cli("pause").ok();
    let payment = shop.buy(STRIPE, "O42");
    let ship = shop.config["effects"].as_table_mut().unwrap().remove("ship").unwrap();
    shop.config["effects"].as_table_mut().unwrap().insert("dispatch".into(), ship);
    shop.restart();
    shop.cli("resume").ok();
    shop.tell(STRIPE, &payment, Step::Echo);

    assert_eq!((&shop.intent("O42", "ship")["state"], shop.receiver.count()), (&json!("failed"), 0));
    assert_has(&shop.intent("O42", "ship")["error"], "no longer in the configuration");
}
