//! Telling the owner that writes fail. An intent would need a write, so these alerts go out without one.

use std::{collections::BTreeMap, time::Instant};

use crate::{
    context::App,
    domain::{
        time::{HOUR, MINUTE, Millis, std_duration},
        trigger::Trigger,
    },
    effects::Call,
    views::{self, payload},
};

/// The longest that a fault lasts before the owner is told, if `review_delay` is not shorter.
const PATIENCE: Millis = MINUTE;
const BETWEEN_ALERTS: Millis = 6 * HOUR;
const BETWEEN_TRIES: Millis = MINUTE;

/// When each effect may next be sent this alert.
#[derive(Default)]
pub struct Alarm(BTreeMap<String, Instant>);

impl Alarm {
    pub fn sound_if_writes_fail(&mut self, app: &App) {
        let Some(fault) = app.shop.health.fault() else {
            return;
        };
        if fault.since.elapsed() < std_duration(app.config().review_delay.min(PATIENCE)) {
            return;
        }
        let notice = views::attention::writes_failing(&fault);
        let json = payload::of_notice(&app.shop, &notice, app.now()).to_json();

        for (name, performer) in &app.shop.effects {
            let is_listening = app.config().effects[name].on.contains(&Trigger::Attention);
            if !is_listening || self.0.get(name).is_some_and(|next| Instant::now() < *next) {
                continue;
            }
            let key = app
                .shop
                .installation
                .idempotency_key(name, &format!("{}#{}", notice.kind, app.now()));
            let wait = match performer.perform(&Call {
                key: &key,
                payload: &json,
                to: None,
                now: app.now(),
            }) {
                Err(failure) if failure.is_temporary() => BETWEEN_TRIES,
                _ => BETWEEN_ALERTS,
            };
            self.0
                .insert(name.clone(), Instant::now() + std_duration(wait));
        }
    }
}
