//! Times as people and programs write them.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

/// Text that is not a time.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{found:?} is not a time; write {expected}")]
pub struct TimeError {
    found: String,
    expected: &'static str,
}

/// Which end of a range a time stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    /// The first instant that is included.
    Since,
    /// The last instant that is included: a bare date means the end of that day.
    Until,
}

/// Reads an instant: RFC 3339 and its common relatives (UTC when no zone is given), RFC 2822, or a
/// count of seconds, milliseconds, microseconds or nanoseconds since 1970.
pub fn parse_instant(text: &str) -> Result<Timestamp, TimeError> {
    let text = text.trim();
    instant_in(text, &TimeZone::UTC)
        .or_else(|| from_epoch(text))
        .ok_or_else(|| TimeError { found: crate::text::one_line(text, 60), expected: "2027-01-31T09:30:00Z" })
}

/// Reads one end of a range: an instant, a date in `zone`, or a span before `now` such as `90m` or `7d`.
pub fn parse_bound(text: &str, edge: Edge, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, TimeError> {
    let text = text.trim();
    let end_of_day = || {
        let is_bare_date = edge == Edge::Until && text.len() <= "2027-01-31".len();
        let day = text.parse::<Date>().ok().filter(|_| is_bare_date)?;
        Some(day.to_zoned_datetime(zone.clone()).ok()?.end_of_day().ok()?.timestamp())
    };
    let ago = || {
        Some(
            now.to_zoned_datetime(zone.clone())
                .checked_sub(text.parse::<Span>().ok()?.abs())
                .ok()?
                .timestamp(),
        )
    };
    end_of_day().or_else(|| instant_in(text, zone)).or_else(ago).ok_or_else(|| TimeError {
        found: crate::text::one_line(text, 60),
        expected: "2027-01-31T09:30:00Z, a date such as 2027-01-31, or a span such as 90m or 7d",
    })
}

fn instant_in(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    if let Ok(instant) = text.parse() {
        return Some(instant);
    }
    if let Ok(zoned) = jiff::fmt::rfc2822::parse(text) {
        return Some(zoned.timestamp());
    }
    let text = text.replace('/', "-").replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
    let local = || Some(text.parse::<DateTime>().ok()?.to_zoned_datetime(zone.clone()).ok()?.timestamp());
    text.parse().ok().or_else(local)
}

/// The size of the number gives the unit: 10^11 is the year 5138 in seconds, and 1973 in milliseconds.
fn from_epoch(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits_to_nanos = match whole.parse::<u64>().ok()? {
        ..100_000_000_000 => 9,
        100_000_000_000..100_000_000_000_000 => 6,
        100_000_000_000_000..100_000_000_000_000_000 => 3,
        _ => 0,
    };
    let nanos = format!("{whole}{fraction:0<digits_to_nanos$.digits_to_nanos$}");
    Timestamp::from_nanosecond(nanos.parse().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_instant_agree() {
        let expected: Timestamp = "2027-01-31T09:30:00Z".parse().unwrap();
        for text in [
            "2027-01-31 09:30:00",
            "2027-01-31t17:30+08:00",
            "2027-01-31 04:30:00 -0500",
            "2027/01/31 09:30:00 UTC",
            "Sun, 31 Jan 2027 09:30:00 GMT",
            "1801387800",
            "1801387800.000",
            "1801387800000",
            "1801387800000000000",
        ] {
            assert_eq!(parse_instant(text), Ok(expected), "{text}");
        }
        assert!(parse_instant("01/02/2027").is_err(), "day and month are ambiguous");
    }

    #[test]
    fn a_date_covers_its_whole_day_in_the_zone() {
        let zone = TimeZone::fixed(jiff::tz::offset(8));
        let now = "2027-04-10T00:00:00Z".parse().unwrap();
        let bound = |text, edge| parse_bound(text, edge, now, &zone).unwrap().to_string();
        assert_eq!(bound("2027-03-31", Edge::Since), "2027-03-30T16:00:00Z");
        assert_eq!(bound("2027-03-31", Edge::Until), "2027-03-31T15:59:59.999999999Z");
        assert_eq!(bound("90m", Edge::Since), "2027-04-09T22:30:00Z");
        assert_eq!(bound("7d", Edge::Until), "2027-04-03T00:00:00Z");
    }
}
