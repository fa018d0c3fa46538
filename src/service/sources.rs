//! A configured source at work: its provider, its signing secrets and what it has lately refused.

use std::{
    collections::VecDeque,
    io::Write,
    path::PathBuf,
    sync::atomic::{AtomicI64, AtomicU64, Ordering},
};

use parking_lot::{Mutex, RwLock};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Error, Result, Service, Shop, Tx, views::EventView};
use crate::{
    config::{Config, Secret, Source, SourceKind},
    domain::{
        retry::Failure,
        states::{Category, NoticeKind, ProviderKind},
        time::{DAY, MINUTE, Millis, SECOND, iso},
    },
    providers::{self, Provider},
    store,
};

const REFUSALS_KEPT: usize = 20;
/// Each cause is logged this often at most, so that a flood cannot fill the log.
const LOG_GAP: Millis = MINUTE;

pub struct LiveSource {
    pub provider: Box<dyn Provider>,
    pub kind: ProviderKind,
    pub filters_by_metadata: bool,
    configured: Vec<Secret>,
    /// Where `connect` keeps a secret.
    secret_file: PathBuf,
    /// The configured ones and the file's.
    secrets: RwLock<Vec<Secret>>,
    refusals: Mutex<VecDeque<Refused>>,
    refused: AtomicU64,
    /// The provider asked not to be called before this.
    quiet_until: AtomicI64,
}

struct Refused {
    cause: String,
    times: u64,
    last_at: Millis,
    logged_at: Millis,
}

#[derive(Serialize, ToSchema)]
pub struct RefusedView {
    cause: String,
    times: u64,
    last_at: String,
}

#[derive(Serialize, ToSchema)]
pub struct SourceView {
    pub id: String,
    pub provider: ProviderKind,
    pub webhook_url: String,
    pub return_url: String,
    /// False if it works by polling alone.
    pub has_secret: bool,
    pub is_polled: bool,
    pub since: String,
    pub last_poll_at: Option<String>,
    pub poll_error: Option<String>,
    pub last_event: Option<EventView>,
    /// The newest event that a setting kept out.
    pub last_ignored: Option<EventView>,
    /// Since the server started.
    pub refused: u64,
    pub refusals: Vec<RefusedView>,
    /// Why its webhooks seem not to arrive.
    pub silence: Option<String>,
}

impl LiveSource {
    pub fn new(source: &Source, config: &Config) -> Self {
        let live = Self {
            provider: providers::for_source(source, config),
            kind: source.provider(),
            filters_by_metadata: matches!(&source.kind, SourceKind::Stripe(settings) if !settings.only_metadata.is_empty()),
            configured: source.secrets.clone(),
            secret_file: config.connected_secret_file(&source.name),
            secrets: RwLock::default(),
            refusals: Mutex::default(),
            refused: 0.into(),
            quiet_until: 0.into(),
        };
        live.load_secrets();
        live
    }

    /// True if they changed. The file's comes first.
    fn load_secrets(&self) -> bool {
        let connected = std::fs::read_to_string(&self.secret_file).ok().map(|text| Secret::new(&text));
        let connected = connected.filter(|secret| !secret.expose().is_empty());
        let loaded: Vec<Secret> = connected.into_iter().chain(self.configured.iter().cloned()).collect();
        let has_changed = !self.secrets.read().iter().map(Secret::expose).eq(loaded.iter().map(Secret::expose));
        if has_changed {
            *self.secrets.write() = loaded;
        }
        has_changed
    }

    pub fn has_secret(&self) -> bool {
        self.load_secrets();
        !self.secrets.read().is_empty()
    }

    pub fn verify(&self, signature: Option<&str>, body: &[u8], now: Millis) -> Result<(), String> {
        let signature = signature.ok_or_else(|| format!("it has no {} header", self.provider.signature_header()))?;
        let check = || match self.secrets.read().as_slice() {
            [] => Err("the source has no secret; add one, or run `paidonce connect`".to_owned()),
            secrets => self.provider.verify(signature, body, secrets, now),
        };
        // `connect` may have run since, and BTCPay does not retry after a 401.
        check().or_else(|cause| if self.load_secrets() { check() } else { Err(cause) })
    }

    pub fn note_refusal(&self, source: &str, cause: &str, now: Millis) {
        self.refused.fetch_add(1, Ordering::Relaxed);
        let mut refusals = self.refusals.lock();
        // Causes that differ only in a number count as one.
        let words = |text: &'_ str| text.replace(|c: char| c.is_ascii_digit(), "");
        let earlier = refusals
            .iter()
            .position(|refused| words(&refused.cause) == words(cause))
            .and_then(|at| refusals.remove(at));
        let (times, mut logged_at) = earlier.map_or((1, 0), |earlier| (earlier.times + 1, earlier.logged_at));
        if now - logged_at >= LOG_GAP {
            log::warn!("{source}: refused a request: {cause}");
            logged_at = now;
        }
        refusals.push_front(Refused { cause: cause.to_owned(), times, last_at: now, logged_at });
        refusals.truncate(REFUSALS_KEPT);
    }

    pub fn quiet_until(&self) -> Millis {
        self.quiet_until.load(Ordering::Relaxed)
    }

    /// A 429 is about the whole key, so every call to the provider waits.
    pub fn heed(&self, failure: &Failure, now: Millis) {
        if failure.category == Category::Busy {
            self.quiet_until.fetch_max(now + failure.retry_after.unwrap_or(SECOND).clamp(0, DAY), Ordering::Relaxed);
        }
    }

    fn keep_secret(&self, secret: &Secret) -> std::io::Result<()> {
        // A temporary file has mode 0600.
        let mut file = tempfile::NamedTempFile::new_in(self.secret_file.parent().unwrap_or(&self.secret_file))?;
        writeln!(file, "{}", secret.expose())?;
        file.persist(&self.secret_file)?.sync_all()
    }
}

impl Shop {
    pub(super) fn source(&self, name: &str) -> Result<&LiveSource> {
        self.sources.get(name).ok_or_else(|| Error::no_such("source", name))
    }
}

impl Service {
    pub fn sources(&self) -> Result<Vec<SourceView>> {
        self.read(|tx| tx.shop.sources.keys().map(|name| tx.source_view(name)).collect())
    }

    pub fn source(&self, name: &str) -> Result<SourceView> {
        self.read(|tx| tx.source_view(name))
    }

    /// Creates or mends the provider's webhook, and says which.
    pub fn connect(&self, name: &str) -> Result<String> {
        let (source, config) = (self.shop.source(name)?, self.config());
        if config.public_url.is_none() && !is_loopback(&config.sources[name].url) {
            let mend = "is missing; set it to the address at which the provider reaches paidonce";
            return Err(config.file.error("public_url", mend).into());
        }
        let url = config.webhook_url(name);
        let found = source.provider.find_webhook(&url)?;
        let known = source.configured.first().cloned().or_else(|| source.secrets.read().first().cloned());
        let secret = source.provider.set_webhook(&url, found.as_ref(), known.as_ref())?;
        let mut report = match found.as_ref().map(|webhook| webhook.defects.as_slice()) {
            None => format!("Created the webhook to {url}."),
            Some([]) => format!("The webhook to {url} is in order."),
            Some(defects) => format!("Mended the webhook to {url}: it no longer {}.", defects.join(" or ")),
        };
        if source.configured.iter().all(|configured| configured.expose() != secret.expose()) {
            let path = &source.secret_file;
            source
                .keep_secret(&secret)
                .map_err(|error| store::Error::File { path: path.clone(), reason: error.to_string() })?;
            report += &format!(" Its signing secret is in {}, which the source now uses.", path.display());
        }
        Ok(report)
    }
}

fn is_loopback(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")))
}

impl Tx<'_> {
    pub(super) fn source_view(&self, name: &str) -> Result<SourceView> {
        let (source, config) = (self.shop.source(name)?, &self.shop.config);
        let last_event = self.db.last_event(name)?;
        let since = self.shop.policies[name].since;
        let (has_secret, is_polled) = (source.has_secret(), config.sources[name].poll.is_some());
        let refusals = source.refusals.lock();
        let last_heard = last_event.as_ref().map_or(since, |event| event.delivered_at);
        let silence = match refusals.front() {
            _ if !has_secret && !is_polled => {
                Some("It has no secret and is not polled, so it hears of no payment.".to_owned())
            }
            Some(refused) if refused.last_at >= last_heard.max(self.now - DAY) => {
                Some(format!("Its latest request was refused: {}.", refused.cause))
            }
            _ if has_secret && last_event.is_none() && self.now - since > DAY => {
                Some("No event has ever arrived.".to_owned())
            }
            _ if has_secret && last_event.is_some() && self.now - last_heard > 30 * DAY => {
                Some("No event has arrived for 30 days.".to_owned())
            }
            _ => None,
        };
        let refused = |refused: &Refused| RefusedView {
            cause: refused.cause.clone(),
            times: refused.times,
            last_at: iso(refused.last_at),
        };
        let placeholder = if source.kind == ProviderKind::Btcpay { "{InvoiceId}" } else { "{CHECKOUT_SESSION_ID}" };
        Ok(SourceView {
            id: name.to_owned(),
            provider: source.kind,
            webhook_url: config.webhook_url(name),
            return_url: format!("{}/return/{name}/{placeholder}", config.base_url()),
            since: iso(since),
            last_poll_at: self.db.source(name)?.and_then(|row| row.cursor.polled_to).map(iso),
            poll_error: self.db.open_notice_about(NoticeKind::SourceFailing, name)?.map(|notice| notice.message),
            last_event: last_event.map(|event| self.event_view(event)).transpose()?,
            last_ignored: self.db.last_event_held_by_setting(name)?.map(|event| self.event_view(event)).transpose()?,
            refused: source.refused.load(Ordering::Relaxed),
            refusals: refusals.iter().map(refused).collect(),
            has_secret,
            is_polled,
            silence,
        })
    }
}
