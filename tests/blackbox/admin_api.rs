//! The admin API, and the commands that mirror it.

use crate::harness::*;

#[test]
fn every_admin_route_refuses_a_stranger_and_none_answers_on_the_public_port() {
    let shop = Shop::started();
    let document = shop.get("/api/openapi.json");
    let mut routes: Vec<(String, String)> = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        routes.extend(methods.as_object().unwrap().keys().map(|method| {
            (
                method.to_uppercase(),
                path.replace("{id}", "1").replace("{action}", "retry"),
            )
        }));
    }
    assert!(routes.len() > 30);
    let pages = [
        "",
        "search",
        "ledger.csv",
        "orders",
        "payments",
        "events",
        "intents",
        "ledger",
        "products",
        "sources",
        "orders/1",
        "payments/1",
        "events/1",
        "intents/1",
        "sources/stripe",
        "%61pi/stats",
        "sign-in/../api/stats",
    ];
    routes.extend(
        pages
            .map(|page| ("GET".to_owned(), format!("/{page}")))
            .into_iter()
            .chain([("POST".to_owned(), "/act".to_owned())]),
    );

    for (method, path) in routes {
        for credentials in [
            &[][..],
            &[("authorization", "Bearer not-the-token")],
            &[("cookie", "paidonce=1")],
        ] {
            assert_eq!(
                request(
                    &method,
                    &format!("{}{path}", shop.server().admin),
                    credentials,
                    None
                )
                .status,
                401,
                "{method} {path}"
            );
        }
        let on_public = request(
            &method,
            &format!("{}{path}", shop.server().public),
            &[("authorization", &format!("Bearer {TOKEN}"))],
            None,
        );
        // The public port has a front page of its own, for buyers.
        if path == "/" {
            assert_has(on_public.text, "Looking for your order?");
        } else {
            assert_eq!(on_public.status, 404, "{method} {path}");
        }
    }
}

#[test]
fn registering_is_safe_to_repeat_and_refuses_a_change() {
    let shop = Shop::started();
    let order = json!({ "amount": "19.00", "currency": "USD", "metadata": { "a": 1, "b": [2] } });
    let put = |changes| {
        shop.call("PUT", "/api/orders/a%2Fb%20%C3%AB", with(&order, changes))
            .status
    };
    assert_eq!(
        [
            put(json!({})),
            put(json!({ "amount": "19", "currency": "usd" }))
        ],
        [201, 200]
    );
    for change in [
        json!({ "amount": "19.01" }),
        json!({ "currency": "EUR" }),
        json!({ "email": "a@example.com" }),
        json!({ "metadata": {} }),
    ] {
        assert_eq!(put(change), 409);
    }
    assert_eq!(
        [
            &shop.list("orders")[0]["id"],
            &shop.order("a%2Fb%20%C3%AB")["amount"]
        ],
        ["a/b ë", "19.00"]
    );
}

#[test]
fn errors_name_the_field() {
    let shop = Shop::started();
    let deep = (0..40).fold(json!({}), |inner, _| json!({ "a": inner }));
    let mistakes = [
        ("amount", json!(19.0)),
        ("amount", json!("-1")),
        ("amount", json!("0")),
        ("amount", json!("1e3")),
        ("currency", json!("DOLLARS")),
        ("email", json!("nobody")),
        ("items", json!([{ "product": "yacht" }])),
        ("items", json!([{ "product": "app", "quantity": 0 }])),
        ("items", json!([{ "product": "app", "quantity": i64::MAX }])),
        ("payments", json!(["../x"])),
        ("metadata", deep),
        ("metadata", json!({ "a": "x".repeat(20_000) })),
        ("emial", json!("a@example.com")),
    ];
    for (field, value) in mistakes {
        let answer = shop.call(
            "PUT",
            "/api/orders/1",
            with(
                &json!({ "amount": "1", "currency": "USD" }),
                json!({ field: value }),
            ),
        );
        assert_eq!(
            (answer.status, &answer.json()["error"]["code"]),
            (422, &json!("invalid"))
        );
        assert!(
            answer.json()["error"]["message"]
                .as_str()
                .unwrap()
                .starts_with(field),
            "{}",
            answer.text
        );
    }
    assert_has(
        shop.call(
            "PUT",
            &format!("/api/orders/{}", "x".repeat(201)),
            json!({ "amount": "1", "currency": "USD" }),
        )
        .text,
        "id: ",
    );
    assert_has(
        shop.admin("GET", "/api/orders?state=happy", &[], None).text,
        "state: must be one of open",
    );
    assert_eq!(
        ["/api/orders/1", "/api/nothing", "/api/intents/x"]
            .map(|path| shop.admin("GET", path, &[], None).json()["error"]["code"].clone()),
        ["not_found"; 3]
    );
    assert_eq!(shop.stats()["orders"]["open"], 0);
}

#[test]
fn lists_page_filter_and_search() {
    let shop = Shop::started();
    (0..5).for_each(|number| _ = shop.register(&format!("O{number}"), "25.00 USD"));
    let payment = shop.stripe.open(&Sale {
        email: Some("Zoe@Example.com".into()),
        ..sale("25.00 USD").for_order("O3")
    });
    let event = shop.stripe.step(&payment, Step::Settle);
    shop.announce(STRIPE, &event);
    let ids = |query: &str| {
        shop.list(&format!("orders?{query}"))
            .iter()
            .map(|order| order["id"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };

    let first = shop.get("/api/orders?limit=3");
    let last = shop.get(&format!(
        "/api/orders?limit=3&cursor={}",
        first["next"].as_str().unwrap()
    ));
    assert_eq!(
        (
            &first["items"][2]["id"],
            &last["items"][0]["id"],
            &last["next"]
        ),
        (&json!("O2"), &json!("O1"), &Value::Null)
    );
    assert_eq!(ids("state=open"), ["O4", "O2", "O1", "O0"]);
    let key = shop.order("O3")["keys"][0]["key"]
        .as_str()
        .unwrap()
        .to_lowercase();
    for text in [
        "O3",
        &payment,
        event["id"].as_str().unwrap(),
        "zoe@ex",
        &key,
        shop.purchase(&payment).session["id"].as_str().unwrap(),
    ] {
        assert_eq!(ids(&format!("q={text}")), ["O3"], "{text}");
    }
    assert_eq!(ids("q=%25"), [""; 0]);
    assert_eq!(
        ["payments", "events", "intents", "ledger"]
            .map(|list| shop.list(&format!("{list}?q=O3")).len()),
        [1, 1, 2, 1]
    );
}

#[test]
fn commands_show_what_the_api_does_with_or_without_a_server() {
    let mut shop = Shop::started();
    let payment = shop.buy(BTCPAY, "O42");
    let pairs = [
        ("status".to_owned(), "/api/stats".to_owned()),
        (
            format!("payments show {payment}"),
            format!("/api/payments/{payment}"),
        ),
        ("payments list".into(), "/api/payments".into()),
        ("events show 1".into(), "/api/events/1".into()),
        ("events list".into(), "/api/events".into()),
        ("intents show 1".into(), "/api/intents/1".into()),
        (
            "intents list --state done".into(),
            "/api/intents?state=done".into(),
        ),
    ];
    let pairs = pairs.map(|(command, path)| (command, shop.get(&path)));
    shop.kill();
    for (command, expected) in pairs {
        assert_eq!(shop.cli(&format!("{command} --json")).json(), expected);
        assert!(!shop.cli(&command).ok().starts_with('{'));
    }
    assert_has(shop.cli("orders list").ok(), "O42");
    assert_has(shop.cli("completions zsh").ok(), "deliver-again");
    assert_eq!(
        ["orders show nothing", "orders frobnicate", "orders add 1"]
            .map(|command| shop.cli(command).code),
        [1, 2, 2]
    );
}

#[test]
fn metrics_show_the_states_and_the_age_of_pending_work_and_the_log_has_the_decision() {
    let shop = Shop::started();
    shop.cli("pause").ok();
    let payment = shop.buy(STRIPE, "O42");
    shop.database()
        .execute("UPDATE intents SET created_at = created_at - 5000000", [])
        .unwrap();

    let metrics = shop.admin("GET", "/metrics", &[], None).text;
    for line in [
        "paidonce_deliveries_total 1",
        "paidonce_orders{state=\"paid\"} 1",
        "paidonce_paused 1",
        "paidonce_oldest_pending_age_seconds{kind=\"intent\"} 50",
    ] {
        assert_has(&metrics, line);
    }
    let decision = format!(
        "stripe: payment {payment} after checkout.session.completed: 25.00 USD arrived; order \"O42\" is paid"
    );
    until("the decision is logged", || {
        shop.server().log().contains(&decision)
    });
}
