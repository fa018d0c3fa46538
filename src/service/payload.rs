//! What an effect is told.

use serde::Serialize;

use super::{
    Result, Tx,
    views::{DisputeView, IntentView, OrderView, PaymentView},
};
use crate::{
    config::Config,
    domain::{
        facts::{Buyer, Facts, Told},
        money::Money,
        order::{Item, Order},
        payment::Payment,
        states::{DisputeState, IntentState, NoticeKind, OrderState, PaymentState, ProviderKind, Trigger},
        text::quoted,
        time::{Millis, iso},
    },
    store::{Intent, IntentDetails, LicenceKey},
};

#[derive(Serialize)]
struct Payload {
    r#type: Trigger,
    timestamp: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    test: bool,
    data: Data,
}

#[derive(Default, Serialize)]
struct Data {
    order: Option<OrderView>,
    payment: Option<PaymentView>,
    /// One sentence, for a chat message or a subject line.
    summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    refund: Option<RefundPart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dispute: Option<DisputeView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    intent: Option<IntentView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attention: Option<AttentionPart>,
}

#[derive(Serialize)]
struct RefundPart {
    amount: String,
    currency: String,
}

#[derive(Serialize)]
struct AttentionPart {
    kind: NoticeKind,
    message: String,
}

impl Data {
    fn summarise(&self, trigger: Trigger) -> String {
        let order = self.order.as_ref().map(|order| quoted(&order.id)).unwrap_or_default();
        let (id, amount) = self.payment.as_ref().map_or_else(Default::default, |PaymentView { brief, .. }| {
            (brief.id.as_str(), format!("{} {}", brief.amount, brief.currency))
        });
        match (trigger, self) {
            (Trigger::OrderPaid, _) => format!("Order {order} is paid: {amount}."),
            (Trigger::OrderRevoked, _) => format!("Order {order} is revoked: its payment was taken back."),
            (Trigger::PaymentSettled, _) => format!("Payment {id} has settled: {amount}."),
            (Trigger::PaymentDisputed, _) => format!("Payment {id} of {amount} is disputed."),
            (Trigger::PaymentNeedsReview, Self { payment: Some(payment), .. }) => {
                format!("Payment {id} needs your review. {}", payment.note.as_deref().unwrap_or_default())
            }
            (_, Self { refund: Some(refund), .. }) => {
                format!("{} {} of payment {id} was refunded.", refund.amount, refund.currency)
            }
            (_, Self { intent: Some(intent), .. }) => {
                let verb = if intent.state == IntentState::Unknown { "may or may not have run" } else { "failed" };
                let about = if order.is_empty() { String::new() } else { format!(" for order {order}") };
                // The other side's words may quote the buyer or the goods, so they stay in `intent.error`.
                format!("Effect {} {verb}{about}: see intent {}.", intent.effect, intent.id)
            }
            (_, Self { attention, .. }) => {
                attention.as_ref().map(|attention| attention.message.clone()).unwrap_or_default()
            }
        }
    }

    fn into_json(mut self, trigger: Trigger, payment: Option<&Payment>, at: Millis, test: bool) -> String {
        self.summary =
            payment.into_iter().fold(self.summarise(trigger), |text, payment| payment.without_whole_id(text));
        serde_json::to_string(&Payload { r#type: trigger, timestamp: iso(at), test, data: self }).unwrap_or_default()
    }
}

fn refund_part(money: &Money) -> RefundPart {
    RefundPart { amount: money.amount_text(), currency: money.currency.clone() }
}

impl Tx<'_> {
    pub(super) fn payload(
        &self,
        intent: &Intent,
        order: Option<&Order>,
        payments: &[Payment],
        payment: Option<&Payment>,
    ) -> Result<String> {
        let details = &intent.details;
        let order = order.map(|order| self.order_view(order, payments)).transpose()?;
        let view = payment.map(|payment| PaymentView::of(payment, order.as_ref().map(|order| order.id.clone())));
        let mut disputes = view.iter().flat_map(|payment| &payment.disputes);
        let failed = details.failed_intent.map_or(Ok(None), |seq| self.db.intent(seq))?;
        let notice = details.notice.map_or(Ok(None), |seq| self.db.notice(seq))?;
        let data = Data {
            refund: details.money.as_ref().map(refund_part),
            dispute: disputes.find(|dispute| details.dispute.as_ref() == Some(&dispute.id)).cloned(),
            intent: failed.map(|failed| self.intent_view(failed)).transpose()?,
            attention: notice.map(|notice| AttentionPart { kind: notice.kind, message: notice.message }),
            order,
            payment: view,
            ..Data::default()
        };
        Ok(data.into_json(intent.trigger, payment, intent.created_at, self.shop.options.is_test))
    }
}

/// The fullest and the barest payload that a trigger can have, for checking templates.
pub(super) fn samples(trigger: Trigger, config: &Config) -> [String; 2] {
    let price = Money::new(25.into(), "USD");
    let items = Vec::from_iter(
        config.catalogue.products().take(1).map(|product| Item { product: product.id.clone(), quantity: 1 }),
    );
    let order = Order {
        state: OrderState::Paid,
        paid_by: Some("sample".into()),
        ..Order::new("1001", true, price.clone(), items, 0)
    };
    let failed = Intent {
        seq: 1,
        effect: "sample".into(),
        trigger: Trigger::OrderPaid,
        subject: String::new(),
        order_seq: None,
        payment_seq: None,
        details: IntentDetails::default(),
        state: IntentState::Failed,
        attempts: 1,
        due_at: None,
        doubt_at: None,
        category: None,
        error: None,
        created_at: 0,
    };
    [true, false].map(|is_full| {
        let facts = Facts {
            currency: Some(price.currency.clone()),
            email: is_full.then(|| Told(0, "buyer@example.com".to_owned())),
            buyer: is_full.then(|| Told(0, Buyer { name: Some("Sample Buyer".to_owned()), ..Buyer::default() })),
            ..Facts::default()
        };
        let payment =
            Payment { state: PaymentState::Settled, facts, ..Payment::new("sample", ProviderKind::Stripe, "shop", 0) };
        let key = |item: &Item| LicenceKey {
            key: "SAMPLE".to_owned(),
            product: item.product.clone(),
            order_seq: None,
            retired: false,
        };
        let keys = order.items.iter().map(key).collect();
        let has_payment = is_full || !matches!(trigger, Trigger::IntentFailed | Trigger::Attention);
        let data = Data {
            payment: has_payment.then(|| PaymentView::of(&payment, None)),
            order: (is_full || trigger.is_about_order())
                .then(|| OrderView::of(&order, &[payment], keys, config.base_url())),
            refund: (trigger == Trigger::PaymentRefunded).then(|| refund_part(&price)),
            dispute: (trigger == Trigger::PaymentDisputed).then(|| DisputeView {
                id: "sample".into(),
                state: DisputeState::Open,
                amount: price.amount_text(),
            }),
            intent: (trigger == Trigger::IntentFailed)
                .then(|| IntentView::of(failed.clone(), String::new(), None, None)),
            attention: (trigger == Trigger::Attention)
                .then(|| AttentionPart { kind: NoticeKind::EmptyPool, message: "Sample.".into() }),
            ..Data::default()
        };
        data.into_json(trigger, None, 0, true)
    })
}
