//! The checkouts that buyers are waiting on at a return link. Anyone can open such a link, so look-ups are rationed.

use std::{
    collections::{HashMap, VecDeque},
    num::NonZeroU32,
    time::{Duration, Instant},
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;

const AT_ONCE: NonZeroU32 = NonZeroU32::new(30).unwrap();
/// 4,320 a month, which fits beside polling in the smallest allowance of reads that a provider gives.
const AN_HOUR: NonZeroU32 = NonZeroU32::new(6).unwrap();
/// The gaps between look-ups of one checkout start at this, and double.
const FIRST_GAP: Duration = Duration::from_secs(5);
const MOST_LOOKUPS_EACH: u32 = 6;
const REMEMBERED: Duration = Duration::from_secs(24 * 60 * 60);

pub struct AwaitedCheckouts {
    ration: DefaultDirectRateLimiter,
    /// How often each was asked for, and when last.
    asked: Mutex<HashMap<String, (u32, Instant)>>,
    queue: Mutex<VecDeque<String>>,
}

impl Default for AwaitedCheckouts {
    fn default() -> Self {
        Self {
            ration: RateLimiter::direct(Quota::per_hour(AN_HOUR).allow_burst(AT_ONCE)),
            asked: Mutex::default(),
            queue: Mutex::default(),
        }
    }
}

impl AwaitedCheckouts {
    /// Queues a look-up, if one is due and the ration allows it.
    pub fn ask(&self, checkout_id: &str) {
        let mut asked = self.asked.lock();
        let times = match asked.get(checkout_id) {
            Some(&(times, last))
                if times >= MOST_LOOKUPS_EACH
                    || last.elapsed() < FIRST_GAP * (1 << (times - 1)) =>
            {
                return;
            }
            Some(&(times, _)) => times,
            None => 0,
        };
        if self.ration.check().is_ok() {
            asked.retain(|_, (_, last)| last.elapsed() < REMEMBERED);
            asked.insert(checkout_id.to_owned(), (times + 1, Instant::now()));
            self.queue.lock().push_back(checkout_id.to_owned());
        }
    }

    pub fn next(&self) -> Option<String> {
        self.queue.lock().pop_front()
    }
}
