//! What a log record tells of a run. Most tell nothing, and are dropped.

use std::collections::BTreeMap;

use reach_schemas::json::View;
use reach_schemas::{Event, Json};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::attributes::{Attributes, Field, IDENTITIES, fields_of, payload};
use super::coding_agents::{self, AGENTS};
use super::span_events::{self, Exchange};
use super::{model_turn, usage, verdict};
use crate::read::spans::SERVICE_NAME;

pub(crate) const LOG_NAME: &str = "log.name";
/// The field that holds a record's [`LogRole`], and so marks an event that came from one.
pub(crate) const LOG_ROLE: &str = "log.role";
pub(in crate::read) const LOG_BODY: &str = "log.body";

/// What a record is to its trace, which says how a chain takes it in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LogRole {
    /// A message to or from the model of the span that it names.
    Message,
    /// A model's whole turn, which a span may tell of too.
    Turn,
    /// The user's words, which the next turn reads.
    Prompt,
    /// All the messages that the next turn reads.
    Request,
    /// The words of the last turn.
    Reply,
    /// A decision about a call, or its result.
    Call,
    /// A decision that does not say which call it is about.
    Decision,
    /// An evaluation's result.
    Verdict,
    /// Only who the user is.
    User,
}

/// Unwraps the event of a log record, and returns whether it is worth keeping.
///
/// The event comes with its `trace_id` empty if the record has none, and with the record's span as its parent.
/// `names_user` says whether the record itself names a user, and not only its resource.
pub(in crate::read) fn unwrap_log(event: &mut Event, names_user: bool) -> bool {
    event.move_to_fields(IDENTITIES);
    let name = event.tool.clone();
    let own = AGENTS.iter().find_map(|agent| Some((agent, name.strip_prefix(agent.prefix)?)));
    let role = match own {
        Some((agent, name)) => {
            if !agent.has_whole_traces && event.session_id.is_some() {
                event.trace_id.clear();
            }
            event.extra.remove(LOG_BODY);
            coding_agents::read_record(event, name)
        }
        // Gemini CLI tells of each turn a second time, in the GenAI conventions.
        None if event.trace_id.is_empty() && event.peek(SERVICE_NAME).as_deref() == Some("gemini-cli") => {
            None
        }
        None => read_conventional(event, &name).or_else(|| keep_only_user(event, names_user)),
    };
    let Some(role) = role else { return false };
    if event.trace_id.is_empty() {
        let Some(session) = &event.session_id else { return false };
        // A trace's id outlives an erasure, so it must not be the session's own.
        event.trace_id = format!("{:032x}", xxh3_128(session.as_bytes()));
        event.parent_id = None;
    }
    event.status = Some(event.effective_status());
    event.extra.insert(LOG_ROLE.into(), Json::of(&role));
    true
}

/// The events of OpenTelemetry's GenAI conventions.
fn read_conventional(event: &mut Event, name: &str) -> Option<LogRole> {
    if name == verdict::EVENT_NAME {
        let attributes: BTreeMap<_, _> = event.take_under("gen_ai.evaluation.").into_iter().collect();
        verdict::read(event, &View::from(&Json::of(&attributes)).fields());
        return Some(LogRole::Verdict);
    }
    let body = event.take_payload(&[LOG_BODY, "gen_ai.event.content"]);
    let mut exchange = Exchange::default();
    if let Some(speaker) = span_events::speaker_of(name) {
        // Some put the message's fields among the attributes.
        let listed = || Json::of(&BTreeMap::from([("content", event.take(&["attribute.content"]))]));
        exchange.add_message(name, speaker, View::from(&body.unwrap_or_else(listed)));
        return exchange.write_to(event).then_some(LogRole::Message);
    }
    let fields = fields_of(&body);
    if exchange.add_bundle(&fields) {
        return exchange.write_to(event).then_some(LogRole::Message);
    }
    for (name, value) in fields.iter().filter(|(name, _)| name.starts_with("gen_ai.")) {
        event.extra.entry(name.into()).or_insert_with(|| payload(value));
    }
    event.move_to_fields(&[
        ("gen_ai.input.messages", Field::Input),
        ("gen_ai.output.messages", Field::Output),
    ]);
    event.input_snapshot.as_ref().or(event.output_snapshot.as_ref())?;
    if let Some(model) = event.take_text(&["gen_ai.request.model", "gen_ai.response.model"]) {
        event.tool = model;
    }
    model_turn::unwrap(event);
    usage::read_whole(event);
    Some(LogRole::Turn)
}

/// An application's ordinary log line may name its user. Without the rest, all such lines of a span are one event.
fn keep_only_user(event: &mut Event, names_user: bool) -> Option<LogRole> {
    if !names_user || event.trace_id.is_empty() || event.user_id.is_none() {
        return None;
    }
    event.extra.clear();
    (event.tool, event.time) = ("log record".into(), None);
    Some(LogRole::User)
}
