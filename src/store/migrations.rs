//! Bringing a file up to this version's format.

use std::path::Path;

use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior, functions::FunctionFlags};

use super::{Error, Result, search};
use crate::domain::ids::fold_key;

const MIGRATIONS: &[&str] = &[
    include_str!("../../sql/001_initial.sql"),
    include_str!("../../sql/002_entitlements.sql"),
];
pub const FORMAT: usize = MIGRATIONS.len();
/// "Paid", in ASCII.
const APPLICATION_ID: i32 = 0x5061_6964;

/// How many migrations the file has had. Only reads, so that a file we refuse is left as it was.
pub fn format_of(connection: &Connection, path: &Path) -> Result<usize> {
    let header = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| {
            Ok((
                row.get::<_, i32>(0)?,
                row.get::<_, u32>(1)? as usize,
                row.get::<_, i64>(2)?,
            ))
        },
    );
    let reason = match header {
        Ok((0, 0, 0)) => return Ok(0),
        Ok((APPLICATION_ID, format, _)) if format <= FORMAT => return Ok(format),
        Ok((APPLICATION_ID, format, _)) => {
            format!(
                "a newer paidonce wrote it (format {format}; this one reads up to {FORMAT}), so \
                 upgrade paidonce"
            )
        }
        Ok(_) => "it is another program's database; set `database` to a file of paidonce's own"
            .to_owned(),
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
            "it is not a database".to_owned()
        }
        Err(error) => error.to_string(),
    };
    Err(Error::file(path, reason))
}

/// Applies what is missing, all in one transaction. True if the database is new.
pub fn migrate(connection: &mut Connection, path: &Path) -> Result<bool> {
    // SQLite changes a CHECK only by rebuilding its table, which foreign keys would forbid.
    // The pragma has no effect inside a transaction.
    connection.pragma_update(None, "foreign_keys", false)?;
    // Rebuilding a table takes scratch space of its size.
    connection.pragma_update(None, "temp_store", "FILE")?;
    add_text_functions(connection)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have migrated while we waited for the lock.
    let format = format_of(&transaction, path)?;
    if (1..FORMAT).contains(&format) {
        log::info!(
            "upgrading the database from format {format} to {FORMAT}; \
             a large one takes some minutes"
        );
    }
    for migration in &MIGRATIONS[format..] {
        transaction.execute_batch(migration)?;
    }
    if format == 0 {
        set_up_installation(&transaction, path)?;
    }
    if transaction
        .prepare("PRAGMA foreign_key_check")?
        .exists([])?
    {
        return Err(Error::file(
            path,
            "some of its rows point at nothing, so it was not upgraded; restore a backup",
        ));
    }
    transaction.pragma_update(None, "user_version", FORMAT as i64)?;
    // So that the crash finds half a migration in the log, and not only in memory.
    transaction.cache_flush()?;
    crate::crash::point("before-migration-commit");
    transaction.commit()?;
    connection.pragma_update(None, "foreign_keys", true)?;
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    Ok(format == 0)
}

fn set_up_installation(transaction: &Transaction, path: &Path) -> Result<()> {
    let mut secret = [0_u8; 32];
    getrandom::fill(&mut secret).map_err(|error| Error::file(path, error))?;
    transaction.execute(
        "INSERT INTO installation (only_row, secret) VALUES (1, ?)",
        [secret],
    )?;
    Ok(transaction.pragma_update(None, "application_id", APPLICATION_ID)?)
}

/// What the migrations need of Unicode, which SQLite does not know.
fn add_text_functions(connection: &Connection) -> rusqlite::Result<()> {
    let add = |name: &str, function: fn(&str) -> String| {
        let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
        connection.create_scalar_function(name, 1, flags, move |call| {
            Ok(function(&call.get::<String>(0)?))
        })
    };
    add("typed_key", fold_key)?;
    add("search_term", search::search_term)?;
    add("last_word", |name| search::last_word(name).to_owned())
}
