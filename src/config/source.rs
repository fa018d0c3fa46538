//! `[sources.NAME]`: one BTCPay store or Stripe account.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use toml::Value;
use ureq::tls::{Certificate, PemItem};

use super::{
    Secret,
    file::{ConfigError, Section},
};
use crate::domain::{
    ids::is_plain_id,
    states::ProviderKind,
    time::{MINUTE, Millis, parse_period},
};

#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub url: String,
    pub api_key: Option<Secret>,
    pub secrets: Vec<Secret>,
    pub poll: Option<Millis>,
    pub since: Option<Millis>,
    pub network: Network,
    pub allow_zero_conf: bool,
    pub allow_discounts: bool,
    pub kind: SourceKind,
}

#[derive(Clone, Debug)]
pub enum SourceKind {
    Btcpay { store_id: String },
    Stripe(StripeSettings),
}

#[derive(Clone, Debug)]
pub struct StripeSettings {
    pub live: bool,
    pub account: Option<String>,
    pub only_metadata: BTreeMap<String, String>,
    pub currency_decimals: BTreeMap<String, u32>,
}

/// How to reach a server that is not on the public internet.
#[derive(Clone, Default)]
pub struct Network {
    pub roots: Vec<Certificate<'static>>,
    pub proxy: Option<ureq::Proxy>,
}

impl Source {
    pub fn provider(&self) -> ProviderKind {
        match self.kind {
            SourceKind::Btcpay { .. } => ProviderKind::Btcpay,
            SourceKind::Stripe(_) => ProviderKind::Stripe,
        }
    }

    /// Names the store or account. Stripe's events do not, so there the source's own name stands in.
    pub fn identity(&self) -> String {
        match &self.kind {
            SourceKind::Btcpay { store_id } => format!("btcpay:{store_id}"),
            SourceKind::Stripe(_) => format!("stripe:{}", self.name),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RawSource {
    provider: String,
    url: Option<String>,
    api_key: Option<Value>,
    secret: Option<Value>,
    poll: Option<String>,
    since: Option<Value>,
    ca_file: Option<PathBuf>,
    proxy: Option<Value>,
    store_id: Option<String>,
    allow_zero_conf: Option<bool>,
    live: Option<bool>,
    account: Option<String>,
    only_metadata: Option<BTreeMap<String, String>>,
    allow_discounts: Option<bool>,
    currency_decimals: Option<BTreeMap<String, u32>>,
}

pub(super) fn validate(section: &Section, name: &str, mut raw: RawSource) -> Result<Source, ConfigError> {
    let api_key = section.optional_secret("api_key", raw.api_key.take())?;
    let secrets = section.secrets("secret", raw.secret.take())?;
    if secrets.iter().any(|secret| ["sk_", "rk_", "pk_"].iter().any(|kind| secret.expose().starts_with(kind))) {
        return Err(section
            .error("secret", "is a Stripe API key; use the webhook's signing secret (Stripe's starts with whsec_)"));
    }
    let (kind, url) = match section.check("provider", raw.provider.parse())? {
        ProviderKind::Btcpay => btcpay(section, &raw, api_key.as_ref(), &secrets)?,
        ProviderKind::Stripe => stripe(section, &raw, api_key.as_ref(), &secrets)?,
    };
    let url = section.base_url("url", &url)?;
    let poll = match raw.poll {
        Some(poll) if poll.eq_ignore_ascii_case("off") => None,
        Some(_) if api_key.is_none() => return Err(section.error("poll", "needs an api_key")),
        poll => section.interval("poll", poll)?.or(api_key.as_ref().map(|_| MINUTE)),
    };
    // TOML has a date type of its own, so the quotes are optional.
    let since = raw.since.map(|since| since.as_str().map_or_else(|| since.to_string(), str::to_owned));
    let network = network(section, raw.ca_file, raw.proxy)?;
    let is_onion = url::Url::parse(&url).is_ok_and(|url| url.domain().is_some_and(|host| host.ends_with(".onion")));
    if is_onion && network.proxy.is_none() {
        return Err(section.error("url", "is an onion address; add proxy = \"socks5h://127.0.0.1:9050\""));
    }
    Ok(Source {
        name: name.to_owned(),
        since: section.check("since", since.as_deref().map(parse_period).transpose())?.map(|(start, _)| start),
        allow_zero_conf: raw.allow_zero_conf.unwrap_or(false),
        allow_discounts: raw.allow_discounts.unwrap_or(false),
        url,
        api_key,
        secrets,
        poll,
        network,
        kind,
    })
}

fn btcpay(
    section: &Section,
    raw: &RawSource,
    api_key: Option<&Secret>,
    secrets: &[Secret],
) -> Result<(SourceKind, String), ConfigError> {
    section.forbid(&["live", "account", "only_metadata", "allow_discounts", "currency_decimals"], "a BTCPay source")?;
    let store_id = section.required("store_id", raw.store_id.as_deref())?.trim().to_owned();
    if !is_plain_id(&store_id) {
        return Err(section.error("store_id", "must be the Store Id shown under the store's Settings > General"));
    }
    let mend = "is missing; BTCPay's webhooks carry no amount, so paidonce needs a key that can view invoices";
    let api_key = api_key.ok_or_else(|| section.error("api_key", mend))?;
    if secrets.iter().any(|secret| secret.expose() == api_key.expose()) {
        return Err(section.error("secret", "is the API key; use the secret shown on the webhook's own page"));
    }
    Ok((SourceKind::Btcpay { store_id }, section.required("url", raw.url.clone())?))
}

fn stripe(
    section: &Section,
    raw: &RawSource,
    api_key: Option<&Secret>,
    secrets: &[Secret],
) -> Result<(SourceKind, String), ConfigError> {
    section.forbid(&["store_id", "allow_zero_conf"], "a Stripe source")?;
    let live = raw.live.unwrap_or(true);
    if secrets.iter().any(|secret| secret.expose().strip_prefix("whsec_").is_none_or(str::is_empty)) {
        return Err(section.error("secret", "must be the endpoint's signing secret, which starts with whsec_"));
    }
    match api_key.map(|key| key.expose().strip_prefix("rk_").or(key.expose().strip_prefix("sk_"))) {
        None if secrets.is_empty() => {
            return Err(section.error("secret", "is missing; add it, or an api_key to work by polling"));
        }
        Some(None) => return Err(section.error("api_key", "must be a restricted (rk_) or secret (sk_) key")),
        Some(Some(rest)) if rest.starts_with(if live { "test_" } else { "live_" }) => {
            return Err(
                section.error("api_key", format!("is for the other mode; use another key, or set live = {}", !live))
            );
        }
        _ => {}
    }
    if raw.account.as_ref().is_some_and(|account| !account.starts_with("acct_") || !is_plain_id(account)) {
        return Err(section.error("account", "must be a connected account's id, which starts with acct_"));
    }
    let decimals = raw.currency_decimals.iter().flatten();
    if decimals.clone().any(|(_, decimals)| *decimals > 3) {
        return Err(section.error("currency_decimals", "each must be 0 to 3"));
    }
    let settings = StripeSettings {
        live,
        account: raw.account.clone(),
        only_metadata: raw.only_metadata.clone().unwrap_or_default(),
        currency_decimals: decimals.map(|(code, decimals)| (code.to_ascii_uppercase(), *decimals)).collect(),
    };
    Ok((SourceKind::Stripe(settings), raw.url.clone().unwrap_or_else(|| "https://api.stripe.com".to_owned())))
}

pub(super) fn network(
    section: &Section,
    ca_file: Option<PathBuf>,
    proxy: Option<Value>,
) -> Result<Network, ConfigError> {
    let mut network = Network::default();
    if let Some(path) = ca_file {
        for item in ureq::tls::parse_pem(&section.check("ca_file", std::fs::read(section.path(&path)))?) {
            if let PemItem::Certificate(certificate) = section.check("ca_file", item)? {
                network.roots.push(certificate);
            }
        }
        if network.roots.is_empty() {
            return Err(section.error("ca_file", "holds no PEM certificate (-----BEGIN CERTIFICATE-----)"));
        }
    }
    if let Some(proxy) = section.optional_secret("proxy", proxy)? {
        // Plain socks5:// would ask local DNS for the name, which leaks it and cannot find an onion address.
        let parsed = ureq::Proxy::new(proxy.expose()).ok().filter(|_| proxy.expose().starts_with("socks5h://"));
        let mend = "must look like \"socks5h://127.0.0.1:9050\"; the h has the proxy look up the name";
        network.proxy = Some(parsed.ok_or_else(|| section.error("proxy", mend))?);
    }
    Ok(network)
}
