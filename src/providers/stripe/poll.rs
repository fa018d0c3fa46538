//! Catching up from Stripe's list of events.

use super::{Stripe, event::USED_TYPES, form, lists::List};
use crate::{
    domain::{
        failure::Failure,
        time::{Millis, SECOND},
    },
    providers::{KnownPayments, Page, Poll, Polling},
};

impl Polling for Stripe {
    /// The newest come first, so a refund is known before the sale that it undoes.
    fn poll(&self, from: Millis) -> Box<dyn Poll + '_> {
        let from = (from / SECOND).to_string();
        let query = form(
            USED_TYPES
                .iter()
                .map(|kind| ("types[]", *kind))
                .chain([("created[gte]", from.as_str())]),
        );
        Box::new(List::new(&self.api, format!("/v1/events?{query}&")))
    }
}

impl Poll for List<'_> {
    fn next_page(&mut self, _known: &dyn KnownPayments) -> Result<Option<Page>, Failure> {
        let Some(events) = self.next_items()? else {
            return Ok(None);
        };
        Ok(Some(Page {
            events: events.iter().map(|event| event.get().into()).collect(),
            ..Page::default()
        }))
    }
}
