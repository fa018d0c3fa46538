//! Work that goes by the clock.

use super::{GLANCE, Shift};
use crate::{
    domain::time::{HOUR, Millis, SECOND},
    service::{Error, PollScope},
};

pub fn poll(shift: &Shift, source: &str, gap: Millis) {
    // An invoice may have been marked by hand while we were down.
    let mut scope = PollScope::AtStart;
    loop {
        match shift.service.poll(source, scope, &|_| {}) {
            Ok(_) => scope = PollScope::Routine,
            // The service has told the owner, and logs it once.
            Err(Error::Provider(_)) => {}
            Err(error) => log::warn!("{source}: {error}"),
        }
        let asked_to_wait = shift.service.quiet_until(source).unwrap_or(0) - shift.service.now();
        if !shift.rest(if asked_to_wait > 0 { asked_to_wait } else { gap }) {
            return;
        }
    }
}

pub fn alert(shift: &Shift) {
    while shift.rest(GLANCE) {
        shift.survive("alerts", shift.service.raise_alerts());
    }
}

pub fn keep_up(shift: &Shift) {
    let config = shift.service.config();
    let periods = [Some(config.keep_bodies), config.backup.as_ref().map(|plan| plan.every)];
    let gap = periods.into_iter().flatten().map(|period| period / 4).fold(HOUR / 6, Millis::min).max(SECOND / 4);
    loop {
        shift.survive("pruning", shift.service.prune(&|| !shift.is_over()));
        shift.survive("backup", shift.service.back_up_if_due());
        if !shift.rest(gap) {
            return;
        }
    }
}
