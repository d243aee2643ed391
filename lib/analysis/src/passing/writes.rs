//! What a run changed, in a form that is small enough to keep and to compare with other runs.

use foldhash::HashMap;
use reach_schemas::origin::OriginKind;
use reach_schemas::text::one_line;
use reach_schemas::{Chain, Step};
use serde::{Deserialize, Serialize};

use crate::fingerprint::{Part, hash, mix, without_trailing_zeros};
use crate::leaves::{self, Leaf, LeafKind, field_name};
use crate::origins::{is_made_per_call, names_an_id};
use crate::recording::has_written;

/// A run with more is not compared.
const MAX_WRITES: usize = 2000;
/// How many arguments are kept to be quoted, over all of a run's writes. The rest are compared all the same.
const MAX_KEPT_ARGUMENTS: usize = 400;
const KEPT_CHARS: usize = 200;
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
    /// The same without the model's own wording, the order of lists, and values that are new in each run.
    pub(super) essence: u64,
    pub(super) arguments: Vec<Argument>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Argument {
    pub(super) path: String,
    /// The start of its value.
    pub(super) text: String,
    pub(super) exact: u64,
    pub(super) essence: u64,
    /// Whether its value is new in each run: a request's id, or the id of what an earlier write made.
    pub(super) is_fresh: bool,
}

impl Writes {
    /// `chain` must have its origins.
    pub fn of(chain: &Chain) -> Self {
        let ran = |step: &&Step| has_written(step);
        if chain.steps.iter().filter(ran).count() > MAX_WRITES {
            return Self { list: Vec::new(), are_too_many: true };
        }
        let (mut room, mut list) = (MAX_KEPT_ARGUMENTS, Vec::new());
        let (mut earlier, mut times_made) = (HashMap::default(), HashMap::<u64, u64>::default());
        for step in chain.steps.iter().filter(ran) {
            let write = Write::of(step, &earlier, &mut room);
            let times = times_made.entry(write.essence).or_default();
            *times += 1;
            earlier.insert(step.index, mix(write.essence, *times));
            list.push(write);
        }
        Self { list, are_too_many: false }
    }

    /// The same for runs that changed the same things, in any order.
    pub fn fingerprint(&self) -> u64 {
        self.list.iter().fold(u64::from(self.are_too_many), |sum, write| sum.wrapping_add(write.essence))
    }
}

impl Write {
    /// `earlier` has, for the step of each earlier write, a hash that the same write has in another run too.
    fn of(step: &Step, earlier: &HashMap<usize, u64>, room: &mut usize) -> Self {
        let tool = hash(&step.tool);
        let mut write = Self {
            step: step.index,
            tool: step.tool.clone(),
            exact: tool,
            essence: tool,
            arguments: Vec::new(),
        };
        let origins: HashMap<&str, _> = step.origins.iter().map(|origin| (&*origin.arg, origin)).collect();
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
            let origin = origins.get(leaf.path);
            let is_unseen = origin.is_some_and(|origin| origin.from == OriginKind::Nowhere);
            let new_id = origin.filter(|origin| origin.from == OriginKind::Field).and_then(|origin| {
                let path = origin.path.as_deref().filter(|path| names_an_id(field_name(path)))?;
                Some(mix(*earlier.get(&origin.step?)?, hash(path)))
            });
            let fresh = new_id.or((is_unseen && is_made_per_call(step, leaf.path, text)).then_some(0));
            let is_prose = is_unseen && text.split_whitespace().nth(MIN_WORDS_OF_PROSE - 1).is_some();
            let exact = mix(hash(leaf.path), hash(text));
            let essence = mix(place, fresh.unwrap_or_else(|| if is_prose { 0 } else { hash(text) }));
            (write.exact, write.essence) =
                (write.exact.wrapping_add(exact), write.essence.wrapping_add(essence));
            if let Some(less) = room.checked_sub(1) {
                let (path, text) = (one_line(leaf.path, 80), one_line(text, KEPT_CHARS));
                write.arguments.push(Argument { path, text, exact, essence, is_fresh: fresh.is_some() });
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
