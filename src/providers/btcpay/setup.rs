//! Checking the API key, and keeping the store's webhook right.

use serde_json::{Value, json};

use super::event;
use super::{Btcpay, event::USED_TYPES, odd_answer};
use crate::{
    domain::{failure::Failure, ids::is_plain_id, time::Millis},
    outbound::Method,
    providers::{Finding, Setup, Webhook},
    settings::Secret,
};

/// The permissions that include each of these two.
const LISTS_REFUNDS: [&str; 5] = [
    "canviewpullpayments",
    "canviewstoresettings",
    "cancreatenonapprovedpullpayments",
    "cancreatepullpayments",
    "canmanagepullpayments",
];
const APPROVES_PAYOUTS: [&str; 3] = [
    "cancreatepullpayments",
    "canmanagepullpayments",
    "canmanagepayouts",
];

/// What each permission beyond viewing invoices gives, and what it risks.
fn weigh_permissions(held: &[&str], findings: &mut Vec<Finding>) {
    let has_any = |names: &[&str]| names.iter().any(|name| held.contains(name));
    let fewer = "make a key with only the permissions in docs/btcpay.md";
    if has_any(&["unrestricted", "canmodifystoresettings"]) {
        return findings.push(Finding::warning(
            "the API key can change the store, and so its wallet",
            fewer,
        ));
    }
    if has_any(&APPROVES_PAYOUTS) {
        findings.push(Finding::warning(
            "the API key can approve payouts, so whoever steals it can take money",
            fewer,
        ));
    }
    if has_any(&LISTS_REFUNDS) {
        findings.push(Finding::ok(
            "the API key can list refunds; whoever steals it could claim one that is still open",
        ));
    } else {
        findings.push(Finding::warning(
            "the API key lacks btcpay.store.canviewpullpayments, so a refund whose webhook is \
             lost goes unseen",
            "if you give refunds, make a key that has it; a thief could then claim a refund that \
             is still open",
        ));
    }
    if has_any(&["webhooks.canmodifywebhooks"]) {
        findings.push(Finding::ok(
            "the API key can change webhooks and read their bodies, with which a thief could \
             claim an open refund; only `connect` and `doctor` use that",
        ));
    }
    if !has_any(&[
        "cancreatenonapprovedpullpayments",
        "cancreatepullpayments",
        "canmanagepullpayments",
    ]) {
        findings.push(Finding::ok(
            "the API key lacks btcpay.store.cancreatenonapprovedpullpayments, so refunds are \
             made in BTCPay's own pages",
        ));
    }
}

/// All zeros if it does not say, so that we ask only for what every version has.
fn version(btcpay: &Btcpay) -> [u32; 3] {
    let info: Value = btcpay.api.get("/api/v1/server/info").unwrap_or_default();
    let text = info["version"]
        .as_str()
        .unwrap_or_default()
        .trim_start_matches('v');
    let mut numbers = text
        .split(|c: char| !c.is_ascii_digit())
        .map(|number| number.parse().unwrap_or(0));
    std::array::from_fn(|_| numbers.next().unwrap_or(0))
}

impl Setup for Btcpay {
    fn check_key(&self, findings: &mut Vec<Finding>) -> Result<Option<Millis>, Failure> {
        let path = self.in_store("/invoices?take=1");
        let named = |failure: Failure| failure.of(&format!("GET {path}"));
        let reply = self.api.get_reply(&path).map_err(named)?;
        self.api.read::<Vec<Value>>(&reply).map_err(named)?;
        findings.push(Finding::ok("the API key can read the store's invoices"));

        let path = "/api/v1/api-keys/current";
        let key: Value = self
            .api
            .get(path)
            .map_err(|failure| failure.of(&format!("GET {path}")))?;
        let suffix = format!(":{}", self.store_id);
        let held: Vec<&str> = (key["permissions"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str))
        .map(|permission| {
            permission
                .trim_start_matches("btcpay.store.")
                .trim_end_matches(&suffix)
        })
        .collect();
        weigh_permissions(&held, findings);
        let lacks = |name| {
            !held
                .iter()
                .any(|held| [name, "unrestricted", "canmodifystoresettings"].contains(held))
        };
        if self.has_buy_pages && lacks("cancreateinvoice") && lacks("canmodifyinvoices") {
            findings.push(Finding::warning(
                "the API key lacks btcpay.store.cancreateinvoice, so buy pages cannot use this \
                 source",
                "make a key that has it",
            ));
        }
        if self.sells_plans && lacks("canviewofferings") && lacks("canmodifyofferings") {
            findings.push(Finding::fault(
                "the API key lacks btcpay.store.canviewofferings, so subscribers cannot be \
                 followed",
                "make a key that has it",
            ));
        }
        if self.sells_plans && lacks("canmanagesubscribers") && lacks("canmodifyofferings") {
            findings.push(Finding::warning(
                "the API key lacks btcpay.store.canmanagesubscribers, so buyers cannot open \
                 their subscription from its order",
                "make a key that has it; a thief could then extend or delete subscriptions",
            ));
        }
        Ok(reply.date())
    }

    fn find_webhook(&self, url: &str) -> Result<Option<Webhook>, Failure> {
        let hooks: Vec<Value> = self.api.get(&self.in_store("/webhooks"))?;
        let Some(hook) = hooks.iter().find(|hook| {
            hook["url"]
                .as_str()
                .is_some_and(|theirs| theirs.trim_end_matches('/') == url)
        }) else {
            return Ok(None);
        };
        let events = &hook["authorizedEvents"];
        let sends = |kind: &&str| {
            events["specificEvents"]
                .as_array()
                .is_some_and(|kinds| kinds.iter().any(|sent| sent == kind))
        };
        let version = version(self);
        let can_send = |kind: &&&str| event::first_sent_by(kind) <= version;
        let defects = [
            (hook["enabled"] != true, "is disabled"),
            (
                hook["automaticRedelivery"] != true,
                "has automatic redelivery off",
            ),
            (
                events["everything"] != true
                    && !USED_TYPES
                        .iter()
                        .chain(event::SUBSCRIBER_TYPES.iter().filter(|_| self.sells_plans))
                        .filter(can_send)
                        .all(sends),
                "leaves out events that paidonce uses",
            ),
        ];
        let id = hook["id"]
            .as_str()
            .filter(|id| is_plain_id(id))
            .ok_or_else(|| odd_answer("a webhook with no id"))?;
        Ok(Some(Webhook {
            id: id.to_owned(),
            defects: defects
                .into_iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, defect)| defect)
                .collect(),
        }))
    }

    fn set_webhook(
        &self,
        url: &str,
        found: Option<&Webhook>,
        secret: Option<&Secret>,
    ) -> Result<Secret, Failure> {
        // BTCPay shows a secret only at creation, so we choose it.
        let secret = secret.cloned().unwrap_or_else(Secret::random);
        let body = json!({
            "url": url,
            "secret": secret.expose(),
            "enabled": true,
            "automaticRedelivery": true,
            "authorizedEvents": { "everything": true },
        });
        let answer: Value = match found {
            Some(hook) => self.write(Method::PUT, &format!("/webhooks/{}", hook.id), &body)?,
            None => self.write(Method::POST, "/webhooks", &body)?,
        };
        Ok(answer["secret"].as_str().map_or(secret, Secret::new))
    }
}
