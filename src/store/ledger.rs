//! The append-only ledger, and its daily sums.

use rusqlite::{Row, params};
use rust_decimal::Decimal;

use super::{
    Db, Error, Result,
    columns::{Amount, Columns},
    db::Deferred,
};
use crate::domain::{
    ledger::Entry,
    money::Money,
    payment::Payment,
    states::{LedgerKind, ProviderKind},
    time::{DAY, Millis},
};

pub struct LedgerRow {
    pub kind: LedgerKind,
    pub money: Money,
    pub at: Millis,
    pub payment: String,
    pub provider: ProviderKind,
    pub source: String,
    pub order: Option<String>,
}

pub struct DailyTotal {
    /// Counted from the Unix epoch.
    pub day: i64,
    pub net: Money,
    pub sales: i64,
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT kind, amount, currency, at, payment_id, provider, source, coalesce(order_id,
                    (SELECT o.id FROM payments p JOIN orders o ON o.seq = p.order_seq WHERE p.seq = payment_seq))
             FROM ledger l ",
            $rest
        )
    };
}

fn read(row: &Row) -> rusqlite::Result<LedgerRow> {
    let mut columns = Columns::of(row);
    Ok(LedgerRow {
        kind: columns.take()?,
        money: columns.money()?,
        at: columns.take()?,
        payment: columns.take()?,
        provider: columns.take()?,
        source: columns.take()?,
        order: columns.take()?,
    })
}

impl Db<'_> {
    pub fn append_to_ledger(&self, payment: &Payment, order_id: Option<&str>, entry: &Entry) -> Result<()> {
        let (Entry { number, kind, money, at }, Payment { seq, id, provider, source, .. }) = (entry, payment);
        let order_id = order_id.filter(|_| payment.spent);
        self.execute(
            "INSERT INTO ledger (payment_seq, number, kind, amount, currency, at, payment_id, provider, source, order_id)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![seq, number, kind, money.amount_text(), money.currency, at, id, provider, source, order_id],
        )?;
        let total = money.amount_in("BTC").map_or_else(|| money.clone(), |amount| Money::new(amount, "BTC"));
        let sales = i64::from(*kind == LedgerKind::Sale);
        self.defer(Deferred::Takings { day: at / DAY, currency: total.currency, net: total.amount, sales });
        Ok(())
    }

    pub(super) fn add_to_daily_total(&self, day: i64, currency: &str, net: Decimal, sales: i64) -> Result<()> {
        let before: Option<Amount> =
            self.value("SELECT net FROM daily_totals WHERE day = ? AND currency = ?", params![day, currency])?;
        let net = before.map_or(net, |before| before.0.saturating_add(net));
        let sql =
            "INSERT INTO daily_totals VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET net = ?3, sales = sales + ?4";
        self.execute(sql, params![day, currency, net.to_string(), sales]).map(drop)
    }

    pub fn daily_totals(&self, first_day: i64) -> Result<Vec<DailyTotal>> {
        self.all("SELECT day, net, currency, sales FROM daily_totals WHERE day >= ?", [first_day], |row| {
            let mut columns = Columns::of(row);
            Ok(DailyTotal { day: columns.take()?, net: columns.money()?, sales: columns.take()? })
        })
    }

    pub fn ledger_row(&self, seq: i64) -> Result<Option<LedgerRow>> {
        self.one(select!("WHERE l.seq = ?"), [seq], read)
    }

    /// Streams the entries of a period in the order in which they were booked.
    pub fn each_ledger_row<E: From<Error>>(
        &self,
        from: Millis,
        to: Millis,
        mut visit: impl FnMut(LedgerRow) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut statement =
            self.connection.prepare(select!("WHERE l.at BETWEEN ? AND ? ORDER BY l.seq")).map_err(Error::from)?;
        for row in statement.query_map([from, to], read).map_err(Error::from)? {
            visit(row.map_err(Error::from)?)?;
        }
        Ok(())
    }
}
