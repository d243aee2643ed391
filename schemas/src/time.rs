//! Times as people and programs write them.

use jiff::civil::{Date, DateTime};
use jiff::fmt::rfc2822;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::text::one_line;

/// The ways of writing a day that have only one reading.
const DAY_FORMATS: [&str; 7] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"];

/// How far a sender's clock may be ahead of the collector's before its events count as dated ahead.
pub const MAX_CLOCK_SKEW: jiff::SignedDuration = jiff::SignedDuration::from_mins(5);

/// Whether an event's own time lay in the future when it was received. Both are nanoseconds since 1970.
pub fn is_dated_ahead(time: i64, received_at: i64) -> bool {
    i128::from(time) - i128::from(received_at) > MAX_CLOCK_SKEW.as_nanos()
}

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
    (instant_in(text, &TimeZone::UTC, Edge::Since).or_else(|| from_epoch(text)))
        .ok_or_else(|| TimeError { found: one_line(text, 60), expected: "2027-01-31T09:30:00Z" })
}

/// Reads one end of a range: an instant, a date in `zone`, or a span before `now` such as `90m` or `7d`.
pub fn parse_bound(text: &str, edge: Edge, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, TimeError> {
    let text = text.trim();
    let ago = || {
        let span = text.parse::<Span>().ok()?.abs();
        Some(now.to_zoned_datetime(zone.clone()).checked_sub(span).ok()?.timestamp())
    };
    instant_in(text, zone, edge).or_else(ago).ok_or_else(|| TimeError {
        found: one_line(text, 60),
        expected: "2027-01-31T09:30:00Z, a date such as 2027-01-31, or a span such as 90m or 7d",
    })
}

fn instant_in(text: &str, zone: &TimeZone, edge: Edge) -> Option<Timestamp> {
    if let Ok(instant) = text.parse() {
        return Some(instant);
    }
    if let Ok(zoned) = text.parse::<ZonedDateTime>().or_else(|_| rfc2822::parse(text)) {
        return Some(zoned.timestamp());
    }
    let (day, rest) = split_day(text)?;
    let words: Vec<&str> = rest.trim_start_matches(['T', 't', ',']).split_whitespace().collect();
    let (clock, offset) = match words[..] {
        [] => {
            let start = day.to_zoned_datetime(zone.clone()).ok()?;
            return Some(if edge == Edge::Until { start.end_of_day().ok()? } else { start }.timestamp());
        }
        [clock] => (clock, ""),
        [clock, "UTC" | "GMT" | "Z"] => (clock, "Z"),
        // Go puts the zone's short name after the offset.
        [clock, offset] | [clock, offset, _] if offset.starts_with(['+', '-']) => (clock, offset),
        _ => return None,
    };
    let padding = if clock.find(':') == Some(1) { "0" } else { "" };
    let standard = format!("{day}T{padding}{clock}{offset}");
    // A civil time passes over an offset or a zone in brackets, so it must not be given one.
    let local = || {
        let civil = standard.parse::<DateTime>().ok().filter(|_| !clock.contains(['[', '+', '-']))?;
        Some(civil.to_zoned_datetime(zone.clone()).ok()?.timestamp())
    };
    standard.parse().ok().or_else(|| local().filter(|_| offset.is_empty()))
}

/// The day that a text begins with, and what follows it.
fn split_day(text: &str) -> Option<(Date, &str)> {
    DAY_FORMATS.iter().find_map(|format| {
        let (fields, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        // With a short year, `01/02/27` has three readings.
        let day = fields.to_date().ok().filter(|day| day.year() >= 1000)?;
        let rest = text.get(length..)?;
        let is_whole =
            length >= "20270131".len() && (rest.is_empty() || rest.starts_with(['T', 't', ',', ' ']));
        is_whole.then_some((day, rest))
    })
}

/// The size of the number gives the unit: 10^11 is the year 5138 in seconds, and 1973 in milliseconds.
fn from_epoch(text: &str) -> Option<Timestamp> {
    // Python writes a large float with an exponent.
    let written_out = if text.contains(['e', 'E']) { &text.parse::<f64>().ok()?.to_string() } else { text };
    let (whole, fraction) = written_out.split_once('.').unwrap_or((written_out, ""));
    let digits_to_nanos = match whole.parse::<u64>().ok()? {
        _ if !fraction.bytes().all(|byte| byte.is_ascii_digit()) => return None,
        ..100_000_000_000 => 9,
        100_000_000_000..100_000_000_000_000 => 6,
        100_000_000_000_000..100_000_000_000_000_000 => 3,
        _ => 0,
    };
    // 64 bits end in 2262, which keeps `20270131093000` from passing for milliseconds.
    let nanos: i64 = format!("{whole}{fraction:0<digits_to_nanos$.digits_to_nanos$}").parse().ok()?;
    Timestamp::from_nanosecond(nanos.into()).ok()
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
            "2027/1/31 9:30",
            "2027-01-31 17:30:00 +0800 CST",
            "2027-01-31T17:30:00[Asia/Shanghai]",
            "20270131T093000",
            "31 January 2027 09:30 GMT",
            "Jan 31, 2027, 09:30",
            "1.8013878e+18",
            "1.801387800000e9",
            "1801387800",
            "1801387800.000",
            "1801387800000",
            "1801387800000000000",
        ] {
            assert_eq!(parse_instant(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn what_has_no_single_reading_is_refused() {
        for text in [
            "01/02/2027",
            "01/02/27",
            "2027-01-31 09:30 PM",
            "2027-01-31 09:30 CST",
            "2027-01-31T09:30[Nowhere]",
            "20270131093000",
            "1801387800000000000.x",
        ] {
            assert!(parse_instant(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_date_covers_its_whole_day_in_the_zone() {
        let zone = TimeZone::fixed(jiff::tz::offset(8));
        let now = "2027-04-10T00:00:00Z".parse().unwrap();
        let bound = |text, edge| parse_bound(text, edge, now, &zone).unwrap().to_string();
        assert_eq!(bound("2027-03-31", Edge::Since), "2027-03-30T16:00:00Z");
        assert_eq!(bound("2027-03-31", Edge::Until), "2027-03-31T15:59:59.999999999Z");
        assert_eq!(bound("2027/3/31", Edge::Until), bound("2027-03-31", Edge::Until));
        assert_eq!(bound("90m", Edge::Since), "2027-04-09T22:30:00Z");
        assert_eq!(bound("7d", Edge::Until), "2027-04-03T00:00:00Z");
    }
}
