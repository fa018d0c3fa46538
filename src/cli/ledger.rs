//! `ledger export`.

use std::{io::Write, path::PathBuf};

use anyhow::Result;

use super::{Context, output::progress};
use crate::views::{ledger::Export, lists::Query};

/// Export the record of money in and out
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  \
                  paidonce ledger export --from 2027-01-01 --to 2027-03-31 --output q1.csv")]
pub enum Ledger {
    /// Write CSV for an accountant; money out is negative
    Export {
        /// The first day, in UTC
        #[arg(long, alias = "since", value_name = "DATE")]
        from: Option<String>,
        /// The last day, included
        #[arg(long, alias = "until", value_name = "DATE")]
        to: Option<String>,
        /// A new file to write; by default, standard output
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

impl Ledger {
    pub fn run(self, context: &Context) -> Result<()> {
        let Self::Export { from, to, output } = self;
        let (app, query) = (
            context.open()?,
            Query {
                from,
                to,
                ..Query::default()
            },
        );
        let mut export = app.read(|tx| Export::start(tx, &query))?;
        let _bar = output.as_ref().map(|_| progress("Exporting the ledger"));
        let mut out = super::output::create(output.as_deref())?;

        if !context.out.is_json {
            while let csv = app.read(|tx| export.next_csv(tx))?
                && !csv.is_empty()
            {
                out.write_all(&csv)?;
            }
            return Ok(out.flush()?);
        }
        write!(out, "{{\"items\": [")?;
        let mut separator = "";
        while let entries = app.read(|tx| export.next_entries(tx))?
            && !entries.is_empty()
        {
            for entry in entries {
                writeln!(out, "{}", std::mem::replace(&mut separator, ","))?;
                serde_json::to_writer(&mut out, &entry).map_err(std::io::Error::from)?;
            }
        }
        writeln!(out, "\n], \"next\": null}}")?;
        Ok(out.flush()?)
    }
}
