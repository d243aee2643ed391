//! Two traces aligned: first on identical calls, then on the tools in between, and then the steps around the calls.

use std::ops::Range;
use std::time::{Duration, Instant};

use reach_schemas::chain::{Aspect, Diff, DiffRow};
use reach_schemas::text::one_line;
use reach_schemas::{Chain, Json, Status, Step, StepKind};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use crate::changed_fields;
use crate::fingerprint::{Part, fingerprint, hash, mix};
use crate::passing::task_key;

/// After this long, what remains of two huge and unlike traces is paired in order.
const ALIGNMENT_TIME: Duration = Duration::from_secs(2);
const QUOTED_CHARS: usize = 60;

/// The hashes by which a step is compared.
#[derive(Clone, Copy)]
struct StepHashes {
    is_call: bool,
    writes: bool,
    tool: u64,
    args: Option<u64>,
    result: Option<u64>,
}

/// Aligns two traces and finds the first difference that matters.
///
/// Timestamps and request ids in results do not count. Nor do the words of models and agents, which differ in
/// any two runs, unless neither trace has a tool call.
pub fn diff(left: &Chain, right: &Chain) -> Diff {
    let has_calls = left.steps.iter().chain(&right.steps).any(|step| step.kind == StepKind::Tool);
    let prints = |chain: &Chain| -> Vec<StepHashes> {
        chain.steps.iter().map(|step| print(step, step.kind == StepKind::Tool || !has_calls)).collect()
    };
    let (left_prints, right_prints) = (prints(left), prints(right));
    let row = |(left_index, right_index): (Option<usize>, Option<usize>)| {
        let differs = left_index.zip(right_index).map_or(vec![Aspect::Tool], |(a, b)| {
            differences((&left.steps[a], &left_prints[a]), (&right.steps[b], &right_prints[b]))
        });
        DiffRow { left: left_index, right: right_index, differs }
    };
    let rows: Vec<DiffRow> = align_calls_first(&left_prints, &right_prints).into_iter().map(row).collect();
    let ranked =
        rows.iter().enumerate().filter_map(|(place, row)| Some((rank(row, left, right, has_calls)?, place)));
    let first = ranked.min().map(|(_, place)| place);
    let summary = first.map_or("The traces do the same.".into(), |first| describe(&rows[first], left, right));
    let are_of_two_tasks = task_key(left).zip(task_key(right)).is_some_and(|(left, right)| left != right);
    let summary =
        if are_of_two_tasks { format!("{summary} The runs are of different tasks.") } else { summary };
    Diff { rows, first, summary }
}

/// What sets two runs apart, from what matters most to what matters least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Cause,
    Write,
    Ending,
    /// Runs for different requests act on different things, as they should.
    WriteOfAnotherTask,
    Call,
    Detail,
    EndingOfASpan,
}

/// `None` if the row has no difference that counts.
fn rank(row: &DiffRow, left: &Chain, right: &Chain, has_calls: bool) -> Option<Rank> {
    let differs_in = |aspect| row.differs.contains(&aspect);
    let sides =
        [(left, row.left), (right, row.right)].map(|(chain, index)| Some((chain, chain.steps.get(index?)?)));
    let has = |test: fn(&Chain, &Step) -> bool| sides.iter().flatten().any(|(chain, step)| test(chain, step));
    let statuses = sides.map(|side| side.map_or(Status::Success, |(_, step)| step.status));
    let ends_otherwise = statuses[0] != statuses[1] || differs_in(Aspect::Decision);
    let is_call = has(|_, step| step.kind == StepKind::Tool);
    let has_written = has(|_, step| step.writes && step.status == Status::Success);
    let is_cause = has(|chain, step| chain.cause.as_ref().is_some_and(|cause| cause.step == step.index));
    Some(match () {
        () if row.differs.is_empty() => return None,
        () if is_cause && (is_call || ends_otherwise) => Rank::Cause,
        () if !is_call && has_calls => ends_otherwise.then_some(Rank::EndingOfASpan)?,
        () if has_written && (ends_otherwise || differs_in(Aspect::Tool)) => Rank::Write,
        () if has_written && differs_in(Aspect::Arguments) && task_key(left) == task_key(right) => {
            Rank::Write
        }
        () if ends_otherwise && !differs_in(Aspect::Tool) => Rank::Ending,
        () if has_written && differs_in(Aspect::Arguments) => Rank::WriteOfAnotherTask,
        () if differs_in(Aspect::Tool) => Rank::Call,
        () => Rank::Detail,
    })
}

fn print(step: &Step, with_payloads: bool) -> StepHashes {
    let (result, part) = match (&step.result, &step.error) {
        (None, Some(error)) => (Some(error.as_str()), Part::Error),
        (result, _) => (result.as_ref().map(Json::get), Part::Result),
    };
    StepHashes {
        is_call: step.kind == StepKind::Tool,
        writes: step.writes,
        tool: mix(hash(step.kind.as_str()), hash(&step.tool)),
        args: step
            .args
            .as_ref()
            .filter(|_| with_payloads)
            .map(|args| fingerprint(args.get(), Part::Arguments)),
        result: result.filter(|_| with_payloads).map(|result| fingerprint(result, part)),
    }
}

type Pair = (Option<usize>, Option<usize>);

/// Every model's turn looks like every other, so aligning all steps at once would pair turns and split shared calls.
fn align_calls_first(left: &[StepHashes], right: &[StepHashes]) -> Vec<Pair> {
    let deadline = Instant::now().checked_add(ALIGNMENT_TIME);
    let calls = |prints: &[StepHashes]| -> (Vec<usize>, Vec<StepHashes>) {
        prints.iter().copied().enumerate().filter(|(_, print)| print.is_call).unzip()
    };
    let ((left_places, left_calls), (right_places, right_calls)) = (calls(left), calls(right));
    let call_pairs = align(&left_calls, &right_calls, deadline).into_iter();
    let call_pairs = call_pairs.map(|(a, b)| (a.map(|a| left_places[a]), b.map(|b| right_places[b])));
    let (mut pairs, mut next) = (Vec::new(), (0, 0));
    // The last pair stands for the ends of both traces.
    for (a, b) in call_pairs.chain([(Some(left.len()), Some(right.len()))]) {
        let before = align(&left[next.0..a.unwrap_or(next.0)], &right[next.1..b.unwrap_or(next.1)], deadline);
        pairs.extend(before.into_iter().map(|(a, b)| (a.map(|a| a + next.0), b.map(|b| b + next.1))));
        pairs.push((a, b));
        next = (a.map_or(next.0, |a| a + 1), b.map_or(next.1, |b| b + 1));
    }
    pairs.pop();
    pairs
}

fn align(left: &[StepHashes], right: &[StepHashes], deadline: Option<Instant>) -> Vec<Pair> {
    let stretches = |(a, b): (Range<usize>, Range<usize>), key: fn(&StepHashes) -> u64| {
        let keys = |prints: &[StepHashes]| prints.iter().map(key).collect::<Vec<_>>();
        let operations = capture_diff_slices_deadline(
            Algorithm::Myers,
            &keys(&left[a.clone()]),
            &keys(&right[b.clone()]),
            deadline,
        );
        // Lengths are all that is needed, since the stretches follow one another.
        let mut starts = (a.start, b.start);
        operations.into_iter().map(move |operation| {
            let (tag, old, new) = operation.as_tag_tuple();
            let (a, b) = (starts.0..starts.0 + old.len(), starts.1..starts.1 + new.len());
            starts = (a.end, b.end);
            (tag, (a, b))
        })
    };
    let mut pairs = Vec::new();
    let mut pair_up = |(mut a, mut b): (Range<usize>, Range<usize>)| {
        pairs.extend(std::iter::from_fn(|| Some((a.next(), b.next())).filter(|pair| *pair != (None, None))));
    };
    // What one key leaves unmatched is aligned by the next. A write is never set against a read.
    let keys: [fn(&StepHashes) -> u64; 3] =
        [|print| mix(print.tool, print.args.unwrap_or(0)), |print| print.tool, |print| print.writes.into()];
    let mut parts = vec![(DiffTag::Replace, (0..left.len(), 0..right.len()))];
    for key in keys {
        let refine = |(tag, ranges)| match tag {
            DiffTag::Replace => stretches(ranges, key).collect(),
            _ => vec![(tag, ranges)],
        };
        parts = parts.into_iter().flat_map(refine).collect();
    }
    for (tag, (a, b)) in parts {
        match tag {
            DiffTag::Replace => [(a, 0..0), (0..0, b)].into_iter().for_each(&mut pair_up),
            _ => pair_up((a, b)),
        }
    }
    pairs
}

fn differences((left, a): (&Step, &StepHashes), (right, b): (&Step, &StepHashes)) -> Vec<Aspect> {
    let ruling = |step: &Step| (step.decision.effect, step.decision.policy.clone());
    let aspects = [
        (Aspect::Tool, a.tool != b.tool),
        (Aspect::Arguments, a.args != b.args),
        (Aspect::Decision, ruling(left) != ruling(right)),
        (Aspect::Result, left.status != right.status || a.result != b.result),
    ];
    aspects.into_iter().filter_map(|(aspect, differs)| differs.then_some(aspect)).collect()
}

fn describe(row: &DiffRow, left: &Chain, right: &Chain) -> String {
    let quote = |text: &str| one_line(text, QUOTED_CHARS);
    let only = |which: &str, step: &Step| {
        format!("They part at step {}: only the {which} calls {}.", step.index, quote(&step.tool))
    };
    let (a, b) = match (row.left.map(|index| &left.steps[index]), row.right.map(|index| &right.steps[index]))
    {
        (Some(a), Some(b)) => (a, b),
        (Some(a), None) => return only("first", a),
        (None, b) => return b.map(|b| only("second", b)).unwrap_or_default(),
    };
    let field = |a: &Option<Json>, b: &Option<Json>, part: Part| {
        let meaning = |value: &Option<Json>| value.as_ref().map(|value| fingerprint(value.get(), part));
        let show = |value: &Option<Json>| value.as_ref().map_or("nothing".into(), |value| quote(value.get()));
        let changes = changed_fields(a.as_ref(), b.as_ref());
        let change = changes.iter().find(|change| {
            !part.ignores(change.path.rsplit('.').next().unwrap_or_default())
                && meaning(&change.left) != meaning(&change.right)
        })?;
        let name = if change.path.is_empty() { String::new() } else { format!("{} ", quote(&change.path)) };
        Some(format!("{name}{} against {}", show(&change.left), show(&change.right)))
    };
    let ruling = |step: &Step| match &step.decision.policy {
        Some(policy) => format!("{} by {}", step.decision.effect, quote(policy)),
        None => step.decision.effect.to_string(),
    };
    let ending = |step: &Step| step.error.as_deref().map_or(step.status.to_string(), quote);
    let aspect = row.differs.first().copied().unwrap_or(Aspect::Tool);
    let detail = match aspect {
        Aspect::Tool => format!("{} against {}", quote(&a.tool), quote(&b.tool)),
        Aspect::Arguments => field(&a.args, &b.args, Part::Arguments).unwrap_or("their form".into()),
        Aspect::Decision => format!("{} against {}", ruling(a), ruling(b)),
        Aspect::Result => field(&a.result, &b.result, Part::Result)
            .filter(|_| a.status == b.status)
            .unwrap_or_else(|| format!("{} against {}", ending(a), ending(b))),
    };
    let of_tool = if aspect == Aspect::Tool { String::new() } else { format!(" of {}", quote(&a.tool)) };
    format!("They part at step {}, in the {aspect}{of_tool}: {detail}.", a.index)
}
