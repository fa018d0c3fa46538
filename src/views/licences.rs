//! Licence keys, as the buyer's software and the owner see them.

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    context::{Result, Tx, find},
    domain::{entitlement::Access, licence::LicenceKey, term::Term, time::iso},
    store,
};

#[derive(Default, Serialize, ToSchema)]
pub struct KeyCheck {
    valid: bool,
    /// Its order was refunded, or you disabled it.
    revoked: bool,
    expired: bool,
    product: Option<String>,
    /// The end of what was paid for. The key stays valid through any grace.
    valid_until: Option<String>,
    /// Whether it is activated on the machine that was asked about.
    #[serde(skip_serializing_if = "Option::is_none")]
    activated: Option<bool>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct MachineView {
    pub machine: String,
    pub name: Option<String>,
    pub activated_at: String,
}

/// For a key that is sold.
pub fn access(tx: &Tx, key: &LicenceKey) -> Result<(Access, Option<Term>)> {
    let owned = store::entitlements::get(tx.db, key.order_seq.unwrap_or_default(), &key.product)?;
    Ok((
        key.access(owned.as_ref(), tx.now),
        owned.and_then(|owned| owned.term),
    ))
}

/// A key that is still in its pool counts as unknown.
pub fn check(tx: &Tx, typed: &str, machine: Option<&str>) -> Result<KeyCheck> {
    let Some(key) = find::sold_key(tx, typed)? else {
        return Ok(KeyCheck::default());
    };
    let (access, term) = access(tx, &key)?;
    let activated = machine
        .map(|machine| store::activations::exists(tx.db, key.seq, machine))
        .transpose()?;
    Ok(KeyCheck {
        valid: access == Access::Active && activated != Some(false),
        revoked: access == Access::Revoked,
        expired: access == Access::Ended,
        product: Some(key.product),
        valid_until: term.map(|term| iso(term.valid_until)),
        activated,
    })
}

pub fn machines(tx: &Tx, key: &LicenceKey) -> Result<Vec<MachineView>> {
    let activations = store::activations::of_key(tx.db, key.seq)?.into_iter();
    Ok(activations
        .map(|activation| MachineView {
            machine: activation.machine,
            name: activation.name,
            activated_at: iso(activation.at),
        })
        .collect())
}

#[derive(Serialize, ToSchema)]
pub struct LicenceView {
    pub key: String,
    pub product: String,
    pub order: Option<String>,
    pub disabled: bool,
    pub machines: Vec<MachineView>,
}

pub fn view(tx: &Tx, key: &LicenceKey) -> Result<LicenceView> {
    Ok(LicenceView {
        key: key.key.clone(),
        product: key.product.clone(),
        order: store::orders::id_of(tx.db, key.order_seq)?,
        disabled: key.disabled,
        machines: machines(tx, key)?,
    })
}
