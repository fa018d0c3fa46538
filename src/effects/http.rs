//! The `http` effect: one call, signed as Standard Webhooks describes.

use base64::{Engine, prelude::BASE64_STANDARD};
use ureq::http::HeaderName;

use super::{
    Call, Outcome, Perform,
    address::Address,
    template::{Escape, Template, context},
};
use crate::{
    config::{Config, Effect, HeaderValue, HttpAction},
    domain::{
        failure::{Failure, FailureKind},
        ids::hmac_sha256,
        text::{clip, one_line},
        time::SECOND,
    },
    outbound::{Client, Method, Request},
    settings::Secret,
};

const LONGEST_REPLY: u64 = 64 * 1024;
const LONGEST_HEADER: usize = 1000;

type Headers<'a> = Vec<(&'a HeaderName, String)>;

pub struct Http {
    client: Client,
    address: Address,
    signing_keys: Vec<Vec<u8>>,
    fixed_headers: Vec<(HeaderName, Secret)>,
    header_templates: Vec<(HeaderName, Template)>,
    body: Option<(Template, Escape)>,
    /// It has `body = ""`.
    has_no_body: bool,
    /// The parts of the address and headers that a reply might echo.
    confidential: Vec<String>,
}

/// The value of `webhook-signature`: one signature per key.
pub fn signature(keys: &[Vec<u8>], id: &str, timestamp: i64, body: &[u8]) -> String {
    let prefix = format!("{id}.{timestamp}.");
    let sign = |key: &Vec<u8>| {
        format!(
            "v1,{}",
            BASE64_STANDARD.encode(hmac_sha256(key, &[prefix.as_bytes(), body]))
        )
    };
    keys.iter().map(sign).collect::<Vec<_>>().join(" ")
}

/// A header is one line of ASCII. Other text goes as an RFC 2047 encoded word, which ntfy, for one, decodes.
fn header_text(text: &str) -> String {
    let line = one_line(&clip(text, LONGEST_HEADER));
    if line.is_ascii() {
        line
    } else {
        format!("=?UTF-8?B?{}?=", BASE64_STANDARD.encode(line))
    }
}

impl Http {
    pub fn new(effect: &Effect, action: &HttpAction, config: &Config) -> Result<Self, Failure> {
        let (mut fixed_headers, mut header_templates) = (Vec::new(), Vec::new());
        for (name, value) in &action.headers {
            match value {
                HeaderValue::Fixed(value) => fixed_headers.push((name.clone(), value.clone())),
                HeaderValue::Template(source) => {
                    header_templates.push((
                        name.clone(),
                        Template::new(name.as_str(), source, Escape::Text, config)?,
                    ));
                }
            }
        }
        let values = fixed_headers
            .iter()
            .filter(|(name, _)| name != "content-type")
            .map(|(_, value)| value.expose());
        let parts = values
            .chain([action.url.expose()])
            .flat_map(|text| text.split(['/', '?', '&', '=', ' ', '@', ':']));
        let confidential = parts
            .filter(|part| part.len() >= 6)
            .map(str::to_owned)
            .collect();

        let content_type = fixed_headers
            .iter()
            .find(|(name, _)| name == "content-type");
        let escape = match content_type.map(|(_, value)| value.expose().to_ascii_lowercase()) {
            None => Escape::Json,
            Some(kind) if kind.contains("json") => Escape::Json,
            Some(kind) if kind.contains("html") || kind.contains("xml") => Escape::Html,
            Some(kind) if kind.contains("urlencoded") => Escape::Form,
            Some(_) => Escape::Text,
        };
        if content_type.is_none() {
            fixed_headers.push((
                ureq::http::header::CONTENT_TYPE,
                Secret::new("application/json"),
            ));
        }
        // A stale connection looks like a lost reply, which only an idempotent effect can shrug off.
        let idle_connections = if effect.idempotent {
            effect.concurrency
        } else {
            0
        };
        let body = action
            .body
            .as_ref()
            .map(|source| Template::new("body", source, escape, config))
            .transpose()?;
        Ok(Self {
            client: Client::new(
                &action.network,
                effect.timeout,
                idle_connections,
                LONGEST_REPLY,
            ),
            address: Address::new(action, config)?,
            signing_keys: action.signing_keys.clone(),
            body: body.map(|template| (template, escape)),
            has_no_body: action.body.as_deref() == Some(""),
            fixed_headers,
            header_templates,
            confidential,
        })
    }

    /// The payload is parsed only if a template needs it.
    fn context(&self, call: &Call) -> Result<minijinja::Value, Failure> {
        let has_template =
            self.body.is_some() || !self.header_templates.is_empty() || self.address.has_template();
        if has_template {
            context(call)
        } else {
            Ok(minijinja::Value::UNDEFINED)
        }
    }

    /// The method, the headers that come from templates, and the body.
    fn render(
        &self,
        call: &Call,
        context: &minijinja::Value,
    ) -> Result<(Method, Headers<'_>, String), Failure> {
        let method = self.address.method(context)?;
        let mut headers = Vec::new();
        for (name, template) in &self.header_templates {
            headers.push((name, header_text(&template.render(context)?)));
        }
        if method == Method::GET || method == Method::DELETE || self.has_no_body {
            return Ok((method, headers, String::new()));
        }
        let Some((template, escape)) = &self.body else {
            return Ok((method, headers, call.payload.to_owned()));
        };
        let body = template.render(context)?;
        let fix = match serde_json::from_str::<serde::de::IgnoredAny>(&body) {
            _ if body.is_empty() => "the body comes out empty".to_owned(),
            Err(error) if *escape == Escape::Json => {
                format!(
                    "the body is not JSON ({error}); put values in quotes, or set a Content-Type \
                     header"
                )
            }
            _ => return Ok((method, headers, body)),
        };
        Err(Failure::new(FailureKind::Configuration, fix))
    }
}

impl Perform for Http {
    fn perform(&self, call: &Call) -> Outcome {
        let context = self.context(call)?;
        let (method, headers, body) = self.render(call, &context)?;
        let timestamp = call.now / SECOND;
        let mut request = Request::builder()
            .method(method)
            .uri(self.address.url(&context)?)
            .header("webhook-id", call.key)
            .header("webhook-timestamp", timestamp)
            .header("idempotency-key", call.key);
        if !self.signing_keys.is_empty() {
            request = request.header(
                "webhook-signature",
                signature(&self.signing_keys, call.key, timestamp, body.as_bytes()),
            );
        }
        request = self
            .fixed_headers
            .iter()
            .fold(request, |request, (name, value)| {
                request.header(name, value.expose())
            });
        request = headers.into_iter().fold(request, |request, (name, value)| {
            request.header(name, value)
        });

        let mut reply = self.client.send(request, Some(body.as_bytes()))?;
        if reply.is_success() {
            return Ok(format!("HTTP {}", reply.status));
        }
        let text = String::from_utf8_lossy(&reply.body).into_owned();
        reply.body = self
            .confidential
            .iter()
            .fold(text, |text, secret| text.replace(secret, "…"))
            .into_bytes();
        Err(reply.failure(
            format!("HTTP {} {}", reply.status, reply.excerpt())
                .trim_end()
                .to_owned(),
        ))
    }

    fn check(&self, sample: &Call) -> Result<(), Failure> {
        self.render(sample, &self.context(sample)?).map(drop)
    }

    /// The preview leaves out the path.
    fn sends_the_same(&self, one: &Call, other: &Call) -> bool {
        let url = |call| self.address.url(&self.context(call)?);
        self.preview(one) == self.preview(other) && url(one) == url(other)
    }

    fn preview(&self, call: &Call) -> Outcome {
        let context = self.context(call)?;
        let (method, headers, body) = self.render(call, &context)?;
        let host = &self.address.origin;
        let headers: String = headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\n"))
            .collect();
        Ok(format!(
            "{method} {host}/…\nidempotency-key: {}\n{headers}\n{body}",
            call.key
        ))
    }
}
