//! Orders.

use std::collections::BTreeSet;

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
        buyer::{self, email_address},
        entitlement::Access,
        intent::{CancelReason, Intent, State},
        order::{Item, Order, OrderAccess, OrderState},
        payment::{Payment, facts::Buyer},
        subscription::SubscriptionStatus,
        time::{DAY, Millis, iso},
        trigger::Trigger,
    },
    store,
};

#[derive(Clone, Serialize, ToSchema)]
pub struct OrderView {
    pub id: String,
    pub state: OrderState,
    pub access: OrderAccess,
    /// The end of what was paid for, without grace.
    pub valid_until: Option<String>,
    pub subscription: Option<SubscriptionView>,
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
    pub expires_at: Option<String>,
    pub paid_at: Option<String>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct SubscriptionView {
    pub id: String,
    pub status: SubscriptionStatus,
    /// When it stopped, or is set to stop.
    pub stops_at: Option<String>,
}

pub fn subscription(tx: &Tx, order: &Order) -> Result<Option<SubscriptionView>> {
    // Most orders have none, and need not be looked up.
    if order.term.is_none() && order.basis.is_none() {
        return Ok(None);
    }
    let found = store::subscriptions::of_order(tx.db, order.seq)?;
    Ok(found.map(|found| SubscriptionView {
        id: found.id,
        status: found.snapshot.status,
        stops_at: found.snapshot.stops_at.map(iso),
    }))
}

#[derive(Clone, Serialize, ToSchema)]
pub struct KeyView {
    pub product: String,
    pub key: String,
    pub revoked: bool,
}

impl OrderView {
    /// With no keys, payments or intents.
    pub(super) fn bare(order: &Order, payments: &[Payment], page_url: String, now: Millis) -> Self {
        Self {
            id: order.id.clone(),
            state: order.state,
            access: order.access(now),
            valid_until: order.term.map(|term| iso(term.valid_until)),
            subscription: None,
            amount: order.price.amount_text(),
            currency: order.price.currency.clone(),
            email: email_address(Some(order), buyer::contact(order, payments)).map(str::to_owned),
            buyer: buyer::details(order, payments),
            expires_at: order.expires_at.map(iso),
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
        subscription: subscription(tx, order)?,
        keys: if order.items.is_empty() {
            Vec::new()
        } else {
            keys(tx, order)?
        },
        payments: payments
            .iter()
            .map(|payment| payments::brief(tx, payment))
            .collect::<Result<_>>()?,
        ..OrderView::bare(order, payments, tx.shop.page_url(&order.id), tx.now)
    })
}

/// Less those of seats that a subscription has given up.
fn keys(tx: &Tx, order: &Order) -> Result<Vec<KeyView>> {
    let entitlements = store::entitlements::of_order(tx.db, order.seq)?;
    let mut views = Vec::new();
    for key in store::keys::of_order(tx.db, order.seq)? {
        let owned = entitlements
            .iter()
            .find(|owned| owned.product == key.product);
        if owned.is_none_or(|owned| key.unit <= Some(owned.quantity)) {
            views.push(KeyView {
                revoked: key.access(owned, tx.now) == Access::Revoked,
                product: key.product,
                key: key.key,
            });
        }
    }
    Ok(views)
}

/// The paid orders whose emails go to this address, newest first, each with the address as we have it.
pub fn paid_to(tx: &Tx, email: &str) -> Result<Vec<(Order, String)>> {
    let mut found = Vec::new();
    for order in store::orders::paid_with_address(tx.db, email)? {
        let address = find::recipient(tx, &order, None)?;
        found.extend(
            address
                .filter(|address| address.eq_ignore_ascii_case(email))
                .map(|address| (order, address)),
        );
    }
    Ok(found)
}

/// Those whose access ends within a week unless something is paid, the soonest first.
pub fn ending_soon(tx: &Tx) -> Result<Vec<OrderRow>> {
    let mut rows = Vec::new();
    for order in store::orders::ending(tx.db, tx.now..tx.now + 7 * DAY, 500)? {
        let renews = |found: SubscriptionView| {
            found.status == SubscriptionStatus::Active && found.stops_at.is_none()
        };
        if rows.len() < 50 && !subscription(tx, &order)?.is_some_and(renews) {
            rows.push(row(tx, &order)?);
        }
    }
    Ok(rows)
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

/// The payer, then those that are held, then the newest, up to `most`; and the intents about them or the order.
pub fn main_parts(tx: &Tx, order: &Order, most: usize) -> Result<(Vec<Payment>, Vec<Intent>)> {
    let mut payments = store::payments::of_order(tx.db, order.seq)?;
    payments.sort_by_key(|payment| {
        (
            !payment.is_payer_of(order),
            payment.review.is_none(),
            -payment.seq,
        )
    });
    payments.truncate(most);
    let mut intents = store::intents::of_order(tx.db, order.seq)?;
    intents.retain(|intent| {
        intent
            .payment_seq
            .is_none_or(|seq| payments.iter().any(|payment| payment.seq == seq))
    });
    Ok((payments, intents))
}

/// An order in one line of a table.
#[derive(Serialize)]
pub struct OrderRow {
    id: String,
    state: OrderState,
    price: String,
    /// The buyer's or, while the order is held, that of whoever paid.
    email: Option<String>,
    items: Vec<NamedItem>,
    waits_for_keys: bool,
    access: OrderAccess,
    valid_until: Option<String>,
    subscription: Option<SubscriptionView>,
    /// The states of the intents that have stopped.
    trouble: BTreeSet<&'static str>,
    created_at: String,
}

#[derive(Serialize)]
pub struct NamedItem {
    pub name: String,
    quantity: i64,
}

pub fn named_items(tx: &Tx, order: &Order) -> Vec<NamedItem> {
    let named = |item: &Item| {
        let product = tx
            .shop
            .config
            .catalogue
            .for_sale_or_discontinued(&item.product);
        NamedItem {
            name: product
                .map_or(&item.product, |product| &product.name)
                .clone(),
            quantity: item.quantity,
        }
    };
    order.items.iter().map(named).collect()
}

/// Such as `2 × Poster, 1 × Field guide`.
pub fn title(tx: &Tx, order: &Order) -> String {
    if order.items.is_empty() {
        return format!("Order {}", order.id);
    }
    let items: Vec<String> = named_items(tx, order)
        .iter()
        .map(|item| format!("{} × {}", item.quantity, item.name))
        .collect();
    items.join(", ")
}

pub fn row(tx: &Tx, order: &Order) -> Result<OrderRow> {
    let payments = store::payments::that_count(tx.db, order.seq)?;
    let buyer = buyer::contact(order, &payments)
        .or(payments.iter().find(|payment| payment.email().is_some()));
    let entitlements = store::entitlements::of_order(tx.db, order.seq)?;
    let mut intents = store::intents::of_order(tx.db, order.seq)?;
    intents.retain(|intent| {
        let is_called_off = intent.state == State::Cancelled(CancelReason::Owner)
            && intent.trigger() == Some(Trigger::OrderPaid)
            && order.state == OrderState::Paid;
        is_called_off || matches!(intent.state, State::Failed(_) | State::Unknown(_))
    });
    Ok(OrderRow {
        id: order.id.clone(),
        state: order.state,
        price: order.price.to_string(),
        email: email_address(Some(order), buyer).map(str::to_owned),
        items: named_items(tx, order),
        access: order.access(tx.now),
        valid_until: order.term.map(|term| iso(term.valid_until)),
        subscription: subscription(tx, order)?,
        waits_for_keys: entitlements
            .iter()
            .any(|owned| owned.keys_owed > 0 && owned.access(tx.now) == Access::Active),
        trouble: intents
            .iter()
            .map(|intent| intent.state.status().into_str())
            .collect(),
        created_at: iso(order.created_at),
    })
}

pub fn rows(tx: &Tx, query: &Query) -> Result<Page<OrderRow>> {
    lists::page(tx, Listing::Orders, query, store::orders::get, row)
}
