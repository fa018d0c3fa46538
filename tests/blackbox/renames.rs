//! Sources, products and effects that are renamed or removed.

use crate::harness::*;

#[test]
fn an_order_for_a_product_that_has_left_the_configuration_waits_for_it() {
    let mut shop = Shop::started();
    let payment = shop.checkout(STRIPE, "O42");
    rename(&mut shop, "products", "app", "app2");
    shop.tell(STRIPE, &payment, Step::Settle);
    assert_held(
        &shop,
        &payment,
        "product_removed",
        "has left the configuration",
    );
    shop.assert_nothing_delivered();

    rename(&mut shop, "products", "app2", "app");
    shop.cli(&format!("payments accept {payment}")).ok();
    shop.assert_once("O42");
}

#[test]
fn an_undecided_event_of_a_removed_source_stays_in_front_of_the_owner() {
    let mut shop = Shop::started();
    shop.stripe.trouble().outage = Some(503);
    let payment = shop.pay(STRIPE, &app("25.00 USD", 1));
    let source = shop.config["sources"]
        .as_table_mut()
        .unwrap()
        .remove(STRIPE)
        .unwrap();
    shop.restart();
    assert_has(shop.cli("status").ok(), "Events at stripe are undecided");
    assert_has(
        &shop.list("events")[0]["next_action"],
        "Put its source back",
    );

    shop.stripe.trouble().outage = None;
    shop.config["sources"]
        .as_table_mut()
        .unwrap()
        .insert("cards".to_owned(), source);
    shop.restart();
    until("it is decided", || {
        shop.stats()["event_states"]["done"] == 1
    });
    shop.assert_once(&payment);
    assert_eq!(shop.stats()["notices"], 0);
}

#[test]
fn accepting_an_order_whose_product_has_gone_delivers_it_as_it_last_was() {
    let mut shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    rename(&mut shop, "products", "app", "app2");
    shop.tell(BTCPAY, &invoice, Step::Late);
    assert_held(&shop, &invoice, "paid_late", "has left the configuration");

    shop.cli(&format!("payments accept {invoice}")).ok();
    assert!(is_key_valid(&shop, "O42"));
    assert_has(shop.public(&shop.page_path("O42")).text, "The app");
}

#[test]
fn a_renamed_effect_fires_for_no_past_order_and_its_old_intents_fail_visibly() {
    let mut shop = Shop::started();
    shop.cli("pause").ok();
    let payment = shop.buy(STRIPE, "O42");
    rename(&mut shop, "effects", "ship", "dispatch");
    shop.cli("resume").ok();
    shop.tell(STRIPE, &payment, Step::Echo);

    assert_eq!(
        (&shop.intent("O42", "ship")["state"], shop.receiver.count()),
        (&json!("failed"), 0)
    );
    assert_has(
        &shop.intent("O42", "ship")["error"],
        "no longer in the configuration",
    );
}

#[test]
fn a_refund_revokes_a_sale_made_before_its_source_was_renamed() {
    let mut shop = Shop::new()
        .with("sources.stripe.only_metadata = { site = 'north' }")
        .start();
    let payment = shop.checkout(STRIPE, "O42");
    let session = with(
        &shop.purchase(&payment).session,
        json!({ "metadata": { "site": "north" } }),
    );
    shop.announce(
        STRIPE,
        &shop.stripe_event("checkout.session.completed", session),
    );
    rename(&mut shop, "sources", "stripe", "cards");

    let refunded = shop
        .stripe
        .sign(&shop.stripe.step(&payment, refund("25")), SECRET);
    assert_eq!(
        shop.deliver("cards", &refunded).unwrap().json()["result"],
        "accepted"
    );
    assert!(!is_key_valid(&shop, "O42"));
    assert_eq!(shop.ledger(), ["sale 25.00", "refund -25.00"]);
    assert_eq!(shop.payment(&payment)["source"], "cards");
}

/// Stops the server, and makes a sale whose webhook is lost.
fn sell_while_down(shop: &mut Shop, kind: ProviderKind) -> String {
    shop.cli("sync").ok();
    shop.kill();
    let (payment, _) = sell_unseen(shop, kind);
    wait_for_a_later_second();
    payment
}

for_both_providers!(
    a_sale_made_while_its_source_was_being_renamed_is_found_by_polling,
    a_renamed_source_knows_its_old_events_and_can_refund_its_old_sales
);

fn a_sale_made_while_its_source_was_being_renamed_is_found_by_polling(kind: ProviderKind) {
    let mut shop = Shop::started();
    let payment = sell_while_down(&mut shop, kind);
    rename(&mut shop, "sources", kind, "cards");

    assert_has(shop.cli("sync cards").ok(), "took in 1 new record");
    shop.assert_once(&payment);
}

fn a_renamed_source_knows_its_old_events_and_can_refund_its_old_sales(kind: ProviderKind) {
    let mut shop = Shop::started();
    let payment = shop.checkout(kind, "O42");
    let event = shop.provider(kind).step(&payment, Step::Settle);
    shop.announce(kind, &event);
    rename(&mut shop, "sources", kind, "cards");

    let again = shop
        .deliver("cards", &shop.provider(kind).sign(&event, SECRET))
        .unwrap();
    assert_eq!(again.json()["result"], "duplicate");
    shop.cli(&format!("payments refund {payment} --amount 5"))
        .ok();
    shop.assert_once("O42");
    assert_eq!(shop.provider(kind).refunds(&payment), [5.into()]);
}

#[test]
fn buyers_keep_the_name_and_download_of_a_product_that_is_renamed_or_removed() {
    let shop =
        Shop::new().with("public_url = 'https://pay.example.com'\nproducts.app.file = 'app.zip'");
    shop.write("app.zip", "version 1");
    let mut shop = shop.start();
    shop.buy(STRIPE, "O42");
    let assert_kept = |shop: &Shop| {
        let page = shop.page_path("O42");
        assert_has(shop.public(&page).text, "The app");
        assert_eq!(shop.public(&format!("{page}/files/app")).text, "version 1");
        assert!(is_key_valid(shop, "O42"));
        shop.cli("orders renew O42").ok();
    };

    rename(&mut shop, "products", "app", "app2");
    assert_kept(&shop);
    shop.set("products.app2 = '-'");
    shop.restart();
    assert_kept(&shop);

    shop.cli("orders resend O42").ok();
    shop.settle();
    assert_has(&shop.smtp.mailbox().mail[1].message, "1 x The app");
    std::fs::remove_file(shop.path("app.zip")).unwrap();
    assert_has(shop.cli("status").ok(), "app.zip");
}

#[test]
fn a_webhook_to_a_sources_former_name_still_counts() {
    let mut shop = Shop::started();
    rename(&mut shop, "sources", "stripe", "cards");
    let payment = shop.buy(STRIPE, "O42");
    shop.assert_once("O42");
    assert_eq!(shop.payment(&payment)["source"], "cards");
}

#[test]
fn a_sale_made_while_a_sources_name_and_keys_all_changed_goes_to_the_owner() {
    let mut shop = Shop::new()
        .with("sources.stripe = { api_key = '-', poll = '-', secret = 'whsec_earlier' }")
        .start();
    shop.kill();
    let payment = shop.stripe.open(&app("25.00 USD", 1));
    shop.stripe.step(&payment, Step::Settle);
    wait_for_a_later_second();
    shop.set(&format!(
        "[sources.stripe]\n{}secret = '{SECRET}'\npoll = 'off'",
        shop.stripe.source_lines()
    ));
    rename(&mut shop, "sources", "stripe", "cards");

    shop.cli("sync cards").ok();
    shop.settle();
    assert_held(
        &shop,
        &payment,
        "before_start",
        "before this source's start",
    );
}

#[test]
fn the_unsold_keys_of_a_renamed_product_can_be_imported_again() {
    let mut shop = Shop::new().with("products.app.keys = 'pool'").start();
    import_keys(&shop, 0..3);
    shop.buy(STRIPE, "O42");
    rename(&mut shop, "products", "app", "app2");

    let imported = shop.cli("keys import app2 keys.txt --json").json();
    assert_eq!(
        [
            &imported["added"],
            &imported["known"],
            &imported["keys_left"]
        ],
        [2, 1, 2]
    );
    assert!(is_key_valid(&shop, "O42"));
}

#[test]
fn the_revocation_of_a_renamed_products_order_reaches_its_effect_or_the_owner() {
    let mut shop = Shop::new()
        .with("effects.ship = { on = ['order.paid', 'order.revoked'], products = ['app'] }");
    let remove = format!(
        "{{ on = 'order.revoked', type = 'http', url = '{}', products = ['app'] }}",
        shop.alerts.url()
    );
    shop.set(&format!("effects.remove = {remove}"));
    shop.restart();
    let payment = shop.pay(STRIPE, &app("25.00 USD", 1));
    shop.set("effects.ship.products = ['app2']\neffects.remove.products = ['app2']");
    rename(&mut shop, "products", "app", "app2");

    shop.tell(STRIPE, &payment, refund("25.00"));
    assert_eq!(shop.receiver.calls()[1].json()["type"], "order.revoked");
    assert_has(shop.get("/api/attention"), "Take its access away by hand");
}

#[test]
fn an_effect_whose_filter_follows_a_renamed_product_is_named_when_it_misses_a_sale() {
    let mut shop = Shop::new().with("effects.ship.products = ['app']").start();
    let payment = shop.checkout(STRIPE, "O42");
    shop.set("effects.ship.products = ['app2']");
    rename(&mut shop, "products", "app", "app2");
    shop.tell(STRIPE, &payment, Step::Settle);
    shop.cli(&format!("payments accept {payment}")).ok();
    let status = shop.cli("status").ok();
    assert_has(&status, "is paid, but your");
    assert_has(&status, "ship");
}

#[test]
fn a_revocation_is_not_lost_when_a_product_and_its_effect_are_renamed_together() {
    let mut shop = Shop::new()
        .with("effects.ship = { products = ['app'], on = ['order.paid', 'order.revoked'] }")
        .start();
    let payment = shop.buy(STRIPE, "O42");
    shop.set("effects.ship.products = ['pro']");
    rename(&mut shop, "products", "app", "pro");
    rename(&mut shop, "effects", "ship", "pro_access");
    shop.tell(STRIPE, &payment, refund("25.00"));
    assert_has(shop.cli("status").ok(), "Take its access away by hand");
}

#[test]
fn a_payment_that_is_confirming_when_its_store_leaves_is_named_until_it_settles() {
    for change in [
        "sources.btcpay.store_id = 'OtherStore'",
        "sources.btcpay = '-'",
    ] {
        let mut shop = Shop::started();
        let (invoice, before) = (shop.checkout(BTCPAY, "O42"), shop.config.clone());
        shop.tell(BTCPAY, &invoice, Step::Processing);
        shop.set(change);
        shop.restart();
        assert_has(shop.cli("status").ok(), "was being confirmed");

        shop.config = before;
        shop.restart();
        shop.tell(BTCPAY, &invoice, Step::Settle);
        assert_eq!(
            (shop.receiver.calls().len(), &shop.stats()["notices"]),
            (1, &json!(0))
        );
    }
}

#[test]
fn a_notice_follows_its_source_through_a_rename() {
    let mut shop = Shop::started();
    let mut event = shop
        .btcpay
        .step(&shop.checkout(BTCPAY, "O42"), Step::Settle);
    event["storeId"] = json!("OtherStore");
    assert_eq!(shop.send(BTCPAY, &event), "ignored");
    rename(&mut shop, "sources", BTCPAY, "bitcoin");
    assert_eq!(shop.stats()["notices"], 1);
}

#[test]
fn a_unit_that_is_accepted_under_a_products_old_id_is_not_left_out_of_the_count_in_silence() {
    let mut shop = Shop::started();
    let payment = shop.checkout(STRIPE, "O42");
    rename(&mut shop, "products", "app", "seat");
    shop.tell(STRIPE, &payment, Step::Settle);
    assert_held(&shop, &payment, "product_removed", "check that one is left");
    shop.cli(&format!("payments accept {payment}")).ok();
    assert_has(
        shop.cli("status").out,
        "take that off the new product's stock",
    );
}

#[test]
fn an_order_can_be_sent_again_after_its_product_and_its_filtered_receipt_are_renamed() {
    let mut shop = Shop::new()
        .with("effects.receipt.products = ['app']")
        .start();
    shop.buy(STRIPE, "O42");
    shop.set("effects.receipt.products = ['tool']");
    rename(&mut shop, "products", "app", "tool");
    shop.cli("orders resend O42").ok();
    shop.settle();

    rename(&mut shop, "effects", "receipt", "mail");
    shop.cli("orders resend O42 --effect mail").ok();
    shop.settle();
    assert_eq!(
        (shop.smtp.mailbox().mail.len(), shop.receiver.count()),
        (3, 1)
    );
}
