//! Asking the provider about the checkouts that buyers are waiting on, as their webhooks may be lost.

use super::known::{self, Known};
use crate::{
    app::{history::Cause, payments::apply, subscriptions::news},
    context::{App, LiveSource, Result, Tx},
    domain::time::Millis,
    providers::Content,
};

/// It fails only if the database does. If the provider does, the buyer's page asks again.
pub fn look_up_all(app: &App, source: &LiveSource) -> Result<()> {
    let Some(lookups) = source.provider.lookups() else {
        return Ok(());
    };
    while source.rate_limited_until(app.now()) <= app.now()
        && let Some(checkout_id) = source.awaited.next()
    {
        let started = app.now();
        let content = match lookups.find_checkout(&checkout_id, &Known { app, source }) {
            Ok(Some(content)) => content,
            Ok(None) => continue,
            Err(failure) => {
                source.note_rate_limit(&failure, app.now());
                continue;
            }
        };
        source.note_reply_time(app.now());
        let source = source.id;
        app.write(move |tx| {
            take_in(
                tx,
                tx.configured_source(source)?,
                content,
                started,
                "the buyer's return",
            )
        })?;
    }
    Ok(())
}

/// Applies what was fetched of a checkout from `started` on.
pub fn take_in(
    tx: &Tx,
    source: &LiveSource,
    content: Content,
    started: Millis,
    cause: &str,
) -> Result<()> {
    match content {
        Content::Subscription(found) => _ = news::take_in(tx, source, *found, started, cause)?,
        Content::Observation(observation) => {
            let id = observation.payment_id.clone();
            if !observation.is_complete || !known::is_stale(tx, source, &id, started)? {
                apply::observe(tx, source, &id, vec![*observation], Cause::News(cause))?;
            }
        }
        _ => {}
    }
    Ok(())
}
