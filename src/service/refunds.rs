//! Refunds that the owner asks for. Each is an intent, so it survives a crash and runs once.

use rust_decimal::Decimal;

use super::{Error, Result, Service, Tx, orders::check_request_key, views::IntentView};
use crate::{
    domain::{
        money::{parse_amount, usual_decimals},
        payment::Payment,
        retry::Failure,
        states::{Category, DisputeState, IntentState, Trigger},
    },
    store::{Intent, IntentDetails, NewIntent},
};

impl Service {
    /// Refunds `amount`, or all that remains. The flag is false if `key` had already asked for it.
    pub fn refund_payment(&self, id: &str, key: &str, amount: Option<&str>) -> Result<(bool, IntentView)> {
        check_request_key(key)?;
        let amount = amount.map(parse_amount).transpose().map_err(|message| Error::invalid("amount", message))?;
        let (id, key) = (id.to_owned(), key.to_owned());
        self.write(move |tx| {
            let payment = tx.find_payment(&id)?;
            let subject = format!("{}:{}:{key}", Trigger::RefundRequested, payment.id);
            if let Some(earlier) =
                tx.db.intents_of_payment(payment.seq)?.into_iter().find(|intent| intent.subject == subject)
            {
                if amount.is_some() && amount != earlier.details.money.as_ref().map(|money| money.amount) {
                    return Err(Error::Conflict("this Idempotency-Key was used for another amount".to_owned()));
                }
                return Ok((false, tx.intent_view(earlier)?));
            }
            let details = IntentDetails {
                money: Some(payment.facts.money(tx.check_refund(&payment, amount)?)),
                ..IntentDetails::default()
            };
            let intent = NewIntent {
                trigger: Trigger::RefundRequested,
                subject,
                order_seq: None,
                payment_seq: Some(payment.seq),
                details: &details,
            };
            // No configured effect can have a colon in its name.
            let seq = tx.db.insert_intent(&format!("refund:{}", payment.source), &intent, tx.now)?.unwrap_or_default();
            tx.db.record_attempt(seq, Category::Owner.as_str(), "you asked for a refund", tx.now)?;
            Ok((true, tx.intent_view(tx.find_intent(&seq.to_string())?)?))
        })
    }
}

/// A refund may have been made at the provider since this one was asked for.
pub(super) fn check_still_owed(tx: &Tx, payment: &Payment, intent: &Intent) -> Result<Result<(), Failure>> {
    let (remaining, asked) =
        (tx.refundable(payment, Some(intent.seq))?, intent.details.money.as_ref().map(|money| money.amount));
    Ok(match tx.is_known_to_provider(payment, intent) || asked <= Some(remaining) {
        true => Ok(()),
        false => {
            Err(Failure::new(Category::Refused, format!("only {} is left to refund", payment.facts.money(remaining))))
        }
    })
}

impl Tx<'_> {
    fn check_refund(&self, payment: &Payment, amount: Option<Decimal>) -> Result<Decimal> {
        let refuse =
            |reason: &str| Err(Error::Conflict(format!("payment {} cannot be refunded: {reason}", payment.id)));
        let remaining = payment.facts.money(self.refundable(payment, None)?);
        if self.shop.config.sources.get(&payment.source).is_none_or(|source| source.api_key.is_none()) {
            return refuse("its source has no api_key");
        }
        if payment.facts.unjoined {
            return refuse("its PaymentIntent is not known; refund it in Stripe's dashboard");
        }
        match amount {
            _ if remaining.amount.is_zero() => refuse("nothing remains"),
            None => Ok(remaining.amount),
            Some(amount) if amount.is_zero() || amount > remaining.amount => {
                Err(Error::invalid("amount", format!("must be more than 0 and at most the {remaining} that remains")))
            }
            Some(amount) if usual_decimals(&remaining.currency).is_some_and(|decimals| amount.scale() > decimals) => {
                Err(Error::invalid("amount", format!("has more decimals than {} does", remaining.currency)))
            }
            Some(amount) => Ok(amount),
        }
    }

    fn is_known_to_provider(&self, payment: &Payment, intent: &Intent) -> bool {
        let token = self.shop.installation.idempotency_key(&intent.effect, &intent.subject);
        payment.facts.refunds.values().any(|refund| refund.token.as_ref() == Some(&token))
    }

    /// What came in, less refunds made, offered or asked for (but for intent `except`), and money held by disputes.
    pub(super) fn refundable(&self, payment: &Payment, except: Option<i64>) -> Result<Decimal> {
        if !payment.is_decidable() {
            return Ok(Decimal::ZERO);
        }
        let intents = self.db.intents_of_payment(payment.seq)?;
        let is_under_way = |intent: &&Intent| {
            intent.trigger == Trigger::RefundRequested
                && intent.state != IntentState::Cancelled
                && Some(intent.seq) != except
                && !self.is_known_to_provider(payment, intent)
        };
        let asked: Decimal =
            intents.iter().filter(is_under_way).filter_map(|intent| Some(intent.details.money.as_ref()?.amount)).sum();
        let disputes = payment
            .facts
            .disputes
            .values()
            .filter(|dispute| matches!(dispute.state, DisputeState::Open | DisputeState::Lost));
        let disputed: Decimal = disputes.map(|dispute| dispute.amount).sum();
        Ok((payment.facts.received() - payment.facts.refund_offered() - asked - disputed).max(Decimal::ZERO))
    }
}
