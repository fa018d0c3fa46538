//! The owner's to-dos. They are not faults, so they are not among what needs attention.

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    lists::Page,
    orders::{self, OrderView},
};
use crate::{
    context::{Result, Tx, find},
    domain::{intent::IntentKind, time::iso},
    store,
};

const SHOWN: usize = 100;

#[derive(Serialize, ToSchema)]
pub struct TaskView {
    /// Its intent's.
    pub id: String,
    pub effect: String,
    pub trigger: &'static str,
    /// Such as `2 × Poster`.
    pub items: String,
    pub order: Option<OrderView>,
    pub created_at: String,
}

/// The oldest hundred.
pub fn list(tx: &Tx) -> Result<Page<TaskView>> {
    let mut tasks = Vec::new();
    for intent in store::intents::to_do(tx.db, SHOWN)? {
        let mut subjects = find::subjects_of(tx, &intent)?;
        if let (Some(order), IntentKind::Effect(_, details)) = (&mut subjects.order, &intent.kind)
            && let Some(items) = &details.items
        {
            order.items.clone_from(items);
        }
        let order = subjects
            .order
            .as_ref()
            .map(|order| orders::without_intents(tx, order, &subjects.payments))
            .transpose()?;
        tasks.push(TaskView {
            id: intent.seq.to_string(),
            trigger: intent.trigger_name(),
            items: subjects
                .order
                .as_ref()
                .map(|order| orders::title(tx, order))
                .unwrap_or_default(),
            order: order.map(|order| OrderView {
                keys: Vec::new(),
                ..order
            }),
            created_at: iso(intent.created_at),
            effect: intent.lane,
        });
    }
    Ok(Page::whole(tasks))
}
