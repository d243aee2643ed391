//! The text around a match.

use std::ops::Range;

use reach_schemas::Event;
use reach_schemas::text::one_line;

use super::language::Expression;
use super::phrase::Phrase;
use super::text::passages;
use super::words::Words;

const BYTES_BEFORE: usize = 50;
const SNIPPET_BYTES: usize = 220;

/// One visible line of an event, and the byte ranges of it that match.
pub fn snippet(event: &Event, query: &Expression) -> (String, Vec<(usize, usize)>) {
    let mut phrases = Vec::new();
    query.visit(true, &mut |part, wanted| match part {
        Expression::Phrase(phrase) if wanted => phrases.push(phrase),
        _ => {}
    });
    let around_match =
        passages(event).find_map(|text| Some(window(&text, matches(&text, &phrases).next()?.start)));
    let line = around_match.or_else(|| Some(window(&passages(event).next()?, 0))).unwrap_or_default();

    let mut found: Vec<_> = matches(&line, &phrases).collect();
    found.sort_by_key(|range| range.start);
    let mut highlights: Vec<(usize, usize)> = Vec::new();
    for range in found {
        match highlights.last_mut() {
            Some((_, end)) if range.start <= *end => *end = range.end.max(*end),
            _ => highlights.push((range.start, range.end)),
        }
    }
    (line, highlights)
}

/// The longest match that ends at each word.
fn matches<'a>(text: &'a str, phrases: &'a [&Phrase]) -> impl Iterator<Item = Range<usize>> + 'a {
    let longest = phrases.iter().map(|phrase| phrase.words.len()).max().unwrap_or(0);
    let mut recent = Vec::new();
    Words::new(text).take_while(move |_| longest > 0).filter_map(move |word| {
        if recent.len() >= 2 * longest {
            recent.drain(..longest);
        }
        recent.push(word);
        phrases.iter().filter_map(|phrase| phrase.ending(&recent)).min_by_key(|range| range.start)
    })
}

fn window(text: &str, match_start: usize) -> String {
    let start = text.floor_char_boundary(match_start.saturating_sub(BYTES_BEFORE));
    let end = text.floor_char_boundary(start + SNIPPET_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    let line = one_line(text.get(start..end).unwrap_or_default(), SNIPPET_BYTES);
    [mark(start > 0), &line, mark(end < text.len())].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn highlighted(error: &str, query: &str) -> (String, Vec<String>) {
        let event = Event { error: Some(error.into()), ..Event::new("t", "tool") };
        let (line, ranges) = snippet(&event, &Expression::parse(query));
        let marked = ranges.iter().map(|&(start, end)| line.get(start..end).unwrap().into()).collect();
        (line, marked)
    }

    #[test]
    fn the_match_is_shown_however_deep_it_lies() {
        let (line, marked) =
            highlighted(&format!("{}\x1b[2J Order SO-7\n lost", "x ".repeat(9000)), "so-7 los*");
        assert!(line.starts_with('…') && line.ends_with("␛[2J Order SO-7 lost"), "{line}");
        assert_eq!(marked, ["SO-7", "lost"]);
    }

    #[test]
    fn only_the_characters_asked_for_are_marked() {
        assert_eq!(highlighted("请帮我申请退款吧", "退款 帮 NOT 申请").1, ["帮", "退款"]);
    }
}
