//! The owner retries or dismisses an event.

use super::{
    events::{self, Triage},
    lookups,
};
use crate::{
    context::{Error, Result, Tx, find},
    domain::event::{Event, EventReason, EventState, EventStatus},
    store,
};

/// Makes every event that waits for its provider due now.
pub fn retry_stuck(tx: &Tx) -> Result<()> {
    for source in &tx.shop.sources {
        store::events::retry_all(tx.db, source.id, tx.now)?;
    }
    Ok(())
}

/// Reads the event afresh under today's settings. One that is done stays as it is.
pub fn retry(tx: &Tx, id: &str) -> Result<Event> {
    let event = find::event(tx, id)?;
    if event.status.state != EventState::Done {
        events::reread(tx, event.seq)?;
    }
    find::event(tx, &event.seq.to_string())
}

/// Gives up on an event that cannot be decided. A retry brings it back, for as long as its body is kept.
pub fn dismiss(tx: &Tx, id: &str) -> Result<Event> {
    let event = find::event(tx, id)?;
    match event.status.state {
        EventState::Done => {
            return Err(Error::Conflict(format!(
                "event {} is done already",
                event.seq
            )));
        }
        EventState::Ignored => return Ok(event),
        EventState::Pending | EventState::Failed | EventState::Invalid => {}
    }
    let status = EventStatus::new(EventState::Ignored, event.status.subject.clone())
        .because(EventReason::Owner, "You dismissed it.");
    events::update(
        tx,
        &event,
        Triage {
            status,
            observation: None,
        },
    )?;
    lookups::close_notice_unless_stuck(tx, event.source)?;
    find::event(tx, &event.seq.to_string())
}
