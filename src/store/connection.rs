//! Opening connections, and bringing a file up to this version's schema.

use std::{fs::OpenOptions, io::ErrorKind, os::unix::fs::OpenOptionsExt, path::Path, time::Duration};

use rusqlite::{Connection, ErrorCode, TransactionBehavior, config::DbConfig};

use super::{Error, Result, checkpoints::LONGEST_LOG};

const MIGRATIONS: &[&str] = &[include_str!("../../sql/001_initial.sql")];
/// "Paid", in ASCII.
const APPLICATION_ID: i32 = 0x5061_6964;
/// A request waits behind at most one other wait, so it is answered within ten seconds.
const LOCK_WAIT: Duration = Duration::from_millis(4500);

pub fn open_writer(path: &Path) -> Result<Connection> {
    // SQLite gives the -wal and -shm files the mode of the database.
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(Error::file(path, error)),
        _ => {}
    }
    let connection = Connection::open(path).map_err(|error| Error::file(path, error))?;
    connection.busy_timeout(LOCK_WAIT)?;
    schema_version(&connection, path)?;
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode != "wal" {
        return Err(Error::file(path, "its file system does not support SQLite's WAL mode; use a local disk"));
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

/// How many migrations the file has had. Only reads, so that a file we refuse is left as it was.
pub fn schema_version(connection: &Connection, path: &Path) -> Result<usize> {
    let header = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version",
        [],
        |row| Ok((row.get::<_, i32>(0)?, row.get::<_, u32>(1)? as usize, row.get::<_, i64>(2)?)),
    );
    match header {
        Ok((0, 0, 0)) => Ok(0),
        Ok((APPLICATION_ID, version, _)) if version <= MIGRATIONS.len() => Ok(version),
        Ok((APPLICATION_ID, version, _)) => {
            let known = MIGRATIONS.len();
            Err(Error::file(
                path,
                format!(
                    "a newer paidonce wrote it (format {version}; this one reads up to {known}), so upgrade paidonce"
                ),
            ))
        }
        Ok(_) => Err(Error::file(path, "it is another program's database; set `database` to a file of paidonce's own")),
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
            Err(Error::file(path, "it is not a database"))
        }
        Err(error) => Err(Error::file(path, error)),
    }
}

/// Applies what is missing in one transaction. True if the database is new.
pub fn migrate(connection: &mut Connection, path: &Path) -> Result<bool> {
    if schema_version(connection, path)? == MIGRATIONS.len() {
        return Ok(false);
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have migrated while we waited for the lock.
    let version = schema_version(&transaction, path)?;
    for migration in &MIGRATIONS[version..] {
        transaction.execute_batch(migration)?;
    }
    if version == 0 {
        let mut secret = [0_u8; 32];
        getrandom::fill(&mut secret).map_err(|error| Error::file(path, error))?;
        transaction.execute("INSERT INTO installation (only_row, secret) VALUES (1, ?)", [secret])?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
    crate::crash::point("before-migration-commit");
    transaction.commit()?;
    Ok(version == 0)
}
