//! Licence keys: filling pools, and giving each sold unit its key.

use serde::Serialize;
use utoipa::ToSchema;

use super::{products, terms};
use crate::{
    app::{intents::change, notices, restore::pools},
    context::{Error, Result, Tx},
    domain::{
        catalogue::{KeySupply, Product},
        entitlement::Entitlement,
        intent::Wait,
        notice::{Notice, NoticeKind},
        text::{columns_not_read, count},
    },
    store,
};

#[derive(Default, Serialize, ToSchema)]
pub struct KeysImported {
    pub added: usize,
    /// Already in a pool or an order.
    pub known: usize,
    /// Paid orders that had been waiting for these keys.
    pub orders_completed: usize,
    pub keys_left: i64,
    /// The headings of the columns that were not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored_columns: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
pub struct KeysRemoved {
    pub removed: usize,
    /// They stay with their buyers.
    pub sold: usize,
    /// Not this product's.
    pub unknown: usize,
}

impl std::fmt::Display for KeysRemoved {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "Removed {}. Sold already, and left with their buyers: {}. Not in this pool: {}.",
            count(self.removed, "key"),
            self.sold,
            self.unknown
        )
    }
}

impl std::fmt::Display for KeysImported {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (added, completed) = (
            count(self.added, "key"),
            count(self.orders_completed, "waiting order"),
        );
        write!(
            out,
            "Added {added} ({} known already) and completed {completed}. Left in the pool: {}.{}",
            self.known,
            self.keys_left,
            columns_not_read(&self.ignored_columns)
        )
    }
}

pub fn find_pool<'t>(tx: &Tx<'t>, id: &str) -> Result<&'t Product> {
    let product = products::find(tx, id)?;
    if product.keys != Some(KeySupply::Pool) {
        return Err(Error::Conflict(format!(
            "product {id} needs keys = \"pool\""
        )));
    }
    Ok(product)
}

pub struct Added {
    pub keys: usize,
    pub orders_completed: usize,
}

pub fn add_to_pool(tx: &Tx, product: &str, keys: &[String]) -> Result<Added> {
    let product = find_pool(tx, product)?;
    let mut added = 0;
    for key in keys {
        if store::keys::add_to_pool(tx.db, &product.id, key)? || take_over(tx, product, key)? {
            added += 1;
        }
    }
    pools::settle_write_off(tx, product)?;
    Ok(Added {
        keys: added,
        orders_completed: serve_waiting(tx, product)?,
    })
}

/// Adds to the counts `so_far`.
pub fn remove_from_pool(
    tx: &Tx,
    product: &str,
    keys: &[String],
    mut so_far: KeysRemoved,
) -> Result<KeysRemoved> {
    let product = find_pool(tx, product)?;
    for key in keys {
        match store::keys::get(tx.db, key)?.filter(|known| known.product == product.id) {
            None => so_far.unknown += 1,
            Some(known) if known.is_sold() => so_far.sold += 1,
            Some(_) => {
                store::keys::delete_from_pool(tx.db, key)?;
                so_far.removed += 1;
            }
        }
    }
    Ok(so_far)
}

/// Moves an unsold key over from a discontinued product's pool, as is needed after a rename.
fn take_over(tx: &Tx, product: &Product, key: &str) -> Result<bool> {
    let Some(known) = store::keys::get(tx.db, key)? else {
        return Ok(false);
    };
    let is_stranded = known.product != product.id
        && !tx
            .shop
            .config
            .catalogue
            .for_sale
            .contains_key(&known.product);
    // A key in a frozen pool may have been sold.
    if !is_stranded || store::keys::is_pool_frozen(tx.db, &known.product)? {
        return Ok(false);
    }
    Ok(store::keys::move_to_pool(tx.db, &product.id, key)?)
}

/// Gives a key to each unit that is owed one, for as long as there are any. The caller stores the entitlement.
pub fn hand_out(tx: &Tx, product: &Product, entitlement: &mut Entitlement) -> Result<()> {
    match product.keys {
        Some(KeySupply::Generate) => generate(tx, entitlement),
        Some(KeySupply::Pool) if store::keys::is_pool_frozen(tx.db, &product.id)? => {
            report_empty_pool(
                tx,
                product,
                "frozen, as another copy of the database may have sold from it",
            )
        }
        Some(KeySupply::Pool) => {
            take_from_pool(tx, entitlement)?;
            if entitlement.keys_owed > 0 {
                report_empty_pool(tx, product, "empty")
            } else {
                Ok(())
            }
        }
        // The product has stopped having keys, so there is nothing to wait for.
        None => {
            entitlement.keys_owed = 0;
            Ok(())
        }
    }
}

fn generate(tx: &Tx, entitlement: &mut Entitlement) -> Result<()> {
    let (order_seq, product) = (entitlement.order_seq, &entitlement.product);
    let order_id = store::orders::id_of(tx.db, Some(order_seq))?.unwrap_or_default();
    let derive = |product: &str, unit| tx.shop.installation.licence_key(&order_id, product, unit);
    let former_products = possible_former_products(tx, entitlement)?;
    for unit in entitlement.units_owed_keys() {
        let mut key = derive(product, unit);
        // A change of plan takes its keys along, and the former product may come back beside them.
        while store::keys::get(tx.db, &key)?.is_some() {
            key = derive(&key, unit);
        }
        store::keys::add_to_order(tx.db, order_seq, product, unit, &key)?;
        for former in &former_products {
            store::keys::add_alias(tx.db, &key, &derive(former, unit))?;
        }
    }
    entitlement.keys_owed = 0;
    Ok(())
}

/// A key is derived from its product's id. A lost database may have made it before a rename or a change of plan,
/// and the buyer holds that key.
fn possible_former_products<'t>(tx: &Tx<'t>, owned: &Entitlement) -> Result<Vec<&'t str>> {
    let others: Vec<&str> = tx
        .shop
        .config
        .catalogue
        .all()
        .filter(|other| other.keys == Some(KeySupply::Generate) && other.id != owned.product)
        .map(|other| other.id.as_str())
        .collect();
    if others.is_empty() || !store::doubts::all(tx.db)?.is_empty() {
        return Ok(others);
    }
    // Its payment can wait for the owner long after we have caught up.
    let payments = store::payments::that_count(tx.db, owned.order_seq)?;
    if payments
        .iter()
        .any(|payment| payment.assessment.doubt.is_open())
    {
        return Ok(others);
    }
    Ok(Vec::new())
}

pub fn take_from_pool(tx: &Tx, entitlement: &mut Entitlement) -> Result<()> {
    for unit in entitlement.units_owed_keys() {
        if !store::keys::take_from_pool(tx.db, entitlement.order_seq, &entitlement.product, unit)? {
            break;
        }
        entitlement.keys_owed -= 1;
    }
    Ok(())
}

fn report_empty_pool(tx: &Tx, product: &Product, cause: &str) -> Result<()> {
    let message = format!(
        "Paid orders are waiting for keys: the pool of {} is {cause}.",
        product.name
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::EmptyPool, &product.id, message),
    )
}

/// Completes the orders that wait for keys, longest-waiting first, and returns how many.
pub fn serve_waiting(tx: &Tx, product: &Product) -> Result<usize> {
    let mut served = 0;
    while let Some(mut entitlement) = store::entitlements::first_owed_keys(tx.db, &product.id)? {
        hand_out(tx, product, &mut entitlement)?;
        store::entitlements::set_keys_owed(tx.db, &entitlement)?;
        if entitlement.keys_owed > 0 {
            return Ok(served);
        }
        change::wake_waiting(
            tx,
            &store::intents::of_order(tx.db, entitlement.order_seq)?,
            Wait::Keys,
        )?;
        terms::report_lost_time(tx, &entitlement, "its key")?;
        served += 1;
    }
    if served > 0 {
        tx.db.log(log::Level::Info, || {
            format!(
                "{}: keys went to {}",
                product.id,
                count(served, "waiting order")
            )
        });
    }
    notices::close(tx, NoticeKind::EmptyPool, &product.id)?;
    Ok(served)
}
