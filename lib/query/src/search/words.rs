//! Splits text into the words that the index holds. Events, queries and snippets all use this one rule.
//!
//! A word is a run of letters and digits, in lower case. Ids, paths and addresses are therefore
//! several words, found as a phrase. In scripts that put no spaces between words, each character
//! starts a word made of itself and the next, so any substring is a phrase too.

use std::ops::Range;

use reach_analysis::is_unspaced;

/// A longer word is known by its start. A SHA-512 in hex fits.
const MAX_WORD_BYTES: usize = 128;

/// The words of one text.
pub struct Words<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Words<'a> {
    /// Starts at its first word.
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    /// Puts the next word in `word`, and returns the bytes of the text that it came from.
    pub fn next_into(&mut self, word: &mut String) -> Option<Range<usize>> {
        word.clear();
        let (start, first) = self.find_start()?;
        if is_unspaced(first) {
            self.position = start + first.len_utf8();
            word.push(first);
            word.extend(self.peek().filter(|&second| is_unspaced(second)));
            return Some(start..start + word.len());
        }
        let rest = self.text.get(start..)?;
        let ascii_length = rest.bytes().position(|byte| !byte.is_ascii_alphanumeric()).unwrap_or(rest.len());
        word.push_str(rest.get(..ascii_length.min(MAX_WORD_BYTES))?);
        word.make_ascii_lowercase();
        self.position = start + ascii_length;
        while let Some(character) = self.peek().filter(|&character| continues_word(character)) {
            if word.len() < MAX_WORD_BYTES {
                word.extend(narrow(character).to_lowercase());
            }
            self.position += character.len_utf8();
        }
        Some(start..self.position)
    }

    fn find_start(&mut self) -> Option<(usize, char)> {
        let mut characters = self.text.get(self.position..)?.char_indices();
        // Asking Unicode's tables about a Chinese character is slow.
        let is_letter =
            |character: char| matches!(character, '一'..='\u{9fff}') || character.is_alphanumeric();
        let (offset, first) = characters.find(|&(_, character)| is_letter(character))?;
        Some((self.position + offset, first))
    }

    fn peek(&self) -> Option<char> {
        self.text.get(self.position..)?.chars().next()
    }
}

impl Iterator for Words<'_> {
    type Item = (String, Range<usize>);

    fn next(&mut self) -> Option<Self::Item> {
        let mut word = String::new();
        self.next_into(&mut word).map(|range| (word, range))
    }
}

fn continues_word(character: char) -> bool {
    let is_accent = matches!(character, '\u{300}'..='\u{36f}');
    is_accent || (character.is_alphanumeric() && !is_unspaced(character))
}

/// East Asian keyboards type full-width forms of Latin letters and digits.
fn narrow(character: char) -> char {
    match character {
        '\u{ff10}'..='\u{ff5a}' => char::from_u32(u32::from(character) - 0xfee0).unwrap_or(character),
        _ => character,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        Words::new(text).map(|(word, _)| word).collect()
    }

    #[test]
    fn punctuation_splits_and_case_folds() {
        assert_eq!(words("SO-7731_b Ünï@Ex.com ＡＢ１"), ["so", "7731", "b", "ünï", "ex", "com", "ab1"]);
    }

    #[test]
    fn unspaced_scripts_become_overlapping_pairs() {
        assert_eq!(words("申请退款ok。款"), ["申请", "请退", "退款", "款", "ok", "款"]);
    }

    #[test]
    fn a_long_word_is_known_by_its_start() {
        assert_eq!(words(&format!("{} b", "A".repeat(100_000))), ["a".repeat(MAX_WORD_BYTES), "b".into()]);
    }
}
