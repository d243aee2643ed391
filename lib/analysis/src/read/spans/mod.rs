//! Spans to events. Each wire format fills in a [`Span`], one mapping reads the attribute conventions, and
//! `frameworks` unwraps the rest.

mod conventions;
mod exported;
pub(super) mod flat;
mod jaeger;
mod json;
pub(super) mod langfuse;
pub(super) mod langsmith;
mod logs;
mod protobuf;
mod sent;

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use reach_schemas::limits::MAX_NAME_BYTES;
use reach_schemas::text::{CUT_MARKER, cut, one_line, without_position};
use reach_schemas::{Event, Json};
use serde::Serialize;

pub(super) use jaeger::jaeger;
pub(super) use json::wrapped_otlp_json;
pub use json::{otlp_json, otlp_logs_json};
pub use logs::Logs;
pub use protobuf::{otlp_logs_protobuf, otlp_protobuf, otlp_request};
pub use sent::{MessageList, Sent};

/// The `operation` of a span that is an agent at work.
pub(crate) const AGENT_OPERATION: &str = "invoke_agent";
/// The field that holds a span's own name, and so marks an event that came from one.
pub(crate) const SPAN_NAME: &str = "span.name";
pub(crate) const SPAN_EVENTS: &str = "span.events";
pub(crate) const RESOURCE: &str = "span.resource";
pub(crate) const SERVICE_NAME: &str = "service.name";

const TRACE_ID_BYTES: usize = 16;
const SPAN_ID_BYTES: usize = 8;
/// Each span becomes an event many times its smallest size on the wire.
const MAX_SPANS: usize = 500_000;
/// The attributes of a resource that its spans take as their own.
const INHERITED: [&str; 4] = [SERVICE_NAME, "session.id", "user.id", "enduser.id"];
/// A resource is sent once and kept with each of its spans, so each copy and all together have a limit.
const MAX_RESOURCE_BYTES: usize = 8 << 10;
const MAX_COPIED_BYTES: usize = 512 << 20;

/// The spans of one request.
#[derive(Debug, Default)]
pub struct Spans {
    /// Those that could be read.
    pub sent: Vec<Sent>,
    /// How many spans could not be read.
    pub rejected: u64,
    /// What was wrong with the first of those.
    pub reason: Option<String>,
}

impl Spans {
    /// One event a span.
    pub fn into_events(self) -> Vec<Event> {
        self.sent.into_iter().map(Sent::into_event).collect()
    }
}

/// A request that cannot be read at all.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum OtlpError {
    #[error("not OTLP JSON: expected an object with `resourceSpans`")]
    NotAnObject,
    #[error("not OTLP JSON: expected an object with `resourceLogs`")]
    NotLogs,
    #[error("not OTLP JSON: {0}")]
    NotJson(String),
    #[error("not OTLP protobuf: {0}")]
    NotProtobuf(prost::DecodeError),
    #[error("neither an event nor Jaeger JSON: {0}")]
    NotJaeger(String),
    #[error("neither an event nor a reply that holds spans")]
    NoSpans,
}

/// Why one span is rejected.
#[derive(Debug, thiserror::Error)]
enum SpanError {
    #[error("{}", without_position(.0))]
    Malformed(#[from] serde_json::Error),
    #[error("a span has no {0} id")]
    MissingId(&'static str),
    #[error("an id has {found} bytes where {expected} are expected")]
    IdLength { found: usize, expected: usize },
    #[error("the id {0:?} is neither hex nor base64")]
    IdEncoding(String),
    #[error("{0:?} is not a time")]
    NotATime(String),
    #[error("only the first {kept} {what} fit; send fewer at a time")]
    TooMany { kept: usize, what: &'static str },
}

/// An attribute's value. Text is kept apart, since most of it is read as text or as the JSON that it holds.
#[derive(Debug, Clone)]
enum Attribute {
    Text(String),
    Other(Json),
}

impl Attribute {
    fn into_json(self) -> Json {
        match self {
            Self::Text(text) => Json::of(&text),
            Self::Other(json) => json,
        }
    }

    fn as_text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Other(json) => json.get(),
        }
    }

    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Other(json) => json.to_string(),
        }
    }

    /// JSON has no word for the numbers that are not finite, so those are text.
    fn double(number: f64) -> Self {
        if number.is_finite() { Self::Other(Json::of(&number)) } else { Self::Text(number.to_string()) }
    }

    fn list(items: impl Iterator<Item = Self>) -> Self {
        Self::Other(Json::of(&items.map(Self::into_json).collect::<Vec<_>>()))
    }

    fn map(attributes: Attributes) -> Self {
        Self::Other(Json::of(&to_fields(attributes)))
    }
}

type Attributes = BTreeMap<String, Attribute>;

fn to_fields(attributes: Attributes) -> BTreeMap<String, Json> {
    attributes.into_iter().map(|(name, value)| (name, value.into_json())).collect()
}

/// A span, whatever it was sent as.
#[derive(Debug)]
struct Span {
    trace_id: String,
    id: String,
    parent_id: Option<String>,
    name: String,
    start_nanos: u64,
    end_nanos: u64,
    /// `None` when no status was set.
    failed: Option<bool>,
    status_message: String,
    attributes: Attributes,
    events: Vec<SpanEvent>,
    links: Vec<Link>,
}

#[derive(Debug, Clone, Serialize)]
struct Link {
    trace_id: Option<String>,
    span_id: Option<String>,
    attributes: BTreeMap<String, Json>,
}

impl Link {
    /// A link that leads nowhere is no reason to lose its span.
    fn from_text(trace_id: &str, span_id: &str, attributes: Attributes) -> Self {
        Self {
            trace_id: id_from_text(trace_id, TRACE_ID_BYTES).ok().flatten(),
            span_id: id_from_text(span_id, SPAN_ID_BYTES).ok().flatten(),
            attributes: to_fields(attributes),
        }
    }
}

#[derive(Debug)]
struct SpanEvent {
    name: String,
    nanos: u64,
    attributes: Attributes,
}

/// What made a group of spans.
#[derive(Debug, Default)]
struct Resource {
    inherited: Attributes,
    /// Its other attributes, as one object.
    rest: Option<Json>,
    bytes: usize,
}

impl Resource {
    fn new(mut attributes: Attributes) -> Arc<Self> {
        let take = |name: &str| {
            let text = attributes.remove(name)?.into_text();
            Some((name.to_owned(), cut(&text, MAX_NAME_BYTES).unwrap_or(text)))
        };
        let inherited: Vec<(String, String)> = INHERITED.into_iter().filter_map(take).collect();
        // Whole values go, never parts of them: half a secret would get past redaction.
        let mut bytes = 0;
        let count = attributes.len();
        let mut fields = to_fields(attributes);
        fields.retain(|name, value| {
            let length = name.len() + value.get().len();
            let fits = bytes + length <= MAX_RESOURCE_BYTES;
            bytes += if fits { length } else { 0 };
            fits
        });
        if fields.len() < count {
            fields.insert(
                "…".into(),
                Json::of(&format!("{CUT_MARKER}{} more attributes]", count - fields.len())),
            );
        }
        Arc::new(Self {
            bytes: bytes + inherited.iter().map(|(_, text)| text.len()).sum::<usize>(),
            inherited: inherited.into_iter().map(|(name, text)| (name, Attribute::Text(text))).collect(),
            rest: (count > 0).then(|| Json::of(&fields)),
        })
    }

    /// Gives a span or a log record the inherited attributes that it lacks.
    fn pass_on(&self, attributes: &mut Attributes) {
        for (name, value) in &self.inherited {
            attributes.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }

    fn is_service(&self, name: &str) -> bool {
        matches!(self.inherited.get(SERVICE_NAME), Some(Attribute::Text(own)) if own == name)
    }
}

/// Gathers the spans of one request, within its limits.
#[derive(Default)]
struct Gatherer {
    spans: Spans,
    copied_bytes: usize,
}

impl Gatherer {
    fn add(&mut self, span: Result<Span, SpanError>, resource: &Arc<Resource>) {
        self.keep(span, resource, "spans", |span| Sent::span(span, resource.clone()));
    }

    fn keep<T>(
        &mut self,
        sent: Result<T, SpanError>,
        resource: &Resource,
        what: &'static str,
        wrap: impl FnOnce(T) -> Sent,
    ) {
        self.copied_bytes = self.copied_bytes.saturating_add(resource.bytes);
        let error = match sent {
            Ok(_) if self.spans.sent.len() >= MAX_SPANS || self.copied_bytes > MAX_COPIED_BYTES => {
                SpanError::TooMany { kept: self.spans.sent.len(), what }
            }
            Ok(sent) => return self.spans.sent.push(wrap(sent)),
            Err(error) => error,
        };
        self.spans.rejected += 1;
        self.spans.reason.get_or_insert_with(|| error.to_string());
    }
}

/// An id in lower-case hex; `None` if it is empty or all zeros, which both mean that there is none.
fn id_from_bytes(bytes: &[u8], length: usize) -> Result<Option<String>, SpanError> {
    match bytes.len() {
        _ if bytes.iter().all(|byte| *byte == 0) => Ok(None),
        found if found == length => Ok(Some(hex::encode(bytes))),
        found => Err(SpanError::IdLength { found, expected: length }),
    }
}

/// The same for hex in either case, with or without its leading zeros, and for base64.
fn id_from_text(text: &str, length: usize) -> Result<Option<String>, SpanError> {
    let from_hex = || hex::decode(format!("{text:0>width$}", width = length * 2)).ok();
    let unpadded = text.trim_end_matches('=');
    let from_base64 = || STANDARD_NO_PAD.decode(unpadded).or_else(|_| URL_SAFE_NO_PAD.decode(unpadded)).ok();
    let bytes = from_hex().or_else(from_base64);
    id_from_bytes(&bytes.ok_or_else(|| SpanError::IdEncoding(one_line(text, 40)))?, length)
}

fn required(id: Option<String>, what: &'static str) -> Result<String, SpanError> {
    id.ok_or(SpanError::MissingId(what))
}
