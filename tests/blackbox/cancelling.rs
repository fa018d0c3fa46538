//! Unpaid orders that expire or are cancelled.

use crate::{buy_links::selling_shop, harness::*};

#[test]
fn an_order_expires_or_is_cancelled_once_and_takes_payments_later() {
    let shop = selling_shop("", 1);
    let put = |id: &str, more: Value| {
        shop.call(
            "PUT",
            &format!("/api/orders/{id}"),
            with(
                &json!({ "amount": "25", "currency": "USD", "items": [{ "product": "app" }] }),
                more,
            ),
        )
        .status
    };
    assert_eq!(
        [
            put("old", json!({ "expires_at": "2020-01-01T00:00:00Z" })),
            put("O42", json!({})),
            put("O43", json!({}))
        ],
        [201; 3]
    );
    shop.call(
        "POST",
        "/api/orders/O42/checkout",
        json!({ "source": STRIPE }),
    );
    assert_has(shop.public("/buy/app").text, "Sold out");
    for _ in 0..2 {
        shop.cli("orders cancel O42").ok();
    }
    shop.settle();
    assert_eq!(stage(&shop, &shop.page_path("old")), "cancelled");
    assert_has(shop.public("/buy/app").text, "1 left");

    let payment = shop.pay(STRIPE, &sale("25.00 USD"));
    assert_eq!(
        [
            put("O43", json!({ "payments": [payment] })),
            put("O43", json!({}))
        ],
        [200; 2]
    );
    shop.settle();
    assert_eq!(
        (
            heard(&shop).as_str(),
            shop.post("/api/orders/O43/cancel").status
        ),
        ("cancelled cancelled paid", 409)
    );
}
