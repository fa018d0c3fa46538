//! The owner's word on a held payment.

use super::{Error, Result, Service, Tx, views::PaymentView};
use crate::domain::{
    facts::Status,
    order::Order,
    payment::{Match, Payment},
    states::{OrderState, PaymentState, Review},
    text::quoted,
};

impl Service {
    /// Lets the payment pay `order` or, without one, the order that it matches.
    pub fn accept_payment(&self, id: &str, order: Option<String>) -> Result<PaymentView> {
        let id = id.to_owned();
        self.write(move |tx| tx.payment_view(&tx.accept(tx.find_payment(&id)?, order.as_deref())?))
    }

    /// Takes it off the owner's list. It delivers nothing, and stays in the ledger.
    pub fn dismiss_payment(&self, id: &str) -> Result<PaymentView> {
        let id = id.to_owned();
        self.write(move |tx| {
            let stored = tx.find_payment(&id)?;
            let mut payment = stored.clone();
            match stored.review {
                None if stored.standing.dismissed.is_some() || stored.standing.refunded_in_full => {
                    return tx.payment_view(&stored);
                }
                None => return Err(Error::Conflict(format!("payment {id} is not under review"))),
                Some(Review::RefundUnclear) => payment.standing.refunded_in_full = true,
                review => payment.standing.dismissed = review,
            }
            tx.payment_view(&tx.settle(payment, Some(stored), None, "you dismissed it")?)
        })
    }
}

impl Tx<'_> {
    pub(super) fn find_payment(&self, id: &str) -> Result<Payment> {
        self.db.payment_known_as(id)?.ok_or_else(|| Error::no_such("payment", id))
    }

    fn accept(&self, stored: Payment, order_id: Option<&str>) -> Result<Payment> {
        let refuse = |reason: String| Err(Error::Conflict(format!("payment {} {reason}", stored.id)));
        let mut payment = stored.clone();
        let order = match order_id {
            Some(id) => self
                .db
                .order_by_id(id)?
                .ok_or_else(|| Error::invalid("order", format!("there is no order {}", quoted(id))))?,
            None => self
                .match_order(&mut payment)?
                .ok_or_else(|| Error::invalid("order", "the payment matches no order, so name one"))?,
        };
        let is_payer = order.paid_by.as_ref() == Some(&stored.id);
        if stored.spent && stored.order_seq != Some(order.seq) {
            return refuse("has already paid another order".to_owned());
        }
        if is_payer && stored.is_good() && stored.review.is_none() {
            return Ok(stored);
        }
        if stored.facts.status() == Status::Voided {
            return refuse("is marked invalid at the provider; mark it settled there".to_owned());
        }
        if stored.state == PaymentState::Reversed || !stored.is_decidable() {
            return refuse(format!("is {}, so there is no money to accept", stored.state));
        }
        if order.state == OrderState::Paid && !is_payer {
            return refuse(format!(
                "cannot pay order {}, which is paid; name another order, refund it or dismiss it",
                quoted(&order.id)
            ));
        }
        if order_id.is_some() {
            payment.assign(order.seq, Match::Owner);
        }
        (payment.standing.accepted, payment.standing.dismissed) = (true, None);
        payment.standing.accepted_refund = stored.facts.refunded();
        payment.standing.accepted_unpriced = stored.facts.refunded_unpriced();
        self.settle(payment, Some(stored), None, "you accepted it")
    }

    /// It passed every check but the restore's, so it counts as if it had passed that too.
    /// Returns its order, if this is what first paid it.
    pub(super) fn approve_after_restore(&self, stored: Payment) -> Result<Option<Order>> {
        let mut payment = stored.clone();
        payment.standing.passed = true;
        let unpaid = self.order_at(stored.order_seq)?.filter(|order| order.paid_at.is_none());
        self.settle(payment, Some(stored), None, "you settled the restore")?;
        Ok(unpaid)
    }
}
