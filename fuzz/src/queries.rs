//! What people type into a box: search queries and times. The first line is that, and the rest is an event's text.

use jiff::tz::{TimeZone, offset};
use reach_query::search::{Expression, snippet};
use reach_schemas::time::{Edge, parse_bound, parse_instant};
use reach_schemas::{Event, Json, Timestamp};

pub(crate) fn check(input: &str) {
    let (typed, recorded) = input.split_once('\n').unwrap_or((input, input));
    check_query(typed, recorded);
    check_time(typed);
}

fn check_query(query: &str, recorded: &str) {
    let expression = Expression::parse(query);
    assert_eq!(Expression::parse(&format!(" {query}")), expression);
    expression.visit(true, &mut |part, _| {
        if let Expression::Phrase(phrase) = part {
            // Each word becomes a regular expression, unescaped.
            let is_plain =
                |word: &String| !word.is_empty() && !word.contains(|c: char| c.is_ascii_punctuation());
            assert!(!phrase.words.is_empty() && phrase.words.iter().all(is_plain));
        }
    });
    let result = Json::parse(recorded).unwrap_or_else(|_| Json::of(recorded));
    let event = Event { output_snapshot: Some(result), ..Event::new("trace", "tool") };
    let (line, highlights) = snippet(&event, &expression);
    assert!(!line.contains(char::is_control));
    assert!(highlights.iter().all(|&(start, end)| start < end && line.get(start..end).is_some()));
}

fn check_time(text: &str) {
    if let Ok(instant) = parse_instant(text) {
        assert_eq!(parse_instant(&instant.to_string()), Ok(instant));
    }
    let (now, zone) = (Timestamp::constant(1_800_000_000, 0), TimeZone::fixed(offset(-11)));
    if let [Ok(since), Ok(until)] = [Edge::Since, Edge::Until].map(|edge| parse_bound(text, edge, now, &zone))
    {
        assert!((0..24 * 3_600_000_000_000).contains(&(until.as_nanosecond() - since.as_nanosecond())));
    }
}
