//! A bad configuration stops start-up with its line and its mend, and never prints a secret.

use crate::harness::*;

#[test]
fn a_secret_file_may_end_in_a_newline_and_a_secret_may_come_from_the_environment() {
    let mut shop = Shop::new().with("sources.stripe.secret = { file = 'secret.txt' }");
    shop.write("secret.txt", format!("{SECRET}\r\n"));
    shop = shop
        .start()
        .with("sources.btcpay.secret = { env = 'SHOP_SECRET' }");
    shop.restart_with(&[("SHOP_SECRET", SECRET)]);
    shop.buy(STRIPE, "a");
    shop.buy(BTCPAY, "b");
    assert_eq!(shop.receiver.count(), 2);
}

#[test]
fn mistakes_are_refused_with_their_line_and_cause() {
    let mistakes = [
        (
            "sources.stripe.secret = 'sk_live_HUSH'",
            "secret",
            "is a Stripe API key",
        ),
        (
            "sources.stripe.secrt = 'whsec_HUSH'",
            "secrt",
            "did you mean `secret`",
        ),
        ("sources.stripe.secret = ' '", "secret", "is empty"),
        (
            "sources.stripe.api_key = 'sk_test_HUSH'",
            "api_key",
            "other mode",
        ),
        (
            "sources.stripe.live = 'HUSH'",
            "live",
            "should be a boolean",
        ),
        ("sources.btcpay.live = true", "live", "does not apply"),
        (
            "sources.btcpay.api_key = { env = 'PAIDONCE_UNSET' }",
            "api_key",
            "PAIDONCE_UNSET is not set",
        ),
        ("admin_token = 'HUSH'", "admin_token", "at least 24"),
        (
            "products.app.price = '25,00 EUR'",
            "price",
            "is not an amount",
        ),
        (
            "public_url = 'https://pay.example.com'\nproducts.app.file = 'missing.pdf'",
            "file",
            "missing.pdf",
        ),
        (
            "smtp.url = 'smtp://me:HUSH@mail.example.com'",
            "url",
            "unencrypted",
        ),
        ("effects.ship.on = 'order.payed'", "on", "order.paid"),
        (
            "effects.ship.products = ['ap']",
            "products",
            "no [products.ap]",
        ),
        ("effects.ship.secret = 'HUSH'", "secret", "base64"),
        (
            "effects.receipt.text = '{% if %}'",
            "effects.receipt",
            "broken template",
        ),
        (
            "effects.receipt.subject = '{{ order.idd }}'",
            "effects.receipt",
            "undefined",
        ),
        (
            "effects.receipt.text = '{{ order.buyer.name }}'",
            "effects.receipt",
            "may be absent",
        ),
        (
            "effects.receipt.html = { file = 'missing.html' }",
            "html",
            "missing.html",
        ),
        (
            "effects.ship.body = '{\"text\": {{ summary }}}'",
            "effects.ship",
            "not JSON",
        ),
        (
            "effects.run = { on = 'order.paid', type = 'command', argv = ['./missing.sh'] }",
            "argv",
            "missing.sh",
        ),
    ];
    for (mistake, key, cause) in mistakes {
        let shop = Shop::new().with(mistake);
        let said = shop.cli("serve").failed();
        assert_has(&said, cause);
        assert_lacks(&said, "HUSH");
        let line: usize = said
            .split("line ")
            .nth(1)
            .and_then(|rest| rest.split(':').next()?.parse().ok())
            .unwrap_or_else(|| panic!("no line in: {said}"));
        assert_has(shop.config.to_string().lines().nth(line - 1).unwrap(), key);
    }
}

#[test]
fn broken_toml_is_not_quoted() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(
        dir.path().join("paidonce.toml"),
        "\u{feff}# saved by Notepad\r\nadmin_token = HUSH-with-no-quotes\r\n",
    )
    .unwrap();
    let said = run_in(dir.path(), &["serve"]).failed();
    assert_has(&said, "line 2");
    assert_lacks(&said, "HUSH");
}

#[test]
fn a_newer_or_foreign_database_is_refused_untouched() {
    let newer = Shop::new();
    newer.cli("status").ok();
    newer
        .database()
        .execute_batch("PRAGMA user_version = 99")
        .unwrap();
    let foreign = Shop::new();
    foreign
        .database()
        .execute_batch("CREATE TABLE recipes (name)")
        .unwrap();
    let text = Shop::new();
    text.write(
        "paidonce.db",
        "a shopping list, long enough to be taken for a header, and then some more".repeat(9),
    );

    for (shop, cause) in [
        (newer, "a newer paidonce wrote it"),
        (foreign, "another program's database"),
        (text, "not a database"),
    ] {
        let before = shop.read("paidonce.db");
        assert_has(shop.cli("serve").failed(), cause);
        assert_eq!(shop.read("paidonce.db"), before);
    }
}

#[test]
fn the_bundled_sqlite_has_the_fix_for_wal_resets() {
    assert!(rusqlite::version_number() >= 3_051_003);
}
