//! An `http` effect's method and address, either of which may be a template.

use minijinja::Value;

use super::template::{Escape, Template};
use crate::{
    config::{Config, HttpAction},
    domain::failure::{Failure, FailureKind},
    outbound::Method,
    settings::Secret,
};

const METHODS: [Method; 5] = [
    Method::POST,
    Method::PUT,
    Method::PATCH,
    Method::DELETE,
    Method::GET,
];

enum Part {
    Fixed(Secret),
    Template(Box<Template>),
}

impl Part {
    fn new(name: &str, text: &str, escape: Escape, config: &Config) -> Result<Self, Failure> {
        if crate::config::is_template(text) {
            Ok(Self::Template(Box::new(Template::new(
                name, text, escape, config,
            )?)))
        } else {
            Ok(Self::Fixed(Secret::new(text)))
        }
    }

    fn render(&self, context: &Value) -> Result<String, Failure> {
        match self {
            Self::Fixed(text) => Ok(text.expose().to_owned()),
            Self::Template(template) => template.render(context),
        }
    }
}

pub struct Address {
    method: Part,
    /// The configuration has made sure that its host is fixed.
    url: Part,
    /// The part that may be shown.
    pub origin: String,
}

impl Address {
    pub fn new(action: &HttpAction, config: &Config) -> Result<Self, Failure> {
        let fixed_start = action.url.expose().split('{').next().unwrap_or_default();
        Ok(Self {
            origin: url::Url::parse(fixed_start)
                .map(|url| url.origin().ascii_serialization())
                .unwrap_or_default(),
            method: Part::new("method", &action.method, Escape::Text, config)?,
            url: Part::new("url", action.url.expose(), Escape::Url, config)?,
        })
    }

    pub fn has_template(&self) -> bool {
        matches!(self.method, Part::Template(_)) || matches!(self.url, Part::Template(_))
    }

    pub fn method(&self, context: &Value) -> Result<Method, Failure> {
        let text = self.method.render(context)?;
        let method = METHODS
            .into_iter()
            .find(|method| method.as_str().eq_ignore_ascii_case(text.trim()));
        method.ok_or_else(|| {
            Failure::new(
                FailureKind::Configuration,
                "method must be one of POST, PUT, PATCH, DELETE, GET",
            )
        })
    }

    pub fn url(&self, context: &Value) -> Result<String, Failure> {
        // The template's own error could quote the address, which may hold a token.
        self.url.render(context).map_err(|_| {
            Failure::new(
                FailureKind::Configuration,
                "a value in its url is missing or unusable for this order, so nothing was sent",
            )
        })
    }
}
