//! How a run differs from the passing runs of its task, in words. A cause's `pattern` quotes no value of any run.

use reach_schemas::Cause;
use reach_schemas::text::one_line;

use super::writes::{Argument, Write};
use crate::leaves::field_name;

const MAX_NAMED: usize = 3;

pub(super) struct Difference {
    pub(super) cause: Cause,
    /// The paths of the arguments that differ.
    pub(super) args: Vec<String>,
    pub(super) only_lacks_fields: bool,
}

/// Sets `write` beside the most alike call of its tool among `others`.
pub(super) fn unlike<'a>(
    write: &Write,
    others: impl Iterator<Item = &'a Write> + Clone,
    meaning: fn(&Argument) -> u64,
) -> Difference {
    let only_in = |these: &Write, those: &Write| -> Vec<Argument> {
        let is_shared = |own: &&Argument| {
            those.arguments.iter().any(|other| other.exact == own.exact || meaning(other) == meaning(own))
        };
        these.arguments.iter().filter(|own| !is_shared(own)).cloned().collect()
    };
    let tool = one_line(&write.tool, 80);
    let only_lacks_fields = others.clone().any(|other| write.only_lacks_fields_of(other));
    let sides = others
        .filter(|other| other.tool == write.tool)
        .map(|other| (only_in(write, other), only_in(other, write)));
    let Some((ours, theirs)) = sides.min_by_key(|(ours, theirs)| ours.len() + theirs.len()) else {
        let (summary, pattern) =
            (format!("No passing run called {}.", call(write)), format!("No passing run called {tool}."));
        return Difference {
            cause: Cause { step: write.step, summary, pattern },
            args: Vec::new(),
            only_lacks_fields: false,
        };
    };
    let value_at = |side: &[Argument], path: &str| {
        side.iter().find(|argument| argument.path == path).map(|argument| argument.quoted.clone())
    };
    let changed = ours.iter().map(|own| match value_at(&theirs, &own.path) {
        Some(other) => format!("{} is {}, not {other}", own.path, own.quoted),
        None => format!("it has {} {}", own.path, own.quoted),
    });
    let lacking = theirs.iter().filter(|other| value_at(&ours, &other.path).is_none());
    let details: Vec<_> =
        changed.chain(lacking.map(|other| format!("it lacks {} {}", other.path, other.quoted))).collect();
    let mut names: Vec<&str> = ours.iter().chain(&theirs).map(|argument| top_name(&argument.path)).collect();
    names.sort_unstable();
    names.dedup();
    let opening = format!("{tool} differs from every passing run");
    let (summary, pattern) = match details.is_empty() {
        true => (format!("{opening}."), format!("{opening}.")),
        false => (
            format!("{opening}: {}.", first_few(&details, "; ")),
            format!("{opening} in {}.", first_few(&names, ", ")),
        ),
    };
    Difference {
        cause: Cause { step: write.step, summary, pattern },
        args: ours.into_iter().map(|argument| argument.path).collect(),
        only_lacks_fields,
    }
}

pub(super) fn repeated(write: &Write) -> Difference {
    let sentence = |call: &str| format!("{call} was made more often than by any passing run.");
    let cause = Cause {
        step: write.step,
        summary: sentence(&call(write)),
        pattern: sentence(&one_line(&write.tool, 80)),
    };
    Difference { cause, args: Vec::new(), only_lacks_fields: false }
}

/// `fault` is what kept the run from making the write, if anything is known to have.
pub(super) fn missing(write: &Write, step: usize, fault: Option<&Cause>) -> Cause {
    let sentence = |call: &str| format!("It never made {call}, which every passing run made.");
    let summary = sentence(&call(write));
    match fault {
        Some(fault) => {
            Cause { step, summary: format!("{} {summary}", fault.summary), pattern: fault.pattern.clone() }
        }
        None => Cause { step, summary, pattern: sentence(&one_line(&write.tool, 80)) },
    }
}

fn call(write: &Write) -> String {
    let arguments: Vec<_> =
        write.arguments.iter().map(|argument| format!("{}={}", argument.path, argument.quoted)).collect();
    format!("{}({})", one_line(&write.tool, 80), first_few(&arguments, ", "))
}

fn top_name(path: &str) -> &str {
    field_name(path.split('.').next().unwrap_or_default())
}

fn first_few(items: &[impl AsRef<str>], separator: &str) -> String {
    let more =
        items.len().checked_sub(MAX_NAMED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    Vec::from_iter(items.iter().take(MAX_NAMED).map(AsRef::as_ref).chain(more.as_deref())).join(separator)
}
