//! Checking the API key, and keeping the account's webhook endpoint right.

use serde_json::Value;

use super::{
    API_VERSION, Stripe, event::USED_TYPES, form, lists::List, objects::reference, odd_answer,
};
use crate::{
    domain::{
        failure::{Failure, FailureKind},
        time::Millis,
    },
    outbound::Method,
    providers::{Finding, Setup, Webhook},
    settings::Secret,
};

const ENDPOINTS: &str = "/v1/webhook_endpoints";

impl Setup for Stripe {
    fn check_key(&self, findings: &mut Vec<Finding>) -> Result<Option<Millis>, Failure> {
        let needs_lines = self.sells_by_price || !self.links.is_empty();
        // Stripe may leave an event out of its list if the key cannot read the event's object.
        let wanted = [
            (
                "events",
                "Events",
                true,
                "missed webhooks are not caught up",
            ),
            (
                "checkout/sessions",
                "Checkout Sessions",
                needs_lines,
                "line items and waiting buyers cannot be looked up",
            ),
            (
                "payment_intents",
                "PaymentIntents",
                false,
                "polling may miss payments",
            ),
            (
                "refunds",
                "Charges and Refunds",
                false,
                "`payments refund` cannot work, and polling may miss refunds",
            ),
            ("disputes", "Disputes", false, "polling may miss disputes"),
            (
                "invoice_payments",
                "Invoices",
                false,
                "subscriptions cannot be followed",
            ),
            (
                "subscriptions",
                "Subscriptions",
                false,
                "subscriptions cannot be followed",
            ),
        ];
        let mut date = None;
        for (path, permission, is_needed, loss) in wanted {
            let named = |failure: Failure| failure.of(&format!("GET /v1/{path}"));
            let reply = self
                .api
                .get_reply(&format!("/v1/{path}?limit=1"))
                .map_err(named)?;
            date = reply.date();
            if reply.status == 403 {
                let report = if is_needed {
                    Finding::fault
                } else {
                    Finding::warning
                };
                findings.push(report(
                    format!("the API key cannot read {permission}, so {loss}"),
                    "edit the key's permissions",
                ));
            } else {
                match self.api.read::<Value>(&reply) {
                    Ok(_) => {
                        findings.push(Finding::ok(format!("the API key can read {permission}")))
                    }
                    Err(failure) if is_needed => return Err(named(failure)),
                    Err(failure) => findings.push(Finding::warning(
                        format!("{permission} cannot be checked. {failure}"),
                        "check the key's permissions",
                    )),
                }
            }
        }
        Ok(date)
    }

    fn find_webhook(&self, url: &str) -> Result<Option<Webhook>, Failure> {
        if self.settings.account.is_some() {
            let reason = "a connected account's events go to the platform's Connect endpoint, \
                          which you make in Stripe's dashboard";
            return Err(Failure::new(FailureKind::Configuration, reason));
        }
        let endpoints = List::new(&self.api, format!("{ENDPOINTS}?")).all()?;
        let is_ours = |endpoint: &&Value| {
            endpoint["url"]
                .as_str()
                .is_some_and(|theirs| theirs.trim_end_matches('/') == url)
        };
        let Some(endpoint) = endpoints.iter().find(is_ours) else {
            return Ok(None);
        };
        let sends = |kind: &&str| {
            endpoint["enabled_events"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|sent| sent == kind || sent == "*")
        };
        let mut defects = Vec::new();
        if endpoint["status"] != "enabled" {
            defects.push("is disabled");
        }
        if !USED_TYPES.iter().all(sends) {
            defects.push("leaves out events that paidonce uses");
        }
        Ok(Some(Webhook {
            id: reference(endpoint)
                .ok_or_else(|| odd_answer("an endpoint with no id"))?
                .to_owned(),
            defects,
        }))
    }

    fn set_webhook(
        &self,
        url: &str,
        found: Option<&Webhook>,
        secret: Option<&Secret>,
    ) -> Result<Secret, Failure> {
        let events = USED_TYPES.iter().map(|kind| ("enabled_events[]", *kind));
        if let Some(endpoint) = found {
            let path = format!("{ENDPOINTS}/{}", endpoint.id);
            if let Some(secret) = secret {
                self.post::<Value>(
                    self.api.request(Method::POST, &path)?,
                    &form(events.chain([("disabled", "false")])),
                )?;
                return Ok(secret.clone());
            }
            // Stripe shows a secret only at creation, so an endpoint whose secret we lack is of no use.
            self.post::<Value>(self.api.request(Method::DELETE, &path)?, "")?;
        }
        let fields = events.chain([
            ("url", url),
            ("api_version", API_VERSION),
            ("description", "paidonce"),
        ]);
        let endpoint: Value =
            self.post(self.api.request(Method::POST, ENDPOINTS)?, &form(fields))?;
        endpoint["secret"]
            .as_str()
            .map(Secret::new)
            .ok_or_else(|| odd_answer("a new endpoint with no secret"))
    }
}
