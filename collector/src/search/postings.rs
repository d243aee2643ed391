//! Which documents hold each term of one field, gathered for one segment.
//!
//! tantivy's own gatherer copies each word twice, and follows two pointers to find its list. Here a short word is
//! its own key, and a document only appends numbers to one list, which is sorted by term at the end. tantivy still
//! writes, merges and searches the segment. docs/performance.md has the gain.

use std::io;

use foldhash::HashMap;
use reach_query::search::Word;
use tantivy::DocId;
use tantivy::postings::FieldSerializer;

#[derive(Clone, Copy)]
struct Term {
    /// Terms are numbered in order of their first use.
    number: u32,
    /// How many documents had ended when it was last used, plus one.
    last_use: u32,
    documents: u32,
}

/// It keeps its memory from one segment to the next.
#[derive(Default)]
pub(super) struct Postings {
    short: HashMap<u128, Term>,
    long: HashMap<Box<str>, Term>,
    long_bytes: usize,
    /// The numbers of the distinct terms of each document, one document after another.
    numbers: Vec<u32>,
    /// Where in `numbers` each document ends.
    ends: Vec<usize>,
    /// Room for the documents of each term, one term after another.
    sorted: Vec<DocId>,
}

impl Postings {
    /// Adds a term to the document that has not ended yet.
    #[inline]
    pub(super) fn add(&mut self, word: Word<'_>) {
        let new = Term { number: (self.short.len() + self.long.len()) as u32, last_use: 0, documents: 0 };
        let term = match word {
            Word::Short(bytes) => self.short.entry(u128::from_le_bytes(bytes)).or_insert(new),
            Word::Long(text) => match self.long.get_mut(text) {
                Some(term) => term,
                None => {
                    self.long_bytes += text.len();
                    self.long.entry(text.into()).or_insert(new)
                }
            },
        };
        // Whether a document repeats a word cannot be predicted, so this takes no branch.
        let this_use = self.ends.len() as u32 + 1;
        let is_repeat = std::mem::replace(&mut term.last_use, this_use) == this_use;
        term.documents += u32::from(!is_repeat);
        let kept = self.numbers.len() + usize::from(!is_repeat);
        self.numbers.push(term.number);
        self.numbers.truncate(kept);
    }

    pub(super) fn end_document(&mut self) {
        self.ends.push(self.numbers.len());
    }

    /// About how much memory it will need to be written.
    pub(super) fn bytes(&self) -> usize {
        const PER_TERM: usize = 128;
        2 * size_of_val(self.numbers.as_slice())
            + (self.short.len() + self.long.len()) * PER_TERM
            + self.long_bytes
    }

    /// Writes all that was added, and forgets it.
    pub(super) fn write(&mut self, mut field: FieldSerializer<'_>) -> io::Result<()> {
        let short = self.short.iter().map(|(bytes, term)| (Word::Short(bytes.to_le_bytes()), term));
        let long = self.long.iter().map(|(text, term)| (Word::Long(text), term));
        // Most comparisons end at the first eight bytes.
        let mut terms: Vec<_> = short.chain(long).map(|(word, term)| (start_of(word), word, term)).collect();
        terms.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.as_bytes().cmp(b.1.as_bytes())));

        // A counting sort: each term's place in `sorted` is known from the counts of those before it.
        let (mut next_place, mut total) = (vec![0_u32; terms.len()], 0);
        for (.., term) in &terms {
            next_place[term.number as usize] = total;
            total += term.documents;
        }
        self.sorted.resize(self.numbers.len(), 0);
        let mut start = 0;
        for (doc, &end) in (0..).zip(&self.ends) {
            for &number in &self.numbers[start..end] {
                let place = &mut next_place[number as usize];
                self.sorted[*place as usize] = doc;
                *place += 1;
            }
            start = end;
        }

        let mut docs = self.sorted.iter();
        for (_, word, term) in terms {
            field.new_term_without_freq(word.as_bytes())?;
            docs.by_ref().take(term.documents as usize).for_each(|&doc| field.write_doc(doc, 0, &[]));
            field.close_term()?;
        }
        self.short.clear();
        self.long.clear();
        self.numbers.clear();
        self.ends.clear();
        self.long_bytes = 0;
        field.close()
    }
}

/// A number that orders terms as their first eight bytes do.
fn start_of(word: Word<'_>) -> u64 {
    let mut start = [0; 8];
    start.iter_mut().zip(word.as_bytes()).for_each(|(place, byte)| *place = *byte);
    u64::from_be_bytes(start)
}
