//! A shop's endpoint that records each call and answers as it is told to.

use std::{collections::VecDeque, io, sync::Arc};

use parking_lot::Mutex;

use super::wire::{Request, Response, Server};

#[derive(Default)]
struct Log {
    calls: Vec<Request>,
    script: VecDeque<Response>,
}

pub struct Receiver {
    server: Server,
    log: Arc<Mutex<Log>>,
    gate: Arc<Mutex<()>>,
}

impl Receiver {
    pub fn start() -> io::Result<Self> {
        let (log, gate) = (Arc::<Mutex<Log>>::default(), Arc::<Mutex<()>>::default());
        let (own_log, own_gate) = (Arc::clone(&log), Arc::clone(&gate));
        let server = Server::http(0, move |request| {
            let mut log = own_log.lock();
            log.calls.push(request);
            let response = log.script.pop_front().unwrap_or_else(|| Response::status(200));
            drop(log);
            drop(own_gate.lock());
            response
        })?;
        Ok(Self { server, log, gate })
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The next calls get these answers, and later ones a 200.
    pub fn answer_with(&self, responses: impl IntoIterator<Item = Response>) {
        self.log.lock().script = responses.into_iter().collect();
    }

    /// Calls are recorded, but not answered until the result is dropped.
    pub fn hold(&self) -> impl Drop {
        self.gate.lock()
    }

    pub fn calls(&self) -> Vec<Request> {
        self.log.lock().calls.clone()
    }

    pub fn count(&self) -> usize {
        self.log.lock().calls.len()
    }
}
