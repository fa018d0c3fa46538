//! The executable as a child process.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Arc,
};

use parking_lot::Mutex;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::Value;

use super::until;

/// `PAIDONCE_BINARY` names another build to test, such as the release one.
pub fn binary(dir: &Path) -> Command {
    let path = std::env::var_os("PAIDONCE_BINARY").map_or_else(
        || PathBuf::from(env!("CARGO_BIN_EXE_paidonce")),
        PathBuf::from,
    );
    let mut command = Command::new(std::path::absolute(path).unwrap());
    command
        .current_dir(dir)
        .env_remove("RUST_LOG")
        .env_remove("PAIDONCE_CONFIG")
        .stdin(Stdio::null());
    command
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// All that it said, having failed with status 1.
    #[track_caller]
    pub fn failed(self) -> String {
        assert_eq!(self.code, 1, "{}{}", self.out, self.err);
        self.out + &self.err
    }
}

pub fn run_in(dir: &Path, arguments: &[&str]) -> Ran {
    let output = binary(dir).args(arguments).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran {
        code: output.status.code().unwrap(),
        out,
        err,
    }
}

/// Killed when dropped.
pub struct Server {
    child: Mutex<Child>,
    pub pid: Pid,
    pub public: String,
    pub admin: String,
    log: Arc<Mutex<String>>,
}

impl Server {
    pub fn start(dir: &Path, environment: &[(&str, &str)]) -> Self {
        let (output, input) = std::io::pipe().unwrap();
        let child = binary(dir)
            .arg("serve")
            .envs(environment.iter().copied())
            .stdout(input.try_clone().unwrap())
            .stderr(input)
            .spawn()
            .unwrap();
        let log = Arc::<Mutex<String>>::default();
        let kept = Arc::clone(&log);
        let reader = std::thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .map_while(Result::ok)
                .for_each(|line| *kept.lock() += &(line + "\n"))
        });
        let mut server = Self {
            pid: Pid::from_child(&child),
            child: child.into(),
            public: String::new(),
            admin: String::new(),
            log,
        };
        until("the server has started", || {
            server.log().contains("  Dashboard ") || reader.is_finished()
        });
        let log = server.log();
        let address = |label: &str| {
            log.lines()
                .find_map(|line| line.strip_prefix(label))
                .unwrap_or_else(|| panic!("it did not start:\n{log}"))
                .trim()
                .to_owned()
        };
        (server.public, server.admin) = (address("  Public port"), address("  Dashboard"));
        server
    }

    pub fn log(&self) -> String {
        self.log.lock().clone()
    }

    pub fn peak_memory_mib(&self) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.pid.as_raw_pid())).unwrap();
        status
            .lines()
            .find_map(|line| {
                line.strip_prefix("VmHWM:")?
                    .split_whitespace()
                    .next()?
                    .parse::<u64>()
                    .ok()
            })
            .unwrap()
            / 1024
    }

    /// As on a disk with only so much room.
    pub fn limit_files_to(&self, bytes: Option<u64>) {
        let limit = Rlimit {
            current: bytes,
            maximum: None,
        };
        prlimit(Some(self.pid), Resource::Fsize, limit).unwrap();
    }

    pub fn hang_up(&self) {
        kill_process(self.pid, Signal::HUP).unwrap();
    }

    pub fn terminate(&self) {
        kill_process(self.pid, Signal::TERM).unwrap();
    }

    pub fn wait_for_exit(&self) -> ExitStatus {
        until("the server has exited", || {
            self.child.lock().try_wait().unwrap().is_some()
        });
        self.child.lock().wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        child.kill().and_then(|()| child.wait()).unwrap();
    }
}
