//! `demo`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    Context, init,
    output::{print, while_showing},
    serve::Server,
};
use crate::{
    app::orders::register::{NewOrder, register, validate},
    config::Config,
    context::Options,
    domain::money::Money,
    sandbox::{
        SECRET, Sale,
        month::{World, wait_until_idle},
        scenario::{Scenario, Stage},
    },
    views,
    web::Ports,
};

/// Watch one order being fulfilled once, then explore a month of trade
#[derive(clap::Args)]
#[command(
    after_help = "It runs the real server on a throwaway database, with stand-ins for the \
                  providers, all on loopback.\n\n\
                  Example:\n  \
                  paidonce demo"
)]
pub struct Demo {
    /// Stop after the counts, instead of staying up
    #[arg(long)]
    exit: bool,
}

impl Demo {
    pub fn run(self, context: &Context) -> Result<()> {
        let dir = tempfile::Builder::new()
            .prefix("paidonce-demo-")
            .tempdir()?;
        let world = World::start(!self.exit)?;
        let [mut listen, mut admin_listen] = [([127, 0, 0, 1], 0).into(); 2];
        let ports = Ports::bind(&mut listen, &mut admin_listen)?;
        let (path, text) = (
            dir.path().join("paidonce.toml"),
            world.write_files(dir.path(), listen, admin_listen)?,
        );
        init::write(&path, &text)?;
        let options = Options {
            clock: world.clock.clone(),
            is_test: false,
        };
        let mut server = Server::start(Config::load(&path)?, options, Some(ports))?;

        play_duplicates(&world, &server, context)?;
        if !self.exit {
            while_showing("Filling in a month of trade", || world.trade(&server.app))?;
            let config = server.app.config();
            print(&format!(
                "\n\
                 The shop now has a month of trade, and a few things that need its owner.\n  \
                 Dashboard    {}\n  \
                 Admin token  {}\n  \
                 Commands     paidonce --config {} status\n\
                 Press Ctrl-C to stop; nothing is kept.",
                server.web.sign_in_link(),
                config.admin_token.expose(),
                path.display()
            ))?;
            server.wait_for_signal();
        }
        server.stop();
        Ok(())
    }
}

fn play_duplicates(world: &World, server: &Server, context: &Context) -> Result<()> {
    let (app, price) = (&server.app, Money::new(25.into(), "USD"));
    let order = NewOrder {
        amount: price.amount_text(),
        currency: price.currency.clone(),
        ..NewOrder::default()
    };
    let registration = validate("O42", order, &app.config().catalogue)?;
    app.write(|tx| register(tx, registration))?;
    let url = app.config().webhook_url(world.coins.source);
    let stage = Stage {
        on_checkout: &|_| {},
        provider: &*world.coins.provider,
        url: &url,
        secret: SECRET,
        pause: &|| _ = wait_until_idle(app),
    };
    let (invoice, deliveries) =
        Scenario::Duplicate.play(&stage, &Sale::of(price.clone()).for_order("O42"));

    let (stats, calls) = (app.read(views::stats::get)?, world.receiver.count());
    let counts = json!({ "deliveries": stats.deliveries, "events": stats.events, "orders_paid": stats.orders["paid"], "calls_received": calls });
    context.out.either(&counts, |_| {
        let mut story = format!(
            "The shop registers order O42 for {price}. A buyer pays BTCPay invoice {invoice}.\n"
        );
        for (number, delivery) in (1..).zip(&deliveries) {
            let meaning = match delivery.answer.as_str() {
                answer if answer.contains("duplicate") => {
                    "Known already: the delivery is counted, and nothing else happens."
                }
                answer if answer.contains("accepted") && number == 1 => {
                    "Stored, checked against the invoice and the order's price, and fulfilled."
                }
                answer if answer.contains("accepted") => {
                    "Stored as a new event. The order is paid already, so nothing more goes out."
                }
                _ => "Not what should have happened.",
            };
            story += &format!(
                "\nDelivery {number}: {}\n  {} {}\n  {meaning}\n",
                delivery.what,
                delivery.status.unwrap_or(0),
                delivery.answer
            );
        }
        story
            + &format!(
                "\n\
                 In the database:  {} deliveries, {} events, {} paid order\n\
                 At the receiver:  {calls} call",
                stats.deliveries, stats.events, stats.orders["paid"]
            )
    })?;
    ensure!(calls == 1, "the order should have been fulfilled once");
    Ok(())
}
