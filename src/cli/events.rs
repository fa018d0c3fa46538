//! `events …`.

use anyhow::Result;

use super::{
    Context, ListArgs,
    output::{fields, print},
};
use crate::{
    app::inbox::owner,
    views::{self, events::EventView},
};

/// Look into what providers have sent
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  \
                  paidonce events list --state ignored\n  \
                  paidonce events show evt_1Nx --body\n  \
                  paidonce events retry 17")]
pub enum Events {
    /// List events, newest first
    List(ListArgs),
    /// Show an event, by its number or the provider's id
    Show {
        id: String,
        /// Print its body as it came; it may hold personal data
        #[arg(long)]
        body: bool,
    },
    /// Read an event afresh, and look it up again
    Retry { id: String },
    /// Give up on an event that is stuck or invalid
    Dismiss { id: String },
}

impl Events {
    pub fn run(self, context: &Context) -> Result<()> {
        let (app, out) = (context.open()?, &context.out);
        match self {
            Self::List(list) => out.page(
                &app.read(|tx| views::events::list(tx, &list.query()))?,
                &[
                    "id",
                    "source",
                    "type",
                    "state",
                    "deliveries",
                    "payment",
                    "received_at",
                    "error",
                ],
            ),
            Self::Show { id, body: true } => print(
                &app.read(|tx| views::events::body(tx, &id))?
                    .ok_or_else(|| anyhow::anyhow!("its body is no longer kept"))?,
            ),
            Self::Show { id, body: false } => {
                out.either(&app.read(|tx| views::events::get(tx, &id))?, |event| {
                    fields(
                        event,
                        &[
                            "id",
                            "event_id",
                            "source",
                            "type",
                            "state",
                            "deliveries",
                            "attempts",
                            "payment",
                            "received_at",
                            "category",
                            "error",
                            "next_attempt_at",
                            "next_action",
                        ],
                    )
                })
            }
            Self::Retry { id } => out.either(
                &app.write(move |tx| views::events::view(tx, &owner::retry(tx, &id)?))?,
                new_state,
            ),
            Self::Dismiss { id } => out.either(
                &app.write(move |tx| views::events::view(tx, &owner::dismiss(tx, &id)?))?,
                new_state,
            ),
        }
    }
}

fn new_state(event: &EventView) -> String {
    format!(
        "Event {} is now {}. {}",
        event.id,
        event.state,
        event.error.as_deref().unwrap_or_default()
    )
}
