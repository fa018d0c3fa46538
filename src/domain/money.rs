//! Exact amounts. SATS and BTC are two spellings of one currency.

use std::fmt;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::text::quoted;

const SATS_PER_BTC: i64 = 100_000_000;
/// With these bounds no sum or conversion of amounts can overflow a `Decimal`.
pub const LARGEST: i64 = 1_000_000_000_000_000;
const MOST_DECIMALS: u32 = 18;

#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Money {
    pub amount: Decimal,
    pub currency: String,
}

pub fn is_in_range(amount: &Decimal) -> bool {
    *amount <= Decimal::from(LARGEST)
}

/// Reads plain digits with an optional decimal point, and nothing else.
pub fn parse_amount(text: &str) -> Result<Decimal, String> {
    let text = text.trim();
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if !text.splitn(2, '.').all(is_digits) {
        return Err(format!(
            "{} is not an amount; write digits with an optional point, such as 19.00",
            quoted(text)
        ));
    }
    text.parse::<Decimal>()
        .ok()
        .map(|amount| amount.round_dp(MOST_DECIMALS).normalize())
        .filter(is_in_range)
        .ok_or_else(|| format!("{} is too large an amount", quoted(text)))
}

/// A currency code as providers and people write it, in capitals.
pub fn currency_code(text: &str) -> Result<String, String> {
    match text.trim().to_ascii_uppercase() {
        code if code == "SAT" => Ok("SATS".to_owned()),
        code if (2..=12).contains(&code.len())
            && code.bytes().all(|byte| byte.is_ascii_alphanumeric()) =>
        {
            Ok(code)
        }
        _ => Err(format!(
            "{} is not a currency code such as USD, BTC or SATS",
            quoted(text)
        )),
    }
}

/// The decimals that people expect to see, for currencies that have a convention.
pub fn usual_decimals(currency: &str) -> Option<u32> {
    iso_currency::Currency::from_code(currency)
        .and_then(|currency| currency.exponent())
        .map(u32::from)
}

/// The amount in major units, padded to the currency's usual decimals and never rounded.
pub fn format_amount(amount: Decimal, currency: &str) -> String {
    let mut amount = amount.normalize();
    amount.rescale(amount.scale().max(usual_decimals(currency).unwrap_or(0)));
    amount.to_string()
}

impl Money {
    pub fn new(amount: Decimal, currency: &str) -> Self {
        Self {
            amount,
            currency: currency.to_owned(),
        }
    }

    /// An amount in a currency that exists.
    pub fn price(amount: &str, currency: &str) -> Result<Self, (&'static str, String)> {
        let amount = parse_amount(amount).map_err(|message| ("amount", message))?;
        let currency = currency_code(currency).map_err(|message| ("currency", message))?;
        let is_coin = ["BTC", "SATS", "LTC", "XMR", "DOGE", "DASH", "ZEC", "USDT"]
            .contains(&currency.as_str());
        if !is_coin && iso_currency::Currency::from_code(&currency).is_none() {
            return Err((
                "currency",
                format!("{currency} is not a known currency; use a code such as USD, BTC or SATS"),
            ));
        }

        Ok(Self { amount, currency })
    }

    /// This amount expressed in `currency`, if that is the same currency.
    pub fn amount_in(&self, currency: &str) -> Option<Decimal> {
        match (self.currency.as_str(), currency) {
            ("BTC", "SATS") => self.amount.checked_mul(SATS_PER_BTC.into()),
            ("SATS", "BTC") => self.amount.checked_div(SATS_PER_BTC.into()),
            (own, other) => (own == other).then_some(self.amount),
        }
    }

    /// Totals keep SATS and BTC together, as BTC.
    pub fn for_totals(&self) -> Self {
        self.amount_in("BTC")
            .map_or_else(|| self.clone(), |amount| Self::new(amount, "BTC"))
    }

    pub fn amount_text(&self) -> String {
        format_amount(self.amount, &self.currency)
    }
}

/// For people: `3,000 SATS`.
impl fmt::Display for Money {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.amount_text();
        let first_digit = usize::from(text.starts_with('-'));
        let mut group_start = text.find('.').unwrap_or(text.len());
        while group_start > first_digit + 3 {
            group_start -= 3;
            text.insert(group_start, ',');
        }
        write!(out, "{text} {}", self.currency)
    }
}
