//! Why a use case did nothing.

use crate::{
    domain::{failure::Failure, text::quoted},
    settings::ConfigError,
    store,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{field}: {message}")]
    Invalid { field: String, message: String },
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// A limit on what one client may have under way.
    #[error("{0}")]
    TooMany(String),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Provider(#[from] Failure),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn invalid(field: &str, message: impl Into<String>) -> Self {
        Self::Invalid {
            field: field.to_owned(),
            message: message.into(),
        }
    }

    pub fn no_such(kind: &str, id: &str) -> Self {
        Self::NotFound(format!("there is no {kind} {}", quoted(id)))
    }
}
