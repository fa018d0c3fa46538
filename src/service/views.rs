//! The shapes that the API, `--json`, the dashboard and effects all show.

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

pub use super::goods::KeysImported;
use crate::domain::{catalogue::KeySupply, facts::Buyer, order::Item, states::*};

#[derive(Serialize, ToSchema)]
pub struct OrderView {
    pub id: String,
    pub state: OrderState,
    pub amount: String,
    pub currency: String,
    pub email: Option<String>,
    pub buyer: Option<Buyer>,
    pub items: Vec<Item>,
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Box<RawValue>>,
    pub page_url: String,
    pub keys: Vec<KeyView>,
    pub payments: Vec<PaymentBrief>,
    /// Left out of what effects send.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intents: Option<Vec<IntentView>>,
    pub created_at: String,
    pub paid_at: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct KeyView {
    pub product: String,
    pub key: String,
    pub revoked: bool,
}

#[derive(Serialize, ToSchema)]
pub struct PaymentBrief {
    pub id: String,
    pub source: String,
    pub state: PaymentState,
    /// What arrived or, while nothing has, what is asked for.
    pub amount: String,
    pub currency: String,
    pub refunded: String,
    pub review: Option<Review>,
}

#[derive(Serialize, ToSchema)]
pub struct PaymentView {
    #[serde(flatten)]
    pub brief: PaymentBrief,
    pub provider: ProviderKind,
    pub order: Option<String>,
    /// The review reason or an excess, in plain words.
    pub note: Option<String>,
    pub accepted: bool,
    pub dismissed: bool,
    pub email: Option<String>,
    pub buyer: Option<Buyer>,
    pub disputes: Vec<DisputeView>,
    pub created_at: String,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct DisputeView {
    pub id: String,
    pub state: DisputeState,
    pub amount: String,
}

/// A payment with what only its owner may see.
#[derive(Serialize, ToSchema)]
pub struct PaymentDetail {
    #[serde(flatten)]
    pub payment: PaymentView,
    pub refundable: String,
    pub refunds: Vec<RefundView>,
    pub intents: Vec<IntentView>,
}

#[derive(Serialize, ToSchema)]
pub struct RefundView {
    pub amount: String,
    pub paid: String,
    /// The payment's, unless the refund was made in one for which there is no rate.
    pub currency: String,
    pub failed: bool,
    /// Whoever has this link can take the money: give it to the buyer alone.
    pub claim_url: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct IntentView {
    pub id: String,
    pub effect: String,
    pub trigger: Trigger,
    pub state: IntentState,
    pub attempts: i64,
    pub category: Option<Category>,
    pub error: Option<String>,
    pub next_attempt_at: Option<String>,
    pub next_action: Option<String>,
    pub idempotency_key: String,
    pub order: Option<String>,
    pub payment: Option<String>,
    pub created_at: String,
}

#[derive(Serialize, ToSchema)]
pub struct EventView {
    pub id: String,
    /// The provider's own.
    pub event_id: String,
    pub source: String,
    pub r#type: String,
    pub state: EventState,
    /// 0 if only polling has seen it.
    pub deliveries: i64,
    pub attempts: i64,
    pub category: Option<Category>,
    /// Why it is ignored, invalid or stuck.
    pub error: Option<String>,
    pub next_attempt_at: Option<String>,
    pub next_action: Option<String>,
    pub payment: Option<String>,
    pub received_at: String,
}

#[derive(Serialize, ToSchema)]
pub struct LedgerView {
    pub kind: LedgerKind,
    /// Negative for money out.
    pub amount: String,
    pub currency: String,
    pub order: Option<String>,
    pub payment: String,
    pub provider: ProviderKind,
    pub source: String,
    pub at: String,
}

#[derive(Serialize, ToSchema)]
pub struct ProductView {
    pub id: String,
    pub name: String,
    pub prices: Vec<String>,
    /// Negative when oversold; null unless tracked.
    pub stock: Option<i64>,
    pub keys: Option<KeySupply>,
    /// Null unless it has a pool.
    pub keys_left: Option<i64>,
    pub orders_waiting: usize,
    pub pool_frozen: bool,
    pub has_file: bool,
}
