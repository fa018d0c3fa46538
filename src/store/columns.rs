//! How our types are kept in columns.

use rusqlite::{
    Row, ToSql,
    types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef},
};
use rust_decimal::Decimal;
use serde::{Serialize, de::DeserializeOwned};

use crate::domain::{money::Money, states::*};

macro_rules! stored_by_name {
    ($($name:ty),+) => {$(
        impl ToSql for $name {
            fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
                self.as_str().to_sql(parameter)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|message: String| FromSqlError::Other(message.into()))
            }
        }
    )+};
}

stored_by_name!(
    ProviderKind,
    EventState,
    PaymentState,
    OrderState,
    IntentState,
    Review,
    Trigger,
    Category,
    LedgerKind,
    NoticeKind
);

pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let text =
            serde_json::to_string(&self.0).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        text.to_sql(parameter)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(|error| FromSqlError::Other(error.into()))
    }
}

pub struct Amount(pub Decimal);

impl FromSql for Amount {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Decimal::from_str_exact(value.as_str()?).map(Amount).map_err(|error| FromSqlError::Other(error.into()))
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

    /// An amount, then its currency.
    pub fn money(&mut self) -> rusqlite::Result<Money> {
        Ok(Money { amount: self.take::<Amount>()?.0, currency: self.take()? })
    }
}
