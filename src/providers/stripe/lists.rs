//! Paging through Stripe's lists.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{objects::reference, odd_answer};
use crate::{
    domain::failure::Failure,
    providers::api::{Api, from_json},
};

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
}

impl<'a> List<'a> {
    pub fn new(api: &'a Api, path: String) -> Self {
        Self {
            api,
            path,
            last_id: None,
            has_more: true,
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
        }
        Ok(Some(page.data))
    }

    pub fn all(mut self) -> Result<Vec<Value>, Failure> {
        let mut all = Vec::new();
        while let Some(items) = self.next_items()? {
            for item in items {
                all.push(from_json(item.get().as_bytes()).map_err(|cause| odd_answer(&cause))?);
            }
        }
        Ok(all)
    }
}
