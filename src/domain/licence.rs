//! Whether a licence key works, and on which machines.

use super::{
    entitlement::{Access, Entitlement},
    text::one_line,
    time::Millis,
};

pub const LONGEST_MACHINE: usize = 200;
/// For a product with no limit of its own, so that one key cannot fill the disk.
const MOST_MACHINES: i64 = 1000;

#[derive(Clone)]
pub struct LicenceKey {
    pub seq: i64,
    pub key: String,
    pub product: String,
    pub order_seq: Option<i64>,
    /// Which of its order's units it is for, counted from 1.
    pub unit: Option<i64>,
    /// It was sold, but is on no order: a restore has lost that order, or the key was replaced.
    pub retired: bool,
    pub disabled: bool,
}

impl LicenceKey {
    pub fn is_sold(&self) -> bool {
        self.order_seq.is_some() || self.retired
    }

    /// For a key that is sold. `owned` is its order's entitlement.
    pub fn access(&self, owned: Option<&Entitlement>, now: Millis) -> Access {
        match owned {
            _ if self.disabled => Access::Revoked,
            None => Access::Active,
            // A subscription has been cut down to fewer seats.
            Some(owned) if owned.revoked_at.is_none() && self.unit > Some(owned.quantity) => {
                Access::Ended
            }
            Some(owned) => owned.access(now),
        }
    }
}

/// For a machine's id or its name.
pub fn check_machine(text: &str) -> Result<(), String> {
    if text.trim().is_empty() || text.chars().count() > LONGEST_MACHINE || one_line(text) != text {
        return Err(format!(
            "must be 1 to {LONGEST_MACHINE} characters on one line"
        ));
    }
    Ok(())
}

pub fn has_room(machines: i64, limit: Option<i64>) -> bool {
    machines < limit.unwrap_or(MOST_MACHINES)
}
