//! `keys …` and `stock …`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Context, output::while_showing, read_import};
use crate::service::{Page, import::read_keys};

/// Fill the pools of licence keys
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  paidonce keys import app keys.txt\n  paidonce keys confirm app --used sold.txt")]
pub enum Keys {
    /// Add keys, one a line, to a product's pool. It is safe to repeat
    Import { product: String, file: PathBuf },
    /// After a restore, put a frozen pool back in use
    Confirm {
        product: String,
        /// The keys that went out after the backup, which leave the pool
        #[arg(long, value_name = "FILE")]
        used: Option<PathBuf>,
    },
}

/// See and set what is in stock
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  paidonce stock set poster 40\n  paidonce stock list")]
pub enum Stock {
    /// Set how many units of a product there are
    Set { product: String, quantity: u32 },
    /// List each product with its stock and keys
    List,
}

impl Keys {
    pub fn run(self, context: &Context) -> Result<()> {
        let service = context.open()?;
        match self {
            Self::Import { product, file } => {
                let keys = read_keys(&read_import(&file)?)?;
                context.out.either(
                    &while_showing("Importing keys", || service.import_keys(&product, keys))?,
                    ToString::to_string,
                )
            }
            Self::Confirm { product, used } => {
                let used =
                    used.map(|file| anyhow::Ok(read_keys(&read_import(&file)?)?)).transpose()?.unwrap_or_default();
                let product = service.confirm_pool(&product, used)?;
                context.out.either(&product, |product| {
                    format!("The pool is in use again. Keys left: {}.", product.keys_left.unwrap_or(0))
                })
            }
        }
    }
}

impl Stock {
    pub fn run(self, context: &Context) -> Result<()> {
        let service = context.open()?;
        match self {
            Self::Set { product, quantity } => {
                context.out.either(&service.set_stock(&product, quantity.into())?, |product| {
                    format!("{} in stock: {quantity}.", product.name)
                })
            }
            Self::List => context.out.page(
                &Page::whole(service.products()?),
                &["id", "name", "prices", "stock", "keys_left", "orders_waiting"],
            ),
        }
    }
}
