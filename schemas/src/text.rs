//! Text as people save it, recorded text made safe to show, and long text cut with a marker.

use std::borrow::Cow;
use std::io::{self, Read};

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

/// serde's message without its position, which counts from the start of a record and not of the file.
pub fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    one_line(message.rsplit_once(" at line ").map_or(&message, |(cause, _)| cause), 300)
}

/// Reads a file that a person saved, without its byte order mark. An error says what to do about it.
pub fn read_text(source: impl Read, max_bytes: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take((max_bytes as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        return Err(io::Error::other(format!("it is larger than {} MiB", max_bytes >> 20)));
    }
    let mut text = String::from_utf8(bytes).map_err(|error| {
        let valid = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
        let line = valid.filter(|byte| **byte == b'\n').count() + 1;
        io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })?;
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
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
    fn a_saved_file_is_read_or_its_fault_is_named() {
        let read = |bytes: &[u8]| read_text(bytes, 1 << 20).map_err(|error| error.to_string());
        assert_eq!(read(b"\xef\xbb\xbfa\n"), Ok("a\n".into()));
        assert_eq!(read(b"a\ncaf\xe9"), Err("line 2 is not UTF-8; save the file as UTF-8".into()));
        assert_eq!(read(&vec![b'a'; (1 << 20) + 1]), Err("it is larger than 1 MiB".into()));
    }

    #[test]
    fn escapes_become_symbols() {
        assert_eq!(visible("a\x1b[2J\0\tb\u{202e}"), "a␛[2J␀␉b�");
        assert_eq!(one_line("  first\n\tsecond \x07third ", 16), "first second ␇t…");
    }
}
