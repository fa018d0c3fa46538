//! Files as spreadsheets and people save them.

use crate::harness::*;

const CLEAN: &str = "id,amount,currency,email,product,quantity\n1001,1250.50,EUR,zoe@example.com,app,2\nZoë-2,19,USD,,,\n";

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}"
        .encode_utf16()
        .chain(text.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect()
}

fn import(shop: &Shop, what: &str, file: impl AsRef<[u8]>) -> Ran {
    shop.write("file.csv", file);
    shop.cli(&format!("{what} file.csv --json"))
}

#[test]
fn every_spelling_of_an_order_file_gives_the_same_orders() {
    let shop = Shop::new();
    assert_eq!(
        import(&shop, "orders import", CLEAN).json(),
        json!({ "added": 2, "known": 0 })
    );
    let spellings = [
        CLEAN.replace(',', ";").replace("1250.50", "1.250,50").replace('\n', "\r\n"),
        CLEAN.replace(',', "\t").replace("1250.50", "1\u{a0}250,5 €").replace("19", "$19.00"),
        CLEAN.replace("1250.50", "\"1,250.50\"").replace('\n', "\r"),
        CLEAN.replace(',', " | ").replace("app", "App").replace("EUR", "eur"),
        format!("\u{feff}Orders, March;;\n\n{}\n,,,,,\n", CLEAN.replace("id,amount,currency,email", "Order ID, AMOUNT ,Currency,E-mail")),
        format!("sep=,\n{}", CLEAN.replace("app,2", "app,2.0").trim_end()),
        "note,currency,amount,id,quantity,product,email\n\"two\nlines\",EUR,1250.5,1001,2,app,zoe@example.com\n\n,USD,19,Zoë-2\n".to_owned(),
    ];
    // Anything read differently would conflict with the clean file's orders, or add to them.
    for file in spellings
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16(CLEAN)])
    {
        assert_eq!(
            with(
                &import(&shop, "orders import", &file).json(),
                json!({ "ignored_columns": [] })
            ),
            json!({ "added": 0, "known": 2, "ignored_columns": [] }),
            "{}",
            String::from_utf8_lossy(&file)
        );
    }
}

#[test]
fn a_doubtful_order_file_is_refused_whole_with_each_line_and_cause() {
    let shop = Shop::new();
    let file = "id;amount;currency;quantity\ngood;5;USD\n\na;1,250;USD\nb;1.250;EUR\nc;1,25,0;USD\nd;;USD\n1,23457E+11;5;USD\ne;€5;USD\nf;5;USD;2\ng;5;USD;;9\nh;2,1E-05;BTC\n";
    let said = import(&shop, "orders import", file).failed();
    let causes = [
        "\"1,250\" is ambiguous: it could mean 1250 or 1.25",
        "is ambiguous",
        "is not an amount",
        "is empty",
        "rounded",
        "not an amount in USD",
        "without a product",
        "more cells",
        "may have rounded",
    ];
    for (line, cause) in (4..).zip(causes) {
        assert_has(
            said.lines()
                .find(|said| said.starts_with(&format!("line {line}: ")))
                .unwrap_or(&said),
            cause,
        );
    }
    assert_has(
        import(
            &shop,
            "orders import",
            "id,amount,currency\ngood,5,USD\ngood,6,USD\n",
        )
        .failed(),
        "line 3: its id is on line 2 too, with a different amount",
    );
    assert_has(
        import(&shop, "orders import", "id,amount,currency\na,1,250,USD\n").failed(),
        "more cells",
    );
    assert_has(
        import(
            &shop,
            "orders import",
            "id,currency,amount,note\na,EUR,19,90,\n",
        )
        .failed(),
        "more cells",
    );
    let open_quote = "id\tamount\tcurrency\tnote\na\t5\tUSD\t\"rush\nb\t5\tUSD\t\n";
    assert_has(
        import(&shop, "orders import", open_quote).failed(),
        "line 2: a quote is not closed",
    );
    assert_has(
        import(
            &shop,
            "orders import",
            b"id,amount,currency\nZo\xeb,5,USD\n",
        )
        .failed(),
        "UTF-8",
    );
    assert_has(
        import(&shop, "orders import", "1001,5,USD\n").failed(),
        "no header row",
    );
    assert_has(
        import(&shop, "orders import", vec![b'x'; (32 << 20) + 1]).failed(),
        "32 MiB",
    );
    assert_eq!(shop.cli("status --json").json()["orders"]["open"], 0);

    import(
        &shop,
        "orders import",
        "id,amount,currency\na,1.250,KWD\nb,\"0,125\",BTC\nc,\"1,250,000\",SATS\n",
    )
    .ok();
    assert_eq!(
        ["a", "b", "c"]
            .map(|id| shop.cli(&format!("orders show {id} --json")).json()["amount"].clone()),
        ["1.250", "0.125", "1250000"]
    );
}

#[test]
fn every_spelling_of_a_key_file_gives_the_same_keys_or_names_the_doubt() {
    let shop = Shop::new().with("products.app.keys = 'pool'");
    assert_eq!(
        import(&shop, "keys import app", "AB-12\ncd-34\n").json()["added"],
        2
    );
    let spellings = [
        "\u{feff}AB-12\r\n\r\n  cd-34  ",
        "\"AB-12\",,\r\"cd-34\",,\r,,",
        "AB-12;\ncd-34;\n",
        "Keys for March\n\nLicence Key\nAB-12\ncd-34\n",
        "batch;KEY\n1;AB-12\n1;cd-34\n",
    ];
    for file in spellings
        .map(|text| text.as_bytes().to_vec())
        .into_iter()
        .chain([utf16("AB-12\ncd-34\n")])
    {
        let imported = import(&shop, "keys import app", &file).json();
        assert_eq!(
            (&imported["added"], &imported["known"]),
            (&json!(0), &json!(2)),
            "{}",
            String::from_utf8_lossy(&file)
        );
    }
    for (file, cause) in [
        ("Keys for March\nEF-56\n", "line 1: it has a space"),
        ("Export\nEF-56\n", "looks like a heading"),
        ("Export\nEF-56\nGH-IJ\nKL-90\n", "looks like a heading"),
        (
            "Serial Number,Activation Key\n1,EF-56\n",
            "columns could be `key`",
        ),
        ("Licence,Unlock Key\nPro,EF-56\n", "columns could be `key`"),
        ("EF-56\nkey\nGH-78\n", "line 1: it looks like a key"),
        ("EF-56,GH-78\n", "several cells"),
        ("\"EF-56\nGH-78\n", "line 1"),
        ("\n", "no key"),
    ] {
        assert_has(import(&shop, "keys import app", file).failed(), cause);
    }
    assert_eq!(
        shop.cli("stock list --json").json()["items"][0]["keys_left"],
        2
    );
}

#[test]
fn an_imported_order_is_paid_by_a_payment_that_was_waiting() {
    let shop = Shop::started();
    shop.pay(STRIPE, &sale("25.00 USD").for_order("O42"));
    assert_eq!(
        shop.admin(
            "POST",
            "/api/orders",
            &[],
            Some(b"id,amount,currency,product\nO42,25,USD,app")
        )
        .json()["added"],
        1
    );
    shop.assert_once("O42");
}

#[test]
fn an_amount_may_carry_a_symbol_that_has_small_letters() {
    let shop = Shop::new();
    import(
        &shop,
        "orders import",
        "id;amount;currency\na;100 zł;PLN\nb;100 Kč;CZK\nc;100 kr;SEK\n",
    )
    .ok();
    for id in ["a", "b", "c"] {
        assert_eq!(
            shop.cli(&format!("orders show {id} --json")).json()["amount"],
            "100.00"
        );
    }
}

#[test]
fn no_column_is_dropped_in_silence() {
    let shop = Shop::new().with("products.app.keys = 'pool'");
    for column in ["key", "State"] {
        let said = import(
            &shop,
            "orders import",
            format!("id,amount,currency,{column}\na,5,USD,x\n"),
        )
        .failed();
        assert_has(said, &format!("column \"{column}\" would be lost"));
    }
    shop.write(
        "orders.csv",
        "id,amount,currency,Note,Empty\na,5,USD,rush,\n",
    );
    assert_has(
        shop.cli("orders import orders.csv").ok(),
        "Columns that were not read: Note.",
    );
    shop.write("keys.csv", "batch,key,status\n7,AB-12,unused\n");
    assert_has(
        shop.cli("keys import app keys.csv").ok(),
        "Columns that were not read: batch, status.",
    );
}

#[test]
fn what_looks_sold_or_is_unlike_the_rest_is_not_pooled() {
    let shop = Shop::new().with("products.app.keys = 'pool'");
    for (file, cause) in [
        (
            "Purchase Email,License Key\nzoe@example.com,AB-12\n",
            "line 2: its \"Purchase Email\" suggests",
        ),
        (
            "key;To\nAB-12;\nCD-34;zoe@example.com\n",
            "line 3: its \"To\" suggests",
        ),
        (
            "key,Redeemed\nAB-12,yes\n",
            "suggests that this key was sold",
        ),
        ("key,Product\nAB-12,app\nCD-34,game\n", "several products"),
        (
            "Batch-2027-01\nAB12-CD34-EF56\n",
            "line 1: it looks like a heading",
        ),
        ("Batch-2027-01\nXK3F9-2B7C-9Q\nYK3F9-2B7C-9Q\n", "line 1"),
        (
            "BATCH-2027-01\nAB12-CD34-EF56\nGH12-IJ34-KL56\n",
            "line 1: it is unlike",
        ),
        (
            "key\nAB12-CD34\nGH12-IJ34\nBATCH-2\nMN12-OP34\n",
            "line 4: it is unlike",
        ),
    ] {
        assert_has(import(&shop, "keys import app", file).failed(), cause);
    }
    let counted: String = (1..=120).map(|number| format!("KEY-{number}\n")).collect();
    assert_eq!(
        import(&shop, "keys import app", counted).json()["keys_left"],
        120
    );
}

#[test]
fn a_pool_can_be_listed_and_cleaned_with_the_export_that_spoilt_it() {
    let shop = Shop::new().with("products.app.keys = 'pool'").start();
    import_keys(&shop, 0..4);
    shop.buy(STRIPE, "O42");
    let export = "Purchase Email,License Key\na@example.com,KEY-0000\nb@example.com,KEY-0002\nc@example.com,OTHER\n";
    assert_eq!(
        import(&shop, "keys remove app", export).json(),
        json!({ "removed": 1, "sold": 1, "unknown": 1 })
    );
    assert_eq!(shop.cli("keys list app").ok(), "KEY\nKEY-0001\nKEY-0003\n");
    assert!(is_key_valid(&shop, "O42"));

    let first = shop.get("/api/products/app/keys?limit=1");
    let rest = shop.list(&format!(
        "products/app/keys?cursor={}",
        first["next"].as_str().unwrap()
    ));
    assert_eq!(
        [&first["items"][0]["key"], &rest[0]["key"]],
        ["KEY-0001", "KEY-0003"]
    );
    assert_eq!(
        shop.admin(
            "POST",
            "/api/products/app/keys/remove",
            &[],
            Some(b"KEY-0003")
        )
        .json()["removed"],
        1
    );
}
