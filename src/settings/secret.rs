//! Values that must never be printed.

use std::path::Path;

use secrecy::{ExposeSecret, SecretString};
use toml::Value;

use super::file::{ConfigError, Section};

#[derive(Clone, Debug)]
pub struct Secret(SecretString);

impl Secret {
    pub fn new(text: &str) -> Self {
        Self(text.trim_start_matches('\u{feff}').trim().into())
    }

    /// 192 bits, in hex.
    pub fn random() -> Self {
        let mut bytes = [0_u8; 24];
        getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
        Self::new(&hex::encode(bytes))
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl Section<'_> {
    /// Reads `"text"`, `{ env = "NAME" }` or `{ file = "path" }`.
    pub fn secret(&self, key: &str, value: &Value) -> Result<Secret, ConfigError> {
        let only = |place| {
            value
                .as_table()
                .filter(|table| table.len() == 1)?
                .get(place)?
                .as_str()
        };
        let text = if let Some(text) = value.as_str() {
            text.to_owned()
        } else if let Some(name) = only("env") {
            // A secret pasted in place of the variable's name must not be echoed.
            let is_name = !name.contains(|c: char| c.is_ascii_lowercase());
            let shown = if is_name { name } else { "that it names" };
            std::env::var(name).map_err(|_| {
                self.error(key, format!("the environment variable {shown} is not set"))
            })?
        } else if let Some(path) = only("file") {
            let read = std::fs::read_to_string(self.path(Path::new(path)));
            read.map_err(|error| {
                self.error(key, format!("cannot read the file that it names: {error}"))
            })?
        } else {
            return Err(self.error(
                key,
                "must be \"text\", { env = \"NAME\" } or { file = \"path\" }",
            ));
        };
        let secret = Secret::new(&text);
        match secret.expose() {
            "" => Err(self.error(key, "is empty; fill it in or remove the line")),
            text if text.contains(char::is_control) => {
                Err(self.error(key, "must be a single line"))
            }
            text if text.ends_with('…') => {
                Err(self.error(key, "is still the placeholder; paste the real value"))
            }
            _ => Ok(secret),
        }
    }

    pub fn optional_secret(
        &self,
        key: &str,
        value: Option<Value>,
    ) -> Result<Option<Secret>, ConfigError> {
        value.map(|value| self.secret(key, &value)).transpose()
    }

    /// One secret, or a list of them during a rotation.
    pub fn secrets(&self, key: &str, value: Option<Value>) -> Result<Vec<Secret>, ConfigError> {
        match value {
            Some(Value::Array(values)) if values.is_empty() => {
                Err(self.error(key, "is empty; fill it in or remove the line"))
            }
            Some(Value::Array(values)) => {
                values.iter().map(|value| self.secret(key, value)).collect()
            }
            one => Ok(self.optional_secret(key, one)?.into_iter().collect()),
        }
    }
}
