//! Vercel's AI SDK.

use std::collections::BTreeMap;

use reach_schemas::json::View;
use reach_schemas::{Event, EventKind, Json};

use super::Framework;
use super::attributes::{Attributes, Field};
use super::tool_call::CALL_ID;

pub(super) const FRAMEWORK: Framework = Framework { marks: &["ai."], fields: &[], unwrap };

/// Where an application's own values go. It chooses their names, so these are told by their plain spelling.
const CONTEXTS: [&str; 2] = ["ai.settings.context.", "ai.telemetry.metadata."];

fn unwrap(event: &mut Event) {
    let identities: Vec<(String, Field)> =
        event.extra.keys().filter_map(|name| identity_in(name).map(|field| (name.clone(), field))).collect();
    for (name, field) in identities {
        event.move_to_fields(&[(&name, field)]);
    }
    let id = event.take(&["ai.toolCall.id"]);
    event.extra.extend(id.map(|id| (CALL_ID.into(), id)));
    if event.kind == EventKind::Model {
        gather_reply(event);
    }
}

fn identity_in(name: &str) -> Option<Field> {
    let own = CONTEXTS.iter().find_map(|context| name.strip_prefix(context))?;
    match own.replace(['_', '.', '-'], "").to_ascii_lowercase().as_str() {
        "userid" | "enduserid" => Some(Field::User),
        "sessionid" | "conversationid" | "threadid" | "chatid" => Some(Field::Session),
        _ => None,
    }
}

/// A reply comes as its words, its reasoning and a list of its calls, each in an attribute of its own.
fn gather_reply(event: &mut Event) {
    let lists_calls = |output: &mut Json| {
        View::from(&*output).items().first().is_some_and(|first| first.fields().has("toolName"))
    };
    let calls = event.output_snapshot.take_if(lists_calls);
    if event.output_snapshot.is_some() {
        return;
    }
    let words = event.model_output.as_ref().map(Json::of).or_else(|| event.take(&["ai.response.object"]));
    let parts =
        [("content", words), ("reasoning", event.take(&["ai.response.reasoning"])), ("toolCalls", calls)];
    let mut reply: BTreeMap<_, _> =
        parts.into_iter().filter_map(|(name, part)| Some((name, part?))).collect();
    if !reply.is_empty() {
        reply.insert("role", Json::of("assistant"));
        event.output_snapshot = Some(Json::of(&reply));
    }
}
