//! The owner's templates. Every value is escaped for the place where it lands.

use std::collections::BTreeMap;

use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value, value::Serde};
use serde_json::json;

use super::Call;
use crate::{
    config::Config,
    domain::{
        failure::{Failure, FailureKind},
        text::one_line,
    },
};

/// Enough for an order with the most keys allowed; an endless loop runs out of it.
const FUEL: u64 = 2_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Escape {
    Text,
    /// Also serves for XML.
    Html,
    /// For the inside of a JSON string.
    Json,
    Form,
    /// One path segment or query value, which must not be missing.
    Url,
}

pub struct Template {
    name: String,
    environment: Environment<'static>,
}

impl Template {
    pub fn new(name: &str, source: &str, escape: Escape, config: &Config) -> Result<Self, Failure> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_fuel(Some(FUEL));
        environment.set_auto_escape_callback(move |_| {
            if escape == Escape::Html {
                AutoEscape::Html
            } else {
                AutoEscape::None
            }
        });
        environment.set_formatter(move |out, state, value| {
            let text = match escape {
                Escape::Url => url_part(value)?,
                _ if value.is_none() || value.is_undefined() => return Ok(()),
                _ if value.is_safe() => value.to_string(),
                Escape::Html => return minijinja::escape_formatter(out, state, value),
                // A buyer's line break must not forge a line of the message.
                Escape::Text => one_line(&value.to_string()),
                Escape::Form => {
                    form_urlencoded::byte_serialize(value.to_string().as_bytes()).collect()
                }
                Escape::Json => {
                    let quoted = json!(value.to_string()).to_string();
                    quoted[1..quoted.len() - 1].to_owned()
                }
            };
            Ok(out.write_str(&text)?)
        });
        let products: BTreeMap<_, _> = (config.catalogue.all())
            .map(|product| {
                (
                    &product.id,
                    json!({ "name": product.name, "has_file": product.download.is_some(), "is_attached": product.download.as_ref().is_some_and(|terms| terms.attach) }),
                )
            })
            .collect();
        let shop = json!({ "name": config.shop_name, "support_email": config.support_email, "url": config.public_url });
        environment.add_global("products", Serde(products));
        environment.add_global("shop", Serde(shop));
        environment
            .add_template_owned(name.to_owned(), source.to_owned())
            .map_err(|error| broken(&error))?;

        Ok(Self {
            name: name.to_owned(),
            environment,
        })
    }

    pub fn render(&self, context: &Value) -> Result<String, Failure> {
        self.environment
            .get_template(&self.name)
            .and_then(|template| template.render(context.clone()))
            .map_err(|error| broken(&error))
    }
}

fn url_part(value: &Value) -> Result<String, minijinja::Error> {
    const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'~');
    let text = value.to_string();
    // Dots alone would climb up the path.
    if value.is_none() || value.is_undefined() || text.trim_matches(['.', ' ']).is_empty() {
        return Err(minijinja::ErrorKind::UndefinedError.into());
    }
    Ok(percent_encoding::utf8_percent_encode(&text, RESERVED).to_string())
}

/// The payload, with the fields of its `data` at the top as well.
pub fn context(call: &Call) -> Result<Value, Failure> {
    let mut payload: serde_json::Map<_, _> = serde_json::from_str(call.payload)
        .map_err(|error| Failure::new(FailureKind::Configuration, error.to_string()))?;
    payload.extend(
        payload
            .get("data")
            .and_then(|data| data.as_object().cloned())
            .unwrap_or_default(),
    );
    payload.insert("idempotency_key".to_owned(), call.key.into());
    Ok(Serde(payload).into())
}

fn broken(error: &minijinja::Error) -> Failure {
    let fix = match error.kind() {
        minijinja::ErrorKind::UndefinedError => {
            "; check its spelling, and guard what may be absent with {% if … %} or | default(\"\")"
        }
        _ => "",
    };
    Failure::new(
        FailureKind::Configuration,
        format!("broken template: {}{fix}", one_line(&error.to_string())),
    )
}
