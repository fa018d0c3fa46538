//! Checks of the whole set-up. Each finding comes with its fix.

use std::os::unix::fs::PermissionsExt;

use super::sources::refused;
use crate::{
    app::checkouts::offers,
    clock::Clock,
    config::{Config, Effect, Source, check_readable},
    context::{App, Error, LiveSource, Result, Tx},
    domain::{
        text::count,
        time::{MINUTE, rough_duration},
        trigger::Trigger,
    },
    providers::Setup,
    store, views,
};

pub use crate::providers::{Finding, Severity};

/// Findings, by the name of what they are about.
pub fn examine(app: &App) -> Result<Vec<(String, Vec<Finding>)>> {
    let mut report = vec![("configuration".to_owned(), examine_config(app.config()))];
    for source in &app.shop.sources {
        let refused = app.read(|tx| refused::reported(tx, source.name()))?;
        report.push((
            format!("source {}", source.name()),
            examine_source(source, app.config(), refused),
        ));
    }
    report.push(("database".to_owned(), app.read(examine_database)?));
    Ok(report)
}

/// Fails if the database cannot be read, or if the last write to it failed.
pub fn check_health(tx: &Tx) -> Result<()> {
    store::installation::pause(tx.db)?;
    match tx.shop.health.fault() {
        Some(fault) => Err(Error::Conflict(fault.cause)),
        None => Ok(()),
    }
}

fn examine_config(config: &Config) -> Vec<Finding> {
    let path = config.file.path.display();
    let mut findings = vec![Finding::ok(format!("{path} is valid"))];
    let mut warn = |finding: &str, fix: &str| findings.push(Finding::warning(finding, fix));
    let is_heard = |trigger| {
        config
            .effects
            .values()
            .any(|effect| effect.on.contains(&trigger))
    };

    if config.sources.is_empty() {
        warn(
            "there is no source, so no payment can arrive",
            "add a [sources.NAME] table",
        );
    }
    if !is_heard(Trigger::OrderPaid) && config.catalogue.for_sale.is_empty() {
        warn(
            "nothing happens when an order is paid",
            "add an effect with on = \"order.paid\"",
        );
    }
    for product in config.catalogue.for_sale.values() {
        let covers_it = |effect: &Effect| {
            effect.on.contains(&Trigger::OrderPaid)
                && effect.covers(&product.id)
                && !(product.has_goods() && effect.only_informs())
        };
        if config.effects.values().any(covers_it) {
            continue;
        }
        if !product.has_goods() {
            warn(
                &format!("nothing happens when product {} is paid for", product.id),
                "give it keys or a file, or an effect with on = \"order.paid\"",
            );
        } else if config.sends_receipts() {
            warn(
                &format!("no receipt is sent for product {}", product.id),
                "add it to a receipt's `products`",
            );
        } else if config.public_url.is_none() {
            warn(
                &format!(
                    "buyers of product {} get no receipt and no page",
                    product.id
                ),
                "add an email effect with on = \"order.paid\", or set public_url",
            );
        }
    }
    if (is_heard(Trigger::OrderRevoked) || is_heard(Trigger::OrderEnded))
        && !is_heard(Trigger::OrderRestored)
    {
        warn(
            "an effect hears when access is revoked or ends, but none hears when it is back",
            "add \"order.restored\" to its `on`",
        );
    }
    let alerts = [
        (Trigger::PaymentNeedsReview, "a held payment"),
        (Trigger::IntentFailed, "a failed intent"),
        (
            Trigger::Attention,
            "a stuck event, an empty pool or an oversale",
        ),
    ];
    for (trigger, news) in alerts {
        if !is_heard(trigger) {
            warn(
                &format!("no effect would tell you of {news}"),
                &format!("add an effect to yourself with on = \"{trigger}\""),
            );
        }
    }
    if std::fs::metadata(&config.file.path).is_ok_and(|file| file.permissions().mode() & 0o004 != 0)
    {
        warn(
            "every user of this machine can read the configuration",
            &format!("chmod 600 {path}"),
        );
    }
    if !config.admin_listen.ip().is_loopback() {
        warn(
            "the admin port listens beyond this machine, without TLS",
            "keep it off the internet, or use 127.0.0.1 and an SSH tunnel",
        );
    }
    for file in config
        .catalogue
        .for_sale
        .values()
        .flat_map(|product| product.files())
    {
        if let Err(cause) = check_readable(file) {
            findings.push(Finding::fault(cause, "put the file back"));
        }
    }
    findings
}

/// Asks the provider about the source's API key, and compares clocks. It needs no database.
pub fn examine_key(source: &Source, config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(setup) = source
        .settings
        .connect(&source.connection, &config.catalogue)
        .setup()
    {
        check_key(source, setup, &mut findings);
    }
    findings
}

/// False if the provider could not be asked.
fn check_key(source: &Source, setup: &dyn Setup, findings: &mut Vec<Finding>) -> bool {
    if source.connection.api_key.is_none() {
        findings.push(Finding::warning(
            "it has no api_key, so a lost webhook is never caught up",
            "add one",
        ));
        return false;
    }
    let their_time = match setup.check_key(findings) {
        Ok(their_time) => their_time,
        Err(failure) => {
            findings.push(Finding::fault(
                failure.message,
                "check the source's url, api_key and other settings",
            ));
            return false;
        }
    };
    match their_time.map(|theirs| (theirs - Clock::default().now()).abs()) {
        Some(skew) if skew > MINUTE => {
            let finding = format!(
                "this machine's clock and the provider's differ by {}",
                rough_duration(skew)
            );
            findings.push(Finding::fault(
                finding,
                "turn on time synchronisation: timedatectl set-ntp true",
            ));
        }
        Some(_) => findings.push(Finding::ok("the clock agrees with the provider's")),
        None => {}
    }
    true
}

fn examine_buy_pages(source: &LiveSource, config: &Config) -> Vec<Finding> {
    let Ok(provider) = offers::capability(source) else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for product in config.catalogue.for_sale.values() {
        let is_sold_here = product
            .buy
            .iter()
            .flatten()
            .any(|name| name == source.name());
        if is_sold_here && let Err(failure) = offers::fetch(provider, source, product) {
            findings.push(Finding::fault(
                failure.message,
                "copy its id from the provider again, and let the API key read prices or plans",
            ));
        }
    }
    findings
}

fn examine_source(source: &LiveSource, config: &Config, refused: Option<String>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(setup) = source.provider.setup()
        && check_key(&source.config, setup, &mut findings)
        && refused.is_none()
    {
        findings.push(examine_webhook(
            source,
            setup,
            &config.webhook_url(source.name()),
        ));
    }
    if findings
        .iter()
        .all(|finding| finding.severity != Severity::Fault)
    {
        findings.extend(examine_buy_pages(source, config));
    }
    if let Some(message) = refused {
        findings.push(Finding::fault(
            message,
            "this ends when a webhook is accepted",
        ));
    }
    findings
}

fn examine_webhook(source: &LiveSource, setup: &dyn Setup, url: &str) -> Finding {
    let connect = format!("run `paidonce connect {}`", source.name());
    if source.secrets.preferred().is_none() {
        return match source.config.poll {
            Some(gap) => Finding::ok(format!(
                "it works by polling alone, every {}",
                rough_duration(gap)
            )),
            None => Finding::fault(
                "it has no secret and is not polled, so it hears of no payment",
                connect,
            ),
        };
    }
    match setup.find_webhook(url) {
        Ok(Some(webhook)) if webhook.defects.is_empty() => {
            Finding::ok(format!("the webhook to {url} is in order"))
        }
        Ok(Some(webhook)) => Finding::fault(
            format!("the webhook {}", webhook.defects.join(" and ")),
            connect,
        ),
        Ok(None) => Finding::warning(
            format!("the provider has no webhook to {url}"),
            format!("check public_url, then {connect}"),
        ),
        Err(failure) => Finding::warning(
            format!("the webhook's settings cannot be read. {failure}"),
            "check them at the provider",
        ),
    }
}

/// Each rule of `sql/invariants.sql` that does not hold.
pub fn broken_invariants(tx: &Tx) -> Result<Vec<String>> {
    Ok(store::installation::broken_invariants(tx.db)?)
}

fn examine_database(tx: &Tx) -> Result<Vec<Finding>> {
    let fix = "stop the server, keep a copy of the files and restore a backup; please report it";
    let mut findings: Vec<_> = broken_invariants(tx)?
        .into_iter()
        .map(|rule| Finding::fault(rule, fix))
        .collect();
    if findings.is_empty() {
        findings.push(Finding::ok("the file is sound and every invariant holds"));
    }
    let stats = views::stats::get(tx)?;
    if stats.paused {
        let cause = if stats.restored {
            "the database was moved or restored, so effects are paused"
        } else {
            "effects are paused"
        };
        findings.push(Finding::warning(cause, "see `paidonce resume --help`"));
    }
    let waiting = stats.payments_in_review
        + stats.notices
        + stats.intents["failed"]
        + stats.intents["unknown"];
    if waiting > 0 {
        let finding = format!("waiting for you: {}", count(waiting, "thing"));
        findings.push(Finding::warning(
            finding,
            "see `paidonce status` or the dashboard",
        ));
    }
    Ok(findings)
}
