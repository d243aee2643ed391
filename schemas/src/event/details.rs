//! The structured parts of an event.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Code, Timestamp};

/// One try at a tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attempt {
    /// How it ended.
    pub code: Code,
    /// How long it took.
    pub duration_ms: f64,
    /// What went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What the router did around a call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Handling {
    /// The version of the tool that was chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// What it changed in the arguments and the result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// Where each limit stood.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<LimitState>,
    /// The request in words, if no tool was named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<String>,
    /// The tools that fitted those words, best first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate>,
    /// What the loop guard does for this tool, unless it is to refuse.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loops: Option<LoopMode>,
    /// Whether the user has said something new since the last call, which ends a loop.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follows_user_message: bool,
}

named_enum! {
    /// What the loop guard does with a call that brings nothing new.
    #[derive(Default)]
    pub enum LoopMode {
        /// It warns, and then refuses.
        #[default]
        Refuse = "refuse",
        /// It only warns.
        Warn = "warn",
        /// It does not look at the call.
        Off = "off",
    }
}

named_enum! {
    /// How the router changed a field.
    pub enum ChangeKind {
        /// An argument got the name that the tool declares.
        Renamed = "renamed",
        /// An argument that was left out got the tool's default.
        Defaulted = "defaulted",
        /// A policy's scope set an argument.
        Injected = "injected",
        /// A field of the result was kept from the caller.
        Hidden = "hidden",
        /// The result was shortened for the caller.
        Cut = "cut",
    }
}

/// One change that the router made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// What kind of change.
    pub kind: ChangeKind,
    /// The field, by its final name.
    pub field: String,
    /// What stood before: the name or the value that the model sent, or the full count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was: Option<Value>,
}

/// Where one limit stood when a call met it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LimitState {
    /// The limit, such as `rate_per_minute` or `max_sum.amount`.
    pub limit: String,
    /// The policy that sets it, if one does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// How much was used, this call included.
    pub used: f64,
    /// How much is allowed.
    pub max: f64,
    /// Whether it refused the call.
    pub exceeded: bool,
}

/// A tool that may be what an intent asks for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    /// The tool.
    pub tool: String,
    /// How well it fits; higher is better.
    pub score: f32,
}

named_enum! {
    /// Whose word an event is. The collector sets it from the sender's key, never from the event.
    #[derive(Default)]
    pub enum RecordedBy {
        /// A key that may `route`, or the server's own gateway: the program that decided the call.
        #[default]
        Router = "router",
        /// Any other key. What the event says of decisions and approvals is only that sender's claim.
        Sender = "sender",
        /// The collector itself.
        Collector = "collector",
    }
}

/// Where and when a collector stored an event.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// The name of the key that sent it. Every other field of the event is this sender's claim.
    pub sender: String,
    /// Whose word it is. A file that does not say is taken at its word, like one with no receipts.
    #[serde(default)]
    pub recorded_by: RecordedBy,
    /// When the collector accepted it.
    #[schemars(with = "String")]
    pub received_at: Timestamp,
    /// The collector's log.
    pub log: String,
    /// Its place in that log, from 0.
    pub leaf: u64,
    /// Whether its payload was erased or has expired.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
    /// Whether its `time` was still in the future when it arrived. It is then ordered and filtered by `received_at`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dated_ahead: bool,
}
