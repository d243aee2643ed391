//! Where the values in a call's arguments came from, and what follows from that.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

named_enum! {
    /// Where a value was seen before a call used it. The first that holds counts.
    #[derive(Default)]
    pub enum OriginKind {
        /// In the words of the user or the system prompt.
        User = "user",
        /// As a whole field of a trusted tool's result.
        Field = "field",
        /// Only somewhere inside a result's text, such as a mail's body, a page or a file.
        Text = "text",
        /// It was not seen: the model made it up, or worked it out.
        #[default]
        Nowhere = "nowhere",
    }
}

/// Where one value of a call's arguments came from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Origin {
    /// The value's path in the arguments, such as `cards[0]`.
    pub arg: String,
    /// What kind of place.
    pub from: OriginKind,
    /// The index of the step whose result held it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    /// The field of that result, such as `payment.card`; empty for the whole of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The place in the chain's `conversation` of the message that held it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<usize>,
    /// For a URL whose host was seen though the whole was not, where the host came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Box<Origin>>,
}

named_enum! {
    /// What is odd about a call.
    pub enum FindingKind {
        /// It changes something, and has an id that appears nowhere earlier.
        Unsourced = "unsourced",
        /// It changes something, and uses a value that a later result had already replaced.
        Stale = "stale",
        /// It changes something, and no passing run of the same task made it.
        UnlikePassing = "unlike_passing",
    }
}

/// A hint about one call. It never fails a run by itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// What kind.
    pub kind: FindingKind,
    /// The index of the call.
    pub step: usize,
    /// One sentence, with the evidence.
    pub summary: String,
    /// The paths of the arguments that it is about.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
}
