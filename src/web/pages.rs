//! The HTML templates, built into the binary. A page is one request: its style is inline and it has no script.

use actix_web::{HttpResponse, http::StatusCode};
use base64::{Engine, prelude::BASE64_STANDARD};
use minijinja::{Environment, Value, value::Serde};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::domain::text::{one_line, sentence};

const BASE_STYLE: &str = include_str!("templates/base.css");
const BUYER_STYLE: &str = include_str!("templates/buyer.css");
const DESK_STYLE: &str = include_str!("templates/desk.css");

macro_rules! templates {
    ($($name:literal),+) => { &[$((concat!($name, ".html"), include_str!(concat!("templates/", $name, ".html")))),+] };
}

const TEMPLATES: &[(&str, &str)] = templates![
    "buyer",
    "buyer-layout",
    "buyer-goods",
    "buy",
    "tasks",
    "badges",
    "match",
    "onward",
    "layout",
    "parts",
    "tables",
    "sign-in",
    "home",
    "attention",
    "search",
    "list",
    "order",
    "payment",
    "event",
    "intent",
    "products",
    "sources",
    "source",
    "subscribers",
    "problem"
];

pub struct Pages {
    environment: Environment<'static>,
    /// It has no `form-action`, as buyers' forms lead on to a provider's pages.
    pub security_policy: String,
}

impl Pages {
    pub fn new() -> Self {
        let mut environment = Environment::new();
        environment.set_loader(|name| {
            Ok(TEMPLATES
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, source)| (*source).to_owned()))
        });
        environment.set_formatter(|out, state, value| match value.as_str() {
            _ if value.is_none() => Ok(()),
            // Direction marks could make one id pass for another.
            Some(text) if !value.is_safe() && !text.is_ascii() => minijinja::escape_formatter(
                out,
                state,
                &text
                    .split('\n')
                    .map(one_line)
                    .collect::<Vec<_>>()
                    .join("\n")
                    .into(),
            ),
            _ => minijinja::escape_formatter(out, state, value),
        });
        environment.add_filter("segment", segment);
        environment.add_filter("short", short);
        environment.add_test("nonzero", |amount: &str| {
            !amount.trim_matches(['0', '.']).is_empty()
        });
        environment.add_filter("when", |time: Option<&str>| {
            time.unwrap_or_default().replace('T', " ").replace('Z', "")
        });
        environment.add_filter("words", |name: &str| name.replace('_', " "));
        environment.add_filter("sentence", sentence);
        let mut hashes = String::new();
        for (name, own) in [("buyer_style", BUYER_STYLE), ("desk_style", DESK_STYLE)] {
            let style = [BASE_STYLE, own].concat();
            hashes += &format!(
                " 'sha256-{}'",
                BASE64_STANDARD.encode(Sha256::digest(&style))
            );
            environment.add_global(name, Value::from_safe_string(style));
        }
        let security_policy = format!(
            "default-src 'none'; style-src{hashes}; img-src data:; base-uri 'none'; \
             frame-ancestors 'none'"
        );
        Self {
            environment,
            security_policy,
        }
    }

    pub fn render(
        &self,
        status: StatusCode,
        name: &str,
        context: &serde_json::Value,
    ) -> HttpResponse {
        match self
            .environment
            .get_template(&format!("{name}.html"))
            .and_then(|template| template.render(Serde(context)))
        {
            Ok(html) => HttpResponse::build(status)
                .content_type("text/html; charset=utf-8")
                .body(html),
            Err(error) => {
                log::error!("page {name} cannot be shown: {error}");
                HttpResponse::InternalServerError().finish()
            }
        }
    }
}

const SEGMENT: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub fn segment(text: &str) -> String {
    utf8_percent_encode(text, SEGMENT).to_string()
}

/// Ids of one provider start alike, so a long one keeps both of its ends.
fn short(id: &str) -> String {
    let characters: Vec<char> = id.chars().collect();
    if characters.len() <= 24 {
        return id.to_owned();
    }
    characters[..12]
        .iter()
        .chain(&['…'])
        .chain(&characters[characters.len() - 10..])
        .collect()
}

pub fn see_other(location: &str) -> HttpResponse {
    HttpResponse::SeeOther()
        .insert_header(("location", location))
        .finish()
}
