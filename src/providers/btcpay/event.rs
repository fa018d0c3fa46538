//! A BTCPay webhook's identity, and which invoice or pull payment it is about.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::{
        event::EventReason,
        ids::is_plain_id,
        text::quoted,
        time::{Millis, from_seconds},
    },
    providers::{Content, ParsedEvent, api::from_json},
};

/// Starts the subject of an event that names a pull payment and no invoice.
pub const PULL_PAYMENT: &str = "pull:";

pub const USED_TYPES: &[&str] = &[
    "InvoiceCreated",
    "InvoiceReceivedPayment",
    "InvoicePaymentSettled",
    "InvoiceProcessing",
    "InvoiceSettled",
    "InvoiceExpired",
    "InvoiceInvalid",
    "InvoiceExpiredPaidPartial",
    "InvoicePaidAfterExpiration",
    "InvoiceRefund",
    "PayoutCreated",
    "PayoutApproved",
    "PayoutUpdated",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Envelope {
    delivery_id: Value,
    original_delivery_id: Value,
    /// So spelt before BTCPay 1.1.
    orignal_delivery_id: Value,
    webhook_id: Value,
    r#type: Value,
    store_id: Value,
    invoice_id: Value,
    pull_payment_id: Value,
    timestamp: Value,
}

fn plain(value: &Value) -> Option<&str> {
    value.as_str().filter(|id| is_plain_id(id))
}

pub fn parse(body: &[u8], store_id: &str) -> Result<ParsedEvent, String> {
    let event: Envelope = from_json(body)?;
    let deliveries = [
        &event.original_delivery_id,
        &event.orignal_delivery_id,
        &event.delivery_id,
    ];
    let delivery = deliveries
        .into_iter()
        .find_map(plain)
        .ok_or("it has no deliveryId")?;
    let kind = plain(&event.r#type).ok_or("it has no type")?;
    let content = match event.store_id.as_str() {
        _ if [Some(delivery), plain(&event.invoice_id)]
            .iter()
            .flatten()
            .any(|id| id.starts_with("__test__")) =>
        {
            Content::unused("It comes from BTCPay's test button.")
        }
        _ if !USED_TYPES.contains(&kind) => Content::unused("paidonce does not use this type."),
        None => Content::Invalid("It has no storeId.".to_owned()),
        Some(other) if other != store_id => Content::Ignored(
            EventReason::Setting,
            format!(
                "It is for store {}, and store_id names another.",
                quoted(other)
            ),
        ),
        Some(_) if kind.starts_with("Payout") => match plain(&event.pull_payment_id) {
            Some(id) => Content::NeedsLookup(format!("{PULL_PAYMENT}{id}")),
            None => Content::unused("The payout is not a refund."),
        },
        Some(_) => match plain(&event.invoice_id) {
            Some(id) => Content::NeedsLookup(id.to_owned()),
            None => Content::Invalid("It has no usable invoiceId.".to_owned()),
        },
    };
    let event_id = format!(
        "{delivery}:{}",
        plain(&event.webhook_id).unwrap_or_default()
    );
    Ok(ParsedEvent {
        event_id,
        kind: kind.to_owned(),
        content,
        foreign: None,
    })
}

pub fn pull_payment_id(body: &[u8]) -> Option<String> {
    plain(&from_json::<Envelope>(body).ok()?.pull_payment_id).map(str::to_owned)
}

/// When it happened; a redelivery keeps the time.
pub fn time(body: &[u8]) -> Option<Millis> {
    from_json::<Envelope>(body)
        .ok()?
        .timestamp
        .as_i64()
        .map(from_seconds)
}
