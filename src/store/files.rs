//! Work on the database as a file: the server's lock, backups and restores.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, OpenFlags};
use tempfile::TempPath;

use super::{Db, Error, Result, Store, marker::Marker, migrations::format_of};

/// Keeps a second `serve`, or a `restore`, off the database for as long as it is held.
pub struct ServerLock(#[expect(dead_code, reason = "held for its lock")] File);

impl ServerLock {
    pub fn take(database: &Path) -> Result<Self> {
        // A file of its own: closing any descriptor of the database would drop SQLite's locks.
        let path = database.with_added_extension("lock");
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&path);
        let file = file.map_err(|error| Error::file(&path, error))?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(Error::file(
                database,
                "a paidonce server is running on it; stop that first",
            )),
            Err(TryLockError::Error(error)) => Err(Error::file(&path, error)),
        }
    }
}

impl Store {
    /// Copies a snapshot while writes go on. `target` appears only once the copy is checked and on disk.
    pub fn backup(&self, target: &Path) -> Result<()> {
        if target.exists() {
            return Err(Error::file(
                target,
                "it exists already; choose another name",
            ));
        }
        let copy = checked_copy(&self.path, target)?;
        copy.persist_noclobber(target)
            .map_err(|error| Error::file(target, error.error))?;
        sync(folder_of(target))
    }

    /// Moves the write-ahead log into the database and empties it. False if a reader was in the way.
    pub fn empty_log(&self) -> Result<bool> {
        let connection = Connection::open(&self.path)?;
        connection.busy_timeout(Duration::from_secs(2))?;
        let is_busy: bool =
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        Ok(!is_busy)
    }
}

/// Puts `backup` in the database's place, and returns where the file it replaced has gone.
pub fn replace_database(
    _lock: &ServerLock,
    database: &Path,
    backup: &Path,
    stamp: &str,
) -> Result<Option<PathBuf>> {
    let copy = checked_copy(backup, database)?;
    Marker::disown(database)?;
    let kept = database.with_added_extension(format!("replaced-{stamp}"));
    let had_database = database.exists();
    // The old log must go with the old file, or SQLite would replay it into the new one.
    for suffix in ["", "-wal", "-shm"] {
        let (from, to) = (with_suffix(database, suffix), with_suffix(&kept, suffix));
        if from.exists() {
            // A link fails rather than overwrite, and leaves the database in place until its successor is.
            fs::hard_link(&from, &to).map_err(|error| Error::file(&to, error))?;
            if !suffix.is_empty() {
                fs::remove_file(&from).map_err(|error| Error::file(&from, error))?;
            }
        }
    }
    copy.persist(database)
        .map_err(|error| Error::file(database, error.error))?;
    sync(folder_of(database))?;
    Ok(if had_database { Some(kept) } else { None })
}

fn open_ours(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .map_err(|error| Error::file(path, error))?;
    match format_of(&connection, path)? {
        0 => Err(Error::file(path, "it is empty, not a paidonce database")),
        _ => Ok(connection),
    }
}

/// Checks that the file is a whole database that this version can open.
pub fn verify_backup(path: &Path) -> Result<()> {
    let connection = open_ours(path)?;
    match Db::new(&connection).value::<String>("PRAGMA integrity_check(1)", []) {
        Ok(Some(verdict)) if verdict == "ok" => Ok(()),
        Ok(verdict) => Err(Error::file(
            path,
            format!("it is damaged: {}", verdict.unwrap_or_default()),
        )),
        Err(error) => Err(Error::file(path, format!("it is damaged: {error}"))),
    }
}

/// A synced and verified copy of `source`, with mode 0600, in the folder of `beside`.
fn checked_copy(source: &Path, beside: &Path) -> Result<TempPath> {
    let connection = open_ours(source)?;
    let copy = tempfile::Builder::new()
        .prefix(".paidonce-partial-")
        .tempfile_in(folder_of(beside));
    let copy = copy
        .map_err(|error| Error::file(beside, error))?
        .into_temp_path();
    let copied = connection.execute("VACUUM INTO ?", [copy.to_string_lossy()]);
    copied.map_err(|error| Error::file(source, format!("cannot be copied: {error}")))?;
    verify_backup(&copy)?;
    sync(&copy)?;
    Ok(copy)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    [path.as_os_str(), suffix.as_ref()].join("".as_ref()).into()
}

pub(super) fn is_missing_or_empty(path: &Path) -> bool {
    path.metadata().map_or(true, |file| file.len() == 0)
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn sync(path: &Path) -> Result<()> {
    File::open(path)
        .and_then(|file| file.sync_all())
        .map_err(|error| Error::file(path, error))
}
