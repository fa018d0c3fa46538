//! Orders that no payment pays: gifts, cash and customers from another platform.

use crate::harness::*;

#[test]
fn a_gift_is_delivered_once_and_books_nothing() {
    let shop = Shop::started();
    let id = shop
        .cli("orders give app --email zoe@example.com --json")
        .json()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_has(
        shop.cli("orders give app --email Zoe@example.com").ok(),
        "had it already",
    );
    shop.assert_delivered_once(&id);
    assert_eq!(shop.ledger(), [""; 0]);
}

#[test]
fn an_order_that_was_paid_in_cash_is_delivered_once_and_a_later_payment_is_held() {
    let shop = Shop::started();
    let payment = shop.checkout(STRIPE, "O42");
    for _ in 0..2 {
        shop.cli("orders mark-paid O42").ok();
    }
    shop.tell(STRIPE, &payment, Step::Settle);
    assert_held(&shop, &payment, "duplicate_payment", "already paid");
    shop.tell(STRIPE, &payment, refund("25.00"));
    shop.assert_delivered_once("O42");
}

const SALES: &str = "\
Purchase ID,Item Name,Purchase Email,Buyer Email,Refunded?,Fully Refunded?,Disputed?,Dispute Won?,Recurring Charge?,Subscription End Date,License Key,License Key Enabled?
a==,The app,a@example.com,,0,0,0,0,0,,GOOD-1,1
b==,The app,b@example.com,,1,0,1,1,0,,PARTLY-2,1
c==,The app,c@example.com,,1,1,0,0,0,,REFUNDED-3,1
d==,The app,d@example.com,,0,0,1,0,0,,DISPUTED-4,1
e==,The app,e@example.com,,0,0,0,0,0,,DISABLED-5,0
f==,The app,f@example.com,,0,0,0,0,0,2020-01-31,ENDED-6,1
g==,The app,a@example.com,,0,0,0,0,1,,GOOD-1,1
Totals,,,,,,,,,,,
";

#[test]
fn gumroads_export_brings_in_each_key_as_it_stood_and_sends_nothing() {
    let shop = Shop::new()
        .with("effects.ship.on = ['order.paid', 'order.ended', 'order.revoked']")
        .start();
    shop.write("sales.csv", SALES);
    assert_has(
        shop.cli("customers import sales.csv").ok(),
        "Added 6 customers",
    );
    assert_has(
        shop.cli("customers import sales.csv").ok(),
        "6 known already",
    );
    let is_valid = |key| shop.key_call("check", json!({ "key": key })).json()["valid"] == true;
    assert_eq!(
        [
            "good 1",
            "PARTLY-2",
            "REFUNDED-3",
            "DISPUTED-4",
            "DISABLED-5",
            "ENDED-6"
        ]
        .map(is_valid),
        [true, true, false, false, false, false]
    );
    shop.settle();
    assert_eq!(
        (
            shop.receiver.count(),
            shop.smtp.mailbox().mail.len(),
            shop.ledger().len()
        ),
        (0, 0, 0)
    );
}

#[test]
fn a_file_of_customers_with_a_mistake_changes_nothing() {
    let shop = Shop::started();
    for (file, cause) in [
        (
            "email,product,key\na@example.com,app,K-1\nb@example.com,app,K-1",
            "line 3: line 2 has the same",
        ),
        (
            "email,product\na@example.com,app\nb@example.com,poster",
            "line 3: product",
        ),
        (
            "email,product,valid_until\na@example.com,app,03/04/2027",
            "year first",
        ),
        (
            "email,product,status\na@example.com,app,refunded",
            "may say who has lost access",
        ),
    ] {
        shop.write("customers.csv", file);
        assert_has(shop.cli("customers import customers.csv").failed(), cause);
    }
    assert_eq!(shop.list("orders").len(), 0);
}

#[test]
fn a_customers_key_leaves_the_pool_in_any_letter_case_before_another_row_can_draw_it() {
    let shop = Shop::new().with("products.app.keys = 'pool'").start();
    import_keys(&shop, 0..4);
    let rows =
        "id,email,key\nx,x@example.com,\ny,y@example.com,KEY-0000\nz,z@example.com,key-0001\n";
    shop.write("customers.csv", rows);
    shop.cli("customers import customers.csv --product app")
        .ok();
    assert_eq!(shop.order("x")["keys"][0]["key"], "KEY-0002");
}

#[test]
fn a_row_that_comes_again_with_a_key_from_the_pool_is_not_taken_as_known() {
    let shop = Shop::new().with("products.app.keys = 'pool'").start();
    import_keys(&shop, 0..4);
    let import = |heading: &str| {
        shop.write(
            "customers.csv",
            format!("id,email,{heading}\nann,ann@example.com,KEY-0003\n"),
        );
        shop.cli("customers import customers.csv --product app")
    };
    import("remark").ok();
    assert_has(import("key").failed(), "imported before with other details");
}

#[test]
fn a_pass_that_is_imported_with_no_end_date_is_counted_as_never_ending() {
    let shop = Shop::new().with("products.app.term = '30d'").start();
    shop.write(
        "sales.csv",
        "email,product,key,valid_until\na@example.com,app,OPEN-1,\nb@example.com,app,DATED-2,2099-01-31\n",
    );
    assert_has(
        shop.cli("customers import sales.csv").ok(),
        "never ends here: 1.",
    );
}

#[test]
fn keys_that_differ_in_where_their_dashes_stand_are_each_sold() {
    let shop = Shop::new().with("products.app.keys = 'pool'").start();
    shop.write("keys.txt", "KEY-1-23\nKEY-12-3\n");
    shop.cli("keys import app keys.txt").ok();
    for (email, key) in [
        ("ann@example.com", "KEY-1-23"),
        ("bob@example.com", "KEY-12-3"),
    ] {
        let order = shop.cli(&format!("orders give app --email {email} --json"));
        assert_eq!(order.json()["keys"][0]["key"], key);
    }
}
