//! Things for the owner that no payment or intent stands for. Each subject has at most one open notice of a kind.

use rusqlite::{Row, params};

use super::{Db, Result, columns::Columns};
use crate::domain::{states::NoticeKind, time::Millis};

#[derive(Clone, Debug)]
pub struct Notice {
    pub seq: i64,
    pub kind: NoticeKind,
    pub subject: String,
    pub message: String,
    pub order_seq: Option<i64>,
    pub opened_at: Millis,
}

macro_rules! select {
    ($rest:literal) => {
        concat!("SELECT seq, kind, subject, message, order_seq, opened_at FROM notices ", $rest)
    };
}

fn read(row: &Row) -> rusqlite::Result<Notice> {
    let mut columns = Columns::of(row);
    Ok(Notice {
        seq: columns.take()?,
        kind: columns.take()?,
        subject: columns.take()?,
        message: columns.take()?,
        order_seq: columns.take()?,
        opened_at: columns.take()?,
    })
}

impl Db<'_> {
    /// One that is open already only takes the new message, so it alerts once however long it lasts.
    pub fn open_notice(&self, notice: &Notice, alert_at: Option<Millis>) -> Result<()> {
        let Notice { kind, subject, message, order_seq, opened_at, .. } = notice;
        self.execute(
            "INSERT INTO notices (kind, subject, message, order_seq, opened_at, alert_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT DO UPDATE SET message = ?3 WHERE message <> ?3",
            params![kind, subject, message, order_seq, opened_at, alert_at],
        )
        .map(drop)
    }

    /// True if one was open.
    pub fn close_notice(&self, kind: NoticeKind, subject: &str, now: Millis) -> Result<bool> {
        let sql =
            "UPDATE notices SET closed_at = ?, alert_at = NULL WHERE kind = ? AND subject = ? AND closed_at IS NULL";
        Ok(self.execute(sql, params![now, kind, subject])? == 1)
    }

    pub fn notice(&self, seq: i64) -> Result<Option<Notice>> {
        self.one(select!("WHERE seq = ?"), [seq], read)
    }

    pub fn open_notice_about(&self, kind: NoticeKind, subject: &str) -> Result<Option<Notice>> {
        self.one(select!("WHERE kind = ? AND subject = ? AND closed_at IS NULL"), params![kind, subject], read)
    }

    pub fn open_notices(&self, kind: NoticeKind, limit: usize) -> Result<Vec<Notice>> {
        self.all(select!("WHERE kind = ? AND closed_at IS NULL LIMIT ?"), params![kind, limit as i64], read)
    }

    pub fn count_open_notices(&self) -> Result<i64> {
        Ok(self.value("SELECT count(*) FROM notices WHERE closed_at IS NULL", [])?.unwrap_or(0))
    }

    pub fn notices_due_an_alert(&self, now: Millis, limit: usize) -> Result<Vec<Notice>> {
        self.all(select!("WHERE alert_at <= ? LIMIT ?"), params![now, limit as i64], read)
    }

    pub fn mark_notice_alerted(&self, seq: i64) -> Result<()> {
        self.execute("UPDATE notices SET alert_at = NULL WHERE seq = ?", [seq]).map(drop)
    }
}
