//! The benchmark: `cargo run --release --example bench [PART…]`. docs/performance.md gives the method.

mod features;
mod large;
mod load;
mod parts;
mod receiver;
mod report;
mod servers;
mod traffic;
mod upkeep;

use std::{os::unix::process::CommandExt, path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use clap::Parser;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// Acknowledgements and effects a second, beside qhook if it is installed
    Rates,
    /// Latency, memory and wake-ups of a server with nothing to do
    Idle,
    /// The BTCPay path, with an API that answers in 20 ms
    Btcpay,
    /// 256 connections, 100 kB bodies, orders with keys, and nothing but duplicates
    Shapes,
    /// Beside 100,000 intents that wait on a dead receiver
    Dead,
    /// Imports of 100,000 orders and keys, while webhooks arrive
    Imports,
    /// Receipts through a mail server that is 20 ms away
    Receipts,
    /// Requests to BTCPay, with a long history and with unclaimed refunds
    Polls,
    /// Subscriptions, licences and buy links
    Features,
    /// With a million paid orders stored; needs 10 GB and some minutes
    Million,
}

#[derive(Clone, Parser)]
pub struct Settings {
    /// By default, all but `million`
    parts: Vec<Part>,
    /// Each figure is the median of so many runs
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Events in a run
    #[arg(long, default_value_t = 50_000)]
    events: usize,
    /// By default, a release build of this checkout
    #[arg(long)]
    binary: Option<PathBuf>,
    /// For `million`: an older binary stores the orders, and the upgrade is timed
    #[arg(long)]
    upgrade_from: Option<PathBuf>,
    /// Leave qhook out, even if it is on the PATH
    #[arg(long)]
    alone: bool,
    /// Make every sync of both servers take so many milliseconds longer, as on a slower disk
    #[arg(long)]
    slow_sync: Option<u32>,
    /// Set by the benchmark itself, once it has only loopback
    #[arg(long, hide = true)]
    isolated: bool,
}

fn main() -> Result<()> {
    let mut settings = Settings::parse();
    let mut again = Command::new("unshare");
    again.args([
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        "ip link set lo up && exec \"$@\"",
        "sh",
    ]);
    again
        .arg(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .arg("--isolated");
    if settings.binary.is_none() {
        ensure!(
            Command::new(env!("CARGO"))
                .args(["build", "--release", "--bin", "paidonce"])
                .status()?
                .success(),
            "the build failed"
        );
        let binary = std::env::current_exe()?.with_file_name("../../release/paidonce");
        again.arg("--binary").arg(&binary);
        settings.binary = Some(binary);
    }
    // qhook listens on every interface, so it runs only in a network namespace that has no other.
    settings.alone |= which::which("qhook").is_err();
    if !settings.alone && !settings.isolated {
        return Err(anyhow::Error::from(again.exec()).context("cannot run unshare; pass --alone"));
    }

    let parts = [
        (Part::Rates, parts::rates as fn(&Settings) -> Result<()>),
        (Part::Idle, parts::idle),
        (Part::Btcpay, parts::btcpay),
        (Part::Shapes, parts::shapes),
        (Part::Dead, parts::dead_receiver),
        (Part::Imports, large::imports),
        (Part::Receipts, upkeep::receipts),
        (Part::Polls, upkeep::polls),
        (Part::Features, features::small_shop),
        (Part::Million, large::million),
    ];
    let is_wanted = |part: &Part| {
        settings.parts.contains(part) || (settings.parts.is_empty() && *part != Part::Million)
    };
    parts
        .iter()
        .filter(|(part, _)| is_wanted(part))
        .try_for_each(|(_, run)| run(&settings))
}
