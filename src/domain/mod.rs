//! Every business rule. Nothing here does I/O, reads a clock or names a provider.

pub mod buyer;
pub mod catalogue;
pub mod checkout;
pub mod entitlement;
pub mod event;
pub mod failure;
pub mod fit;
pub mod ids;
pub mod intent;
pub mod licence;
pub mod matching;
pub mod money;
pub mod notice;
pub mod order;
pub mod payment;
pub mod refund;
pub mod restore;
pub mod skew;
pub mod source;
pub mod stock;
pub mod subscription;
pub mod term;
pub mod text;
pub mod time;
pub mod trigger;

/// Keeps stored JSON short by leaving out what `#[serde(default)]` puts back.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
