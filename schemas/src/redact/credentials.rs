//! Secrets that are known by their exact value.

use std::ops::Range;

use memchr::memmem::Finder;

#[derive(Clone, Default)]
pub(super) struct Credentials {
    values: Vec<Finder<'static>>,
    /// How a JSON escape begins that could stand for a character of one of them. `None` while there are none.
    escape: Option<Finder<'static>>,
    /// Whether one has a character that JSON often escapes.
    has_special: bool,
}

impl Credentials {
    pub(super) fn extend(&mut self, values: impl IntoIterator<Item = String>) {
        for value in values.into_iter().filter(|value| !value.is_empty()) {
            let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\' | b'/');
            self.has_special |= !value.bytes().all(is_plain);
            self.values.push(Finder::new(&value).into_owned());
            self.escape = Some(Finder::new(if self.has_special { r"\" } else { r"\u00" }));
        }
    }

    /// False only if `text`, plain or as JSON, surely holds none of them.
    pub(super) fn may_be_in(&self, text: &str) -> bool {
        self.values.iter().chain(&self.escape).any(|finder| finder.find(text.as_bytes()).is_some())
    }

    /// Where they are in a plain text.
    pub(super) fn find(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        self.values
            .iter()
            .flat_map(|value| value.find_iter(text.as_bytes()).map(|at| at..at + value.needle().len()))
    }
}
