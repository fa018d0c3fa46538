//! The owner finds an order by whatever the buyer sent, and can read the ledger.

use crate::harness::*;

fn found(shop: &Shop, text: &str) -> Vec<Value> {
    let orders = shop.list(&format!("orders?{}", form(&[("q", text)])));
    orders.iter().map(|order| order["id"].clone()).collect()
}

#[test]
fn search_takes_what_a_buyer_would_write_and_puts_an_exact_match_first() {
    let shop = Shop::started();
    shop.register("ORD-77", "25.00 USD");
    let buyer = Sale {
        name: Some("Zoë Müller".into()),
        email: Some("émile@example.com".into()),
        ..sale("25.00 USD")
    };
    shop.pay(STRIPE, &buyer.for_order("ORD-77"));
    let link = shop.order("ORD-77")["page_url"]
        .as_str()
        .unwrap()
        .to_owned();
    for text in [
        "#ORD-77",
        "ord-77",
        "zoë",
        "Müller",
        "ÉMILE@example.com",
        "Zoë Müller <émile@example.com>",
        &link,
    ] {
        assert_eq!(found(&shop, text), ["ORD-77"], "{text}");
    }

    shop.register("ORD-770", "25.00 USD");
    assert_eq!(found(&shop, "ord-77"), ["ORD-77", "ORD-770"]);
}

#[test]
fn the_ledger_page_has_totals_exports_what_it_shows_and_explains_a_bad_filter() {
    let shop = Shop::started();
    let payment = shop.buy(STRIPE, "O42");
    shop.tell(STRIPE, &payment, refund("6.00"));
    let browser = Browser::sign_in(&shop);
    assert_has(browser.get("/ledger").text, "19.00");

    let period = "from=2020-01-01&to=2020-01-31";
    let page = browser.get(&format!("/ledger?{period}")).text;
    assert_lacks(&page, "19.00");
    assert_has(&page, "formaction=\"/ledger.csv\"");
    let export = browser.get(&format!("/ledger.csv?{period}"));
    assert_has(export.header("content-disposition"), "2020-01-01");
    assert_eq!(export.text.lines().count(), 1);

    for query in ["from=2027-02-01&to=2027-01-01", "limit=abc"] {
        assert_has(
            browser
                .get(&format!("/ledger?{query}"))
                .header("content-type"),
            "text/html",
        );
    }
}

#[test]
fn the_order_list_shows_the_items_and_the_buyer_of_a_held_order() {
    let shop = Shop::started();
    shop.pay(STRIPE, &app("20.00 USD", 1));
    let list = Browser::sign_in(&shop).get("/orders").text;
    assert_has(&list, "The app");
    assert_has(&list, "buyer@example.com");
}

#[test]
fn a_search_with_too_many_matches_says_so_and_still_finds_the_exact_one() {
    let shop = Shop::started();
    let rows: String = (0..6000)
        .map(|number| format!("n{number},1,USD\n"))
        .collect();
    shop.write("orders.csv", format!("id,amount,currency\nn,1,USD\n{rows}"));
    shop.cli("orders import orders.csv").ok();
    for (text, is_cut, first) in [("n", true, "n"), ("n1", true, "n1"), ("n59", false, "n59")] {
        let page = shop.get(&format!("/api/orders?q={text}"));
        assert_eq!(
            (page["is_cut"] == true, &page["items"][0]["id"]),
            (is_cut, &json!(first))
        );
    }
    assert_eq!(found(&shop, "n1")[1], "n1999");
}
