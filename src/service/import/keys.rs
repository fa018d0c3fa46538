//! `keys import`: one key a line, or the `key` column of a table.

use super::{
    Errors, decode, refusal,
    table::{Column, Table, check_not_rounded, rows},
};
use crate::{domain::text::one_line, service::Result};

const LONGEST_KEY: usize = 4096;
const COLUMNS: &[Column] = &[(
    "key",
    &[
        "keys",
        "licencekey",
        "licensekey",
        "licencekeys",
        "licensekeys",
        "licence",
        "license",
        "serial",
        "serialnumber",
        "productkey",
        "code",
        "codes",
    ],
)];

/// Errors never quote a key, as keys are goods.
pub fn read_keys(file: &[u8]) -> Result<Vec<String>> {
    let text = decode(file)?;
    let (mut errors, mut keys) = (Errors::default(), Vec::new());
    match Table::find(&text, COLUMNS, 1)? {
        Some(table) => table
            .each_row(&mut errors, |_, cell| cell("key").map_or(Ok(()), |key| check(&key).map(|()| keys.push(key)))),
        None => {
            for row in rows(&text, b',') {
                let parts: Vec<&str> = row
                    .cells()
                    .into_iter()
                    .flat_map(|cell| cell.split([';', '\t']))
                    .map(str::trim)
                    .filter(|part| !part.is_empty())
                    .collect();
                let checked = match parts[..] {
                    [] => Ok(()),
                    // Handing a buyer the title of the list would be worse than asking.
                    [key] if key.contains(char::is_whitespace) => Err(
                        "it has a space, so it may be a title or a note; remove it, or put a line `key` above the keys"
                            .to_owned(),
                    ),
                    [key] => check(key).map(|()| keys.push(key.to_owned())),
                    _ => Err("it has several cells; add a header row that names the `key` column".to_owned()),
                };
                checked.unwrap_or_else(|message| errors.add(row.line, message));
            }
            if let [first, rest @ ..] = keys.as_slice()
                && is_heading(first, rest)
            {
                return Err(refusal(
                    " Its first line looks like a heading and not a key; remove it, or put a line `key` above the keys.",
                ));
            }
        }
    }
    errors.finish()?;
    Ok(keys)
}

/// A plain word above keys that all have digits and another length.
fn is_heading(first: &str, rest: &[String]) -> bool {
    let is_unlike = |key: &String| key.len() != first.len() && key.contains(|c: char| c.is_ascii_digit());
    !rest.is_empty() && !first.contains(|c: char| c.is_ascii_digit()) && rest.iter().all(is_unlike)
}

fn check(key: &str) -> Result<(), String> {
    if key.len() > LONGEST_KEY || one_line(key) != key {
        return Err(format!("a key is one line of at most {LONGEST_KEY} bytes; look for a stray quote"));
    }
    if !key.contains(char::is_alphanumeric) {
        return Err("it has no letter or digit, so it is not a key".to_owned());
    }
    check_not_rounded(key)
}
