//! What every provider must do: verify a webhook and say what it means.

use super::{
    Checkouts, Subscriptions,
    capabilities::{Lookups, Polling, Refunds, Setup},
};
use crate::{
    domain::{
        event::EventReason, ids::is_plain_id, payment::facts::Observation, source::Marks,
        subscription::News, time::Millis,
    },
    settings::Secret,
};

pub(super) const WRONG_SECRET: &str = "the signature does not match: the source's secret is not this webhook's, or a proxy changed \
     the body";

pub trait Provider: Send + Sync {
    /// The error is the likely cause, in the owner's words.
    fn verify(
        &self,
        headers: &dyn Headers,
        body: &[u8],
        secrets: &[Secret],
        now: Millis,
    ) -> Result<(), String>;

    /// Whether the request carries this provider's signature, right or wrong.
    fn is_signed(&self, _headers: &dyn Headers) -> bool {
        true
    }

    /// The provider's clock, from a verified request.
    fn signed_at(&self, _headers: &dyn Headers) -> Option<Millis> {
        None
    }

    /// The provider's clock, from its API's last reply. Each reply's is given once.
    fn take_reply_time(&self) -> Option<Millis> {
        None
    }

    /// Whether a webhook tells of a payment's success, and can only have come now because nobody acknowledged it.
    /// `now` is by the provider's clock.
    fn is_unacknowledged_success(&self, _body: &[u8], _now: Millis) -> bool {
        false
    }

    /// Whether owners run it themselves. A snapshot of their machine may then take it back in time too.
    fn is_self_hosted(&self) -> bool {
        false
    }

    /// Whether the id in a return link has the right form.
    fn could_be_checkout(&self, id: &str) -> bool {
        is_plain_id(id)
    }

    /// Fails only if the body has no event id and type.
    fn parse(&self, body: &[u8]) -> Result<ParsedEvent, String>;

    /// Whether `parse` may find an event to be `foreign`.
    fn shares_its_account(&self) -> bool {
        false
    }

    fn lookups(&self) -> Option<&dyn Lookups> {
        None
    }

    fn polling(&self) -> Option<&dyn Polling> {
        None
    }

    fn refunds(&self) -> Option<&dyn Refunds> {
        None
    }

    fn checkouts(&self) -> Option<&dyn Checkouts> {
        None
    }

    fn subscriptions(&self) -> Option<&dyn Subscriptions> {
        None
    }

    fn setup(&self) -> Option<&dyn Setup> {
        None
    }
}

/// All of a request's headers.
pub trait Headers {
    /// The name may be in any letter case.
    fn get(&self, name: &str) -> Option<&str>;

    fn require(&self, name: &str) -> Result<&str, String> {
        self.get(name)
            .ok_or_else(|| format!("it has no {name} header"))
    }
}

impl<const N: usize> Headers for [(&str, String); N] {
    fn get(&self, name: &str) -> Option<&str> {
        self.iter()
            .find(|(own, _)| own.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }
}

/// An authentic event, understood as far as its body allows.
#[derive(Clone, Debug)]
pub struct ParsedEvent {
    pub event_id: String,
    pub kind: String,
    pub content: Content,
    pub foreign: Option<Foreign>,
}

/// The event seems to be another shop's. It is ours all the same if we know its payment, or an order lists it.
#[derive(Clone, Debug)]
pub struct Foreign {
    pub reason: String,
    pub checkout_id: Option<String>,
    pub marks: Marks,
}

#[derive(Clone, Debug)]
pub enum Content {
    Observation(Box<Observation>),
    /// Only a lookup gives this.
    Subscription(Box<News>),
    /// The provider must be asked about this subject.
    NeedsLookup(String),
    Ignored(EventReason, String),
    Invalid(String),
}

impl Content {
    pub fn subject(&self) -> Option<&str> {
        match self {
            Self::Observation(observation) => Some(&observation.payment_id),
            Self::Subscription(news) => Some(&news.id),
            Self::NeedsLookup(subject) => Some(subject),
            Self::Ignored(..) | Self::Invalid(_) => None,
        }
    }

    pub fn unused(reason: impl Into<String>) -> Self {
        Self::Ignored(EventReason::Unused, reason.into())
    }
}
