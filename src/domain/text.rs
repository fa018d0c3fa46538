//! Small helpers for text, above all for keeping other people's text inert wherever it is shown.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// At most `limit` characters.
pub fn clip(text: &str, limit: usize) -> String {
    text.chars().take(limit).collect()
}

/// One line with no control or direction-changing characters: safe for a log, terminal or header.
pub fn one_line(text: &str) -> String {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if is_active(c) { ' ' } else { c })
        .collect()
}

/// A short, inert quotation for a message.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", one_line(&clip(text, 80)))
}

/// A CSV cell that a spreadsheet will not run as a formula.
pub fn spreadsheet_cell(text: &str) -> String {
    // A spreadsheet set to split on semicolons would start a new cell at one.
    let text = one_line(text).replace(';', ",");
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}

/// `1 order`, `2 orders`.
pub fn count(number: impl TryInto<i64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(i64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Reads the name of one of an enum's variants, in any letter case.
pub fn parse_name<T: std::str::FromStr + strum::VariantNames>(text: &str) -> Result<T, String> {
    text.to_ascii_lowercase()
        .parse()
        .map_err(|_| format!("must be one of {}", T::VARIANTS.join(", ")))
}

/// Cuts short each word that is as long as a provider's id, as some of those open an order's page.
pub fn shorten_ids(text: &str) -> String {
    const SHORTEST_ID: usize = 20;
    let mut shortened = String::new();
    for word in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let id = word.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        if id.len() < SHORTEST_ID {
            shortened += word;
        } else {
            shortened += &format!("{}…{}", clip(id, 8), &word[id.len()..]);
        }
    }
    shortened
}

/// A sentence to end an import's report with, or nothing.
pub fn columns_not_read(headings: &[String]) -> String {
    if headings.is_empty() {
        String::new()
    } else {
        format!(" Columns that were not read: {}.", headings.join(", "))
    }
}

/// In small letters, with no accents and single spaces, for finding a text however it is typed.
pub fn fold(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    words
        .join(" ")
        .nfd()
        .filter(|c| !is_combining_mark(*c))
        .flat_map(char::to_lowercase)
        .collect()
}

/// With a capital first letter.
pub fn sentence(text: &str) -> String {
    text.chars()
        .take(1)
        .flat_map(char::to_uppercase)
        .chain(text.chars().skip(1))
        .collect()
}
