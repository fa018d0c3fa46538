//! Finding the table in a file: its separator, its header and its rows.

use std::collections::BTreeMap;

use super::refusal;
use crate::{
    context::Result,
    domain::text::{clip, one_line},
};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// A title and notes may stand above the header.
const HEADER_WITHIN: usize = 50;
const MOST_COLUMNS: usize = 200;

/// A column's name, and the other headings that mean the same.
pub type Column = (&'static str, &'static [&'static str]);

pub struct Table<'a> {
    text: &'a str,
    separator: u8,
    header: Row,
    positions: BTreeMap<&'static str, usize>,
}

pub struct OtherColumn {
    pub position: usize,
    pub heading: String,
    /// The heading in lower case, without spaces or punctuation.
    pub plain: String,
}

pub struct Row {
    pub line: u64,
    cells: csv::StringRecord,
}

/// The rows that hold anything.
pub fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text.as_bytes());
    // The text is valid UTF-8 and rows may have any length, so no record can fail.
    let records = reader
        .into_records()
        .flatten()
        .filter(|cells| cells.iter().any(|cell| !cell.trim().is_empty()));
    records.map(|cells| {
        // A record's position is where its reading began, which may be before some blank lines.
        let (byte, line) = cells
            .position()
            .map_or((0, 1), |at| (at.byte() as usize, at.line()));
        Row {
            line: line
                + text[byte..]
                    .bytes()
                    .take_while(|byte| *byte == b'\n')
                    .count() as u64,
            cells,
        }
    })
}

fn plain(heading: &str) -> String {
    heading
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

impl Row {
    pub fn cell(&self, position: usize) -> &str {
        self.cells.get(position).unwrap_or_default().trim()
    }
    /// Up to the last that holds anything.
    pub fn cells(&self) -> Vec<&str> {
        let mut cells: Vec<&str> = self.cells.iter().map(str::trim).collect();
        cells.truncate(
            cells
                .iter()
                .rposition(|cell| !cell.is_empty())
                .map_or(0, |last| last + 1),
        );
        cells
    }
}

impl<'a> Table<'a> {
    /// The first header, under any separator, that has the first `required` of `columns`.
    pub fn find(text: &'a str, columns: &[Column], required: usize) -> Result<Option<Self>> {
        let name_of = |heading: &str| {
            let heading = plain(heading);
            columns
                .iter()
                .find(|(name, others)| *name == heading || others.contains(&heading.as_str()))
                .map(|(name, _)| *name)
        };
        let is_header = |row: &Row| {
            columns[..required]
                .iter()
                .all(|(name, _)| row.cells.iter().any(|cell| name_of(cell) == Some(name)))
        };
        let headers = SEPARATORS.into_iter().filter_map(|separator| {
            Some((
                separator,
                rows(text, separator).take(HEADER_WITHIN).find(is_header)?,
            ))
        });
        let Some((separator, header)) =
            headers.min_by_key(|(_, header)| (header.line, std::cmp::Reverse(header.cells.len())))
        else {
            return Ok(None);
        };
        if header.cells.len() > MOST_COLUMNS {
            return Err(refusal(&format!(
                " It has more than {MOST_COLUMNS} columns."
            )));
        }
        let mut positions = BTreeMap::new();
        for (position, name) in header
            .cells
            .iter()
            .enumerate()
            .filter_map(|(position, cell)| Some((position, name_of(cell)?)))
        {
            if positions.insert(name, position).is_some() {
                return Err(refusal(&format!(
                    "\nline {}: two columns could be `{name}`; remove or rename one",
                    header.line
                )));
            }
        }
        Ok(Some(Self {
            text,
            separator,
            header,
            positions,
        }))
    }

    /// The columns that we have no name for.
    pub fn other_columns(&self) -> Vec<OtherColumn> {
        let mut others = Vec::new();
        for (position, heading) in self.header.cells.iter().enumerate() {
            if self.positions.values().all(|known| *known != position) {
                others.push(OtherColumn {
                    position,
                    heading: heading.trim().to_owned(),
                    plain: plain(heading),
                });
            }
        }
        others
    }

    /// The headings of those that hold anything.
    pub fn ignored_columns(&self) -> Vec<String> {
        let mut others = self.other_columns();
        others.retain(|column| {
            self.rows_below()
                .any(|row| !row.cell(column.position).is_empty())
        });
        let name = |column: OtherColumn| match column.heading.as_str() {
            "" => format!("column {}", column.position + 1),
            heading => one_line(&clip(heading, 80)),
        };
        others.into_iter().map(name).collect()
    }

    /// Files that were joined repeat their header, which is left out.
    pub fn rows_below(&self) -> impl Iterator<Item = Row> {
        let header = self.header.cells();
        rows(self.text, self.separator)
            .filter(move |row| row.line > self.header.line && row.cells() != header)
    }

    /// None if it is empty, or there is no such column.
    pub fn cell(&self, row: &Row, name: &str) -> Option<String> {
        Some(row.cell(*self.positions.get(name)?))
            .filter(|cell| !cell.is_empty())
            .map(str::to_owned)
    }

    pub fn rows_above(&self) -> impl Iterator<Item = Row> {
        rows(self.text, self.separator).take_while(|row| row.line < self.header.line)
    }

    /// Blank cells past the header are harmless, unless an unquoted `1,250.00` has pushed them there.
    fn has_too_many_cells(&self, row: &Row) -> bool {
        let after_amount = self
            .positions
            .get("amount")
            .and_then(|position| row.cells.get(position + 1));
        let may_be_split =
            after_amount.is_some_and(|cell| cell.starts_with(|c: char| c.is_ascii_digit()));
        let length = if may_be_split && self.separator == b',' {
            row.cells.len()
        } else {
            row.cells().len()
        };
        length > self.header.cells.len()
    }

    fn has_open_quote(&self, row: &Row) -> bool {
        row.cells
            .iter()
            .next_back()
            .is_some_and(|cell| cell.trim().contains('\n') && self.text.ends_with(cell))
    }

    /// Fails if the row's cells cannot be trusted to be in their columns.
    pub fn check(&self, row: &Row) -> Result<(), String> {
        if self.has_open_quote(row) {
            return Err("a quote is not closed, and takes in the rest of the file".to_owned());
        }
        if self.has_too_many_cells(row) {
            return Err(
                "it has more cells than the header; put quotes around a value that holds the \
                 separator"
                    .to_owned(),
            );
        }
        Ok(())
    }
}

/// A spreadsheet turns a long number into the like of `1.23457E+11`, and the digits are gone.
pub fn check_not_rounded(value: &str) -> Result<(), String> {
    let is_number = |text: &str| {
        !text.is_empty()
            && text
                .bytes()
                .all(|byte| byte.is_ascii_digit() || b".,".contains(&byte))
    };
    match value.split_once("E+").or_else(|| value.split_once("e+")) {
        Some((digits, exponent)) if is_number(digits) && is_number(exponent) => Err(format!(
            "a spreadsheet has rounded a value to {value}; format the column as text and save again"
        )),
        _ => Ok(()),
    }
}
