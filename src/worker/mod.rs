//! The background work: intents, lookups, polls and chores. Each is a `Task`, and `runner` runs them all alike.

mod chores;
mod intents;
mod lookups;
mod polls;
mod pool;
mod runner;

use std::{io, sync::Arc, thread::JoinHandle};

use self::runner::{Runner, spawn};
use crate::context::App;

pub struct Worker {
    runner: Arc<Runner>,
    intents: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn start(app: &App) -> io::Result<Self> {
        // A handle of its own, which `stop` retires.
        let app = App::new(Arc::clone(&app.shop), Arc::clone(&app.store));
        let runner = Arc::new(Runner::new(Arc::new(app)));
        for source in &runner.app.shop.sources {
            spawn(
                &runner,
                "lookups",
                lookups::Lookups::new(&runner, source.id),
            )?;
            if source.has_api_key() {
                spawn(&runner, "returns", polls::AwaitedCheckouts(source.id))?;
                spawn(&runner, "prices", chores::PeriodPrices(source.id))?;
            }
            if let Some(gap) = source.config.poll {
                spawn(&runner, "poller", polls::Poller::new(source.id, gap))?;
            }
        }
        spawn(&runner, "heartbeat", chores::Heartbeat::new())?;
        spawn(&runner, "alerts", chores::Alerts)?;
        spawn(&runner, "subscriptions", chores::SubscriptionChecks)?;
        spawn(&runner, "checkouts", chores::CheckoutChecks)?;
        spawn(&runner, "endings", chores::Endings)?;
        spawn(&runner, "pruning", chores::Pruning)?;
        if runner.app.config().backup.is_some() {
            spawn(&runner, "backups", chores::Backups)?;
        }
        let intents = spawn(&runner, "effects", intents::Dispatcher::new(&runner))?;
        Ok(Self {
            runner,
            intents: Some(intents),
        })
    }

    /// Waits for the effects in flight and records them. All other work is safe to cut at any point.
    pub fn stop(&mut self) {
        self.runner.stop();
        if let Some(intents) = self.intents.take() {
            let _ = intents.join();
        }
        self.runner.app.retire();
    }
}
