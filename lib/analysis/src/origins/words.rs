//! How values compare: as whole words, without regard to case, a URL's scheme, or the spelling of a number.
//!
//! Unlike a word of search, an id, an address or a host is one word here, so that `SO-1` is not found in `SO-1-2`,
//! nor `bob@shop.test` in `bob@shop.test.evil.test`. An absolute path has a mark at each end, so that `/srv` is not
//! found in `/srv/tmp`.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::quality::RandomState;

use crate::is_unspaced;

/// Seeded anew by each process, so that nobody can write an address that passes for another.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// These stand where the hashes of words do, before and after an absolute path.
const PATH_START: u64 = 1;
const PATH_END: u64 = 2;

/// The words of a text, each as its hash and its bytes.
pub(super) struct Words<'a> {
    text: &'a str,
    position: usize,
    /// Where the absolute path that is being read ends.
    path_end: Option<usize>,
}

impl<'a> Words<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, position: 0, path_end: None }
    }

    fn rest(&self) -> &'a str {
        self.text.get(self.position..).unwrap_or_default()
    }
}

impl Iterator for Words<'_> {
    type Item = (u64, Range<usize>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(end) = self.path_end.take_if(|end| *end <= self.position) {
                return Some((PATH_END, end..end));
            }
            let mut start = self.position + self.rest().find(char::is_alphanumeric)?;
            let before = &self.text.as_bytes()[..start];
            self.position = start;
            if self.path_end.is_none() && ends_in_a_lone(b'/', before) {
                self.path_end = Some(start + path_length(self.rest()));
                return Some((PATH_START, start - 1..start));
            }
            self.position += word_length(self.rest(), before);
            let (word, after) = (self.text.get(start..self.position)?, self.rest());
            let is_scheme = after.starts_with("://") || (word == "mailto" && after.starts_with(':'));
            if word.starts_with(|first: char| first.is_ascii_digit()) {
                let is_first_in_line = matches!(before.last(), None | Some(b'\n'));
                if is_first_in_line && word.len() <= 2 && (after.starts_with(". ") || after.starts_with(") "))
                {
                    // It numbers an item of a list.
                    continue;
                }
                start -= usize::from(ends_in_a_lone(b'-', before) && is_number(word));
            }
            if !is_scheme {
                return Some((hash(self.text.get(start..self.position)?), start..self.position));
            }
        }
    }
}

/// Whether `text` ends in this sign, and the sign is not joined to what stands before it.
fn ends_in_a_lone(sign: u8, text: &[u8]) -> bool {
    match text {
        [.., before, last] => *last == sign && b" \t\n\"'`(=[,".contains(before),
        _ => text == [sign],
    }
}

/// Up to the path's last letter or digit.
fn path_length(text: &str) -> usize {
    let is_in_path =
        |letter: char| letter.is_alphanumeric() && !is_unspaced(letter) || "/._-+@~%".contains(letter);
    let path = text.split(|letter| !is_in_path(letter)).next().unwrap_or_default();
    path.trim_end_matches(|letter: char| !letter.is_alphanumeric()).len().max(1)
}

/// The hashes of a value's words.
pub(super) fn phrase(value: &str) -> Vec<u64> {
    Words::new(value).map(|(word, _)| word).collect()
}

/// One hash for a whole value.
pub(super) fn whole(phrase: &[u64]) -> u64 {
    HASHER.hash_one(phrase)
}

/// `text` begins with a letter or a digit.
fn word_length(text: &str, before: &[u8]) -> usize {
    if let Some(first) = text.chars().next().filter(|first| is_unspaced(*first)) {
        return first.len_utf8();
    }
    let bytes = text.as_bytes();
    let mut length = 0;
    loop {
        length += bytes[length..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let joiners = match &bytes[length..] {
            [b'_', ..] => bytes[length..].iter().take_while(|byte| **byte == b'_').count(),
            [b'-' | b'.' | b'@' | b'+', ..] => 1,
            [b',', rest @ ..]
                if separates_thousands(&bytes[..length], rest) && !lists_numbers(before, bytes) =>
            {
                1
            }
            [0x80..=0xff, ..] => 0,
            _ => return length,
        };
        match text.get(length + joiners..).and_then(|rest| rest.chars().next()) {
            Some(next) if next.is_alphanumeric() && !is_unspaced(next) => length += joiners + next.len_utf8(),
            _ => return length,
        }
    }
}

fn separates_thousands(before: &[u8], after: &[u8]) -> bool {
    let digits = |bytes: &[u8]| bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_grouped = || before.iter().all(|byte| byte.is_ascii_digit() || *byte == b',');
    before.len() < 20 && (1..=3).contains(&digits(before)) && digits(after) == 3 && is_grouped()
}

/// `101,102,103` is more likely three ids than a hundred million, which `100,000,000` is not.
fn lists_numbers(before: &[u8], text: &[u8]) -> bool {
    let is_id = |digits: &[u8]| matches!(digits, [b'1'..=b'9', b'0'..=b'9', b'0'..=b'9']);
    let has_decimals = matches!(text.get(11..13), Some([b'.', b'0'..=b'9']));
    match before {
        [.., b'$'] => false,
        [.., b'0'..=b'9', b','] => true,
        _ => {
            text.get(..11).is_some_and(|first| first.split(|byte| *byte == b',').all(is_id)) && !has_decimals
        }
    }
}

fn hash(word: &str) -> u64 {
    let is_plain = word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
    if is_plain {
        return HASHER.hash_one(word.as_bytes());
    }
    let mut buffer = [0; 64];
    if let Some(lower) = buffer.get_mut(..word.len()).filter(|_| word.is_ascii() && !is_number(word)) {
        lower.copy_from_slice(word.as_bytes());
        lower.make_ascii_lowercase();
        return HASHER.hash_one(lower.strip_prefix(b"www.").unwrap_or(lower));
    }
    let plain = match is_number(word) {
        true => crate::fingerprint::without_trailing_zeros(&word.replace(',', "")).to_owned(),
        false => word.to_lowercase(),
    };
    HASHER.hash_one(plain.strip_prefix("www.").unwrap_or(&plain).as_bytes())
}

fn is_number(word: &str) -> bool {
    word.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit() || matches!(byte, b',' | b'.'))
        && word.matches('.').count() <= 1
}

/// The host of a value that is a URL with more than a host.
pub fn host_of(value: &str) -> Option<&str> {
    let rest =
        value.split_once("://").map(|(_, rest)| rest).or(value.starts_with("www.").then_some(value))?;
    let authority = rest.split(['/', '?', '#', '\\']).next()?;
    let host = authority.rsplit('@').next()?.split(':').next()?;
    (!host.is_empty() && host != rest && !value.contains(char::is_whitespace)).then_some(host)
}
