//! `try`.

mod disguise;

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};

use super::{Context, init, output::print, serve::Server};
use crate::{
    app::goods::{keys, stock},
    config::Config,
    context::{App, Options},
    domain::catalogue::KeySupply,
    providers::Registry,
    sandbox::pretend::{self, Surroundings},
    settings::ConfigFile,
    web::Ports,
};

/// Try your own configuration, with pretend providers and a mailbox
#[derive(clap::Args)]
#[command(
    after_help = "It needs no account, secret or public address, and never touches your \
                  database.\n\n\
                  Examples:\n  \
                  paidonce try\n  \
                  paidonce try --send-effects   also call your own backend"
)]
pub struct Try {
    /// Really run your http and command effects. Payloads carry "test": true
    #[arg(long)]
    send_effects: bool,
    /// Units in stock, and keys in each pool
    #[arg(long, default_value_t = 12)]
    stock: u16,
}

impl Try {
    pub fn run(self, context: &Context) -> Result<()> {
        let path = &context.config;
        let text = std::fs::read_to_string(path).with_context(|| {
            format!(
                "cannot read {}; make one with `paidonce init`, or run `paidonce demo`",
                path.display()
            )
        })?;
        let dir = tempfile::Builder::new().prefix("paidonce-try-").tempdir()?;
        let mut settings = ConfigFile::parse::<toml::Table>(path, &text)?.1;
        let around = disguise::point_at_stand_ins(&mut settings, dir.path(), self.send_effects)?;
        // Its lines are no longer those of the user's file.
        let mut config = Config::parse(path, &settings.to_string(), &Registry::default())
            .map_err(|error| anyhow!("{}: {}", path.display(), error.cause()))?;
        let ports = bind(&mut config)?;
        config.public_url = Some(format!("http://{}", config.listen));
        let mut server = Server::start(
            config,
            Options {
                is_test: true,
                ..Options::default()
            },
            Some(ports),
        )?;
        self.fill_shelves(&server.app, &around)?;

        let config = server.app.config();
        let token_file = dir.path().join("admin-token");
        init::write(&token_file, config.admin_token.expose())?;
        let front = pretend::serve(around, Arc::clone(&server.app), server.web.sign_in_link())?;
        print(&format!(
            "Your shop is running, with pretend providers. {}\n  \
             Start here   {}\n  \
             Mailbox      {}/mail\n  \
             Public port  http://{}\n  \
             Admin port   http://{}  (dashboard and API)\n  \
             Token file   {}\n\
             Other paidonce commands act on your real shop; for this one, use the dashboard.\n\
             Press Ctrl-C to stop; nothing is kept.",
            if self.send_effects {
                "Your own effects are really called."
            } else {
                "Your own effects are only shown; --send-effects calls them."
            },
            front.url(),
            front.url(),
            config.listen,
            config.admin_listen,
            token_file.display()
        ))?;
        server.wait_for_signal();
        server.stop();
        Ok(())
    }

    fn fill_shelves(&self, app: &App, around: &Surroundings) -> Result<()> {
        for product in app.config().catalogue.for_sale.values().cloned() {
            around
                .providers
                .iter()
                .for_each(|(_, provider)| provider.put_on_sale(&product));
            let units = self.stock;
            app.write(move |tx| {
                if product.keys == Some(KeySupply::Pool) {
                    let pool: Vec<String> = (1..=units)
                        .map(|number| format!("TEST-{}-{number}", product.id))
                        .collect();
                    keys::add_to_pool(tx, &product.id, &pool)?;
                }
                if product.track_stock {
                    stock::set(tx, &product.id, units.into())?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// On loopback, and on the configured ports if they are free, as the user's backend may expect those.
fn bind(config: &mut Config) -> Result<Ports> {
    for address in [&mut config.listen, &mut config.admin_listen] {
        address.set_ip([127, 0, 0, 1].into());
    }
    if let Ok(ports) = Ports::bind(&mut config.listen, &mut config.admin_listen) {
        return Ok(ports);
    }
    config.listen.set_port(0);
    config.admin_listen.set_port(0);
    Ok(Ports::bind(&mut config.listen, &mut config.admin_listen)?)
}
