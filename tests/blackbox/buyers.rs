//! The buyer's page, the return link and downloads.

use crate::harness::*;

for_both_providers!(
    the_page_follows_a_purchase_from_the_return_link_to_a_refund,
    a_one_cent_claim_learns_nothing_of_the_order
);

fn selling_a_file() -> Shop {
    let shop = Shop::new()
        .with("public_url = 'https://pay.example.com'\nproducts.app = { file = 'the app.html', download_limit = 2 }");
    shop.write("the app.html", "0123456789");
    shop
}

fn return_link(shop: &Shop, kind: ProviderKind, payment: &str) -> String {
    format!("/return/{kind}/{}", shop.checkout_id(kind, payment))
}

fn the_page_follows_a_purchase_from_the_return_link_to_a_refund(kind: ProviderKind) {
    let shop = selling_a_file().start();
    let payment = shop.checkout(kind, "O42");
    let (link, page) = (return_link(&shop, kind, &payment), shop.page_path("O42"));
    assert_eq!([stage(&shop, &link), stage(&shop, &page)], ["waiting"; 2]);
    assert_has(shop.public(&link).text, "http-equiv=\"refresh\"");
    assert_eq!(shop.public(&format!("{page}/files/app")).status, 410);
    shop.tell(kind, &payment, Step::Processing);
    assert_eq!(stage(&shop, &page), "confirming");

    shop.tell(kind, &payment, Step::Settle);
    assert_eq!(shop.public(&link).header("location"), page);
    let (paid, key) = (
        shop.public(&page),
        shop.order("O42")["keys"][0]["key"]
            .as_str()
            .unwrap()
            .to_owned(),
    );
    assert_has(&paid.text, &key);
    [
        "http-equiv=\"refresh\"",
        "<script",
        "src=",
        "http://",
        "https://",
    ]
    .iter()
    .for_each(|part| assert_lacks(&paid.text, part));
    assert_eq!(
        ["cache-control", "referrer-policy", "x-robots-tag"].map(|name| paid.header(name)),
        ["no-store", "no-referrer", "noindex, nofollow"]
    );
    assert_eq!(shop.public(&format!("{page}/files/app")).text, "0123456789");

    shop.tell(kind, &payment, refund("25"));
    assert_eq!([stage(&shop, &link), stage(&shop, &page)], ["refunded"; 2]);
    assert_lacks(shop.public(&page).text, &key);
    assert_eq!(
        request(
            "GET",
            &format!("{}{page}/files/app", shop.server().public),
            &[("range", "bytes=1-")],
            None
        )
        .status,
        410
    );
}

fn a_one_cent_claim_learns_nothing_of_the_order(kind: ProviderKind) {
    let shop = selling_a_file()
        .with("effects.thanks = { on = 'payment.settled', type = 'email', text = 'Thanks {{ data | tojson }}' }")
        .start();
    shop.cli("orders add 1001 25.00 USD --item app").ok();
    let by = |email: &str, price| Sale {
        email: Some(email.to_owned()),
        ..sale(price).for_order("1001")
    };
    let mut thefts = vec![shop.pay(kind, &by("thief@example.com", "0.01 USD"))];
    shop.pay(kind, &by("real@example.com", "25.00 USD"));
    thefts.push(shop.pay(kind, &by("thief@example.com", "0.01 USD")));

    let order = shop.order("1001");
    assert_eq!(order["email"], "real@example.com");
    let mail = shop.smtp.mailbox().mail.clone();
    let mut seen: String = mail
        .iter()
        .filter(|mail| mail.to == ["thief@example.com"])
        .map(|mail| mail.message.replace("=\n", ""))
        .collect();
    assert_has(&seen, "Thanks");
    for theft in thefts {
        let answer = shop.public(&return_link(&shop, kind, &theft));
        assert_eq!(answer.status, 200);
        seen += &answer.text;
    }
    for secret in [
        order["keys"][0]["key"].as_str().unwrap(),
        &shop.page_path("1001")[8..],
        "real@example.com",
        "files/",
    ] {
        assert_lacks(&seen, secret);
    }
}

#[test]
fn the_return_link_stops_leading_to_the_order_after_a_day_and_tokens_cannot_be_guessed() {
    let shop = Shop::started();
    let payment = shop.buy(STRIPE, "O42");
    assert_eq!(
        stage(&shop, &format!("/return/stripe/{payment}")),
        "missing"
    );
    let earlier = (now() - 25 * 3600) * 1000;
    shop.database().execute_batch(&format!("UPDATE orders SET paid_at = {earlier}; UPDATE payments SET assessment = json_set(assessment, '$.settled_at', {earlier})")).unwrap();
    assert_eq!(
        stage(&shop, &return_link(&shop, STRIPE, &payment)),
        "received"
    );

    shop.register("O43", "25.00 USD");
    let (ours, theirs) = (shop.page_path("O43"), shop.page_path("O42"));
    let spliced = format!("{}{}", &ours[..32], &theirs[32..]);
    assert_eq!(
        [spliced.as_str(), "/orders/O42", "/return/nobody/x"].map(|path| shop.public(path).status),
        [404; 3]
    );
}

#[test]
fn a_short_or_held_payment_is_explained_and_markup_stays_text() {
    let shop = Shop::started();
    let short = shop.pay(BTCPAY, &app("22.00 USD", 1));
    assert_eq!(
        stage(&shop, &format!("/return/btcpay/{short}")),
        "review",
        "the buyer paid all that was asked"
    );
    let late = shop.btcpay.open(&app("25.00 USD", 1));
    shop.tell(BTCPAY, &late, Step::Fail);
    assert_eq!(stage(&shop, &format!("/return/btcpay/{late}")), "expired");
    shop.tell(BTCPAY, &late, Step::Late);
    assert_eq!(stage(&shop, &shop.page_path(&late)), "review");
    let impossible = shop.public("/return/btcpay/%3Cscript%3E");
    assert_eq!(impossible.status, 404);
    assert_lacks(impossible.text, "<script>");
}

#[test]
fn downloads_are_limited_resumable_expiring_and_renewable() {
    let shop = selling_a_file().start();
    shop.buy(STRIPE, "O42");
    let url = format!(
        "{}{}/files/app",
        shop.server().public,
        shop.page_path("O42")
    );
    let get = |headers| request("GET", &url, headers, None);

    assert_eq!(
        request("HEAD", &url, &[], None).header("content-length"),
        "10"
    );
    assert_eq!(
        [(); 3].map(|()| get(&[("range", "bytes=99-")]).status),
        [416; 3],
        "what delivers nothing costs nothing"
    );
    assert_has(
        get(&[]).header("content-disposition"),
        "attachment; filename=\"the app.html\"",
    );
    assert_eq!(
        [
            get(&[("range", "bytes=0-3")]).text,
            get(&[("range", "bytes=4-")]).text,
            get(&[("range", "bytes=8-")]).text
        ],
        ["0123", "456789", "89"]
    );
    assert_eq!(
        [get(&[]).status, get(&[("range", "bytes=99-,0-")]).status],
        [410; 2]
    );
    assert_has(shop.public(&shop.page_path("O42")).text, "has been used up");

    shop.cli("orders renew O42").ok();
    assert_eq!(get(&[]).status, 200);
    shop.database()
        .execute("UPDATE downloads SET renewed_at = 1, last_at = 1", [])
        .unwrap();
    assert_eq!(
        [get(&[]).status, get(&[("range", "bytes=4-")]).status],
        [410; 2]
    );
    assert_eq!(
        request("GET", &url.replace("/app", "/..%2Fpaidonce.db"), &[], None).status,
        404
    );
}

#[test]
fn a_gibibyte_is_streamed_in_constant_memory() {
    let shop = selling_a_file();
    std::fs::File::create(shop.path("the app.html"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    let shop = shop.start();
    shop.buy(STRIPE, "O42");
    let url = format!(
        "{}{}/files/app",
        shop.server().public,
        shop.page_path("O42")
    );
    let before = shop.server().peak_memory_mib();

    let mut response = ureq::get(url).config().proxy(None).build().call().unwrap();
    assert_eq!(
        std::io::copy(&mut response.body_mut().as_reader(), &mut std::io::sink()).unwrap(),
        1 << 30
    );
    let grown = shop.server().peak_memory_mib() - before;
    assert!(grown < 10, "memory grew by {grown} MiB");
    println!("memory grew by {grown} MiB");
}

#[test]
fn the_time_for_a_download_does_not_run_out_while_its_receipt_waits() {
    let shop = selling_a_file().with("products.app.keys = 'pool'").start();
    shop.buy(STRIPE, "O42");
    let long_ago = (now() - 31 * 86_400) * 1000;
    let backdate = format!(
        "UPDATE orders SET paid_at = {long_ago}; UPDATE entitlements SET granted_at = {long_ago}"
    );
    shop.database().execute_batch(&backdate).unwrap();
    let file = format!("{}/files/app", shop.page_path("O42"));
    assert_eq!(shop.public(&file).status, 410);

    import_keys(&shop, 0..1);
    shop.settle();
    assert_eq!(shop.public(&file).status, 200);
}
