//! One action on all that a filter lists.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{intents, payments::review};
use crate::{
    context::{App, Error, Result, Tx},
    domain::{
        intent::{IntentStatus, transition::IntentAction},
        payment::Review,
        text::parse_name,
    },
    store,
    views::lists::{self, Listing, Query},
};

const BATCH: usize = 500;

#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct IntentFilter {
    /// `pending`, `failed`, `unknown` or `cancelled`.
    pub state: String,
    pub effect: Option<String>,
    /// As in a list.
    pub q: Option<String>,
    /// Leaves out those that have changed after this time, in milliseconds since 1970, as you have not seen them.
    pub seen_at: Option<i64>,
}

#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PaymentFilter {
    /// The reason for which they are held.
    pub review: String,
    /// As in a list.
    pub q: Option<String>,
    /// Leaves out those that have changed after this time, in milliseconds since 1970, as you have not seen them.
    pub seen_at: Option<i64>,
}

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub struct BulkResult {
    pub changed: usize,
    /// Those that the action does not apply to, or that have changed since you looked.
    pub skipped: usize,
}

pub fn act_on_intents(app: &App, action: IntentAction, filter: IntentFilter) -> Result<BulkResult> {
    let status: IntentStatus =
        parse_name(&filter.state).map_err(|message| Error::invalid("state", message))?;
    if matches!(status, IntentStatus::Done | IntentStatus::Running) {
        return Err(Error::invalid(
            "state",
            "must be one of pending, failed, unknown, cancelled",
        ));
    }
    let query = Query {
        state: Some(filter.state),
        q: filter.q,
        effect: filter.effect,
        ..Query::default()
    };
    // An intent that fails again while we work must not be retried twice.
    let seen_at = filter.seen_at.unwrap_or(app.now());

    each_listed(app, Listing::Intents, query, move |tx, seq| {
        let Some(intent) = store::intents::get(tx.db, seq)? else {
            return Ok(false);
        };
        let is_unseen =
            status != IntentStatus::Pending && store::intents::updated_at(tx.db, seq)? > seen_at;
        if intent.state.status() != status
            || intent.created_at > seen_at
            || is_unseen
            || !intents::owner::allows(tx, &intent, action)?
        {
            return Ok(false);
        }
        intents::owner::act_on(tx, &intent, action)?;
        Ok(true)
    })
}

pub fn dismiss_payments(app: &App, filter: PaymentFilter) -> Result<BulkResult> {
    let reason: Review =
        parse_name(&filter.review).map_err(|message| Error::invalid("review", message))?;
    if reason == Review::RefundUnclear {
        return Err(Error::invalid(
            "review",
            "dismissing one of these revokes its order, so take them one by one",
        ));
    }
    let query = Query {
        review: Some(filter.review),
        q: filter.q,
        ..Query::default()
    };

    each_listed(
        app,
        Listing::Payments,
        query,
        move |tx, seq| match store::payments::get(tx.db, seq)? {
            Some(payment)
                if payment.review == Some(reason)
                    && filter.seen_at.is_none_or(|at| payment.updated_at <= at) =>
            {
                review::dismiss_payment(tx, payment)?;
                Ok(true)
            }
            _ => Ok(false),
        },
    )
}

/// Has the provider asked again about each listed event that is waiting for it.
pub fn retry_events(app: &App, state: String, q: Option<String>) -> Result<BulkResult> {
    each_listed(
        app,
        Listing::Events,
        Query {
            state: Some(state),
            q,
            ..Query::default()
        },
        |tx, seq| {
            let event = store::events::get(tx.db, seq)?;
            let can_retry = event.is_some_and(|event| {
                event.status.needs_lookup() && tx.shop.source_by_id(event.source).is_some()
            });
            if can_retry {
                super::inbox::events::reread(tx, seq)?;
            }
            Ok(can_retry)
        },
    )
}

/// Oldest first, in small transactions. `act` says whether it changed the record.
fn each_listed(
    app: &App,
    listing: Listing,
    query: Query,
    act: impl Fn(&Tx, i64) -> Result<bool> + Clone + Send + 'static,
) -> Result<BulkResult> {
    let mut seqs = app.read(|tx| lists::all_seqs(tx, listing, &query))?;
    seqs.reverse();

    let mut changed = 0;
    for batch in seqs.chunks(BATCH).map(<[i64]>::to_vec) {
        let act = act.clone();
        changed += app.write_in_turn(move |tx| {
            let mut changed = 0;
            for seq in batch {
                changed += usize::from(act(tx, seq)?);
            }
            Ok(changed)
        })?;
    }
    Ok(BulkResult {
        changed,
        skipped: seqs.len() - changed,
    })
}
