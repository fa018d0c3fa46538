//! `ca_file` and `proxy`.

use std::path::PathBuf;

use ureq::tls::{Certificate, PemItem};

use super::file::{ConfigError, Section};

/// How to reach a server that is not on the public internet.
#[derive(Clone, Default)]
pub struct Network {
    pub roots: Vec<Certificate<'static>>,
    pub proxy: Option<ureq::Proxy>,
}

impl Network {
    pub fn read(
        section: &Section,
        ca_file: Option<PathBuf>,
        proxy: Option<toml::Value>,
    ) -> Result<Self, ConfigError> {
        let mut network = Self::default();
        if let Some(path) = ca_file {
            for item in
                ureq::tls::parse_pem(&section.check("ca_file", std::fs::read(section.path(&path)))?)
            {
                if let PemItem::Certificate(certificate) = section.check("ca_file", item)? {
                    network.roots.push(certificate);
                }
            }
            if network.roots.is_empty() {
                return Err(section.error(
                    "ca_file",
                    "holds no PEM certificate (-----BEGIN CERTIFICATE-----)",
                ));
            }
        }
        if let Some(proxy) = section.optional_secret("proxy", proxy)? {
            network.proxy = ureq::Proxy::new(proxy.expose()).ok();
            // Plain socks5:// would ask local DNS for the name, which leaks it and cannot find an onion address.
            if network.proxy.is_none() || !proxy.expose().starts_with("socks5h://") {
                let fix = "must look like \"socks5h://127.0.0.1:9050\"; \
                           the h has the proxy look up the name";
                return Err(section.error("proxy", fix));
            }
        }
        Ok(network)
    }
}
