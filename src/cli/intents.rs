//! `intents …`.

use anyhow::Result;
use serde_json::json;

use super::{
    Context, ListArgs,
    output::{fields, timeline_section},
};
use crate::{
    app::intents::owner,
    domain::{intent::transition::IntentAction, text::count},
    views,
};

const EXAMPLES: &str =
    "A failed intent did not happen. An unknown one may have: check at the other end, then say which.

Examples:
  paidonce intents list --state unknown
  paidonce intents done 12
  paidonce intents retry --failed";

/// Settle runs of effects that failed or are in doubt
#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub enum Intents {
    /// List intents, newest first
    List(ListArgs),
    /// Show an intent and each of its attempts
    Show { id: String },
    /// Try again, with the same idempotency key
    Retry {
        #[arg(required_unless_present = "failed")]
        id: Option<String>,
        /// Retry every failed intent
        #[arg(long, conflicts_with = "id")]
        failed: bool,
    },
    /// Say that it happened, or that you did it by hand
    Done { id: String },
    /// Say that it must not happen
    Cancel { id: String },
}

impl Intents {
    pub fn run(self, context: &Context) -> Result<()> {
        let (app, out) = (context.open()?, &context.out);
        let act = |id: String, action| {
            let intent =
                app.write(move |tx| views::intents::view(tx, &owner::act(tx, &id, action, None)?))?;
            out.either(&intent, |intent| {
                format!("Intent {} is now {}.", intent.id, intent.state)
            })
        };
        match self {
            Self::List(list) => out.page(
                &app.read(|tx| views::intents::list(tx, &list.query()))?,
                &[
                    "id",
                    "effect",
                    "trigger",
                    "state",
                    "attempts",
                    "order",
                    "created_at",
                    "error",
                ],
            ),
            Self::Show { id } => {
                let (intent, timeline) = (
                    app.read(|tx| views::intents::get(tx, &id))?,
                    app.read(|tx| views::timeline::of_intent(tx, &id))?,
                );
                let names = [
                    "id",
                    "effect",
                    "trigger",
                    "state",
                    "order",
                    "payment",
                    "idempotency_key",
                    "attempts",
                    "category",
                    "error",
                    "next_attempt_at",
                    "next_action",
                ];
                out.either(&intent, |intent| {
                    fields(intent, &names) + &timeline_section(&timeline)
                })
            }
            Self::Retry { id: Some(id), .. } => act(id, IntentAction::Retry),
            Self::Retry { id: None, .. } => {
                let retried = owner::retry_all_failed(&app)?;
                out.either(&json!({ "retried": retried }), |_| {
                    format!("Retrying {}.", count(retried, "failed intent"))
                })
            }
            Self::Done { id } => act(id, IntentAction::Done),
            Self::Cancel { id } => act(id, IntentAction::Cancel),
        }
    }
}
