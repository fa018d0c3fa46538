//! `backup` and `restore`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Context, output::while_showing, resume::AFTER_A_RESTORE};
use crate::app::backups;

/// Copy the database to a new file, and check the copy; the server can keep running
#[derive(clap::Args)]
#[command(
    after_help = "For backups on a schedule, add a [backup] table to the configuration.\n\n\
                  Example:\n  \
                  paidonce backup shop-2027-01-31.db"
)]
pub struct Backup {
    file: PathBuf,
}

/// Put a backup in the database's place; the one it replaces is kept
#[derive(clap::Args)]
#[command(
    after_help = "Stop the server first. Effects stay paused until `paidonce resume`.\n\n\
                  Example:\n  \
                  paidonce restore shop-2027-01-31.db"
)]
pub struct Restore {
    file: PathBuf,
}

impl Backup {
    pub fn run(self, context: &Context) -> Result<()> {
        let config = context.load()?;
        anyhow::ensure!(
            config.database.exists(),
            "there is no database at {} to back up",
            config.database.display()
        );
        let app = context.open()?;
        while_showing("Backing up", || backups::back_up(&app, &self.file))?;
        context
            .out
            .either(&json!({ "backup": self.file.to_string_lossy() }), |_| {
                format!(
                    "Backed up to {}, and checked the copy.",
                    self.file.display()
                )
            })
    }
}

impl Restore {
    pub fn run(self, context: &Context) -> Result<()> {
        let config = context.load()?;
        let kept = while_showing("Restoring", || backups::restore(config, &self.file))?
            .map(|path| path.display().to_string());
        context.out.either(&json!({ "replaced": kept }), |_| {
            let kept = kept
                .as_ref()
                .map(|path| format!(" The database that it replaced is now {path}."))
                .unwrap_or_default();
            format!(
                "Restored {}.{kept}\n\n{AFTER_A_RESTORE}",
                self.file.display()
            )
        })
    }
}
