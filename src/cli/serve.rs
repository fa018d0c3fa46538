//! `serve`, and the running server that `demo` shares.

use std::{io::IsTerminal, sync::Arc};

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ},
    iterator::Signals,
};

use super::{Context, init, output::print, reload};
use crate::{
    app::startup,
    config::Config,
    context::{self, App, Options, ServerLock},
    views,
    web::{Ports, Web},
    worker::Worker,
};

pub struct Server {
    pub app: Arc<App>,
    pub web: Web,
    worker: Worker,
    signals: Signals,
    _lock: ServerLock,
}

impl Server {
    /// Without `ports`, it binds those of the configuration.
    pub fn start(mut config: Config, options: Options, ports: Option<Ports>) -> Result<Self> {
        // A thread that dies must not leave a server that takes events and does nothing.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            std::process::exit(101);
        }));
        // Past a file size limit we want a failed write and a 503, not death by signal.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        let signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
        // Each connection is a file, and the usual soft limit of 1,024 is below our own.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: files.current.max(files.maximum.min(Some(16_384))),
                ..files
            },
        );

        let lock = ServerLock::take(&config.database)?;
        let ports = match ports {
            Some(ports) => ports,
            None => Ports::bind(&mut config.listen, &mut config.admin_listen)?,
        };
        let app = Arc::new(startup::open(config, options, Some(&lock))?);
        startup::recover(&app)?;
        let web = Web::start(Arc::clone(&app), ports)?;
        Ok(Self {
            worker: Worker::start(&app)?,
            app,
            web,
            signals,
            _lock: lock,
        })
    }

    pub fn wait_for_signal(&mut self) -> Option<i32> {
        self.signals.forever().next()
    }

    /// Goes on as `app`. Webhooks are taken throughout, and the effects in flight finish first.
    /// The outer error ends the server. The inner one says that the stored work has not been brought up to date.
    pub fn switch_to(&mut self, app: App) -> Result<context::Result<()>> {
        self.worker.stop();
        self.app = Arc::new(app);
        self.web.switch_to(Arc::clone(&self.app));
        let recovered = startup::recover(&self.app);
        self.worker = Worker::start(&self.app)?;
        Ok(recovered)
    }

    /// Finishes what is in flight. Another signal ends the process at once, which is as safe as any crash.
    pub fn stop(mut self) {
        let mut signals = self.signals;
        std::thread::spawn(move || {
            signals
                .forever()
                .find(|signal| *signal != SIGHUP)
                .map(|_| std::process::exit(1))
        });
        std::thread::scope(|scope| {
            scope.spawn(|| self.web.stop());
            self.worker.stop();
        });
        if let Err(error) = startup::close(&self.app) {
            log::warn!("{error}");
        }
    }
}

pub fn run(context: &Context) -> Result<()> {
    if !context.config.exists() {
        init::write_starter(&context.config)?;
        print(&format!(
            "Wrote a starter configuration, with a new admin token, to {}.",
            context.config.display()
        ))?;
    }
    let config = context.load()?;
    let fixed = reload::FixedSettings::of(&config);
    let mut server = Server::start(config, Options::default(), None)?;
    let reloads = reload::Reloads::offer(&server, fixed);
    // The server must not depend on anyone reading its output.
    let _ = print(&greeting(&server, context)?);
    reloads.serve_until_stopped(&mut server, context)?;
    log::info!("stopping: finishing what is in flight");
    server.stop();
    Ok(())
}

fn greeting(server: &Server, context: &Context) -> Result<String> {
    let (config, stats) = (server.app.config(), server.app.read(views::stats::get)?);
    let mut lines = vec![
        format!("paidonce {} is running.", env!("CARGO_PKG_VERSION")),
        format!("  Public port  http://{}", config.listen),
        format!("  Dashboard    http://{}", config.admin_listen),
    ];
    // A log file is no place for a way in.
    if std::io::stdout().is_terminal() {
        lines.push(format!(
            "  Sign in      {}  (works once)",
            server.web.sign_in_link()
        ));
    }
    for source in server.app.read(views::sources::list)? {
        let polling = if source.has_secret {
            ""
        } else {
            "  (no secret yet, so it works by polling alone)"
        };
        lines.push(format!("  Webhook URL  {}{polling}", source.webhook_url));
    }
    if config.sources.is_empty() {
        let file = context.config.display();
        lines.push(format!(
            "Next: run `paidonce init` or add a source to {file}, and then reload it from the \
             dashboard. `paidonce demo` shows a shop at work."
        ));
    }
    if stats.paused {
        let cause = if stats.restored {
            "This database was moved or is an older copy, so effects"
        } else {
            "Effects"
        };
        lines.push(format!("{cause} are paused. See `paidonce resume --help`."));
    }
    Ok(lines.join("\n"))
}
