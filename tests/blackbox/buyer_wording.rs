//! What the buyer reads is true.

use crate::harness::*;

fn page(shop: &Shop, order: &str) -> String {
    shop.public(&shop.page_path(order)).text
}

#[test]
fn with_no_name_or_address_of_its_own_the_shop_goes_by_its_sender() {
    let shop = Shop::started();
    let front = shop.public("/");
    assert_eq!(front.status, 200);
    assert_has(front.text, "shop@example.com");
}

#[test]
fn a_buyer_is_told_to_send_the_rest_only_while_the_invoice_is_open() {
    let shop = Shop::started();
    let invoice = shop.btcpay.open(&app("25.00 USD", 1));
    for (status, kind, advice) in [
        ("New", "InvoiceReceivedPayment", "send the rest"),
        ("Expired", "InvoiceExpired", "send nothing more"),
    ] {
        shop.change_invoice(&invoice, status, "20.00", kind);
        let text = shop.public(&format!("/return/btcpay/{invoice}")).text;
        assert_has(&text, "5.00 USD short");
        assert_has(&text, advice);
    }
}

#[test]
fn a_dismissed_payment_says_that_it_bought_nothing_and_a_failed_one_keeps_looking() {
    let shop = Shop::started();
    shop.buy(BTCPAY, "O42");
    let second = shop.pay(BTCPAY, &sale("25.00 USD").for_order("O42"));
    let short = shop.pay(BTCPAY, &app("22.00 USD", 1));
    for (payment, expected) in [(second, "duplicate"), (short, "declined")] {
        shop.cli(&format!("payments dismiss {payment}")).ok();
        assert_eq!(stage(&shop, &format!("/return/btcpay/{payment}")), expected);
    }

    let failed = shop.btcpay.open(&app("25.00 USD", 1));
    shop.tell(BTCPAY, &failed, Step::Fail);
    assert_has(
        shop.public(&format!("/return/btcpay/{failed}")).text,
        "http-equiv=\"refresh\"",
    );
}

#[test]
fn the_page_shows_what_was_paid_and_refunded_and_not_the_list_price() {
    let shop = Shop::started();
    let payment = shop.pay(STRIPE, &app("20.00 USD", 1));
    shop.cli(&format!("payments accept {payment}")).ok();
    shop.tell(STRIPE, &payment, refund("5.00"));
    let text = page(&shop, &payment);
    assert_has(&text, "<span>Paid</span> <span>20.00 USD");
    assert_has(&text, "<span>Refunded</span> <span>5.00 USD");
    assert_lacks(&text, "25.00");
}

#[test]
fn a_download_is_spent_by_what_was_fetched_however_it_is_split() {
    let shop = Shop::new().with("public_url = 'https://pay.example.com'\nproducts.app = { file = 'app.bin', download_limit = 1 }");
    shop.write("app.bin", "x".repeat(1000));
    let shop = shop.start();
    let payment = shop.buy(STRIPE, "O42");
    let url = format!(
        "{}{}/files/app",
        shop.server().public,
        shop.page_path("O42")
    );
    let get = |range| request("GET", &url, &[("range", range)], None);

    assert_eq!(
        ["bytes=0-1", "bytes=0-1", "bytes=1-"].map(|range| get(range).status),
        [206; 3]
    );
    let closed = (0..3)
        .map(|_| get("bytes=1-"))
        .find(|answer| answer.status == 410)
        .unwrap();
    for part in ["have been used", "O42", "Back to your order"] {
        assert_has(&closed.text, part);
    }

    shop.tell(STRIPE, &payment, refund("25.00"));
    let refunded = get("bytes=0-").text;
    assert_has(&refunded, "was refunded");
    assert_lacks(&refunded, "opened again");
}

#[test]
fn a_key_is_found_as_people_type_it_and_a_link_with_a_trailing_slash() {
    let shop = Shop::started();
    shop.buy(STRIPE, "O42");
    let key = shop.order("O42")["keys"][0]["key"]
        .as_str()
        .unwrap()
        .to_owned();

    for typed in [
        key.replace('-', ""),
        key.replace('-', " -\n").to_lowercase(),
        key.replace('1', "I").replace('0', "O"),
    ] {
        let answer = shop.key_call("check", json!({ "key": typed }));
        assert_eq!(answer.json()["valid"], true, "{typed}");
    }

    let path = shop.page_path("O42");
    assert!(
        path.ends_with(
            shop.public(&format!("{path}/"))
                .header("location")
                .trim_start_matches('.')
        )
    );
}

#[test]
fn the_owners_own_email_of_a_sale_names_the_items_and_the_buyer() {
    let shop = Shop::new()
        .with("effects.receipt.to = 'owner@example.com'")
        .start();
    shop.pay(STRIPE, &app("25.00 USD", 1));
    let message = shop.smtp.mailbox().mail[0].message.replace("=\n", "");
    assert_has(&message, "The app");
    assert_has(&message, "buyer@example.com");
}

#[test]
fn a_buyer_who_gave_no_address_and_has_seen_their_page_needs_no_receipt() {
    let shop = Shop::started();
    let invoice = shop.pay(
        BTCPAY,
        &Sale {
            email: None,
            ..app("25.00 USD", 1)
        },
    );
    assert_eq!(shop.intent(&invoice, "receipt")["state"], "pending");
    assert_eq!(
        shop.public(&format!("/return/btcpay/{invoice}")).status,
        303
    );
    assert_has(page(&shop, &invoice), "Your key");
    until("the receipt has stopped waiting", || {
        shop.intent(&invoice, "receipt")["state"] != "pending"
    });
    assert_has(shop.cli("status").ok(), "Nothing needs you");
}
