//! Printing: tables and sentences for people, JSON for scripts. Buyers' text never reaches a terminal raw.

use std::{
    io::{BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    time::Duration,
};

use anyhow::{Context as _, Result};
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde_json::Value;

use crate::{
    domain::text::{clip, one_line},
    views::{lists::Page, timeline::TimelineEntry},
};

pub struct Output {
    pub is_json: bool,
}

pub fn print(text: &str) -> Result<()> {
    let lines: Vec<String> = text
        .lines()
        .map(|line| one_line(line).trim_end().to_owned())
        .collect();
    Ok(writeln!(std::io::stdout(), "{}", lines.join("\n"))?)
}

impl Output {
    /// Prints `data` as JSON, or else the words for it.
    pub fn either<T: Serialize>(&self, data: &T, words: impl FnOnce(&T) -> String) -> Result<()> {
        if !self.is_json {
            return print(&words(data));
        }
        // serde_json leaves some control characters as they are; escaped, they read back the same.
        let escape = |c: char| {
            if c == '\n' || one_line(c.encode_utf8(&mut [0; 4])).starts_with(c) {
                c.to_string()
            } else {
                format!("\\u{:04x}", u32::from(c))
            }
        };
        let json = serde_json::to_string_pretty(data)?;
        Ok(writeln!(
            std::io::stdout(),
            "{}",
            if json.is_ascii() {
                json
            } else {
                json.chars().map(escape).collect()
            }
        )?)
    }

    /// `columns` name fields of the items' JSON.
    pub fn page<T: Serialize>(&self, page: &Page<T>, columns: &[&str]) -> Result<()> {
        self.either(page, |page| {
            let more = page
                .next
                .as_ref()
                .map(|next| format!("\nThere are more: add --cursor {next}"))
                .unwrap_or_default();
            if page.items.is_empty() {
                "There are none.".to_owned()
            } else {
                table(&page.items, columns) + &more
            }
        })
    }
}

/// Enough for the whole of a notice, whose last sentence says what to do.
const LONGEST_CELL: usize = 500;

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => one_line(text),
        Value::Array(values) => values.iter().map(cell).collect::<Vec<_>>().join("; "),
        Value::Object(fields) => {
            let filled = fields
                .iter()
                .map(|(name, value)| (one_line(name), cell(value)))
                .filter(|(_, text)| !text.is_empty());
            filled
                .map(|(name, text)| format!("{name}: {text}"))
                .collect::<Vec<_>>()
                .join(", ")
        }
        other => other.to_string(),
    }
}

fn grid(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .add_rows(rows)
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.to_string()
}

pub fn table<T: Serialize>(items: &[T], columns: &[&str]) -> String {
    let row = |item: &T| {
        let item = serde_json::to_value(item).unwrap_or_default();
        columns
            .iter()
            .map(|column| clip(&cell(&item[column]), LONGEST_CELL))
            .collect()
    };
    grid(
        [columns
            .iter()
            .map(|column| column.replace('_', " ").to_uppercase())
            .collect()]
        .into_iter()
        .chain(items.iter().map(row)),
    )
}

/// The named fields that hold something, one a line.
pub fn fields(item: &impl Serialize, names: &[&str]) -> String {
    let item = serde_json::to_value(item).unwrap_or_default();
    grid(
        names
            .iter()
            .map(|name| vec![name.replace('_', " "), cell(&item[name])])
            .filter(|row| !row[1].is_empty()),
    )
}

/// A table under a title, or nothing if it would be empty.
pub fn section<T: Serialize>(title: &str, items: &[T], columns: &[&str]) -> String {
    if items.is_empty() {
        String::new()
    } else {
        format!("\n\n{title}\n{}", table(items, columns))
    }
}

pub fn timeline_section(entries: &[TimelineEntry]) -> String {
    section("Timeline", entries, &["at", "title", "detail"])
}

/// Shows on a terminal, and nowhere else, that long work is going on.
pub fn progress(doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {prefix} {msg} ({elapsed})")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner()
        .with_style(style)
        .with_prefix(doing)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

pub fn while_showing<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
    let _bar = progress(doing);
    work()
}

/// A new file that only its owner can read or, with no path, standard output.
pub fn create(path: Option<&std::path::Path>) -> Result<BufWriter<Box<dyn Write>>> {
    let Some(path) = path else {
        return Ok(BufWriter::new(Box::new(std::io::stdout().lock())));
    };
    let file = std::fs::OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path);
    Ok(BufWriter::new(Box::new(file.with_context(|| {
        format!("cannot create {}", path.display())
    })?)))
}
