//! Subscriptions, licences and buy links, each through the interface that its users call.

use std::time::Instant;

use anyhow::{Result, ensure};
use paidonce::{
    clock::Clock,
    domain::money::Money,
    sandbox::{self, Cycle, SECRET, Sale, StandIn, Step},
};
use serde_json::{Value, json};

use crate::{
    Settings,
    large::beside_webhooks,
    load::{Load, send, send_expecting},
    parts::CONNECTIONS,
    report::{Figures, Report, millis},
    servers::{Server, wait_until},
    traffic::{orders, request},
};

/// Of each kind of call. They go one after another, so that each one's time is its own.
const CALLS: usize = 300;

pub struct Shop {
    stripe: Box<dyn StandIn>,
}

impl Shop {
    pub fn new() -> Result<Self> {
        Ok(Self {
            stripe: sandbox::start("stripe", &toml::Table::new(), &Clock::default(), 0)?,
        })
    }

    fn config(&self) -> String {
        format!(
            "[sources.cards]\n{}secret = '{SECRET}2'\npoll = 'off'
             [products.book]\nname = 'Book'\nprice = '25 USD'\nstripe_price = 'book'\nkeys = 'generate'
             [products.club]\nname = 'Club'\nstripe_price = 'club'\nkeys = 'generate'
             [products.map]\nname = 'Map'\nprice = '9 USD'\nbuy = ['cards']",
            self.stripe.source_lines()
        )
    }

    /// Sends the events, and waits until each has been looked up and decided.
    fn announce(&self, server: &Server, events: &[Value]) -> Result<Figures> {
        let secret = format!("{SECRET}2");
        let requests: Vec<_> = events
            .iter()
            .map(|event| request("cards", &self.stripe.sign(event, &secret)))
            .collect();
        let load = send(&server.address, &requests, 1)?;
        wait_until(|| Ok(server.stats()?["event_states"]["pending"] == 0))?;
        let mut figures = latencies(&load);
        figures.push((
            "decided/s",
            CALLS as f64 / load.started.elapsed().as_secs_f64(),
        ));
        Ok(figures)
    }

    fn sell(&self, server: &Server, report: &mut Report) -> Result<()> {
        let paid_before = server.stats()?["orders"]["paid"].as_u64().unwrap_or(0);
        let sale = |item: &str| Sale {
            name: Some(format!("Zoë Smith{}", fastrand::u32(..))),
            ..Sale::of(Money::new(25.into(), "USD")).with_item(item, 1)
        };
        let sales: Vec<_> = (0..CALLS)
            .map(|_| {
                self.stripe
                    .step(&self.stripe.open(&sale("book")), Step::Settle)
            })
            .collect();
        report.add("a sale with its look-up", self.announce(server, &sales)?);
        let (ids, events): (Vec<_>, Vec<_>) = (0..CALLS)
            .map(|_| self.stripe.subscribe(&sale("club"), false))
            .unzip();
        report.add("a new subscriber", self.announce(server, &events.concat())?);
        let renewals: Vec<_> = ids
            .iter()
            .flat_map(|id| self.stripe.cycle(id, Cycle::Renew))
            .collect();
        report.add("a renewal", self.announce(server, &renewals)?);
        ensure!(
            server.stats()?["orders"]["paid"] == paid_before + 2 * CALLS as u64,
            "some were not paid"
        );
        Ok(())
    }

    /// `customers` are imported first, each with a key.
    pub fn measure(
        &self,
        server: &mut Server,
        customers: usize,
        report: &mut Report,
    ) -> Result<()> {
        server.reconfigure(&self.config())?;
        let mut keys = orders(customers);
        for batch in keys.chunks(100_000) {
            let rows: String = batch
                .iter()
                .map(|key| format!("{key}@example.com,book,{key}\n"))
                .collect();
            server.write("customers.csv", &format!("email,product,key\n{rows}"))?;
            report.add(
                "import up to 100,000 customers",
                beside_webhooks(server, || server.run("customers import customers.csv"))?,
            );
        }
        fastrand::shuffle(&mut keys);
        check_keys(server, &keys, report)?;
        self.sell(server, report)?;

        let pages: Vec<_> = (0..CALLS)
            .map(|_| visit("GET /buy/map", "text/plain", ""))
            .collect();
        report.add("a buy page", latencies(&send(&server.address, &pages, 1)?));
        let form = "application/x-www-form-urlencoded";
        let forms: Vec<_> = (0..CALLS)
            .map(|_| visit("POST /buy/map", form, "source=cards"))
            .collect();
        report.add(
            "its checkout",
            latencies(&send_expecting(303, &server.address, &forms, 1)?),
        );
        for (run, path) in [
            ("search by name", "/search?q=smith1"),
            ("the subscribers' page", "/subscribers"),
        ] {
            for _ in 0..5 {
                let started = Instant::now();
                server.get(path)?;
                report.add(run, vec![("ms", millis(started.elapsed()))]);
            }
        }
        Ok(())
    }
}

fn latencies(load: &Load) -> Figures {
    let at = |percent: usize| millis(load.latencies[load.latencies.len() * percent / 100]);
    vec![("ms", at(50)), ("p99 ms", at(99))]
}

/// From one of many visitors, as each has a rate limit.
fn visit(call: &str, content_type: &str, body: &str) -> Vec<u8> {
    let visitor = std::net::Ipv4Addr::new(10, fastrand::u8(..), fastrand::u8(..), fastrand::u8(..));
    let head = format!(
        "{call} HTTP/1.1\r\nhost: shop\r\nx-forwarded-for: {visitor}\r\ncontent-type: {content_type}"
    );
    format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into_bytes()
}

fn check_keys(server: &Server, keys: &[String], report: &mut Report) -> Result<()> {
    let calls = |path: &str, count: usize| -> Vec<Vec<u8>> {
        let call = |key: &String| {
            visit(
                path,
                "application/json",
                &json!({ "key": key, "machine": "laptop" }).to_string(),
            )
        };
        keys.iter().cycle().take(count).map(call).collect()
    };
    let activations = send(&server.address, &calls("POST /keys/activate", CALLS), 1)?;
    report.add("an activation", latencies(&activations));
    let checks = calls("POST /keys/check", 30_000);
    // With a body that is not read, the server would close the connection.
    let misses = vec![visit("GET /nothing", "text/plain", ""); 30_000];
    for _ in 0..3 {
        for (run, requests, status) in [("key checks", &checks, 200), ("404s", &misses, 404)] {
            let load = send_expecting(status, &server.address, requests, CONNECTIONS)?;
            report.add(
                run,
                vec![("a second", 30_000.0 / load.elapsed.as_secs_f64())],
            );
        }
    }
    report.compare(
        "key checks, times 404s",
        "key checks",
        "404s",
        &["a second"],
    );
    Ok(())
}

pub fn small_shop(settings: &Settings) -> Result<()> {
    let mut report = Report::new("Selling, in a shop with 1,000 customers");
    Shop::new()?.measure(
        &mut Server::paidonce(settings, true, "")?,
        1000,
        &mut report,
    )
}
