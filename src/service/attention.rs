//! How the shop is doing: its totals, its takings and what needs the owner.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Query, Result, Service, SourceView,
    views::{IntentView, PaymentView, ProductView},
};
use crate::domain::{
    money::Money,
    states::{EventState, IntentState, NoticeKind, OrderState, PaymentState},
    time::{DAY, SECOND, iso},
};

/// Of each kind of thing. The lists have the rest.
const SHOWN: usize = 10;
const CHART_DAYS: i64 = 30;

type Counts = BTreeMap<&'static str, i64>;

#[derive(Serialize, ToSchema)]
pub struct Stats {
    pub deliveries: i64,
    pub events: i64,
    pub event_states: Counts,
    pub orders: Counts,
    pub payments: Counts,
    pub intents: Counts,
    pub payments_in_review: i64,
    pub notices: i64,
    pub paused: bool,
    /// The database is an older copy, and the owner has not yet resumed.
    pub restored: bool,
    pub oldest_pending_event_seconds: Option<i64>,
    pub oldest_pending_intent_seconds: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct NoticeView {
    pub id: String,
    pub kind: NoticeKind,
    /// The product, source, effect, intent or order that it is about.
    pub subject: String,
    pub message: String,
    pub order: Option<String>,
    pub at: String,
}

/// Up to ten of each kind of thing that waits for the owner.
#[derive(Serialize, ToSchema)]
pub struct Attention {
    pub payments: Vec<PaymentView>,
    pub intents: Vec<IntentView>,
    pub notices: Vec<NoticeView>,
    /// Those whose pool is empty or frozen, with no order waiting yet.
    pub products: Vec<ProductView>,
    /// Those whose webhooks seem not to arrive.
    pub sources: Vec<SourceView>,
}

#[derive(Serialize)]
pub struct Takings {
    total: String,
    sales: i64,
    days: Vec<DayTakings>,
}

#[derive(Serialize)]
struct DayTakings {
    date: String,
    net: String,
    sales: i64,
    /// Of the largest day, from -100 to 100.
    percent: i64,
}

impl Service {
    pub fn stats(&self) -> Result<Stats> {
        self.read(|tx| {
            let counts = tx.db.counts()?;
            let total = |name: &str| counts.get(name).copied().unwrap_or(0);
            let by_state = |table: &str, states: &mut dyn Iterator<Item = &'static str>| -> Counts {
                states.map(|state| (state, total(&format!("{table}.{state}")))).collect()
            };
            let event_states = by_state("events", &mut EventState::ALL.iter().map(|state| state.as_str()));
            let age = |at: i64| (tx.now - at).max(0) / SECOND;
            Ok(Stats {
                deliveries: total("deliveries"),
                events: event_states.values().sum(),
                event_states,
                orders: by_state("orders", &mut OrderState::ALL.iter().map(|state| state.as_str())),
                payments: by_state("payments", &mut PaymentState::ALL.iter().map(|state| state.as_str())),
                intents: by_state("intents", &mut IntentState::ALL.iter().map(|state| state.as_str())),
                payments_in_review: tx.db.count_in_review()?,
                notices: tx.db.count_open_notices()?,
                paused: tx.db.is_paused()?,
                restored: tx.db.restore()?.is_some_and(|restore| restore.is_open),
                oldest_pending_event_seconds: tx.db.oldest_pending_event()?.map(age),
                oldest_pending_intent_seconds: tx.db.oldest_pending_intent()?.map(age),
            })
        })
    }

    /// Fails if the database cannot be read.
    pub fn check_health(&self) -> Result<()> {
        self.read(|tx| Ok(tx.db.is_paused().map(drop)?))
    }

    pub fn attention(&self) -> Result<Attention> {
        let first = |state: &str| Query { state: Some(state.to_owned()), limit: Some(SHOWN), ..Query::default() };
        let notices = self.read(|tx| {
            let mut views = Vec::new();
            for kind in NoticeKind::ALL {
                for notice in tx.db.open_notices(*kind, SHOWN)? {
                    let (id, order, at) =
                        (notice.seq.to_string(), tx.db.order_id(notice.order_seq)?, iso(notice.opened_at));
                    views.push(NoticeView {
                        id,
                        kind: notice.kind,
                        subject: notice.subject,
                        message: notice.message,
                        order,
                        at,
                    });
                }
            }
            Ok(views)
        })?;
        let is_short = |product: &ProductView| {
            (product.keys_left == Some(0) || product.pool_frozen) && product.orders_waiting == 0
        };
        Ok(Attention {
            payments: self.payments(&first("review"))?.items,
            intents: self
                .intents(&first("unknown"))?
                .items
                .into_iter()
                .chain(self.intents(&first("failed"))?.items)
                .collect(),
            products: self.products()?.into_iter().filter(is_short).collect(),
            sources: self.sources()?.into_iter().filter(|source| source.silence.is_some()).collect(),
            notices,
        })
    }

    /// The last 30 days, net of refunds, by currency.
    pub fn takings(&self) -> Result<BTreeMap<String, Takings>> {
        let first_day = self.now() / DAY - CHART_DAYS + 1;
        let mut by_currency = BTreeMap::<String, Vec<(Decimal, i64)>>::new();
        for total in self.read(|tx| Ok(tx.db.daily_totals(first_day)?))? {
            let days =
                by_currency.entry(total.net.currency).or_insert_with(|| vec![Default::default(); CHART_DAYS as usize]);
            days[(total.day - first_day).min(CHART_DAYS - 1) as usize] = (total.net.amount, total.sales);
        }
        let chart = |currency: &str, days: &[(Decimal, i64)]| {
            let largest = days.iter().map(|(net, _)| net.abs()).max().unwrap_or_default();
            let day = |(&(net, sales), day): (&(Decimal, i64), i64)| DayTakings {
                date: iso(day * DAY)[..10].to_owned(),
                net: Money::new(net, currency).to_string(),
                percent: net
                    .checked_div(largest)
                    .and_then(|share| (share * Decimal::ONE_HUNDRED).round().try_into().ok())
                    .unwrap_or(0),
                sales,
            };
            Takings {
                total: Money::new(days.iter().fold(Decimal::ZERO, |sum, (net, _)| sum.saturating_add(*net)), currency)
                    .to_string(),
                sales: days.iter().map(|(_, sales)| sales).sum(),
                days: days.iter().zip(first_day..).map(day).collect(),
            }
        };
        Ok(by_currency.iter().map(|(currency, days)| (currency.clone(), chart(currency, days))).collect())
    }
}
