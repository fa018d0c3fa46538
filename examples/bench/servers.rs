//! The servers under test, each a child process with a fresh database.

use std::{
    fs::File,
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use paidonce::sandbox::SECRET;

use crate::{Settings, receiver::Receiver};

const TOKEN: &str = "the-admin-token-of-the-benchmark";

pub struct Server {
    pub address: String,
    pub receiver: Receiver,
    admin: String,
    pub program: PathBuf,
    preload: Option<PathBuf>,
    child: Option<Child>,
    pub dir: tempfile::TempDir,
}

/// Both are bound at once, so that they differ.
fn free_addresses() -> Result<[String; 2]> {
    let (first, second) = (
        TcpListener::bind("127.0.0.1:0")?,
        TcpListener::bind("127.0.0.1:0")?,
    );
    Ok([
        first.local_addr()?.to_string(),
        second.local_addr()?.to_string(),
    ])
}

pub fn wait_until(mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds()? {
        ensure!(started.elapsed().as_secs() < 300, "gave up waiting");
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

fn build_slow_sync(dir: &Path, delay_ms: u32) -> Result<PathBuf> {
    std::fs::write(dir.join("slow_sync.c"), include_str!("slow_sync.c"))?;
    let arguments = format!("-shared -fPIC -DDELAY_MS={delay_ms} slow_sync.c -o slow_sync.so");
    ensure!(
        Command::new("cc")
            .current_dir(dir)
            .args(arguments.split(' '))
            .status()?
            .success(),
        "cc failed"
    );
    Ok(dir.join("slow_sync.so"))
}

impl Server {
    fn new(program: PathBuf, settings: &Settings) -> Result<Self> {
        // Beside the build, as the system's temporary folder may be in memory, where a sync costs nothing.
        let dir = tempfile::tempdir_in(std::env::current_exe()?.parent().context("no folder")?)?;
        // First, or it could take one of the server's ports.
        let receiver = Receiver::start()?;
        let [address, admin] = free_addresses()?;
        Ok(Self {
            address,
            admin,
            receiver,
            program,
            preload: settings
                .slow_sync
                .map(|delay| build_slow_sync(dir.path(), delay))
                .transpose()?,
            child: None,
            dir,
        })
    }

    /// Default settings, a Stripe source and one HTTP effect, then whatever `more` adds.
    pub fn paidonce(settings: &Settings, idempotent: bool, more: &str) -> Result<Self> {
        let mut server = Self::new(
            std::path::absolute(settings.binary.as_ref().context("no binary")?)?,
            settings,
        )?;
        let config = format!(
            "listen = '{}'\nadmin_listen = '{}'\nadmin_token = '{TOKEN}'\npublic_url = 'http://127.0.0.1'
             [sources.stripe]\nprovider = 'stripe'\nsecret = '{SECRET}'\nurl = 'http://127.0.0.1:1'
             [effects.fulfil]\non = 'order.paid'\ntype = 'http'\nurl = '{}'\nidempotent = {idempotent}\n{more}",
            server.address, server.admin, server.receiver.url
        );
        server.write("paidonce.toml", &config)?;
        server.start("serve")?;
        Ok(server)
    }

    pub fn qhook(settings: &Settings) -> Result<Self> {
        let mut server = Self::new("qhook".into(), settings)?;
        let config = format!(
            "server: {{ port: {}, max_inbound: 10000, allow_private_urls: true }}\nworker: {{ max_concurrency: 100, batch_size: 100 }}\n\
             sources:\n  stripe: {{ type: webhook, verify: stripe, secret: {SECRET} }}\n\
             handlers:\n  fulfil: {{ source: stripe, events: [payment_intent.succeeded], url: '{}', idempotency_key: $.id }}\n",
            server.address.replace("127.0.0.1:", ""),
            server.receiver.url
        );
        server.write("qhook.yaml", &config)?;
        rusqlite::Connection::open(server.dir.path().join("qhook.db"))?
            .execute_batch("PRAGMA journal_mode = WAL")?;
        server.start("start")?;
        Ok(server)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.envs(self.preload.iter().map(|library| ("LD_PRELOAD", library)));
        command.current_dir(&self.dir).env_remove("RUST_LOG");
        command
    }

    /// Returns how long it took to answer its first request.
    pub fn start(&mut self, command: &str) -> Result<Duration> {
        let (log, started) = (self.dir.path().join("log"), Instant::now());
        let file = File::create(&log)?;
        let child = self
            .command()
            .arg(command)
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()?;
        let child = self.child.insert(child);
        while TcpStream::connect(&self.address).is_err() {
            ensure!(
                child.try_wait()?.is_none(),
                "the server did not start: {}",
                std::fs::read_to_string(log)?
            );
            std::thread::sleep(Duration::from_millis(1));
        }
        ureq::get(format!("http://{}/healthz", self.address))
            .config()
            .proxy(None)
            .http_status_as_error(false)
            .build()
            .call()?;
        Ok(started.elapsed())
    }

    pub fn kill(&mut self) {
        self.child
            .take()
            .map(|mut child| child.kill().and_then(|()| child.wait()));
    }

    /// Restarts it with `more` added to its configuration.
    pub fn reconfigure(&mut self, more: &str) -> Result<()> {
        self.kill();
        let config = std::fs::read_to_string(self.dir.path().join("paidonce.toml"))?;
        self.write("paidonce.toml", &format!("{config}\n{more}"))?;
        self.start("serve").map(drop)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(std::fs::write(self.dir.path().join(name), text)?)
    }

    pub fn stats(&self) -> Result<serde_json::Value> {
        Ok(serde_json::from_str(&self.get("/api/stats")?)?)
    }

    /// In bytes, with all that its log holds.
    pub fn database_size(&self) -> Result<f64> {
        let database = rusqlite::Connection::open(self.dir.path().join("paidonce.db"))?;
        let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        Ok(database.query_row(sql, [], |row| row.get(0))?)
    }

    /// Runs a command, and returns how long it took.
    pub fn run(&self, arguments: &str) -> Result<Duration> {
        let started = Instant::now();
        let output = self.command().args(arguments.split(' ')).output()?;
        ensure!(
            output.status.success(),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(started.elapsed())
    }

    pub fn register(&self, orders: &[String], product: &str) -> Result<Duration> {
        let rows = orders
            .iter()
            .map(|id| format!("{id},25.00,USD,{product}\n"));
        self.write(
            "orders.csv",
            &format!("id,amount,currency,product\n{}", rows.collect::<String>()),
        )?;
        self.run("orders import orders.csv")
    }

    pub fn get(&self, path: &str) -> Result<String> {
        let request = ureq::get(format!("http://{}{path}", self.admin))
            .header("authorization", format!("Bearer {TOKEN}"));
        Ok(request
            .config()
            .proxy(None)
            .build()
            .call()
            .context(path.to_owned())?
            .body_mut()
            .read_to_string()?)
    }

    /// Waits until the database agrees that so many orders were paid, each by one event, and so many effects done.
    pub fn check_counts(&self, paid: usize, done: usize) -> Result<()> {
        let asked = Instant::now();
        loop {
            let stats = self.stats()?;
            if stats["orders"]["paid"] == paid
                && stats["events"] == paid
                && stats["intents"]["done"] == done
            {
                return Ok(());
            }
            ensure!(
                asked.elapsed().as_secs() < 20,
                "expected {paid} orders and {done} effects, not {stats}"
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// The sum of a field over one of the process's files in /proc or, for `task/*`, over all its threads.
    pub fn proc_field(&self, file: &str, field: &str) -> Result<f64> {
        let root = PathBuf::from(format!(
            "/proc/{}",
            self.child.as_ref().context("it is not running")?.id()
        ));
        let paths = match file.strip_prefix("task/*/") {
            Some(file) => root
                .join("task")
                .read_dir()?
                .flatten()
                .map(|task| task.path().join(file))
                .collect(),
            None => vec![root.join(file)],
        };
        let texts: String = paths.iter().flat_map(std::fs::read_to_string).collect();
        Ok(texts
            .lines()
            .filter_map(|line| {
                line.strip_prefix(field)?
                    .split_whitespace()
                    .next()?
                    .parse::<f64>()
                    .ok()
            })
            .sum())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
