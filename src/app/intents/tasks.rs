//! The owner finishes a to-do: the intent of a `manual` effect.

use super::queue::{self, About};
use crate::{
    context::{Error, Result, Tx, find},
    domain::{
        intent::{Details, Intent, Occurrence},
        text::one_line,
        trigger::Trigger,
    },
    store,
};

const LONGEST_NOTE: usize = 1000;

/// The note goes on the buyer's page. On a to-do that is done already, it corrects the one that is there.
pub fn set_note(tx: &Tx, id: &str, note: Option<&str>) -> Result<()> {
    let Some(note) = note.map(str::trim).filter(|note| !note.is_empty()) else {
        return Ok(());
    };
    let intent = find::intent(tx, id)?;
    if !tx.shop.config.is_manual(&intent.lane) {
        return Err(Error::invalid(
            "note",
            "is only for the to-dos of a manual effect",
        ));
    }
    if note.chars().count() > LONGEST_NOTE {
        return Err(Error::invalid(
            "note",
            format!("must be at most {LONGEST_NOTE} characters"),
        ));
    }
    Ok(store::intents::set_note(
        tx.db,
        intent.seq,
        &one_line(note),
    )?)
}

pub(super) fn announce_done(tx: &Tx, task: &Intent) -> Result<()> {
    let Some(order) = find::order_at(tx, task.order_seq)? else {
        return Ok(());
    };
    let details = Details {
        task: Some(task.lane.clone()),
        note: task.note().map(str::to_owned),
        ..Details::default()
    };
    let done = Occurrence::new(
        Trigger::TaskDone,
        &format!("{}:{}", task.lane, task.subject),
    );
    queue::enqueue(tx, &done.with(details), About::stored_order(tx, &order)?)?;
    Ok(())
}
