//! When to go over old payments. Each poll reads one stretch, so its cost does not grow with the history.

use crate::{
    context::LiveSource,
    domain::time::{MINUTE, Millis},
    store::sources::Cursor,
};

const POLLS_BETWEEN_SWEEPS: i64 = 360;
/// For `began_at`. It makes the next sweep due at once.
const LONG_AGO: Millis = 0;

/// One poll's part in the sweeps.
#[derive(Clone, Copy, Default)]
pub struct Sweep {
    /// It reads a stretch of what was created before this.
    pub read_before: Option<Millis>,
    pub began_at: Option<Millis>,
    pub checks_subscribers: bool,
}

impl Sweep {
    /// The poll's own window covers everything.
    pub fn whole(now: Millis) -> Self {
        Self {
            read_before: None,
            began_at: Some(now),
            checks_subscribers: true,
        }
    }

    /// For a poll whose own window starts at `from`.
    pub fn next(
        source: &LiveSource,
        cursor: Cursor,
        is_start: bool,
        from: Millis,
        now: Millis,
    ) -> Self {
        if cursor.sweep_before.is_some() {
            // What it has passed may have changed while we were stopped, so another follows.
            let began_at = if is_start {
                Some(LONG_AGO)
            } else {
                cursor.swept_at
            };
            return Self {
                read_before: cursor.sweep_before,
                began_at,
                checks_subscribers: is_start,
            };
        }
        let gap = source
            .config
            .poll
            .unwrap_or(MINUTE)
            .saturating_mul(POLLS_BETWEEN_SWEEPS);
        let was_swept_lately = cursor
            .swept_at
            .is_some_and(|at| (0..gap).contains(&(now - at)));
        if was_swept_lately && !is_start {
            return Self {
                began_at: cursor.swept_at,
                ..Self::default()
            };
        }
        Self {
            read_before: Some(from),
            ..Self::whole(now)
        }
    }
}
