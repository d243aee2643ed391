//! Two layers of instrumentation record one call, or one turn of a model, as two spans. They become one step.

use foldhash::HashMap;
use reach_schemas::{Json, Status, Step, StepKind};

use super::step::{Draft, positions_by_id, remove_merged};
use crate::fingerprint::{Part, fingerprint};
use crate::read::frameworks::CALL_ID;
use crate::steps::ended;

/// How many other spans may lie between the two, such as those of an HTTP request.
const MAX_SPANS_BETWEEN: usize = 8;

pub(super) fn merge(drafts: &mut Vec<Draft>) {
    let mut candidates: Vec<usize> = (0..drafts.len()).filter(|&draft| may_merge(&drafts[draft])).collect();
    if candidates.len() < 2 {
        return;
    }
    candidates.sort_by_key(|&draft| (drafts[draft].step.time, &drafts[draft].step.id));
    let mut outer_of = nested(drafts, &candidates);
    add_side_by_side(drafts, &candidates, &mut outer_of);

    let mut is_merged = vec![false; drafts.len()];
    for &inner in &candidates {
        // Spans that name one another as parents make a ring, which has no outermost.
        let mut outwards =
            std::iter::successors(outer_of.get(&inner), |outer| outer_of.get(outer)).take(MAX_SPANS_BETWEEN);
        let Some(&outermost) = outwards.find(|outer| !outer_of.contains_key(outer)) else { continue };
        let second = std::mem::take(&mut drafts[inner]);
        let step = &mut drafts[outermost].step;
        // The outer layer may have caught what the inner one saw thrown.
        if step.kind == StepKind::Tool
            && second.step.status == Status::Error
            && step.status != Status::Pending
        {
            (step.status, step.error) = (Status::Error, step.error.take().or(second.step.error.clone()));
        }
        drafts[outermost].fill_from(second);
        is_merged[inner] = true;
    }
    remove_merged(drafts, is_merged);
}

fn may_merge(draft: &Draft) -> bool {
    let step = &draft.step;
    matches!(step.kind, StepKind::Tool | StepKind::Model) && draft.is_unchecked() && draft.is_span()
}

/// For each span that is the only second record inside another, that other. Several inside one are its tries.
fn nested(drafts: &[Draft], candidates: &[usize]) -> HashMap<usize, usize> {
    let positions = positions_by_id(drafts);
    let parent = |draft: &usize| {
        let mut parents = drafts[*draft].parent_ids.iter().rev().filter_map(|id| positions.get(id.as_str()));
        parents.find(|parent| *parent != draft).copied()
    };
    let mut inners: HashMap<usize, Vec<usize>> = HashMap::default();
    for &inner in candidates {
        let mut above = std::iter::successors(parent(&inner), parent).take(MAX_SPANS_BETWEEN);
        let outer = above.find(|&above| drafts[above].step.kind != StepKind::Other);
        let is_same = |outer: &usize| {
            may_merge(&drafts[*outer]) && are_alike(&drafts[*outer].step, &drafts[inner].step)
        };
        if let Some(outer) = outer.filter(is_same) {
            inners.entry(outer).or_default().push(inner);
        }
    }
    inners
        .into_iter()
        .filter(|(_, inners)| inners.len() == 1)
        .map(|(outer, inners)| (inners[0], outer))
        .collect()
}

/// Layers that know nothing of each other record one call at the same time, under the id that the model gave it.
fn add_side_by_side(drafts: &[Draft], candidates: &[usize], outer_of: &mut HashMap<usize, usize>) {
    let mut first_with_id: HashMap<&str, usize> = HashMap::default();
    for &draft in candidates {
        let step = &drafts[draft].step;
        let id =
            step.extra.get(CALL_ID).filter(|_| step.kind == StepKind::Tool && !outer_of.contains_key(&draft));
        let Some(first) = id.map(|id| first_with_id.entry(id.get()).or_insert(draft)) else { continue };
        let other = &drafts[*first].step;
        if *first != draft && step.time < ended(other) && are_alike(other, step) {
            outer_of.insert(draft, *first);
        } else {
            *first = draft;
        }
    }
}

fn are_alike(one: &Step, other: &Step) -> bool {
    let both = |field: fn(&Step) -> Option<&Json>| field(one).zip(field(other));
    let same_id = both(|step| step.extra.get(CALL_ID)).is_none_or(|(one, other)| one == other);
    let same_arguments = || {
        let objects = both(|step| step.args.as_ref().filter(|args| args.get().starts_with('{')));
        objects.is_none_or(|(one, other)| {
            fingerprint(one.get(), Part::Arguments) == fingerprint(other.get(), Part::Arguments)
        })
    };
    one.kind == other.kind
        && (one.kind == StepKind::Model || (one.tool == other.tool && same_id && same_arguments()))
}
