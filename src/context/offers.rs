//! A provider's own prices, remembered for a while so that visitors cannot make us ask for them at will.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::domain::{checkout::Offer, failure::Failure};

const REMEMBERED: Duration = Duration::from_secs(60 * 60);
const FAILURE_REMEMBERED: Duration = Duration::from_secs(10);

type Answer = Result<Vec<Offer>, Failure>;

/// By product, each with when it is forgotten.
#[derive(Default)]
pub struct KnownOffers(Mutex<HashMap<String, (Instant, Answer)>>);

impl KnownOffers {
    pub fn get_or_fetch(&self, product: &str, fetch: impl FnOnce() -> Answer) -> Answer {
        if let Some((_, answer)) = self
            .0
            .lock()
            .get(product)
            .filter(|(until, _)| Instant::now() < *until)
        {
            return answer.clone();
        }
        let answer = fetch();
        let until = Instant::now()
            + if answer.is_ok() {
                REMEMBERED
            } else {
                FAILURE_REMEMBERED
            };
        self.0
            .lock()
            .insert(product.to_owned(), (until, answer.clone()));
        answer
    }
}
