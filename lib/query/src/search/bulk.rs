//! The words of a text, as [`Words`] gives them, several times faster: for the index, and for checking many rows.
//!
//! Looking at one byte after another mispredicts a branch for every word. Here 64 bytes at a time become a bit mask,
//! and a short ASCII word is cut out of the text as one number. Any other run of letters is left to [`Words`].

use super::words::Words;

const BLOCK: usize = 64;
const SHORT_BYTES: usize = size_of::<u128>();
const HIGH_BITS: u128 = u128::from_le_bytes([0x80; SHORT_BYTES]);
/// This bit makes an ASCII letter lower case, and every digit has it already.
const LOWER_CASE: u128 = u128::from_le_bytes([0x20; SHORT_BYTES]);

/// A word, or any other term of the index. Equal texts have equal forms.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Word<'a> {
    /// Its bytes, followed by zeros.
    Short([u8; SHORT_BYTES]),
    /// One that does not fit the short form.
    Long(&'a str),
}

impl<'a> Word<'a> {
    /// The form of this text.
    #[inline]
    pub fn of(text: &'a str) -> Self {
        let mut short = [0; SHORT_BYTES];
        match short.get_mut(..text.len()) {
            Some(start) if !text.ends_with('\0') => start.copy_from_slice(text.as_bytes()),
            _ => return Self::Long(text),
        }
        Self::Short(short)
    }

    /// Its text.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Short(bytes) => {
                let zeros = u128::from_le_bytes(*bytes).leading_zeros() as usize / 8;
                &bytes[..SHORT_BYTES - zeros]
            }
            Self::Long(text) => text.as_bytes(),
        }
    }
}

/// Visits each word of a text, in order.
#[inline]
pub fn for_each_word(text: &str, mut visit: impl FnMut(Word<'_>)) {
    let bytes = text.as_bytes();
    let (mut mask, mut is_within_run, mut scratch) = (mask_at(bytes, 0), false, String::new());
    for block in (0..bytes.len()).step_by(BLOCK) {
        let next_mask = mask_at(bytes, block + BLOCK);
        let both_masks = u128::from(next_mask) << BLOCK | u128::from(mask);
        let mut starts = mask & !(mask << 1 | u64::from(is_within_run));
        while starts != 0 {
            let offset = starts.trailing_zeros();
            starts &= starts - 1;
            let start = block + offset as usize;
            let length = ((both_masks >> offset) as u32).trailing_ones() as usize;
            match short_ascii_word(&bytes[start..], length) {
                Some(word) => visit(Word::Short(word)),
                None => {
                    let rest = text.get(start..).unwrap_or_default();
                    let end = rest.bytes().position(|byte| !may_be_in_word(byte)).unwrap_or(rest.len());
                    let mut words = Words::new(rest.get(..end).unwrap_or_default());
                    while words.next_into(&mut scratch).is_some() {
                        visit(Word::of(&scratch));
                    }
                }
            }
        }
        (is_within_run, mask) = (mask >> (BLOCK - 1) == 1, next_mask);
    }
}

/// The first `length` bytes in lower case, if they are few and ASCII.
#[inline]
fn short_ascii_word(bytes: &[u8], length: usize) -> Option<[u8; SHORT_BYTES]> {
    let kept = u128::MAX.checked_shr(8 * SHORT_BYTES.checked_sub(length)? as u32)?;
    let word = u128::from_le_bytes(padded(bytes)) & kept;
    (word & HIGH_BITS == 0).then_some((word | LOWER_CASE & kept).to_le_bytes())
}

/// Written without branches, so that the compiler tests many bytes at once.
#[inline]
fn may_be_in_word(byte: u8) -> bool {
    (byte.wrapping_sub(b'0') < 10) | ((byte | 0x20).wrapping_sub(b'a') < 26) | (byte >= 0x80)
}

/// One bit for each byte of the block that begins at `start`, set if the byte may be in a word.
#[inline]
fn mask_at(bytes: &[u8], start: usize) -> u64 {
    /// Multiplying by this gathers the lowest bits of eight bytes in the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut flags: [u8; BLOCK] = padded(bytes.get(start..).unwrap_or_default());
    flags.iter_mut().for_each(|byte| *byte = may_be_in_word(*byte).into());
    let eights = flags.as_chunks().0.iter().rev();
    eights.fold(0, |mask, eight| mask << 8 | u64::from_le_bytes(*eight).wrapping_mul(GATHER) >> 56)
}

/// The first bytes, with zeros for any that are missing.
#[inline]
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; N];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_words_are_those_of_the_plain_rule(text in "([a-zA-Z0-9]{1,20}|[ -~]{1,3}|\\PC|退款|e\u{301}|Z{120,140}){0,60}") {
            let mut quick = Vec::new();
            for_each_word(&text, |word| {
                let text = String::from_utf8(word.as_bytes().into()).unwrap();
                assert_eq!(word, Word::of(&text));
                quick.push(text);
            });
            prop_assert_eq!(quick, Vec::from_iter(Words::new(&text).map(|(word, _)| word)));
        }
    }
}
