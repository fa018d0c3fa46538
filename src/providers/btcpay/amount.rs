//! Amounts as Greenfield writes them.

use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::domain::money::{LARGEST, is_in_range, parse_amount, usual_decimals};

/// A decimal from a JSON string or number, never by way of a float.
#[derive(Clone, Copy, Default)]
pub struct Amount(pub Decimal);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?;
        parse_amount(raw.get().trim_matches('"'))
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}

/// Anyone can open an invoice for an absurd amount, which must not make it unreadable.
pub fn capped<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Amount, D::Error> {
    let text = <&RawValue>::deserialize(deserializer)?
        .get()
        .trim_matches('"');
    match text.parse::<Decimal>() {
        Ok(amount) if !is_in_range(&amount) => Ok(Amount(LARGEST.into())),
        _ => parse_amount(text)
            .map(Amount)
            .map_err(serde::de::Error::custom),
    }
}

/// To the currency's usual decimals; coins have eight.
pub fn rounded(amount: Decimal, currency: &str) -> Decimal {
    amount
        .round_dp(usual_decimals(currency).unwrap_or(8))
        .normalize()
}
