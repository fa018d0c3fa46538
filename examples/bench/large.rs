//! Large imports, and a shop with a million orders.

use std::time::{Duration, Instant};

use anyhow::Result;
use paidonce::views::lists::{Listing, states_of};

use crate::{
    Settings,
    load::send,
    parts::{ACKS, CONNECTIONS, EFFECTS, fresh_run, sell},
    report::{Figures, Report, median, millis},
    servers::{Server, wait_until},
    traffic::{USUAL_BODY, orders, stripe_requests},
};

/// Times `work` while one provider keeps sending, and fails if any webhook is refused.
pub fn beside_webhooks(
    server: &Server,
    work: impl FnOnce() -> Result<Duration> + Send,
) -> Result<Figures> {
    let orders = orders(20_000);
    server.register(&orders, "")?;
    std::thread::scope(|scope| {
        let (work, mut longest, mut sent) = (scope.spawn(work), Duration::ZERO, 0);
        for batch in orders.chunks(10).take_while(|_| !work.is_finished()) {
            let load = send(&server.address, &stripe_requests(batch, USUAL_BODY), 1)?;
            longest = longest.max(load.latencies[batch.len() - 1]);
            sent += batch.len();
        }
        server.receiver.expect(&orders[..sent])?;
        let took = work
            .join()
            .map_err(|_| anyhow::anyhow!("the command's thread panicked"))??;
        Ok(vec![
            ("s", took.as_secs_f64()),
            ("ms for the slowest webhook meanwhile", millis(longest)),
        ])
    })
}

const POOL: &str = "[products.app]\nname = 'App'\nprice = '25 USD'\nkeys = 'pool'";

fn time_imports(server: &Server, report: &mut Report) -> Result<()> {
    report.add(
        "import 100,000 orders",
        beside_webhooks(server, || server.register(&orders(100_000), "app"))?,
    );
    server.write("keys.txt", &orders(100_000).join("\n"))?;
    report.add(
        "import 100,000 keys",
        beside_webhooks(server, || server.run("keys import app keys.txt"))?,
    );
    Ok(())
}

pub fn imports(settings: &Settings) -> Result<()> {
    let mut report = Report::new("Imports");
    (0..settings.rounds)
        .try_for_each(|_| time_imports(&Server::paidonce(settings, true, POOL)?, &mut report))
}

pub fn million(settings: &Settings) -> Result<()> {
    let mut report = Report::new("With 1,000,000 paid orders stored");
    let mut server = Server::paidonce(settings, true, POOL)?;
    let program = server.program.clone();
    if let Some(older) = &settings.upgrade_from {
        server = Server::paidonce(
            &Settings {
                binary: Some(older.clone()),
                ..settings.clone()
            },
            true,
            POOL,
        )?;
    }
    (0..20).try_for_each(|_| sell(&server, 50_000, USUAL_BODY, CONNECTIONS).map(drop))?;
    server.check_counts(1_000_000, 1_000_000)?;
    if server.program != program {
        server.kill();
        server.program = program;
        report.add(
            "the upgrade",
            vec![("s", server.start("serve")?.as_secs_f64())],
        );
    }
    report.add("database", vec![("GB", server.database_size()? / 1e9)]);
    for _ in 0..settings.rounds {
        report.add(
            "empty",
            fresh_run(settings, true, settings.events, USUAL_BODY, CONNECTIONS)?,
        );
        report.add(
            "full",
            sell(&server, settings.events, USUAL_BODY, CONNECTIONS)?,
        );
    }
    report.compare("full, times empty", "full", "empty", &[ACKS, EFFECTS]);
    report.add(
        "export the ledger",
        beside_webhooks(&server, || server.run("ledger export --output ledger.csv"))?,
    );
    time_imports(&server, &mut report)?;
    // A call that is not yet recorded would be made again, and be counted in the next run.
    wait_until(|| Ok(server.stats()?["intents"]["running"] == 0))?;
    server.kill();
    report.add(
        "start after a kill",
        vec![("ms", millis(server.start("serve")?))],
    );

    let paid: serde_json::Value =
        serde_json::from_str(&server.get("/api/orders?state=paid&cursor=500000")?)?;
    let order = paid["items"][0]["id"].as_str().unwrap_or_default();
    let queries = ["", "?q=o", "?q=pi_", &format!("?q={order}"), "?cursor=1000"].map(str::to_owned);
    let lists = |prefix: &'static str| {
        let mut paths = Vec::new();
        for list in [
            Listing::Orders,
            Listing::Payments,
            Listing::Events,
            Listing::Intents,
            Listing::Ledger,
        ] {
            let states = states_of(list)
                .into_iter()
                .map(|state| format!("?state={state}"));
            for query in queries.iter().cloned().chain(states) {
                paths.push(format!("{prefix}/{}{query}", list.into_str()));
            }
        }
        paths
    };
    let own = |texts: &[&str]| {
        texts
            .iter()
            .map(|text| text.replace("ORDER", order))
            .collect::<Vec<_>>()
    };
    let groups = [
        (
            "slowest page",
            [
                lists(""),
                own(&["/", "/orders/ORDER", "/products", "/sources/stripe"]),
            ]
            .concat(),
        ),
        (
            "slowest search",
            own(&[
                "/search?q=ORDER",
                "/search?q=o",
                "/search?q=evt_",
                "/search?q=pi_a",
                "/search?q=nothing",
            ]),
        ),
        (
            "slowest API call",
            [
                lists("/api"),
                own(&["/api/stats", "/api/products", "/metrics"]),
            ]
            .concat(),
        ),
        (
            "slowest command",
            own(&[
                "status",
                "orders list",
                "payments list -q pi_a",
                "events list",
                "intents list",
                "orders show ORDER",
            ]),
        ),
    ];
    for (group, calls) in groups {
        let time = |call: &String| {
            let started = Instant::now();
            if call.starts_with('/') {
                server.get(call).map(|_| started.elapsed())
            } else {
                server.run(call)
            }
            .map(millis)
        };
        let medians = calls.iter().map(|call| {
            Ok((
                median((0..5).map(|_| time(call)).collect::<Result<_>>()?),
                call,
            ))
        });
        let (slowest, call) = medians
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .unwrap_or((0.0, &calls[0]));
        println!("{group}: {call}");
        report.add(group, vec![("ms", slowest)]);
    }
    crate::features::Shop::new()?.measure(&mut server, 1_000_000, &mut report)
}
