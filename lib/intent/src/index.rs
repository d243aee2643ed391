//! Retrieval by words: TF-IDF over stems and over letter groups, each as a cosine.
//!
//! A *passage* is a tool's name with its description, or one of its example requests.

use std::sync::Arc;

use foldhash::HashMap;
use reach_policy::Tool;
use reach_schemas::text::prefix;

use super::terms::{Terms, Words, split};

/// The share of the score that comes from stems; the rest comes from letter groups.
const STEMS_SHARE: f32 = 0.3;
/// How many times a word of a tool's name counts.
const NAME_COUNT: f32 = 1.5;
/// How far a passage's own length, and not the average, scales its score. Short ones would win too often.
const LENGTH_SHARE: f32 = 0.7;
/// How much of a description or an example is read.
const MAX_PASSAGE_BYTES: usize = 1500;

pub(super) struct Index {
    /// The tool of each passage.
    owners: Vec<usize>,
    stems: Postings,
    letter_groups: Postings,
}

/// The name, if it is part of the passage, and the text of each passage of a tool.
fn parts(tool: &Tool) -> impl Iterator<Item = (&str, &str)> {
    let examples = tool.spec().examples.iter().map(|example| ("", example.as_str()));
    let all = [(tool.name(), tool.spec().description.as_str())].into_iter().chain(examples);
    all.map(|(name, text)| (name, prefix(text, MAX_PASSAGE_BYTES)))
}

/// Each passage as one text, with the place of its tool.
pub(super) fn passages(tools: &[Arc<Tool>]) -> impl Iterator<Item = (usize, String)> {
    tools.iter().enumerate().flat_map(|(place, tool)| {
        parts(tool).map(move |(name, text)| match name {
            "" => (place, text.into()),
            name => (place, format!("{}: {text}", split(name).join(" "))),
        })
    })
}

impl Index {
    pub(super) fn new(tools: &[Arc<Tool>]) -> Self {
        let of_tools = tools.iter().enumerate().flat_map(|(place, tool)| {
            parts(tool).map(move |(name, text)| (place, Words::of(text).and(name, NAME_COUNT)))
        });
        let (owners, passages): (Vec<usize>, Vec<Words>) = of_tools.unzip();
        Self {
            owners,
            stems: Postings::new(passages.iter().map(Words::stems)),
            letter_groups: Postings::new(passages.iter().map(Words::letter_groups)),
        }
    }

    /// For each passage, its tool and how well it fits, from 0 to about 1.
    pub(super) fn scores(&self, request: &Words) -> impl Iterator<Item = (usize, f32)> {
        let mut scores = vec![0.0; self.owners.len()];
        self.stems.add_scores(&request.stems(), STEMS_SHARE, &mut scores);
        self.letter_groups.add_scores(&request.letter_groups(), 1.0 - STEMS_SHARE, &mut scores);
        self.owners.iter().copied().zip(scores)
    }
}

/// For each term, the passages that hold it, with its weight in each.
struct Postings {
    passages: usize,
    terms: HashMap<u64, Vec<(usize, f32)>>,
}

impl Postings {
    fn new(passages: impl ExactSizeIterator<Item = Terms>) -> Self {
        let count = passages.len();
        let mut terms: HashMap<u64, Vec<(usize, f32)>> = HashMap::default();
        for (passage, weights) in passages.enumerate() {
            weights
                .into_iter()
                .for_each(|(term, weight)| terms.entry(term).or_default().push((passage, weight)));
        }
        let mut squares = vec![0.0_f32; count];
        for holders in terms.values_mut() {
            let rarity = rarity(count, holders.len());
            for (passage, weight) in holders {
                *weight *= rarity;
                squares[*passage] += weight.powi(2);
            }
        }
        let average = squares.iter().map(|square| square.sqrt()).sum::<f32>() / count.max(1) as f32;
        for (passage, weight) in terms.values_mut().flatten() {
            *weight /= LENGTH_SHARE * squares[*passage].sqrt() + (1.0 - LENGTH_SHARE) * average;
        }
        Self { passages: count, terms }
    }

    fn add_scores(&self, request: &Terms, share: f32, scores: &mut [f32]) {
        // A term that no tool has still counts in the length, so a request that is mostly about something else scores low.
        let weighed = request.iter().map(|(term, weight)| {
            let holders = self.terms.get(term).map(Vec::as_slice).unwrap_or_default();
            (holders, weight * rarity(self.passages, holders.len()))
        });
        let weighed: Vec<_> = weighed.collect();
        let length = weighed.iter().map(|(_, weight)| weight.powi(2)).sum::<f32>().sqrt();
        for (holders, weight) in weighed {
            for (passage, theirs) in holders {
                scores[*passage] += share * theirs * weight / length;
            }
        }
    }
}

fn rarity(passages: usize, holders: usize) -> f32 {
    ((1 + passages) as f32 / (1 + holders) as f32).ln() + 1.0
}
