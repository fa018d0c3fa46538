//! `connect`.

use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::app::sources::connect::connect;

/// Create or repair a source's webhook at its provider
#[derive(clap::Args)]
#[command(
    after_help = "It is safe to run twice, and a running server takes the new secret up by \
                  itself.\n\n\
                  Example:\n  \
                  paidonce connect shop"
)]
pub struct Connect {
    pub source: String,
}

impl Connect {
    pub fn run(self, context: &Context) -> Result<()> {
        let report = connect(&context.open()?, &self.source)?;
        context
            .out
            .either(&json!({ "result": report }), |_| report.clone())
    }
}
