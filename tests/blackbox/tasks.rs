//! To-dos, for what a person must do.

use crate::{
    buy_links::{checkout_of, selling_shop, settle, try_to_buy},
    harness::*,
};

#[test]
fn a_parcel_is_a_to_do_with_its_address_and_its_note_reaches_the_buyer_once() {
    let shop = selling_shop(
        &format!(
            "products.app.ship_to = ['de']\n{}",
            project::sample("docs/buy-links.md", "effects.pack")
        ),
        5,
    );
    let address = |country| {
        [
            ("source", BTCPAY),
            ("email", "zoe@example.com"),
            ("name", "=Zoë"),
            ("line1", "Am Ufer 1"),
            ("city", "Köln"),
            ("country", country),
        ]
    };
    assert_eq!(
        try_to_buy(&shop, "app", 0, &address("FR")).unwrap().status,
        422
    );
    let checkout = checkout_of(
        &shop,
        BTCPAY,
        try_to_buy(&shop, "app", 0, &address("DE"))
            .unwrap()
            .header("location"),
    );
    settle(&shop, BTCPAY, &checkout);
    let mut shop = shop;
    shop.restart();
    shop.settle();
    assert_has(Browser::sign_in(&shop).get("/tasks").text, "Am Ufer 1");
    assert_eq!(
        (
            &shop.get("/api/attention")["notices"],
            &shop.stats()["oldest_pending_intent_seconds"]
        ),
        (&json!([]), &Value::Null)
    );
    assert_has(
        shop.cli("orders export --state paid").ok(),
        "1 × The app,zoe@example.com,'=Zoë,,,Am Ufer 1,,Köln,,,DE",
    );

    let task = shop.list("tasks")[0]["id"].as_str().unwrap().to_owned();
    for _ in 0..2 {
        shop.cli(&format!("intents done {task} --note DHL-<42>"))
            .ok();
    }
    shop.settle();
    assert_has(
        shop.public(&shop.page_path(checkout.sale.order.as_ref().unwrap()))
            .text,
        "DHL-&lt;42&gt;",
    );
    let mail = shop.smtp.mailbox().mail.clone();
    assert_eq!((mail.len(), shop.list("tasks").len()), (2, 0));
    assert_has(&mail[1].message, "DHL-<42>");
}
