//! Reads an event as programs and people really write it: a numeric id, a null, another spelling of a time.

use std::borrow::Cow;
use std::fmt;
use std::str::{FromStr, ParseBoolError};

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Event;
use crate::limits::MAX_TRACE_ID_BYTES;
use crate::text::{one_line, without_position};
use crate::{Json, Status, UnknownName, time};

/// Why a text is not an event.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EventError(String);

/// Why a field's value cannot be read.
#[derive(Debug, thiserror::Error)]
enum FieldError {
    #[error("expected a single value, not a list or an object")]
    NotScalar,
    #[error("{0:?} is not a number that fits here")]
    NotANumber(String),
    #[error(transparent)]
    Boolean(#[from] ParseBoolError),
    #[error(transparent)]
    Name(#[from] UnknownName),
    #[error(transparent)]
    Time(#[from] time::TimeError),
}

impl Event {
    /// Reads one event from JSON text.
    pub fn parse(text: &str) -> Result<Self, EventError> {
        serde_json::from_str(text).map_err(|error| {
            let cause = without_position(&error);
            EventError(if error.is_data() {
                cause
            } else {
                format!("not JSON: {cause} at column {}", error.column())
            })
        })
    }

    fn set(&mut self, name: &str, raw: &RawValue) -> Result<(), FieldError> {
        let json = || Json::from_raw(raw.to_owned());
        let present = || (raw.get() != "null").then(json);
        let prose = || present().map(|json| json.to_text().into_owned());
        match name {
            "trace_id" => self.trace_id = word(raw)?.unwrap_or_default(),
            "tool" => self.tool = word(raw)?.unwrap_or_default(),
            "event_id" => self.event_id = word(raw)?,
            "time" => self.time = read_with(raw, time::parse_instant)?,
            "kind" => self.kind = read_with(raw, str::parse)?.unwrap_or_default(),
            "status" => self.status = read_with(raw, status)?,
            "code" => self.code = word(raw)?,
            "error" => self.error = prose().filter(|error| !error.is_empty() && error != "false"),
            "agent_id" => self.agent_id = word(raw)?,
            "role" => self.role = word(raw)?,
            "scene" => self.scene = word(raw)?,
            "user_id" => self.user_id = word(raw)?,
            "session_id" => self.session_id = word(raw)?,
            "action_id" => self.action_id = word(raw)?,
            "parent_id" => self.parent_id = word(raw)?,
            "replay_of" => self.replay_of = word(raw)?,
            "source_id" => self.source_id = word(raw)?,
            "seq" => self.seq = read_with(raw, |text| number(text.strip_suffix(".0").unwrap_or(text)))?,
            "operation" => self.operation = word(raw)?,
            "connector" => self.connector = word(raw)?,
            "idempotency_key" => self.idempotency_key = word(raw)?,
            "reach_policy" => self.reach_policy = word(raw)?,
            "matched_conditions" => self.matched_conditions = present(),
            "allowed" => self.allowed = read_with(raw, |text| text.to_ascii_lowercase().parse::<bool>())?,
            "duration_ms" => self.duration_ms = read_with(raw, number::<f64>)?.filter(|ms| ms.is_finite()),
            "input_snapshot" => self.input_snapshot = present(),
            "output_snapshot" => self.output_snapshot = present(),
            "model_output" => self.model_output = prose(),
            "tokens" => self.tokens = present().map(Into::into),
            "decision" => self.decision = present().map(Into::into),
            "attempts" => self.attempts = present().map(Into::into),
            "approval" => self.approval = present().map(Into::into),
            "handling" => self.handling = present().map(Into::into),
            "warnings" => self.warnings = present().map(warnings).unwrap_or_default(),
            "receipt" if json().decode::<super::Receipt>().is_ok() => self.receipt = json().decode().ok(),
            _ => drop(self.extra.insert(name.into(), json())),
        }
        Ok(())
    }
}

/// A name or an id, sent as a string or a number. Null and the empty string mean that there is none.
fn word(raw: &RawValue) -> Result<Option<String>, FieldError> {
    if raw.get().ends_with(|last: char| last.is_ascii_digit()) {
        return Ok(Some(Json::from_raw(raw.to_owned()).to_name().into()));
    }
    read_with(raw, |text| Ok::<_, FieldError>(text.into()))
}

fn read_with<T, E: Into<FieldError>>(
    raw: &RawValue,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<T>, FieldError> {
    match crate::json::tokens(raw.get()).next() {
        None => Ok(None),
        Some(token) => match token.text {
            "null" | "\"\"" => Ok(None),
            "{" | "[" => Err(FieldError::NotScalar),
            _ => parse(&token.unquoted()).map(Some).map_err(Into::into),
        },
    }
}

fn number<T: FromStr>(text: &str) -> Result<T, FieldError> {
    text.trim().parse().map_err(|_| FieldError::NotANumber(one_line(text, 40)))
}

fn status(text: &str) -> Result<Status, UnknownName> {
    text.parse().or_else(|unknown| match text.to_ascii_lowercase().as_str() {
        "ok" | "succeeded" => Ok(Status::Success),
        "failed" | "failure" | "denied" => Ok(Status::Error),
        _ => Err(unknown),
    })
}

fn warnings(sent: Json) -> Vec<String> {
    let items = sent.decode::<Vec<Json>>().unwrap_or_else(|_| vec![sent.clone()]);
    items.iter().map(|item| item.to_text().into_owned()).collect()
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EventVisitor)
    }
}

#[derive(Deserialize)]
struct FieldName<'a>(#[serde(borrow)] Cow<'a, str>);

struct EventVisitor;

impl<'de> Visitor<'de> for EventVisitor {
    type Value = Event;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an event: an object with `trace_id` and `tool`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Event, A::Error> {
        let mut event = Event::default();
        while let Some(FieldName(name)) = fields.next_key()? {
            let raw: &RawValue = fields.next_value()?;
            event.set(&name, raw).map_err(|cause| Error::custom(format!("`{name}`: {cause}")))?;
        }
        if event.trace_id.is_empty() {
            return Err(Error::custom("`trace_id` is missing"));
        }
        if event.trace_id.len() > MAX_TRACE_ID_BYTES {
            let length = event.trace_id.len();
            return Err(Error::custom(format!(
                "`trace_id` has {length} bytes; the limit is {MAX_TRACE_ID_BYTES}"
            )));
        }
        if event.tool.is_empty() {
            return Err(Error::custom("`tool` is missing"));
        }
        Ok(event)
    }
}
