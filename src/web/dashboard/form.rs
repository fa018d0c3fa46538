//! A form that the dashboard has been sent.

use std::collections::HashMap;

use crate::context::{Error, Result};

pub struct Form(HashMap<String, String>);

/// The path, if it is one of our own pages.
pub fn local_path(path: Option<&str>) -> &str {
    let path = path.unwrap_or("/");
    let is_local = path.starts_with('/')
        && !path[1..].starts_with(['/', '\\'])
        && path.bytes().all(|byte| byte.is_ascii_graphic());
    if is_local { path } else { "/" }
}

impl Form {
    pub fn parse(body: &[u8]) -> Self {
        Self(form_urlencoded::parse(body).into_owned().collect())
    }

    /// An empty field counts as left out.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0
            .get(name)
            .map(|value| value.trim().to_owned())
            .filter(|value| !value.is_empty())
    }

    /// Empty if it was left out.
    pub fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.get(name)?.parse().ok()
    }

    pub fn pasted_keys(&self) -> Result<&[u8]> {
        let pasted = self
            .0
            .get("keys")
            .filter(|pasted| !pasted.trim().is_empty());
        Ok(pasted
            .ok_or_else(|| Error::invalid("keys", "paste one key a line"))?
            .as_bytes())
    }

    /// The page that the form was on.
    pub fn back(&self) -> &str {
        local_path(self.0.get("back").map(String::as_str))
    }
}
