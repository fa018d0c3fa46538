//! Buy pages, reservations, and checkouts for a backend's orders.

use paidonce::sandbox::Created;

use crate::{harness::*, subscriptions::PLANS};

pub fn selling_shop(config: &str, stock: i64) -> Shop {
    let shop = Shop::new().with("products.app.buy = ['btcpay', 'stripe']\neffects.ship.on = ['order.paid', 'order.cancelled']").with(config).start();
    shop.cli(&format!("stock set app {stock}")).ok();
    shop
}

pub fn try_to_buy(
    shop: &Shop,
    product: &str,
    visitor: usize,
    fields: &[(&str, &str)],
) -> Option<Answer> {
    let request =
        paidonce::outbound::Request::post(format!("{}/buy/{product}", shop.server().public))
            .header("content-type", "application/x-www-form-urlencoded")
            .header(
                "x-forwarded-for",
                format!("10.0.{}.{}", visitor / 250, visitor % 250),
            );
    let client = paidonce::outbound::Client::new(&Default::default(), 60_000, 0, 1 << 20);
    client
        .send(request, Some(form(fields).as_bytes()))
        .ok()
        .map(Answer::from)
}

fn buy(shop: &Shop, kind: ProviderKind, visitor: usize) -> Answer {
    try_to_buy(
        shop,
        "app",
        visitor,
        &[
            ("source", kind),
            ("email", &format!("buyer{visitor}@example.com")),
        ],
    )
    .unwrap()
}

/// The checkout that the answer leads to.
#[track_caller]
pub fn checkout_of(shop: &Shop, kind: ProviderKind, url: &str) -> Created {
    shop.provider(kind)
        .created()
        .into_iter()
        .find(|created| url.ends_with(&created.id))
        .unwrap()
}

pub fn settle(shop: &Shop, kind: ProviderKind, checkout: &Created) {
    shop.tell(kind, checkout.payment.as_ref().unwrap(), Step::Settle);
}

/// Its time runs out at the provider and here, and no webhook tells of it.
pub fn run_out(shop: &Shop, checkout: &Created) {
    for created in [
        shop.btcpay.records().created.get_mut(&checkout.id),
        shop.stripe.records().created.get_mut(&checkout.id),
    ]
    .into_iter()
    .flatten()
    {
        created.expires_at = 0;
    }
    shop.database()
        .execute(
            "UPDATE checkouts SET check_at = 0, expires_at = 0 WHERE id = ?",
            [&checkout.id],
        )
        .unwrap();
}

for_both_providers!(
    a_buy_link_leads_through_the_checkout_to_the_goods_at_our_price,
    an_abandoned_seat_comes_free_and_late_money_for_it_is_held_once_it_is_resold,
    a_seat_stays_reserved_while_its_payment_confirms_or_its_provider_is_down,
    a_provider_that_fails_frees_the_seat_and_the_owner_is_told,
    a_backend_gets_one_checkout_however_often_it_asks,
    a_buy_link_sells_a_subscription,
);

fn a_buy_link_leads_through_the_checkout_to_the_goods_at_our_price(kind: ProviderKind) {
    let shop = selling_shop("", 12);
    let page = shop.public("/buy/app").text;
    ["25.00 USD", "12 left", "with bitcoin", "by card"]
        .iter()
        .for_each(|part| assert_has(&page, part));
    assert_eq!(
        (
            shop.list("orders").len(),
            shop.provider(kind).created().len()
        ),
        (0, 0)
    );

    let fields = [
        ("source", kind),
        ("email", "zoe@example.com"),
        ("quantity", "2"),
        ("token", "t"),
        ("price", "1"),
        ("amount", "1"),
    ];
    let urls: Vec<String> = std::thread::scope(|scope| {
        let clicks = [(); 2].map(|()| {
            scope.spawn(|| {
                try_to_buy(&shop, "app", 1, &fields)
                    .unwrap()
                    .header("location")
                    .to_owned()
            })
        });
        clicks.map(|click| click.join().unwrap()).to_vec()
    });
    let checkout = checkout_of(&shop, kind, &urls[0]);
    assert_eq!(
        (
            &urls[1],
            &checkout.sale.price,
            shop.provider(kind).created().len()
        ),
        (&urls[0], &money("50 USD"), 1)
    );
    assert_has(shop.public("/buy/app").text, "10 left");

    settle(&shop, kind, &checkout);
    let back = request("GET", &checkout.return_url, &[], None);
    assert_eq!(stage(&shop, back.header("location")), "paid");
    assert_eq!(
        (
            heard(&shop).as_str(),
            &shop.smtp.mailbox().mail[0].to[0][..]
        ),
        ("paid", "zoe@example.com")
    );
    assert_has(shop.public("/buy/app").text, "10 left");
}

fn an_abandoned_seat_comes_free_and_late_money_for_it_is_held_once_it_is_resold(
    kind: ProviderKind,
) {
    let shop = selling_shop("", 1);
    let mut abandoned = Vec::new();
    for visitor in 0..2 {
        abandoned.push(checkout_of(
            &shop,
            kind,
            buy(&shop, kind, visitor).header("location"),
        ));
        assert_eq!(buy(&shop, kind, 9).status, 409);
        run_out(&shop, &abandoned[visitor]);
        shop.settle();
    }
    assert_eq!(
        (
            shop.list("orders").len(),
            shop.list("orders?state=cancelled").len()
        ),
        (0, 2)
    );
    abandoned
        .iter()
        .for_each(|checkout| settle(&shop, kind, checkout));
    assert_held(
        &shop,
        abandoned[1].payment.as_ref().unwrap(),
        "sold_out",
        "none left",
    );
    assert_eq!(
        (
            heard(&shop).as_str(),
            shop.list("products")[0]["stock"].as_i64()
        ),
        ("cancelled cancelled paid", Some(0))
    );
}

fn a_seat_stays_reserved_while_its_payment_confirms_or_its_provider_is_down(kind: ProviderKind) {
    let shop = selling_shop("", 2);
    let [confirming, unknown] = [0, 1]
        .map(|visitor| checkout_of(&shop, kind, buy(&shop, kind, visitor).header("location")));
    shop.tell(kind, confirming.payment.as_ref().unwrap(), Step::Processing);
    run_out(&shop, &confirming);
    shop.settle();
    shop.provider(kind).trouble().outage = Some(502);
    run_out(&shop, &unknown);
    shop.settle();
    assert_has(shop.get("/api/attention"), "stays reserved");
    assert_has(shop.public("/buy/app").text, "Sold out");
}

fn a_provider_that_fails_frees_the_seat_and_the_owner_is_told(kind: ProviderKind) {
    let shop = selling_shop("", 1);
    shop.provider(kind).trouble().lost_replies = 1;
    let lost = buy(&shop, kind, 0);
    shop.provider(kind).trouble().outage = Some(403);
    for answer in [lost, buy(&shop, kind, 0)] {
        assert_eq!(answer.status, 503);
        assert_has(&answer.text, "nothing was charged");
        assert_has(&answer.text, "buyer0@example.com");
    }
    assert_has(shop.get("/api/attention"), "lacks a permission");
    shop.provider(kind).trouble().outage = None;
    assert_eq!(buy(&shop, kind, 1).status, 303);
    shop.settle();
    assert_eq!(shop.receiver.count(), 0);
}

fn a_backend_gets_one_checkout_however_often_it_asks(kind: ProviderKind) {
    let shop = selling_shop("", 1);
    let ask = |order: &str, source| {
        shop.call(
            "POST",
            &format!("/api/orders/{order}/checkout"),
            json!({ "source": source, "return_url": "http://127.0.0.1:1/thanks" }),
        )
    };
    ["O42", "O43"]
        .iter()
        .for_each(|order| _ = shop.register(order, "30.00 USD"));
    let url = ask("O42", kind).json()["url"].as_str().unwrap().to_owned();
    assert_eq!(ask("O42", kind).json()["url"], url);
    assert_eq!(
        [
            ask("O42", if kind == STRIPE { BTCPAY } else { STRIPE }).status,
            ask("O43", kind).status
        ],
        [409; 2]
    );

    run_out(&shop, &checkout_of(&shop, kind, &url));
    let second = checkout_of(
        &shop,
        kind,
        ask("O42", kind).json()["url"].as_str().unwrap(),
    );
    assert!(!url.ends_with(&second.id));
    settle(&shop, kind, &second);
    assert_eq!(
        (heard(&shop).as_str(), ask("O42", kind).status),
        ("paid", 409)
    );
}

fn a_buy_link_sells_a_subscription(kind: ProviderKind) {
    let shop = Shop::new()
        .with(PLANS)
        .with(&format!("products.pro.buy = ['{kind}']"))
        .start();
    let config = paidonce::config::Config::load(&shop.path("paidonce.toml")).unwrap();
    shop.provider(kind)
        .put_on_sale(&config.catalogue.for_sale["pro"]);
    let page = shop.public("/buy/pro").text;
    assert_has(&page, "every month");
    // Stripe's two prices differ in their period alone.
    assert_eq!(page.contains("every year"), kind == STRIPE);
    let answer = try_to_buy(
        &shop,
        "pro",
        0,
        &[("source", kind), ("email", "zoe@example.com")],
    )
    .unwrap();
    let checkout = checkout_of(&shop, kind, answer.header("location"));
    let (id, events) = shop.provider(kind).subscribe(&checkout.sale, false);
    shop.announce_all(kind, &events);
    assert_eq!(
        shop.order(&id)["id"].as_str(),
        checkout.sale.order.as_deref()
    );
    assert_eq!(
        (heard(&shop).as_str(), shop.list("orders").len()),
        ("paid", 1)
    );

    if kind == STRIPE {
        shop.stripe.records().subscriptions[&id].sale.email = Some("zoe@new.example".to_owned());
        shop.announce_all(kind, &shop.stripe.cycle(&id, Cycle::Renew));
        assert_eq!(shop.smtp.mailbox().mail[1].to, ["zoe@new.example"]);
    }
}

#[test]
fn two_hundred_buyers_racing_through_kills_and_expiries_get_twelve_tickets() {
    let mut shop = selling_shop("effects.ship.idempotent = true\neffects.receipt = '-'", 12);
    let mut payable = Vec::new();
    for round in 0..5 {
        let shown = parking_lot::Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            for visitor in round * 200..(round + 1) * 200 {
                let (shop, shown, kind) = (&shop, &shown, [BTCPAY, STRIPE][visitor % 2]);
                scope.spawn(move || {
                    let answer = try_to_buy(
                        shop,
                        "app",
                        visitor,
                        &[("source", kind), ("email", "zoe@example.com")],
                    );
                    if let Some(answer) = answer.filter(|answer| answer.status == 303) {
                        shown
                            .lock()
                            .push((kind, checkout_of(shop, kind, answer.header("location"))));
                        if round < 2 {
                            let _ = rustix::process::kill_process(
                                shop.server().pid,
                                rustix::process::Signal::KILL,
                            );
                        }
                    }
                });
            }
        });
        payable.extend(shown.into_inner());
        shop.restart();
        assert!(payable.len() as i64 + shop.stats()["orders"]["paid"].as_i64().unwrap() <= 12);
        // What a kill cut off, or kept from its buyer, runs out.
        shop.database()
            .execute("UPDATE checkouts SET check_at = 0 WHERE id IS NULL", [])
            .unwrap();
        for unseen in [BTCPAY, STRIPE]
            .iter()
            .flat_map(|kind| shop.provider(kind).created())
        {
            if payable.iter().all(|(_, shown)| shown.id != unseen.id) {
                run_out(&shop, &unseen);
            }
        }
        for (position, (kind, checkout)) in std::mem::take(&mut payable).into_iter().enumerate() {
            if round == 4 || position % 3 == 0 {
                settle(&shop, kind, &checkout)
            } else {
                run_out(&shop, &checkout)
            }
        }
        shop.settle();
    }
    let tickets: usize = shop
        .list("orders?state=paid")
        .iter()
        .map(|order| order["keys"].as_array().unwrap().len())
        .sum();
    assert_eq!(
        (
            tickets,
            shop.list("products")[0]["stock"].as_i64(),
            buy(&shop, STRIPE, 0).status
        ),
        (12, Some(0), 409)
    );
}

#[test]
fn one_visitor_cannot_empty_the_shelf_and_bad_input_makes_no_order() {
    let shop = selling_shop("", 12);
    let with_quantity = |quantity| {
        try_to_buy(
            &shop,
            "app",
            0,
            &[("source", STRIPE), ("quantity", quantity)],
        )
        .unwrap()
        .status
    };
    assert_eq!(
        ["0", "-1", "1.5", "7", "13", "6", "1"].map(with_quantity),
        [422, 422, 422, 422, 409, 303, 429]
    );
    assert_eq!(
        [1, 1, 1, 1].map(|visitor| buy(&shop, BTCPAY, visitor).status),
        [303, 303, 303, 429]
    );
    for fields in [
        [("source", BTCPAY), ("email", "")],
        [("source", "other"), ("email", "a@example.com")],
    ] {
        assert_eq!(try_to_buy(&shop, "app", 2, &fields).unwrap().status, 422);
    }
    assert_eq!(
        (shop.list("orders").len(), shop.public("/buy/other").status),
        (4, 404)
    );
}

#[test]
fn a_free_product_goes_once_to_the_address_given() {
    let shop = selling_shop("products.app = { price = '0 USD', buy = [] }", 12);
    let statuses: Vec<u16> = (0..11).map(|_| buy(&shop, "", 0).status).collect();
    assert_eq!((statuses[9], statuses[10]), (200, 429));
    shop.settle();
    assert_eq!(
        shop.smtp
            .mailbox()
            .mail
            .iter()
            .map(|mail| mail.to[0].as_str())
            .collect::<Vec<_>>(),
        ["buyer0@example.com"]
    );
}

#[test]
fn an_abandoned_orders_buyer_is_forgotten() {
    let shop = selling_shop("keep_bodies = '1s'", 1);
    let checkout = checkout_of(&shop, BTCPAY, buy(&shop, BTCPAY, 0).header("location"));
    run_out(&shop, &checkout);
    until("its details are erased", || {
        shop.order(checkout.sale.order.as_ref().unwrap())["email"].is_null()
    });
    assert_eq!(shop.payment(&checkout.id)["email"], Value::Null);
}

#[test]
fn doctor_names_a_product_whose_price_the_provider_lacks() {
    let shop = Shop::new()
        .with(PLANS)
        .with("products.pro.buy = ['stripe']")
        .start();
    assert_has(shop.cli("doctor").failed(), "product pro cannot be read");
}

#[test]
fn a_sale_that_no_receipt_covers_is_reported() {
    let config = "products.other = { name = 'Other', price = '1.00 USD' }
        effects.ship = '-'
        effects.receipt.products = ['other']";
    let shop = selling_shop(config, 1);
    buy(&shop, BTCPAY, 0);
    settle(&shop, BTCPAY, &shop.btcpay.created()[0]);
    assert_has(shop.cli("status").out, "no receipt covers");
}
