//! What a run changed, in a form that is small enough to keep and to compare with other runs.

use reach_schemas::origin::OriginKind;
use reach_schemas::text::one_line;
use reach_schemas::{Chain, Step};
use serde::{Deserialize, Serialize};

use crate::fingerprint::{Part, hash, mix, without_trailing_zeros};
use crate::leaves::{self, Leaf, LeafKind, field_name};
use crate::recording::has_written;

/// A run with more is not compared.
const MAX_WRITES: usize = 2000;
/// How many arguments are kept to be quoted, over all of a run's writes. The rest are compared all the same.
const MAX_KEPT_ARGUMENTS: usize = 400;
const QUOTED_CHARS: usize = 48;
/// Text of this many words that came from nowhere is the model's own wording, which differs in any two runs.
const MIN_WORDS_OF_PROSE: usize = 4;

/// The writes of a run that succeeded, in order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Writes {
    pub(super) list: Vec<Write>,
    pub(super) are_too_many: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Write {
    pub(super) step: usize,
    pub(super) tool: String,
    /// The hash of the tool and all its arguments.
    pub(super) exact: u64,
    /// The same without the model's own wording, and without the ids that this run's earlier writes were given.
    pub(super) essence: u64,
    pub(super) arguments: Vec<Argument>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Argument {
    pub(super) path: String,
    pub(super) quoted: String,
    pub(super) exact: u64,
    pub(super) essence: u64,
}

impl Writes {
    /// `chain` must have its origins.
    pub fn of(chain: &Chain) -> Self {
        let ran = |step: &&Step| has_written(step);
        if chain.steps.iter().filter(ran).count() > MAX_WRITES {
            return Self { list: Vec::new(), are_too_many: true };
        }
        let mut room = MAX_KEPT_ARGUMENTS;
        let list = chain.steps.iter().filter(ran).map(|step| Write::of(step, chain, &mut room)).collect();
        Self { list, are_too_many: false }
    }

    /// The same for runs that changed the same things, in any order.
    pub fn fingerprint(&self) -> u64 {
        self.list.iter().fold(u64::from(self.are_too_many), |sum, write| sum.wrapping_add(write.essence))
    }
}

impl Write {
    fn of(step: &Step, chain: &Chain, room: &mut usize) -> Self {
        let tool = hash(&step.tool);
        let mut write = Self {
            step: step.index,
            tool: step.tool.clone(),
            exact: tool,
            essence: tool,
            arguments: Vec::new(),
        };
        let origins: foldhash::HashMap<&str, _> =
            step.origins.iter().map(|origin| (&*origin.arg, origin)).collect();
        let mut add = |leaf: Leaf<'_>| {
            if leaf.kind == LeafKind::Key || Part::Arguments.ignores(field_name(leaf.path)) {
                return;
            }
            // A list of plain values is a set.
            let place = hash(
                leaf.path
                    .strip_suffix(']')
                    .and_then(|path| path.rsplit_once('['))
                    .map_or(leaf.path, |(list, _)| list),
            );
            let text =
                if leaf.kind == LeafKind::Number { without_trailing_zeros(leaf.text) } else { leaf.text };
            let exact = mix(place, hash(text));
            let essence = match origins.get(leaf.path).map(|origin| (origin.from, origin.step, &origin.path))
            {
                Some((OriginKind::Field, Some(source), Some(path))) if is_new_id(chain, source, path) => {
                    mix(place, mix(hash(&chain.steps[source].tool), hash(path)))
                }
                Some((OriginKind::Nowhere, ..))
                    if text.split_whitespace().nth(MIN_WORDS_OF_PROSE - 1).is_some() =>
                {
                    place
                }
                _ => exact,
            };
            (write.exact, write.essence) =
                (write.exact.wrapping_add(exact), write.essence.wrapping_add(essence));
            if let Some(less) = room.checked_sub(1) {
                let (path, quoted) = (one_line(leaf.path, 80), one_line(text, QUOTED_CHARS));
                write.arguments.push(Argument { path, quoted, exact, essence });
                *room = less;
            }
        };
        step.args.iter().for_each(|args| leaves::for_each(args, &mut add));
        // Mixed, so that the sums of several writes do not cancel out.
        Self { exact: mix(write.exact, tool), essence: mix(write.essence, tool), ..write }
    }

    /// Whether it is `other` without some fields, as opposed to some items of a list.
    pub(super) fn only_lacks_fields_of(&self, other: &Self) -> bool {
        let is_in = |argument: &Argument, write: &Self| {
            write.arguments.iter().any(|own| own.essence == argument.essence)
        };
        let has_field =
            |path: &str| self.arguments.iter().any(|own| field_name(&own.path) == field_name(path));
        self.tool == other.tool
            && !self.arguments.is_empty()
            && self.arguments.iter().all(|own| is_in(own, other))
            && other.arguments.iter().all(|theirs| is_in(theirs, self) || !has_field(&theirs.path))
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.exact == other.exact || self.essence == other.essence
    }
}

/// Whether this field of this step's result is the id of something that the step made.
fn is_new_id(chain: &Chain, step: usize, path: &str) -> bool {
    chain.steps.get(step).is_some_and(|source| source.writes) && crate::origins::names_an_id(field_name(path))
}
