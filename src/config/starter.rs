//! The file that `serve` and `init` write when there is none.

const STARTER: &str = include_str!("starter.toml");
const TOKEN_PLACE: &str = "GENERATED-TOKEN";

pub fn text(admin_token: &str) -> String {
    STARTER.replace(TOKEN_PLACE, admin_token)
}

/// The admin token of a starter file that nobody has edited.
pub fn token_if_unedited(file: &str) -> Option<&str> {
    let (before, after) = STARTER.split_once(TOKEN_PLACE)?;
    file.strip_prefix(before)?
        .strip_suffix(after)
        .filter(|token| token.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
