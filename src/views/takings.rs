//! The home page's chart.

use std::collections::BTreeMap;

use rust_decimal::{Decimal, prelude::ToPrimitive};
use serde::Serialize;

use crate::{
    context::{Result, Tx},
    domain::{
        money::Money,
        time::{DAY, iso_date},
    },
    store,
};

const DAYS: usize = 30;

#[derive(Serialize)]
pub struct Takings {
    total: String,
    sales: i64,
    days: Vec<Bar>,
}

#[derive(Serialize)]
struct Bar {
    date: String,
    net: String,
    sales: i64,
    /// Of the largest day, from -100 to 100.
    percent: i64,
}

#[derive(Clone, Copy, Default)]
struct Day {
    net: Decimal,
    sales: i64,
}

/// The last 30 days, net of refunds, by currency.
pub fn by_currency(tx: &Tx) -> Result<BTreeMap<String, Takings>> {
    let first_day = tx.now / DAY - DAYS as i64 + 1;
    let mut days = BTreeMap::<String, [Day; DAYS]>::new();
    for total in store::totals::daily(tx.db, first_day)? {
        // A provider whose clock is ahead can date an entry tomorrow.
        let position = ((total.day - first_day) as usize).min(DAYS - 1);
        let day = &mut days.entry(total.net.currency).or_default()[position];
        day.net = day.net.saturating_add(total.net.amount);
        day.sales += total.sales;
    }
    Ok(days
        .iter()
        .map(|(currency, days)| (currency.clone(), chart(currency, days, first_day)))
        .collect())
}

fn chart(currency: &str, days: &[Day], first_day: i64) -> Takings {
    let largest = days
        .iter()
        .map(|day| day.net.abs())
        .max()
        .unwrap_or_default();
    let mut total = Decimal::ZERO;
    let mut bars = Vec::new();
    for (number, day) in (first_day..).zip(days) {
        total = total.saturating_add(day.net);
        let share = day.net.checked_div(largest).unwrap_or_default();
        bars.push(Bar {
            date: iso_date(number * DAY),
            net: Money::new(day.net, currency).to_string(),
            sales: day.sales,
            percent: (share * Decimal::ONE_HUNDRED).round().to_i64().unwrap_or(0),
        });
    }
    Takings {
        total: Money::new(total, currency).to_string(),
        sales: days.iter().map(|day| day.sales).sum(),
        days: bars,
    }
}
