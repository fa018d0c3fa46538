//! Orders.

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    intents::{self, IntentView},
    lists::{self, Listing, Page, Query},
    payments::{self, PaymentBrief},
};
use crate::{
    context::{Result, Tx, find},
    domain::{
        buyer::email_address,
        entitlement::Access,
        order::{Item, Order, OrderState},
        payment::{Payment, facts::Buyer, payer_of},
        time::iso,
    },
    store,
};

#[derive(Clone, Serialize, ToSchema)]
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

#[derive(Clone, Serialize, ToSchema)]
pub struct KeyView {
    pub product: String,
    pub key: String,
    pub revoked: bool,
}

impl OrderView {
    /// With no keys, payments or intents.
    pub(super) fn bare(order: &Order, payer: Option<&Payment>, page_url: String) -> Self {
        Self {
            id: order.id.clone(),
            state: order.state,
            amount: order.price.amount_text(),
            currency: order.price.currency.clone(),
            email: email_address(Some(order), payer).map(str::to_owned),
            buyer: payer.and_then(Payment::buyer).cloned(),
            items: order.items.clone(),
            metadata: order
                .metadata
                .clone()
                .and_then(|json| RawValue::from_string(json).ok()),
            keys: Vec::new(),
            payments: Vec::new(),
            intents: None,
            created_at: iso(order.created_at),
            paid_at: order.paid_at.map(iso),
            page_url,
        }
    }
}

pub(super) fn without_intents(tx: &Tx, order: &Order, payments: &[Payment]) -> Result<OrderView> {
    Ok(OrderView {
        keys: if order.items.is_empty() {
            Vec::new()
        } else {
            keys(tx, order)?
        },
        payments: payments
            .iter()
            .map(|payment| payments::brief(tx, payment))
            .collect::<Result<_>>()?,
        ..OrderView::bare(
            order,
            payer_of(order, payments),
            tx.shop.page_url(&order.id),
        )
    })
}

fn keys(tx: &Tx, order: &Order) -> Result<Vec<KeyView>> {
    let entitlements = store::entitlements::of_order(tx.db, order.seq)?;
    let is_revoked = |product: &str| {
        entitlements
            .iter()
            .any(|owned| owned.product == product && owned.access(tx.now) == Access::Revoked)
    };
    let keys = store::keys::of_order(tx.db, order.seq)?.into_iter();
    Ok(keys
        .map(|key| KeyView {
            revoked: is_revoked(&key.product),
            product: key.product,
            key: key.key,
        })
        .collect())
}

pub fn view(tx: &Tx, order: &Order) -> Result<OrderView> {
    let intents = intents::views(tx, &store::intents::of_order(tx.db, order.seq)?)?;
    Ok(OrderView {
        intents: Some(intents),
        ..without_intents(tx, order, &store::payments::of_order(tx.db, order.seq)?)?
    })
}

pub fn get(tx: &Tx, id: &str) -> Result<OrderView> {
    view(tx, &find::order(tx, id)?)
}

pub fn list(tx: &Tx, query: &Query) -> Result<Page<OrderView>> {
    lists::page(tx, Listing::Orders, query, store::orders::get, view)
}
