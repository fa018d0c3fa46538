//! Gathering a flood of alerts for a person into summaries. The rule is `domain::intent::digest`.

use crate::{
    app::intents::change,
    config::Effect,
    context::{Result, Tx},
    domain::{
        intent::{CancelReason, Intent, digest::Turn, transition::Change},
        time::Millis,
        trigger::Trigger,
    },
    store,
};

pub enum Gathered {
    /// It goes out now, and speaks for so many others too.
    Others(usize),
    NotBefore(Millis),
}

pub fn gather(tx: &Tx, intent: &Intent, trigger: Trigger) -> Result<Gathered> {
    let is_for_a_person = tx
        .shop
        .config
        .effects
        .get(&intent.lane)
        .is_some_and(Effect::is_read_by_a_person);
    if !trigger.is_alert() || !is_for_a_person || intent.attempts > 0 {
        return Ok(Gathered::Others(0));
    }

    let pace = store::lanes::pace(tx.db, &intent.lane, trigger)?;
    let others = match pace.turn(tx.shop.config.review_delay, tx.now) {
        Turn::GatherUntil(at) => return Ok(Gathered::NotBefore(at)),
        Turn::Single => 0,
        Turn::Summary => cancel_others(tx, intent, trigger)?,
    };
    store::lanes::set_pace(tx.db, &intent.lane, trigger, pace.after_message(tx.now))?;
    Ok(Gathered::Others(others))
}

fn cancel_others(tx: &Tx, summary: &Intent, trigger: Trigger) -> Result<usize> {
    let mut seqs = store::intents::seqs_untried(tx.db, &summary.lane, trigger)?;
    seqs.retain(|seq| *seq != summary.seq);
    for seq in &seqs {
        if let Some(other) = store::intents::get(tx.db, *seq)? {
            change::apply(tx, &other, Change::Cancel(CancelReason::Summarised))?;
        }
    }
    Ok(seqs.len())
}
