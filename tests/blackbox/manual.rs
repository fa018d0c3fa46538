//! The manual and the sample shops stay true.

use std::path::PathBuf;

use clap::Parser;
use paidonce::config::starter;

use crate::harness::{
    project::{files, root},
    *,
};

fn pages() -> Vec<(PathBuf, String)> {
    let readme = root().join("README.md");
    [
        files(&root().join("docs"), "md"),
        vec![(readme.clone(), std::fs::read_to_string(readme).unwrap())],
    ]
    .concat()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Runs `simulate paid` on a sample, which loads it and renders its effects, and reaches none of its addresses.
fn rehearse(sample: &str, arguments: &[&str]) -> Value {
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join("files")).unwrap();
    std::fs::copy(
        root().join("examples/shops/btcpay-ebook/files/field-guide.txt"),
        dir.path().join("files/field-guide.txt"),
    )
    .unwrap();
    let smtp = if sample.contains("\"email\"") && !sample.contains("[smtp]") {
        "\n[smtp]\nurl = 'smtp://127.0.0.1:1'\nfrom = 'shop@example.com'"
    } else {
        ""
    };
    let token = if sample.contains("admin_token") {
        String::new()
    } else {
        format!("admin_token = '{TOKEN}'\n")
    };
    std::fs::write(dir.path().join("paidonce.toml"), token + sample + smtp).unwrap();
    let variables = [
        ("PAIDONCE_ADMIN_TOKEN", TOKEN),
        ("BTCPAY_API_KEY", "key"),
        ("DOOR_TOKEN", "token"),
        ("GITHUB_AUTHORIZATION", "token"),
        ("DISCORD_AUTHORIZATION", "token"),
        ("STRIPE_API_KEY", "rk_live_key"),
        ("STRIPE_WEBHOOK_SECRET", SECRET),
        ("SHIP_SECRET", "whsec_c2hpcHNoaXBzaGlwc2hpcHNoaXBzaGlw"),
        ("SMTP_URL", "smtp://127.0.0.1:1"),
    ];
    let urls = ["NTFY_URL", "TELEGRAM_URL", "DISCORD_URL"].map(|name| (name, "http://127.0.0.1:1"));
    let output = binary(dir.path())
        .args(["simulate", "--json"])
        .args(arguments)
        .envs(variables)
        .envs(urls)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}\n{sample}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn every_configuration_sample_in_the_manual_loads() {
    let samples: Vec<String> = pages()
        .iter()
        .flat_map(|(_, page)| blocks(page, "toml").map(str::to_owned).collect::<Vec<_>>())
        .collect();
    assert!(samples.len() >= 10);
    samples
        .iter()
        .for_each(|sample| assert_eq!(rehearse(sample, &["paid"])["orders"][0]["state"], "paid"));
}

#[test]
fn a_sale_of_a_product_that_has_only_a_plan_can_be_rehearsed() {
    let config = "products.pro = { name = 'Pro', btcpay_plan = 'plan_1', keys = 'generate' }";
    assert_eq!(rehearse(config, &["paid"])["orders"][0]["state"], "paid");
}

#[test]
fn each_sample_shop_delivers_and_alerts() {
    for (shop, delivery, alert) in [
        ("btcpay-ebook", "and downloads", "payments accept"),
        ("stripe-keys", "Your key", "payments accept"),
        ("own-backend", "\"order.paid\"", "title: paidonce"),
    ] {
        let sample = std::fs::read_to_string(
            root()
                .join("examples/shops")
                .join(shop)
                .join("paidonce.toml"),
        )
        .unwrap();
        assert_has(
            rehearse(&sample, &["paid"])["effects"][0]["text"]
                .as_str()
                .unwrap(),
            delivery,
        );
        assert_has(
            rehearse(&sample, &["underpaid"])["effects"][0]["text"]
                .as_str()
                .unwrap(),
            alert,
        );
    }
}

#[test]
fn the_starter_file_loads_with_its_examples_filled_in() {
    let starter = starter::text(&starter::basics([127, 0, 0, 1].into(), TOKEN))
        .replace("\n# [", "\n[")
        .replace('…', "filled");
    let uncommented: Vec<&str> = starter
        .lines()
        .map(|line| {
            line.strip_prefix("# ")
                .filter(|rest| rest.split(' ').nth(1) == Some("="))
                .unwrap_or(line)
        })
        .collect();
    assert_eq!(
        rehearse(&uncommented.join("\n"), &["paid", "--source", "shop"])["effects"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn every_command_in_the_manual_exists() {
    let mut commands = 0;
    for (path, page) in pages() {
        let page = page.replace("\\\n", "");
        let in_blocks = blocks(&page, "sh")
            .flat_map(str::lines)
            .map(|line| line.trim_start().trim_start_matches("sudo "));
        for command in in_blocks
            .chain(page.split('`'))
            .filter(|text| text.starts_with("paidonce "))
        {
            let mut words = shell_words::split(command).unwrap();
            // One sample has this in the environment.
            words.extend(
                words
                    .contains(&"--from".into())
                    .then_some("--smtp-url=smtp://mail")
                    .filter(|_| words[1] == "init")
                    .map(str::to_owned),
            );
            let parsed = paidonce::cli::Cli::try_parse_from(words)
                .map(drop)
                .map_err(|error| (error.use_stderr(), error.to_string()));
            assert!(
                matches!(parsed, Ok(()) | Err((false, _))),
                "{}: {command}: {parsed:?}",
                path.display()
            );
            commands += 1;
        }
    }
    assert!(commands > 30);
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    for (path, page) in pages() {
        for link in page
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.starts_with("https://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let is_heading = |line: &str| {
                line.starts_with('#')
                    && line
                        .replace(['#', '`', '[', ']', '\'', ','], "")
                        .trim()
                        .to_lowercase()
                        .replace(' ', "-")
                        == heading
            };
            assert!(
                target.exists()
                    && (heading.is_empty()
                        || std::fs::read_to_string(target)
                            .unwrap()
                            .lines()
                            .any(is_heading)),
                "{}: {link}",
                path.display()
            );
        }
    }
}
