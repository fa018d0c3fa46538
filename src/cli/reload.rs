//! Taking up a changed configuration, on SIGHUP or at the dashboard's request.

use std::{io::IsTerminal, net::SocketAddr, path::PathBuf};

use anyhow::{Result, ensure};
use crossbeam_channel::{Receiver, Sender};
use signal_hook::consts::SIGHUP;

use super::{Context, serve::Server};
use crate::{
    app::startup,
    config::Config,
    context::{self, App, Error},
};

/// What only a restart can change, as the file has it.
#[derive(PartialEq)]
pub struct FixedSettings {
    database: PathBuf,
    listen: SocketAddr,
    admin_listen: SocketAddr,
}

impl FixedSettings {
    pub fn of(config: &Config) -> Self {
        Self {
            database: config.database.clone(),
            listen: config.listen,
            admin_listen: config.admin_listen,
        }
    }
}

pub struct Reloads {
    fixed: FixedSettings,
    /// Where each of the dashboard's requests awaits its outcome.
    requests: Receiver<Sender<context::Result<()>>>,
}

impl Reloads {
    pub fn offer(server: &Server, fixed: FixedSettings) -> Self {
        let (ask, requests) = crossbeam_channel::unbounded();
        server.web.offer_reload(Box::new(move || {
            let (reply, outcome) = crossbeam_channel::bounded(1);
            let stopping = || Error::Conflict("paidonce is stopping".to_owned());
            ask.send(reply).map_err(|_| stopping())?;
            signal_hook::low_level::raise(SIGHUP)?;
            outcome.recv().map_err(|_| stopping())?
        }));
        Self { fixed, requests }
    }

    pub fn serve_until_stopped(self, server: &mut Server, context: &Context) -> Result<()> {
        // A terminal that is closed sends SIGHUP too, and then means that we should stop.
        let had_terminal = std::io::stdout().is_terminal();
        while server.wait_for_signal() == Some(SIGHUP)
            && std::io::stdout().is_terminal() == had_terminal
        {
            let replies: Vec<_> = self.requests.try_iter().collect();
            let outcome = self.reload(server, context)?;
            match &outcome {
                Ok(()) => log::info!("the configuration is reloaded"),
                Err(trouble) => {
                    log::error!("{trouble}");
                    // If the database cannot be written, the owner is being told of that.
                    let _ = startup::report_failed_reload(&server.app, trouble);
                }
            }
            for reply in replies {
                let _ = reply.send(outcome.clone().map_err(Error::Conflict));
            }
        }
        Ok(())
    }

    /// The inner error is for the owner, and the server goes on.
    fn reload(&self, server: &mut Server, context: &Context) -> Result<Result<(), String>> {
        Ok(match self.open_changed(&server.app, context) {
            Ok(app) => server.switch_to(app)?.map_err(|error| {
                format!(
                    "The changed configuration is running, but waiting work has not caught up \
                     with it: {error}. Reload it again."
                )
            }),
            Err(error) => Err(format!(
                "The changed configuration was not taken up, and the one before is still \
                 running. {error:#}"
            )),
        })
    }

    fn open_changed(&self, running: &App, context: &Context) -> Result<App> {
        let mut config = context.load()?;
        ensure!(
            FixedSettings::of(&config) == self.fixed,
            "A change to `database`, `listen` or `admin_listen` needs a restart."
        );
        // Port 0 in the file stands for the one that was bound.
        config.listen = running.config().listen;
        config.admin_listen = running.config().admin_listen;
        Ok(startup::reopen(running, config)?)
    }
}
