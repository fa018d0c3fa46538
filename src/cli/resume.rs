//! `pause` and `resume`.

use anyhow::Result;

use super::Context;
use crate::{
    app::{intents, restore},
    domain::{restore::AfterRestore, text::count},
    views,
};

const AFTER_A_MOVE: &str = "After a move, or if paidonce was only switched off:
  paidonce resume --deliver-again   nothing was lost, so deliver all that waits
That leaves out what an earlier restore has left waiting.";

const AFTER_A_SNAPSHOT: &str =
    "After a disk snapshot, first stop paidonce and delete the .marker file beside its database.
It then counts as a restore.";

pub const AFTER_A_RESTORE: &str = "After a restore, the database does not know what was delivered since its backup.
Run `paidonce sync` to learn of the payments since, and `paidonce status` to see them. Accept those that never went out.
If you have a backend, have it register again the orders that it made since. Then one of:
  paidonce resume --delivered       all that is in doubt went out already
  paidonce resume --deliver-again   none of it did, or twice does no harm
  paidonce resume                   you will settle each one yourself

Each key pool then needs `paidonce keys confirm PRODUCT --used FILE`, with the keys from your sent mail.";

/// Run effects again, after a pause or a restore
#[derive(clap::Args)]
#[command(after_help = format!("{AFTER_A_MOVE}\n\n{AFTER_A_SNAPSHOT}\n\n{AFTER_A_RESTORE}"))]
pub struct Resume {
    /// Count all that a restore left in doubt as delivered, and send none of it
    #[arg(long)]
    delivered: bool,
    /// Send all that a restore left in doubt, with the same idempotency keys
    #[arg(long, conflicts_with = "delivered")]
    deliver_again: bool,
}

pub fn pause(context: &Context) -> Result<()> {
    let app = context.open()?;
    app.write(intents::owner::pause)?;
    context.out.either(&app.read(views::stats::get)?, |_| {
        "Effects are paused until `paidonce resume`. Webhooks are still taken.".to_owned()
    })
}

impl Resume {
    pub fn run(self, context: &Context) -> Result<()> {
        let app = context.open()?;
        let assumption = match (self.delivered, self.deliver_again) {
            (true, _) => Some(AfterRestore::Delivered),
            (_, true) => Some(AfterRestore::DeliverAgain),
            _ => None,
        };
        let settled = app.write(move |tx| restore::resume(tx, assumption))?;
        context.out.either(&app.read(views::stats::get)?, |stats| {
            let left = stats.payments_in_review + stats.intents["unknown"];
            let settled = assumption
                .map(|_| format!(" Settled {}.", count(settled, "doubt")))
                .unwrap_or_default();
            let left = if left == 0 {
                String::new()
            } else {
                format!(" Still waiting for you: {left}; see `paidonce status`.")
            };
            format!("Effects are running.{settled}{left}")
        })
    }
}
