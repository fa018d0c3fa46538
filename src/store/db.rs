//! A transaction in progress, and what it saves up for its end: totals, wake-ups and log lines.

use std::cell::RefCell;

use rusqlite::{Connection, OptionalExtension, Params, Row, types::FromSql};
use rust_decimal::Decimal;

use super::{Result, Signals};
use crate::domain::source::SourceId;

pub(super) enum Deferred {
    Delivery,
    Count {
        table: &'static str,
        state: &'static str,
        by: i64,
    },
    Takings {
        day: i64,
        currency: String,
        net: Decimal,
        sales: i64,
    },
    LastEvent {
        source: SourceId,
        seq: i64,
    },
    WakeIntents,
    WakeEvents,
    Log(log::Level, String),
}

pub struct Db<'a> {
    pub(super) connection: &'a Connection,
    pub(super) deferred: RefCell<Vec<Deferred>>,
}

impl<'a> Db<'a> {
    pub(super) fn new(connection: &'a Connection) -> Self {
        Self {
            connection,
            deferred: RefCell::default(),
        }
    }

    /// Returns the number of rows changed.
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.execute(sql, params)?;
        Ok(())
    }

    /// Returns the new row's number, or None if a conflict kept it out.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<Option<i64>> {
        if self.execute(sql, params)? == 0 {
            return Ok(None);
        }
        Ok(Some(self.connection.last_insert_rowid()))
    }

    pub(super) fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.exists(params)?)
    }

    /// 0 for no row.
    pub(super) fn count(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.value(sql, params)?.unwrap_or(0))
    }

    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_row(params, read)
            .optional()?)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_map(params, read)?
            .collect::<Result<_, _>>()?)
    }

    /// The first column of the first row; None for no row or NULL.
    pub(super) fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.one(sql, params, |row| row.get(0))?.flatten())
    }

    pub(super) fn values<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.get(0))
    }

    pub(super) fn defer(&self, deferred: Deferred) {
        self.deferred.borrow_mut().push(deferred);
    }

    /// Keeps the totals by state up to date.
    pub(super) fn count_move(
        &self,
        table: &'static str,
        from: Option<&'static str>,
        to: &'static str,
    ) {
        if let Some(from) = from {
            self.defer(Deferred::Count {
                table,
                state: from,
                by: -1,
            });
        }
        self.defer(Deferred::Count {
            table,
            state: to,
            by: 1,
        });
    }

    pub(super) fn has_delivery(&self) -> bool {
        self.deferred
            .borrow()
            .iter()
            .any(|deferred| matches!(deferred, Deferred::Delivery))
    }

    /// Logs the line if, and when, the transaction commits.
    pub fn log(&self, level: log::Level, line: impl FnOnce() -> String) {
        if log::log_enabled!(level) {
            self.defer(Deferred::Log(level, line()));
        }
    }

    pub(super) fn mark(&self) -> usize {
        self.deferred.borrow().len()
    }

    pub(super) fn forget_since(&self, mark: usize) {
        self.deferred.borrow_mut().truncate(mark);
    }

    pub(super) fn after_commit(self, signals: &Signals) {
        let deferred = self.deferred.into_inner();
        if deferred
            .iter()
            .any(|deferred| matches!(deferred, Deferred::WakeIntents))
        {
            signals.intents.notify();
        }
        if deferred
            .iter()
            .any(|deferred| matches!(deferred, Deferred::WakeEvents))
        {
            signals.events.notify();
        }
        // One record, and so one write, for all of a level's lines.
        for level in [log::Level::Info, log::Level::Warn] {
            let lines = deferred.iter().filter_map(|deferred| match deferred {
                Deferred::Log(of, line) if *of == level => Some(line.as_str()),
                _ => None,
            });
            let lines = lines.collect::<Vec<_>>().join("\n");
            if !lines.is_empty() {
                log::log!(level, "{lines}");
            }
        }
    }
}
