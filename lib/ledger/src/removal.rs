//! The record of an erasure or an expiry. It is a leaf itself, it names leaves and never people, and data
//! that is gone without one is tampering. Like the leaf, it is part of the stored format.

use std::collections::BTreeMap;

use reach_schemas::{Event, EventKind, Json};
use serde::{Deserialize, Serialize};

use crate::{OWN_SENDER, Ranges, Record};

/// How much of each record goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// The payload, which has expired.
    Payload,
    /// The payload and the identity, which are erased.
    PayloadAndIdentity,
    /// The whole row, which has expired. Its leaf hash stays.
    Row,
    /// The approver's name alone, which is erased.
    Approver,
}

impl Extent {
    /// Whether removing this much removes all of `part`.
    pub fn covers(self, part: Self) -> bool {
        self == part || matches!((self, part), (Self::Row, _) | (Self::PayloadAndIdentity, Self::Payload))
    }
}

/// Leaves of one log whose data is about to go.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    /// How much of each.
    pub extent: Extent,
    /// Whether their messages stay, since later records of their threads need them. If not, those go with a payload.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_messages: bool,
    /// Their log.
    pub log: String,
    /// The leaves.
    pub leaves: Ranges,
    /// For whole rows: the first and last `seq` among them, by `source_id`, so that they leave no gap.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub numbers: BTreeMap<String, (u64, u64)>,
    /// Why.
    pub reason: String,
}

impl Removal {
    /// The trace that holds every removal.
    pub const TRACE_ID: &str = "reach:removals";

    /// Whether the records lose their messages.
    pub fn takes_messages(&self) -> bool {
        self.extent.covers(Extent::Payload) && !self.keeps_messages
    }

    /// The event that records it.
    pub fn to_event(&self) -> Event {
        let tool = match self.extent {
            Extent::PayloadAndIdentity | Extent::Approver => "reach.erasure",
            Extent::Payload | Extent::Row => "reach.expiry",
        };
        Event {
            kind: EventKind::Admin,
            input_snapshot: Some(Json::of(self)),
            ..Event::new(Self::TRACE_ID, tool)
        }
    }

    /// The removal that a record holds, if a collector wrote it and it is intact.
    pub fn from_record(record: &Record) -> Option<Self> {
        #[derive(Deserialize)]
        struct Payload {
            input_snapshot: Removal,
        }
        let is_own = record.sender == OWN_SENDER && record.trace_id == Self::TRACE_ID;
        let payload = (is_own && record.leaf_hash() == record.hash).then_some(&record.payload)?;
        serde_json::from_str::<Payload>(payload).ok().map(|payload| payload.input_snapshot)
    }
}
