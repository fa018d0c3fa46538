//! The rules of the product. Nothing here does I/O or reads a clock.

pub mod catalogue;
pub mod decide;
pub mod facts;
pub mod ids;
pub mod ledger;
pub mod money;
pub mod order;
pub mod payment;
mod refund_doubt;
pub mod retry;
pub mod review;
pub mod states;
pub mod text;
pub mod time;

/// Keeps stored JSON short by leaving out what `#[serde(default)]` puts back.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
