//! Checking the API key, and keeping the store's webhook right.

use serde_json::{Value, json};

use super::{Btcpay, event::USED_TYPES, odd_answer};
use crate::{
    domain::{failure::Failure, ids::is_plain_id, time::Millis},
    outbound::Method,
    providers::{Finding, Setup, Webhook},
    settings::Secret,
};

/// Each permission we use, those that include it, and what is lost without it.
const WANTED: [(&str, &[&str], &str); 2] = [
    (
        "canviewpullpayments",
        &[
            "canviewstoresettings",
            "cancreatenonapprovedpullpayments",
            "cancreatepullpayments",
            "canmanagepullpayments",
        ],
        "a refund whose webhook is lost goes unseen",
    ),
    (
        "cancreatenonapprovedpullpayments",
        &["cancreatepullpayments", "canmanagepullpayments"],
        "`payments refund` cannot work",
    ),
];

impl Setup for Btcpay {
    fn check_key(&self, findings: &mut Vec<Finding>) -> Result<Option<Millis>, Failure> {
        let reply = self.api.get_reply(&self.in_store("/invoices?take=1"))?;
        self.api.read::<Vec<Value>>(&reply)?;
        findings.push(Finding::ok("the API key can read the store's invoices"));

        let key: Value = self.api.get("/api/v1/api-keys/current")?;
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
        if held
            .iter()
            .any(|held| ["unrestricted", "canmodifystoresettings"].contains(held))
        {
            let fix = "make a key with only the permissions in docs/btcpay.md";
            findings.push(Finding::warning(
                "the API key can change the store, and so its wallet",
                fix,
            ));
            return Ok(reply.date());
        }
        for (permission, wider, loss) in WANTED {
            if !held
                .iter()
                .any(|held| *held == permission || wider.contains(held))
            {
                let finding = format!("the API key lacks btcpay.store.{permission}, so {loss}");
                findings.push(Finding::warning(
                    finding,
                    "if you need that, make a key that has it",
                ));
            }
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
        let defects = [
            (hook["enabled"] != true, "is disabled"),
            (
                hook["automaticRedelivery"] != true,
                "has automatic redelivery off",
            ),
            (
                events["everything"] != true && !USED_TYPES.iter().all(sends),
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
