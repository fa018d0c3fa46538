//! Opening and closing notices for the owner.

use crate::{
    context::{Error, Result, Tx},
    domain::{
        notice::{Notice, NoticeKind},
        text::shorten_ids,
    },
    store,
};

/// If it is open already, only its message changes.
pub fn open(tx: &Tx, notice: &Notice) -> Result<()> {
    if !is_open(tx, notice.kind, &notice.subject)? {
        tx.db.log(log::Level::Warn, || shorten_ids(&notice.message));
    }
    let alert_at = if notice.kind.raises_alert() {
        Some(tx.now + tx.shop.config.review_delay)
    } else {
        None
    };
    Ok(store::notices::open(tx.db, notice, tx.now, alert_at)?)
}

/// For a cause that lasts, so that a dismissal is final.
pub fn open_once(tx: &Tx, notice: &Notice) -> Result<()> {
    match store::notices::last_opened_at(tx.db, notice.kind, &notice.subject)? {
        Some(_) => Ok(()),
        None => open(tx, notice),
    }
}

pub fn is_open(tx: &Tx, kind: NoticeKind, subject: &str) -> Result<bool> {
    Ok(store::notices::open_about(tx.db, kind, subject)?.is_some())
}

pub fn close(tx: &Tx, kind: NoticeKind, subject: &str) -> Result<()> {
    Ok(store::notices::close(tx.db, kind, subject, tx.now)?)
}

/// The owner has seen it. If its cause comes back, so does the notice.
pub fn dismiss(tx: &Tx, id: &str) -> Result<()> {
    let missing = || Error::no_such("notice", id);
    let stored =
        store::notices::get(tx.db, id.parse().map_err(|_| missing())?)?.ok_or_else(missing)?;
    let Notice { kind, subject, .. } = &stored.notice;
    // A later notice about the same thing is not the one that the owner saw.
    if store::notices::open_about(tx.db, *kind, subject)?.is_none_or(|open| open.seq != stored.seq)
    {
        return Ok(());
    }
    if !kind.can_be_dismissed() {
        return Err(Error::Conflict(format!(
            "notice {id} cannot be dismissed; it ends when its cause does"
        )));
    }
    close(tx, *kind, subject)
}
