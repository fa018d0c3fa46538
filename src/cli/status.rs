//! `status`.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Context, output::section};
use crate::{
    domain::{payment::Review, text::count},
    views::{self, payments::PaymentView},
};

fn by_state(counts: &BTreeMap<&str, i64>) -> String {
    let present: Vec<String> = counts
        .iter()
        .filter(|(_, total)| **total > 0)
        .map(|(state, total)| format!("{total} {state}"))
        .collect();
    if present.is_empty() {
        "none".to_owned()
    } else {
        present.join(", ")
    }
}

pub fn run(context: &Context) -> Result<()> {
    let app = context.open()?;
    let tasks = app.read(views::tasks::list)?.items;
    let attention = app.read(views::attention::get)?;
    context.out.either(&app.read(views::stats::get)?, |stats| {
        let totals = format!(
            "Orders      {}\nPayments    {}\nIntents     {}\nEvents      {}\nWebhooks    {}",
            by_state(&stats.orders),
            by_state(&stats.payments),
            by_state(&stats.intents),
            by_state(&stats.event_states),
            stats.deliveries
        );
        let is_in_doubt =
            |payment: &PaymentView| payment.brief.review == Some(Review::AfterRestore);
        let may_be_delivered = stats.in_doubt || attention.payments.iter().any(is_in_doubt);
        let delivered = if may_be_delivered { "|delivered" } else { "" };
        let held = format!(
            "{} held: `paidonce payments accept|dismiss{delivered} ID`",
            count(stats.payments_in_review, "payment")
        );
        let stopped = format!(
            "{} stopped: `paidonce intents retry|done|cancel ID`",
            count(stats.intents["failed"] + stats.intents["unknown"], "intent")
        );
        let needs = [
            if stats.paused {
                "\n\nEffects are paused. See `paidonce resume --help`.".to_owned()
            } else {
                String::new()
            },
            section(
                &held,
                &attention.payments,
                &["id", "email", "review", "note"],
            ),
            section(
                &stopped,
                &attention.intents,
                &["id", "effect", "state", "order", "error"],
            ),
            section("Also for you", &attention.notices, &["kind", "message"]),
            section(
                "Pools that cannot serve the next buyer",
                &attention.products,
                &["id", "keys_left", "pool_frozen"],
            ),
            section(
                "To do: `paidonce intents done ID --note TEXT`",
                &tasks,
                &["id", "effect", "items", "created_at"],
            ),
            section("Silent sources", &attention.sources, &["id", "silence"]),
        ]
        .concat();
        totals
            + if needs.is_empty() {
                "\n\nNothing needs you."
            } else {
                &needs
            }
    })
}
