//! Spans to events. Each wire format fills in a [`Span`], and one mapping reads the attribute conventions.

mod conventions;
mod jaeger;
mod json;
mod protobuf;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use reach_schemas::text::one_line;
use reach_schemas::{Event, Json};

pub(super) use jaeger::jaeger;
pub use json::otlp_json;
pub(super) use json::wrapped_otlp_json;
pub use protobuf::{otlp_protobuf, otlp_request};

/// The `operation` of a span that is an agent at work.
pub(crate) const AGENT_OPERATION: &str = "invoke_agent";
/// The field that holds a span's own name, and so marks an event that came from one.
pub(crate) const SPAN_NAME: &str = "span.name";
pub(crate) const SERVICE_NAME: &str = "service.name";

const TRACE_ID_BYTES: usize = 16;
const SPAN_ID_BYTES: usize = 8;
/// Each span becomes an event many times its smallest size on the wire.
const MAX_SPANS: usize = 500_000;
/// The attributes of a resource that each of its spans carries.
const RESOURCE_ATTRIBUTES: [&str; 7] = [
    SERVICE_NAME,
    "service.version",
    "deployment.environment.name",
    "deployment.environment",
    "session.id",
    "user.id",
    "enduser.id",
];
const MAX_RESOURCE_VALUE_BYTES: usize = 256;

/// The spans of one request.
#[derive(Debug, Default)]
pub struct Spans {
    /// One event a span.
    pub events: Vec<Event>,
    /// How many spans could not be read.
    pub rejected: u64,
    /// What was wrong with the first of those.
    pub reason: Option<String>,
}

/// A request that cannot be read at all.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct OtlpError(String);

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
}

struct SpanEvent {
    name: String,
    nanos: u64,
    attributes: Attributes,
}

impl Spans {
    fn add(&mut self, span: Result<Span, String>, resource: &Attributes) {
        let error = match span {
            Ok(_) if self.events.len() >= MAX_SPANS => {
                format!("more than {MAX_SPANS} spans; send fewer at a time")
            }
            Ok(span) => return self.events.push(conventions::to_event(span, resource)),
            Err(error) => error,
        };
        self.rejected += 1;
        self.reason.get_or_insert(error);
    }
}

fn kept_of_resource(mut attributes: Attributes) -> Attributes {
    attributes.retain(|name, value| {
        let is_short = matches!(value, Attribute::Text(text) if text.len() <= MAX_RESOURCE_VALUE_BYTES);
        is_short && RESOURCE_ATTRIBUTES.contains(&name.as_str())
    });
    attributes
}

/// An id in lower-case hex; `None` if it is empty or all zeros, which both mean that there is none.
fn id_from_bytes(bytes: &[u8], length: usize) -> Result<Option<String>, String> {
    match bytes.len() {
        _ if bytes.iter().all(|byte| *byte == 0) => Ok(None),
        found if found == length => Ok(Some(hex::encode(bytes))),
        found => Err(format!("an id has {found} bytes where {length} are expected")),
    }
}

/// The same for hex in either case, with or without its leading zeros, and for base64.
fn id_from_text(text: &str, length: usize) -> Result<Option<String>, String> {
    let from_hex = || hex::decode(format!("{text:0>width$}", width = length * 2)).ok();
    let unpadded = text.trim_end_matches('=');
    let from_base64 = || STANDARD_NO_PAD.decode(unpadded).or_else(|_| URL_SAFE_NO_PAD.decode(unpadded)).ok();
    let bytes = from_hex().or_else(from_base64);
    id_from_bytes(
        &bytes.ok_or_else(|| format!("the id {:?} is neither hex nor base64", one_line(text, 40)))?,
        length,
    )
}

fn required(id: Option<String>, what: &str) -> Result<String, String> {
    id.ok_or_else(|| format!("a span has no {what} id"))
}
