//! `sync`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{
    Context,
    output::{progress, table},
};
use crate::{
    app::{
        inbox::{
            lookups,
            polling::{PollScope, poll},
            preview::preview,
        },
        subscriptions,
    },
    context::{self, App},
    domain::{
        text::count,
        time::{Millis, parse_period},
    },
    views::{self, payments::PaymentView},
};

const EXAMPLES: &str =
    "Payments from before a source's start are held as before_start, unless they are for a registered order.
Stripe lists only its last 30 days of events.

Examples:
  paidonce sync
  paidonce sync --since 2027-01-01           preview older payments
  paidonce sync --since 2027-01-01 --apply   take them in";

/// Read the providers' records now, for anything that webhooks missed
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Sync {
    /// By default, every source that has an api_key
    source: Option<String>,
    /// Look this far back, and only show what would change
    #[arg(long, value_name = "DATE", value_parser = |text: &str| parse_period(text).map(|(start, _)| start))]
    since: Option<Millis>,
    /// Make the changes that --since shows
    #[arg(long, requires = "since")]
    apply: bool,
}

#[derive(Default, Serialize)]
struct Report {
    /// Events or invoices that told something new.
    found: usize,
    /// In a preview, each payment as it would then stand.
    payments: BTreeMap<String, PaymentView>,
}

impl Sync {
    pub fn run(self, context: &Context) -> Result<()> {
        let app = context.open()?;
        let sources: Vec<&str> = match &self.source {
            Some(name) => vec![name],
            None => app
                .shop
                .sources
                .iter()
                .filter(|source| source.has_api_key())
                .map(|source| source.name())
                .collect(),
        };
        ensure!(
            !sources.is_empty(),
            "no source has an api_key, so there is nothing to ask"
        );
        let mut reports = BTreeMap::new();
        let mut failures = Vec::new();
        for source in sources {
            match self.sync(&app, source) {
                Ok(report) => {
                    reports.insert(source, report);
                }
                Err(error) => failures.push(format!("{source}: {error}")),
            }
        }
        context.out.either(&reports, |reports| {
            reports
                .iter()
                .map(|(source, report)| describe(source, report))
                .collect::<Vec<_>>()
                .join("\n")
        })?;
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    }

    fn sync(&self, app: &App, name: &str) -> context::Result<Report> {
        let source = app.shop.source(name)?;
        let bar = progress("Reading the provider's records");
        if let (Some(since), false) = (self.since, self.apply) {
            let payments = preview(app, source, since)?;
            return Ok(Report {
                found: payments.len(),
                payments,
            });
        }
        let scope = self.since.map_or(PollScope::Sweep, PollScope::Since);
        let found = poll(app, source, scope, &|found| {
            bar.set_message(format!("at {name}: {found} new"))
        })?;
        lookups::run_due(app, source)?;
        while subscriptions::ask::check_due(app)? {}
        if let Some(trouble) = app.read(|tx| views::sources::get(tx, name))?.poll_error {
            return Err(context::Error::Conflict(trouble));
        }
        Ok(Report {
            found,
            ..Report::default()
        })
    }
}

fn describe(source: &str, report: &Report) -> String {
    if report.found == 0 {
        return format!("{source}: nothing new.");
    }
    if report.payments.is_empty() {
        return format!(
            "{source}: took in {}. The server runs their effects.",
            count(report.found, "new record")
        );
    }
    let columns = [
        "id",
        "created_at",
        "state",
        "amount",
        "currency",
        "order",
        "review",
    ];
    let payments = table(&Vec::from_iter(report.payments.values()), &columns);
    let found = count(report.found, "payment");
    format!(
        "{source}: {found} would be taken in. Nothing has changed; add --apply to do it.\n\
         {payments}"
    )
}
