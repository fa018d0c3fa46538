//! Opening connections, and all of their settings.

use std::{
    cell::Cell,
    fs::OpenOptions,
    io::ErrorKind,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, config::DbConfig};

use super::{Error, Result, checkpoints::LONGEST_LOG, migrations::format_of};

/// A request waits behind at most one other wait, so it is answered within ten seconds.
const LOCK_WAIT: Duration = Duration::from_millis(4500);

/// SQLite's own wait backs off to 100 ms, and so keeps missing the short pauses between an import's batches.
fn wait_for_lock(tries: i32) -> bool {
    thread_local!(static SINCE: Cell<Instant> = Cell::new(Instant::now()));
    if tries == 0 {
        SINCE.set(Instant::now());
    }
    std::thread::sleep(Duration::from_micros(500));
    SINCE.get().elapsed() < LOCK_WAIT
}

/// Returns the journal mode. If two processes switch a new file at once, SQLite fails one without letting it wait.
fn switch_to_wal(connection: &Connection) -> rusqlite::Result<String> {
    let started = Instant::now();
    loop {
        match connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0)) {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && started.elapsed() < LOCK_WAIT =>
            {
                std::thread::sleep(Duration::from_millis(1));
            }
            mode => return mode,
        }
    }
}

pub fn open_writer(path: &Path) -> Result<Connection> {
    // SQLite gives the -wal and -shm files the mode of the database.
    match OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
    {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            return Err(Error::file(path, error));
        }
        _ => {}
    }
    let mut connection = Connection::open(path).map_err(|error| Error::file(path, error))?;
    connection.busy_handler(Some(wait_for_lock))?;
    format_of(&connection, path)?;
    if switch_to_wal(&connection)? != "wal" {
        return Err(Error::file(
            path,
            "its file system does not support SQLite's WAL mode; use a local disk",
        ));
    }
    connection.execute_batch(
        "PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = ON;
         PRAGMA temp_store = MEMORY;
         PRAGMA cache_size = -8000;
         PRAGMA journal_size_limit = 67108864;",
    )?;
    connection.pragma_update(None, "wal_autocheckpoint", LONGEST_LOG)?;
    connection.set_prepared_statement_cache_capacity(128);
    // Or a statement with a `LIMIT ?` would be planned again at each use.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

pub fn prepare_reader(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.busy_timeout(LOCK_WAIT)?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -1000;")
}
