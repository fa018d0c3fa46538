//! What we know of a source's payments already.

use crate::{
    context::{App, LiveSource, Result, Tx},
    domain::{
        failure::{Failure, FailureKind},
        payment::{Payment, facts::Facts},
        time::Millis,
    },
    providers::KnownPayments,
    store::{self, Db},
};

pub struct Known<'a> {
    pub app: &'a App,
    pub source: &'a LiveSource,
}

impl Known<'_> {
    fn payment(
        &self,
        find: fn(&Db, &str, &str) -> store::Result<Option<Payment>>,
        id: &str,
    ) -> Result<Option<Payment>, Failure> {
        let found = self
            .app
            .store
            .read(|db| find(db, self.source.provider_name(), id));
        found.map_err(as_outage)
    }
}

/// Our own trouble is retried like the provider's outage.
fn as_outage(error: store::Error) -> Failure {
    Failure::new(FailureKind::Unreachable, error.to_string())
}

impl KnownPayments for Known<'_> {
    fn now(&self) -> Millis {
        self.app.now()
    }

    fn facts(&self, payment_id: &str) -> Result<Option<Facts>, Failure> {
        Ok(self
            .payment(store::payments::by_id, payment_id)?
            .map(|payment| payment.facts))
    }

    fn has_order_for(&self, subscription_id: &str) -> Result<bool, Failure> {
        let found = self
            .app
            .store
            .read(|db| store::subscriptions::get(db, self.source.provider_name(), subscription_id));
        Ok(found
            .map_err(as_outage)?
            .is_some_and(|subscription| subscription.order_seq.is_some()))
    }

    fn payment_of_refund(&self, refund_id: &str) -> Result<Option<String>, Failure> {
        Ok(self
            .payment(store::payments::by_refund, refund_id)?
            .map(|payment| payment.id))
    }
}

/// Whether a snapshot of the payment, fetched from `started` on, may be older than what is stored.
pub fn is_stale(tx: &Tx, source: &LiveSource, payment_id: &str, started: Millis) -> Result<bool> {
    let stored = store::payments::by_id(tx.db, source.provider_name(), payment_id)?;
    // A time ahead of now only means that the clock was set back.
    Ok(stored.is_some_and(|payment| started < payment.updated_at && payment.updated_at <= tx.now))
}
