//! `customers import`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Context, output::while_showing, read_import};
use crate::app::import::import_customers;

/// Bring in the customers that you had on another platform
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  paidonce customers import gumroad-sales.csv")]
pub enum Customers {
    /// Add paid customers with their own keys. Nothing is sent or booked
    ///
    /// The columns are email and product, and optionally key, valid_until, id and refunded. Gumroad's sales export works as it is.
    Import {
        file: PathBuf,
        /// The product of every row
        #[arg(long)]
        product: Option<String>,
    },
}

impl Customers {
    pub fn run(self, context: &Context) -> Result<()> {
        let Self::Import { file, product } = self;
        let (app, file) = (context.open()?, read_import(&file)?);
        let imported = while_showing("Importing customers", || {
            import_customers(&app, &file, product.as_deref())
        })?;
        context.out.either(&imported, ToString::to_string)
    }
}
