//! The HTTP client behind provider calls and effects. It knows whether a failed request can have arrived.

mod resolver;

use std::{
    io::{Cursor, Read},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

pub use ureq::http::{Method, Request, request::Builder};
use ureq::{
    Agent, SendBody,
    http::{HeaderMap, header},
    tls::{RootCerts, TlsConfig},
    unversioned::transport::DefaultConnector,
};

use self::resolver::LastAnswer;
use crate::{
    domain::{
        failure::{Failure, FailureKind},
        text::{clip, one_line},
        time::{Millis, SECOND, std_duration},
    },
    settings::Network,
};

const BUFFER: usize = 16 * 1024;

pub struct Client {
    agent: Agent,
    longest_reply: u64,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// As much as arrived, up to the client's limit.
    pub body: Vec<u8>,
}

impl Client {
    /// Keeps up to `idle_connections` open between requests.
    pub fn new(
        network: &Network,
        timeout: Millis,
        idle_connections: usize,
        longest_reply: u64,
    ) -> Self {
        let roots = if network.roots.is_empty() {
            RootCerts::WebPki
        } else {
            RootCerts::new_with_certs(&network.roots)
        };
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .proxy(network.proxy.clone())
            .timeout_global(Some(std_duration(timeout)))
            .max_redirects(0)
            .http_status_as_error(false)
            .max_idle_connections(idle_connections)
            .max_idle_connections_per_host(idle_connections)
            .input_buffer_size(BUFFER)
            .output_buffer_size(BUFFER)
            .max_response_header_size(BUFFER)
            .user_agent(concat!("paidonce/", env!("CARGO_PKG_VERSION")))
            .build();
        let connector = DefaultConnector::default();
        Self {
            agent: Agent::with_parts(config, connector, LastAnswer::default()),
            longest_reply,
        }
    }

    /// `body` is None for a read. Any other request is `Uncertain` if it fails once it may have begun to leave.
    pub fn send(&self, request: Builder, body: Option<&[u8]>) -> Result<Reply, Failure> {
        let has_left = Arc::new(AtomicBool::new(false));
        let is_bodiless_call = body.is_some_and(<[u8]>::is_empty);
        let request = match body {
            Some([])
                if request
                    .method_ref()
                    .is_some_and(|method| method == Method::GET || method == Method::DELETE) =>
            {
                request.body(SendBody::none())
            }
            Some(body) => {
                let watched = Watched {
                    body: Cursor::new(body.to_vec()),
                    has_left: Arc::clone(&has_left),
                };
                request
                    .header(header::CONTENT_LENGTH, body.len())
                    .body(SendBody::from_owned_reader(watched))
            }
            None => request.body(SendBody::none()),
        };
        let request =
            request.map_err(|error| Failure::new(FailureKind::Configuration, error.to_string()))?;
        match self.agent.run(request) {
            Ok(response) => {
                let (head, body) = response.into_parts();
                let mut bytes = Vec::new();
                // The status stands even if the rest of the reply is cut.
                let _ = body
                    .into_reader()
                    .take(self.longest_reply)
                    .read_to_end(&mut bytes);
                Ok(Reply {
                    status: head.status.as_u16(),
                    headers: head.headers,
                    body: bytes,
                })
            }
            Err(error)
                if has_left.load(Ordering::Relaxed)
                    || (is_bodiless_call && !never_connected(&error)) =>
            {
                Err(Failure::new(
                    FailureKind::Uncertain,
                    format!("sent, but no reply came: {}", describe(&error)),
                ))
            }
            Err(error) => Err(Failure::new(
                FailureKind::Unreachable,
                format!("no connection: {}", describe(&error)),
            )),
        }
    }
}

/// With no body to watch, only the kind of error can show that nothing left.
fn never_connected(error: &ureq::Error) -> bool {
    use std::io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
    match error {
        ureq::Error::Io(error) => matches!(
            error.kind(),
            ConnectionRefused | HostUnreachable | NetworkUnreachable
        ),
        ureq::Error::HostNotFound | ureq::Error::ConnectionFailed | ureq::Error::BadUri(_) => true,
        _ => false,
    }
}

/// ureq reads a body only once it is connected, to send it.
struct Watched {
    body: Cursor<Vec<u8>>,
    has_left: Arc<AtomicBool>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.has_left.store(true, Ordering::Relaxed);
        self.body.read(buffer)
    }
}

/// Never names the address, which may hold a token.
fn describe(error: &ureq::Error) -> String {
    let text = match error {
        ureq::Error::Timeout(_) => "timed out".to_owned(),
        ureq::Error::BadUri(_) => "the address is not valid".to_owned(),
        ureq::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    };
    with_advice(one_line(&text))
}

/// Adds what to do about a connection's error, where that is known.
pub fn with_advice(error: String) -> String {
    if error.contains("certificate") {
        error + "; for a private CA, set ca_file"
    } else {
        error
    }
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The other side's clock.
    pub fn date(&self) -> Option<Millis> {
        http_date(self.header("date")?)
    }

    /// What a status other than 2xx says about whether the request took effect.
    pub fn failure(&self, message: String) -> Failure {
        let kind = match self.status {
            408 | 429 | 503 => FailureKind::Busy,
            300..500 => FailureKind::Refused,
            _ => FailureKind::Uncertain,
        };
        let retry_after =
            self.header("retry-after")
                .and_then(|text| match text.trim().parse::<Millis>() {
                    Ok(seconds) => Some(seconds.saturating_mul(SECOND)),
                    Err(_) => Some(
                        http_date(text)?
                            - self
                                .date()
                                .unwrap_or_else(|| jiff::Timestamp::now().as_millisecond()),
                    ),
                });
        Failure {
            kind,
            message,
            retry_after,
        }
    }

    pub fn excerpt(&self) -> String {
        one_line(&clip(String::from_utf8_lossy(&self.body).trim(), 200))
    }
}

fn http_date(text: &str) -> Option<Millis> {
    Some(
        jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(text)
            .ok()?
            .as_millisecond(),
    )
}
