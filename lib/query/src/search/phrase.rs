//! Words that must stand together.

use std::ops::Range;

use reach_analysis::is_unspaced;
use reach_schemas::Event;

use super::bulk::for_each_word;
use super::text::passages;
use super::words::Words;

/// All the words of an event, in order, in which to look for phrases.
pub struct EventWords(Vec<u8>);

impl EventWords {
    /// Each word has a space on either side. Two spaces part the passages, so that no phrase spans them.
    pub fn of(event: &Event) -> Self {
        let mut spaced = Vec::new();
        for passage in passages(event) {
            spaced.reserve(passage.len() + 2);
            spaced.push(b' ');
            for_each_word(&passage, |word| {
                spaced.extend_from_slice(word.as_bytes());
                spaced.push(b' ');
            });
        }
        Self(spaced)
    }

    /// Whether the phrase stands among them.
    pub fn hold(&self, phrase: &Phrase) -> bool {
        let spaced = format!(" {}{}", phrase.words.join(" "), if phrase.open_ended { "" } else { " " });
        memchr::memmem::find(&self.0, spaced.as_bytes()).is_some()
    }
}

/// One or more words in a row.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Phrase {
    /// As [`Words`] gives them; never none.
    pub words: Vec<String>,
    /// Whether the last word only has to be the start of one.
    pub open_ended: bool,
}

impl Phrase {
    /// `None` if the text has no words. A final `*` leaves the phrase open.
    pub(super) fn new(text: &str) -> Option<Self> {
        let mut words: Vec<String> = Words::new(text).map(|(word, _)| word).collect();
        let last = words.last()?;
        if !last.starts_with(is_unspaced) {
            return Some(Self { words, open_ended: text.ends_with('*') });
        }
        // In an event, the last character may be paired with whatever follows it there.
        let is_covered =
            words.iter().nth_back(1).is_some_and(|pair| pair != last && pair.ends_with(last.as_str()));
        if is_covered {
            words.pop();
        }
        Some(Self { words, open_ended: !is_covered })
    }

    /// Where the phrase stands, if it ends with the last of these words.
    pub(super) fn ending(&self, seen: &[(String, Range<usize>)]) -> Option<Range<usize>> {
        let seen = seen.get(seen.len().checked_sub(self.words.len())?..)?;
        let (((last_seen, last_range), seen_before), (last, before)) =
            (seen.split_last()?, self.words.split_last()?);
        let last_matches =
            if self.open_ended { last_seen.starts_with(last.as_str()) } else { last_seen == last };
        let matches = last_matches && seen_before.iter().map(|(word, _)| word).eq(before);
        let end = if last.starts_with(is_unspaced) { last_range.start + last.len() } else { last_range.end };
        matches.then_some(seen.first()?.1.start..end)
    }
}
