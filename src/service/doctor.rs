//! Checks of the whole set-up, each finding with its mend.

use std::os::unix::fs::PermissionsExt;

use super::{Clock, Finding, Result, Service};
use crate::domain::{
    states::Trigger,
    text::count,
    time::{MINUTE, rough_duration},
};
use crate::{config::Config, providers};

const CHECK_ACCESS: &str = "check the source's url, store_id and api_key";

/// Asks the provider about the source's API key, and compares clocks. It needs no database.
pub fn examine_key(config: &Config, name: &str) -> Vec<Finding> {
    let source = &config.sources[name];
    if source.api_key.is_none() {
        return vec![Finding::warning(
            "it has no api_key, so a lost webhook is never caught up",
            "add a restricted key that can read Events",
        )];
    }
    let mut findings = Vec::new();
    let their_time = providers::for_source(source, config).check_key(&mut findings);
    findings.extend(match their_time.map(|theirs| theirs.map(|theirs| (theirs - Clock::default().now()).abs())) {
        Err(failure) => Some(Finding::fault(failure.message, CHECK_ACCESS)),
        Ok(Some(skew)) if skew > MINUTE => {
            let finding = format!("this machine's clock and the provider's differ by {}", rough_duration(skew));
            Some(Finding::fault(finding, "turn on time synchronisation: timedatectl set-ntp true"))
        }
        Ok(skew) => skew.map(|_| Finding::ok("the clock agrees with the provider's")),
    });
    findings
}

impl Service {
    /// Findings by the name of what they are about.
    pub fn examine(&self) -> Result<Vec<(String, Vec<Finding>)>> {
        let mut report = vec![("configuration".to_owned(), self.examine_config())];
        report.extend(self.shop.sources.keys().map(|name| (format!("source {name}"), self.examine_source(name))));
        report.push(("database".to_owned(), self.examine_database()?));
        Ok(report)
    }

    /// Each rule of `sql/invariants.sql` that does not hold.
    pub fn broken_invariants(&self) -> Result<Vec<String>> {
        self.read(|tx| Ok(tx.db.broken_invariants()?))
    }

    fn examine_config(&self) -> Vec<Finding> {
        let config = self.config();
        let mut findings = vec![Finding::ok(format!("{} is valid", config.file.path.display()))];
        let mut warn =
            |is_so: bool, finding: &str, mend: &str| findings.extend(is_so.then(|| Finding::warning(finding, mend)));
        let is_heard = |trigger| config.effects.values().any(|effect| effect.on.contains(&trigger));
        let has_goods = config.catalogue.products().any(|product| product.keys.is_some() || product.download.is_some());
        warn(config.sources.is_empty(), "there is no source, so no payment can arrive", "add a [sources.NAME] table");
        warn(
            !is_heard(Trigger::OrderPaid) && !has_goods,
            "nothing happens when an order is paid",
            "add an effect with on = \"order.paid\"",
        );
        for (trigger, news) in [
            (Trigger::PaymentNeedsReview, "a held payment"),
            (Trigger::IntentFailed, "a failed intent"),
            (Trigger::Attention, "a stuck event, an empty pool or an oversale"),
        ] {
            warn(
                !is_heard(trigger),
                &format!("no effect would tell you of {news}"),
                &format!("add an effect to yourself with on = \"{trigger}\""),
            );
        }
        let is_readable = std::fs::metadata(&config.file.path).is_ok_and(|file| file.permissions().mode() & 0o004 != 0);
        warn(
            is_readable,
            "every user of this machine can read the configuration",
            &format!("chmod 600 {}", config.file.path.display()),
        );
        warn(
            !config.admin_listen.ip().is_loopback(),
            "the admin port listens beyond this machine, without TLS",
            "keep it off the internet, or use 127.0.0.1 and an SSH tunnel",
        );
        findings
    }

    fn examine_source(&self, name: &str) -> Vec<Finding> {
        let (source, settings) = (&self.shop.sources[name], &self.config().sources[name]);
        let mut findings = examine_key(self.config(), name);
        if settings.api_key.is_none()
            || findings.last().is_some_and(|finding| finding.mend.as_deref() == Some(CHECK_ACCESS))
        {
            return findings;
        }
        let (url, connect) = (self.config().webhook_url(name), format!("run `paidonce connect {name}`"));
        findings.push(match (source.has_secret(), settings.poll) {
            (false, None) => Finding::fault("it has no secret and is not polled, so it hears of no payment", connect),
            (false, Some(gap)) => Finding::ok(format!("it works by polling alone, every {}", rough_duration(gap))),
            (true, _) => match source.provider.find_webhook(&url) {
                Ok(Some(webhook)) if webhook.defects.is_empty() => {
                    Finding::ok(format!("the webhook to {url} is in order"))
                }
                Ok(Some(webhook)) => Finding::fault(format!("the webhook {}", webhook.defects.join(" and ")), connect),
                Ok(None) => Finding::warning(
                    format!("the provider has no webhook to {url}"),
                    format!("check public_url, then {connect}"),
                ),
                Err(failure) => Finding::warning(
                    format!("the webhook's settings cannot be read. {failure}"),
                    "check them at the provider",
                ),
            },
        });
        findings
    }

    fn examine_database(&self) -> Result<Vec<Finding>> {
        let mend = "stop the server, keep a copy of the files and restore a backup; please report it";
        let mut findings: Vec<_> =
            self.broken_invariants()?.into_iter().map(|rule| Finding::fault(rule, mend)).collect();
        if findings.is_empty() {
            findings.push(Finding::ok("the file is sound and every invariant holds"));
        }
        let stats = self.stats()?;
        if stats.paused {
            let cause =
                if stats.restored { "the database was restored, so effects are paused" } else { "effects are paused" };
            findings.push(Finding::warning(cause, "see `paidonce resume --help`"));
        }
        let waiting = stats.payments_in_review + stats.notices + stats.intents["failed"] + stats.intents["unknown"];
        if waiting > 0 {
            findings.push(Finding::warning(
                format!("waiting for you: {}", count(waiting, "thing")),
                "see `paidonce status` or the dashboard",
            ));
        }
        Ok(findings)
    }
}
