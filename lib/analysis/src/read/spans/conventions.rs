//! What a span's attributes mean, in OpenTelemetry GenAI, OpenInference, the Vercel AI SDK, OpenLLMetry
//! and our own `reach.*`. An attribute that is read moves into its field; all others are kept as they came.

use std::collections::BTreeMap;

use reach_schemas::event::Tokens;
use reach_schemas::limits::MAX_TRACE_ID_BYTES;
use reach_schemas::{Effect, Encoded, Event, EventKind, Json, Status, Timestamp};
use serde::Serialize;

use super::{
    AGENT_OPERATION, Attribute, Attributes, RESOURCE, Resource, SERVICE_NAME, SPAN_EVENTS, SPAN_NAME, Span,
    SpanEvent, to_fields,
};
use crate::fingerprint::json_or_text;
use crate::read::frameworks::unwrap_span;

/// The attributes that may hold one meaning, in order of preference.
type Names = &'static [&'static str];

const TOOL: Names = &["gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name"];
const MODEL: Names = &["gen_ai.request.model", "gen_ai.response.model", "llm.model_name", "ai.model.id"];
const AGENT: Names =
    &["gen_ai.agent.name", "agent.name", "ai.telemetry.functionId", "traceloop.workflow.name"];
/// What else names the agent on an agent's own span.
const AGENT_ITSELF: Names = &["gen_ai.agent.name", "agent.name", "graph.node.id", "traceloop.entity.name"];
const SESSION: Names = &[
    "gen_ai.conversation.id",
    "session.id",
    "ai.telemetry.metadata.sessionId",
    "traceloop.association.properties.session_id",
];
const USER: Names =
    &["user.id", "enduser.id", "ai.telemetry.metadata.userId", "traceloop.association.properties.user_id"];
pub(super) const INPUT: Names = &[
    "gen_ai.tool.call.arguments",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "input.value",
    "traceloop.entity.input",
    "gen_ai.input.messages",
    "ai.prompt.messages",
    "ai.prompt",
];
/// Those of them that hold a list of messages and nothing else.
pub(super) const MESSAGE_LISTS: Names = &["gen_ai.input.messages", "ai.prompt.messages"];
pub(super) const OWN_TRACE: &str = "reach.trace_id";
const OUTPUT: Names = &[
    "gen_ai.tool.call.result",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "output.value",
    "traceloop.entity.output",
    "gen_ai.output.messages",
    "ai.response.toolCalls",
];
const WORDS: Names = &[
    "reach.model_output",
    "ai.response.text",
    "llm.output_messages.0.message.content",
    "gen_ai.completion.0.content",
];
const TOKENS_READ: Names = &[
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
];
const TOKENS_WRITTEN: Names = &[
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
];
const TOKENS_IN_ALL: Names = &[
    "gen_ai.usage.total_tokens",
    "llm.token_count.total",
    "llm.usage.total_tokens",
    "ai.usage.totalTokens",
    "ai.usage.tokens",
];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Tool,
    Model,
    Agent,
    Other,
}

/// The attributes that have not been read yet.
struct Unread(Attributes);

impl Unread {
    fn peek(&self, name: &str) -> Option<&str> {
        match self.0.get(name)? {
            Attribute::Text(text) => Some(text),
            Attribute::Other(_) => None,
        }
    }

    fn take(&mut self, names: &[&str]) -> Option<Attribute> {
        names.iter().filter_map(|name| self.0.remove(*name)).find(|value| match value {
            Attribute::Text(text) => !text.is_empty(),
            Attribute::Other(json) => !json.is_null(),
        })
    }

    fn text(&mut self, names: &[&str]) -> Option<String> {
        self.take(names).map(|value| match value {
            Attribute::Text(text) => text,
            Attribute::Other(json) => json.to_name().into_owned(),
        })
    }

    fn payload(&mut self, names: &[&str]) -> Option<Json> {
        self.take(names).map(|value| match value {
            // Some conventions encode a plain string as JSON too.
            Attribute::Text(text) if text.starts_with('"') => {
                Json::parse(&text).unwrap_or_else(|_| Json::of(&text))
            }
            Attribute::Text(text) => json_or_text(&text),
            Attribute::Other(json) => json,
        })
    }

    fn count(&mut self, names: &[&str]) -> Option<u64> {
        let text = self.text(names)?;
        text.strip_suffix(".0").unwrap_or(&text).parse().ok()
    }

    fn role(&self) -> Role {
        let openinference = |kind: &str| match kind.to_ascii_uppercase().as_str() {
            "TOOL" => Role::Tool,
            "LLM" | "EMBEDDING" => Role::Model,
            "AGENT" => Role::Agent,
            _ => Role::Other,
        };
        let gen_ai = |operation| match operation {
            "execute_tool" => Role::Tool,
            "chat" | "text_completion" | "generate_content" | "embeddings" => Role::Model,
            "invoke_agent" => Role::Agent,
            _ => Role::Other,
        };
        let vercel = |operation: &str| match operation.rsplit('.').next() {
            Some("toolCall") => Role::Tool,
            Some("doGenerate" | "doStream" | "doEmbed") => Role::Model,
            Some("generateText" | "streamText") => Role::Agent,
            _ => Role::Other,
        };
        let stated = [
            self.peek("gen_ai.operation.name").map(gen_ai),
            self.peek("openinference.span.kind").map(openinference),
            self.peek("ai.operationId").map(vercel),
            self.peek("traceloop.span.kind").map(openinference),
        ];
        let implied = || match () {
            () if stated.iter().any(Option::is_some) => Role::Other,
            () if self.peek("gen_ai.tool.name").or(self.peek("ai.toolCall.name")).is_some() => Role::Tool,
            () if self.peek("gen_ai.request.model").or(self.peek("llm.request.type")).is_some() => {
                Role::Model
            }
            () => Role::Other,
        };
        stated.into_iter().flatten().find(|role| *role != Role::Other).unwrap_or_else(implied)
    }

    fn tokens(&mut self) -> Option<Encoded<Tokens>> {
        let (read, written, total) =
            (self.count(TOKENS_READ), self.count(TOKENS_WRITTEN), self.count(TOKENS_IN_ALL));
        read.or(written).or(total)?;
        let parts = Tokens::new(read.unwrap_or(0), written.unwrap_or(0));
        Some(Encoded::new(&Tokens { total: parts.total.max(total.unwrap_or(0)), ..parts }))
    }

    /// Every spelling is taken, so that the person is named only where erasure looks.
    fn identity(&mut self, names: Names) -> Option<String> {
        names.iter().filter_map(|name| self.text(&[name])).reduce(|first, _| first)
    }
}

pub(super) fn to_event(mut span: Span, resource: &Resource) -> Event {
    resource.pass_on(&mut span.attributes);
    let mut unread = Unread(span.attributes);
    let role = unread.role();
    let own_agent = (role == Role::Agent).then(|| unread.text(AGENT_ITSELF)).flatten();
    let named = match role {
        Role::Tool => unread.text(TOOL),
        Role::Model => unread.text(MODEL),
        Role::Agent => own_agent.clone(),
        Role::Other => None,
    };
    let time = instant(span.start_nanos);
    let own_trace = unread.text(&[OWN_TRACE]).filter(|id| id.len() <= MAX_TRACE_ID_BYTES);
    let mut event = Event {
        trace_id: own_trace.unwrap_or(span.trace_id),
        tool: named
            .or(Some(span.name.clone()))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| "(unnamed)".into()),
        event_id: Some(span.id),
        parent_id: span.parent_id,
        kind: match role {
            Role::Tool => EventKind::Call,
            Role::Model => EventKind::Model,
            Role::Agent | Role::Other => EventKind::Span,
        },
        operation: unread
            .text(&["reach.operation"])
            .or((role == Role::Agent).then(|| AGENT_OPERATION.into())),
        time,
        duration_ms: time.and(span.end_nanos.checked_sub(span.start_nanos)).map(|nanos| nanos as f64 / 1e6),
        agent_id: own_agent
            .or_else(|| unread.text(AGENT))
            .or_else(|| unread.peek(SERVICE_NAME).map(String::from)),
        session_id: unread.identity(SESSION),
        user_id: unread.identity(USER),
        input_snapshot: unread.payload(INPUT),
        output_snapshot: unread.payload(OUTPUT),
        model_output: unread.text(WORDS),
        tokens: unread.tokens(),
        ..Event::default()
    };
    read_decision(&mut unread, &mut event);

    let error_type = unread.peek("error.type").map(String::from);
    let stated = unread.text(&["reach.status"]).and_then(|status| status.parse().ok());
    event.status = stated.or(match span.failed {
        Some(true) => Some(Status::Error),
        None if error_type.is_some() => Some(Status::Error),
        // Instrumentation marks a tool's span OK whenever nothing was thrown, so its result still counts.
        _ if role == Role::Tool => None,
        _ => Some(Status::Success),
    });
    if event.status == Some(Status::Error) || event.effect() == Effect::Deny {
        let message = Some(span.status_message).filter(|message| !message.is_empty());
        event.error = message.or_else(|| exception(&span.events)).or(error_type);
    }
    event.extra = leftovers(unread.0, span.name, span.events);
    event.extra.extend(resource.rest.clone().map(|rest| (RESOURCE.into(), rest)));
    event.extra.extend((!span.links.is_empty()).then(|| ("span.links".into(), Json::of(&span.links))));
    unwrap_span(&mut event);
    event
}

fn read_decision(unread: &mut Unread, event: &mut Event) {
    event.action_id = unread.text(&["reach.action_id"]);
    event.code = unread.text(&["reach.code"]);
    event.scene = unread.text(&["reach.scene"]);
    event.role = unread.text(&["reach.role"]);
    event.connector = unread.text(&["reach.connector"]);
    event.replay_of = unread.text(&["reach.replay_of"]);
    event.reach_policy = unread.text(&["reach.policy"]);
    event.matched_conditions = unread.payload(&["reach.matched_conditions"]);
    event.decision = unread.payload(&["reach.decision"]).map(Into::into);
    let effect = unread.text(&["reach.effect"]).and_then(|effect| effect.parse::<Effect>().ok());
    if let Some(effect) = effect.filter(|effect| *effect != Effect::Unchecked) {
        event.allowed = (effect != Effect::Approve).then_some(effect == Effect::Allow);
        event.decision.get_or_insert_with(|| Json::of(&BTreeMap::from([("effect", effect)])).into());
    }
}

pub(super) fn instant(nanos: u64) -> Option<Timestamp> {
    Timestamp::from_nanosecond(nanos.into()).ok().filter(|_| nanos > 0)
}

fn exception(events: &[SpanEvent]) -> Option<String> {
    let thrown = &events.iter().rfind(|event| event.name == "exception")?.attributes;
    thrown.get("exception.message").or(thrown.get("exception.type")).cloned().map(Attribute::into_text)
}

/// The event's own fields have no dot. An attribute must not pass for one of them when it is written out.
pub(super) fn to_extra(attributes: Attributes) -> BTreeMap<String, Json> {
    let apart = |name: String| if name.contains('.') { name } else { format!("attribute.{name}") };
    attributes.into_iter().map(|(name, value)| (apart(name), value.into_json())).collect()
}

fn leftovers(attributes: Attributes, name: String, events: Vec<SpanEvent>) -> BTreeMap<String, Json> {
    #[derive(Serialize)]
    struct Kept {
        name: String,
        time: Option<Timestamp>,
        attributes: BTreeMap<String, Json>,
    }
    let mut fields = to_extra(attributes);
    fields.insert(SPAN_NAME.into(), Json::of(&name));
    if !events.is_empty() {
        let keep = |event: SpanEvent| Kept {
            name: event.name,
            time: instant(event.nanos),
            attributes: to_fields(event.attributes),
        };
        fields.insert(SPAN_EVENTS.into(), Json::of(&events.into_iter().map(keep).collect::<Vec<_>>()));
    }
    fields
}
