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
    pub server: Server,
    log: Arc<Mutex<Log>>,
}

impl Receiver {
    pub fn start() -> io::Result<Self> {
        let log = Arc::<Mutex<Log>>::default();
        let own = Arc::clone(&log);
        let server = Server::http(0, move |request| {
            let mut log = own.lock();
            log.calls.push(request);
            log.script
                .pop_front()
                .unwrap_or_else(|| Response::status(200))
        })?;
        Ok(Self { server, log })
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The next calls get these answers, and later ones a 200.
    pub fn answer_with(&self, responses: impl IntoIterator<Item = Response>) {
        self.log.lock().script = responses.into_iter().collect();
    }

    pub fn calls(&self) -> Vec<Request> {
        self.log.lock().calls.clone()
    }

    pub fn count(&self) -> usize {
        self.log.lock().calls.len()
    }
}
