//! Numbers, times and recorded text, made short. Nothing here reads more of a text than it shows.

use jiff::tz::TimeZone;
use reach_schemas::Timestamp;
use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::text::{one_line, prefix};

/// Enough bytes to hold a shown character, even as a `\uXXXX` escape.
const BYTES_PER_CHARACTER: usize = 8;
pub(crate) const SHORT_ID_CHARACTERS: usize = 8;
const MAX_WHOLE_ID: usize = 14;

pub(crate) fn duration(ms: f64) -> String {
    match ms {
        ..0.9995 => format!("{:.0} µs", ms.max(0.0) * 1000.0),
        ..999.5 => format!("{ms:.0} ms"),
        ..59_950.0 => format!("{:.1} s", ms / 1000.0),
        ..3_600_000.0 => format!("{:.1} min", ms / 60_000.0),
        ..172_800_000.0 => format!("{:.1} h", ms / 3_600_000.0),
        _ => format!("{:.0} d", ms / 86_400_000.0),
    }
}

/// `1 step`, `2 steps`.
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn bytes(bytes: usize) -> String {
    match bytes {
        ..1000 => count(bytes, "byte"),
        1000..999_950 => format!("{:.1} KB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// `950`, `12.3k`, `4.1M`.
pub(crate) fn thousands(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        1000..99_950 => format!("{:.1}k", number as f64 / 1e3),
        99_950..999_500 => format!("{:.0}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

pub(crate) fn dollars(cost: f64) -> String {
    match cost {
        0.0 => "$0".into(),
        ..0.000095 => format!("${cost:.5}"),
        ..0.00995 => format!("${cost:.4}"),
        ..0.9995 => format!("${cost:.3}"),
        _ => format!("${cost:.2}"),
    }
}

/// The first `characters` of a long id, which commands take in its place. A name such as `tr_refund_7` stays whole.
pub(crate) fn short_id(id: &str, characters: usize) -> String {
    // The start of a name such as `nightly-refund-7` tells it from no other.
    let is_random = id.chars().take(SHORT_ID_CHARACTERS).all(|letter| letter.is_ascii_hexdigit());
    let is_cut_short = is_random && id.chars().count() > MAX_WHOLE_ID;
    id.chars().take(if is_cut_short { characters } else { characters.max(MAX_WHOLE_ID) }).collect()
}

/// An id with only the characters that are safe in a file's name.
pub(crate) fn file_name(id: &str) -> String {
    id.chars().map(|letter| if letter.is_alphanumeric() || letter == '-' { letter } else { '_' }).collect()
}

/// The time of day if it is today's, or else with as much of the date as tells it apart.
pub(crate) fn recent_time(time: Timestamp, now: Timestamp, zone: &TimeZone) -> String {
    let (time, now) = (zone.to_datetime(time), zone.to_datetime(now));
    let pattern = match (time.date() == now.date(), time.year() == now.year()) {
        (true, _) => "%H:%M:%S",
        (false, true) => "%b %d %H:%M",
        (false, false) => "%Y-%m-%d %H:%M",
    };
    time.strftime(pattern).to_string()
}

/// The start of a text, on one line.
pub(crate) fn preview(text: &str, characters: usize) -> String {
    let head = prefix(text, characters * BYTES_PER_CHARACTER);
    let mut line = one_line(head, characters);
    if head.len() < text.len() && !line.ends_with('…') {
        line.push('…');
    }
    line
}

/// The start of a JSON value as a person would write it: `order_id: "SO-7", amount: 120`.
pub(crate) fn json_preview(json: &str, characters: usize) -> String {
    let head = prefix(json, characters * BYTES_PER_CHARACTER);
    let is_cut = head.len() < json.len();
    let closed = if is_cut { format!("{}…\"", head.trim_end_matches('\\')) } else { head.to_owned() };
    let mut shown = String::new();
    for token in tokens(&closed) {
        match token.kind {
            TokenKind::String if token.start == 0 => {
                let text = token.unquoted();
                let holds_json = text.starts_with("{\"") || text.starts_with("[{");
                return if holds_json { json_preview(&text, characters) } else { preview(&text, characters) };
            }
            TokenKind::String => shown.extend(["\"", &token.unquoted(), "\""]),
            TokenKind::Separator => shown.extend([token.text, " "]),
            _ => shown.push_str(&token.unquoted()),
        }
    }
    let fields = shown.strip_prefix('{').map(|rest| rest.strip_suffix('}').unwrap_or(rest));
    one_line(fields.filter(|fields| !fields.is_empty()).unwrap_or(&shown), characters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_reads_like_prose() {
        assert_eq!(json_preview(r#"{"id":"\u9000\u6b3e","n":[1.10,2]}"#, 40), r#"id: "退款", n: [1.10, 2]"#);
        assert_eq!(json_preview(r#""{\"ok\": true}""#, 40), "ok: true");
        assert_eq!(json_preview("{}", 40), "{}");
        assert_eq!(json_preview(&format!(r#"{{"text":"{}"}}"#, "x".repeat(9999)), 12), r#"text: "xxxx…"#);
    }

    #[test]
    fn durations_pick_their_unit() {
        let shown = [0.25, 181.0, 999.7, 90_000.0].map(duration);
        assert_eq!(shown, ["250 µs", "181 ms", "1.0 s", "1.5 min"]);
    }
}
