//! Work that goes by the clock.

use std::time::Instant;

use super::runner::{RECHECK, Runner, Task};
use crate::{
    app::{
        alerts, backups,
        checkouts::expire,
        emergency::Alarm,
        goods::terms,
        orders::cancel,
        presence, retention,
        subscriptions::{ask, period_prices},
    },
    context::Result,
    domain::{
        source::SourceId,
        time::{DAY, MINUTE, Millis, SECOND, std_duration},
    },
};

pub struct Alerts;

impl Task for Alerts {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        alerts::raise(&runner.app)?;
        Ok(RECHECK)
    }
}

/// Asks providers about the subscriptions that are due a check.
pub struct SubscriptionChecks;

impl Task for SubscriptionChecks {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        Ok(if ask::check_due(&runner.app)? {
            0
        } else {
            RECHECK
        })
    }
}

/// Asks a source which of the products' prices recur.
pub struct PeriodPrices(pub SourceId);

impl Task for PeriodPrices {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        let app = &runner.app;
        let is_done = match app.shop.source_by_id(self.0) {
            Some(source) => period_prices::learn_from_provider(app, source)?,
            None => true,
        };
        // A provider may ration its reads, and a new price needs a reload, which starts this afresh.
        Ok(if is_done { 30 * DAY } else { MINUTE })
    }
}

/// Frees the stock of checkouts that have run out.
pub struct CheckoutChecks;

impl Task for CheckoutChecks {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        Ok(if expire::check_due(&runner.app)? {
            0
        } else {
            RECHECK
        })
    }
}

/// Ends access, and unpaid orders, whose time is up.
pub struct Endings;

impl Task for Endings {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        let has_ended_access = terms::announce_due(&runner.app)?;
        let has_expired_orders = cancel::expire_due(&runner.app)?;
        Ok(if has_ended_access || has_expired_orders {
            0
        } else {
            RECHECK
        })
    }
}

/// Records that we are running. While writes fail, it is also what finds out that they work again.
pub struct Heartbeat {
    last: Instant,
    alarm: Alarm,
}

impl Heartbeat {
    pub fn new() -> Self {
        Self {
            last: Instant::now(),
            alarm: Alarm::default(),
        }
    }
}

impl Task for Heartbeat {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        let app = &runner.app;
        let interval = presence::beat_interval(app);
        self.alarm.sound_if_writes_fail(app);
        presence::tick(app)?;
        if self.last.elapsed() >= std_duration(interval) || app.shop.health.fault().is_some() {
            self.last = Instant::now();
            // A failure shows as the store's health, and must not fill the log.
            let _ = presence::beat(app);
        }
        Ok(interval.clamp(1, SECOND))
    }
}

pub struct Pruning;

impl Task for Pruning {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        retention::prune(&runner.app, &|| runner.is_stopping())?;
        Ok(gap_between_checks(runner.app.config().keep_bodies))
    }
}

pub struct Backups;

impl Task for Backups {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        backups::back_up_if_due(&runner.app)?;
        Ok(gap_between_checks(
            runner
                .app
                .config()
                .backup
                .as_ref()
                .map_or(Millis::MAX, |plan| plan.every),
        ))
    }
}

fn gap_between_checks(period: Millis) -> Millis {
    (period / 4).clamp(SECOND / 4, 10 * MINUTE)
}
