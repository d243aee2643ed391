//! One turn of a model, whoever's format it came in.

use reach_schemas::event::Tokens;
use reach_schemas::json::exact;
use reach_schemas::text::one_line;
use reach_schemas::{Json, Object, Outcome};
use serde::Serialize;
use serde_json::Value;

use super::arguments::{self, UnusableArguments};

/// What a model said, and the calls that it asked for.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Turn {
    /// Its words.
    pub text: String,
    /// Its calls, in order.
    pub calls: Vec<ToolCall>,
    /// The tokens spent, if the whole response was given.
    pub tokens: Option<Tokens>,
    /// The vendor's id of the response, if the whole response was given.
    pub id: Option<String>,
    /// Whether it ran out of tokens.
    pub is_cut_off: bool,
    /// The message as the vendor wrote it, to add to the conversation.
    pub message: Value,
}

/// A vendor's reasons for ending a turn. After any other, such as a refusal or a filter, no call runs.
pub(super) struct StopReasons {
    /// The model had finished.
    pub(super) complete: &'static [&'static str],
    /// It ran out of tokens.
    pub(super) cut_off: &'static [&'static str],
}

/// One call that a model asked for.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolCall {
    /// The model's id for it, which need not be unique.
    pub id: Option<String>,
    /// The tool, as the model named it.
    pub name: String,
    /// The arguments, or what to tell the model if they cannot be read.
    pub arguments: Result<Object, UnusableArguments>,
    /// Whether their JSON was repaired.
    pub was_repaired: bool,
    /// The arguments as the model wrote them.
    pub raw: String,
}

impl ToolCall {
    pub(super) fn new(id: &Value, name: &Value, sent: &Value) -> Self {
        let read = arguments::read(sent);
        Self {
            id: id.as_str().map(String::from),
            name: name.as_str().unwrap_or_default().into(),
            was_repaired: matches!(read, Ok((_, true))),
            arguments: read.map(|(args, _)| args),
            raw: sent.as_str().map_or_else(|| exact::to_json(sent).to_string(), String::from),
        }
    }
}

impl Turn {
    /// Voids the calls that the reason for stopping does not allow. A bare message has no such field, and allows all;
    /// a response whose reason is null broke off.
    pub(super) fn stopped_for(mut self, reason: Option<&Value>, known: &StopReasons) -> Self {
        let Some(reason) = reason else { return self };
        let is_among = |reasons: &[&str]| reason.as_str().is_some_and(|reason| reasons.contains(&reason));
        self.is_cut_off = is_among(known.cut_off);
        if self.is_cut_off {
            // Servers close the brackets of a call that was cut short, so it may well parse.
            if let Some(last) = self.calls.last_mut() {
                last.arguments = Err(UnusableArguments::CutOff);
            }
        } else if !is_among(known.complete) {
            let reason = one_line(&reason.to_string(), 60);
            let stopped = UnusableArguments::TurnStopped { reason };
            self.calls.iter_mut().for_each(|call| call.arguments = Err(stopped.clone()));
        }
        self
    }
}

/// An outcome without the ids and timings that would only cost a model tokens.
pub(super) fn for_model(outcome: &Outcome) -> Json {
    #[derive(Serialize)]
    struct ModelOutcome<'a> {
        status: reach_schemas::Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<reach_schemas::Code>,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        data: Option<&'a Json>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        retryable: bool,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        warnings: &'a [String],
        #[serde(skip_serializing_if = "Option::is_none")]
        action_id: Option<&'a str>,
    }
    let is_unfinished = outcome.status != reach_schemas::Status::Success;
    Json::of(&ModelOutcome {
        status: outcome.status,
        code: is_unfinished.then_some(outcome.code),
        message: is_unfinished.then_some(&outcome.message),
        data: outcome.data.as_ref(),
        retryable: outcome.retryable,
        warnings: &outcome.warnings,
        action_id: is_unfinished.then_some(&outcome.action_id),
    })
}

/// The items of a list; none of anything else.
pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The words of a message: a string, or the `text` of each of its parts.
pub(super) fn words(content: &Value) -> String {
    let parts =
        || items(content).filter(|part| part["thought"] != true).filter_map(|part| part["text"].as_str());
    content.as_str().map_or_else(|| parts().collect::<Vec<_>>().join("\n"), String::from)
}

/// The sum of those of these counts that are there.
pub(super) fn count(usage: &Value, names: &[&str]) -> u64 {
    names.iter().filter_map(|name| usage[name].as_u64()).fold(0, u64::saturating_add)
}
