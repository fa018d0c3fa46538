//! `keys …` and `stock …`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Context, output::while_showing, read_import};
use crate::{
    app::{
        goods::{
            licences::{self, KeyAction},
            stock,
        },
        import::{import_keys, read_keys, remove_keys},
        restore::pools,
    },
    views::{
        self,
        lists::{Page, Query},
    },
};

/// Fill the pools of licence keys, and deal with a key that has leaked
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  \
                  paidonce keys import app keys.txt\n  \
                  paidonce keys list app\n  \
                  paidonce keys remove app mistakes.txt\n  \
                  paidonce keys confirm app --used sold.txt")]
pub enum Keys {
    /// Add keys, one a line, to a product's pool. It is safe to repeat
    Import { product: String, file: PathBuf },
    /// List the unsold keys of a pool, in the order in which they will be sold
    List {
        product: String,
        /// How many, up to 500
        #[arg(long, default_value_t = 500)]
        limit: usize,
        /// Go on from an earlier page
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Take the file's keys out of a pool. Sold ones stay with their buyers
    Remove { product: String, file: PathBuf },
    /// Make a sold key fail its checks
    Disable { key: String },
    /// Undo that
    Enable { key: String },
    /// Disable a sold key, and give its order a new one
    Replace { key: String },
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
        let app = context.open()?;
        let act_on = |key: String, action: KeyAction| {
            let key =
                app.write(move |tx| views::licences::view(tx, &licences::act(tx, &key, action)?))?;
            context.out.either(&key, |key| action.outcome(&key.key))
        };
        match self {
            Self::Disable { key } => act_on(key, KeyAction::Disable),
            Self::Enable { key } => act_on(key, KeyAction::Enable),
            Self::Replace { key } => act_on(key, KeyAction::Replace),
            Self::Import { product, file } => {
                let file = read_import(&file)?;
                let imported =
                    while_showing("Importing keys", || import_keys(&app, &product, &file))?;
                context.out.either(&imported, ToString::to_string)
            }
            Self::List {
                product,
                limit,
                cursor,
            } => {
                let query = Query {
                    limit: Some(limit),
                    cursor,
                    ..Query::default()
                };
                context.out.page(
                    &app.read(|tx| views::products::pool(tx, &product, &query))?,
                    &["key"],
                )
            }
            Self::Remove { product, file } => context.out.either(
                &remove_keys(&app, &product, &read_import(&file)?)?,
                ToString::to_string,
            ),
            Self::Confirm { product, used } => {
                let used = match used {
                    Some(file) => read_keys(&read_import(&file)?)?,
                    None => Default::default(),
                };
                let product = app.write(move |tx| {
                    views::products::view(tx, pools::confirm_pool(tx, &product, &used)?)
                })?;
                context.out.either(&product, |product| {
                    format!(
                        "The pool is in use again. Keys left: {}.",
                        product.keys_left.unwrap_or(0)
                    )
                })
            }
        }
    }
}

impl Stock {
    pub fn run(self, context: &Context) -> Result<()> {
        let app = context.open()?;
        match self {
            Self::Set { product, quantity } => {
                let product = app.write(move |tx| {
                    views::products::view(tx, stock::set(tx, &product, quantity.into())?)
                })?;
                context.out.either(&product, |product| {
                    format!("{} in stock: {quantity}.", product.name)
                })
            }
            Self::List => context.out.page(
                &Page::whole(app.read(views::products::list)?),
                &[
                    "id",
                    "name",
                    "prices",
                    "stock",
                    "keys_left",
                    "orders_waiting",
                ],
            ),
        }
    }
}
