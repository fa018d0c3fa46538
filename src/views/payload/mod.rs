//! What an effect is told.

mod samples;

pub use samples::samples;
use serde::Serialize;

use super::{
    intents::{self, IntentView},
    orders::{self, KeyView, OrderView},
    payments::{self, DisputeView, PaymentView},
};
use crate::{
    context::{Result, Shop, Tx, find::Subjects},
    domain::{
        entitlement::Entitlement,
        intent::{Details, IntentStatus},
        money::Money,
        notice::{Notice, NoticeKind},
        order::{Item, Order},
        text::{quoted, shorten_ids},
        time::{Millis, iso, iso_date},
        trigger::Trigger,
    },
    store,
};

#[derive(Serialize)]
pub struct Payload {
    r#type: Trigger,
    timestamp: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    test: bool,
    data: Data,
}

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
struct Data {
    #[serialize_always]
    order: Option<OrderView>,
    #[serialize_always]
    payment: Option<PaymentView>,
    /// One sentence, for a chat message or a subject line.
    summary: String,
    refund: Option<RefundPart>,
    dispute: Option<DisputeView>,
    intent: Option<IntentView>,
    attention: Option<AttentionPart>,
    links: Option<Vec<LinkPart>>,
    task: Option<TaskPart>,
    /// What a renewal was billed for, as the order's plan may have changed since.
    renewed_items: Option<Vec<Item>>,
    /// In a summary: how many more alerts of this type it stands for.
    more: Option<usize>,
}

#[derive(Serialize)]
struct RefundPart {
    amount: String,
    currency: String,
}

impl RefundPart {
    fn new(money: &Money) -> Self {
        Self {
            amount: money.amount_text(),
            currency: money.currency.clone(),
        }
    }
}

#[derive(Serialize)]
struct TaskPart {
    effect: String,
    note: Option<String>,
}

#[derive(Serialize)]
struct LinkPart {
    title: String,
    url: String,
}

fn links(tx: &Tx, email: &str) -> Result<Vec<LinkPart>> {
    let link = |(order, _): &(Order, String)| {
        let names: Vec<String> = orders::named_items(tx, order)
            .into_iter()
            .map(|item| item.name)
            .collect();
        LinkPart {
            title: format!(
                "{} {}",
                iso_date(order.paid_at.unwrap_or_default()),
                names.join(", ")
            ),
            url: tx.shop.page_url(&order.id),
        }
    };
    Ok(orders::paid_to(tx, email)?
        .iter()
        .take(100)
        .map(link)
        .collect())
}

#[derive(Serialize)]
struct AttentionPart {
    kind: NoticeKind,
    message: String,
}

pub fn build(
    tx: &Tx,
    trigger: Trigger,
    details: &Details,
    subjects: &Subjects,
    at: Millis,
) -> Result<Payload> {
    let mut data = Data {
        refund: details.money.as_ref().map(RefundPart::new),
        task: details.task.clone().map(|effect| TaskPart {
            effect,
            note: details.note.clone(),
        }),
        ..Data::default()
    };
    if let Some(order) = &subjects.order {
        data.order = Some(orders::without_intents(tx, order, &subjects.payments)?);
        if trigger == Trigger::OrderRenewed {
            data.renewed_items = Some(details.items.as_ref().unwrap_or(&order.items).clone());
        }
    }
    if let Some(payment) = &subjects.payment {
        let order_id = subjects.order.as_ref().map(|order| order.id.clone());
        let view = match trigger {
            Trigger::PaymentNeedsReview => payments::view(tx, payment)?,
            _ => PaymentView::new(payment, &tx.source_name(payment.source)?, order_id),
        };
        data.dispute = view
            .disputes
            .iter()
            .find(|dispute| details.dispute.as_ref() == Some(&dispute.id))
            .cloned();
        data.payment = Some(view);
    }
    if let (Trigger::LinksRequested, Some(email)) = (trigger, &details.to) {
        data.links = Some(links(tx, email)?);
    }
    if let Some(seq) = details.failed_intent
        && let Some(failed) = store::intents::get(tx.db, seq)?
    {
        data.intent = Some(intents::view(tx, &failed)?);
    }
    if let Some(seq) = details.notice
        && let Some(stored) = store::notices::get(tx.db, seq)?
    {
        data.attention = Some(AttentionPart {
            kind: stored.notice.kind,
            message: stored.notice.message,
        });
    }
    data.summary = summary(trigger, &data);
    if let Some(payment) = &subjects.payment {
        data.summary = payment.redact_checkout_id(data.summary);
    }
    Ok(Payload {
        r#type: trigger,
        timestamp: iso(at),
        test: is_test_shop(tx.shop)
            || subjects
                .payment
                .as_ref()
                .is_some_and(|payment| payment.facts.is_test),
        data,
    })
}

/// A shop's sources are all in test mode, or none is.
fn is_test_shop(shop: &Shop) -> bool {
    shop.options.is_test
        || shop
            .sources
            .iter()
            .any(|source| source.config.settings.is_test())
}

/// For a notice that is not stored.
pub fn of_notice(shop: &Shop, notice: &Notice, at: Millis) -> Payload {
    let attention = AttentionPart {
        kind: notice.kind,
        message: notice.message.clone(),
    };
    let data = Data {
        summary: notice.message.clone(),
        attention: Some(attention),
        ..Data::default()
    };
    Payload {
        r#type: Trigger::Attention,
        timestamp: iso(at),
        test: is_test_shop(shop),
        data,
    }
}

impl Payload {
    /// Makes an alert the summary of so many `others` too.
    pub fn speaking_for(mut self, others: usize) -> Self {
        if others > 0 {
            let what = match self.r#type {
                Trigger::PaymentNeedsReview => "payments need your review",
                Trigger::IntentFailed => "calls or emails have failed or are in doubt",
                _ => "things need you",
            };
            self.data.summary = format!(
                "{} more {what}. See the dashboard for them all. The first: {}",
                others + 1,
                self.data.summary
            );
            self.data.more = Some(others);
        }
        self
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// The payload as it would be if the order had the keys that it is owed.
    pub fn with_placeholder_keys(mut self, entitlements: &[Entitlement]) -> Self {
        let Some(order) = &mut self.data.order else {
            return self;
        };
        for entitlement in entitlements {
            let key = |unit| KeyView {
                product: entitlement.product.clone(),
                key: format!("OWED-{unit}"),
                revoked: false,
            };
            order.keys.extend(entitlement.units_owed_keys().map(key));
        }
        self
    }
}

fn summary(trigger: Trigger, data: &Data) -> String {
    let order = data
        .order
        .as_ref()
        .map(|order| quoted(&order.id))
        .unwrap_or_default();
    let (id, amount, note) = match &data.payment {
        Some(PaymentView { brief, note, .. }) => (
            brief.id.as_str(),
            format!("{} {}", brief.amount, brief.currency),
            note.as_deref().unwrap_or_default(),
        ),
        None => Default::default(),
    };
    let is_unpaid_for = data
        .payment
        .as_ref()
        .is_none_or(|payment| payment.brief.amount.trim_matches(['0', '.']).is_empty());
    match trigger {
        Trigger::OrderPaid if is_unpaid_for => format!("Order {order} is paid."),
        Trigger::OrderPaid => format!("Order {order} is paid: {amount}."),
        Trigger::OrderRevoked => format!("Order {order} is revoked: its payment was taken back."),
        Trigger::OrderRestored => format!("Order {order} is paid again, and has its access back."),
        Trigger::OrderRenewed => format!("Order {order} is renewed."),
        Trigger::OrderChanged => format!("Order {order} has changed its plan or quantity."),
        Trigger::OrderCancelled => format!("Order {order} is cancelled, unpaid."),
        Trigger::TaskDone => format!("A to-do of order {order} is done."),
        Trigger::OrderEnded => format!("The access of order {order} has ended."),
        Trigger::LinksRequested => format!("The buyer of order {order} has asked for their links."),
        Trigger::PaymentSettled => format!("Payment {id} has settled: {amount}."),
        Trigger::PaymentDisputed => format!("Payment {id} of {amount} is disputed."),
        Trigger::PaymentNeedsReview => format!("Payment {id} needs your review. {note}"),
        Trigger::PaymentRefunded => {
            let refund = data
                .refund
                .as_ref()
                .map(|refund| format!("{} {}", refund.amount, refund.currency));
            format!(
                "{} of payment {id} was refunded.",
                refund.unwrap_or_default()
            )
        }
        Trigger::IntentFailed => data
            .intent
            .as_ref()
            .map(|intent| failure_summary(intent, &order))
            .unwrap_or_default(),
        Trigger::Attention => data
            .attention
            .as_ref()
            .map(|attention| shorten_ids(&attention.message))
            .unwrap_or_default(),
    }
}

/// The other side's words may quote the buyer or the goods, so they stay in `intent.error`.
fn failure_summary(intent: &IntentView, order: &str) -> String {
    let verb = if intent.state == IntentStatus::Unknown {
        "may or may not have gone out"
    } else {
        "failed"
    };
    let about = if order.is_empty() {
        String::new()
    } else {
        format!(" for order {order}")
    };
    format!(
        "The {} {verb}{about}: see `paidonce intents show {}`.",
        intent.title, intent.id
    )
}
