//! The background threads. Each is a loop around a step of the service that tests can call with their own clock.

mod chores;
mod effects;
mod lookups;
mod pool;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
    time::Duration,
};

pub use effects::run_due_intents;

use crate::{
    domain::time::{Millis, std_duration},
    service::{Bell, Service},
};

/// Commits in this process ring a bell. This is how soon we notice one made by the CLI.
const GLANCE: Millis = 500;

/// What every loop shares.
struct Shift {
    service: Arc<Service>,
    is_over: AtomicBool,
    end: Bell,
}

impl Shift {
    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::SeqCst)
    }

    /// False if the shift ended meanwhile.
    fn rest(&self, duration: Millis) -> bool {
        self.end.wait(0, std_duration(duration));
        !self.is_over()
    }

    fn wait_until(&self, due: Option<Millis>) -> Duration {
        std_duration(due.map_or(GLANCE, |due| (due - self.service.now()).clamp(1, GLANCE)))
    }

    /// Logs a failed step and pauses, as the next would likely fail too.
    fn survive<T>(&self, what: &str, step: crate::service::Result<T>) -> Option<T> {
        step.inspect_err(|error| {
            log::warn!("{what}: {error}");
            self.rest(2 * GLANCE);
        })
        .ok()
    }
}

pub struct Worker {
    shift: Arc<Shift>,
    effects: JoinHandle<()>,
}

impl Worker {
    pub fn start(service: Arc<Service>) -> std::io::Result<Self> {
        let shift = Arc::new(Shift { service, is_over: false.into(), end: Bell::default() });
        let spawn = |name: &str, run: Box<dyn FnOnce(Arc<Shift>) + Send>| {
            let shift = Arc::clone(&shift);
            std::thread::Builder::new().name(name.to_owned()).spawn(move || run(shift))
        };
        for (name, source) in &shift.service.config().sources {
            let (looked_up, polled) = (name.clone(), name.clone());
            spawn("lookups", Box::new(move |shift| lookups::run(&shift, &looked_up)))?;
            if let Some(gap) = source.poll {
                spawn("poller", Box::new(move |shift| chores::poll(&shift, &polled, gap)))?;
            }
        }
        spawn("alerts", Box::new(|shift| chores::alert(&shift)))?;
        spawn("upkeep", Box::new(|shift| chores::keep_up(&shift)))?;
        Ok(Self { effects: spawn("effects", Box::new(|shift| effects::run(&shift)))?, shift })
    }

    /// Waits for the effects in flight and records them. All other work is safe to cut at any point.
    pub fn stop(self) {
        self.shift.is_over.store(true, Ordering::SeqCst);
        let bells = self.shift.service.bells();
        [&self.shift.end, &bells.intents, &bells.events].into_iter().for_each(Bell::ring);
        let _ = self.effects.join();
    }
}
