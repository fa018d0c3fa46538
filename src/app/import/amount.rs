//! Amounts as people write them. What could be read in two ways is refused.

use crate::domain::{money::usual_decimals, text::quoted};

/// The amount as plain digits with an optional point.
pub fn plain_amount(written: &str, currency: &str) -> Result<String, String> {
    let currency = currency.to_ascii_uppercase();
    let symbol = iso_currency::Currency::from_code(&currency)
        .map(|known| known.symbol().to_string().to_uppercase())
        .unwrap_or_default();
    let bare = [&currency, &symbol]
        .into_iter()
        .fold(written.to_uppercase(), |text, sign| {
            text.strip_prefix(sign.as_str())
                .or_else(|| text.strip_suffix(sign.as_str()))
                .unwrap_or(&text)
                .trim()
                .to_owned()
        });
    let not_an_amount = || format!("{} is not an amount in {currency}", quoted(written));

    if bare.contains("E+") || bare.contains("E-") {
        return Err(format!(
            "a spreadsheet may have rounded {}; format the column as a number or text",
            quoted(written)
        ));
    }
    let groups: Vec<&str> = bare
        .split(['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’'])
        .collect();
    let marks: Vec<char> = bare.chars().filter(|c| !c.is_ascii_digit()).collect();
    if !groups
        .iter()
        .all(|group| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit()))
    {
        return Err(not_an_amount());
    }
    let is_grouped = |whole: &[&str]| match whole {
        [first, rest @ ..] => {
            rest.is_empty()
                || (first.len() <= 3
                    && !first.starts_with('0')
                    && rest.iter().all(|group| group.len() == 3))
        }
        [] => false,
    };
    let has_fraction = match marks[..] {
        // A point is plainly decimal in a currency that is written with three or more decimals.
        ['.']
            if currency != "SATS"
                && usual_decimals(&currency).is_none_or(|decimals| decimals >= 3) =>
        {
            true
        }
        ['.' | ','] if is_grouped(&groups) => {
            let (thousands, fraction) = (groups.concat(), groups.join("."));
            let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
            return Err(format!(
                "{} is ambiguous: it could mean {thousands} or {fraction}; \
                 write it without a thousands separator",
                quoted(written)
            ));
        }
        [.., before, last] => last != before && matches!(last, '.' | ','),
        [last] => matches!(last, '.' | ','),
        [] => false,
    };
    let (whole, fraction) = groups.split_at(groups.len() - usize::from(has_fraction));
    let grouping = &marks[..whole.len() - 1];
    if !is_grouped(whole) || grouping.iter().any(|mark| *mark != grouping[0]) {
        return Err(not_an_amount());
    }
    Ok([whole.concat().as_str()]
        .iter()
        .chain(fraction)
        .copied()
        .collect::<Vec<_>>()
        .join("."))
}
