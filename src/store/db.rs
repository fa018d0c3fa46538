//! A transaction in progress, and what it saves up for its end: totals, wake-ups and log lines.

use std::{cell::RefCell, collections::BTreeMap};

use rusqlite::{Connection, OptionalExtension, Params, Row, params, types::FromSql};
use rust_decimal::Decimal;

use super::{Bells, Result};

const DELIVERIES: &str = "deliveries";

pub(super) enum Deferred {
    Count { table: &'static str, state: &'static str, by: i64 },
    Takings { day: i64, currency: String, net: Decimal, sales: i64 },
    LastEvent { source: String, seq: i64 },
    WakeIntents,
    WakeEvents,
    Log(log::Level, String),
}

pub struct Db<'a> {
    pub(super) connection: &'a Connection,
    deferred: RefCell<Vec<Deferred>>,
}

impl<'a> Db<'a> {
    pub(super) fn new(connection: &'a Connection) -> Self {
        Self { connection, deferred: RefCell::default() }
    }

    /// Returns the number of rows changed.
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    /// Returns the new row's number, or None if a conflict kept it out.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<Option<i64>> {
        Ok((self.execute(sql, params)? == 1).then(|| self.connection.last_insert_rowid()))
    }

    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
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

    pub(super) fn count_move(&self, table: &'static str, from: Option<&'static str>, to: &'static str) {
        if let Some(from) = from {
            self.defer(Deferred::Count { table, state: from, by: -1 });
        }
        self.defer(Deferred::Count { table, state: to, by: 1 });
    }

    pub(super) fn count_delivery(&self) {
        self.count_move(DELIVERIES, None, "");
    }

    pub(super) fn has_delivery(&self) -> bool {
        self.deferred.borrow().iter().any(|deferred| matches!(deferred, Deferred::Count { table: DELIVERIES, .. }))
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

    /// Writes each total once for the whole batch, and returns the database's new progress.
    pub(super) fn flush_totals(&self) -> Result<i64> {
        let deferred = self.deferred.borrow();
        let mut counts = BTreeMap::<_, i64>::new();
        let mut last_events = BTreeMap::new();
        let mut takings = BTreeMap::<_, (Decimal, i64)>::new();
        for deferred in deferred.iter() {
            match deferred {
                Deferred::Count { table, state, by } => *counts.entry((*table, *state)).or_default() += by,
                Deferred::Takings { day, currency, net, sales } => {
                    let total = takings.entry((*day, currency)).or_default();
                    *total = (total.0.saturating_add(*net), total.1 + sales);
                }
                Deferred::LastEvent { source, seq } => _ = last_events.insert(source, seq),
                _ => {}
            }
        }
        for (source, seq) in last_events {
            self.execute(
                "INSERT INTO counts VALUES ('last event of ' || ?1, ?2) ON CONFLICT DO UPDATE SET total = ?2",
                params![source, seq],
            )?;
        }
        for ((table, state), by) in counts.into_iter().filter(|(_, by)| *by != 0) {
            self.add_to_count(format!("{table}.{state}").trim_end_matches('.'), by)?;
        }
        for ((day, currency), (net, sales)) in takings {
            self.add_to_daily_total(day, currency, net, sales)?;
        }
        self.add_to_count("progress", 1)?;
        self.progress()
    }

    pub(super) fn add_to_count(&self, name: &str, by: i64) -> Result<()> {
        self.execute(
            "INSERT INTO counts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET total = total + ?2",
            params![name, by],
        )
        .map(drop)
    }

    /// Rises with every commit that changes something.
    pub(super) fn progress(&self) -> Result<i64> {
        Ok(self.value("SELECT total FROM counts WHERE name = 'progress'", [])?.unwrap_or(0))
    }

    /// By names such as `deliveries` and `orders.paid`.
    pub fn counts(&self) -> Result<BTreeMap<String, i64>> {
        Ok(self.all("SELECT name, total FROM counts", [], |row| row.try_into())?.into_iter().collect())
    }

    pub(super) fn announce(self, bells: &Bells) {
        let deferred = self.deferred.into_inner();
        if deferred.iter().any(|deferred| matches!(deferred, Deferred::WakeIntents)) {
            bells.intents.ring();
        }
        if deferred.iter().any(|deferred| matches!(deferred, Deferred::WakeEvents)) {
            bells.events.ring();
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
