//! An order: what was to be bought, and at what price.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::{money::Money, time::Millis};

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
}

#[derive(
    Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
pub struct Item {
    pub product: String,
    pub quantity: i64,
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
    pub items: Vec<Item>,
    /// The shop's JSON object, as it was sent.
    pub metadata: Option<String>,
    /// The id of the payment that paid it.
    pub paid_by: Option<String>,
    /// When it was first paid, which is when its entitlements were granted.
    pub paid_at: Option<Millis>,
    pub revocations: i64,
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
            revocations: 0,
            forgotten: false,
            is_collected: false,
            created_at: now,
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
