//! Making views from what is stored.

use serde_json::value::RawValue;

use super::{Result, Shop, Tx, views::*};
use crate::{
    domain::{
        catalogue::{KeySupply, Product},
        facts::value,
        order::Order,
        payment::Payment,
        states::{Category, EventState, IntentState, OrderState},
        time::iso,
    },
    store::{Event, Intent, LedgerRow, LicenceKey},
};

impl PaymentBrief {
    pub(super) fn of(payment: &Payment) -> Self {
        let facts = &payment.facts;
        let has_arrived = payment.is_decidable() || !facts.received().is_zero();
        let money = facts.money(if has_arrived { facts.received() } else { facts.asked() });
        Self {
            id: payment.id.clone(),
            source: payment.source.clone(),
            state: payment.state,
            amount: money.amount_text(),
            refunded: facts.money(facts.refunded()).amount_text(),
            currency: money.currency,
            review: payment.review,
        }
    }
}

impl PaymentView {
    pub(super) fn of(payment: &Payment, order: Option<String>) -> Self {
        let facts = &payment.facts;
        let disputes = facts.disputes.iter();
        Self {
            brief: PaymentBrief::of(payment),
            provider: payment.provider,
            note: payment.note.clone(),
            accepted: payment.standing.accepted,
            dismissed: payment.standing.dismissed.is_some() && payment.review.is_none() && payment.note.is_some(),
            email: payment.email().map(str::to_owned),
            buyer: value(&facts.buyer).cloned(),
            disputes: disputes
                .map(|(id, dispute)| DisputeView {
                    id: id.clone(),
                    state: dispute.state,
                    amount: facts.money(dispute.amount).amount_text(),
                })
                .collect(),
            created_at: iso(facts.created.unwrap_or(payment.first_seen_at)),
            order,
        }
    }
}

impl OrderView {
    pub(super) fn of(order: &Order, payments: &[Payment], keys: Vec<LicenceKey>, page_url: String) -> Self {
        let payer = payments.iter().find(|payment| order.paid_by.as_ref() == Some(&payment.id));
        let revoked = order.state != OrderState::Paid;
        Self {
            id: order.id.clone(),
            state: order.state,
            amount: order.price.amount_text(),
            currency: order.price.currency.clone(),
            email: order.email.as_deref().or_else(|| payer?.email()).map(str::to_owned),
            buyer: payer.and_then(|payer| value(&payer.facts.buyer).cloned()),
            items: order.items.clone(),
            metadata: order.metadata.clone().and_then(|json| RawValue::from_string(json).ok()),
            keys: keys.into_iter().map(|key| KeyView { product: key.product, key: key.key, revoked }).collect(),
            payments: payments.iter().map(PaymentBrief::of).collect(),
            intents: None,
            created_at: iso(order.created_at),
            paid_at: order.paid_at.map(iso),
            page_url,
        }
    }
}

impl From<LedgerRow> for LedgerView {
    fn from(row: LedgerRow) -> Self {
        let LedgerRow { kind, money, at, payment, provider, source, order } = row;
        Self {
            kind,
            amount: money.amount_text(),
            currency: money.currency,
            order,
            payment,
            provider,
            source,
            at: iso(at),
        }
    }
}

impl Shop {
    pub(super) fn page_url(&self, order_id: &str) -> String {
        format!("{}/orders/{}", self.config.base_url(), self.installation.page_token(order_id))
    }
}

impl Tx<'_> {
    pub(super) fn order_view(&self, order: &Order, payments: &[Payment]) -> Result<OrderView> {
        let keys = if order.items.is_empty() { Vec::new() } else { self.db.keys_of_order(order.seq)? };
        Ok(OrderView::of(order, payments, keys, self.shop.page_url(&order.id)))
    }

    pub(super) fn order_detail(&self, order: &Order) -> Result<OrderView> {
        let payments = self.db.payments_of_order(order.seq)?;
        let intents = self.intents_around(Some(order), &payments)?.into_iter().map(|intent| self.intent_view(intent));
        Ok(OrderView { intents: Some(intents.collect::<Result<_>>()?), ..self.order_view(order, &payments)? })
    }

    pub(super) fn intents_around(&self, order: Option<&Order>, payments: &[Payment]) -> Result<Vec<Intent>> {
        let mut intents = order.map_or(Ok(Vec::new()), |order| self.db.intents_of_order(order.seq))?;
        for payment in payments {
            intents.extend(self.db.intents_of_payment(payment.seq)?);
        }
        Ok(intents)
    }

    pub(super) fn payment_view(&self, payment: &Payment) -> Result<PaymentView> {
        Ok(PaymentView::of(payment, self.db.order_id(payment.order_seq)?))
    }

    pub(super) fn payment_detail(&self, payment: &Payment) -> Result<PaymentDetail> {
        let text = |amount| payment.facts.money(amount).amount_text();
        let provider = self.shop.sources.get(&payment.source).map(|source| &source.provider);
        let refunds = payment.facts.refunds.iter().map(|(id, refund)| {
            let (paid, offered) = match refund.unpriced.clone() {
                Some(unpriced) => (unpriced.paid, unpriced.offered),
                None => (payment.facts.money(refund.paid), payment.facts.money(refund.offered)),
            };
            RefundView {
                amount: offered.amount_text(),
                paid: paid.amount_text(),
                currency: paid.currency,
                failed: refund.failed_at.is_some(),
                claim_url: provider.filter(|_| refund.is_open()).and_then(|provider| provider.claim_url(id)),
            }
        });
        Ok(PaymentDetail {
            payment: self.payment_view(payment)?,
            refundable: text(self.refundable(payment, None)?),
            refunds: refunds.collect(),
            intents: self
                .db
                .intents_of_payment(payment.seq)?
                .into_iter()
                .map(|intent| self.intent_view(intent))
                .collect::<Result<_>>()?,
        })
    }

    pub(super) fn intent_view(&self, intent: Intent) -> Result<IntentView> {
        let payment = intent.payment_seq.map_or(Ok(None), |seq| self.db.payment(seq))?;
        let order = self.db.order_id(intent.order_seq.or_else(|| payment.as_ref()?.order_seq))?;
        let key = self.shop.installation.idempotency_key(&intent.effect, &intent.subject);
        Ok(IntentView::of(intent, key, order, payment.map(|payment| payment.id)))
    }

    pub(super) fn event_view(&self, event: Event) -> Result<EventView> {
        let status = event.status;
        let next_action = match (status.state, status.category) {
            (EventState::Pending | EventState::Failed, _) if !self.shop.sources.contains_key(&event.source) => {
                Some("Put its source back in the configuration, or dismiss it.")
            }
            (EventState::Pending, _) => Some("None: it is being looked up, and is tried again by itself."),
            (EventState::Failed, Some(Category::Refused)) => Some("Mend the cause and retry it, or dismiss it."),
            (EventState::Failed, _) => Some("Mend the cause. It recovers by itself once the provider answers."),
            (EventState::Invalid, _) => {
                Some("Look the payment up at the provider; `paidonce sync` reads it from there.")
            }
            (_, Some(Category::Setting)) => Some("If it should count, change the setting and restart."),
            _ => None,
        };
        Ok(EventView {
            id: event.seq.to_string(),
            event_id: event.event_id,
            source: event.source,
            r#type: event.kind,
            state: status.state,
            deliveries: event.deliveries,
            attempts: status.attempts,
            category: status.category,
            error: status.error,
            next_attempt_at: status.due_at.map(iso),
            next_action: next_action.map(str::to_owned),
            payment: status.payment_seq.map_or(Ok(None), |seq| self.db.payment(seq))?.map(|payment| payment.id),
            received_at: iso(event.received_at),
        })
    }

    pub(super) fn product_view(&self, product: &Product) -> Result<ProductView> {
        let has_pool = product.keys == Some(KeySupply::Pool);
        Ok(ProductView {
            id: product.id.clone(),
            name: product.name.clone(),
            prices: product.prices.iter().map(|price| format!("{} {}", price.amount_text(), price.currency)).collect(),
            stock: product.track_stock.then(|| self.db.stock(&product.id)).transpose()?,
            keys: product.keys,
            keys_left: has_pool.then(|| self.db.keys_left(&product.id)).transpose()?,
            orders_waiting: self.db.orders_owed_keys(&product.id)?.len(),
            pool_frozen: has_pool && self.db.is_pool_frozen(&product.id)?,
            has_file: product.download.is_some(),
        })
    }
}

impl IntentView {
    pub(super) fn of(intent: Intent, idempotency_key: String, order: Option<String>, payment: Option<String>) -> Self {
        let next_action = match (intent.state, intent.category) {
            (IntentState::Pending, Some(Category::WaitingForKeys)) => Some("Import keys; it then goes out by itself."),
            (IntentState::Pending, Some(Category::WaitingForAddress)) => {
                Some("Resend the order to an address, or cancel this.")
            }
            (IntentState::Pending, _) => Some("None: it is tried by itself."),
            (IntentState::Failed, _) => Some("It did not happen. Mend the cause and retry it, or cancel it."),
            (IntentState::Unknown, _) => {
                Some("It may have happened. Check at the other end, then mark it done or retry it.")
            }
            _ => None,
        };
        Self {
            id: intent.seq.to_string(),
            effect: intent.effect,
            trigger: intent.trigger,
            state: intent.state,
            attempts: intent.attempts,
            category: intent.category,
            error: intent.error,
            next_attempt_at: intent.due_at.map(iso),
            next_action: next_action.map(str::to_owned),
            created_at: iso(intent.created_at),
            idempotency_key,
            order,
            payment,
        }
    }
}
