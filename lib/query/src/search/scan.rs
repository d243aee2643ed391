//! Search with no index, over runs that are in memory.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashSet;

use reach_schemas::traces::{Hit, SearchQuery, SearchReply};
use reach_schemas::{Chain, Encoded, Event, EventKind, Json, Step, StepKind};

use super::language::Expression;
use super::phrase::EventWords;
use super::snippet::snippet;
use super::tag::Tag;
use crate::params::{ParamError, TimeRange, given};

/// What a search lists once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OneHitPer {
    /// Each step that matches.
    Step,
    /// Each run, by its newest step that matches.
    Run,
}

/// One page of hits, newest first. Steps with no times count as newer the later they stand.
pub fn scan(chains: &[&Chain], query: &SearchQuery, unit: OneHitPer) -> Result<SearchReply, ParamError> {
    let (expression, times) = (Expression::parse(&query.q), TimeRange::parse(&query.since, &query.until)?);
    let skipped: usize = given(&query.cursor).map_or(Ok(0), str::parse).map_err(|_| ParamError::Cursor)?;
    // One past a run's last step stands for its verdict.
    let places = chains.iter().flat_map(|&chain| (0..=chain.steps.len()).map(move |index| (chain, index)));
    let mut found: Vec<_> = places
        .filter_map(|(chain, index)| {
            let event = event_at(chain, index).filter(|event| times.contains(event.time))?;
            matches(&expression, &event).then_some((event.time, chain, index))
        })
        .collect();
    found.reverse();
    found.sort_by_key(|&(time, ..)| Reverse(time));
    let total = found.len() as u64;
    let mut listed = HashSet::new();
    found.retain(|(_, chain, _)| unit == OneHitPer::Step || listed.insert(&chain.trace_id));

    let page = found.iter().skip(skipped).take(query.limit.map_or(usize::MAX, |limit| limit.max(1) as usize));
    let hit = |&(time, chain, index)| {
        let event = event_at(chain, index)?;
        let (snippet, highlights) = snippet(&event, &expression);
        let Event { trace_id, tool, action_id, .. } = event;
        let event_id = action_id.unwrap_or_else(|| index.to_string());
        Some(Hit { trace_id, event_id, tool, time, dated_ahead: false, snippet, highlights })
    };
    let hits: Vec<Hit> = page.filter_map(hit).collect();
    let next = Some(skipped + hits.len()).filter(|&end| end < found.len()).map(|end| end.to_string());
    Ok(SearchReply { total, hits, next, ..SearchReply::default() })
}

fn event_at(chain: &Chain, index: usize) -> Option<Event> {
    let event = match chain.steps.get(index) {
        Some(step) => event_of(chain, step)?,
        None => {
            let verdict = chain.verdict.as_ref()?.to_event(&chain.trace_id, chain.task.as_deref());
            Event { time: chain.started_at, ..verdict }
        }
    };
    let user_id = event.user_id.or_else(|| chain.user_id.clone());
    Some(Event { user_id, session_id: chain.session_id.clone(), ..event })
}

/// A step as the one event that would record all of it.
fn event_of(chain: &Chain, step: &Step) -> Option<Event> {
    let kind = match step.kind {
        StepKind::Tool => EventKind::Call,
        StepKind::Model => EventKind::Model,
        StepKind::Agent | StepKind::Other => EventKind::Span,
        StepKind::Missing => return None,
    };
    let step = step.clone();
    let approval =
        step.approval.map(|approval| reach_schemas::approval::Approval { approver: None, ..approval });
    let mut extra = step.extra;
    let said =
        chain.conversation.iter().skip(chain.conversation.partition_point(|said| said.step < step.index));
    let said = said.take_while(|said| said.step == step.index).enumerate();
    extra.extend(said.map(|(number, said)| (format!("said.{number}"), Json::of(&said.text))));
    Some(Event {
        kind,
        time: step.time,
        status: Some(step.status),
        code: step.code,
        error: step.error,
        agent_id: step.agent_id,
        role: step.role,
        scene: step.scene,
        user_id: step.user_id,
        action_id: step.id,
        input_snapshot: step.args,
        output_snapshot: step.result,
        model_output: step.model_output,
        decision: Some(Encoded::new(&step.decision)),
        reach_policy: step.decision.policy,
        attempts: (!step.attempts.is_empty()).then(|| Encoded::new(&step.attempts)),
        approval: approval.as_ref().map(Encoded::new),
        warnings: step.warnings,
        extra,
        ..Event::new(&chain.trace_id, step.tool)
    })
}

fn matches(expression: &Expression, event: &Event) -> bool {
    let words = LazyCell::new(|| EventWords::of(event));
    let terms = LazyCell::new(|| {
        let mut terms = Vec::new();
        Tag::terms_of(event, |term| terms.push(term.to_owned()));
        terms
    });
    evaluate(expression, &|| &*words, &|| terms.as_slice())
}

/// An event's words and terms are worked out only if the expression needs them.
fn evaluate<'a>(
    expression: &Expression,
    words: &dyn Fn() -> &'a EventWords,
    terms: &dyn Fn() -> &'a [String],
) -> bool {
    match expression {
        Expression::Phrase(phrase) => words().hold(phrase),
        Expression::Field(tag, value) => match value.strip_suffix('*').map(|start| tag.term(start)) {
            Some(start) => terms().iter().any(|term| term.starts_with(&start) && *term != tag.term("")),
            None => terms().contains(&tag.term(value)),
        },
        Expression::All(parts) => parts.iter().all(|part| evaluate(part, words, terms)),
        Expression::Any(parts) => parts.iter().any(|part| evaluate(part, words, terms)),
        Expression::Not(inner) => !evaluate(inner, words, terms),
    }
}
