//! A policy set as an admin event.

use super::{Event, EventKind};
use crate::Json;
use crate::decision::PolicySetRecord;

impl PolicySetRecord {
    /// The `tool` of the admin event that carries a set.
    pub const TOOL: &str = "reach.policy_set";

    /// The trace that holds the set with this hash.
    pub fn trace_id(hash: &str) -> String {
        format!("policy-set:{hash}")
    }

    /// The admin event that records this set.
    pub fn to_event(&self) -> Event {
        Event {
            kind: EventKind::Admin,
            input_snapshot: Some(Json::of(self)),
            ..Event::new(Self::trace_id(&self.hash), Self::TOOL)
        }
    }

    /// The set that an event records, if it records one.
    pub fn from_event(event: &Event) -> Option<Self> {
        let is_set = event.kind == EventKind::Admin && event.tool == Self::TOOL;
        event.input_snapshot.as_ref().filter(|_| is_set)?.decode().ok()
    }
}
