//! What a buyer owns, and whether it is open to them now. The buyer's page, the key check and downloads all ask here.

use super::{
    catalogue::{DownloadTerms, Product},
    time::{DAY, Millis},
};

/// How long a download can be resumed without spending another.
const RESUME_WINDOW: Millis = DAY;

/// One product of a paid order.
#[derive(Clone, Debug, PartialEq)]
pub struct Entitlement {
    pub order_seq: i64,
    pub product: String,
    /// The product's name when it was sold.
    pub name: String,
    pub quantity: i64,
    /// Units that have no licence key yet, because the pool ran out.
    pub keys_owed: i64,
    pub granted_at: Millis,
    /// None if it never ends.
    pub valid_until: Option<Millis>,
    pub revoked_at: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Active,
    Ended,
    Revoked,
}

/// What a buyer has used of a product's downloads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DownloadUse {
    pub used: i64,
    pub last_at: Option<Millis>,
    /// When the owner last gave back the full count and time.
    pub renewed_at: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DownloadAccess {
    /// It may start, and spends one download.
    Open,
    /// It goes on with one that was counted already.
    Resumed,
    Closed,
}

impl Entitlement {
    /// Every unit of a product with keys starts by being owed one.
    pub fn grant(order_seq: i64, product: &Product, quantity: i64, now: Millis) -> Self {
        Self {
            order_seq,
            product: product.id.clone(),
            name: product.name.clone(),
            quantity,
            keys_owed: if product.keys.is_some() { quantity } else { 0 },
            granted_at: now,
            valid_until: None,
            revoked_at: None,
        }
    }

    pub fn access(&self, now: Millis) -> Access {
        if self.revoked_at.is_some() {
            Access::Revoked
        } else if self.valid_until.is_some_and(|end| now > end) {
            Access::Ended
        } else {
            Access::Active
        }
    }

    /// The numbers, counted from 1, of the units that have no key yet.
    pub fn units_owed_keys(&self) -> std::ops::RangeInclusive<i64> {
        self.quantity - self.keys_owed + 1..=self.quantity
    }

    pub fn downloads_end_at(&self, terms: &DownloadTerms, usage: &DownloadUse) -> Millis {
        usage.renewed_at.unwrap_or(self.granted_at) + terms.expiry
    }

    pub fn download_access(
        &self,
        terms: &DownloadTerms,
        usage: &DownloadUse,
        is_resuming: bool,
        now: Millis,
    ) -> DownloadAccess {
        if self.access(now) != Access::Active {
            return DownloadAccess::Closed;
        }
        if is_resuming
            && usage
                .last_at
                .is_some_and(|last| now - last <= RESUME_WINDOW)
        {
            return DownloadAccess::Resumed;
        }
        if usage.used >= terms.limit || now > self.downloads_end_at(terms, usage) {
            return DownloadAccess::Closed;
        }
        DownloadAccess::Open
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bought() -> Entitlement {
        Entitlement::grant(1, &Product::default(), 1, 0)
    }

    #[test]
    fn access_lasts_to_its_end_and_a_revocation_overrides_it() {
        assert_eq!(bought().access(Millis::MAX), Access::Active);
        let for_a_day = Entitlement {
            valid_until: Some(DAY),
            ..bought()
        };
        assert_eq!(
            [for_a_day.access(DAY), for_a_day.access(DAY + 1)],
            [Access::Active, Access::Ended]
        );
        assert_eq!(
            Entitlement {
                revoked_at: Some(5),
                ..for_a_day
            }
            .access(0),
            Access::Revoked
        );
    }

    #[test]
    fn a_download_closes_at_its_limit_or_expiry_but_the_last_can_be_resumed_for_a_day() {
        let terms = DownloadTerms {
            file: "a".into(),
            limit: 2,
            expiry: 30 * DAY,
        };
        let spent = DownloadUse {
            used: 2,
            last_at: Some(0),
            renewed_at: None,
        };
        let renewed = DownloadUse {
            renewed_at: Some(30 * DAY),
            ..DownloadUse::default()
        };
        let access =
            |usage, is_resuming, now| bought().download_access(&terms, &usage, is_resuming, now);

        assert_eq!(
            access(DownloadUse::default(), false, 30 * DAY),
            DownloadAccess::Open
        );
        assert_eq!(
            access(DownloadUse::default(), false, 31 * DAY),
            DownloadAccess::Closed
        );
        assert_eq!(access(renewed, false, 31 * DAY), DownloadAccess::Open);
        assert_eq!(access(spent, false, 1), DownloadAccess::Closed);
        assert_eq!(access(spent, true, DAY), DownloadAccess::Resumed);
        assert_eq!(access(spent, true, DAY + 1), DownloadAccess::Closed);
        let revoked = Entitlement {
            revoked_at: Some(0),
            ..bought()
        };
        assert_eq!(
            revoked.download_access(&terms, &spent, true, 1),
            DownloadAccess::Closed
        );
    }
}
