//! Named places at which a test can kill the process. Release builds do not contain them.

/// Dies on the spot, as by `kill -9`, if `PAIDONCE_CRASH_AT` holds this name.
#[cfg(debug_assertions)]
pub fn point(name: &str) {
    use rustix::process::{Signal, getpid, kill_process};

    static CHOSEN: std::sync::LazyLock<Option<String>> =
        std::sync::LazyLock::new(|| std::env::var("PAIDONCE_CRASH_AT").ok());
    if CHOSEN.as_deref() == Some(name) {
        let _ = kill_process(getpid(), Signal::KILL);
        std::process::abort();
    }
}

#[cfg(not(debug_assertions))]
pub fn point(_name: &str) {}
