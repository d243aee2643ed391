//! Langfuse's downloads and API replies. Each observation becomes the span that Langfuse's SDK would have sent.

use foldhash::HashSet;
use reach_schemas::json::{Fields, View};

use super::exported::attributes;
use super::{Gatherer, Resource, Span, SpanError, Spans};

/// What instrumentations put before a tool's name.
const TOOL_PREFIXES: &[&str] = &["execute_tool ", "running tool: ", "Tool: "];
const PAYLOADS: [(&str, &[&str]); 6] = [
    ("langfuse.observation.input", &["input"]),
    ("langfuse.observation.output", &["output"]),
    ("langfuse.observation.model.name", &["model", "providedModelName"]),
    ("langfuse.observation.model.parameters", &["modelParameters"]),
    ("langfuse.observation.level", &["level"]),
    ("langfuse.observation.status_message", &["statusMessage", "status_message"]),
];

pub(in crate::read) fn is_record(fields: &Fields<'_>) -> bool {
    let is_trace =
        fields.has("observations") && (fields.has("trace") || (fields.has("id") && fields.has("timestamp")));
    is_trace || is_observation(fields) || fields.object("trace").has("observations")
}

fn is_observation(fields: &Fields<'_>) -> bool {
    ["id", "type"].iter().all(|name| fields.has(name))
        && ["parentObservationId", "parent_observation_id"].iter().any(|name| fields.has(name))
}

pub(in crate::read) fn read(download: &Fields<'_>) -> Spans {
    let trace = download.get("trace").map_or_else(|| download.clone(), View::fields);
    let mut observations = download.objects("observations");
    if is_observation(download) {
        observations.push(download.clone());
    } else if observations.is_empty() {
        observations = trace.objects("observations");
    }
    // A list of traces gives only the ids of their observations.
    observations.retain(|observation| !observation.is_empty());
    if observations.is_empty() {
        observations.push(trace.clone());
    }
    let (mut gatherer, mut seen) = (Gatherer::default(), HashSet::default());
    for observation in
        observations.iter().filter(|observation| seen.insert(observation.get("id").map(View::get)))
    {
        let metadata = observation.get("metadata").map(View::to_text).unwrap_or_default();
        let metadata = Fields::parse(&metadata).unwrap_or_default();
        let resource = Resource::new(attributes(&metadata.object("resourceAttributes")));
        gatherer.add(span(observation, &metadata, &trace), &resource);
    }
    gatherer.spans
}

fn span(observation: &Fields<'_>, metadata: &Fields<'_>, trace: &Fields<'_>) -> Result<Span, SpanError> {
    let trace_id = observation.any(&["traceId", "trace_id"]).or(trace.get("id"));
    let ids =
        [trace_id, observation.get("id"), observation.any(&["parentObservationId", "parent_observation_id"])];
    let times = [
        observation.any(&["startTime", "start_time", "timestamp"]),
        observation.any(&["endTime", "end_time"]),
    ];
    let mut span = Span::exported(ids, times, observation.get("name"))?;
    if let Some(seconds) = observation.get("latency").and_then(View::as_f64).filter(|_| span.end_nanos == 0) {
        span.end_nanos = span.start_nanos.saturating_add((seconds * 1e9) as u64);
    }
    // What arrived over OTLP keeps its attributes here.
    span.attributes = attributes(&metadata.object("attributes"));
    for (name, value) in
        metadata.iter().filter(|(name, _)| !["attributes", "resourceAttributes"].contains(name))
    {
        span.set(&format!("langfuse.observation.metadata.{name}"), Some(value));
    }
    for (name, fields) in PAYLOADS {
        span.set_payload(
            name,
            observation.any(fields).filter(|value| value.get() != "{}" || name.ends_with("put")),
        );
    }
    let counted = |names: &[&str]| {
        let has_count =
            |counts: &View<'_>| counts.fields().iter().any(|(_, count)| count.as_f64() > Some(0.0));
        names.iter().filter_map(|name| observation.get(name)).find(has_count)
    };
    span.set_payload(
        "langfuse.observation.usage_details",
        counted(&["usageDetails", "usage_details", "usage"]),
    );
    span.set_payload("langfuse.observation.cost_details", counted(&["costDetails", "cost_details"]));
    span.set("user.id", trace.any(&["userId", "user_id"]));
    span.set("session.id", trace.any(&["sessionId", "session_id"]));
    for name in ["version", "release", "environment"] {
        span.set(&format!("langfuse.{name}"), trace.get(name).or(observation.get(name)));
    }
    if span.parent_id.is_none() {
        for name in ["tags", "scores"] {
            span.set(&format!("langfuse.trace.{name}"), trace.get(name).filter(|list| list.get() != "[]"));
        }
    }

    let mut kind = observation.str("type").unwrap_or("span".into()).to_ascii_lowercase();
    // Before Langfuse had a type for tools, LangChain's were plain spans.
    let output = observation.get("output").map(View::to_text).unwrap_or_default();
    if kind == "span" && Fields::parse(&output).is_ok_and(|output| output.get("tool_call_id").is_some()) {
        kind = "tool".into();
    }
    if let Some(name) =
        TOOL_PREFIXES.iter().find_map(|prefix| span.name.strip_prefix(prefix)).filter(|_| kind == "tool")
    {
        span.name = name.into();
    }
    span.set_text("langfuse.observation.type", &kind);
    span.failed = (observation.str("level").as_deref() == Some("ERROR")).then_some(true);
    span.status_message =
        observation.any(&["statusMessage", "status_message"]).map(View::to_text).unwrap_or_default().into();
    Ok(span)
}
