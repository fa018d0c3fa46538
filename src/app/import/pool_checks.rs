//! What must not go into a pool: keys that look sold, and lines that are unlike the rest.

use super::{Errors, refusal, table::Table};
use crate::{
    context::Result,
    domain::{ids::check_email, text::quoted},
};

/// Parts of the headings that an export of sales has, and a list of fresh keys does not.
const SIGNS_OF_SALE: &[&str] = &[
    "email",
    "buyer",
    "customer",
    "purchase",
    "order",
    "sale",
    "sold",
    "used",
    "redeem",
    "claimed",
    "activated",
    "assigned",
    "owner",
    "user",
    "refund",
    "revoked",
    "disabled",
    "status",
    "state",
];
/// What such a column holds for a key that is still free.
const MEANS_FREE: &[&str] = &[
    "",
    "0",
    "no",
    "false",
    "unused",
    "unsold",
    "available",
    "free",
    "new",
];

pub fn check_unsold(table: &Table, errors: &mut Errors) -> Result<()> {
    for column in table.other_columns() {
        let is_about_sales = SIGNS_OF_SALE.iter().any(|sign| column.plain.contains(sign));
        let is_about_products = column.plain.starts_with("product");
        let mut first_value = None;
        for row in table.rows_below() {
            let value = row.cell(column.position).to_lowercase();
            if (is_about_sales && !MEANS_FREE.contains(&value.as_str()))
                || check_email(&value).is_ok()
            {
                let heading = quoted(&column.heading);
                errors.add(
                    row.line,
                    format!(
                        "its {heading} suggests that this key was sold; \
                         keep only unsold keys, and remove that column"
                    ),
                );
            } else if is_about_products
                && !value.is_empty()
                && *first_value.get_or_insert(value.clone()) != value
            {
                let heading = quoted(&column.heading);
                return Err(refusal(&format!(
                    " Its column {heading} names several products; \
                     import each one's keys by itself."
                )));
            }
        }
    }
    Ok(())
}

/// The same length, with its dashes and other marks in the same places.
fn has_same_shape(one: &str, other: &str) -> bool {
    let shape = |c: char| if c.is_alphanumeric() { 'x' } else { c };
    one.chars().map(shape).eq(other.chars().map(shape))
}

fn is_alike(one: &str, other: &str) -> bool {
    let is_text = |c: &char| !c.is_ascii_digit();
    // KEY-9 is like KEY-10.
    has_same_shape(one, other)
        || one
            .chars()
            .filter(is_text)
            .eq(other.chars().filter(is_text))
}

fn has_small_letters(key: &str) -> bool {
    key.contains(char::is_lowercase)
}

/// The positions of the keys that differ from a clear majority.
pub fn odd_ones<'k>(keys: impl Iterator<Item = &'k str> + Clone) -> Vec<usize> {
    // The majority vote of Boyer and Moore, which needs no memory for each shape.
    let (mut usual, mut lead) = ("", 0);
    for key in keys.clone() {
        if lead == 0 {
            usual = key;
        }
        lead += if is_alike(key, usual) { 1 } else { -1 };
    }

    let total = keys.clone().count();
    let is_clear_majority = |count: usize| count >= 2 && count * 3 >= total * 2;
    let has_usual_shape =
        is_clear_majority(keys.clone().filter(|key| is_alike(key, usual)).count());
    let is_in_capitals =
        is_clear_majority(keys.clone().filter(|key| !has_small_letters(key)).count());
    let is_odd = |key: &str| {
        (has_usual_shape && !is_alike(key, usual)) || (is_in_capitals && starts_with_a_word(key))
    };
    keys.enumerate()
        .filter(|(_, key)| is_odd(key))
        .map(|(position, _)| position)
        .collect()
}

/// Such as `Batch`.
fn starts_with_a_word(text: &str) -> bool {
    let word = text
        .split(|c: char| !c.is_alphabetic())
        .next()
        .unwrap_or_default();
    word.len() >= 4 && word.chars().skip(1).all(char::is_lowercase)
}

/// Whether the first line is a word that the keys below it do not start with, or lacks the digits that they have.
pub fn is_heading<'k>(first: &str, rest: impl Iterator<Item = &'k str> + Clone) -> bool {
    let has_digit = |text: &str| text.contains(|c: char| c.is_ascii_digit());
    let differs = |key: &&str| {
        let lacks_digits = !has_digit(first) && has_digit(key);
        !is_alike(first, key)
            && (lacks_digits || (starts_with_a_word(first) && !starts_with_a_word(key)))
    };
    rest.clone().filter(differs).count() * 2 > rest.count()
}
