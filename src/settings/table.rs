//! A table whose keys are not all known in advance, because providers add their own.

use serde::de::DeserializeOwned;

use super::file::{ConfigError, Section, reword, unknown_key};

pub struct Table<'a> {
    section: &'a Section<'a>,
    values: &'a toml::Table,
}

impl<'a> std::ops::Deref for Table<'a> {
    type Target = Section<'a>;

    fn deref(&self) -> &Self::Target {
        self.section
    }
}

impl<'a> Table<'a> {
    pub fn new(section: &'a Section<'a>, values: &'a toml::Table) -> Self {
        Self { section, values }
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, ConfigError> {
        let Some(value) = self.values.get(key) else {
            return Ok(None);
        };
        match value.clone().try_into() {
            Ok(value) => Ok(Some(value)),
            Err(error) => Err(self.error(key, reword(error.message()))),
        }
    }

    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T, ConfigError> {
        self.required(key, self.get(key)?)
    }

    pub fn refuse_keys_but(&self, known: &[&str]) -> Result<(), ConfigError> {
        match self
            .values
            .keys()
            .find(|key| !known.contains(&key.as_str()))
        {
            Some(key) => Err(self.error(key, unknown_key(key, known))),
            None => Ok(()),
        }
    }
}
