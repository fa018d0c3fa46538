//! Catching up, at the server's start, with changes to the sources.

use crate::{
    app::{inbox::events, notices},
    context::{App, LiveSource, Result, Tx},
    domain::notice::{Notice, NoticeKind},
    store,
};

const BATCH: usize = 200;

/// Closes the notices about names that are gone, and reports the events that removed sources left undecided.
pub fn review_removed(tx: &Tx) -> Result<()> {
    for kind in [
        NoticeKind::SourceFailing,
        NoticeKind::StuckEvents,
        NoticeKind::IgnoredEvents,
    ] {
        for stored in store::notices::open_of_kind(tx.db, kind, BATCH)? {
            if !tx.shop.config.sources.contains_key(&stored.notice.subject) {
                notices::close(tx, kind, &stored.notice.subject)?;
            }
        }
    }
    for id in store::events::sources_needing_lookups(tx.db)? {
        if tx.shop.source_by_id(id).is_none() {
            let name = tx.source_name(id)?;
            let message = format!(
                "Events at {name} are undecided, and that source has left the configuration. \
                 Put it back, or look into each with `paidonce events list` and dismiss it."
            );
            notices::open(tx, &Notice::new(NoticeKind::StuckEvents, &name, message))?;
        }
    }
    Ok(())
}

/// Reads again the events that a setting kept out, if the source's settings have changed.
pub fn reread_ignored(app: &App, source: &LiveSource) -> Result<()> {
    let (id, filters) = (source.id, source.config.settings.filters());
    if app.read(|tx| Ok(store::sources::get(tx.db, id)?.filters))? == filters {
        return Ok(());
    }
    app.write(move |tx| notices::close(tx, NoticeKind::IgnoredEvents, &tx.source_name(id)?))?;
    let mut after = Some(0);
    while let Some(seq) = after {
        after = app.write(move |tx| {
            let batch = store::events::kept_out_by_setting(tx.db, id, seq, BATCH)?;
            for event in &batch {
                events::reread(tx, event.seq)?;
            }
            Ok(batch.last().map(|event| event.seq))
        })?;
    }
    app.write(move |tx| Ok(store::sources::set_filters(tx.db, id, &filters)?))
}
