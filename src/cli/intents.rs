//! `intents …`.

use anyhow::Result;
use serde_json::json;

use super::{
    Context, ListArgs,
    output::{Output, fields, timeline_section},
};
use crate::{
    app::{
        bulk::{self, BulkResult, IntentFilter},
        intents::{owner, tasks},
    },
    context::App,
    domain::{intent::transition::IntentAction, text::count},
    views,
};

const EXAMPLES: &str =
    "A failed intent did not happen. An unknown one may have: check at the other end, then say which.

Examples:
  paidonce intents list --state unknown
  paidonce intents done 12
  paidonce intents retry --state failed --effect ship";

/// Settle runs of effects that failed or are in doubt
#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub enum Intents {
    /// List intents, newest first
    List(ListArgs),
    /// Show an intent and each of its attempts
    Show { id: String },
    /// Try again, with the same idempotency key
    Retry(Target),
    /// Say that it happened, or that you did it by hand
    Done {
        #[command(flatten)]
        target: Target,
        /// For a to-do: what the buyer is told, such as a tracking number
        #[arg(long, requires = "id")]
        note: Option<String>,
    },
    /// Say that it must not happen
    Cancel(Target),
}

/// One intent, or all that are in a state.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
pub struct Target {
    #[arg(group = "target")]
    id: Option<String>,
    /// Every intent in this state: pending, failed, unknown or cancelled
    #[arg(long, group = "target")]
    state: Option<String>,
    /// The same as --state failed
    #[arg(long, group = "target")]
    failed: bool,
    /// Of those, only this effect's
    #[arg(long, value_name = "NAME", conflicts_with = "id")]
    effect: Option<String>,
}

impl Target {
    fn act(
        self,
        app: &App,
        action: IntentAction,
        note: Option<String>,
        out: &Output,
    ) -> Result<()> {
        if let Some(id) = self.id {
            let (intent, news) = app.write(move |tx| {
                tasks::set_note(tx, &id, note.as_deref())?;
                let intent = owner::act(tx, &id, action, None)?;
                Ok((
                    views::intents::view(tx, &intent)?,
                    views::words::intent_outcome(tx, &intent)?,
                ))
            })?;
            return out.either(&intent, |_| news);
        }
        let state = self.state.unwrap_or_else(|| "failed".to_owned());
        let filter = IntentFilter {
            state: state.clone(),
            effect: self.effect,
            ..IntentFilter::default()
        };
        let BulkResult { changed, skipped } = bulk::act_on_intents(app, action, filter)?;
        let mut report = json!({ "changed": changed, "skipped": skipped });
        let verb = match action {
            IntentAction::Retry => {
                report["retried"] = changed.into();
                "Retrying"
            }
            IntentAction::Done => "Marked as done:",
            IntentAction::Cancel => "Cancelled",
        };
        let left = if skipped > 0 {
            format!(" That does not apply to {skipped} more.")
        } else {
            String::new()
        };
        out.either(&report, |_| {
            format!(
                "{verb} {}.{left}",
                count(changed, &format!("{state} intent"))
            )
        })
    }
}

impl Intents {
    pub fn run(self, context: &Context) -> Result<()> {
        let (app, out) = (context.open()?, &context.out);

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
            Self::Retry(target) => target.act(&app, IntentAction::Retry, None, out),
            Self::Done { target, note } => target.act(&app, IntentAction::Done, note, out),
            Self::Cancel(target) => target.act(&app, IntentAction::Cancel, None, out),
        }
    }
}
