//! What the readers of exported spans share. Exports write ids, times and attributes as plain JSON.

use reach_schemas::json::{Fields, View};
use reach_schemas::limits::MAX_TRACE_ID_BYTES;
use reach_schemas::text::one_line;
use reach_schemas::time::parse_instant;

use super::{Attribute, Attributes, Span, SpanError, required};

/// An id of any length, without its `0x`. `None` if it is all zeros, which means that there is none.
pub(super) fn id(value: Option<View<'_>>) -> Option<String> {
    let text = value?.to_name();
    let id = text.strip_prefix("0x").unwrap_or(&text);
    (id.bytes().any(|digit| digit != b'0') && id.len() <= MAX_TRACE_ID_BYTES).then(|| id.into())
}

/// 0 if there is no time.
pub(super) fn nanos(value: Option<View<'_>>) -> Result<u64, SpanError> {
    let Some(text) = value.map(View::to_name).filter(|text| !text.is_empty()) else { return Ok(0) };
    let nanos = parse_instant(&text).ok().and_then(|time| time.as_nanosecond().try_into().ok());
    nanos.ok_or_else(|| SpanError::NotATime(one_line(&text, 40)))
}

pub(super) fn attribute(value: View<'_>) -> Attribute {
    value.as_str().map_or_else(|| Attribute::Other(value.to_json()), |text| Attribute::Text(text.into()))
}

pub(super) fn attributes(fields: &Fields<'_>) -> Attributes {
    fields
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.into(), attribute(value)))
        .collect()
}

impl Span {
    /// A span with these ids, and these times for its start and end.
    pub(super) fn exported(
        [trace, own, parent]: [Option<View<'_>>; 3],
        [start, end]: [Option<View<'_>>; 2],
        name: Option<View<'_>>,
    ) -> Result<Self, SpanError> {
        Ok(Self {
            trace_id: required(id(trace), "trace")?,
            id: required(id(own), "span")?,
            parent_id: id(parent),
            name: name.map(View::to_text).unwrap_or_default().into(),
            start_nanos: nanos(start)?,
            end_nanos: nanos(end)?,
            failed: None,
            status_message: String::new(),
            attributes: Attributes::new(),
            events: Vec::new(),
            links: Vec::new(),
        })
    }

    pub(super) fn set(&mut self, name: &str, value: Option<View<'_>>) {
        self.attributes.extend(value.map(|value| (name.into(), attribute(value))));
    }

    pub(super) fn set_text(&mut self, name: &str, text: &str) {
        self.attributes.insert(name.into(), Attribute::Text(text.into()));
    }

    /// Instrumentations send a structured payload as JSON text.
    pub(super) fn set_payload(&mut self, name: &str, value: Option<View<'_>>) {
        value.into_iter().for_each(|value| self.set_text(name, &value.to_text()));
    }
}
