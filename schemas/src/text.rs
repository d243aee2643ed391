//! Recorded text made safe to show, and long text cut with a marker.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// How the marker that [`cut`] leaves begins.
pub const CUT_MARKER: &str = "…[cut: ";

/// The longest start of `text` that fits in `max_bytes`.
pub fn prefix(text: &str, max_bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(max_bytes)).unwrap_or_default()
}

/// Cuts `text` to at most `max_bytes`, ending it with its full length and SHA-256. `None` if it fits.
pub fn cut(text: &str, max_bytes: usize) -> Option<String> {
    (text.len() > max_bytes).then(|| {
        let marker =
            format!("{CUT_MARKER}{} bytes, sha256 {}]", text.len(), hex::encode(Sha256::digest(text)));
        format!("{}{marker}", prefix(text, max_bytes.saturating_sub(marker.len())))
    })
}

/// Replaces what a terminal would act on (control characters, direction overrides) with visible symbols.
pub fn visible(text: &str) -> Cow<'_, str> {
    if text.chars().all(|character| stand_in(character).is_none()) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|character| stand_in(character).unwrap_or(character)).collect()
}

/// One visible line of at most `max_chars` characters, with each run of white space as one space.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let spaced = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut characters = spaced.map(|character| stand_in(character).unwrap_or(character));
    let mut line: String = characters.by_ref().take(max_chars).collect();
    if characters.next().is_some() && line.pop().is_some() {
        line.push('…');
    }
    line
}

/// One word of a POSIX shell, whatever it holds.
pub fn shell_word(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-./:".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    // Backslashes stand outside the quotes too, since fish reads them inside.
    format!("'{}'", word.replace('\'', "'\"'\"'").replace('\\', "'\\\\'"))
}

/// A text as it stands between the quotes of a JSON string.
pub fn json_escaped(text: &str) -> String {
    let quoted = serde_json::to_string(text).unwrap_or_default();
    quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default().to_owned()
}

/// A text with all but ASCII written as `\uXXXX`, as Python writes JSON.
pub fn ascii_escaped(text: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(unit).collect()
}

/// serde's message without its position, which counts from the start of a record and not of the file.
pub fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    one_line(message.rsplit_once(" at line ").map_or(&message, |(cause, _)| cause), 300)
}

fn stand_in(character: char) -> Option<char> {
    match character {
        // Unicode's Control Pictures block mirrors these codes.
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(character)),
        '\x7f' => Some('␡'),
        '\u{80}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => Some('�'),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_fits_and_states_the_length() {
        let short = cut(&"退款".repeat(100), 200).unwrap();
        assert!(short.len() <= 200 && short.starts_with("退款") && short.contains("600 bytes, sha256 "));
        assert_eq!(cut("fits", 4), None);
    }

    #[test]
    fn escapes_become_symbols() {
        assert_eq!(visible("a\x1b[2J\0\tb\u{202e}"), "a␛[2J␀␉b�");
        assert_eq!(one_line("  first\n\tsecond \x07third ", 16), "first second ␇t…");
    }
}
