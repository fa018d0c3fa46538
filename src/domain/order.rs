//! An order: what was to be bought, and at what price.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::{money::Money, payment::facts::Buyer, term::Term, time::Millis};

pub const MOST_LINES: usize = 100;
/// Over all of an order's lines. Each unit may cost a licence key.
pub const MOST_UNITS: i64 = 10_000;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Display,
    EnumString,
    IntoStaticStr,
    VariantNames,
    Serialize,
    utoipa::ToSchema,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
#[serde(rename_all = "snake_case")]
pub enum OrderState {
    Open,
    Processing,
    Held,
    Paid,
    Revoked,
    Cancelled,
}

#[derive(
    Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
pub struct Item {
    pub product: String,
    pub quantity: i64,
}

/// Why an order is fulfilled although no payment has paid it.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Basis {
    Gift,
    /// It costs nothing.
    Free,
    /// Cash or a bank transfer.
    Offline,
    Import,
    /// Its provider says that its subscriber is active.
    Subscriber,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OrderAccess {
    None,
    Active,
    Ended,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub seq: i64,
    pub id: String,
    /// Made by the shop, rather than by a payment from the catalogue.
    pub registered: bool,
    pub state: OrderState,
    pub price: Money,
    pub email: Option<String>,
    /// Where the owner last had it sent instead.
    pub corrected_email: Option<String>,
    /// What its buy page was told.
    pub buyer: Option<Buyer>,
    pub items: Vec<Item>,
    /// The shop's JSON object, as it was sent.
    pub metadata: Option<String>,
    /// The id of the payment that paid it.
    pub paid_by: Option<String>,
    /// When it was first paid, which is when its entitlements were granted.
    pub paid_at: Option<Millis>,
    pub basis: Option<Basis>,
    pub revocations: i64,
    /// None unless access ends. With several products, it is the last that does.
    pub term: Option<Term>,
    pub is_end_announced: bool,
    /// How many ends have been announced.
    pub endings: i64,
    /// Its items are no longer those that it was first paid for.
    pub has_changed_plan: bool,
    /// They differ in more than their quantities.
    pub has_changed_product: bool,
    pub is_from_buy_page: bool,
    /// We have created a checkout for it, so it must not be oversold.
    pub has_checkout: bool,
    pub expires_at: Option<Millis>,
    pub cancelled_at: Option<Millis>,
    pub forgotten: bool,
    /// Its buyer gave no address, and has had everything from its page.
    pub is_collected: bool,
    pub created_at: Millis,
}

impl Order {
    pub fn new(id: &str, registered: bool, price: Money, items: Vec<Item>, now: Millis) -> Self {
        Self {
            seq: 0,
            id: id.to_owned(),
            registered,
            state: OrderState::Open,
            price,
            email: None,
            corrected_email: None,
            items,
            metadata: None,
            paid_by: None,
            paid_at: None,
            basis: None,
            revocations: 0,
            term: None,
            is_end_announced: false,
            endings: 0,
            buyer: None,
            is_from_buy_page: false,
            has_checkout: false,
            expires_at: None,
            cancelled_at: None,
            forgotten: false,
            is_collected: false,
            has_changed_plan: false,
            has_changed_product: false,
            created_at: now,
        }
    }

    pub fn pay_on(&mut self, basis: Basis, now: Millis) {
        (self.state, self.basis, self.paid_at) = (OrderState::Paid, Some(basis), Some(now));
    }

    pub fn access(&self, now: Millis) -> OrderAccess {
        match self.state {
            OrderState::Paid if self.term.is_some_and(|term| term.is_over(now)) => {
                OrderAccess::Ended
            }
            OrderState::Paid => OrderAccess::Active,
            _ => OrderAccess::None,
        }
    }

    pub fn has_product(&self, product: &str) -> bool {
        self.items.iter().any(|item| item.product == product)
    }
}

/// One line per product, in a fixed order, within the limits.
pub fn combine(items: Vec<Item>) -> Result<Vec<Item>, String> {
    let units = items
        .iter()
        .fold(0_i64, |sum, item| sum.saturating_add(item.quantity));
    if items.iter().any(|item| item.quantity < 1) {
        return Err("a quantity must be a whole number of 1 or more".to_owned());
    }
    if items.len() > MOST_LINES || units > MOST_UNITS {
        return Err(format!(
            "an order holds at most {MOST_LINES} lines and {MOST_UNITS} units"
        ));
    }
    let mut quantities = std::collections::BTreeMap::new();
    for item in items {
        *quantities.entry(item.product).or_default() += item.quantity;
    }
    Ok(quantities
        .into_iter()
        .map(|(product, quantity)| Item { product, quantity })
        .collect())
}
