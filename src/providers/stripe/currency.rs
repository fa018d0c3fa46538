//! Stripe's minor units, which are not ISO 4217's.

use rust_decimal::{Decimal, prelude::ToPrimitive};

use super::settings::Settings;
use crate::domain::money::currency_code;

const NO_DECIMALS: &[&str] = &[
    "BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV", "XAF",
    "XOF", "XPF",
];
const THREE_DECIMALS: &[&str] = &["BHD", "JOD", "KWD", "OMR", "TND"];

/// None where Stripe's documentation contradicts itself.
pub fn decimals(currency: &str) -> Option<u32> {
    match currency {
        "UGX" => None,
        _ if NO_DECIMALS.contains(&currency) => Some(0),
        _ if THREE_DECIMALS.contains(&currency) => Some(3),
        _ => Some(2),
    }
}

pub struct Unit {
    pub currency: String,
    pub decimals: Option<u32>,
}

impl Unit {
    pub fn of(currency: &str, settings: &Settings) -> Result<Self, String> {
        let currency = currency_code(currency)?;
        Ok(Self {
            decimals: settings
                .currency_decimals
                .get(&currency)
                .copied()
                .or_else(|| decimals(&currency)),
            currency,
        })
    }

    pub fn major(&self, minor: u64) -> Option<Decimal> {
        Some(Decimal::from_i128_with_scale(minor.into(), self.decimals?).normalize())
    }

    /// None for a fraction of the smallest unit.
    pub fn minor(&self, major: Decimal) -> Option<u64> {
        Some(major.checked_mul(10_u32.pow(self.decimals?).into())?)
            .filter(Decimal::is_integer)?
            .to_u64()
    }
}
