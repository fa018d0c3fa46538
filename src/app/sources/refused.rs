//! Telling the owner that a source's webhooks are being refused.

use crate::{
    app::notices,
    context::{App, Result, Tx, Verdict},
    domain::{
        notice::{Notice, NoticeKind},
        time::{DAY, Millis},
    },
    store,
};

/// Strangers can send what looks like a provider's event, so they can cause an alert. It is one a day at most.
const BETWEEN_ALERTS: Millis = DAY;
const KIND: NoticeKind = NoticeKind::WebhooksRefused;

/// Opens or closes each source's notice. `is_stopping` records what would otherwise be lost with the process.
pub fn review(app: &App, is_stopping: bool) -> Result<()> {
    let patience = if is_stopping {
        0
    } else {
        app.config().review_delay
    };
    for source in &app.shop.sources {
        let Some(verdict) = source.refusals.take_verdict(patience, app.now()) else {
            continue;
        };
        let name = source.name().to_owned();
        let is_open = app.read(|tx| notices::is_open(tx, KIND, &name))?;
        match verdict {
            Verdict::Refusing(cause) if !is_open => app.write(move |tx| open(tx, &name, &cause))?,
            Verdict::Accepting if is_open => {
                app.write(move |tx| notices::close(tx, KIND, &name))?
            }
            _ => {}
        }
    }
    Ok(())
}

fn open(tx: &Tx, source: &str, cause: &str) -> Result<()> {
    let message = format!(
        "Webhooks for {source} are being refused: {cause}. Run `paidonce connect {source}`, or \
         correct its secret."
    );
    let mut alert_at = tx.now + tx.shop.config.review_delay;
    if let Some(last) = store::notices::last_opened_at(tx.db, KIND, source)? {
        alert_at = alert_at.max(last + BETWEEN_ALERTS);
    }
    Ok(store::notices::open(
        tx.db,
        &Notice::new(KIND, source, message),
        tx.now,
        Some(alert_at),
    )?)
}

/// The message of the source's open notice.
pub fn reported(tx: &Tx, source: &str) -> Result<Option<String>> {
    Ok(store::notices::open_about(tx.db, KIND, source)?.map(|stored| stored.notice.message))
}
