//! A sold key's life: its machines, and disabling or replacing it.

use serde::Deserialize;

use crate::{
    context::{Error, Result, Tx, find},
    domain::{
        catalogue::KeySupply,
        entitlement::Access,
        licence::{self, LicenceKey},
    },
    store::{self, activations::Activation},
    views,
};

#[derive(Clone, Deserialize)]
pub struct MachineRequest {
    pub key: String,
    pub machine: String,
    /// For the buyer to know the machine by.
    pub name: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Done,
    NotValid,
    PastTheLimit,
}

impl MachineRequest {
    pub fn check(&self) -> Result<()> {
        licence::check_machine(&self.machine)
            .map_err(|message| Error::invalid("machine", message))?;
        if let Some(name) = self.name.as_deref().filter(|name| !name.is_empty()) {
            licence::check_machine(name).map_err(|message| Error::invalid("name", message))?;
        }
        Ok(())
    }
}

/// The count and the new machine are in one transaction, so the limit holds under races.
pub fn activate(tx: &Tx, request: &MachineRequest) -> Result<Verdict> {
    let Some(key) = find::sold_key(tx, &request.key)? else {
        return Ok(Verdict::NotValid);
    };
    if views::licences::access(tx, &key)?.0 != Access::Active {
        return Ok(Verdict::NotValid);
    }
    if store::activations::exists(tx.db, key.seq, &request.machine)? {
        return Ok(Verdict::Done);
    }
    let limit = tx
        .shop
        .config
        .catalogue
        .for_sale_or_discontinued(&key.product)
        .and_then(|product| product.activations);
    if !licence::has_room(store::activations::count(tx.db, key.seq)?, limit) {
        return Ok(Verdict::PastTheLimit);
    }
    let name = request.name.clone().filter(|name| !name.is_empty());
    store::activations::add(
        tx.db,
        key.seq,
        &Activation {
            machine: request.machine.clone(),
            name,
            at: tx.now,
        },
    )?;
    Ok(Verdict::Done)
}

pub fn deactivate(tx: &Tx, request: &MachineRequest) -> Result<Verdict> {
    match find::sold_key(tx, &request.key)? {
        Some(key) if views::licences::access(tx, &key)?.0 == Access::Active => {
            store::activations::remove(tx.db, key.seq, &request.machine)?;
            Ok(Verdict::Done)
        }
        _ => Ok(Verdict::NotValid),
    }
}

/// From the page of the order whose link holds `token`.
pub fn free_machine(tx: &Tx, token: &str, key: &str, machine: &str) -> Result<()> {
    let order = find::order_by_token(tx, token)?;
    if let Some(key) = store::keys::get(tx.db, key)?.filter(|key| key.order_seq == Some(order.seq))
    {
        store::activations::remove(tx.db, key.seq, machine)?;
    }
    Ok(())
}

fn sold(tx: &Tx, typed: &str) -> Result<LicenceKey> {
    find::sold_key(tx, typed)?.ok_or_else(|| Error::NotFound("no buyer has that key".to_owned()))
}

#[derive(Clone, Copy, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyAction {
    Disable,
    Enable,
    Replace,
}

/// Returns the key or, if it was replaced, the new one.
pub fn act(tx: &Tx, typed: &str, action: KeyAction) -> Result<LicenceKey> {
    match action {
        KeyAction::Disable => set_disabled(tx, typed, true),
        KeyAction::Enable => set_disabled(tx, typed, false),
        KeyAction::Replace => replace(tx, typed),
    }
}

impl KeyAction {
    pub fn outcome(self, key: &str) -> String {
        match self {
            Self::Disable => "The key is disabled.".to_owned(),
            Self::Enable => "The key is enabled.".to_owned(),
            Self::Replace => format!(
                "The old key is disabled. The new one is {key}, and is on the buyer's page. \
                 Send the order again to mail it."
            ),
        }
    }
}

fn set_disabled(tx: &Tx, typed: &str, disabled: bool) -> Result<LicenceKey> {
    let key = sold(tx, typed)?;
    store::keys::set_disabled(tx.db, key.seq, disabled)?;
    Ok(LicenceKey { disabled, ..key })
}

/// Gives the order a new key, with no machines, and disables the old one. Returns the new one.
fn replace(tx: &Tx, typed: &str) -> Result<LicenceKey> {
    let old = sold(tx, typed)?;
    let (Some(order_seq), Some(unit)) = (old.order_seq, old.unit) else {
        return Err(Error::Conflict(
            "that key is on no order: it was replaced already, or a restore lost its order"
                .to_owned(),
        ));
    };
    store::keys::retire_and_disable(tx.db, old.seq)?;
    let supply = tx
        .shop
        .config
        .catalogue
        .for_sale_or_discontinued(&old.product)
        .and_then(|product| product.keys);
    if supply != Some(KeySupply::Pool) {
        let new = tx.shop.installation.licence_key(&old.key, &old.product, 0);
        store::keys::add_to_order(tx.db, order_seq, &old.product, unit, &new)?;
    } else if store::keys::is_pool_frozen(tx.db, &old.product)?
        || !store::keys::take_from_pool(tx.db, order_seq, &old.product, unit)?
    {
        return Err(Error::Conflict(format!(
            "the pool of {} has no key to give; add some, or disable this one meanwhile",
            old.product
        )));
    }
    let keys = store::keys::of_order(tx.db, order_seq)?;
    let new = keys
        .into_iter()
        .find(|key| key.product == old.product && key.unit == old.unit);
    new.ok_or_else(|| Error::no_such("key of product", &old.product))
}
