//! The command line. Each command reads its arguments, calls a use case or a view, and prints the result.

mod backup;
mod connect;
mod customers;
mod demo;
mod doctor;
mod events;
mod goods;
mod init;
mod intents;
mod ledger;
mod logging;
mod orders;
mod output;
mod payments;
mod reload;
mod resume;
mod serve;
mod simulate;
mod status;
mod sync;
mod try_out;

use std::{
    io::{ErrorKind, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context as _, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};

use self::output::Output;
use crate::{
    app::{import::LARGEST_FILE, startup},
    config::Config,
    context::{self, App, Options},
    domain::text::one_line,
    providers::Registry,
    views::lists::Query,
};

const EXAMPLES: &str = "Examples:
  paidonce demo                       look around, with no account
  paidonce init                       set up a shop, question by question
  paidonce try                        buy from it, with pretend money
  paidonce serve                      run it
  paidonce orders list --search zoe@  find a buyer's order
  paidonce doctor                     check everything

Exit status: 0 fine, 1 failed or found a fault, 2 wrong usage.";

/// Receives BTCPay Server and Stripe webhooks, and fulfils each paid order once.
#[derive(Parser)]
#[command(name = "paidonce", version, after_help = EXAMPLES)]
pub struct Cli {
    /// The configuration file
    #[arg(
        long,
        short,
        global = true,
        value_name = "FILE",
        env = "PAIDONCE_CONFIG",
        default_value = "paidonce.toml",
        help_heading = "Every command"
    )]
    config: PathBuf,
    /// Print data as JSON
    #[arg(long, global = true, help_heading = "Every command")]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(Box<init::Init>),
    /// Run the server
    #[command(after_help = "With no configuration file, it writes a starter one. \
                      SIGHUP reloads the configuration.\n\
                      RUST_LOG=paidonce=warn quietens the log.\n\n\
                      Example:\n  \
                      paidonce serve --config /etc/paidonce/paidonce.toml")]
    Serve,
    Demo(demo::Demo),
    Try(try_out::Try),
    Simulate(simulate::Simulate),
    Connect(connect::Connect),
    Sync(sync::Sync),
    /// Show the totals, and what needs you
    #[command(after_help = "Example:\n  paidonce status --json    the same as GET /api/stats")]
    Status,
    /// Check the configuration, the providers and the database
    #[command(
        after_help = "Each finding comes with its fix. A fault gives exit status 1; \
                      a warning does not.\n\n\
                      Example:\n  \
                      paidonce doctor"
    )]
    Doctor,
    #[command(subcommand)]
    Orders(orders::Orders),
    #[command(subcommand)]
    Customers(customers::Customers),
    #[command(subcommand)]
    Payments(payments::Payments),
    #[command(subcommand)]
    Events(events::Events),
    #[command(subcommand)]
    Intents(intents::Intents),
    #[command(subcommand)]
    Keys(goods::Keys),
    #[command(subcommand)]
    Stock(goods::Stock),
    #[command(subcommand)]
    Ledger(ledger::Ledger),
    Backup(backup::Backup),
    Restore(backup::Restore),
    /// Stop running effects; webhooks are still taken
    #[command(
        after_help = "Example:\n  paidonce pause    while you move the shop that effects call"
    )]
    Pause,
    Resume(resume::Resume),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  \
                      paidonce completions bash > \
                      ~/.local/share/bash-completion/completions/paidonce")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// What every command is given.
struct Context {
    config: PathBuf,
    out: Output,
}

impl Context {
    fn load(&self) -> Result<Config> {
        Ok(Config::load(&self.config)?)
    }

    fn open(&self) -> Result<App> {
        Ok(startup::open(self.load()?, Options::default(), None)?)
    }
}

fn parse_provider(text: &str) -> Result<&'static str, String> {
    Ok(Registry::default().find(text)?.name())
}

#[derive(Args)]
struct ListArgs {
    /// Only those in this state
    #[arg(long)]
    state: Option<String>,
    /// The start of an id, name or email; a whole licence key; or the link to a buyer's page
    #[arg(long, short = 'q', alias = "q", value_name = "TEXT")]
    search: Option<String>,
    /// Of intents, only this effect's
    #[arg(long, value_name = "NAME")]
    effect: Option<String>,
    /// Of payments, only those held for this reason
    #[arg(long, value_name = "REASON")]
    review: Option<String>,
    /// How many, up to 500
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Go on from an earlier page
    #[arg(long)]
    cursor: Option<String>,
}

impl ListArgs {
    fn query(self) -> Query {
        Query {
            state: self.state,
            q: self.search,
            cursor: self.cursor,
            limit: Some(self.limit),
            effect: self.effect,
            review: self.review,
            ..Query::default()
        }
    }
}

/// Reads one byte past the limit at most, so that the import can refuse a huge file quickly. `-` is standard input.
fn read_import(path: &Path) -> Result<Vec<u8>> {
    let unreadable = || format!("cannot read {}", path.display());
    let file: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).with_context(unreadable)?)
    };
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE as u64 + 1)
        .read_to_end(&mut bytes)
        .with_context(unreadable)?;
    Ok(bytes)
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::start(matches!(cli.command, Command::Serve));
    let Err(error) = run(
        cli.command,
        &Context {
            config: cli.config,
            out: Output { is_json: cli.json },
        },
    ) else {
        return ExitCode::SUCCESS;
    };
    let io_error = match error.downcast_ref() {
        Some(context::Error::Io(error)) => Some(error),
        _ => error.downcast_ref(),
    };
    // Whoever was reading, such as `head`, has seen enough.
    if io_error.is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!(
        "error: {}",
        format!("{error:#}")
            .lines()
            .map(one_line)
            .collect::<Vec<_>>()
            .join("\n")
    );
    ExitCode::FAILURE
}

fn run(command: Command, context: &Context) -> Result<()> {
    match command {
        Command::Init(init) => init.run(context),
        Command::Serve => serve::run(context),
        Command::Demo(demo) => demo.run(context),
        Command::Try(try_out) => try_out.run(context),
        Command::Simulate(simulate) => simulate.run(context),
        Command::Connect(connect) => connect.run(context),
        Command::Sync(sync) => sync.run(context),
        Command::Status => status::run(context),
        Command::Doctor => doctor::run(context),
        Command::Orders(orders) => orders.run(context),
        Command::Customers(customers) => customers.run(context),
        Command::Payments(payments) => payments.run(context),
        Command::Events(events) => events.run(context),
        Command::Intents(intents) => intents.run(context),
        Command::Keys(keys) => keys.run(context),
        Command::Stock(stock) => stock.run(context),
        Command::Ledger(ledger) => ledger.run(context),
        Command::Backup(backup) => backup.run(context),
        Command::Restore(restore) => restore.run(context),
        Command::Pause => resume::pause(context),
        Command::Resume(resume) => resume.run(context),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "paidonce", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
    }
}
