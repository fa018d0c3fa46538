//! The one loop behind all background work: do what is due, then sleep until more is.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
};

use crate::{
    context::{App, Result, Signal},
    domain::time::{Millis, SECOND, std_duration},
};

/// Commits in this process send a signal. This is how soon we notice one that a command has made.
pub const RECHECK: Millis = 500;
/// After a failed step, as the next would likely fail too.
const PAUSE_AFTER_ERROR: Millis = SECOND;

pub trait Task: Send + 'static {
    /// Does the work that is due, and returns how long to sleep.
    fn run_due(&mut self, runner: &Runner) -> Result<Millis>;

    /// What ends its sleep early.
    fn signal<'r>(&self, runner: &'r Runner) -> &'r Signal {
        &runner.stopped
    }

    /// Called once, when the server stops.
    fn finish(&mut self, _runner: &Runner) {}
}

/// What all tasks share.
pub struct Runner {
    pub app: Arc<App>,
    is_stopping: AtomicBool,
    stopped: Signal,
}

impl Runner {
    pub fn new(app: Arc<App>) -> Self {
        Self {
            app,
            is_stopping: false.into(),
            stopped: Signal::default(),
        }
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        let signals = &self.app.store.signals;
        for signal in [&self.stopped, &signals.intents, &signals.events] {
            signal.notify();
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::SeqCst)
    }

    /// Ends early if the server stops.
    pub fn sleep(&self, duration: Millis) {
        self.stopped.wait(0, std_duration(duration));
    }

    /// How long to sleep when the next known work is due at this time.
    pub fn time_until(&self, due_at: Option<Millis>) -> Millis {
        due_at.map_or(RECHECK, |due_at| {
            (due_at - self.app.now()).clamp(1, RECHECK)
        })
    }

    pub fn pause_after(&self, name: &str, error: &crate::context::Error) {
        if !self.is_stopping() {
            log::warn!("{name}: {error}");
        }
        self.sleep(PAUSE_AFTER_ERROR);
    }
}

pub fn spawn(
    runner: &Arc<Runner>,
    name: &'static str,
    mut task: impl Task,
) -> io::Result<JoinHandle<()>> {
    let runner = Arc::clone(runner);
    std::thread::Builder::new()
        .name(name.to_owned())
        .spawn(move || {
            let mut seen = 0;
            while !runner.is_stopping() {
                match task.run_due(&runner) {
                    Ok(0) => {}
                    Ok(sleep) => seen = task.signal(&runner).wait(seen, std_duration(sleep)),
                    Err(error) => runner.pause_after(name, &error),
                }
            }
            task.finish(&runner);
        })
}
