//! Backups by hand and on a schedule, and putting one back.

use std::{
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use super::{Options, Result, ServerLock, Service};
use crate::{
    config::{BackupPlan, Config},
    domain::{
        states::NoticeKind,
        time::{Millis, iso},
    },
    store,
};

/// Sorts by time, and is a legal file name everywhere.
fn stamp(at: Millis) -> String {
    iso(at).replace([':', '-'], "")
}

/// Puts `backup` in the database's place, paused. Returns where the database that it replaced has gone.
pub fn restore_backup(config: Config, backup: &Path) -> Result<Option<PathBuf>> {
    let options = Options::default();
    let lock = ServerLock::take(&config.database)?;
    store::verify_backup(backup)?;
    let kept = store::replace_database(&lock, &config.database, backup, &stamp(options.clock.now()))?;
    Service::open(config, options)?;
    Ok(kept)
}

impl Service {
    pub fn backup(&self, target: &Path) -> Result<()> {
        Ok(self.store.backup(target)?)
    }

    /// Makes the scheduled backup if one is due. A failure goes to the owner.
    pub fn back_up_if_due(&self) -> Result<()> {
        let Some(plan) = &self.config().backup else { return Ok(()) };
        match self.rotate(plan) {
            Ok(false) => Ok(()),
            Ok(true) => self.write(|tx| tx.close_notice(NoticeKind::BackupFailing, "")),
            Err(error) => {
                let message = format!("The scheduled backup to {} fails: {error}", plan.dir.display());
                self.write(|tx| tx.open_notice(NoticeKind::BackupFailing, "", message, None))
            }
        }
    }

    fn rotate(&self, plan: &BackupPlan) -> Result<bool> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&plan.dir)?;
        let stem = self.config().database.file_stem().unwrap_or_default().to_string_lossy();
        let name_at = |at: Millis| format!("{stem}-{}.db", stamp(at));
        let shape = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "0");
        let names = std::fs::read_dir(&plan.dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut ours = names.collect::<Result<Vec<_>>>()?;
        // Other files in the folder are not ours to count or remove.
        ours.retain(|name| {
            name.starts_with(&*stem) && shape(name) == shape(&name_at(0)) && *name <= name_at(self.now())
        });
        ours.sort();
        if ours.last().is_some_and(|newest| *newest > name_at(self.now() - plan.every)) {
            return Ok(false);
        }
        let target = plan.dir.join(name_at(self.now()));
        self.backup(&target)?;
        log::info!("backed up to {}", target.display());
        ours.iter().rev().skip(plan.keep - 1).try_for_each(|old| std::fs::remove_file(plan.dir.join(old)))?;
        Ok(true)
    }
}
