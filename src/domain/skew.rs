//! Living with a clock that may be wrong.

use super::time::{MINUTE, Millis, SECOND};

/// Providers give whole seconds, and their replies take time to arrive.
const NOISE: Millis = 5 * SECOND;
/// Within this long, our clock is taken to be as wrong as it was.
const STEADY_FOR: Millis = 10 * MINUTE;

/// How far a provider's clock is ahead of ours.
pub fn lead(theirs: Millis, ours: Millis) -> Millis {
    if (theirs - ours).abs() <= NOISE {
        return 0;
    }
    // Their time was rounded down.
    theirs + SECOND - ours
}

/// Our clock has gone back, by more than a routine correction.
pub fn was_set_back(last_seen: Millis, now: Millis) -> bool {
    last_seen - now > MINUTE
}

/// A source's start, which we took from our own clock, by the provider's clock.
pub fn start_by_provider(start: Millis, now: Millis, lead: Millis) -> Millis {
    let corrected = if lead != 0 && (now - start).abs() <= STEADY_FOR {
        // A sale in the second of the start must count.
        start + lead - 2 * SECOND
    } else {
        start.min(now + lead)
    };
    corrected - corrected.rem_euclid(SECOND)
}
