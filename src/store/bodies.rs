//! Events' bodies. They are kept compressed.

use rusqlite::params;

use super::{Db, Error, Result};

/// Made before the transaction, so that the writer does not spend its time on it.
pub struct Body {
    bytes: Vec<u8>,
    is_compressed: bool,
}

impl Body {
    pub fn pack(body: &[u8]) -> Self {
        let compressed = zstd::bulk::compress(body, 1);
        Self {
            is_compressed: compressed.is_ok(),
            bytes: compressed.unwrap_or_else(|_| body.to_vec()),
        }
    }
}

pub(super) fn insert(db: &Db, event_seq: i64, body: &Body) -> Result<()> {
    db.run(
        "INSERT INTO bodies VALUES (?, ?, ?)",
        params![event_seq, body.bytes, body.is_compressed],
    )
}

/// As it arrived. None once it has been pruned.
pub fn get(db: &Db, event_seq: i64) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT body, is_compressed FROM bodies WHERE event_seq = ?";
    match db.one(sql, [event_seq], |row| <(Vec<u8>, bool)>::try_from(row))? {
        Some((bytes, true)) => zstd::decode_all(bytes.as_slice())
            .map(Some)
            .map_err(|error| {
                Error::Unavailable(format!("the body of event {event_seq} is damaged: {error}"))
            }),
        Some((bytes, false)) => Ok(Some(bytes)),
        None => Ok(None),
    }
}
