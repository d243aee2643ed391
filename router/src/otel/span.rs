//! An event as a span: the GenAI conventions, and `reach.*` for what they have no name for.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status as SpanStatus};
use reach_connectors::wire_id;
use reach_schemas::ids::new_id;
use reach_schemas::text::cut;
use reach_schemas::{Event, EventKind, Json, Status, Timestamp};

/// Tracing back ends refuse whole batches over a few MiB.
const MAX_ATTRIBUTE_BYTES: usize = 32 << 10;

/// `None` for events that are no step of a run. Without `content`, nothing that was said or sent is included.
pub(super) fn span_of(event: &Event, content: bool) -> Option<Span> {
    let (operation, name_key, kind) = match event.kind {
        EventKind::Call => ("execute_tool", "gen_ai.tool.name", SpanKind::Internal),
        EventKind::Model => ("chat", "gen_ai.request.model", SpanKind::Client),
        EventKind::Approval => ("approve", "reach.tool", SpanKind::Internal),
        EventKind::Started | EventKind::Span | EventKind::Admin => return None,
    };
    let status = event.effective_status();
    let trace_id = wire_id::<16>(&event.trace_id);
    let effect = event.allowed.map(|_| event.effect().as_str());
    let policy = event.policy();
    let plain = [
        ("gen_ai.operation.name", Some(operation)),
        (name_key, Some(event.tool.as_str())),
        ("gen_ai.tool.call.id", event.action_id.as_deref().filter(|_| event.kind == EventKind::Call)),
        ("gen_ai.agent.name", event.agent_id.as_deref()),
        ("gen_ai.conversation.id", event.session_id.as_deref()),
        ("user.id", event.user_id.as_deref()),
        ("error.type", (status == Status::Error).then(|| event.code.as_deref().unwrap_or("_OTHER"))),
        ("reach.trace_id", Some(event.trace_id.as_str()).filter(|id| *id != hex::encode(trace_id))),
        ("reach.action_id", event.action_id.as_deref()),
        ("reach.status", Some(status.as_str())),
        ("reach.code", event.code.as_deref()),
        ("reach.effect", effect),
        ("reach.policy", policy.as_deref()),
        ("reach.scene", event.scene.as_deref()),
        ("reach.role", event.role.as_deref()),
        ("reach.operation", event.operation.as_deref()),
        ("reach.connector", event.connector.as_deref()),
        ("reach.replay_of", event.replay_of.as_deref()),
    ];
    // A decision quotes the arguments that it weighed.
    let said = [
        (
            "gen_ai.tool.call.arguments",
            event.input_snapshot.as_ref().filter(|_| event.kind == EventKind::Call).map(Json::get),
        ),
        (
            "gen_ai.tool.call.result",
            event.output_snapshot.as_ref().filter(|_| event.kind == EventKind::Call).map(Json::get),
        ),
        ("reach.model_output", event.model_output.as_deref()),
        ("reach.matched_conditions", event.matched_conditions.as_ref().map(Json::get)),
        ("reach.decision", event.decision.as_ref().map(|decision| decision.json.get())),
    ];
    let texts = plain.into_iter().chain(said.into_iter().filter(|_| content));
    let mut attributes: Vec<_> = texts.filter_map(|(key, value)| Some(text_attribute(key, value?))).collect();
    if let Some(tokens) = event.tokens.as_ref().and_then(|tokens| tokens.decode()) {
        let count = |count: u64| Value::IntValue(count.try_into().unwrap_or(i64::MAX));
        attributes.push(attribute("gen_ai.usage.input_tokens", count(tokens.input)));
        attributes.push(attribute("gen_ai.usage.output_tokens", count(tokens.output)));
    }

    // An action may leave several events. The one that ends it gets the id that the tool was told of.
    let ends_action = event.kind == EventKind::Call && status != Status::Pending;
    let own_id = event.action_id.clone().filter(|_| ends_action).unwrap_or_else(new_id);
    let start = u64::try_from(event.time.unwrap_or_else(Timestamp::now).as_nanosecond()).unwrap_or_default();
    let reason = event.error.as_deref().filter(|_| content).or(event.code.as_deref()).unwrap_or_default();
    Some(Span {
        trace_id: trace_id.into(),
        span_id: wire_id::<8>(&own_id).into(),
        parent_span_id: event.parent_id.as_deref().map(|id| wire_id::<8>(id).into()).unwrap_or_default(),
        name: format!("{operation} {}", event.tool),
        kind: kind.into(),
        start_time_unix_nano: start,
        end_time_unix_nano: start.saturating_add((event.duration_ms.unwrap_or_default() * 1e6) as u64),
        attributes,
        status: (status == Status::Error)
            .then(|| SpanStatus { code: StatusCode::Error.into(), message: bounded(reason) }),
        ..Span::default()
    })
}

pub(super) fn text_attribute(key: &str, text: &str) -> KeyValue {
    attribute(key, Value::StringValue(bounded(text)))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

fn bounded(text: &str) -> String {
    cut(text, MAX_ATTRIBUTE_BYTES).unwrap_or_else(|| text.to_owned())
}
