//! Python writes `NaN`, `Infinity` and `-Infinity` into JSON, which has no such words. They are read as `null`.

use memchr::{memchr2, memmem, memrchr};

const LONGEST_WORD: &[u8] = b"Infinity";

/// `json` must begin outside a string.
pub(super) fn replace_with_null(json: &mut Vec<u8>) {
    let places = |word: &'static [u8]| memmem::find_iter(json, word).map(move |start| (start, word.len()));
    let mut words: Vec<_> = places(b"NaN").chain(places(LONGEST_WORD)).collect();
    words.sort_unstable();
    let (mut replaced, mut copied, mut scanned, mut is_in_string) = (Vec::new(), 0, 0, false);
    for (start, length) in words {
        // A string cannot span lines, so only the word's own line is scanned.
        if let Some(line_end) = json.get(scanned..start).and_then(|passed| memrchr(b'\n', passed)) {
            (scanned, is_in_string) = (scanned + line_end, false);
        }
        while let Some(gap) = json.get(scanned..start).and_then(|rest| memchr2(b'"', b'\\', rest)) {
            let is_quote = json[scanned + gap] == b'"';
            is_in_string ^= is_quote;
            scanned += gap + if is_quote { 1 } else { 2 };
        }
        scanned = scanned.max(start);
        if let Some(before) = json.get(copied..start).filter(|_| !is_in_string) {
            replaced.extend_from_slice(before.strip_suffix(b"-").unwrap_or(before));
            replaced.extend_from_slice(b"null");
            copied = start + length;
        }
    }
    if copied > 0 {
        replaced.extend_from_slice(&json[copied..]);
        *json = replaced;
    }
}

/// The start of a file, without what may be the first letters of one of the words.
pub(super) fn without_cut_word(start: &[u8]) -> &[u8] {
    let letters = start.iter().rev().take(LONGEST_WORD.len()).take_while(|byte| byte.is_ascii_alphabetic());
    &start[..start.len() - letters.count()]
}
