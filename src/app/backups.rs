//! Backups by hand and on a schedule, and putting one back.

use std::{
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use super::{notices, startup};
use crate::{
    config::{BackupPlan, Config},
    context::{App, Options, Result, ServerLock},
    domain::{
        notice::{Notice, NoticeKind},
        time::{Millis, iso},
    },
    store,
};

/// Sorts by time, and is a legal file name everywhere.
fn stamp(at: Millis) -> String {
    iso(at).replace([':', '-'], "")
}

pub fn back_up(app: &App, target: &Path) -> Result<()> {
    Ok(app.store.backup(target)?)
}

/// Puts `backup` in the database's place, paused. Returns where the database that it replaced has gone.
pub fn restore(config: Config, backup: &Path) -> Result<Option<PathBuf>> {
    let options = Options::default();
    let lock = ServerLock::take(&config.database)?;
    store::verify_backup(backup)?;
    let kept =
        store::replace_database(&lock, &config.database, backup, &stamp(options.clock.now()))?;
    startup::open(config, options, Some(&lock))?;
    Ok(kept)
}

/// Makes the scheduled backup if one is due. A failure goes to the owner.
pub fn back_up_if_due(app: &App) -> Result<()> {
    let Some(plan) = &app.config().backup else {
        return Ok(());
    };
    match rotate(app, plan) {
        Ok(false) => Ok(()),
        Ok(true) => app.write(|tx| notices::close(tx, NoticeKind::BackupFailing, "")),
        Err(error) => {
            let message = format!(
                "The scheduled backup to {} fails: {error}",
                plan.dir.display()
            );
            app.write(|tx| notices::open(tx, &Notice::new(NoticeKind::BackupFailing, "", message)))
        }
    }
}

/// True if it made a backup.
fn rotate(app: &App, plan: &BackupPlan) -> Result<bool> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&plan.dir)?;
    let stem = app
        .config()
        .database
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    let name_at = |at: Millis| format!("{stem}-{}.db", stamp(at));
    let newest = name_at(app.now());

    // Other files in the folder are not ours to count or remove.
    let shape = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "0");
    let mut ours = Vec::new();
    for entry in std::fs::read_dir(&plan.dir)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with(&*stem) && shape(&name) == shape(&newest) && name <= newest {
            ours.push(name);
        }
    }
    ours.sort();
    if ours
        .last()
        .is_some_and(|last| *last > name_at(app.now() - plan.every))
    {
        return Ok(false);
    }
    let target = plan.dir.join(newest);
    back_up(app, &target)?;
    log::info!("backed up to {}", target.display());
    for old in ours.iter().rev().skip(plan.keep - 1) {
        std::fs::remove_file(plan.dir.join(old))?;
    }
    Ok(true)
}
