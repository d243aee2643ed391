//! The list and the search, over the traces of a file.

use std::borrow::Cow;
use std::cmp::Reverse;

use jiff::tz::TimeZone;
use reach_client::ClientError;
use reach_schemas::json::tokens;
use reach_schemas::time::{Edge, parse_bound};
use reach_schemas::traces::{Hit, SearchQuery, SearchReply, TraceFilter, TracePage};
use reach_schemas::{Chain, Step, Timestamp};

use super::{TraceFile, refusal};
use crate::needle::{Needle, searched};

const SNIPPET_SIDE_BYTES: usize = 80;

impl TraceFile {
    pub(super) fn list(&self, filter: &TraceFilter) -> Result<TracePage, ClientError> {
        let is_in_range = time_range(&filter.since, &filter.until)?;
        let fits = |chain: &&Chain| {
            let is = |wanted: &Option<String>, found: &Option<String>| wanted.is_none() || wanted == found;
            let has = |wanted: &Option<String>, part: fn(&Step) -> Option<&String>| {
                wanted.is_none() || chain.steps.iter().any(|step| part(step) == wanted.as_ref())
            };
            filter.status.is_none_or(|status| status == chain.status)
                && filter.looping.is_none_or(|looping| looping != chain.loops.is_empty())
                && is(&filter.user, &chain.user_id)
                && is(&filter.session, &chain.session_id)
                && is(&filter.scene, &chain.scene)
                && has(&filter.agent, |step| step.agent_id.as_ref())
                && has(&filter.tool, |step| Some(&step.tool))
                && has(&filter.policy, |step| step.decision.policy.as_ref())
                && (is_in_range(chain.started_at) || chain.steps.iter().any(|step| is_in_range(step.time)))
        };
        let (chains, next) = page(self.newest_first().filter(fits), &filter.cursor, filter.limit);
        Ok(TracePage {
            traces: chains.into_iter().map(reach_analysis::summary).collect(),
            next,
            ..TracePage::default()
        })
    }

    /// Finds the steps that hold every word, as plain text.
    pub(super) fn search(&self, query: &SearchQuery) -> Result<SearchReply, ClientError> {
        let is_in_range = time_range(&query.since, &query.until)?;
        let needles: Vec<Needle> = query
            .q
            .to_lowercase()
            .split_whitespace()
            .filter_map(|word| Needle::new(word.trim_matches('"')))
            .collect();
        let steps = self.newest_first().flat_map(|chain| chain.steps.iter().map(move |step| (chain, step)));
        let found: Vec<_> = steps
            .filter(|(_, step)| {
                is_in_range(step.time) && needles.iter().all(|needle| needle.is_in_step(step))
            })
            .collect();
        let total = found.len() as u64;
        let (found, next) = page(found.into_iter(), &query.cursor, query.limit);
        let hits = found.into_iter().map(|(chain, step)| hit(chain, step, needles.first())).collect();
        Ok(SearchReply { total, hits, next, ..SearchReply::default() })
    }

    /// Traces with no times count as newer the later they stand in the file.
    fn newest_first(&self) -> impl Iterator<Item = &Chain> {
        let mut chains: Vec<&Chain> = self.chains.iter().rev().map(|chain| &**chain).collect();
        chains.sort_by_key(|chain| Reverse(chain.started_at));
        chains.into_iter()
    }
}

/// Tests a time against both bounds. What has no time is in range only when there are none.
pub(super) fn time_range(
    since: &Option<String>,
    until: &Option<String>,
) -> Result<impl Fn(Option<Timestamp>) -> bool + use<>, ClientError> {
    let bound = |text: &Option<String>, edge| {
        let parsed = text.as_ref().map(|text| parse_bound(text, edge, Timestamp::now(), &TimeZone::UTC));
        parsed.transpose().map_err(|error| refusal(400, "bad_request", error.to_string()))
    };
    let (since, until) = (bound(since, Edge::Since)?, bound(until, Edge::Until)?);
    Ok(move |time: Option<Timestamp>| match time {
        Some(time) => since.is_none_or(|since| since <= time) && until.is_none_or(|until| time <= until),
        None => since.is_none() && until.is_none(),
    })
}

/// A file never changes, so its cursor is just a count.
fn page<T>(
    items: impl Iterator<Item = T>,
    cursor: &Option<String>,
    limit: Option<u32>,
) -> (Vec<T>, Option<String>) {
    let skipped = cursor.as_ref().and_then(|cursor| cursor.parse().ok()).unwrap_or(0_usize);
    let mut rest = items.skip(skipped);
    let page: Vec<T> = rest.by_ref().take(limit.map_or(usize::MAX, |limit| limit as usize)).collect();
    let next = rest.next().map(|_| (skipped + page.len()).to_string());
    (page, next)
}

fn hit(chain: &Chain, step: &Step, needle: Option<&Needle>) -> Hit {
    let (prose, payloads) = searched(step);
    let mut texts = prose
        .map(Cow::Borrowed)
        .chain(payloads.flat_map(|json| tokens(json.get()).map(|token| token.unquoted())));
    let around_match = texts.find_map(|text| {
        let found = needle?.find_all(&text).next()?;
        let start = text.floor_char_boundary(found.start.saturating_sub(SNIPPET_SIDE_BYTES));
        let end = text.floor_char_boundary(found.end + SNIPPET_SIDE_BYTES);
        Some((text.get(start..end)?.to_owned(), vec![(found.start - start, found.end - start)]))
    });
    let (snippet, highlights) = around_match.unwrap_or_default();
    let event_id = step.id.clone().unwrap_or_else(|| step.index.to_string());
    Hit {
        dated_ahead: false,
        trace_id: chain.trace_id.clone(),
        event_id,
        tool: step.tool.clone(),
        time: step.time,
        snippet,
        highlights,
    }
}
