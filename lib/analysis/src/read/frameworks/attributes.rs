//! Ways to read the attributes that an event keeps in `extra`, and to move them into its fields.
//!
//! An attribute whose name has no dot is kept with `attribute.` in front.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound;

use reach_schemas::json::{Fields, View};
use reach_schemas::{Event, EventKind, Json, Status};

use crate::fingerprint::json_or_text;
use crate::read::spans::{AGENT_OPERATION, SERVICE_NAME};

/// A field of an event that an attribute can fill.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Input,
    Output,
    User,
    Session,
}

/// How log records, and coding agents' spans, name the user and the session.
pub(super) const IDENTITIES: &[(&str, Field)] = &[
    ("user.id", Field::User),
    ("enduser.id", Field::User),
    ("user.email", Field::User),
    ("user.account_id", Field::User),
    ("user.account_uuid", Field::User),
    ("gen_ai.conversation.id", Field::Session),
    ("conversation.id", Field::Session),
    ("session.id", Field::Session),
];

pub(super) trait Attributes {
    /// An attribute's text, which stays where it is.
    fn peek(&self, name: &str) -> Option<Cow<'_, str>>;
    /// Whether the name of any attribute begins so.
    fn has_under(&self, prefix: &str) -> bool;
    /// Takes all these spellings of one attribute, and returns the first that has a value.
    fn take(&mut self, names: &[&str]) -> Option<Json>;
    fn take_text(&mut self, names: &[&str]) -> Option<String>;
    fn take_number(&mut self, names: &[&str]) -> Option<f64>;
    /// As [`take`](Self::take), reading a text as the JSON that it holds.
    fn take_payload(&mut self, names: &[&str]) -> Option<Json>;
    /// Takes every attribute whose name begins so.
    fn take_under(&mut self, prefix: &str) -> Vec<(String, Json)>;
    /// Fills the fields that are still empty.
    fn move_to_fields(&mut self, fields: &[(&str, Field)]);
    /// Keeps, under `name`, the fields of a wrapper that have a value and were not `read`.
    fn keep_rest(&mut self, name: &str, wrapper: &Fields<'_>, read: &[&str]);
    /// Names the agent, unless something better than the service's name does already.
    fn name_agent(&mut self, name: String);
    fn become_call(&mut self, tool: Option<String>);
    fn become_model_turn(&mut self, model: Option<String>);
    fn become_agent(&mut self);
    fn fail(&mut self, error: Option<String>);
}

impl Attributes for Event {
    fn peek(&self, name: &str) -> Option<Cow<'_, str>> {
        self.extra.get(name).map(Json::to_text)
    }

    fn has_under(&self, prefix: &str) -> bool {
        let mut from_prefix = self.extra.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.next().is_some_and(|(name, _)| name.starts_with(prefix))
    }

    fn take(&mut self, names: &[&str]) -> Option<Json> {
        let values = names.iter().filter_map(|name| self.extra.remove(*name));
        values.filter(|value| !["null", "\"\""].contains(&value.get())).reduce(|first, _| first)
    }

    fn take_text(&mut self, names: &[&str]) -> Option<String> {
        self.take(names).map(|value| value.to_name().into_owned())
    }

    fn take_number(&mut self, names: &[&str]) -> Option<f64> {
        View::from(&self.take(names)?).as_f64().filter(|number| *number >= 0.0)
    }

    fn take_payload(&mut self, names: &[&str]) -> Option<Json> {
        self.take(names).map(|value| payload(View::from(&value)))
    }

    fn take_under(&mut self, prefix: &str) -> Vec<(String, Json)> {
        if !self.has_under(prefix) {
            return Vec::new();
        }
        self.extra.extract_if(prefix.to_owned()..format!("{prefix}{}", char::MAX), |_, _| true).collect()
    }

    fn move_to_fields(&mut self, fields: &[(&str, Field)]) {
        for &(name, field) in fields {
            match field {
                Field::Input if self.input_snapshot.is_none() => {
                    self.input_snapshot = self.take_payload(&[name])
                }
                Field::Output if self.output_snapshot.is_none() => {
                    self.output_snapshot = self.take_payload(&[name])
                }
                Field::Input | Field::Output => {}
                // Every spelling is taken, so that the person is named only where erasure looks.
                Field::User => self.user_id = self.user_id.take().or(self.take_text(&[name])),
                Field::Session => self.session_id = self.session_id.take().or(self.take_text(&[name])),
            }
        }
    }

    fn keep_rest(&mut self, name: &str, wrapper: &Fields<'_>, read: &[&str]) {
        let tells_something = |(name, value): &(&str, View<'_>)| {
            !read.contains(name) && !["null", "{}", "[]", "\"\""].contains(&value.get())
        };
        let rest: BTreeMap<_, _> = wrapper.iter().filter(tells_something).collect();
        if !rest.is_empty() {
            self.extra.insert(name.into(), Json::of(&rest));
        }
    }

    fn name_agent(&mut self, name: String) {
        if self.agent_id.is_none() || self.agent_id.as_deref() == self.peek(SERVICE_NAME).as_deref() {
            self.agent_id = Some(name);
        }
    }

    fn become_call(&mut self, tool: Option<String>) {
        if self.kind != EventKind::Call {
            // Its result has yet to be judged.
            self.status.take_if(|status| *status == Status::Success);
        }
        self.kind = EventKind::Call;
        rename(self, tool);
    }

    fn become_model_turn(&mut self, model: Option<String>) {
        self.kind = EventKind::Model;
        rename(self, model);
    }

    fn become_agent(&mut self) {
        self.kind = EventKind::Span;
        self.operation = Some(AGENT_OPERATION.into());
    }

    fn fail(&mut self, error: Option<String>) {
        self.status = Some(Status::Error);
        self.error = self.error.take().or(error.filter(|error| !error.is_empty()));
    }
}

fn rename(event: &mut Event, name: Option<String>) {
    if let Some(name) = name.filter(|name| !name.is_empty()) {
        event.tool = name;
    }
}

/// The JSON that a string holds, be it another string; any other value as it is.
pub(super) fn payload(value: View<'_>) -> Json {
    match value.as_str() {
        Some(text) if text.starts_with('"') => Json::parse(&text).unwrap_or_else(|_| value.to_json()),
        Some(text) if text.trim_start().starts_with(['{', '[']) => json_or_text(&text),
        _ => value.to_json(),
    }
}

/// The fields of a payload, if it is an object.
pub(super) fn fields_of(payload: &Option<Json>) -> Fields<'_> {
    payload.as_ref().map(|payload| View::from(payload).fields()).unwrap_or_default()
}

/// Whether a payload is an object with this text somewhere in it, which is far cheaper to learn than its fields.
pub(super) fn mentions(payload: &Option<Json>, text: &str) -> bool {
    payload.as_ref().map(Json::get).is_some_and(|json| {
        json.starts_with('{') && memchr::memmem::find(json.as_bytes(), text.as_bytes()).is_some()
    })
}

/// The value of an object that has this field and no other.
pub(super) fn only_field<'a>(fields: &Fields<'a>, name: &str) -> Option<View<'a>> {
    fields.get(name).filter(|_| fields.iter().count() == 1)
}
