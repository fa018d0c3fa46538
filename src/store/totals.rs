//! Running totals, so that statistics never scan a table. Each is written once for a whole batch.

use std::collections::BTreeMap;

use rusqlite::params;
use rust_decimal::Decimal;

use super::{
    Db, Result,
    columns::{Amount, Columns},
    db::Deferred,
};
use crate::domain::money::Money;

pub struct DailyTotal {
    /// Counted from the Unix epoch.
    pub day: i64,
    pub net: Money,
    pub sales: i64,
}

/// Writes what the transaction has saved up, and returns the database's new progress.
pub(super) fn flush(db: &Db) -> Result<i64> {
    let deferred = db.deferred.borrow();
    let mut deliveries = 0;
    let mut counts = BTreeMap::<_, i64>::new();
    let mut last_events = BTreeMap::new();
    let mut takings = BTreeMap::<_, (Decimal, i64)>::new();
    for deferred in deferred.iter() {
        match deferred {
            Deferred::Delivery => deliveries += 1,
            Deferred::Count { table, state, by } => {
                *counts.entry((*table, *state)).or_default() += by
            }
            Deferred::Takings {
                day,
                currency,
                net,
                sales,
            } => {
                let total = takings.entry((*day, currency)).or_default();
                *total = (total.0.saturating_add(*net), total.1 + sales);
            }
            Deferred::LastEvent { source, seq } => {
                last_events.insert(source, seq);
            }
            Deferred::WakeIntents | Deferred::WakeEvents | Deferred::Log(..) => {}
        }
    }
    for (source, seq) in last_events {
        let sql = "INSERT INTO counts VALUES ('last event of source ' || ?1, ?2)
                   ON CONFLICT DO UPDATE SET total = ?2";
        db.run(sql, params![source, seq])?;
    }
    for ((table, state), by) in counts {
        add(db, &format!("{table}.{state}"), by)?;
    }
    for ((day, currency), (net, sales)) in takings {
        add_to_day(db, day, currency, net, sales)?;
    }
    add(db, "deliveries", deliveries)?;
    add_progress(db, 1)?;
    progress(db)
}

fn add(db: &Db, name: &str, by: i64) -> Result<()> {
    if by == 0 {
        return Ok(());
    }
    db.run(
        "INSERT INTO counts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET total = total + ?2",
        params![name, by],
    )
}

fn add_to_day(db: &Db, day: i64, currency: &str, net: Decimal, sales: i64) -> Result<()> {
    let before: Option<Amount> = db.value(
        "SELECT net FROM daily_totals WHERE day = ? AND currency = ?",
        params![day, currency],
    )?;
    let net = before.map_or(net, |before| before.0.saturating_add(net));
    let sql = "INSERT INTO daily_totals VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
               SET net = ?3, sales = sales + ?4";
    db.run(sql, params![day, currency, net.to_string(), sales])
}

/// Rises with every commit that changes something.
pub(super) fn progress(db: &Db) -> Result<i64> {
    db.count("SELECT total FROM counts WHERE name = 'progress'", [])
}

pub(super) fn add_progress(db: &Db, by: i64) -> Result<()> {
    add(db, "progress", by)
}

/// By names such as `deliveries` and `orders.paid`.
pub fn counts(db: &Db) -> Result<BTreeMap<String, i64>> {
    Ok(db
        .all("SELECT name, total FROM counts", [], |row| row.try_into())?
        .into_iter()
        .collect())
}

pub fn daily(db: &Db, first_day: i64) -> Result<Vec<DailyTotal>> {
    db.all(
        "SELECT day, net, currency, sales FROM daily_totals WHERE day >= ?",
        [first_day],
        |row| {
            let mut columns = Columns::of(row);
            Ok(DailyTotal {
                day: columns.take()?,
                net: columns.money()?,
                sales: columns.take()?,
            })
        },
    )
}
