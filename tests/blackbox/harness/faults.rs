//! Making the stand-ins misbehave.

use std::{ops::Deref, sync::Arc};

use paidonce::sandbox::{
    StandIn,
    receiver::Receiver,
    smtp::Smtp,
    wire::{Request, Response},
};
use parking_lot::{Mutex, MutexGuard};

/// How a provider's API misbehaves, and what it has been asked.
#[derive(Default)]
pub struct Trouble {
    /// Every request gets this status.
    pub outage: Option<u16>,
    /// So many requests get a 429.
    pub rate_limited: usize,
    /// So many writes take effect and then have their connection cut.
    pub lost_replies: usize,
    /// The method and path of each request.
    pub requests: Vec<String>,
}

fn answer(trouble: &Mutex<Trouble>, request: &Request, usual: &dyn Fn() -> Response) -> Response {
    let mut trouble = trouble.lock();
    trouble
        .requests
        .push(format!("{} {}", request.method, request.path));
    if let Some(status) = trouble.outage {
        return Response::status(status);
    }
    if trouble.rate_limited > 0 {
        trouble.rate_limited -= 1;
        return Response::status(429).with_header("retry-after", "1");
    }
    let is_lost = request.method != "GET" && trouble.lost_replies > 0;
    if is_lost {
        trouble.lost_replies -= 1;
    }
    drop(trouble);
    let response = usual();
    if is_lost { Response::cut() } else { response }
}

/// A stand-in, with the faults that a test sets for it.
pub struct Faulty<Faults, Inner: ?Sized> {
    faults: Arc<Mutex<Faults>>,
    inner: Inner,
}

pub type FaultyProvider<Inner = dyn StandIn> = Faulty<Trouble, Inner>;

impl<Faults, Inner: ?Sized> Deref for Faulty<Faults, Inner> {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.inner
    }
}

impl<Faults, Inner: ?Sized> Faulty<Faults, Inner> {
    pub fn trouble(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock()
    }
}

pub fn faulty_provider<Inner: StandIn>(inner: Inner) -> FaultyProvider<Inner> {
    let faults = Arc::<Mutex<Trouble>>::default();
    let own = Arc::clone(&faults);
    inner
        .api()
        .intercept(move |request, usual| answer(&own, request, usual));
    Faulty { faults, inner }
}

pub type SlowReceiver = Faulty<(), Receiver>;

impl SlowReceiver {
    pub fn start() -> Self {
        let (inner, gate) = (Receiver::start().unwrap(), Arc::<Mutex<()>>::default());
        let own = Arc::clone(&gate);
        inner.server.intercept(move |_, usual| {
            let response = usual();
            drop(own.lock());
            response
        });
        Self {
            faults: gate,
            inner,
        }
    }

    /// Calls are recorded, but not answered until the result is dropped.
    pub fn hold(&self) -> impl Drop {
        self.faults.lock()
    }
}

#[derive(Default)]
pub struct MailTrouble {
    /// Hangs up before its greeting.
    pub is_down: bool,
    /// Hangs up when it is offered a message.
    pub cuts_before_data: bool,
    /// Keeps each message, then hangs up without saying so.
    pub cuts_after_data: bool,
    pub lacks_utf8: bool,
    /// An address that it refuses for good.
    pub refuses: Option<String>,
}

pub fn faulty_smtp() -> Faulty<MailTrouble, Smtp> {
    let faults = Arc::<Mutex<MailTrouble>>::default();
    let own = Arc::clone(&faults);
    let inner = Smtp::intercepted(move |line, usual| {
        let trouble = own.lock();
        match line {
            "" if trouble.is_down => None,
            _ if trouble.lacks_utf8 && (!line.is_ascii() || line.contains("SMTPUTF8")) => {
                Some("555 unknown parameter".to_owned())
            }
            "DATA" if trouble.cuts_before_data => None,
            "." if trouble.cuts_after_data => None,
            _ if trouble
                .refuses
                .as_ref()
                .is_some_and(|address| line == format!("RCPT TO:<{address}>")) =>
            {
                Some("550 no such user".to_owned())
            }
            _ => Some(usual.to_owned()),
        }
    });
    Faulty {
        faults,
        inner: inner.unwrap(),
    }
}
