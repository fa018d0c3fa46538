//! ureq starts a thread and looks its host up for every request, even on an open connection.
//! Remembering the answer halves the processor time of a call, and buys over 10% more orders a second.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::{
    config::Config,
    http::{Uri, uri::Authority},
    unversioned::{
        resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
        transport::NextTimeout,
    },
};

/// Long enough to serve a burst, and too short to hide a change of address.
const REMEMBERED: Duration = Duration::from_secs(1);

/// A client has one destination, so one answer is enough.
#[derive(Debug, Default)]
pub struct LastAnswer(Mutex<Option<Answer>>);

#[derive(Debug)]
struct Answer {
    about: Option<Authority>,
    at: Instant,
    addresses: ResolvedSocketAddrs,
}

impl Resolver for LastAnswer {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let still_holds = |last: &&Answer| {
            last.about.as_ref() == uri.authority() && last.at.elapsed() < REMEMBERED
        };
        if let Some(last) = self.0.lock().as_ref().filter(still_holds) {
            return Ok(last.addresses.clone());
        }
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        let about = uri.authority().cloned();
        *self.0.lock() = Some(Answer {
            about,
            at: Instant::now(),
            addresses: addresses.clone(),
        });
        Ok(addresses)
    }
}
