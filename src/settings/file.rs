//! Errors that point at a line of the file without ever quoting it, as it may hold a secret.

use std::{
    collections::BTreeMap,
    fmt::Display,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};
use toml::de::{DeTable, DeValue};

use crate::domain::{
    ids::is_plain_id,
    time::{Millis, parse_duration},
};

#[derive(Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct ConfigError {
    place: String,
    cause: String,
}

impl ConfigError {
    pub fn unreadable(path: &Path, error: &std::io::Error) -> Self {
        let fix = match error.kind() {
            std::io::ErrorKind::NotFound if Path::new("/etc/paidonce").is_dir() => {
                "; for the installed service's shop use sudo, or name a file with --config. \
                 `paidonce init` makes a new shop here"
            }
            std::io::ErrorKind::NotFound => {
                "; make one with `paidonce init`, or name yours with --config"
            }
            std::io::ErrorKind::InvalidData => "; save it as UTF-8",
            _ => "",
        };
        Self {
            place: format!("cannot read {}", path.display()),
            cause: format!("{error}{fix}"),
        }
    }

    fn at(path: &Path, line: Option<usize>, message: impl Display) -> Self {
        let line = line
            .map(|line| format!(", line {line}"))
            .unwrap_or_default();
        Self {
            place: format!("{}{line}", path.display()),
            cause: message.to_string(),
        }
    }

    /// Without the file and line.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

#[derive(Clone)]
pub struct ConfigFile {
    pub path: PathBuf,
    /// Absolute.
    pub dir: PathBuf,
    /// By dotted key.
    lines: BTreeMap<String, usize>,
}

impl ConfigFile {
    pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<(Self, T), ConfigError> {
        let breaks: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let line_at = |offset: usize| breaks.partition_point(|line_break| *line_break < offset) + 1;
        let describe = |error: toml::de::Error| {
            ConfigError::at(
                path,
                error.span().map(|span| line_at(span.start)),
                reword(error.message()),
            )
        };
        let mut lines = BTreeMap::new();
        record_lines(
            DeTable::parse(text).map_err(describe)?.get_ref(),
            "",
            &line_at,
            &mut lines,
        );
        let absolute =
            std::path::absolute(path).map_err(|error| ConfigError::unreadable(path, &error))?;
        let dir = absolute.parent().unwrap_or(&absolute).to_owned();
        Ok((
            Self {
                path: path.to_owned(),
                dir,
                lines,
            },
            toml::from_str(text).map_err(describe)?,
        ))
    }

    /// An error at a dotted key or, if the key is absent, at the table that should hold it.
    pub fn error(&self, key: &str, message: impl Display) -> ConfigError {
        let mut enclosing = std::iter::successors(Some(key), |key| Some(key.rsplit_once('.')?.0));
        let line = enclosing.find_map(|key| self.lines.get(key).copied());
        ConfigError::at(&self.path, line, format!("{key}: {message}"))
    }

    pub fn section(&self, prefix: String) -> Section<'_> {
        Section { file: self, prefix }
    }

    /// Validates each of the named tables under `table`.
    pub fn each<Raw, Valid>(
        &self,
        table: &str,
        entries: BTreeMap<String, Raw>,
        validate: impl Fn(&Section, &str, Raw) -> Result<Valid, ConfigError>,
    ) -> Result<BTreeMap<String, Valid>, ConfigError> {
        let validate_entry = |(name, raw): (String, Raw)| {
            if !is_plain_id(&name) || name.len() > 64 {
                return Err(self.error(
                    &format!("{table}.{name}"),
                    "a name is up to 64 letters, digits, - and _",
                ));
            }
            let valid = validate(&self.section(format!("{table}.{name}.")), &name, raw)?;
            Ok((name, valid))
        };
        entries.into_iter().map(validate_entry).collect()
    }
}

fn record_lines(
    table: &DeTable,
    prefix: &str,
    line_at: &dyn Fn(usize) -> usize,
    lines: &mut BTreeMap<String, usize>,
) {
    for (key, value) in table {
        let dotted = format!("{prefix}{}", key.get_ref());
        if let DeValue::Table(inner) = value.get_ref() {
            record_lines(inner, &format!("{dotted}."), line_at, lines);
        }
        lines.insert(dotted, line_at(key.span().start));
    }
}

/// Serde's messages quote the value that was found, which may be a secret.
pub(super) fn reword(message: &str) -> String {
    if message.starts_with("unknown field") {
        let mut names = message.split('`').skip(1).step_by(2);
        let unknown = names.next().unwrap_or_default();
        return unknown_key(unknown, &names.collect::<Vec<_>>());
    }
    match message.rsplit_once(", expected ") {
        Some((found, expected))
            if found.starts_with("invalid ") || found.starts_with("unknown variant") =>
        {
            format!("this value should be {expected}")
        }
        _ if message.starts_with("OneOrMany") => {
            "this value should be text in quotes, or a list of such texts".to_owned()
        }
        _ if message.starts_with("duplicate key") => {
            "this key or table is in the file already; keep one".to_owned()
        }
        _ => message.trim().to_owned(),
    }
}

pub(super) fn unknown_key(unknown: &str, known: &[&str]) -> String {
    let distance = |known: &str| strsim::damerau_levenshtein(known, &unknown.to_ascii_lowercase());
    match known.iter().min_by_key(|known| distance(known)) {
        Some(nearest) if distance(nearest) <= 2 => {
            format!("unknown key `{unknown}`; did you mean `{nearest}`?")
        }
        _ => format!(
            "unknown key `{unknown}`; this table takes {}",
            known.join(", ")
        ),
    }
}

/// Text, or a list of texts.
#[serde_with::serde_as]
#[derive(Default, Deserialize)]
pub struct OneOrMany(#[serde_as(as = "serde_with::OneOrMany<_>")] pub Vec<String>);

/// One table of the file.
pub struct Section<'a> {
    file: &'a ConfigFile,
    prefix: String,
}

impl Section<'_> {
    pub fn error(&self, key: &str, message: impl Display) -> ConfigError {
        self.file.error(&format!("{}{key}", self.prefix), message)
    }

    pub fn check<T>(&self, key: &str, result: Result<T, impl Display>) -> Result<T, ConfigError> {
        result.map_err(|message| self.error(key, message))
    }

    pub fn required<T>(&self, key: &str, value: Option<T>) -> Result<T, ConfigError> {
        value.ok_or_else(|| self.error(key, "is missing; add it"))
    }

    /// Refuses keys that belong to another kind of entry.
    pub fn forbid(&self, keys: &[&str], kind: &str) -> Result<(), ConfigError> {
        match keys.iter().find(|key| {
            self.file
                .lines
                .contains_key(&format!("{}{key}", self.prefix))
        }) {
            Some(key) => Err(self.error(key, format!("does not apply to {kind}; remove it"))),
            None => Ok(()),
        }
    }

    pub fn path(&self, path: &Path) -> PathBuf {
        self.file.dir.join(path)
    }

    pub fn duration(&self, key: &str, text: Option<String>) -> Result<Option<Millis>, ConfigError> {
        match text {
            Some(text) => self.check(key, parse_duration(&text)).map(Some),
            None => Ok(None),
        }
    }

    pub fn interval(&self, key: &str, text: Option<String>) -> Result<Option<Millis>, ConfigError> {
        match self.duration(key, text)? {
            Some(0) => Err(self.error(key, "must be longer than 0")),
            interval => Ok(interval),
        }
    }

    pub fn http_url(&self, key: &str, text: &str) -> Result<url::Url, ConfigError> {
        let url = url::Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| {
            self.error(
                key,
                "must be a full address that starts with https:// or http://",
            )
        })
    }

    /// An address that paths are added to, and that may be shown.
    pub fn base_url(&self, key: &str, text: &str) -> Result<String, ConfigError> {
        let url = self.http_url(key, text)?;
        if url.query().is_some()
            || url.fragment().is_some()
            || !url.username().is_empty()
            || url.password().is_some()
        {
            return Err(self.error(key, "must have no user name, password, ? or # in it"));
        }
        Ok(url.as_str().trim_end_matches('/').to_owned())
    }
}
