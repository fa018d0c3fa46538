//! The small file beside the database that says how far it has got, so that an older copy gives itself away.

use std::{
    fs::{File, OpenOptions},
    io::ErrorKind,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::{Error, Result};
use crate::domain::ids::Installation;

pub struct Marker {
    file: File,
    path: PathBuf,
    fingerprint: String,
}

fn path_beside(database: &Path) -> PathBuf {
    database.with_added_extension("marker")
}

impl Marker {
    /// The installation's fingerprint and its progress.
    pub fn read(database: &Path) -> Result<Option<(String, i64)>> {
        let path = path_beside(database);
        match std::fs::read(&path) {
            Ok(bytes) => {
                let fields = str::from_utf8(&bytes).ok().and_then(|text| text.trim().split_once(' '));
                Ok(fields.and_then(|(fingerprint, progress)| Some((fingerprint.to_owned(), progress.parse().ok()?))))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::file(&path, error)),
        }
    }

    pub fn open(database: &Path, installation: &Installation) -> Result<Self> {
        let path = path_beside(database);
        let file = OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(&path);
        Ok(Self {
            file: file.map_err(|error| Error::file(&path, error))?,
            path,
            fingerprint: installation.fingerprint(),
        })
    }

    /// Makes whichever database comes next count as restored.
    pub fn disown(database: &Path) -> Result<()> {
        let progress = Self::read(database)?.map_or(0, |(_, progress)| progress);
        Self::open(database, &Installation([0; 32]))?.write_durably(progress)
    }

    /// Of fixed length and written in place, so it needs no new disk space. It is not synced: after a
    /// power cut it can only lag, which makes no database look older than it is.
    pub fn write(&self, progress: i64) -> Result<()> {
        let line = format!("{} {progress:020}\n", self.fingerprint);
        self.file.write_all_at(line.as_bytes(), 0).map_err(|error| Error::file(&self.path, error))
    }

    pub fn write_durably(&self, progress: i64) -> Result<()> {
        self.file.set_len(0).map_err(|error| Error::file(&self.path, error))?;
        self.write(progress)?;
        self.file.sync_all().map_err(|error| Error::file(&self.path, error))
    }
}
