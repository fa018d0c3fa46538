//! `keys import` and `keys remove`: one key a line, or the `key` column of a table.

use super::{
    BATCH, Errors, decode, pool_checks, refusal,
    table::{Column, Table, check_not_rounded, rows},
};
use crate::{
    app::goods::keys::{self, KeysImported, KeysRemoved},
    context::{App, Error, Result},
    domain::text::one_line,
    store,
};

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

/// A file's keys. They are kept as one text, as a million strings would take several times the memory.
#[derive(Default)]
struct Keys {
    one_a_line: String,
    /// The line of the file that each is on.
    lines: Vec<u32>,
}

impl Keys {
    fn add(&mut self, key: &str, line: u64) -> Result<(), String> {
        check(key)?;
        self.one_a_line.extend([key, "\n"]);
        self.lines.push(line as u32);
        Ok(())
    }

    fn iter(&self) -> std::str::Lines<'_> {
        self.one_a_line.lines()
    }

    fn batches(&self) -> impl Iterator<Item = Vec<String>> {
        let mut keys = self.iter().map(str::to_owned);
        std::iter::from_fn(move || {
            Some(Vec::from_iter(keys.by_ref().take(BATCH))).filter(|batch| !batch.is_empty())
        })
    }
}

/// Checks the whole file, and then adds its keys in batches. If that is cut short, importing it again does the rest.
pub fn import_keys(app: &App, product: &str, file: &[u8]) -> Result<KeysImported> {
    let (new_keys, ignored_columns) = read_for_pool(file)?;
    let mut imported = KeysImported {
        ignored_columns,
        ..KeysImported::default()
    };
    for batch in new_keys.batches() {
        let (product, rows) = (product.to_owned(), batch.len());
        let added = app.write_in_turn(move |tx| keys::add_to_pool(tx, &product, &batch))?;
        imported.added += added.keys;
        imported.known += rows - added.keys;
        imported.orders_completed += added.orders_completed;
    }
    imported.keys_left = app.read(|tx| Ok(store::keys::count_in_pool(tx.db, product)?))?;
    Ok(imported)
}

/// Takes the file's keys out of the pool. Those that are sold stay with their buyers.
pub fn remove_keys(app: &App, product: &str, file: &[u8]) -> Result<KeysRemoved> {
    let mut removed = KeysRemoved::default();
    for batch in read_any(file)?.batches() {
        let product = product.to_owned();
        removed =
            app.write_in_turn(move |tx| keys::remove_from_pool(tx, &product, &batch, removed))?;
    }
    if removed == KeysRemoved::default() {
        return Err(Error::invalid("file", "it holds no key"));
    }
    Ok(removed)
}

pub fn read_keys(file: &[u8]) -> Result<Vec<String>> {
    Ok(read_any(file)?.iter().map(str::to_owned).collect())
}

/// Errors never quote a key, as keys are goods.
fn read_any(file: &[u8]) -> Result<Keys> {
    let text = decode(file)?;
    let mut errors = Errors::default();
    let keys = match Table::find(&text, COLUMNS, 1)? {
        Some(table) => read_column(&table, &mut errors)?,
        None => read_lines(&text, &mut errors),
    };
    errors.finish()?;
    Ok(keys)
}

/// Whatever goes into a pool is mailed to a buyer, so doubt is a reason to refuse. Also returns the ignored columns.
fn read_for_pool(file: &[u8]) -> Result<(Keys, Vec<String>)> {
    let text = decode(file)?;
    let mut errors = Errors::default();
    let table = Table::find(&text, COLUMNS, 1)?;
    let keys = match &table {
        Some(table) => {
            pool_checks::check_unsold(table, &mut errors)?;
            read_column(table, &mut errors)?
        }
        None => read_lines(&text, &mut errors),
    };

    if table.is_none()
        && let Some(first) = keys.iter().next()
        && pool_checks::is_heading(first, keys.iter().skip(1))
    {
        errors.add(
            keys.lines[0].into(),
            "it looks like a heading and not a key; remove it, or put a line `key` above the keys",
        );
    } else {
        for position in pool_checks::odd_ones(keys.iter()) {
            errors.add(
                keys.lines[position].into(),
                "it is unlike the other keys; remove it or, if it is a key, import it by itself",
            );
        }
    }
    errors.finish()?;
    if keys.lines.is_empty() {
        return Err(Error::invalid("file", "it holds no key"));
    }
    Ok((
        keys,
        table
            .map(|table| table.ignored_columns())
            .unwrap_or_default(),
    ))
}

fn read_column(table: &Table, errors: &mut Errors) -> Result<Keys> {
    if table
        .other_columns()
        .iter()
        .any(|column| column.plain.ends_with("key"))
    {
        return Err(refusal(
            " Two columns could be `key`; remove or rename one.",
        ));
    }
    let mut keys = Keys::default();
    for row in table.rows_below() {
        let added = table
            .check(&row)
            .and_then(|()| match table.cell(&row, "key") {
                Some(key) => keys.add(&key, row.line),
                None => Ok(()),
            });
        added.unwrap_or_else(|message| errors.add(row.line, message));
    }

    let first_length = keys.iter().next().map(str::len);
    let is_like_a_key = |cell: &str| {
        !cell.contains(' ')
            && cell.contains(|c: char| c.is_ascii_digit())
            && first_length == Some(cell.len())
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

fn read_lines(text: &str, errors: &mut Errors) -> Keys {
    let mut keys = Keys::default();
    for row in rows(text, b',') {
        let parts: Vec<&str> = row
            .cells()
            .into_iter()
            .flat_map(|cell| cell.split([';', '\t']))
            .map(str::trim)
            .filter(|part| !part.is_empty())
            .collect();
        let added = match parts[..] {
            [] => Ok(()),
            // Handing a buyer the title of the list would be worse than asking.
            [key] if key.contains(char::is_whitespace) => {
                Err("it has a space, so it may be a title or a note; \
                     remove it, or put a line `key` above the keys"
                    .to_owned())
            }
            [key] => keys.add(key, row.line),
            _ => {
                Err("it has several cells; add a header row that names the `key` column".to_owned())
            }
        };
        added.unwrap_or_else(|message| errors.add(row.line, message));
    }
    keys
}

pub(super) fn check(key: &str) -> Result<(), String> {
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
