//! What is measured.

use std::time::Duration;

use anyhow::Result;
use paidonce::{
    clock::Clock,
    domain::money::Money,
    sandbox::{self, SECRET, Sale, StandIn, Step, btcpay::Btcpay},
};

use crate::{
    Settings,
    load::{Load, send},
    report::{Figures, Report, millis},
    servers::Server,
    traffic::{USUAL_BODY, orders, request, stripe_requests},
};

pub const CONNECTIONS: usize = 64;
/// qhook slows as its backlog grows, so a short run is its best.
pub const QHOOK_EVENTS: usize = 2000;
pub const ACKS: &str = "acknowledged/s";
pub const EFFECTS: &str = "effects/s";
pub const P99: &str = "p99 ms";

pub fn acknowledgements(load: &Load) -> Figures {
    let count = load.latencies.len();
    vec![
        (ACKS, count as f64 / load.elapsed.as_secs_f64()),
        (P99, millis(load.latencies[count * 99 / 100])),
    ]
}

/// Sends the requests, and waits for one effect per order.
pub fn drive(
    server: &Server,
    orders: &[String],
    requests: &[Vec<u8>],
    connections: usize,
) -> Result<Figures> {
    let written_before = server.proc_field("io", "wchar:")?;
    let load = send(&server.address, requests, connections)?;
    let last_effect = server.receiver.expect(orders)?;
    let mut figures = acknowledgements(&load);
    figures.push((
        EFFECTS,
        orders.len() as f64 / (last_effect - load.started).as_secs_f64(),
    ));
    figures.push((
        "kB written/event",
        (server.proc_field("io", "wchar:")? - written_before) / 1000.0 / orders.len() as f64,
    ));
    figures.push((
        "MiB at peak",
        server.proc_field("status", "VmHWM:")? / 1024.0,
    ));
    Ok(figures)
}

/// Registers and pays `count` orders on a paidonce server.
pub fn sell(server: &Server, count: usize, size: usize, connections: usize) -> Result<Figures> {
    let orders = orders(count);
    server.register(&orders, "")?;
    drive(
        server,
        &orders,
        &stripe_requests(&orders, size),
        connections,
    )
}

pub fn fresh_run(
    settings: &Settings,
    idempotent: bool,
    count: usize,
    size: usize,
    connections: usize,
) -> Result<Figures> {
    let server = Server::paidonce(settings, idempotent, "")?;
    let empty = server.database_size()?;
    let mut figures = sell(&server, count, size, connections)?;
    server.check_counts(count, count)?;
    figures.push((
        "kB stored/order",
        (server.database_size()? - empty) / 1000.0 / count as f64,
    ));
    Ok(figures)
}

pub fn rates(settings: &Settings) -> Result<()> {
    let mut report =
        Report::new("Stripe events of 1.9 kB, each paying an order and causing one HTTP effect");
    let qhook = |count, connections| {
        let orders = orders(count);
        if settings.alone {
            Ok(Vec::new())
        } else {
            drive(
                &Server::qhook(settings)?,
                &orders,
                &stripe_requests(&orders, USUAL_BODY),
                connections,
            )
        }
    };
    for _ in 0..settings.rounds {
        report.add(
            "paidonce, 64 connections",
            fresh_run(settings, true, settings.events, USUAL_BODY, CONNECTIONS)?,
        );
        report.add("qhook, 64 connections", qhook(QHOOK_EVENTS, CONNECTIONS)?);
        report.add(
            "paidonce, idempotent = false",
            fresh_run(
                settings,
                false,
                settings.events / 2,
                USUAL_BODY,
                CONNECTIONS,
            )?,
        );
        report.add("qhook, 1 connection", qhook(QHOOK_EVENTS / 2, 1)?);
        report.add(
            "paidonce, 1 connection",
            fresh_run(settings, true, settings.events / 10, USUAL_BODY, 1)?,
        );
    }
    report.compare(
        "times qhook's, 64 connections",
        "paidonce, 64 connections",
        "qhook, 64 connections",
        &[ACKS, P99, EFFECTS],
    );
    report.compare(
        "times qhook's, idempotent = false",
        "paidonce, idempotent = false",
        "qhook, 64 connections",
        &[EFFECTS],
    );
    report.compare(
        "times qhook's, 1 connection",
        "paidonce, 1 connection",
        "qhook, 1 connection",
        &[ACKS],
    );
    report.compare(
        "64 connections, times 1",
        "paidonce, 64 connections",
        "paidonce, 1 connection",
        &[ACKS],
    );
    Ok(())
}

pub fn idle(settings: &Settings) -> Result<()> {
    let mut report = Report::new("With nothing else to do");
    for _ in 0..settings.rounds {
        let server = Server::paidonce(settings, false, "")?;
        let wake_ups = || server.proc_field("task/*/status", "voluntary_ctxt_switches:");
        let before = wake_ups()?;
        std::thread::sleep(Duration::from_secs(5));
        let size = settings
            .binary
            .as_ref()
            .map_or(Ok(0), |binary| binary.metadata().map(|file| file.len()))?;
        let memory = server.proc_field("status", "VmRSS:")? / 1024.0;
        report.add(
            "idle",
            vec![
                ("MiB", memory),
                ("wake-ups/s", (wake_ups()? - before) / 5.0),
                ("MB binary", size as f64 / 1e6),
            ],
        );
    }

    let server = Server::paidonce(settings, false, "")?;
    let orders = orders(200);
    server.register(&orders, "")?;
    for order in orders.chunks(1) {
        std::thread::sleep(Duration::from_millis(20));
        let load = send(&server.address, &stripe_requests(order, USUAL_BODY), 1)?;
        report.add(
            "webhook to effect",
            vec![("ms", millis(server.receiver.expect(order)? - load.started))],
        );
    }
    Ok(())
}

/// Each event is looked up at an API that answers in 20 ms.
fn btcpay_run(settings: &Settings, count: usize, connections: usize) -> Result<Figures> {
    let btcpay = Btcpay::start(&Clock::default(), sandbox::btcpay::STORE, 0)?;
    btcpay.api().intercept(|_, usual| {
        std::thread::sleep(Duration::from_millis(20));
        usual()
    });
    // A poll would fetch invoices by the page, and so hide the cost of lookups.
    let source = format!(
        "[sources.btcpay]\n{}secret = '{SECRET}'\npoll = 'off'",
        btcpay.source_lines()
    );
    let (server, orders) = (Server::paidonce(settings, true, &source)?, orders(count));
    server.register(&orders, "")?;
    let pay = |order: &String| {
        let invoice = btcpay.open(&Sale::of(Money::new(25.into(), "USD")).for_order(order));
        request(
            "btcpay",
            &btcpay.sign(&btcpay.step(&invoice, Step::Settle), SECRET),
        )
    };
    let figures = drive(
        &server,
        &orders,
        &orders.iter().map(pay).collect::<Vec<_>>(),
        connections,
    )?;
    server.check_counts(count, count).map(|()| figures)
}

pub fn btcpay(settings: &Settings) -> Result<()> {
    let mut report = Report::new("BTCPay events, each looked up at an API that answers in 20 ms");
    for _ in 0..settings.rounds {
        report.add(
            "64 connections",
            btcpay_run(settings, settings.events / 10, CONNECTIONS)?,
        );
        report.add(
            "1 connection",
            btcpay_run(settings, settings.events / 10, 1)?,
        );
    }
    Ok(())
}

fn keyed_run(settings: &Settings) -> Result<Figures> {
    let product =
        "[products.app]\nname = 'App'\nprice = '25 USD'\nkeys = 'generate'\ntrack_stock = true";
    let (server, orders) = (
        Server::paidonce(settings, true, product)?,
        orders(settings.events),
    );
    server.run(&format!("stock set app {}", orders.len()))?;
    server.register(&orders, "app")?;
    let figures = drive(
        &server,
        &orders,
        &stripe_requests(&orders, USUAL_BODY),
        CONNECTIONS,
    )?;
    server
        .check_counts(orders.len(), orders.len())
        .map(|()| figures)
}

pub fn shapes(settings: &Settings) -> Result<()> {
    let mut report = Report::new("Other traffic");
    for _ in 0..settings.rounds {
        report.add(
            "256 connections",
            fresh_run(settings, true, settings.events, USUAL_BODY, 256)?,
        );
        report.add(
            "100 kB bodies",
            fresh_run(settings, true, settings.events / 10, 100_000, CONNECTIONS)?,
        );
        report.add("a key and stock for each order", keyed_run(settings)?);
        let (server, orders) = (
            Server::paidonce(settings, true, "")?,
            orders(settings.events),
        );
        let mut requests = stripe_requests(&orders, USUAL_BODY);
        server.register(&orders, "")?;
        drive(&server, &orders, &requests, CONNECTIONS)?;
        fastrand::shuffle(&mut requests);
        report.add(
            "all duplicates",
            acknowledgements(&send(&server.address, &requests, CONNECTIONS)?),
        );
        let some = &requests[..settings.events / 10];
        report.add(
            "all duplicates, 1 connection",
            acknowledgements(&send(&server.address, some, 1)?),
        );
        server.check_counts(orders.len(), orders.len())?;
    }
    Ok(())
}

pub fn dead_receiver(settings: &Settings) -> Result<()> {
    const WAITING: usize = 100_000;
    let mut report = Report::new("With 100,000 paid orders stored");
    let more = "[products.x]\nname = 'X'\nprice = '25 USD'
                [effects.dead]\non = 'order.paid'\ntype = 'http'\nurl = 'http://127.0.0.1:1'\nproducts = 'x'";
    for _ in 0..settings.rounds {
        for (run, product) in [
            ("none waiting", ""),
            ("each waiting on a dead receiver", "x"),
        ] {
            let (server, orders) = (Server::paidonce(settings, true, more)?, orders(WAITING));
            server.register(&orders, product)?;
            drive(
                &server,
                &orders,
                &stripe_requests(&orders, USUAL_BODY),
                CONNECTIONS,
            )?;
            report.add(
                run,
                sell(&server, settings.events, USUAL_BODY, CONNECTIONS)?,
            );
            server.check_counts(WAITING + settings.events, WAITING + settings.events)?;
            if !product.is_empty() {
                let cancel = || server.run("intents cancel --state pending --effect dead");
                report.add(
                    "cancel them all",
                    crate::large::beside_webhooks(&server, cancel)?,
                );
            }
        }
    }
    report.compare(
        "waiting, times none",
        "each waiting on a dead receiver",
        "none waiting",
        &[ACKS, EFFECTS],
    );
    Ok(())
}
