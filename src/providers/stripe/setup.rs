//! Checking the API key, and keeping the account's webhook endpoint right.

use serde_json::Value;

use super::{
    API_VERSION, Stripe,
    calls::{form, odd},
    event::USED_TYPES,
    objects::reference,
};
use crate::{
    config::Secret,
    domain::{retry::Failure, states::Category, time::Millis},
    outbound::Method,
    providers::{Finding, Webhook},
};

const ENDPOINTS: &str = "/v1/webhook_endpoints";

pub fn check_key(stripe: &Stripe, findings: &mut Vec<Finding>) -> Result<Option<Millis>, Failure> {
    let needs_lines = stripe.sells_by_price || !stripe.links.is_empty();
    let wanted = [
        ("events", "Events", true, "missed webhooks are not caught up"),
        ("checkout/sessions", "Checkout Sessions", needs_lines, "line items cannot be read"),
        ("refunds", "Charges and Refunds", false, "`payments refund` cannot work"),
    ];
    let mut date = None;
    for (path, permission, is_needed, loss) in wanted {
        let reply = stripe.api.get_reply(&format!("/v1/{path}?limit=1"))?;
        date = reply.date();
        if reply.status == 403 {
            let report = if is_needed { Finding::fault } else { Finding::warning };
            findings
                .push(report(format!("the API key cannot read {permission}, so {loss}"), "edit the key's permissions"));
        } else {
            stripe.api.read::<Value>(&reply)?;
            findings.push(Finding::ok(format!("the API key can read {permission}")));
        }
    }
    Ok(date)
}

pub fn find_webhook(stripe: &Stripe, url: &str) -> Result<Option<Webhook>, Failure> {
    if stripe.settings.account.is_some() {
        let reason =
            "a connected account's events go to the platform's Connect endpoint, which you make in Stripe's dashboard";
        return Err(Failure::new(Category::Configuration, reason));
    }
    let endpoints = stripe.list(&format!("{ENDPOINTS}?"))?;
    let is_ours =
        |endpoint: &&Value| endpoint["url"].as_str().is_some_and(|theirs| theirs.trim_end_matches('/') == url);
    let Some(endpoint) = endpoints.iter().find(is_ours) else { return Ok(None) };
    let sends = |kind: &&str| {
        endpoint["enabled_events"].as_array().into_iter().flatten().any(|sent| sent == kind || sent == "*")
    };
    let mut defects = Vec::new();
    defects.extend((endpoint["status"] != "enabled").then_some("is disabled"));
    defects.extend((!USED_TYPES.iter().all(sends)).then_some("leaves out events that paidonce uses"));
    Ok(Some(Webhook { id: reference(endpoint).ok_or_else(|| odd("an endpoint with no id"))?.to_owned(), defects }))
}

pub fn set_webhook(
    stripe: &Stripe,
    url: &str,
    found: Option<&Webhook>,
    secret: Option<&Secret>,
) -> Result<Secret, Failure> {
    let events = USED_TYPES.iter().map(|kind| ("enabled_events[]", *kind));
    if let Some(endpoint) = found {
        let path = format!("{ENDPOINTS}/{}", endpoint.id);
        if let Some(secret) = secret {
            stripe.post::<Value>(
                stripe.api.request(Method::POST, &path)?,
                &form(events.chain([("disabled", "false")])),
            )?;
            return Ok(secret.clone());
        }
        // Stripe shows a secret only at creation, so an endpoint whose secret we lack is of no use.
        stripe.post::<Value>(stripe.api.request(Method::DELETE, &path)?, "")?;
    }
    let fields = events.chain([("url", url), ("api_version", API_VERSION), ("description", "paidonce")]);
    let endpoint: Value = stripe.post(stripe.api.request(Method::POST, ENDPOINTS)?, &form(fields))?;
    endpoint["secret"].as_str().map(Secret::new).ok_or_else(|| odd("a new endpoint with no secret"))
}
