//! Doing things outside the database: a call goes in, an outcome comes out.

mod address;
mod command;
mod email;
mod http;

mod smtp;
mod template;

pub use http::signature;

use crate::{
    config::{Action, Config, Effect},
    domain::{
        failure::{Failure, FailureKind},
        time::Millis,
    },
};

/// One attempt at one intent.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The same for every attempt.
    pub key: &'a str,
    /// JSON, frozen at the first attempt.
    pub payload: &'a str,
    /// The buyer's address.
    pub to: Option<&'a str>,
    pub now: Millis,
}

/// On success, the other side's answer in a few words.
pub type Outcome = Result<String, Failure>;

pub trait Perform: Send + Sync {
    fn perform(&self, call: &Call) -> Outcome;

    /// What `perform` would send, less secrets.
    fn preview(&self, call: &Call) -> Outcome;

    /// Fails if its templates are broken. `sample` is made up, and lacks what real buyers type.
    fn check(&self, sample: &Call) -> Result<(), Failure> {
        self.preview(sample).map(drop)
    }

    /// Whether two calls would send the same message.
    fn sends_the_same(&self, one: &Call, other: &Call) -> bool {
        self.preview(one) == self.preview(other)
    }
}

/// Fails with the cause if a template is broken.
pub fn build(effect: &Effect, config: &Config) -> Result<Box<dyn Perform>, Failure> {
    Ok(match &effect.action {
        Action::Http(action) => Box::new(http::Http::new(effect, action, config)?),
        Action::Email(action) => Box::new(email::Email::new(effect, action, config)?),
        Action::Manual => {
            return Err(Failure::new(
                FailureKind::Configuration,
                "a manual effect is done by its owner",
            ));
        }
        Action::Command(action) => Box::new(command::Command {
            action: action.clone(),
            timeout: effect.timeout,
        }),
    })
}
