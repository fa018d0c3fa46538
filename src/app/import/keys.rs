//! `keys import`: one key a line, or the `key` column of a table.

use std::sync::Arc;

use super::{
    Errors, decode, refusal,
    table::{Column, Table, check_not_rounded, rows},
};
use crate::{context::Result, domain::text::one_line};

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
        "cdkey",
        "activationkey",
        "activationcode",
        "code",
        "codes",
    ],
)];

/// Errors never quote a key, as keys are goods.
pub fn read_keys(file: &[u8]) -> Result<Arc<[String]>> {
    let text = decode(file)?;
    let mut errors = Errors::default();
    let keys = match Table::find(&text, COLUMNS, 1)? {
        Some(table) => read_column(&table, &mut errors)?,
        None => read_lines(&text, &mut errors)?,
    };
    errors.finish()?;
    Ok(keys.into())
}

fn read_column(table: &Table, errors: &mut Errors) -> Result<Vec<String>> {
    if table
        .other_headings()
        .any(|heading| heading.ends_with("key"))
    {
        return Err(refusal(
            " Two columns could be `key`; remove or rename one.",
        ));
    }
    let mut keys = Vec::new();
    table.each_row(errors, |_, cell| {
        cell("key").map_or(Ok(()), |key| check(&key).map(|()| keys.push(key)))
    });
    let is_like_a_key = |cell: &str| {
        !cell.contains(' ')
            && has_digit(cell)
            && keys.first().is_some_and(|key| key.len() == cell.len())
    };
    for row in table
        .rows_above()
        .filter(|row| matches!(row.cells()[..], [cell] if is_like_a_key(cell)))
    {
        errors.add(
            row.line,
            "it looks like a key but is above the header; move the header to the top",
        );
    }
    Ok(keys)
}

fn read_lines(text: &str, errors: &mut Errors) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    for row in rows(text, b',') {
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
            [key] if key.contains(char::is_whitespace) => {
                Err("it has a space, so it may be a title or a note; remove it, or put a line `key` above the keys"
                    .to_owned())
            }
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
    Ok(keys)
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// A plain word above keys that mostly have digits and another length.
fn is_heading(first: &str, rest: &[String]) -> bool {
    let unlike = rest
        .iter()
        .filter(|key| key.len() != first.len() && has_digit(key))
        .count();
    !has_digit(first) && unlike * 2 > rest.len()
}

fn check(key: &str) -> Result<(), String> {
    if key.len() > LONGEST_KEY || one_line(key) != key {
        return Err(format!(
            "a key is one line of at most {LONGEST_KEY} bytes; look for a stray quote"
        ));
    }
    if !key.contains(char::is_alphanumeric) {
        return Err("it has no letter or digit, so it is not a key".to_owned());
    }
    check_not_rounded(key)
}
