//! Paging through Stripe's lists.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{objects::reference, odd_answer};
use crate::{
    domain::failure::Failure,
    providers::api::{Api, from_json},
};

/// No real list has so many pages within one second, or in all unless it is of events.
const MOST_PAGES: usize = 200;

#[derive(Deserialize)]
struct ListPage {
    data: Vec<Box<RawValue>>,
    #[serde(default)]
    has_more: bool,
}

pub struct List<'a> {
    api: &'a Api,
    /// Ends where a query parameter can be added.
    path: String,
    last_id: Option<String>,
    has_more: bool,
    /// The creation time of the oldest item so far.
    oldest: i64,
    /// Pages read since the list last reached an older item.
    pages_in_place: usize,
}

impl<'a> List<'a> {
    pub fn new(api: &'a Api, path: String) -> Self {
        Self {
            api,
            path,
            last_id: None,
            has_more: true,
            oldest: i64::MAX,
            pages_in_place: 0,
        }
    }

    pub fn next_items(&mut self) -> Result<Option<Vec<Box<RawValue>>>, Failure> {
        if !self.has_more {
            return Ok(None);
        }
        let after = self
            .last_id
            .as_ref()
            .map(|id| format!("&starting_after={id}"))
            .unwrap_or_default();
        let page: ListPage = self.api.get(&format!("{}limit=100{after}", self.path))?;
        self.has_more = page.has_more;
        if page.has_more {
            let last: Value = page
                .data
                .last()
                .and_then(|item| from_json(item.get().as_bytes()).ok())
                .unwrap_or_default();
            let last_id = reference(&last).map(str::to_owned);
            if last_id.is_none() || last_id == self.last_id {
                return Err(odd_answer("a list that does not move on"));
            }
            self.last_id = last_id;
            self.pages_in_place += 1;
            if let Some(created) = last["created"].as_i64()
                && created < self.oldest
            {
                (self.oldest, self.pages_in_place) = (created, 0);
            }
            if self.pages_in_place > MOST_PAGES {
                return Err(odd_answer("a list that does not end"));
            }
        }
        Ok(Some(page.data))
    }

    /// In seconds.
    pub fn oldest(&self) -> i64 {
        self.oldest
    }

    pub fn all<T: DeserializeOwned>(mut self) -> Result<Vec<T>, Failure> {
        let mut all = Vec::new();
        let mut pages = 0;
        while let Some(items) = self.next_items()? {
            pages += 1;
            if pages > MOST_PAGES {
                return Err(odd_answer("a list that does not end"));
            }
            for item in items {
                all.push(from_json(item.get().as_bytes()).map_err(|cause| odd_answer(&cause))?);
            }
        }
        Ok(all)
    }
}
