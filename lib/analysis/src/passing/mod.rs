//! A run beside the runs of its task that passed. Reads differ in any two runs, so only writes are compared.

mod wording;
mod writes;

use foldhash::{HashMap, HashSet};
use reach_schemas::origin::{Finding, FindingKind};
use reach_schemas::{Cause, Chain, Status, StepKind, Timestamp};

use crate::fingerprint::{hash, mix};
use wording::Difference;
pub use writes::Writes;
use writes::{Argument, Write};

/// A task's runs are compared with its earliest passing run for each distinct [`Writes::fingerprint`], up to so many.
pub const MAX_PASSING_RUNS: usize = 32;

/// A run whose verdict is that it passed.
#[derive(Debug, Clone, PartialEq)]
pub struct PassingRun {
    /// Its id.
    pub trace_id: String,
    /// What it changed.
    pub writes: Writes,
}

/// The same for runs of one task: those that share `task`, or else their request.
pub fn task_key(chain: &Chain) -> Option<u64> {
    match &chain.task {
        // Every evaluation numbers its tasks from 1.
        Some(task) if task.parse::<u64>().is_ok() => {
            Some(mix(hash(task), hash(chain.scene.as_deref().unwrap_or(""))))
        }
        Some(task) => Some(hash(task)),
        None => {
            Some(chain.request.as_ref()?.split_whitespace().fold(1, |state, word| mix(state, hash(word))))
        }
    }
}

/// The runs that passed among some chains, each with when it began and its task.
#[derive(Debug, Default)]
pub struct PassingByTask(Vec<(Option<Timestamp>, u64, PassingRun)>);

impl<'a> Extend<&'a Chain> for PassingByTask {
    fn extend<T: IntoIterator<Item = &'a Chain>>(&mut self, chains: T) {
        for chain in chains.into_iter().filter(|chain| chain.passed() == Some(true)) {
            let run = || PassingRun { trace_id: chain.trace_id.clone(), writes: Writes::of(chain) };
            self.0.extend(task_key(chain).map(|task| (chain.started_at, task, run())));
        }
    }
}

impl PassingByTask {
    /// A function that compares a chain with the passing runs of its task.
    pub fn comparing(mut self) -> impl Fn(&mut Chain) {
        self.0.sort_by_key(|(started_at, ..)| *started_at);
        let (mut by_task, mut seen) = (HashMap::<u64, Vec<PassingRun>>::default(), HashSet::default());
        for (_, task, run) in self.0 {
            let runs = by_task.entry(task).or_default();
            if runs.len() < MAX_PASSING_RUNS && seen.insert((task, run.writes.fingerprint())) {
                runs.push(run);
            }
        }
        move |chain| {
            if !by_task.is_empty()
                && let Some(passing) = task_key(chain).and_then(|task| by_task.get(&task))
            {
                compare(chain, passing);
            }
        }
    }
}

/// Finds the writes that none of `passing` made. If the run's verdict is that it failed, its cause is the first of
/// those, or else a write that all of them made and it did not.
pub fn compare(chain: &mut Chain, passing: &[PassingRun]) {
    if passing.is_empty() || chain.passed() == Some(true) {
        return;
    }
    let own = Writes::of(chain);
    if own.are_too_many || passing.iter().any(|run| run.writes.are_too_many) {
        return;
    }
    let unmatched = |these: &Writes, those: &Writes| {
        these.list.iter().filter(|write| !those.list.iter().any(|other| write.is_like(other))).count()
    };
    let nearest =
        passing.iter().min_by_key(|run| unmatched(&own, &run.writes) + unmatched(&run.writes, &own));
    chain.nearest_passing = nearest.map(|run| run.trace_id.clone());

    let unlike: Vec<Difference> = unlike_writes(&own, passing).collect();
    chain.findings.extend(unlike.iter().map(|difference| Finding {
        kind: FindingKind::UnlikePassing,
        step: difference.cause.step,
        summary: difference.cause.summary.clone(),
        args: difference.args.clone(),
    }));
    chain.findings.sort_by_key(|finding| finding.step);
    if chain.passed() == Some(false) {
        // Models add fields that tools ignore, so a write that only lacks some is the lesser evidence.
        let (lacking, wrong): (Vec<_>, Vec<_>) =
            unlike.into_iter().partition(|difference| difference.only_lacks_fields);
        let first =
            |differences: Vec<Difference>| differences.into_iter().next().map(|difference| difference.cause);
        let cause = first(wrong)
            .or_else(|| missing_write(chain, &own, passing))
            .or(first(lacking))
            .or(chain.cause.take());
        chain.cause =
            cause.or_else(|| reworded_write(&own, passing)).or_else(|| reordered_write(&own, nearest?));
    }
}

fn all_writes(passing: &[PassingRun]) -> impl Iterator<Item = &Write> + Clone {
    passing.iter().flat_map(|run| &run.writes.list)
}

fn unlike_writes<'a>(own: &'a Writes, passing: &'a [PassingRun]) -> impl Iterator<Item = Difference> + 'a {
    let known: HashSet<u64> = all_writes(passing).flat_map(|write| [write.exact, write.essence]).collect();
    let mut times_made: HashMap<u64, usize> = HashMap::default();
    own.list.iter().filter_map(move |write| {
        if !known.contains(&write.exact) && !known.contains(&write.essence) {
            return Some(wording::unlike(write, all_writes(passing), |argument| argument.essence));
        }
        let times = times_made.entry(write.exact).or_default();
        *times += 1;
        let made_as_often =
            |run: &PassingRun| run.writes.list.iter().filter(|other| write.is_like(other)).count() >= *times;
        let is_repeated = *times > 1 && !is_shell(write) && !passing.iter().any(made_as_often);
        is_repeated.then(|| wording::repeated(write))
    })
}

/// It points at the run's last try at that tool, or else at where the run ended.
fn missing_write(chain: &Chain, own: &Writes, passing: &[PassingRun]) -> Option<Cause> {
    let has = |writes: &Writes, write: &Write| writes.list.iter().any(|other| write.is_like(other));
    let has_in_part = |write: &Write| own.list.iter().any(|made| made.only_lacks_fields_of(write));
    let by_all = |write: &&Write| passing.iter().all(|run| has(&run.writes, write));
    let missing = passing
        .first()?
        .writes
        .list
        .iter()
        .filter(by_all)
        .find(|write| !has(own, write) && !has_in_part(write))?;
    let failed_try =
        chain.steps.iter().rfind(|step| step.tool == missing.tool && step.status == Status::Error);
    let last = chain.steps.iter().rfind(|step| matches!(step.kind, StepKind::Tool | StepKind::Model));
    let fault = chain
        .cause
        .as_ref()
        .filter(|cause| failed_try.is_none() || chain.steps[cause.step].tool == missing.tool);
    let step = fault
        .map(|cause| cause.step)
        .or(failed_try.or(last).or(chain.steps.last()).map(|step| step.index))?;
    Some(wording::missing(missing, step, fault))
}

/// With nothing else to tell the runs apart, the order of a list may, or the model's own wording, as in a mail's body.
fn reworded_write(own: &Writes, passing: &[PassingRun]) -> Option<Cause> {
    let as_written = |argument: &Argument| if argument.is_fresh { argument.essence } else { argument.exact };
    let known: HashSet<u64> = all_writes(passing).map(|write| write.exact).collect();
    let new = own.list.iter().filter(|write| !is_shell(write) && !known.contains(&write.exact));
    let mut differences = new.map(|write| wording::unlike(write, all_writes(passing), as_written));
    differences.find(|difference| !difference.args.is_empty()).map(|difference| difference.cause)
}

/// Or, last of all, the order of the same writes.
fn reordered_write(own: &Writes, nearest: &PassingRun) -> Option<Cause> {
    let (write, due) = own.list.iter().zip(&nearest.writes.list).find(|(write, due)| !write.is_like(due))?;
    (own.fingerprint() == nearest.writes.fingerprint()).then(|| wording::out_of_order(write, due))
}

/// Two runs never type the same commands, so those alone do not set a run apart.
fn is_shell(write: &Write) -> bool {
    reach_schemas::shell::is_shell(&write.tool)
}
