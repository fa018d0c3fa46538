//! Which source is which. A name in the configuration is only a label, and may change.

use std::cmp::Reverse;

use super::time::Millis;

/// A source's identity in the database. It outlives renames and new keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceId(pub i64);

/// All that a source can be recognised by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceProfile {
    pub name: String,
    pub provider: String,
    /// The store or account, where the configuration names it.
    pub account: Option<String>,
    /// Fingerprints of its API key and signing secrets.
    pub credentials: Vec<String>,
}

/// The labels that a merchant has put on a checkout, by which shops that share an account are told apart.
pub type Marks = std::collections::BTreeMap<String, String>;

/// A source's settings that bear on judging its payments.
#[derive(Clone, Copy, Debug, Default)]
pub struct SourcePolicy {
    /// Payments from before this were probably delivered by hand.
    pub since: Millis,
    /// Its payments are made with no real money.
    pub is_test: bool,
    pub allow_discounts: bool,
    pub allow_zero_conf: bool,
    /// Payments that name no order and no product of ours go to the ledger alone.
    pub ignores_unmatched: bool,
    /// One of its payments has come through a checkout.
    pub has_checkouts: bool,
    /// Its provider may share our machine, and be put back with us.
    pub is_self_hosted: bool,
    pub wording: Wording,
}

/// A provider's own words, for the notes on its held payments.
#[derive(Clone, Copy, Debug)]
pub struct Wording {
    /// The provider's name in a sentence.
    pub provider: &'static str,
    /// Why a subscription's first payment may not be found.
    pub unjoined_cause: &'static str,
}

impl Default for Wording {
    fn default() -> Self {
        Self {
            provider: "the provider",
            unjoined_cause: "",
        }
    }
}

/// For each configured source, the position in `known` of the source that it is, if any.
pub fn recognise(configured: &[SourceProfile], known: &[SourceProfile]) -> Vec<Option<usize>> {
    let mut pairs = Vec::new();
    for (new, profile) in configured.iter().enumerate() {
        for (old, record) in known.iter().enumerate() {
            let evidence = Evidence::between(profile, record);
            if evidence != Evidence::default() {
                pairs.push((evidence, new, old));
            }
        }
    }
    pairs.sort_by_key(|(evidence, ..)| Reverse(*evidence));

    let mut found = vec![None; configured.len()];
    for (_, new, old) in pairs {
        if found[new].is_none() && !found.contains(&Some(old)) {
            found[new] = Some(old);
        }
    }
    found
}

/// Signs that two profiles are of one source, strongest first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    same_account: bool,
    shares_credentials: bool,
    same_name: bool,
    /// Tells apart two sources that share an API key and not a signing secret.
    shared_credential_count: usize,
}

impl Evidence {
    fn between(new: &SourceProfile, old: &SourceProfile) -> Self {
        if new.provider != old.provider {
            return Self::default();
        }
        let same_name = new.name == old.name;
        if new.account != old.account {
            // One key can open several stores, so it proves nothing here.
            return Self {
                same_name,
                ..Self::default()
            };
        }
        let shared = new
            .credentials
            .iter()
            .filter(|credential| old.credentials.contains(credential))
            .count();
        Self {
            same_account: new.account.is_some(),
            shares_credentials: shared > 0,
            same_name,
            shared_credential_count: shared,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(name: &str, account: Option<&str>, credentials: &[&str]) -> SourceProfile {
        SourceProfile {
            name: name.to_owned(),
            provider: "acme".to_owned(),
            account: account.map(str::to_owned),
            credentials: credentials.iter().map(ToString::to_string).collect(),
        }
    }

    #[test]
    fn a_source_survives_a_new_name_or_a_new_key_but_not_both() {
        let known = [profile("shop", None, &["key"])];
        assert_eq!(
            recognise(&[profile("cards", None, &["key"])], &known),
            [Some(0)]
        );
        assert_eq!(
            recognise(&[profile("shop", None, &["other"])], &known),
            [Some(0)]
        );
        assert_eq!(
            recognise(&[profile("cards", None, &["other"])], &known),
            [None]
        );
    }

    #[test]
    fn a_named_store_is_known_whatever_else_changes_and_a_shared_key_joins_no_two_stores() {
        let known = [profile("shop", Some("A"), &["key"])];
        assert_eq!(
            recognise(&[profile("coins", Some("A"), &["other"])], &known),
            [Some(0)]
        );
        assert_eq!(
            recognise(&[profile("coins", Some("B"), &["key"])], &known),
            [None]
        );
    }

    #[test]
    fn swapped_names_follow_their_keys() {
        let known = [profile("a", None, &["1"]), profile("b", None, &["2"])];
        let swapped = [profile("a", None, &["2"]), profile("b", None, &["1"])];
        assert_eq!(recognise(&swapped, &known), [Some(1), Some(0)]);
    }

    #[test]
    fn a_second_source_with_the_same_key_is_new() {
        let known = [profile("south", None, &["key"])];
        let both = [
            profile("north", None, &["key"]),
            profile("south", None, &["key"]),
        ];
        assert_eq!(recognise(&both, &known), [None, Some(0)]);
    }

    #[test]
    fn another_provider_under_the_same_name_is_new() {
        let other = SourceProfile {
            provider: "other".to_owned(),
            ..profile("shop", None, &["key"])
        };
        assert_eq!(
            recognise(&[other], &[profile("shop", None, &["key"])]),
            [None]
        );
    }
}
