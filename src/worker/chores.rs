//! Work that goes by the clock.

use super::runner::{RECHECK, Runner, Task};
use crate::{
    app::{alerts, backups, retention},
    context::Result,
    domain::time::{MINUTE, Millis, SECOND},
};

pub struct Alerts;

impl Task for Alerts {
    fn run_due(&mut self, runner: &Runner) -> Result<Millis> {
        alerts::raise(&runner.app)?;
        Ok(RECHECK)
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
