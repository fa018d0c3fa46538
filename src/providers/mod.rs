//! What paidonce needs of a payment provider. Each provider is one folder that implements `Provider`.

mod api;
pub mod btcpay;
pub mod stripe;

use serde::Serialize;

use crate::{
    config::{Config, Secret, Source, SourceKind},
    domain::{
        facts::{Facts, Observation},
        money::Money,
        retry::Failure,
        states::Category,
        time::Millis,
    },
};

/// An authentic event, understood as far as its body allows.
#[derive(Clone, Debug)]
pub struct Reading {
    pub event_id: String,
    pub kind: String,
    pub meaning: Meaning,
    /// Why it is another shop's, unless another event shows its payment to be ours.
    pub foreign: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Meaning {
    Observed(Box<Observation>),
    /// The provider must be asked about this subject.
    Lookup(String),
    Ignored(Category, String),
    Invalid(String),
}

impl Meaning {
    pub fn subject(&self) -> Option<&str> {
        match self {
            Self::Observed(observation) => Some(&observation.payment_id),
            Self::Lookup(subject) => Some(subject),
            Self::Ignored(..) | Self::Invalid(_) => None,
        }
    }

    fn unused(reason: impl Into<String>) -> Self {
        Self::Ignored(Category::Unused, reason.into())
    }
}

/// What the database already knows.
pub trait Memory {
    fn now(&self) -> Millis;
    fn facts(&self, payment_id: &str) -> Result<Option<Facts>, Failure>;
    fn payment_of_refund(&self, refund_id: &str) -> Result<Option<String>, Failure>;
}

/// Takes a poll's findings, a page at a time.
pub trait Catch: Memory {
    fn events(&mut self, bodies: Vec<Vec<u8>>) -> Result<(), Failure>;
    fn observations(&mut self, observations: Vec<Observation>, fetched_at: Millis) -> Result<(), Failure>;
}

pub struct RefundOrder<'a> {
    pub payment_id: &'a str,
    pub money: &'a Money,
    /// Unique to this refund, and the same for each attempt.
    pub token: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Ok,
    Warning,
    Fault,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub finding: String,
    pub mend: Option<String>,
}

impl Finding {
    pub fn ok(finding: impl Into<String>) -> Self {
        Self { severity: Severity::Ok, finding: finding.into(), mend: None }
    }

    pub fn warning(finding: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, finding: finding.into(), mend: Some(mend.into()) }
    }

    pub fn fault(finding: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { severity: Severity::Fault, ..Self::warning(finding, mend) }
    }
}

/// The provider's record of our webhook.
pub struct Webhook {
    pub id: String,
    /// What is wrong with its settings.
    pub defects: Vec<&'static str>,
}

pub trait Provider: Send + Sync {
    fn signature_header(&self) -> &'static str;

    /// The error is the likely cause, in the owner's words.
    fn verify(&self, header: &str, body: &[u8], secrets: &[Secret], now: Millis) -> Result<(), String>;

    /// Fails only if the body has no event id and type.
    fn read(&self, body: &[u8]) -> Result<Reading, String>;

    /// The settings that `read` depends on, as text that changes when they do.
    fn settings(&self) -> String;

    /// Says what each of `bodies`, all about `subject`, means. An answer of `Lookup` names a better subject.
    fn look_up(&self, subject: &str, bodies: &[Vec<u8>], memory: &dyn Memory) -> Result<Vec<Meaning>, Failure>;

    /// Hands over all that was created from `from` on. Returns the creation time of the oldest payment
    /// that may still change without a word.
    fn poll(&self, from: Millis, catch: &mut dyn Catch) -> Result<Option<Millis>, Failure>;

    /// Whether a payment of any age can change without a new record, so that polls must sometimes go over all.
    fn needs_sweeps(&self) -> bool;

    fn find_refund(&self, order: &RefundOrder) -> Result<Option<Observation>, Failure>;

    fn make_refund(&self, order: &RefundOrder) -> Result<Observation, Failure>;

    /// How long a refund call that gave no answer may still be running, unseen by `find_refund`.
    fn refund_lag(&self) -> Millis;

    /// Where the buyer claims a refund, if they must.
    fn claim_url(&self, refund_id: &str) -> Option<String>;

    /// Checks the API key and its permissions, and returns the provider's clock.
    fn check_key(&self, findings: &mut Vec<Finding>) -> Result<Option<Millis>, Failure>;

    fn find_webhook(&self, url: &str) -> Result<Option<Webhook>, Failure>;

    /// Creates the webhook or mends the one `found`, and returns its signing secret.
    fn set_webhook(&self, url: &str, found: Option<&Webhook>, secret: Option<&Secret>) -> Result<Secret, Failure>;
}

pub fn for_source(source: &Source, config: &Config) -> Box<dyn Provider> {
    match &source.kind {
        SourceKind::Btcpay { store_id } => Box::new(btcpay::Btcpay::new(source, store_id)),
        SourceKind::Stripe(settings) => Box::new(stripe::Stripe::new(source, settings, &config.catalogue)),
    }
}

const WRONG_SECRET: &str =
    "the signature does not match: the source's secret is not this webhook's, or a proxy changed the body";
