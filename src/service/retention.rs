//! Letting go of bodies and of buyers' personal data. Identities and the ledger always stay.

use super::{Error, Result, Service};
use crate::{
    domain::{
        states::{EventState, IntentState},
        text::quoted,
        time::Millis,
    },
    store::{self, Db},
};

type PruneStep = fn(&Db, Millis, i64) -> store::Result<Option<i64>>;

impl Service {
    /// Removes what is older than `keep_bodies`, a small transaction at a time, for as long as `go_on` allows.
    pub fn prune(&self, go_on: &dyn Fn() -> bool) -> Result<()> {
        let cutoff = self.now() - self.config().keep_bodies;
        let steps: [PruneStep; 2] =
            [|db, cutoff, after| db.prune_bodies(cutoff, after), |db, cutoff, after| db.prune_attempts(cutoff, after)];
        for step in steps {
            let mut after = Some(0);
            while let Some(seq) = after.filter(|_| go_on()) {
                after = self.write(move |tx| Ok(step(tx.db, cutoff, seq)?))?;
            }
        }
        Ok(())
    }

    /// Erases the buyer's details from an order, its payments, their events and what its effects sent.
    pub fn forget_order(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.write(move |tx| {
            let order = tx.find_order(&id)?;
            let payments = tx.db.payments_of_order(order.seq)?;
            let busy = |what: String| {
                Err(Error::Conflict(format!("order {} still needs its data: settle {what} first", quoted(&id))))
            };
            for intent in tx.intents_around(Some(&order), &payments)? {
                if !matches!(intent.state, IntentState::Done | IntentState::Cancelled) {
                    return busy(format!("intent {}", intent.seq));
                }
                tx.db.erase_intent_details(intent.seq)?;
            }
            for stored in payments {
                for event in tx.db.events_of_payment(stored.seq, &stored.id)? {
                    if !matches!(event.status.state, EventState::Done | EventState::Ignored) {
                        return busy(format!("event {}", event.seq));
                    }
                    tx.db.erase_event_body(event.seq)?;
                }
                let mut payment = stored.clone();
                payment.forget_buyer();
                if payment != stored {
                    tx.db.save_payment(&mut payment, Some(&stored))?;
                    tx.db.record_decision(
                        payment.seq,
                        "you had the buyer forgotten",
                        "the buyer's details are erased",
                        tx.now,
                    )?;
                }
            }
            Ok(tx.db.erase_order_details(order.seq)?)
        })?;
        // The log still holds the old pages.
        if self.store.empty_log()? {
            return self.write(|tx| Ok(tx.db.mark_in_use()?));
        }
        let cause = "the buyer's details are out of the records, but still in the database's -wal file";
        Err(Error::Conflict(format!("{cause}; do this again when no backup, export or Litestream is reading it")))
    }
}
