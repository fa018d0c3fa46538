//! `[smtp]`: the mail server, in lettre's URL form.

use std::path::PathBuf;

use lettre::{
    message::Mailbox,
    transport::smtp::{self, authentication::Credentials, extension::ClientId},
};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::settings::{ConfigError, Network, Section};

#[derive(Clone, Copy, PartialEq)]
pub enum SmtpSecurity {
    None,
    StartTlsIfOffered,
    StartTls,
    Tls,
}

/// Kept in parts because the email effect drives the connection itself, to know how far a failed one got.
#[derive(Clone)]
pub struct Smtp {
    pub host: String,
    pub port: u16,
    pub security: SmtpSecurity,
    /// DER certificates to trust beside the public ones.
    pub roots: Vec<Vec<u8>>,
    pub hello: ClientId,
    pub credentials: Option<Credentials>,
    pub from: Mailbox,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RawSmtp {
    url: toml::Value,
    from: String,
    ca_file: Option<PathBuf>,
}

pub(super) fn read(section: &Section, raw: RawSmtp) -> Result<Smtp, ConfigError> {
    let misshapen = || {
        let forms = "smtps://user:password@host or smtp://user:password@host:587?tls=required";
        section.error(
            "url",
            format!("must look like {forms}; in a password write # as %23, / as %2F and ? as %3F"),
        )
    };
    let url =
        url::Url::parse(section.secret("url", &raw.url)?.expose()).map_err(|_| misshapen())?;
    let host = url
        .host_str()
        .filter(|_| url.fragment().is_none())
        .ok_or_else(misshapen)?
        .trim_matches(['[', ']']);
    let (security, usual_port) = match (url.scheme(), url.query()) {
        ("smtp", None) => (SmtpSecurity::None, smtp::SMTP_PORT),
        ("smtp", Some("tls=opportunistic")) => {
            (SmtpSecurity::StartTlsIfOffered, smtp::SUBMISSION_PORT)
        }
        ("smtp", Some("tls=required")) => (SmtpSecurity::StartTls, smtp::SUBMISSION_PORT),
        ("smtps", None | Some("tls=required")) => (SmtpSecurity::Tls, smtp::SUBMISSIONS_PORT),
        _ => return Err(misshapen()),
    };
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let credentials = url
        .password()
        .map(|password| Credentials::new(decode(url.username()), decode(password)));
    let is_loopback = host == "localhost"
        || host
            .parse::<std::net::IpAddr>()
            .is_ok_and(|ip| ip.is_loopback());
    if credentials.is_some()
        && !is_loopback
        && !matches!(security, SmtpSecurity::StartTls | SmtpSecurity::Tls)
    {
        return Err(section.error(
            "url",
            "would send the password unencrypted; use smtps:// or add ?tls=required",
        ));
    }
    Ok(Smtp {
        host: host.to_owned(),
        port: url.port().unwrap_or(usual_port),
        security,
        roots: Network::read(section, raw.ca_file, None)?
            .roots
            .iter()
            .map(|root| root.der().to_vec())
            .collect(),
        hello: match url.path().trim_matches('/') {
            "" => ClientId::default(),
            name => ClientId::Domain(name.to_owned()),
        },
        credentials,
        from: raw
            .from
            .parse()
            .map_err(|_| section.error("from", "must look like \"Shop <shop@example.com>\""))?,
    })
}
