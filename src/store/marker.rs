//! The small file beside the database that says how far it has got, so that an older copy gives itself away.
//!
//! The marker also describes itself: when it was made and when it was last written. No copy can match both.

use std::{
    fs::{File, Metadata, OpenOptions},
    io::{self, ErrorKind, Read},
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use super::{Error, Result};
use crate::domain::{
    ids::InstallationSecret,
    time::{MINUTE, Millis},
};

/// How far a file's time may be from the one that we wrote into it.
const SLACK: Millis = 50;
/// A power cut can keep a file's new time and lose its new content, but a running server writes every minute.
const SLACK_AFTER_REBOOT: Millis = 5 * MINUTE;
const WRITES_FAIL: &str = "!";

pub struct Marker {
    file: File,
    path: PathBuf,
    fingerprint: String,
    born: u128,
    boot: String,
}

pub struct Recorded {
    pub fingerprint: String,
    pub progress: i64,
    /// The marker was copied or written over, so the database probably was too.
    pub is_copy: bool,
    /// The last process to try could not write to the database.
    pub writes_fail: bool,
    written_at: Millis,
}

impl Recorded {
    /// A crash can leave the marker a little behind its database. One that is far behind was made for another.
    pub fn is_outrun_by(&self, progress: i64, alive_at: Option<Millis>) -> bool {
        progress > self.progress && alive_at > Some(self.written_at + SLACK_AFTER_REBOOT)
    }
}

fn path_beside(database: &Path) -> PathBuf {
    database.with_added_extension("marker")
}

/// 0 if the file system does not keep it.
fn birth(metadata: &Metadata) -> u128 {
    let created = metadata.created().unwrap_or(UNIX_EPOCH);
    created
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_micros()
}

fn modified(metadata: &Metadata) -> Millis {
    metadata.mtime() * 1000 + metadata.mtime_nsec() / 1_000_000
}

/// Changes each time that the machine starts.
fn boot_id() -> String {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{:0<8.8}", id.trim())
}

/// A copy either has a new modification time, or was given the old one, which shows in its change time.
fn was_written_over(metadata: &Metadata, written_at: Millis, boot: &str) -> bool {
    let slack = if boot == boot_id() {
        SLACK
    } else {
        SLACK_AFTER_REBOOT
    };
    let was_backdated =
        (metadata.mtime(), metadata.mtime_nsec()) != (metadata.ctime(), metadata.ctime_nsec());
    was_backdated || modified(metadata).abs_diff(written_at) > slack.unsigned_abs()
}

fn read_with_metadata(path: &Path) -> io::Result<(Vec<u8>, Metadata)> {
    let mut file = File::open(path)?;
    // A running server may be writing it.
    file.lock_shared()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok((bytes, file.metadata()?))
}

impl Marker {
    pub fn read(database: &Path) -> Result<Option<Recorded>> {
        let path = path_beside(database);
        let (bytes, metadata) = match read_with_metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| Error::file(&path, error))?,
        };
        let text = String::from_utf8_lossy(&bytes);
        let fields: Vec<&str> = text.split_whitespace().collect();
        let [fingerprint, progress, born, ref rest @ ..] = fields[..] else {
            return Ok(None);
        };
        let Ok(progress) = progress.parse() else {
            return Ok(None);
        };
        let mut recorded = Recorded {
            fingerprint: fingerprint.to_owned(),
            progress,
            is_copy: born.parse() != Ok(birth(&metadata)),
            writes_fail: false,
            written_at: modified(&metadata),
        };
        // Format 1's marker ends before these.
        if let [written_at, boot, health] = *rest {
            recorded.is_copy |= was_written_over(&metadata, written_at.parse().unwrap_or(0), boot);
            recorded.writes_fail = health == WRITES_FAIL;
        }
        Ok(Some(recorded))
    }

    pub fn open(database: &Path, installation: &InstallationSecret) -> Result<Self> {
        let path = path_beside(database);
        let failed = |error| Error::file(&path, error);
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&path)
            .map_err(failed)?;
        let born = birth(&file.metadata().map_err(failed)?);
        Ok(Self {
            born,
            file,
            path,
            fingerprint: installation.fingerprint(),
            boot: boot_id(),
        })
    }

    /// Makes whichever database comes next count as restored.
    pub fn disown(database: &Path) -> Result<()> {
        let progress = Self::read(database)?.map_or(0, |recorded| recorded.progress);
        Self::open(database, &InstallationSecret([0; 32]))?.write_durably(progress)
    }

    /// Of fixed length and written in place, so it needs no new disk space. It is not synced: after a
    /// power cut it can only lag, which makes no database look older than it is.
    pub fn write(&self, progress: i64, writes_fail: bool) -> Result<()> {
        let written = self
            .file
            .lock()
            .and_then(|()| self.write_dated(progress, writes_fail));
        written
            .and(self.file.unlock())
            .map_err(|error| Error::file(&self.path, error))
    }

    /// Leaves a marker that is a copy as it is, so that the next start still finds it out.
    pub fn note_failure(&self) -> Result<()> {
        match Self::read(&self.path.with_extension(""))? {
            Some(seen)
                if !seen.is_copy && !seen.writes_fail && seen.fingerprint == self.fingerprint =>
            {
                self.write(seen.progress, true)
            }
            _ => Ok(()),
        }
    }

    fn write_dated(&self, progress: i64, writes_fail: bool) -> io::Result<()> {
        let health = if writes_fail { WRITES_FAIL } else { "-" };
        let mut written_at = jiff::Timestamp::now().as_millisecond();
        // If we were held up, or the file system has another idea of the time, we go by the file's own.
        for _ in 0..3 {
            let Self {
                fingerprint,
                born,
                boot,
                ..
            } = self;
            let line = format!(
                "{fingerprint} {progress:020} {born:020} {written_at:020} {boot} {health}\n"
            );
            self.file.write_all_at(line.as_bytes(), 0)?;
            let actual = modified(&self.file.metadata()?);
            if (actual - written_at).abs() <= SLACK {
                break;
            }
            written_at = actual;
        }
        Ok(())
    }

    pub fn write_durably(&self, progress: i64) -> Result<()> {
        let failed = |error| Error::file(&self.path, error);
        // Nobody may read it while it is empty. `write` gives the lock up.
        self.file.lock().map_err(failed)?;
        self.file.set_len(0).map_err(failed)?;
        self.write(progress, false)?;
        self.file.sync_all().map_err(failed)
    }
}
