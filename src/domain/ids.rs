//! Identifiers: checking the ones we are given, and deriving the ones we hand out.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::text::one_line;

pub const LONGEST_ORDER_ID: usize = 200;
pub const INTENT_KEY_PREFIX: &str = "po_";
pub const BUY_PAGE_ORDER: &str = "buy";
const PAGE_TAG_BYTES: usize = 18;
/// Crockford's base 32, which has no letters that pass for digits.
const KEY_ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

pub fn hmac_sha256(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes keys of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().into()
}

/// Compares in constant time.
pub fn same_secret(ours: &[u8], theirs: &[u8]) -> bool {
    ours.ct_eq(theirs).into()
}

pub fn check_order_id(id: &str) -> Result<(), String> {
    if id.is_empty()
        || id.chars().count() > LONGEST_ORDER_ID
        || id.trim() != id
        || one_line(id) != id
    {
        return Err(format!(
            "must be 1 to {LONGEST_ORDER_ID} characters on one line, with no space at either end"
        ));
    }
    Ok(())
}

/// Whether it has the form of the ids that buy pages give their orders.
pub fn is_buy_page_id(id: &str) -> bool {
    id.split_once('-').is_some_and(|(kind, digits)| {
        kind == BUY_PAGE_ORDER && digits.len() == 16 && hex::decode(digits).is_ok()
    })
}

/// Whether a provider's id is safe to put in a URL path, a log line or a file name.
pub fn is_plain_id(id: &str) -> bool {
    (1..=255).contains(&id.len())
        && id
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

pub fn check_email(email: &str) -> Result<(), String> {
    let is_address = email.parse::<lettre::Address>().is_ok() && one_line(email) == email;
    if is_address {
        Ok(())
    } else {
        Err("is not an email address".to_owned())
    }
}

/// A licence key without what people get wrong: spaces, dashes, letter case, and letters that pass for digits.
pub fn fold_key(typed: &str) -> String {
    let is_filler = |c: &char| {
        c.is_whitespace()
            || matches!(
                c,
                '-' | '\u{ad}' | '\u{200b}'..='\u{2015}' | '\u{2212}' | '\u{feff}'
            )
    };
    let plain = |c: char| match c.to_ascii_uppercase() {
        'I' | 'L' => '1',
        'O' => '0',
        c => c,
    };
    typed.chars().filter(|c| !is_filler(c)).map(plain).collect()
}

/// The typed key in the form of one that we generate.
pub fn as_generated_key(typed: &str) -> String {
    let characters: Vec<char> = fold_key(typed).chars().collect();
    characters
        .chunks(5)
        .map(String::from_iter)
        .collect::<Vec<_>>()
        .join("-")
}

/// The random secret made with the database. All that is derived from it survives a restore.
#[derive(Clone)]
pub struct InstallationSecret(pub [u8; 32]);

impl InstallationSecret {
    fn derive(&self, purpose: &str, parts: &[&str]) -> [u8; 32] {
        // Only the last part can hold a NUL, so two different lists never join into the same text.
        hmac_sha256(
            &self.0,
            &[purpose.as_bytes(), b"\0", parts.join("\0").as_bytes()],
        )
    }

    /// Tells installations apart without giving the secret away.
    pub fn fingerprint(&self) -> String {
        hex::encode(&self.derive("fingerprint", &[])[..8])
    }

    /// Lets a source be recognised by its key or secret without storing either.
    pub fn credential_fingerprint(&self, credential: &str) -> String {
        hex::encode(&self.derive("credential", &[credential])[..8])
    }

    pub fn idempotency_key(&self, lane: &str, subject: &str) -> String {
        format!(
            "{INTENT_KEY_PREFIX}{}",
            hex::encode(&self.derive("intent", &[lane, subject])[..16])
        )
    }

    /// For an order that nobody has named, such as `gift-0123456789abcdef`.
    pub fn order_id(&self, kind: &str, parts: &[&str]) -> String {
        format!("{kind}-{}", hex::encode(&self.derive("order", parts)[..8]))
    }

    /// A signature followed by the order id, so that a page needs no stored token.
    pub fn page_token(&self, order_id: &str) -> String {
        let tag = self.derive("page", &[order_id]);
        BASE64_URL_SAFE_NO_PAD.encode([&tag[..PAGE_TAG_BYTES], order_id.as_bytes()].concat())
    }

    pub fn order_of_token(&self, token: &str) -> Option<String> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).ok()?;
        let order_id = str::from_utf8(bytes.get(PAGE_TAG_BYTES..)?).ok()?;
        if same_secret(self.page_token(order_id).as_bytes(), token.as_bytes()) {
            Some(order_id.to_owned())
        } else {
            None
        }
    }

    /// Five groups of five characters: 125 bits.
    pub fn licence_key(&self, order_id: &str, product: &str, unit: i64) -> String {
        let bytes = self.derive("licence", &[order_id, product, &unit.to_string()]);
        let group = |bytes: &[u8]| {
            bytes
                .iter()
                .map(|byte| char::from(KEY_ALPHABET[usize::from(byte % 32)]))
                .collect()
        };
        bytes[..25]
            .chunks(5)
            .map(group)
            .collect::<Vec<String>>()
            .join("-")
    }
}
