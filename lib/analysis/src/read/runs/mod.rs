//! The formats that hold a run as a list of messages. Each reader hands them to a [`Run`], which makes the events.

pub(super) mod atif;
mod builder;
pub(super) mod claude_code;
pub(super) mod codex;
pub(super) mod codex_exec;
pub(super) mod gemini_cli;
pub(super) mod inspect;
mod open_calls;
pub(super) mod transcript;

use reach_schemas::json::{Fields, View};
use reach_schemas::limits::MAX_TRACE_ID_BYTES;
use reach_schemas::{Event, Timestamp, time};

use crate::fingerprint::{Part, fingerprint, hash, mix};
pub(crate) use builder::{FOLLOWED_BY, PARALLEL, TOTALS, UNANSWERED};
use builder::{Run, Stamp};

/// What all the events of one of an agent's sessions share. A session is one trace.
fn session_template(agent: &str, session: &str) -> Event {
    let fits = (1..=MAX_TRACE_ID_BYTES).contains(&session.len());
    let trace_id = if fits { session.into() } else { format!("{:016x}", hash(session)) };
    Event {
        agent_id: Some(agent.into()),
        session_id: Some(trace_id.clone()),
        ..Event::new(trace_id, "assistant")
    }
}

/// An id that is the same for the same JSON values, however they are spelt.
fn content_id<'a>(values: impl IntoIterator<Item = &'a str>) -> String {
    let hashes = values.into_iter().map(|value| fingerprint(value, Part::Arguments));
    let (high, low) = hashes.fold((1, 2), |(high, low), hash| (mix(high, hash), mix(low, hash)));
    format!("{high:016x}{low:016x}")
}

fn instant(value: Option<View<'_>>) -> Option<Timestamp> {
    let text = value?.to_text();
    text.parse().ok().or_else(|| time::parse_instant(&text).ok())
}

fn is_true(value: Option<View<'_>>) -> bool {
    value.and_then(View::as_bool) == Some(true)
}

/// The words of an error that is a text, or an object with a `message`.
fn error_in(fields: &Fields<'_>) -> Option<String> {
    let error = fields.get("error")?;
    Some(error.fields().get("message").unwrap_or(error).to_text().into())
}
