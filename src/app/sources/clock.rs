//! Putting the times that we took from our own clock onto the provider's.

use crate::{
    context::{LiveSource, Result, Tx},
    domain::{restore::Window, skew},
    store,
};

/// Corrects the source's start, the first time that its provider's clock is known. True if the start moved.
pub fn check_start(tx: &Tx, source: &LiveSource) -> Result<bool> {
    let Some(lead) = source.clock_lead() else {
        return Ok(false);
    };
    let standing = store::sources::standing(tx.db, source.id)?;
    if standing.is_start_checked {
        return Ok(false);
    }
    let start = skew::start_by_provider(standing.since, tx.now, lead);
    store::sources::set_checked_start(tx.db, source.id, start)?;
    Ok(start != standing.since)
}

/// The source's windows of doubt. Each end is fixed the first time that the provider's clock is known.
pub fn windows(tx: &Tx, source: &LiveSource) -> Result<Vec<Window>> {
    let mut windows = Vec::new();
    for mut doubt in store::doubts::of_source(tx.db, source.id)? {
        if let (None, Some(lead)) = (doubt.until, source.clock_lead()) {
            doubt.until = Some(doubt.noticed_at + lead);
            store::doubts::update(tx.db, &doubt)?;
        }
        windows.push(Window {
            sign: doubt.sign,
            until: doubt.until.unwrap_or(doubt.noticed_at),
        });
    }
    Ok(windows)
}
