//! Around the pure decision: find the payment's order, decide, and store all that follows.

use super::{Result, Tx};
use crate::{
    domain::{
        decide::{Changes, Fired, PaymentChanges, decide},
        facts::{Observation, Status},
        order::Order,
        payment::{Match, Payment},
        review::Rules,
        states::{Category, NoticeKind, OrderState, Trigger},
        text::quoted,
        time::Millis,
    },
    store::IntentDetails,
};

impl Tx<'_> {
    /// Takes in what was learnt of a payment, and returns it as it then stands.
    pub(super) fn apply(&self, source: &str, id: &str, observations: Vec<Observation>, cause: &str) -> Result<Payment> {
        let provider = self.shop.source(source)?.kind;
        let stored = self.db.payment_at(provider, id)?;
        let mut payment = stored.clone().unwrap_or_else(|| Payment::new(id, provider, source, self.now));
        let occurred = observations.iter().filter_map(|observation| observation.occurred).max();
        observations.into_iter().for_each(|observation| payment.observe(observation));
        if stored.as_ref().is_some_and(|stored| stored.facts == payment.facts) {
            return Ok(payment);
        }
        self.settle(payment, stored, occurred, cause)
    }

    /// Decides afresh about `payment`, a changed copy of what is `stored`, and about its order.
    pub(super) fn settle(
        &self,
        mut payment: Payment,
        stored: Option<Payment>,
        occurred: Option<Millis>,
        cause: &str,
    ) -> Result<Payment> {
        let order = self.match_order(&mut payment)?;
        let left = stored.as_ref().and_then(|stored| stored.order_seq).filter(|seq| payment.order_seq != Some(*seq));
        let mut others = order.as_ref().map_or(Ok(Vec::new()), |order| self.db.payments_that_count(order.seq))?;
        others.retain(|other| other.seq != payment.seq);

        let before = others.iter().cloned().map(Some).chain([stored]).collect();
        others.push(payment);
        let decided = self.decide_and_store(order, others, before, occurred, cause)?.pop();
        if let Some(seq) = left {
            let remaining = self.db.payments_that_count(seq)?;
            self.decide_and_store(
                self.db.order(seq)?,
                remaining.clone(),
                remaining.into_iter().map(Some).collect(),
                None,
                cause,
            )?;
        }
        decided.ok_or_else(|| super::Error::Conflict("the decision lost its payment".to_owned()))
    }

    /// The first that fits: an order that lists the payment, one that it claims, the catalogue.
    pub(super) fn match_order(&self, payment: &mut Payment) -> Result<Option<Order>> {
        if let Some(seq) = payment.order_seq.filter(|_| payment.spent || payment.standing.accepted) {
            return Ok(self.db.order(seq)?);
        }
        let mut found = None;
        for id in [Some(&payment.id), payment.facts.checkout_id.as_ref()].into_iter().flatten() {
            found = found.or(self.db.order_listing(id)?.map(|order| (order, Match::Listed)));
        }
        if let (None, Some(claim)) = (&found, &payment.facts.claim) {
            found = self
                .db
                .order_by_id(&claim.order_id)?
                .filter(|order| order.registered)
                .map(|order| (order, Match::Claimed));
        }
        if found.is_none() {
            found = self.catalogue_order(payment)?.map(|order| (order, Match::Catalogue));
        }
        match &found {
            Some((order, matched)) => payment.assign(order.seq, *matched),
            None => payment.unassign(),
        }
        Ok(found.map(|(order, _)| order))
    }

    fn catalogue_order(&self, payment: &Payment) -> Result<Option<Order>> {
        // Anyone can open a checkout, so one that nobody has paid makes no order.
        let is_under_way = payment.is_decidable() || payment.facts.status() == Status::Processing;
        if !is_under_way && payment.standing.matched != Some(Match::Catalogue) {
            return Ok(None);
        }
        let Ok(mut order) = self.shop.config.catalogue.order_for(payment, self.now) else { return Ok(None) };
        if self.db.insert_order(&mut order)? {
            return Ok(Some(order));
        }
        Ok(match self.db.order_by_id(&order.id)?.filter(|made| !made.registered) {
            // The price it was made at stands, unless its lines have only now become known.
            Some(made) if made.items != order.items && made.paid_by.is_none() => {
                let repriced = Order { price: order.price, items: order.items, ..made };
                self.db.reprice_order(&repriced)?;
                Some(repriced)
            }
            made => made,
        })
    }

    /// `stored` holds, for each of `payments`, its row if it has one.
    fn decide_and_store(
        &self,
        order: Option<Order>,
        payments: Vec<Payment>,
        stored: Vec<Option<Payment>>,
        occurred: Option<Millis>,
        cause: &str,
    ) -> Result<Vec<Payment>> {
        let config = &self.shop.config;
        let rules = Rules {
            catalogue: &config.catalogue,
            sources: &self.shop.policies,
            review_delay: config.review_delay,
            restore: self.db.restore()?,
        };
        let before = order.as_ref().map(|order| (order.state, order.paid_by.clone()));
        let Changes { order, fired, payments } = decide(order, payments, occurred, &rules, self.now);

        let payments = payments
            .into_iter()
            .zip(stored)
            .map(|(changes, stored)| self.store_payment(changes, stored, order.as_ref(), cause));
        let payments = payments.collect::<Result<Vec<_>>>()?;
        if let Some((order, (from, paid_by))) = order.zip(before)
            && (order.state != from || order.paid_by != paid_by)
        {
            self.db.update_order(&order, from)?;
            let payer = payments.iter().find(|payment| order.paid_by.as_ref() == Some(&payment.id));
            self.follow_order(&order, from, fired, payer.map(|payer| payer.source.as_str()))?;
        }
        Ok(payments)
    }

    fn store_payment(
        &self,
        changes: PaymentChanges,
        stored: Option<Payment>,
        order: Option<&Order>,
        cause: &str,
    ) -> Result<Payment> {
        let PaymentChanges { mut payment, entries, fired } = changes;
        if stored.as_ref() == Some(&payment) {
            return Ok(payment);
        }
        payment.updated_at = self.now;
        self.db.save_payment(&mut payment, stored.as_ref())?;
        entries
            .iter()
            .try_for_each(|entry| self.db.append_to_ledger(&payment, order.map(|order| order.id.as_str()), entry))?;
        let outcome = describe(&payment, order);
        self.db.record_decision(payment.seq, cause, &outcome, self.now)?;
        self.db.log(log::Level::Info, || {
            payment.without_whole_id(format!("{}: payment {} after {cause}: {outcome}", payment.source, payment.id))
        });
        for fired in fired {
            self.fire_about_payment(fired, &payment, order)?;
        }
        if stored.is_some_and(|stored| stored.facts.email != payment.facts.email) {
            self.wake_waiting(self.db.intents_of_payment(payment.seq)?, Category::WaitingForAddress)?;
            let of_order = order.map_or(Ok(Vec::new()), |order| self.db.intents_of_order(order.seq))?;
            self.wake_waiting(of_order, Category::WaitingForAddress)?;
        }
        Ok(payment)
    }

    fn follow_order(&self, order: &Order, from: OrderState, fired: Option<Fired>, source: Option<&str>) -> Result<()> {
        let Some(fired) = fired else {
            if (from, order.state) == (OrderState::Revoked, OrderState::Paid) {
                self.assign_keys(order)?;
                self.reinstate_intents(order)?;
            }
            return Ok(());
        };
        if fired.trigger == Trigger::OrderRevoked {
            self.cancel_deliveries(order)?;
            return self.fire(&fired, Some(order), None, source, &IntentDetails::default()).map(drop);
        }
        let has_goods = self.set_goods_aside(order)?;
        if self.fire(&fired, Some(order), None, source, &IntentDetails::default())? == 0 && !has_goods {
            let message = format!(
                "Order {} is paid, but it has no key or file, and no order.paid effect covers it.",
                quoted(&order.id)
            );
            self.open_notice(NoticeKind::NothingToDeliver, &order.id, message, Some(order.seq))?;
        }
        Ok(())
    }
}

/// One line for the log and the timeline.
fn describe(payment: &Payment, order: Option<&Order>) -> String {
    let facts = &payment.facts;
    let mut line = payment.state.to_string();
    if !facts.received().is_zero() {
        line += &format!(", {} received", facts.money(facts.received()));
    }
    if !facts.refunded().is_zero() {
        line += &format!(", {} refunded", facts.money(facts.refunded()));
    }
    for dispute in facts.disputes.values() {
        line += &format!(", dispute {}", dispute.state);
    }
    if let Some(order) = order {
        line += &format!("; order {} is {}", quoted(&order.id), order.state);
    }
    if let Some((review, note)) = payment.review.zip(payment.note.as_ref()) {
        line += &format!("; {review}: {note}");
    }
    line
}
