//! Matching the configured sources to those on record. The rule is `domain::source::recognise`.

use crate::{
    config::{Config, Source},
    context::Result,
    domain::{
        ids::InstallationSecret,
        notice::{Notice, NoticeKind},
        source::{SourceId, SourceProfile, recognise},
        time::{Millis, SECOND},
    },
    store::{
        self, Db, Store,
        sources::{Cursor, SourceRecord},
    },
};

/// Brings the records up to date, and returns them all. It writes only if something has changed.
pub fn enrol(store: &Store, config: &Config, now: Millis) -> Result<Vec<SourceRecord>> {
    let configured: Vec<_> = config
        .sources
        .values()
        .map(|source| profile(source, &store.installation))
        .collect();
    // Providers date things to the second.
    let now = now - now % SECOND;
    let (stored, updated) = store.read(|db| {
        Ok::<_, store::Error>((
            store::sources::all(db)?,
            updated_records(db, &configured, now)?,
        ))
    })?;
    if stored == updated {
        return Ok(stored);
    }
    let alert_delay = config.review_delay;
    let saved = store.submit(move |db| {
        let records = updated_records(db, &configured, now)?;
        for (before, after) in store::sources::all(db)?.iter().zip(&records) {
            if before.is_configured
                && (!after.is_configured || after.profile.account != before.profile.account)
            {
                report_confirming_payments(db, before, now, now + alert_delay)?;
            }
        }
        for record in &records {
            store::sources::save(db, record)?;
        }
        Ok(records)
    });
    saved.wait()
}

/// Nothing will tell us how they end.
fn report_confirming_payments(
    db: &Db,
    source: &SourceRecord,
    now: Millis,
    alert_at: Millis,
) -> store::Result<()> {
    for payment in store::payments::processing_at(db, source.id)? {
        let message = payment.redact_checkout_id(format!(
            "Payment {} was being confirmed when {} was removed or given another store. \
             Put that source back until it settles, or check it at the provider.",
            payment.id, source.profile.name
        ));
        let notice = Notice {
            order_seq: payment.order_seq,
            ..Notice::new(
                NoticeKind::PaymentUnwatched,
                &payment.seq.to_string(),
                message,
            )
        };
        store::notices::open(db, &notice, now, Some(alert_at))?;
    }
    Ok(())
}

fn profile(source: &Source, installation: &InstallationSecret) -> SourceProfile {
    let credentials = source
        .connection
        .api_key
        .iter()
        .chain(&source.connection.secrets);
    SourceProfile {
        name: source.name.clone(),
        provider: source.provider.name().to_owned(),
        account: source.settings.account().map(str::to_owned),
        credentials: credentials
            .map(|secret| installation.credential_fingerprint(secret.expose()))
            .collect(),
    }
}

fn updated_records(
    db: &Db,
    configured: &[SourceProfile],
    now: Millis,
) -> store::Result<Vec<SourceRecord>> {
    let mut records = store::sources::all(db)?;
    let known: Vec<_> = records
        .iter()
        .map(|record| record.profile.clone())
        .collect();
    let found = recognise(configured, &known);

    let copy_made_at = store::installation::copy_made_at(db)?;
    let mut just_left = Vec::new();
    for (position, record) in records.iter_mut().enumerate() {
        let is_configured = found.contains(&Some(position));
        if record.is_configured && !is_configured {
            just_left.push(record.clone());
        }
        record.is_configured = is_configured;
    }
    for (profile, position) in configured.iter().zip(found) {
        let since = store::sources::account_since(db, profile)?.unwrap_or(now);
        match position {
            Some(position) => update(&mut records[position], profile, since, copy_made_at),
            None => {
                let id = SourceId(records.iter().map(|record| record.id.0).max().unwrap_or(0) + 1);
                records.push(new_record(id, profile, since, &just_left, copy_made_at));
            }
        }
    }
    Ok(records)
}

fn update(
    record: &mut SourceRecord,
    profile: &SourceProfile,
    account_since: Millis,
    copy_made_at: Option<Millis>,
) {
    if record.profile.name != profile.name {
        record.former_names.retain(|name| *name != profile.name);
        record.former_names.push(record.profile.name.clone());
    }
    if record.profile.account != profile.account {
        record.since = account_since;
        // It may have changed in the database that a restore has replaced.
        record.catch_up_from = copy_made_at.map(|from| from.min(account_since));
        record.cursor = Cursor::default();
    }
    record.profile = profile.clone();
}

/// A source whose name and keys have all changed cannot be recognised. So a new one reads from where a source
/// that has just left had got to, or a restored copy. What it finds from before its own start is held for the owner.
fn new_record(
    id: SourceId,
    profile: &SourceProfile,
    since: Millis,
    just_left: &[SourceRecord],
    copy_made_at: Option<Millis>,
) -> SourceRecord {
    let may_be_the_same = |left: &&SourceRecord| {
        left.profile.provider == profile.provider && left.profile.account == profile.account
    };
    let catch_up_from = just_left
        .iter()
        .filter(may_be_the_same)
        .map(|left| left.cursor.polled_to.unwrap_or(left.since))
        .chain(copy_made_at)
        .min();
    SourceRecord {
        id,
        profile: profile.clone(),
        former_names: Vec::new(),
        is_configured: true,
        since,
        catch_up_from: catch_up_from.map(|from| from.min(since)),
        filters: String::new(),
        cursor: Cursor::default(),
    }
}
