//! Tells what one JSON record is, and hands it to its reader.

use std::collections::VecDeque;
use std::fmt::Display;

use reach_schemas::text::without_position;
use reach_schemas::{Event, Json};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::file::{FORMATS, MAX_RECORD_BYTES, ReadError};
use super::spans::{self, OtlpError, Spans};
use super::split::RecordError;
use super::transcript;

/// What has been read and not yet handed on.
pub(super) type Ready = VecDeque<Result<Event, ReadError>>;

/// Chat messages that came one a record, which together are one transcript.
#[derive(Default)]
pub(super) struct Messages {
    texts: Vec<Json>,
    bytes: usize,
    line: u64,
    pub(super) in_array: bool,
}

impl Messages {
    pub(super) fn finish(&mut self, ready: &mut Ready) {
        if !self.texts.is_empty() {
            let Self { texts, line, .. } = std::mem::take(self);
            match transcript::from_messages(texts) {
                Ok(events) => ready.extend(events.into_iter().map(Ok)),
                Err(error) => ready.push_back(Err(ReadError::Record { line, error: error.to_string() })),
            }
        }
    }
}

/// The fields that tell what an object is.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FormatMarkers {
    tool: Option<IgnoredAny>,
    #[serde(rename = "resourceSpans", alias = "resource_spans", alias = "batches")]
    resource_spans: Option<IgnoredAny>,
    #[serde(alias = "trace")]
    result: Option<IgnoredAny>,
    data: Option<IgnoredAny>,
    spans: Option<IgnoredAny>,
    messages: Option<IgnoredAny>,
    role: Option<IgnoredAny>,
    call_id: Option<IgnoredAny>,
    trace_id: Option<IgnoredAny>,
}

/// Takes what one record gives.
pub(super) struct Sink<'a> {
    pub(super) line: u64,
    pub(super) item: Option<u64>,
    pub(super) ready: &'a mut Ready,
    pub(super) messages: &'a mut Messages,
}

impl Sink<'_> {
    pub(super) fn list(&mut self, text: &str) {
        match serde_json::from_str::<Vec<&RawValue>>(text) {
            Ok(items) => {
                items.iter().for_each(|item| self.object(item.get()));
                self.messages.finish(self.ready);
            }
            Err(error) => self.reject(RecordError::NotJson(without_position(&error))),
        }
    }

    pub(super) fn object(&mut self, text: &str) {
        let not_an_event = match Event::parse(text) {
            Ok(event) => return self.ready.push_back(Ok(event)),
            Err(error) => error,
        };
        let markers =
            serde_json::from_str::<FormatMarkers>(text).ok().filter(|markers| markers.tool.is_none());
        match markers.filter(|_| text.starts_with('{')) {
            Some(FormatMarkers { messages: Some(_), .. }) => match transcript::from_document(text) {
                Ok(events) => self.ready.extend(events.into_iter().map(Ok)),
                Err(error) => self.reject(error),
            },
            None | Some(FormatMarkers { trace_id: Some(_), .. }) => self.reject(not_an_event),
            Some(FormatMarkers { resource_spans: Some(_), .. }) => {
                self.spans(spans::otlp_json(text.as_bytes()))
            }
            Some(FormatMarkers { role: Some(_), .. } | FormatMarkers { call_id: Some(_), .. }) => {
                self.message(text)
            }
            Some(FormatMarkers { result: Some(_), .. }) => self.spans(spans::wrapped_otlp_json(text)),
            Some(FormatMarkers { data: Some(_), .. } | FormatMarkers { spans: Some(_), .. }) => {
                self.spans(spans::jaeger(text))
            }
            Some(_) => self.reject(format!("{not_an_event}; expected {FORMATS}")),
        }
    }

    fn message(&mut self, text: &str) {
        if self.messages.texts.is_empty() {
            self.messages.line = self.line;
        }
        self.messages.bytes += text.len();
        self.messages.texts.extend(Json::parse(text));
        if self.messages.bytes > MAX_RECORD_BYTES {
            self.messages.finish(self.ready);
        }
    }

    pub(super) fn spans(&mut self, spans: Result<Spans, OtlpError>) {
        match spans {
            Ok(Spans { events, rejected, reason }) => {
                self.ready.extend(events.into_iter().map(Ok));
                if let Some(reason) = reason {
                    self.reject(format!("{rejected} of its spans could not be read: {reason}"));
                }
            }
            Err(error) => self.reject(error),
        }
    }

    pub(super) fn reject(&mut self, error: impl Display) {
        let error = match self.item {
            Some(item) => format!("item {item}: {error}"),
            None => error.to_string(),
        };
        self.ready.push_back(Err(ReadError::Record { line: self.line, error }));
    }
}
