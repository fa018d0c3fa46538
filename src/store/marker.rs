//! The small file beside the database that says how far it has got, so that an older copy gives itself away.

use std::{
    fs::{File, OpenOptions},
    io::{ErrorKind, Read},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use super::{Error, Result};
use crate::domain::ids::InstallationSecret;

pub struct Marker {
    file: File,
    path: PathBuf,
    fingerprint: String,
    born: u128,
}

pub struct Recorded {
    pub fingerprint: String,
    pub progress: i64,
    /// The marker is not the file that this was written to, so it came with the database from somewhere else.
    pub is_copy: bool,
}

fn path_beside(database: &Path) -> PathBuf {
    database.with_added_extension("marker")
}

/// Unlike a file's other times, this one survives `chown` and `mv` and no copy can keep it. 0 if it is not known.
fn birth(file: &File) -> u128 {
    let created = file
        .metadata()
        .and_then(|metadata| metadata.created())
        .unwrap_or(UNIX_EPOCH);
    created
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_micros()
}

impl Marker {
    pub fn read(database: &Path) -> Result<Option<Recorded>> {
        let (path, mut bytes) = (path_beside(database), Vec::new());
        let file = match File::open(&path)
            .and_then(|mut file| file.read_to_end(&mut bytes).map(|_| file))
        {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.map_err(|error| Error::file(&path, error))?,
        };
        let text = String::from_utf8_lossy(&bytes);
        let [fingerprint, progress, born] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        let (fingerprint, is_copy) = (fingerprint.to_owned(), born.parse() != Ok(birth(&file)));
        Ok(progress.parse().ok().map(|progress| Recorded {
            fingerprint,
            progress,
            is_copy,
        }))
    }

    pub fn open(database: &Path, installation: &InstallationSecret) -> Result<Self> {
        let path = path_beside(database);
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&path);
        let file = file.map_err(|error| Error::file(&path, error))?;
        Ok(Self {
            born: birth(&file),
            file,
            path,
            fingerprint: installation.fingerprint(),
        })
    }

    /// Makes whichever database comes next count as restored.
    pub fn disown(database: &Path) -> Result<()> {
        let progress = Self::read(database)?.map_or(0, |recorded| recorded.progress);
        Self::open(database, &InstallationSecret([0; 32]))?.write_durably(progress)
    }

    fn line(&self, progress: i64) -> String {
        format!("{} {progress:020} {:020}\n", self.fingerprint, self.born)
    }

    /// Of fixed length and written in place, so it needs no new disk space. It is not synced: after a
    /// power cut it can only lag, which makes no database look older than it is.
    pub fn write(&self, progress: i64) -> Result<()> {
        self.file
            .write_all_at(self.line(progress).as_bytes(), 0)
            .map_err(|error| Error::file(&self.path, error))
    }

    pub fn write_durably(&self, progress: i64) -> Result<()> {
        self.write(progress)?;
        let synced = self
            .file
            .set_len(self.line(progress).len() as u64)
            .and_then(|()| self.file.sync_all());
        synced.map_err(|error| Error::file(&self.path, error))
    }
}
