//! Log records to events. Each wire format fills in a [`LogRecord`].

use reach_schemas::time::parse_instant;
use reach_schemas::{Event, EventKind, Json};
use xxhash_rust::xxh3::xxh3_128;

use super::conventions::{instant, to_extra};
use super::{Attribute, Attributes, Gatherer, RESOURCE, Resource, SERVICE_NAME, SpanError, Spans};
use crate::read::frameworks::{LOG_BODY, LOG_NAME, unwrap_log};

/// The log records of one request.
#[derive(Debug, Default)]
pub struct Logs {
    /// An event for each record that tells of a run, and the count of those that could not be read.
    pub kept: Spans,
    /// How many records tell nothing of a run, or belong to no trace or session.
    pub dropped: u64,
}

/// A log record, whatever it was sent as.
pub(super) struct LogRecord {
    pub(super) trace_id: Option<String>,
    pub(super) span_id: Option<String>,
    pub(super) event_name: String,
    pub(super) nanos: u64,
    pub(super) observed_nanos: u64,
    pub(super) body: Attribute,
    pub(super) attributes: Attributes,
}

/// Gathers the log records of one request, within the same limits as spans.
#[derive(Default)]
pub(super) struct LogGatherer {
    gatherer: Gatherer,
    dropped: u64,
}

impl LogGatherer {
    pub(super) fn add(&mut self, record: Result<LogRecord, SpanError>, resource: &Resource) {
        match record.map(|record| to_event(record, resource)).transpose() {
            Some(event) => {
                self.gatherer.keep(event, resource, "log records", |event| identified(event, resource).into())
            }
            None => self.dropped += 1,
        }
    }

    pub(super) fn finish(self) -> Logs {
        Logs { kept: self.gatherer.spans, dropped: self.dropped }
    }
}

fn to_event(mut record: LogRecord, resource: &Resource) -> Option<Event> {
    let attributes = &mut record.attributes;
    let names_user = ["user.id", "enduser.id"].iter().any(|name| attributes.contains_key(*name));
    let mut take = |name: &str| attributes.remove(name).map(Attribute::into_text);
    let stated_time = take("event.timestamp").and_then(|time| parse_instant(&time).ok());
    // Codex has its source line as the event's name, and Claude Code the whole name only in the body.
    let name = take("event.name").unwrap_or(record.event_name);
    let name = match &record.body {
        Attribute::Text(body) if body.starts_with("claude_code.") => body.clone(),
        _ if resource.is_service("claude-code") && !name.contains('.') => format!("claude_code.{name}"),
        _ => name,
    };
    let has_messages =
        attributes.keys().any(|name| name.starts_with("gen_ai.") && name.ends_with(".messages"));
    // Most of an application's records are plain lines of text, which should cost next to nothing.
    if name.is_empty() && !names_user && !has_messages && matches!(record.body, Attribute::Text(_)) {
        return None;
    }
    resource.pass_on(attributes);
    let mut event = Event {
        kind: EventKind::Span,
        parent_id: record.span_id,
        time: instant(record.nanos).or(stated_time).or(instant(record.observed_nanos)),
        agent_id: attributes
            .get("gen_ai.agent.name")
            .or(attributes.get(SERVICE_NAME))
            .cloned()
            .map(Attribute::into_text),
        extra: to_extra(record.attributes),
        ..Event::new(record.trace_id.unwrap_or_default(), name.clone())
    };
    event.extra.insert(LOG_BODY.into(), record.body.into_json());
    event.extra.insert(LOG_NAME.into(), Json::of(&name));
    unwrap_log(&mut event, names_user).then_some(event)
}

/// A record has no id, so its content gives it one. Then a resend is known for what it is.
fn identified(mut event: Event, resource: &Resource) -> Event {
    if event.tool.is_empty() {
        event.tool = "(unnamed)".into();
    }
    event.extra.extend(resource.rest.clone().map(|rest| (RESOURCE.into(), rest)));
    let content = serde_json::to_vec(&event).unwrap_or_default();
    Event { event_id: Some(format!("{:032x}", xxh3_128(&content))), ..event }
}
