//! Stores each message of a conversation once, though every turn of a model repeats them all.
//!
//! A turn's tool definitions and its list of messages make one text, which is the start of a JSON object that lacks
//! the list's closing bracket. If it begins with the text of an earlier turn, its *base*, only the rest is stored.
//! Records that continue one another so make a *thread*, and their pieces put end to end give each turn's whole text.
//!
//! ```text
//! position 1   {"tools":[…],"input_snapshot":[{"role":"system",…},{"role":"user",…}
//! position 2   ,{"role":"assistant",…},{"role":"tool",…}
//! ```

use std::collections::BTreeMap;

use reach_schemas::message::is_tool_definition;
use reach_schemas::{Event, EventKind, Json};
use serde::{Deserialize, Serialize};

use crate::Seal;

/// The warning of a turn whose bases have lost their messages.
pub const EARLIER_MESSAGES_GONE: &str =
    "Its earlier messages are no longer stored, so only the latest are shown.";

pub(crate) const LIST_START: &str = r#""input_snapshot":["#;
/// A shorter text stays in the payload, since a seal and a mark would cost more than repeating it.
const MIN_BYTES: usize = 256;

/// The part of a record that holds the messages which it was the first of its thread to bring.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Messages {
    /// The leaf of the thread's first record.
    pub thread: u64,
    /// Its place in the thread, from 1. The record one place before it is its base.
    pub position: u32,
    /// Its piece of the thread's text. Empty if it adds nothing, or once it is erased or has expired.
    pub text: String,
    /// Binds the text.
    pub seal: Seal,
}

/// The length and the digest of a turn's whole text. It is the first field of the payload, so that the fingerprint
/// covers the whole event however it is stored, and so that it is erased with the payload.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WholeText {
    /// Its length.
    pub bytes: usize,
    /// Its XXH3.
    pub digest: u64,
}

impl WholeText {
    const OPENING: &str = r#"{"whole":""#;
    /// Where the digits of `bytes` stand in a payload.
    pub const LENGTH_DIGITS: std::ops::Range<usize> = Self::OPENING.len()..Self::OPENING.len() + 10;
    /// How much of a payload it takes. A comma and the other fields follow, or the closing brace.
    pub const MARK_BYTES: usize = Self::LENGTH_DIGITS.end + 18;

    pub(crate) fn mark(self) -> String {
        format!("{}{:010}:{:016x}\"", Self::OPENING, self.bytes, self.digest)
    }

    /// The length of the whole text of a record that has [`Messages`] and this payload.
    pub fn bytes_by(payload: &str) -> usize {
        payload.get(Self::LENGTH_DIGITS).and_then(|digits| digits.parse().ok()).unwrap_or_default()
    }
}

/// What a new record is to hold of its turn's text.
#[derive(Debug, Clone)]
pub struct NewMessages {
    /// The thread and the position of its base. Without one it begins a thread.
    pub base: Option<(u64, u32)>,
    /// What follows the text of the base.
    pub text: String,
    /// All of it.
    pub whole: WholeText,
}

/// Takes the whole text out of a model's turn. Any other event, and one with little to repeat, is left as it is.
pub fn take_whole_text(event: &mut Event) -> Option<String> {
    let tools = || event.extra.iter().filter(|(name, _)| is_tool_definition(name));
    let list = event.input_snapshot.as_ref().filter(|_| event.kind == EventKind::Model)?;
    let items = items_of(list)?;
    let bytes = items.len() + tools().map(|(name, value)| name.len() + value.get().len()).sum::<usize>();
    if bytes < MIN_BYTES {
        return None;
    }
    let mut text = String::with_capacity(bytes + 64);
    text.push('{');
    tools().for_each(|(name, value)| text.extend([Json::of(name).get(), ":", value.get(), ","]));
    text.extend([LIST_START, items]);
    drop_text(event);
    Some(text)
}

/// Takes the piece out of a turn whose list has only the messages that follow those of its base.
pub fn take_piece(event: &mut Event) -> Option<String> {
    let items = items_of(event.input_snapshot.as_ref()?)?;
    let piece = [if items.is_empty() { "" } else { "," }, items].concat();
    drop_text(event);
    Some(piece)
}

/// Whether what follows the text of a base in a longer text is whole messages.
pub fn is_piece(rest: &str) -> bool {
    rest.trim_start().bytes().next().is_none_or(|first| first == b',')
}

/// The list of messages and the tool definitions in a whole text.
pub fn read_whole_text(text: &str) -> Option<(Json, BTreeMap<String, Json>)> {
    let mut fields: BTreeMap<String, Json> = serde_json::from_str(&[text, "]}"].concat()).ok()?;
    Some((fields.remove("input_snapshot")?, fields))
}

fn items_of(list: &Json) -> Option<&str> {
    list.get().strip_prefix('[')?.strip_suffix(']')
}

fn drop_text(event: &mut Event) {
    event.input_snapshot = None;
    event.extra.retain(|name, _| !is_tool_definition(name));
}
