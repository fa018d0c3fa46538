//! `sync`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::{
    Context,
    output::{progress, table},
};
use crate::{
    domain::{
        text::count,
        time::{Millis, parse_period},
    },
    service::{PollScope, SyncReport},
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

impl Sync {
    pub fn run(self, context: &Context) -> Result<()> {
        let service = context.open()?;
        let with_keys = service.config().sources.values().filter(|source| source.api_key.is_some());
        let sources: Vec<String> =
            self.source.map_or_else(|| with_keys.map(|source| source.name.clone()).collect(), |one| vec![one]);
        ensure!(!sources.is_empty(), "no source has an api_key, so there is nothing to ask");
        let scope = self.since.map_or(PollScope::Sweep, if self.apply { PollScope::Since } else { PollScope::Preview });
        let is_preview = matches!(scope, PollScope::Preview(_));
        let (mut reports, mut failures) = (BTreeMap::new(), Vec::new());
        for source in sources {
            let bar = progress("Reading the provider's records");
            let polled = service.poll(&source, scope, &|found| bar.set_message(format!("at {source}: {found} new")));
            match polled
                .and_then(|report| if is_preview { Ok(report) } else { service.look_up_due(&source).map(|()| report) })
            {
                Ok(report) => _ = reports.insert(source, report),
                Err(error) => failures.push(format!("{source}: {error}")),
            }
        }
        let describe = |(source, report): (&String, &SyncReport)| match report.found {
            0 => format!("{source}: nothing new."),
            found if is_preview => {
                let payments = table(
                    &Vec::from_iter(report.payments.values()),
                    &["id", "created_at", "state", "amount", "currency", "order", "review"],
                );
                format!(
                    "{source}: {} would be taken in. Nothing has changed; add --apply to do it.\n{payments}",
                    count(found, "payment")
                )
            }
            found => format!("{source}: took in {}. The server runs their effects.", count(found, "new record")),
        };
        context.out.either(&reports, |reports| reports.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    }
}
