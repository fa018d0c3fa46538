//! From nothing to a working shop: `serve`, `init`, `connect`, `doctor`, `demo` and `simulate`.

use std::os::unix::fs::PermissionsExt;

use paidonce::sandbox::{API_KEY, btcpay::STORE};

use crate::harness::*;

for_both_providers!(
    connect_makes_the_webhook_once_and_a_running_server_uses_its_secret,
    every_scenario_plays_against_the_users_configuration_and_touches_nothing_real
);

fn mode(path: &std::path::Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn init_writes_a_private_starter_and_replaces_only_an_unedited_one() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("paidonce.toml");
    assert_has(run_in(dir.path(), &["status"]).failed(), "paidonce init");
    assert_has(run_in(dir.path(), &["init"]).ok(), "Next:");
    let starter = std::fs::read_to_string(&path).unwrap();
    run_in(dir.path(), &["init"]).ok();
    assert_eq!(
        (std::fs::read_to_string(&path).unwrap(), mode(&path)),
        (starter.clone(), 0o600)
    );

    std::fs::write(&path, starter.replace("# shop_name", "shop_name")).unwrap();
    assert_has(
        run_in(dir.path(), &["init"]).failed(),
        "not an unedited starter",
    );
    // Its ports and database may have been set, as the package does.
    let on_free_ports = starter.replace(":8787", ":0").replace(":8788", ":0");
    std::fs::write(&path, &on_free_ports).unwrap();
    run_in(dir.path(), &["init"]).ok();
    assert_eq!(std::fs::read_to_string(&path).unwrap(), on_free_ports);
    let server = Server::start(dir.path(), &[]);
    until("it names the next step", || server.log().contains("Next: "));
    assert_lacks(server.log(), "sign-in");
    assert_eq!(
        ["paidonce.db", "paidonce.db-wal"].map(|name| mode(&dir.path().join(name))),
        [0o600; 2]
    );
    assert_has(
        run_in(dir.path(), &["serve"]).failed(),
        "a paidonce server is running on it",
    );
}

#[test]
fn two_commands_take_a_btcpay_store_to_an_emailed_key() {
    let (around, dir) = (Shop::new(), tempfile::tempdir().unwrap());
    let (url, smtp, path) = (
        around.btcpay.url(),
        around.smtp.url(),
        dir.path().join("paidonce.toml"),
    );
    let init = |key| {
        let source = [
            "init",
            "--provider",
            "btcpay",
            "--url",
            &url,
            "--store-id",
            STORE,
            "--api-key",
            key,
            "--connect",
        ];
        let rest = [
            "--shop-name",
            "Zoë's apps",
            "--support-email",
            "help@example.com",
            "--product",
            "app",
            "--price",
            "25.00 USD",
            "--keys",
            "--smtp-url",
            &smtp,
            "--from",
            "shop@example.com",
        ];
        run_in(dir.path(), &[&source[..], &rest].concat())
    };
    assert_has(init("a-wrong-key").failed(), "does not accept the api_key");
    assert!(!path.exists());
    assert_has(init(API_KEY).ok(), "Created the webhook");

    // Only so that tests can run side by side.
    std::fs::write(
        &path,
        std::fs::read_to_string(&path)
            .unwrap()
            .replace(":8787", ":0")
            .replace(":8788", ":0"),
    )
    .unwrap();
    let server = Server::start(dir.path(), &[]);
    let front_page = request("GET", &format!("{}/", server.public), &[], None).text;
    assert_has(&front_page, "s apps");
    assert_has(&front_page, "help@example.com");
    let secret = around.btcpay.records().webhooks[0]["secret"]
        .as_str()
        .unwrap()
        .to_owned();
    let invoice = around.btcpay.open(&app("25.00 USD", 1));
    let signed = around
        .btcpay
        .sign(&around.btcpay.step(&invoice, Step::Settle), &secret);
    assert_eq!(
        paidonce::sandbox::deliver(&format!("{}/webhooks/shop", server.public), &signed)
            .unwrap()
            .status,
        200
    );

    until("the receipt has come", || {
        around.smtp.mailbox().mail.len() == 1
    });
    let order = run_in(dir.path(), &["orders", "show", &invoice, "--json"]).json();
    assert_has(
        &around.smtp.mailbox().mail[0].message,
        order["keys"][0]["key"].as_str().unwrap(),
    );
}

fn connect_makes_the_webhook_once_and_a_running_server_uses_its_secret(kind: ProviderKind) {
    let shop = Shop::new()
        .with(&format!(
            "public_url = 'https://pay.example.com'\nsources.{kind}.secret = '-'"
        ))
        .start();
    let webhooks = || {
        if kind == BTCPAY {
            shop.btcpay.records().webhooks.clone()
        } else {
            shop.stripe.records().endpoints.clone()
        }
    };
    assert_has(shop.cli("doctor").failed(), "hears of no payment");
    let said = shop.cli(&format!("connect {kind}")).ok();
    let made = webhooks();
    let secret = made[0]["secret"].as_str().unwrap();
    assert_lacks(said, secret);
    assert_eq!(
        (
            &made[0]["url"],
            mode(&shop.path(&format!("paidonce.db.{kind}.secret")))
        ),
        (
            &json!(format!("https://pay.example.com/webhooks/{kind}")),
            0o600
        )
    );

    shop.btcpay
        .records()
        .webhooks
        .iter_mut()
        .for_each(|webhook| webhook["automaticRedelivery"] = json!(false));
    shop.stripe
        .records()
        .endpoints
        .iter_mut()
        .for_each(|endpoint| endpoint["status"] = json!("disabled"));
    assert_has(
        shop.cli("doctor").failed(),
        &format!("fix: run `paidonce connect {kind}`"),
    );
    assert_has(shop.cli(&format!("connect {kind}")).ok(), "Repaired");
    assert_has(shop.cli(&format!("connect {kind}")).ok(), "is in order");
    assert_eq!(webhooks(), made);
    shop.cli("doctor").ok();

    let event = shop
        .provider(kind)
        .step(&shop.checkout(kind, "O42"), Step::Settle);
    assert_eq!(
        shop.deliver(kind, &shop.provider(kind).sign(&event, secret))
            .unwrap()
            .status,
        200
    );
    shop.assert_once("O42");
}

#[test]
fn doctor_finds_missing_permissions_missing_alerts_and_a_broken_database() {
    let mut shop = Shop::started();
    shop.buy(STRIPE, "O42");
    shop.btcpay.records().permissions = vec!["canviewinvoices"];
    let report = shop.cli("doctor").ok();
    [
        "canviewpullpayments",
        "no effect would tell you of a held payment",
        "the clock agrees",
        "every invariant holds",
    ]
    .iter()
    .for_each(|part| assert_has(&report, part));

    shop.kill();
    shop.btcpay.records().permissions.clear();
    shop.database()
        .execute("UPDATE payments SET spent = 0", [])
        .unwrap();
    let report = shop.cli("doctor").failed();
    [
        "lacks btcpay.store.canviewinvoices",
        "a paid order has a good payment",
        "found 2 faults",
    ]
    .iter()
    .for_each(|part| assert_has(&report, part));
}

#[test]
fn doctor_finds_a_wrong_clock() {
    let answer =
        |_| Response::json(200, &json!([])).with_header("date", "Mon, 01 Jan 2024 00:00:00 GMT");
    let behind_the_times = paidonce::sandbox::wire::Server::http(0, answer).unwrap();
    let shop = Shop::new().with(&format!(
        "sources.btcpay.url = '{}'",
        behind_the_times.url()
    ));
    assert_has(
        shop.cli("doctor").failed(),
        "clock and the provider's differ",
    );
}

#[test]
fn the_demo_prints_its_counts_and_leaves_nothing_behind() {
    let dir = tempfile::tempdir().unwrap();
    let counts = binary(dir.path())
        .args(["demo", "--exit", "--json"])
        .env("TMPDIR", dir.path())
        .output()
        .unwrap()
        .stdout;
    assert_eq!(
        serde_json::from_slice::<Value>(&counts).unwrap(),
        json!({ "deliveries": 3, "events": 2, "orders_paid": 1, "calls_received": 1 })
    );
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

fn every_scenario_plays_against_the_users_configuration_and_touches_nothing_real(
    kind: ProviderKind,
) {
    let shop = Shop::new().with(&format!(
        "products.app.keys = 'pool'\nsources.{kind}.poll = '60s'"
    ));
    let late = if kind == BTCPAY { "held" } else { "paid" };
    let outcomes = [
        ("paid", "paid"),
        ("duplicate", "paid"),
        ("concurrent", "paid"),
        ("out-of-order", "paid"),
        ("underpaid", "held"),
        ("late", late),
        ("refund", "revoked"),
        ("lost-webhook", "paid"),
        ("bad-signature", ""),
    ];
    for (scenario, state) in outcomes {
        let report = shop
            .cli(&format!("simulate {scenario} --source {kind} --json"))
            .json();
        assert_eq!(
            report["orders"][0]["state"].as_str().unwrap_or_default(),
            state,
            "{scenario}"
        );
        assert_eq!(
            report["effects"].as_array().unwrap().len(),
            if ["paid", "revoked"].contains(&state) {
                2
            } else {
                0
            },
            "{scenario}"
        );
    }
    assert_has(
        shop.cli(&format!("simulate paid --source {kind}")).ok(),
        "Your key: TEST-KEY",
    );
    assert_eq!(
        (shop.receiver.count(), shop.smtp.mailbox().mail.len()),
        (0, 0)
    );

    shop.cli(&format!(
        "simulate duplicate --source {kind} --send-effects"
    ))
    .ok();
    assert_eq!(
        shop.receiver
            .calls()
            .iter()
            .map(|call| call.json()["test"].clone())
            .collect::<Vec<_>>(),
        [true]
    );
    assert_has(&shop.smtp.mailbox().mail[0].message, "Subject: [TEST]");
    assert!(
        !shop.path("paidonce.db").exists() && shop.provider(kind).trouble().requests.is_empty()
    );
}

#[test]
fn simulate_aims_real_duplicates_at_any_handler_and_says_what_the_replies_prove() {
    for (kind, header) in [(BTCPAY, "btcpay-sig"), (STRIPE, "stripe-signature")] {
        let shop = Shop::new();
        let aim = |scenario| {
            shop.cli(&format!(
                "simulate {scenario} --provider {kind} --url {}",
                shop.receiver.url()
            ))
        };
        assert_has(aim("duplicate").ok(), "What they do not");
        let calls = shop.receiver.calls();
        let identity = |call: usize| {
            [
                calls[call].json()["id"].clone(),
                calls[call].json()["originalDeliveryId"].clone(),
            ]
        };
        assert!(identity(0) == identity(1) && identity(0) != identity(2));
        assert_ne!(calls[0].header(header), calls[1].header(header));
        assert_has(
            aim("bad-signature").failed(),
            "did not refuse a forged event",
        );
    }
}
