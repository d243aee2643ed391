//! Times as people and programs write them.

use jiff::civil::{Date, DateTime};
use jiff::fmt::friendly::{Designator, Spacing, SpanPrinter};
use jiff::fmt::rfc2822;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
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

/// Text that is not a time zone.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{found:?} is not a time zone; write it like Asia/Shanghai, UTC+8 or -05:30")]
pub struct ZoneError {
    found: String,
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
    let ago = || Some(now.to_zoned_datetime(zone.clone()).checked_sub(span_of(text)?).ok()?.timestamp());
    // In a URL, a plus sign that was not escaped arrives as a space.
    let with_plus = || {
        let (time, offset) = text.split_once(' ').filter(|(time, _)| time.contains(':'))?;
        format!("{time}+{offset}").parse().ok()
    };
    instant_in(text, zone, edge).or_else(ago).or_else(with_plus).ok_or_else(|| TimeError {
        found: one_line(text, 60),
        expected: "2027-01-31T09:30:00Z, a date such as 2027-01-31, or a span such as 90m or 7d",
    })
}

/// Says what `since` and `until` were taken to mean, such as `from 2027-01-31 09:24:00 UTC (6 minutes ago) to now`.
/// `None` if neither is given.
pub fn describe_period(
    since: Option<&str>,
    until: Option<&str>,
    now: Timestamp,
    zone: &TimeZone,
) -> Result<Option<String>, TimeError> {
    let read = |text: Option<&str>, edge| {
        let Some(text) = text.map(str::trim).filter(|text| !text.is_empty()) else { return Ok(None) };
        let time = parse_bound(text, edge, now, zone)?;
        let printer =
            SpanPrinter::new().designator(Designator::Verbose).spacing(Spacing::BetweenUnitsAndDesignators);
        let ago = span_of(text).map(|span| {
            let months = text.strip_suffix('m').filter(|count| count.parse::<u8>().is_ok());
            let months = months.map(|count| format!("; for months, write {count}mo")).unwrap_or_default();
            format!(" ({} ago{months})", printer.span_to_string(&span))
        });
        Ok(Some((time, format!("{}{}", show_clock_time(time, zone), ago.unwrap_or_default()))))
    };
    Ok(match (read(since, Edge::Since)?, read(until, Edge::Until)?) {
        (None, None) => None,
        (Some((start, since)), None) if start > now => Some(format!("from {since}, which is in the future")),
        (Some((_, since)), None) => Some(format!("from {since} to now")),
        (None, Some((_, until))) => Some(format!("from the first record to {until}")),
        (Some((start, since)), Some((end, until))) => Some(format!(
            "from {since} to {until}{}",
            if start > end { ", which ends before it begins" } else { "" }
        )),
    })
}

/// A time for people to read, such as `2027-01-31 17:30:00 UTC+8`. [`parse_instant`] reads it back.
pub fn show_clock_time(time: Timestamp, zone: &TimeZone) -> String {
    let seconds = zone.to_offset(time).seconds();
    let (sign, hours, minutes) =
        (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 3600, seconds.abs() / 60 % 60);
    let offset = match (hours, minutes) {
        (0, 0) => String::new(),
        (_, 0) => format!("{sign}{hours}"),
        _ => format!("{sign}{hours}:{minutes:02}"),
    };
    format!("{} UTC{offset}", zone.to_datetime(time).strftime("%F %T"))
}

/// Reads a zone: a name such as `Asia/Shanghai`, or an offset as [`parse_offset`] takes it.
///
/// POSIX's `CST-8` is refused, since its sign is the opposite of everyone else's.
pub fn parse_zone(text: &str) -> Result<TimeZone, ZoneError> {
    // In a URL, the plus sign of `Etc/GMT+8` may arrive as a space.
    let named = || TimeZone::get(&text.trim().replace(' ', "+")).ok();
    parse_offset(text)
        .map(TimeZone::fixed)
        .or_else(|| text.trim().eq_ignore_ascii_case("z").then_some(TimeZone::UTC))
        .or_else(named)
        .ok_or_else(|| ZoneError { found: one_line(text, 60) })
}

/// Reads `UTC+8`, `GMT-5:30`, `+0800` and the like. Plus is east of Greenwich, and so is a missing sign, which
/// is what a URL leaves of a plus that was not escaped.
pub fn parse_offset(text: &str) -> Option<Offset> {
    let text = text.trim();
    let text = after_utc(text).unwrap_or(text).trim_start();
    let (sign, digits) = match text.strip_prefix(['-', '−', '–']) {
        Some(digits) => (-1, digits.trim_start()),
        None => (1, text.strip_prefix(['+', '＋']).unwrap_or(text).trim_start()),
    };
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() > 2 => digits.split_at_checked(digits.len() - 2)?,
        None => (digits, "00"),
    };
    let number = |digits: &str, below: i32| {
        let is_plain = digits.len() <= 2 && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse::<i32>().ok().filter(|number| is_plain && *number < below)
    };
    let minutes = number(minutes, 60).filter(|_| minutes.len() == 2)?;
    Offset::from_seconds(sign * (number(hours, 24)? * 3600 + minutes * 60)).ok()
}

/// What follows a leading `UTC` or `GMT`.
fn after_utc(text: &str) -> Option<&str> {
    let (name, rest) = text.split_at_checked(3)?;
    (name.eq_ignore_ascii_case("UTC") || name.eq_ignore_ascii_case("GMT")).then_some(rest)
}

/// Splits `2027-01-31 09:30 UTC+8` into the time and the offset.
fn split_utc_offset(text: &str) -> Option<(&str, Offset)> {
    let (time, zone) = text.split_at_checked(text.rfind(['U', 'u', 'G', 'g'])?)?;
    after_utc(zone)?;
    Some((time.trim_end(), parse_offset(zone)?))
}

fn span_of(text: &str) -> Option<Span> {
    text.parse::<Span>().ok().map(Span::abs)
}

fn instant_in(text: &str, zone: &TimeZone, edge: Edge) -> Option<Timestamp> {
    if let Ok(instant) = text.parse() {
        return Some(instant);
    }
    let Some((time, offset)) = split_utc_offset(text) else { return spelled_out_in(text, zone, edge) };
    let as_in_mail = || {
        let (hours, minutes) = (offset.seconds().abs() / 3600, offset.seconds().abs() / 60 % 60);
        let sign = if offset.is_negative() { '-' } else { '+' };
        Some(rfc2822::parse(&format!("{time} {sign}{hours:02}{minutes:02}")).ok()?.timestamp())
    };
    spelled_out_in(time, &TimeZone::fixed(offset), edge).or_else(as_in_mail)
}

/// Reads the relatives of RFC 3339. `zone` is for a time that names none.
fn spelled_out_in(text: &str, zone: &TimeZone, edge: Edge) -> Option<Timestamp> {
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
            "2027-01-31 17:30 UTC+8",
            "2027-01-31 17:30 utc 8",
            "2027-01-31T10:30:00GMT+1",
            "2027-01-31 04:00 UTC-5:30",
            "2027-01-31 17:30:00 +0800 UTC+8",
            "31 Jan 2027 17:30 UTC+8",
            "Sun, 31 Jan 2027 17:30:00 GMT+0800",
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
            "2027-01-31 09:30 CST-8",
            "2027-01-31 09:30 UTC+80",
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
        assert_eq!(bound("2027-03-31 UTC-5", Edge::Until), "2027-04-01T04:59:59.999999999Z");
        assert_eq!(bound("2027-03-31T09:00:00 01:00", Edge::Since), "2027-03-31T08:00:00Z");
    }

    #[test]
    fn plus_is_east_of_greenwich() {
        let minutes =
            |text| parse_zone(text).map(|zone| zone.to_offset(Timestamp::UNIX_EPOCH).seconds() / 60);
        for text in ["UTC+8", "utc+08", "GMT+0800", "UTC 8", "UTC + 8", "+08:00", " 08:00", "Asia/Shanghai"] {
            assert_eq!(minutes(text), Ok(480), "{text}");
        }
        assert_eq!(
            ["UTC-5:30", "GMT−3", "-0:30", "UTC", "GMT"].map(minutes),
            [-330, -180, -30, 0, 0].map(Ok)
        );
        for text in ["CST-8", "CET+1", "UTC+", "UTC+24", "UTC+5.5", "UTC+5:3", "UTC+-8", "Mars", ""] {
            assert!(minutes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_period_says_how_it_was_understood() {
        let (now, zone) = ("2027-04-10T00:00:00Z".parse().unwrap(), parse_zone("UTC+8").unwrap());
        let period = |since, until| describe_period(since, until, now, &zone).unwrap();
        assert_eq!(period(None, None), None);
        assert_eq!(
            period(Some("6m"), None).unwrap(),
            "from 2027-04-10 07:54:00 UTC+8 (6 minutes ago; for months, write 6mo) to now"
        );
        assert_eq!(
            period(Some("6mo"), Some("2027-03-31")).unwrap(),
            "from 2026-10-10 08:00:00 UTC+8 (6 months ago) to 2027-03-31 23:59:59 UTC+8"
        );
        assert!(period(Some("1d"), Some("2d")).unwrap().ends_with("ends before it begins"));
    }

    proptest::proptest! {
        #[test]
        fn a_shown_time_reads_back(second in 0..4_000_000_000_i64, quarters in -56..=56_i32) {
            let time = Timestamp::from_second(second).unwrap();
            let zone = TimeZone::fixed(Offset::from_seconds(quarters * 900).unwrap());
            let shown = show_clock_time(time, &zone);
            proptest::prop_assert_eq!(parse_instant(&shown), Ok(time));
            proptest::prop_assert_eq!(parse_instant(&shown.replace('+', " ")), Ok(time));
        }
    }
}
