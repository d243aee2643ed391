//! The search language, the words and fields of an event, and snippets.
//!
//! The collector puts those words and fields in an index. A file has none, so [`scan`] reads every step.

mod bulk;
mod language;
mod phrase;
mod scan;
mod snippet;
mod tag;
mod text;
mod words;

pub use bulk::{Word, for_each_word};
pub use language::Expression;
pub use phrase::{EventWords, Phrase};
pub use scan::{OneHitPer, scan};
pub use snippet::snippet;
pub use tag::Tag;
pub use text::passages;
pub use words::Words;
