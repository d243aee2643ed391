//! A [`TraceFilter`] as conditions, and whether a run meets them.

use reach_policy::fold_name;
use reach_schemas::Status;
use reach_schemas::traces::{TraceFilter, VerdictFilter};

use crate::listing::Listing;
use crate::params::{MAX_TEXT_WORDS, ParamError, TimeRange, given};

/// One thing that a filter asks of a run. Times are microseconds since 1970.
#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    /// It ended so.
    Status(Status),
    /// It has a loop, or none.
    Looping(bool),
    /// Its verdict says this; `None` if it has no verdict that says.
    Passed(Option<bool>),
    /// It is in this group of failures.
    Failure(String),
    /// One of its names for this field matches.
    Named(Field, Pattern),
    /// Its id, request, cause, task or agent holds this word, which is in lower case.
    Word(String),
    /// It ended at or after this time.
    EndedSince(i64),
    /// It began at or before this time.
    StartedUntil(i64),
}

/// What a run can have names for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the filter of the same name")]
pub enum Field {
    Agent,
    User,
    Session,
    Scene,
    Tool,
    Policy,
    Version,
    Environment,
    Tag,
    Task,
}

/// A name, or the start of one.
#[derive(Debug, Clone, PartialEq)]
pub enum Pattern {
    /// Only this name.
    Exact(String),
    /// Any name that starts so.
    Prefix(String),
}

impl Pattern {
    fn parse(text: &str) -> Self {
        text.strip_suffix('*').map_or_else(|| Self::Exact(text.into()), |start| Self::Prefix(start.into()))
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(whole) => name == whole,
            Self::Prefix(start) => !name.is_empty() && name.starts_with(start),
        }
    }
}

/// All that a filter asks.
pub fn conditions(filter: &TraceFilter) -> Result<Vec<Condition>, ParamError> {
    let TimeRange { since, until } = TimeRange::parse(&filter.since, &filter.until)?;
    let passed = filter.verdict.map(|verdict| match verdict {
        VerdictFilter::Passed => Some(true),
        VerdictFilter::Failed => Some(false),
        VerdictFilter::None => None,
    });
    let of_whole_run = [
        filter.status.map(Condition::Status),
        filter.looping.map(Condition::Looping),
        passed.map(Condition::Passed),
        given(&filter.failure).map(|summary| Condition::Failure(summary.into())),
        since.map(Condition::EndedSince),
        until.map(Condition::StartedUntil),
    ];
    let scene = filter.scene.as_deref().map(|scene| fold_name(scene).into());
    let names = [
        (Field::Agent, &filter.agent),
        (Field::User, &filter.user),
        (Field::Session, &filter.session),
        (Field::Scene, &scene),
        (Field::Tool, &filter.tool),
        (Field::Policy, &filter.policy),
        (Field::Version, &filter.version),
        (Field::Environment, &filter.environment),
        (Field::Tag, &filter.tag),
        (Field::Task, &filter.task),
    ];
    let names = names.map(|(field, name)| Some(Condition::Named(field, Pattern::parse(given(name)?))));
    let words = filter.text.iter().flat_map(|text| text.split_whitespace());
    if words.clone().count() > MAX_TEXT_WORDS {
        return Err(ParamError::TooManyWords);
    }
    let words = words.map(|word| Condition::Word(word.to_lowercase()));
    Ok(of_whole_run.into_iter().chain(names).flatten().chain(words).collect())
}

/// The runs that a filter keeps.
pub fn matching<'a>(runs: &'a [Listing], filter: &TraceFilter) -> Result<Vec<&'a Listing>, ParamError> {
    let conditions = conditions(filter)?;
    Ok(runs.iter().filter(|run| conditions.iter().all(|condition| condition.holds(run))).collect())
}

impl Condition {
    /// Whether this run meets it.
    pub fn holds(&self, run: &Listing) -> bool {
        let summary = &run.summary;
        match self {
            Self::Status(status) => summary.status == *status,
            Self::Looping(looping) => summary.looping == *looping,
            Self::Passed(passed) => summary.passed == *passed,
            Self::Failure(failure) => summary.failure.as_ref() == Some(failure),
            Self::Named(field, pattern) => names(run, *field).iter().any(|name| pattern.matches(name)),
            Self::Word(word) => {
                let texts = [&summary.request, &summary.cause, &summary.task, &summary.agent_id];
                let mut texts = texts.into_iter().flatten().chain([&summary.trace_id]);
                texts.any(|text| text.to_lowercase().contains(word))
            }
            Self::EndedSince(since) => run.ended_at.is_some_and(|end| end >= *since),
            Self::StartedUntil(until) => run.started_at.is_some_and(|start| start <= *until),
        }
    }
}

fn names(run: &Listing, field: Field) -> &[String] {
    match field {
        Field::Agent => &run.agents,
        Field::User => &run.users,
        Field::Session => run.summary.session_id.as_slice(),
        Field::Scene => &run.scenes,
        Field::Tool => &run.tools,
        Field::Policy => &run.policies,
        Field::Version => run.summary.version.as_slice(),
        Field::Environment => run.summary.environment.as_slice(),
        Field::Tag => &run.summary.tags,
        Field::Task => run.summary.task.as_slice(),
    }
}
