//! An event as a span: the GenAI conventions, and `reach.*` for what they have no name for.

use std::time::{Duration, SystemTime};

use opentelemetry::trace::{
    SpanContext, SpanId, SpanKind, Status as SpanStatus, TraceFlags, TraceId, TraceState,
};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::SpanData;
use reach_connectors::wire_id;
use reach_schemas::ids::new_id;
use reach_schemas::text::cut;
use reach_schemas::{Event, EventKind, Json, Status, Timestamp};

/// Tracing back ends refuse whole batches over a few MiB.
const MAX_ATTRIBUTE_BYTES: usize = 32 << 10;

/// `None` for events that are no step of a run. Without `content`, nothing that was said or sent is included.
pub(super) fn span_of(event: &Event, content: bool) -> Option<SpanData> {
    let (operation, name_key, kind) = match event.kind {
        EventKind::Call => ("execute_tool", "gen_ai.tool.name", SpanKind::Internal),
        EventKind::Model => ("chat", "gen_ai.request.model", SpanKind::Client),
        EventKind::Approval => ("approve", "reach.tool", SpanKind::Internal),
        EventKind::Started | EventKind::Span | EventKind::Verdict | EventKind::Admin => return None,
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
    let decision = event.decision.as_ref().filter(|_| content).map(|_| Json::of(&event.full_decision()));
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
        ("reach.decision", decision.as_ref().map(Json::get)),
    ];
    let texts = plain.into_iter().chain(said.into_iter().filter(|_| content));
    let mut attributes: Vec<_> =
        texts.filter_map(|(key, value)| Some(KeyValue::new(key, bounded(value?)))).collect();
    if let Some(tokens) = event.tokens.as_ref().and_then(|tokens| tokens.decode()) {
        let count = |count: u64| i64::try_from(count).unwrap_or(i64::MAX);
        attributes.push(KeyValue::new("gen_ai.usage.input_tokens", count(tokens.input)));
        attributes.push(KeyValue::new("gen_ai.usage.output_tokens", count(tokens.output)));
    }

    // An action may leave several events. The one that ends it gets the id that the tool was told of.
    let ends_action = event.kind == EventKind::Call && status != Status::Pending;
    let own_id = event.action_id.clone().filter(|_| ends_action).unwrap_or_else(new_id);
    let (trace_id, span_id) = (TraceId::from_bytes(trace_id), SpanId::from_bytes(wire_id(&own_id)));
    let parent = event.parent_id.as_deref().map(|id| SpanId::from_bytes(wire_id(id)));
    let start = u64::try_from(event.time.unwrap_or_else(Timestamp::now).as_nanosecond()).unwrap_or_default();
    let start_time = SystemTime::UNIX_EPOCH + Duration::from_nanos(start);
    let duration =
        Duration::try_from_secs_f64(event.duration_ms.unwrap_or_default() / 1e3).unwrap_or_default();
    let reason = event.error.as_deref().filter(|_| content).or(event.code.as_deref()).unwrap_or_default();
    Some(SpanData {
        span_context: SpanContext::new(trace_id, span_id, TraceFlags::SAMPLED, false, TraceState::NONE),
        parent_span_id: parent.unwrap_or(SpanId::INVALID),
        parent_span_is_remote: false,
        span_kind: kind,
        name: format!("{operation} {}", event.tool).into(),
        start_time,
        end_time: start_time.checked_add(duration).unwrap_or(start_time),
        attributes,
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: if status == Status::Error { SpanStatus::error(bounded(reason)) } else { SpanStatus::Unset },
        instrumentation_scope: InstrumentationScope::builder(env!("CARGO_PKG_NAME"))
            .with_version(env!("CARGO_PKG_VERSION"))
            .build(),
    })
}

fn bounded(text: &str) -> String {
    cut(text, MAX_ATTRIBUTE_BYTES).unwrap_or_else(|| text.to_owned())
}
