//! Finds the first passage that holds a phrase, without keeping any text.

use foldhash::HashMap;

/// Stands between two passages, so that no phrase spans them.
const BREAK: Word = Word { short_hash: 0, next: 0 };

#[derive(Debug, Clone, Copy)]
struct Word {
    short_hash: u32,
    /// Where the same word stands next; 0 if it does not.
    next: u32,
}

#[derive(Debug, Clone, Copy)]
struct Occurrences {
    first: u32,
    last: u32,
    count: u32,
}

/// Passages, each with a number that its owner gives it. The owner keeps it far below 2³² words.
#[derive(Debug, Default)]
pub(super) struct PhraseIndex {
    words: Vec<Word>,
    occurrences: HashMap<u64, Occurrences>,
    /// Where each passage begins, and its number.
    passages: Vec<(u32, u32)>,
}

impl PhraseIndex {
    pub(super) fn add(&mut self, phrase: &[u64], number: u32) {
        self.passages.push((self.words.len() as u32, number));
        for &word in phrase {
            let position = self.words.len() as u32;
            let known = self.occurrences.entry(word).or_insert(Occurrences {
                first: position,
                last: position,
                count: 0,
            });
            if let Some(previous) = self.words.get_mut(known.last as usize) {
                previous.next = position;
            }
            (known.last, known.count) = (position, known.count + 1);
            self.words.push(Word { short_hash: word as u32, next: 0 });
        }
        self.words.push(BREAK);
    }

    /// The number of the first passage with this phrase. `work` grows by the places that were tried.
    pub(super) fn find(&self, phrase: &[u64], work: &mut u64) -> Option<u32> {
        let mut rarest: Option<(usize, &Occurrences)> = None;
        for (offset, word) in phrase.iter().enumerate() {
            let found = self.occurrences.get(word)?;
            rarest = rarest.filter(|(_, rarest)| rarest.count <= found.count).or(Some((offset, found)));
        }
        let (offset, found) = rarest?;
        let following =
            |position: &u32| Some(self.words.get(*position as usize)?.next).filter(|next| *next != 0);
        let position = std::iter::successors(Some(found.first), following).find(|position| {
            let here = (*position as usize).checked_sub(offset).and_then(|start| self.words.get(start..));
            let pairs = here.unwrap_or_default().iter().zip(phrase);
            let same = pairs.take_while(|(word, wanted)| word.short_hash == **wanted as u32).count();
            *work += 1 + same as u64;
            same == phrase.len()
        })?;
        let passage = self.passages.partition_point(|(start, _)| *start <= position).checked_sub(1)?;
        self.passages.get(passage).map(|(_, number)| *number)
    }

    /// About how much memory it holds.
    pub(super) fn bytes(&self) -> usize {
        size_of_val(self.words.as_slice())
            + size_of_val(self.passages.as_slice())
            + self.occurrences.len() * size_of::<(u64, Occurrences)>()
    }
}
