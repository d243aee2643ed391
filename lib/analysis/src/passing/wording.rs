//! How a run differs from the passing runs of its task, in words. A cause's `pattern` quotes no value of any run.

use std::collections::BTreeSet;

use reach_schemas::Cause;
use reach_schemas::text::one_line;

use super::writes::{Argument, Write};
use crate::leaves::field_name;

const MAX_NAMED: usize = 3;
const QUOTED_CHARS: usize = 48;
/// How much of what two long values share is quoted before they part.
const LEAD_IN_CHARS: usize = 16;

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
        .clone()
        .filter(|other| other.tool == write.tool)
        .map(|other| (only_in(write, other), only_in(other, write)));
    let Some((ours, theirs)) = sides.min_by_key(|(ours, theirs)| ours.len() + theirs.len()) else {
        let called: BTreeSet<&str> = others.map(|other| other.tool.as_str()).collect();
        let called = Vec::from_iter(called.into_iter().map(|tool| one_line(tool, 80)));
        let theirs = match called.is_empty() {
            true => "They changed nothing.".into(),
            false => format!("They wrote with {}.", first_few(&called, ", ")),
        };
        let summary = format!("No passing run called {}. {theirs}", call(write));
        let pattern = format!("No passing run called {tool}.");
        return Difference {
            cause: Cause { step: write.step, summary, pattern },
            args: Vec::new(),
            only_lacks_fields: false,
        };
    };
    let value_at = |side: &[Argument], path: &str| {
        side.iter().find(|argument| argument.path == path).map(|argument| argument.text.clone())
    };
    let changed = ours.iter().map(|own| match value_at(&theirs, &own.path) {
        Some(other) => {
            let [text, other] = where_they_part(&own.text, &other);
            format!("{} is {text}, not {other}", own.path)
        }
        None => format!("it has {} {}", own.path, quoted(&own.text)),
    });
    let lacking = theirs.iter().filter(|other| value_at(&ours, &other.path).is_none());
    let details: Vec<_> = changed
        .chain(lacking.map(|other| format!("it lacks {} {}", other.path, quoted(&other.text))))
        .collect();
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

/// `due` is what the passing run did at this point.
pub(super) fn out_of_order(write: &Write, due: &Write) -> Cause {
    let sentence =
        |early: &str, late: &str| format!("{early} came before {late}, and after it in a passing run.");
    let pattern = sentence(&one_line(&write.tool, 80), &one_line(&due.tool, 80));
    Cause { step: write.step, summary: sentence(&call(write), &call(due)), pattern }
}

fn quoted(text: &str) -> String {
    one_line(text, QUOTED_CHARS)
}

/// Quotes two values so that their first difference shows.
fn where_they_part(first: &str, second: &str) -> [String; 2] {
    let shared = first.chars().zip(second.chars()).take_while(|(a, b)| a == b).count();
    let is_long = [first, second].iter().any(|text| text.chars().count() > QUOTED_CHARS);
    [first, second].map(|text| match is_long && shared > 2 * LEAD_IN_CHARS {
        true => format!("…{}", quoted(&String::from_iter(text.chars().skip(shared - LEAD_IN_CHARS)))),
        false => quoted(text),
    })
}

fn call(write: &Write) -> String {
    let arguments: Vec<_> = write
        .arguments
        .iter()
        .map(|argument| format!("{}={}", argument.path, quoted(&argument.text)))
        .collect();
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
