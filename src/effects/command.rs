//! The `command` effect: a program with no shell, the payload on its standard input.

use std::{
    io::{Read, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{self, ExitStatus, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::{Call, Outcome, Perform};
use crate::{
    config::CommandAction,
    domain::{
        failure::{Failure, FailureKind},
        text::one_line,
        time::{Millis, rough_duration, std_duration},
    },
};

/// All else in our environment stays behind, as it may hold secrets.
const INHERITED: &[&str] = &["PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR"];
const KEPT_OUTPUT: usize = 500;
/// `EX_TEMPFAIL` in sysexits.h.
const TRY_AGAIN: i32 = 75;
/// How long output is awaited after the program has gone. A child that it left behind may hold the pipe for good.
const LAST_WORDS: Duration = Duration::from_millis(100);

pub struct Command {
    pub action: CommandAction,
    pub timeout: Millis,
}

impl Command {
    fn start(&self, call: &Call) -> std::io::Result<(process::Child, std::io::PipeReader)> {
        let (output, input) = std::io::pipe()?;
        let child = process::Command::new(&self.action.program)
            .args(&self.action.args)
            .current_dir(&self.action.dir)
            .env_clear()
            .envs(
                INHERITED
                    .iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?))),
            )
            .envs(
                self.action
                    .env
                    .iter()
                    .map(|(name, value)| (name, value.expose())),
            )
            .env("PAIDONCE_IDEMPOTENCY_KEY", call.key)
            .stdin(Stdio::piped())
            .stdout(input.try_clone()?)
            .stderr(input)
            .process_group(0)
            .spawn()?;
        Ok((child, output))
    }

    /// None if it ran out of time, which ends its whole process group.
    fn wait(&self, mut child: process::Child) -> Option<ExitStatus> {
        let pid = Pid::from_child(&child);
        let (exited, has_exited) = crossbeam_channel::bounded(1);
        // NOWAIT leaves it unreaped, so that its id cannot pass to another process before we signal it.
        let until_exit = move || {
            waitid(
                WaitId::Pid(pid),
                WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
            )
        };
        thread::spawn(move || exited.send(rustix::io::retry_on_intr(until_exit).is_ok()));
        let is_in_time = has_exited.recv_timeout(std_duration(self.timeout)).is_ok();
        if !is_in_time {
            let _ = kill_process_group(pid, Signal::KILL);
            let _ = child.kill();
        }
        child.wait().ok().filter(|_| is_in_time)
    }
}

impl Perform for Command {
    fn perform(&self, call: &Call) -> Outcome {
        let started = self.start(call);
        let (mut child, mut output) = started.map_err(|error| {
            Failure::new(
                FailureKind::Unreachable,
                format!("cannot start it: {error}"),
            )
        })?;
        let (stdin, payload) = (child.stdin.take(), call.payload.to_owned());
        // A program need not read its input.
        thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(payload.as_bytes())));

        let tail = Arc::new(Mutex::new(Vec::new()));
        let (reading, has_read_all) = crossbeam_channel::bounded::<()>(0);
        let kept = Arc::clone(&tail);
        thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let mut kept = kept.lock();
                kept.extend_from_slice(&buffer[..length]);
                let excess = kept.len().saturating_sub(KEPT_OUTPUT);
                kept.drain(..excess);
            }
            drop(reading);
        });
        let status = self.wait(child);
        let _ = has_read_all.recv_timeout(LAST_WORDS);

        let said = one_line(String::from_utf8_lossy(&tail.lock()).trim());
        let said = self
            .action
            .env
            .iter()
            .fold(said, |said, (_, secret)| said.replace(secret.expose(), "…"));
        let with_output = |what: String| {
            if said.is_empty() {
                what
            } else {
                format!("{what}: {said}")
            }
        };
        let (kind, what) = match status.map(|status| (status.code(), status.signal())) {
            Some((Some(0), _)) => return Ok(with_output("exit 0".to_owned())),
            Some((Some(TRY_AGAIN), _)) => (FailureKind::Busy, format!("exit {TRY_AGAIN}")),
            Some((Some(code), _)) => (FailureKind::Refused, format!("exit {code}")),
            Some((None, signal)) => (
                FailureKind::Uncertain,
                format!("killed by signal {}", signal.unwrap_or_default()),
            ),
            None => (
                FailureKind::Uncertain,
                format!("timed out after {}", rough_duration(self.timeout)),
            ),
        };
        Err(Failure::new(kind, with_output(what)))
    }

    fn preview(&self, call: &Call) -> Outcome {
        Ok(format!(
            "PAIDONCE_IDEMPOTENCY_KEY={} {}\n\n{}",
            call.key,
            self.action.program.display(),
            call.payload
        ))
    }
}
