//! What a buyer owns, and whether it is open to them now. The buyer's page, the key check and downloads all ask here.

use super::{
    catalogue::{DownloadTerms, Product},
    term::Term,
    time::{DAY, Millis},
};

/// How long after it began a download can be finished, even if it was the last one or its time is up.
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
    pub term: Option<Term>,
    pub revoked_at: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Active,
    Ended,
    Revoked,
}

/// A number of downloads, in millionths, so that a file counts the same in whatever pieces it is fetched.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Share(pub i64);

impl Share {
    pub const WHOLE: Self = Self(1_000_000);

    pub fn of(bytes: u64, file_size: u64) -> Self {
        if bytes >= file_size {
            return Self::WHOLE;
        }
        Self((u128::from(bytes) * Self::WHOLE.0 as u128).div_ceil(file_size.into()) as i64)
    }

    /// A file that is all but fetched counts as fetched.
    fn whole_downloads(self) -> i64 {
        (self.0 + Self::WHOLE.0 / 10) / Self::WHOLE.0
    }
}

/// What a buyer has used of a product's downloads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DownloadUse {
    pub used: Share,
    pub last_at: Option<Millis>,
    /// When the owner last gave back the full count and time.
    pub renewed_at: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DownloadAccess {
    Open,
    /// Only the rest of a file that was begun lately may still be fetched.
    ToFinish,
    Closed,
}

impl DownloadUse {
    /// None if there is no limit.
    pub fn left(&self, terms: &DownloadTerms) -> Option<i64> {
        Some((terms.limit? - self.used.whole_downloads()).max(0))
    }

    /// We count bytes as they leave, and some never arrive. So finishing may take up to half a file more.
    pub fn has_room_to_finish(&self, terms: &DownloadTerms, rest: Share) -> bool {
        terms
            .limit
            .is_none_or(|limit| self.used.0 + rest.0 <= limit * Share::WHOLE.0 + Share::WHOLE.0 / 2)
    }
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
            term: product.term.map(|term| Term::until(now + term)),
            revoked_at: None,
        }
    }

    pub fn access(&self, now: Millis) -> Access {
        if self.revoked_at.is_some() {
            Access::Revoked
        } else if self.term.is_some_and(|term| term.is_over(now)) {
            Access::Ended
        } else {
            Access::Active
        }
    }

    /// The numbers, counted from 1, of the units that have no key yet.
    pub fn units_owed_keys(&self) -> std::ops::RangeInclusive<i64> {
        self.quantity - self.keys_owed + 1..=self.quantity
    }

    /// None if they last as long as access does, as is so wherever access ends.
    pub fn downloads_end_at(&self, terms: &DownloadTerms, usage: &DownloadUse) -> Option<Millis> {
        let expiry = terms.expiry.filter(|_| self.term.is_none())?;
        Some(usage.renewed_at.unwrap_or(self.granted_at) + expiry)
    }

    pub fn download_access(
        &self,
        terms: &DownloadTerms,
        usage: &DownloadUse,
        now: Millis,
    ) -> DownloadAccess {
        if self.access(now) != Access::Active {
            return DownloadAccess::Closed;
        }
        if usage.left(terms) != Some(0)
            && self
                .downloads_end_at(terms, usage)
                .is_none_or(|end| now <= end)
        {
            return DownloadAccess::Open;
        }
        if usage
            .last_at
            .is_some_and(|last| now - last <= RESUME_WINDOW)
        {
            DownloadAccess::ToFinish
        } else {
            DownloadAccess::Closed
        }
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
            term: Some(Term::until(DAY + 1)),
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
            files: vec!["a".into()],
            limit: Some(2),
            expiry: Some(30 * DAY),
            attach: false,
        };
        let spent = DownloadUse {
            used: Share(2 * Share::WHOLE.0),
            last_at: Some(0),
            renewed_at: None,
        };
        let renewed = DownloadUse {
            renewed_at: Some(30 * DAY),
            ..DownloadUse::default()
        };
        let access = |usage, now| bought().download_access(&terms, &usage, now);

        assert_eq!(
            access(DownloadUse::default(), 30 * DAY),
            DownloadAccess::Open
        );
        assert_eq!(
            access(DownloadUse::default(), 31 * DAY),
            DownloadAccess::Closed
        );
        assert_eq!(access(renewed, 31 * DAY), DownloadAccess::Open);
        assert!(
            spent.has_room_to_finish(&terms, Share::of(1, 3))
                && !spent.has_room_to_finish(&terms, Share::of(2, 3))
        );
        assert_eq!(access(spent, DAY), DownloadAccess::ToFinish);
        assert_eq!(access(spent, DAY + 1), DownloadAccess::Closed);
        let revoked = Entitlement {
            revoked_at: Some(0),
            ..bought()
        };
        assert_eq!(
            revoked.download_access(&terms, &spent, 1),
            DownloadAccess::Closed
        );
    }
}
