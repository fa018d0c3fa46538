//! A lane that keeps failing stops spending orders: it makes one call at a time, at growing gaps.

use crate::domain::time::{HOUR, MINUTE, Millis, SECOND};

const FAILURES_IN_A_ROW: i64 = 5;
const GAPS: [Millis; 9] = [
    2 * SECOND,
    10 * SECOND,
    MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    HOUR,
    2 * HOUR,
    4 * HOUR,
    6 * HOUR,
];
/// A call that is retried by itself costs nothing, so we can look for the end of the outage more often.
const FIRST_FREE_GAP: Millis = SECOND / 4;
const LONGEST_FREE_GAP: Millis = MINUTE;

/// A lane's failures since its last success.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Streak {
    pub failures: i64,
    /// The calls made one at a time.
    pub probes: i64,
    /// Those of them that were left to the owner.
    pub spent_probes: i64,
    /// When the next call may be made. None while the lane is still open.
    pub probe_at: Option<Millis>,
}

impl Streak {
    /// `is_spent` is true if the failure has left its intent to the owner.
    pub fn after_failure(self, is_spent: bool, now: Millis) -> Self {
        let failures = self.failures + 1;
        let probes = match self.probe_at {
            None if failures < FAILURES_IN_A_ROW => return Self { failures, ..self },
            None => 0,
            // It was in flight already when the lane closed.
            Some(probe_at) if now < probe_at => return Self { failures, ..self },
            Some(_) => self.probes + 1,
        };
        // Counted apart, or one refusal at the end of an outage would close the lane for hours.
        let spent_probes = self.spent_probes + i64::from(is_spent && probes > 0);
        let step = |count: i64| (count as usize).min(GAPS.len() - 1);
        let gap = if is_spent {
            GAPS[step(spent_probes)]
        } else {
            (FIRST_FREE_GAP << step(probes)).min(LONGEST_FREE_GAP)
        };
        Self {
            failures,
            probes,
            spent_probes,
            probe_at: Some(now + gap),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::DAY;

    #[test]
    fn a_day_of_failures_spends_fewer_than_twenty_orders() {
        let (mut streak, mut now) = (Streak::default(), 0);
        while now < DAY {
            streak = streak.after_failure(true, now);
            now = streak.probe_at.unwrap_or(now);
        }
        assert_eq!(streak.failures, 15);
    }

    #[test]
    fn one_refusal_after_a_long_outage_closes_the_lane_only_briefly() {
        let mut streak = Streak::default();
        for _ in 0..50 {
            streak = streak.after_failure(false, streak.probe_at.unwrap_or(0));
        }
        let now = streak.probe_at.unwrap();
        assert_eq!(
            streak.after_failure(true, now).probe_at,
            Some(now + 10 * SECOND)
        );
    }
}
