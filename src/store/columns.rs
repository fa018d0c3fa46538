//! How our types are kept in columns.

use rusqlite::{
    Row, ToSql,
    types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef},
};
use rust_decimal::Decimal;
use serde::{Serialize, de::DeserializeOwned};

use super::keys::Freeze;
use crate::domain::{
    catalogue::KeySupply,
    event::{EventReason, EventState},
    intent::{IntentStatus, history::Outcome},
    money::Money,
    notice::NoticeKind,
    order::{Basis, OrderState},
    payment::{PaymentState, Review, ledger::LedgerKind},
    restore::Sign,
    source::SourceId,
    term::Term,
    trigger::Trigger,
};

macro_rules! stored_by_name {
    ($($name:ty),+) => {$(
        impl ToSql for $name {
            fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
                self.into_str().to_sql(parameter)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|error| FromSqlError::Other(Box::new(error)))
            }
        }
    )+};
}

stored_by_name!(
    Basis,
    EventReason,
    EventState,
    Freeze,
    IntentStatus,
    KeySupply,
    LedgerKind,
    NoticeKind,
    OrderState,
    Outcome,
    PaymentState,
    Review,
    Sign,
    Trigger
);

impl ToSql for SourceId {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(parameter)
    }
}

impl FromSql for SourceId {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        text.to_sql(parameter)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?)
            .map(Json)
            .map_err(|error| FromSqlError::Other(error.into()))
    }
}

pub struct Amount(pub Decimal);

impl FromSql for Amount {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Decimal::from_str_exact(value.as_str()?)
            .map(Amount)
            .map_err(|error| FromSqlError::Other(error.into()))
    }
}

/// Reads a row's columns from left to right, which is quicker than by name.
pub struct Columns<'row, 'statement> {
    row: &'row Row<'statement>,
    position: usize,
}

impl<'row, 'statement> Columns<'row, 'statement> {
    pub fn of(row: &'row Row<'statement>) -> Self {
        Self { row, position: 0 }
    }

    pub fn take<T: FromSql>(&mut self) -> rusqlite::Result<T> {
        self.position += 1;
        self.row.get(self.position - 1)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> rusqlite::Result<T> {
        self.take::<Json<T>>().map(|json| json.0)
    }

    /// What was paid for, then when access ends.
    pub fn term(&mut self) -> rusqlite::Result<Option<Term>> {
        let (valid_until, ends_at): (Option<i64>, Option<i64>) = (self.take()?, self.take()?);
        Ok(valid_until.zip(ends_at).map(|(valid_until, ends_at)| Term {
            valid_until,
            ends_at,
        }))
    }

    /// An amount, then its currency.
    pub fn money(&mut self) -> rusqlite::Result<Money> {
        Ok(Money {
            amount: self.take::<Amount>()?.0,
            currency: self.take()?,
        })
    }
}
