//! What a shop costs its providers and its mail server.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use paidonce::{
    clock::Clock,
    domain::money::Money,
    sandbox::{self, Sale, StandIn, Step, btcpay::Btcpay, smtp::Smtp},
};

use crate::{
    Settings,
    load::send,
    parts::CONNECTIONS,
    report::Report,
    servers::{Server, wait_until},
    traffic::{USUAL_BODY, orders, stripe_requests},
};

const ROUND_TRIP: Duration = Duration::from_millis(20);

/// A relay to `target` that holds back all that the client sends, as a long way would.
fn far_away(target: String) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    let relay = |mut client: TcpStream, target: String| -> std::io::Result<()> {
        // One round trip opens the connection, and the greeting takes another.
        std::thread::sleep(2 * ROUND_TRIP);
        let mut server = TcpStream::connect(target)?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        let mut buffer = vec![0; 1 << 16];
        while client.peek(&mut buffer)? > 0 {
            std::thread::sleep(ROUND_TRIP);
            let length = client.read(&mut buffer)?;
            server.write_all(&buffer[..length])?;
        }
        Ok(())
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let target = target.clone();
            std::thread::spawn(move || relay(client, target));
        }
    });
    Ok(address)
}

pub fn receipts(settings: &Settings) -> Result<()> {
    let mut report = Report::new("Receipts, through a mail server that is 20 ms away");
    let runs = [
        ("default settings", ""),
        ("concurrency = 16", "concurrency = 16"),
    ];
    for (run, setting) in runs.repeat(settings.rounds) {
        let (smtp, orders) = (Smtp::start()?, orders(settings.events / 50));
        let more = format!(
            "[smtp]\nurl = 'smtp://{}'\nfrom = 'shop@example.com'\n[effects.receipt]\non = 'order.paid'\ntype = 'email'\n{setting}",
            far_away(smtp.url().replace("smtp://", ""))?
        );
        let server = Server::paidonce(settings, true, &more)?;
        let rows: String = orders
            .iter()
            .map(|id| format!("{id},25.00,USD,{id}@example.com\n"))
            .collect();
        server.write("orders.csv", &format!("id,amount,currency,email\n{rows}"))?;
        server.run("orders import orders.csv")?;
        let load = send(
            &server.address,
            &stripe_requests(&orders, USUAL_BODY),
            CONNECTIONS,
        )?;
        wait_until(|| Ok(smtp.mailbox().mail.len() >= orders.len()))?;
        let rate = orders.len() as f64 / load.started.elapsed().as_secs_f64();
        server.check_counts(orders.len(), 2 * orders.len())?;
        ensure!(
            smtp.mailbox().mail.len() == orders.len(),
            "a receipt came twice"
        );
        report.add(run, vec![("receipts/s", rate)]);
    }
    Ok(())
}

/// The requests of the poll at a restart, once the first start has read everything.
fn requests_at_a_restart(settings: &Settings, invoices: i64, refunds: usize) -> Result<f64> {
    let (clock, sale) = (Clock::default(), Sale::of(Money::new(25.into(), "USD")));
    let btcpay = Btcpay::start(&clock, sandbox::btcpay::STORE, 0)?;
    for number in 0..invoices {
        let id = btcpay.open(&sale);
        if number < refunds as i64 {
            btcpay.step(&id, Step::Settle);
            btcpay.records().offer(&format!("Refund {id}"), "25", "USD");
        }
        let created = clock.now() / 1000 - 2 * 86_400 - 600 * number;
        let invoice = &mut btcpay.records().invoices[&id];
        invoice["createdTime"] = created.into();
        invoice["monitoringExpiration"] = (created + 86_400).into();
    }
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&requests);
    btcpay.api().intercept(move |_, usual| {
        counted.fetch_add(1, Ordering::Relaxed);
        usual()
    });
    let source = format!(
        "[sources.btcpay]\n{}since = 2020-01-01\npoll = '1h'",
        btcpay.source_lines()
    );
    let mut server = Server::paidonce(settings, true, &source)?;
    let last_poll = |server: &Server| -> Result<serde_json::Value> {
        let sources: serde_json::Value = serde_json::from_str(&server.get("/api/sources")?)?;
        let mut all = sources["items"].as_array().into_iter().flatten();
        Ok(all
            .find(|source| source["id"] == "btcpay")
            .map(|source| source["last_poll_at"].clone())
            .unwrap_or_default())
    };
    wait_until(|| Ok(last_poll(&server)?.is_string()))?;
    let first = last_poll(&server)?;
    server.kill();
    // Polls are dated to the second.
    std::thread::sleep(Duration::from_secs(2));
    requests.store(0, Ordering::Relaxed);
    server.start("serve")?;
    wait_until(|| Ok(last_poll(&server)? != first))?;
    Ok(requests.load(Ordering::Relaxed) as f64)
}

pub fn polls(settings: &Settings) -> Result<()> {
    let mut report = Report::new("Requests to BTCPay in the poll at a restart, which also sweeps");
    for (run, invoices, refunds) in [
        ("10,000 invoices", 10_000, 0),
        ("100,000 invoices", 100_000, 0),
        ("300 unclaimed refunds", 300, 300),
    ] {
        report.add(
            run,
            vec![(
                "requests",
                requests_at_a_restart(settings, invoices, refunds)?,
            )],
        );
    }
    Ok(())
}
