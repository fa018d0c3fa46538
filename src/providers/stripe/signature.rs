//! The `Stripe-Signature` header.

use crate::{
    domain::{
        ids::{hmac_sha256, same_secret},
        time::{MINUTE, Millis, from_seconds, rough_duration},
    },
    providers::provider::WRONG_SECRET,
    settings::Secret,
};

const TOLERANCE: Millis = 5 * MINUTE;

fn values<'h>(header: &'h str, key: &'h str) -> impl Iterator<Item = &'h str> {
    header
        .split(',')
        .filter_map(move |pair| pair.strip_prefix(key))
}

/// In seconds. None unless there is exactly one.
pub fn time(header: &str) -> Option<i64> {
    let mut times = values(header, "t=");
    match (times.next(), times.next()) {
        (Some(only), None) => only.parse().ok(),
        _ => None,
    }
}

pub fn verify(header: &str, body: &[u8], secrets: &[Secret], now: Millis) -> Result<(), String> {
    let signed_at =
        time(header).ok_or("the Stripe-Signature header does not hold exactly one t= timestamp")?;
    let signatures: Vec<Vec<u8>> = values(header, "v1=")
        .filter_map(|digits| hex::decode(digits).ok())
        .collect();
    if signatures.is_empty() {
        return Err("the Stripe-Signature header holds no v1= signature".to_owned());
    }
    let prefix = format!("{signed_at}.");
    let signs = |secret: &Secret| {
        let expected = hmac_sha256(secret.expose().as_bytes(), &[prefix.as_bytes(), body]);
        signatures
            .iter()
            .any(|signature| same_secret(&expected, signature))
    };
    if !secrets.iter().any(signs) {
        return Err(WRONG_SECRET.to_owned());
    }
    // Like Stripe's SDKs we accept a time ahead of ours: only the holder of the secret can have signed it.
    match now - from_seconds(signed_at) {
        age if age > TOLERANCE => Err(format!(
            "the signature is right but {} old: clock skew on this machine, or a replay",
            rough_duration(age)
        )),
        _ => Ok(()),
    }
}
