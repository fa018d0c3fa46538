//! A BTCPay webhook's identity, and which invoice or pull payment it is about.

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    domain::{
        event::EventReason,
        ids::is_plain_id,
        text::quoted,
        time::{MINUTE, Millis, from_seconds},
    },
    providers::{Content, ParsedEvent, api::from_json},
};

/// Starts the subject of an event that names a pull payment and no invoice.
pub const PULL_PAYMENT: &str = "pull:";

/// The type of the event that polling makes up for a record that it cannot read.
const UNREAD: &str = "UnreadRecord";
/// BTCPay's own retries end after about 61 minutes. A later one was asked for by hand.
const RETRIES_LAST: Millis = 65 * MINUTE;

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

pub const SUBSCRIBER_TYPES: &[&str] = &[
    "SubscriberCreated",
    "SubscriberActivated",
    "SubscriberDisabled",
    "SubscriberPhaseChanged",
    "SubscriberCharged",
    "SubscriberCredited",
    "SubscriberNeedUpgrade",
    "PlanStarted",
    "PaymentReminder",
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
    manually_marked: Value,
    invoice_id: Value,
    pull_payment_id: Value,
    payout_state: Value,
    timestamp: Value,
    is_redelivery: Value,
    subscriber: Value,
}

fn plain(value: &Value) -> Option<&str> {
    value.as_str().filter(|id| is_plain_id(id))
}

pub fn parse(body: &[u8], btcpay: &super::Btcpay) -> Result<ParsedEvent, String> {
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
        _ if !USED_TYPES.contains(&kind) && !SUBSCRIBER_TYPES.contains(&kind) && kind != UNREAD => {
            Content::unused("paidonce does not use this type.")
        }
        None => Content::Invalid("It has no storeId.".to_owned()),
        Some(other) if other != btcpay.store_id => Content::Ignored(
            EventReason::Setting,
            format!(
                "It is for store {}, and store_id names another.",
                quoted(other)
            ),
        ),
        Some(_) if SUBSCRIBER_TYPES.contains(&kind) => {
            match super::subscriber::id_of(&event.subscriber) {
                Some(id) => Content::NeedsLookup(id),
                None => Content::Invalid("It has no usable subscriber.".to_owned()),
            }
        }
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

pub fn completes_payout(body: &[u8]) -> bool {
    from_json::<Envelope>(body).is_ok_and(|event| event.payout_state == "Completed")
}

/// When it happened; a redelivery keeps the time.
pub fn time(body: &[u8]) -> Option<Millis> {
    from_json::<Envelope>(body)
        .ok()?
        .timestamp
        .as_i64()
        .map(from_seconds)
}

pub fn is_unacknowledged_success(body: &[u8], now: Millis) -> bool {
    let Ok(event) = from_json::<Envelope>(body) else {
        return false;
    };
    let is_recent = time(body).is_some_and(|at| now - at <= RETRIES_LAST);
    // An invoice is marked because it was held, and a lost database may have accepted it.
    event.r#type == "InvoiceSettled"
        && event.manually_marked != true
        && (event.is_redelivery != true || is_recent)
}

/// The first version of BTCPay that sends this type.
pub fn first_sent_by(kind: &str) -> [u32; 3] {
    match kind {
        "InvoiceRefund" => [2, 4, 1],
        "InvoiceExpiredPaidPartial" | "InvoicePaidAfterExpiration" => [2, 1, 2],
        _ if SUBSCRIBER_TYPES.contains(&kind) => [2, 3, 0],
        _ if kind.starts_with("Payout") => [1, 12, 0],
        _ => [0, 0, 0],
    }
}

/// An event that has the invoice looked up until that works. The same `version` of the record gives the same event.
pub fn for_unread(
    store_id: &str,
    invoice: &str,
    pull_payment: Option<&str>,
    version: &str,
) -> Vec<u8> {
    let id = format!(
        "poll-{}",
        hex::encode(&Sha256::digest([invoice, version].concat())[..12])
    );
    let event = json!({ "deliveryId": id, "type": UNREAD, "storeId": store_id, "invoiceId": invoice, "pullPaymentId": pull_payment, "timestamp": 0 });
    event.to_string().into_bytes()
}

/// An event in place of the webhook for a completed payout. A pull payment always gives the same one.
pub fn for_payout(store_id: &str, pull_payment: &str) -> Vec<u8> {
    let event = json!({
        "deliveryId": format!("poll-{pull_payment}"), "type": "PayoutUpdated", "storeId": store_id,
        "pullPaymentId": pull_payment, "payoutState": "Completed", "timestamp": 0,
    });
    event.to_string().into_bytes()
}
