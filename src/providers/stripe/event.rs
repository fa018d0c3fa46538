//! A Stripe event's envelope: whose it is, and which object it carries.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{
    Stripe,
    invoice::Invoice,
    objects::{self, EventInfo, Object},
};
use crate::{
    domain::{
        event::EventReason,
        ids::is_plain_id,
        text::{clip, one_line, quoted},
        time::{DAY, Millis, from_seconds},
    },
    providers::{Content, ParsedEvent, api::from_json, provider::Foreign},
};

/// What `connect` subscribes to and polling asks for. Stripe takes up to 20.
pub const USED_TYPES: &[&str] = &[
    "checkout.session.completed",
    "checkout.session.async_payment_succeeded",
    "checkout.session.async_payment_failed",
    "checkout.session.expired",
    "payment_intent.succeeded",
    "payment_intent.processing",
    "payment_intent.amount_capturable_updated",
    "payment_intent.payment_failed",
    "payment_intent.canceled",
    "charge.refunded",
    "charge.refund.updated",
    "refund.created",
    "refund.updated",
    "refund.failed",
    "charge.dispute.created",
    "charge.dispute.updated",
    "charge.dispute.closed",
    "invoice.paid",
    "customer.subscription.updated",
    "customer.subscription.deleted",
];
/// Stripe's own retries end after three days. A later delivery was asked for by hand.
const RETRIES_LAST: Millis = 3 * DAY;
/// Understood when they come, though they tell nothing that the others do not.
const ALSO_READ: &[&str] = &[
    "charge.succeeded",
    "charge.captured",
    "charge.dispute.funds_withdrawn",
    "charge.dispute.funds_reinstated",
    "customer.subscription.created",
    "customer.subscription.paused",
    "customer.subscription.resumed",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Envelope<'a> {
    id: Value,
    r#type: Value,
    object: Value,
    created: Value,
    livemode: Value,
    account: Value,
    api_version: Value,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Data<T> {
    object: T,
}

impl Envelope<'_> {
    /// The invoice of an `invoice.paid`.
    pub fn paid_invoice(&self) -> Option<Invoice> {
        self.snapshot()
            .ok()
            .filter(|_| self.r#type == "invoice.paid")
            .map(|(invoice, _)| invoice)
    }
    pub fn snapshot<T: DeserializeOwned>(&self) -> Result<(T, EventInfo<'_>), String> {
        let data: Data<T> = from_json(self.data.ok_or("it has no data")?.get().as_bytes())?;
        let event = EventInfo {
            kind: self.r#type.as_str().unwrap_or_default(),
            at: from_seconds(self.created.as_i64().ok_or("it has no `created` time")?),
            refunds_uncaptured: self
                .api_version
                .as_str()
                .is_some_and(|version| version < "2025-03-31"),
        };
        Ok((data.object, event))
    }
}

pub fn parse(stripe: &Stripe, body: &[u8]) -> Result<ParsedEvent, String> {
    let event: Envelope = from_json(body)?;
    let event_id = event
        .id
        .as_str()
        .filter(|id| is_plain_id(id))
        .ok_or("it has no event id")?;
    let kind = event
        .r#type
        .as_str()
        .filter(|kind| !kind.is_empty())
        .ok_or("it has no type")?;
    let understood = match screen(stripe, &event, kind) {
        Some(content) => Ok((content, None)),
        None => understand(stripe, &event),
    };
    let (content, foreign) = understood.unwrap_or_else(|cause| (unusable(&cause), None));
    Ok(ParsedEvent {
        event_id: event_id.to_owned(),
        kind: one_line(&clip(kind, 100)),
        content,
        foreign,
    })
}

pub fn unusable(cause: &str) -> Content {
    Content::Invalid(format!("Its content cannot be used: {cause}."))
}

/// Sets aside what is not for this source.
fn screen(stripe: &Stripe, event: &Envelope, kind: &str) -> Option<Content> {
    let settings = &stripe.settings;
    let by_setting = |reason| Some(Content::Ignored(EventReason::Setting, reason));
    if event.object == "v2.core.event" {
        let reason = "It is a thin event, with no snapshot. Give paidonce a destination whose \
                      payload style is Snapshot.";
        return Some(Content::Invalid(reason.to_owned()));
    }
    if !USED_TYPES.contains(&kind) && !ALSO_READ.contains(&kind) {
        return Some(Content::unused("paidonce does not use this type."));
    }
    match (event.livemode.as_bool(), event.account.as_str()) {
        (None, _) => Some(unusable("it has no `livemode`")),
        (Some(live), _) if live != settings.live => {
            let mode = if live { "live" } else { "test" };
            by_setting(format!(
                "It is a {mode}-mode event, and the source has live = {}.",
                settings.live
            ))
        }
        (_, account) if account != settings.account.as_deref() => by_setting(format!(
            "It is for {}, which the source's `account` does not name.",
            account.map_or_else(
                || "the platform itself".to_owned(),
                |account| format!("account {}", quoted(account))
            )
        )),
        _ => None,
    }
}

/// The event's content, and why it seems to be another shop's if it does.
fn understand(stripe: &Stripe, envelope: &Envelope) -> Result<(Content, Option<Foreign>), String> {
    if envelope.r#type == "invoice.paid" {
        let (invoice, event) = envelope.snapshot::<Invoice>()?;
        return invoice.parse(&event, stripe);
    }
    if envelope
        .r#type
        .as_str()
        .is_some_and(|kind| kind.starts_with("customer.subscription."))
    {
        let (subscription, _) = envelope.snapshot::<Value>()?;
        let id = objects::reference(&subscription).ok_or("it has no usable `id`")?;
        if !stripe.api.has_key() {
            return Ok((
                Content::unused("Subscriptions need the source to have an api_key."),
                None,
            ));
        }
        return Ok((Content::NeedsLookup(id.to_owned()), None));
    }
    let (object, event) = envelope.snapshot::<Object>()?;
    if let Some(id) = object.subscription().filter(|_| stripe.api.has_key()) {
        return Ok((Content::NeedsLookup(id.to_owned()), None));
    }
    let content = match object.observe(&event, &stripe.settings)? {
        Content::Observation(observation) if needs_lines(stripe, &object, &event) => {
            Content::NeedsLookup(observation.payment_id)
        }
        content => content,
    };
    let checkout_id = object.id.clone().filter(|_| event.is_about_session());
    Ok((
        content,
        objects::foreign(&object.metadata, checkout_id, &stripe.settings),
    ))
}

pub fn is_unacknowledged_success(stripe: &Stripe, body: &[u8], now: Millis) -> bool {
    let Ok(envelope) = from_json::<Envelope>(body) else {
        return false;
    };
    let content = match envelope.snapshot::<Object>() {
        Ok((_, event)) if now - event.at > RETRIES_LAST => return false,
        Ok((_, event)) if event.kind == "invoice.paid" => return true,
        Ok((object, event)) => object.observe(&event, &stripe.settings),
        Err(_) => return false,
    };
    matches!(content, Ok(Content::Observation(observation)) if observation.facts.paid_at.is_some())
}

pub fn needs_lines(stripe: &Stripe, object: &Object, event: &EventInfo) -> bool {
    // A link that is not yet in the configuration may be added once its payment is held.
    let may_be_ours =
        stripe.sells_by_price || (object.link().is_some() && !stripe.links.is_empty());
    stripe.api.has_key() && may_be_ours && event.is_about_session() && !event.ends_session()
}
