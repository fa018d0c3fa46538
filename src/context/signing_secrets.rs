//! A source's webhook secrets: those in the configuration, and those that `connect` keeps in files.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use parking_lot::{RwLock, RwLockReadGuard};

use crate::{settings::Secret, store};

pub struct SigningSecrets {
    configured: Vec<Secret>,
    /// One for the source's name, then one for each former name.
    files: Vec<PathBuf>,
    all: RwLock<Vec<Secret>>,
}

impl SigningSecrets {
    pub(super) fn new(configured: Vec<Secret>, files: Vec<PathBuf>) -> Self {
        let secrets = Self {
            configured,
            files,
            all: RwLock::default(),
        };
        secrets.reload();
        secrets
    }

    pub(super) fn current(&self) -> RwLockReadGuard<'_, Vec<Secret>> {
        self.all.read()
    }

    /// Reads the files again. True if the secrets changed.
    pub(super) fn reload(&self) -> bool {
        let mut loaded = self.configured.clone();
        loaded.extend(self.files.iter().filter_map(|file| read_secret(file)));
        if self
            .all
            .read()
            .iter()
            .map(Secret::expose)
            .eq(loaded.iter().map(Secret::expose))
        {
            return false;
        }
        *self.all.write() = loaded;
        true
    }

    /// The one that a webhook should have. None if the source works by polling alone.
    pub fn preferred(&self) -> Option<Secret> {
        self.reload();
        self.all.read().first().cloned()
    }

    /// Saves a secret that the configuration does not hold, and returns where.
    pub fn keep(&self, secret: &Secret) -> store::Result<Option<&Path>> {
        if self
            .configured
            .iter()
            .any(|configured| configured.expose() == secret.expose())
        {
            return Ok(None);
        }
        let path = &self.files[0];
        write_secret(path, secret).map_err(|error| store::Error::File {
            path: path.clone(),
            reason: error.to_string(),
        })?;
        Ok(Some(path))
    }
}

fn read_secret(path: &Path) -> Option<Secret> {
    let secret = Secret::new(&std::fs::read_to_string(path).ok()?);
    if secret.expose().is_empty() {
        None
    } else {
        Some(secret)
    }
}

fn write_secret(path: &Path, secret: &Secret) -> std::io::Result<()> {
    // A temporary file has mode 0600.
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{}", secret.expose())?;
    file.persist(path)?.sync_all()
}
