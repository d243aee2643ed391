//! Where each value in a call's arguments came from, and the findings that follow from that.

mod ids;
mod index;
mod replay;
mod stale;
mod tracker;
mod unsourced;
mod words;

use std::collections::VecDeque;
use std::ops::Range;

use reach_schemas::{Chain, Json, StepKind};

use crate::leaves;
pub(crate) use ids::{is_made_per_call, names_an_id};
pub(crate) use replay::add_to;
pub use tracker::Tracker;
pub use words::host_of;
use words::{Words, phrase};

/// Each text and number in some arguments, after the path by which its origin names it.
pub fn values(args: &Json) -> Vec<(String, String)> {
    let mut values = Vec::new();
    leaves::for_each(args, |leaf| {
        values.extend(leaf.is_value().then(|| (leaf.path.into(), leaf.text.into())))
    });
    values
}

/// The bytes of `text` at which `value` stands, by the tracker's own rule.
pub fn find_in(text: &str, value: &str) -> Vec<Range<usize>> {
    let wanted = phrase(value);
    let (mut found, mut latest) = (Vec::new(), VecDeque::new());
    for (word, range) in Words::new(text).take_while(|_| !wanted.is_empty()) {
        if latest.len() == wanted.len() {
            latest.pop_front();
        }
        latest.push_back((word, range.start));
        if latest.len() == wanted.len() && latest.iter().map(|(word, _)| word).eq(&wanted) {
            found.extend(latest.front().map(|(_, start)| *start..range.end));
            latest.clear();
        }
    }
    found
}

/// The calls whose arguments hold a value, each with the path of the first argument that does.
pub fn uses(chain: &Chain, value: &str) -> Vec<(usize, String)> {
    let calls = chain.steps.iter().filter(|step| step.kind == StepKind::Tool);
    let used_in = |args: &Json| values(args).into_iter().find(|(_, text)| !find_in(text, value).is_empty());
    calls.filter_map(|step| Some((step.index, used_in(step.args.as_ref()?)?.0))).collect()
}
