//! JavaScript's `slice` can cut a character in two, and leave half a surrogate pair that strict parsers refuse.

use std::borrow::Cow;

const REPLACEMENT: &[u8; 6] = br"\ufffd";

/// JSON text with each escaped half of a surrogate pair that stands alone replaced by U+FFFD.
pub fn replace_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + REPLACEMENT.len())?.strip_prefix(br"\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(gap) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += gap;
        at += match (unit_at(at), unit_at(at + REPLACEMENT.len())) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 2 * REPLACEMENT.len(),
            (Some(0xD800..=0xDFFF), _) => {
                mended.to_mut()[at..at + REPLACEMENT.len()].copy_from_slice(REPLACEMENT);
                REPLACEMENT.len()
            }
            // The backslash, and the character that it escapes.
            _ => 2,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_string_reads_as_its_utf_16_does(units in prop::collection::vec(
            prop_oneof![0xD800_u16..0xE000, Just(u16::from(b'\\')), Just(u16::from(b'u')), any::<u16>()], 0..8,
        )) {
            let escape = |&unit: &u16| match unit {
                0x5C => r"\\".to_owned(),
                0x75 => "ud800".to_owned(),
                _ => format!("\\u{unit:04x}"),
            };
            let json = format!("\"{}\"", units.iter().map(escape).collect::<String>());
            let read: String = serde_json::from_slice(&replace_lone_surrogates(json.as_bytes())).unwrap();
            prop_assert_eq!(read, String::from_utf16_lossy(&units).replace('u', "ud800"));
        }
    }
}
