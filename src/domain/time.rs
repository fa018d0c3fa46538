//! Instants and durations, both as whole milliseconds.

use jiff::{Timestamp, civil::Date, tz::Offset};

/// A duration, or an instant counted from the Unix epoch.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

const UNITS: [(&str, Millis); 5] = [
    ("d", DAY),
    ("h", HOUR),
    ("m", MINUTE),
    ("s", SECOND),
    ("ms", 1),
];
const LONGEST: Millis = 36_500 * DAY;

/// A provider's Unix time, clamped so that later arithmetic cannot overflow.
pub fn from_seconds(seconds: i64) -> Millis {
    seconds.clamp(0, 200_000_000_000) * SECOND
}

pub fn std_duration(duration: Millis) -> std::time::Duration {
    std::time::Duration::from_millis(duration.max(0).unsigned_abs())
}

/// RFC 3339 in UTC, to the second.
pub fn iso(at: Millis) -> String {
    Timestamp::from_second(at.div_euclid(SECOND))
        .unwrap_or(Timestamp::MAX)
        .to_string()
}

/// The UTC day, as `2027-01-31`.
pub fn iso_date(at: Millis) -> String {
    iso(at).split('T').take(1).collect()
}

/// Reads `30s`, `5m`, `90d` and the like.
pub fn parse_duration(text: &str) -> Result<Millis, String> {
    // In lower case, as humantime would take `5M` for five months.
    let parsed = humantime::parse_duration(&text.trim().to_ascii_lowercase());
    match parsed.map(|duration| Millis::try_from(duration.as_millis())) {
        Ok(Ok(duration)) if duration <= LONGEST => Ok(duration),
        _ => Err("write a whole number and a unit (ms, s, m, h or d), such as \"30s\"".to_owned()),
    }
}

/// The duration in its largest whole unit, such as `7m`.
pub fn rough_duration(duration: Millis) -> String {
    let (name, size) = UNITS
        .into_iter()
        .find(|(_, size)| duration >= *size)
        .unwrap_or(("s", SECOND));
    format!("{}{name}", duration.max(0) / size)
}

/// The first and last millisecond that a date (a UTC day) or an RFC 3339 time covers.
pub fn parse_period(text: &str) -> Result<(Millis, Millis), String> {
    let text = text.trim();
    if let Ok(instant) = text.parse::<Timestamp>() {
        return Ok((instant.as_millisecond(), instant.as_millisecond()));
    }
    parse_date(text)
        .and_then(|date| Offset::UTC.to_timestamp(date.into()).ok())
        .map(|start| start.as_millisecond())
        .map(|start| (start, start + DAY - 1))
        .ok_or_else(|| "write the year first, as 2027-01-31 or 2027-01-31T09:00:00Z".to_owned())
}

/// None unless it can be read in one way only, which 03/04/2027 cannot.
fn parse_date(text: &str) -> Option<Date> {
    const FORMS: [&str; 7] = [
        "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y",
    ];
    let spaced = text.replace(['-', '/', '.', ','], " ");
    let parts: Vec<&str> = spaced.split_whitespace().collect();
    if parts.len() != 3 {
        return None;
    }
    let mut readings = FORMS
        .iter()
        .filter_map(|form| Date::strptime(form, parts.join(" ")).ok())
        .filter(|date| date.year() >= 1970);
    let first = readings.next()?;
    readings.all(|other| other == first).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_read_in_any_spelling_that_has_one_meaning() {
        let clean = parse_period("2027-06-30").unwrap();
        for text in [
            "2027/6/30",
            "30.06.2027",
            "6/30/2027",
            "30-Jun-2027",
            "June 30, 2027",
        ] {
            assert_eq!(parse_period(text), Ok(clean), "{text}");
        }
        assert_eq!(parse_period("04/04/2027"), parse_period("2027-04-04"));
        for text in ["03/04/2027", "30/06/27", "46568", "2027-02-30", "2027-06"] {
            assert!(parse_period(text).is_err(), "{text}");
        }
    }

    #[test]
    fn every_documented_spelling_of_a_duration_is_read() {
        let spellings = [
            ("250ms", 250),
            ("0s", 0),
            (" 30 s", 30 * SECOND),
            ("5M", 5 * MINUTE),
            ("24h", DAY),
            ("90d", 90 * DAY),
        ];
        for (text, duration) in spellings {
            assert_eq!(parse_duration(text), Ok(duration), "{text}");
        }
        for text in ["", "5", "-1s", "soon", "36501d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
