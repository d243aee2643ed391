//! What upstreams send back, read within a limit and turned into JSON.

use std::error::Error;

use reach_schemas::Json;
use reach_schemas::limits::MAX_VALUE_BYTES;

use super::ConnectorError;

/// The largest reply that is read.
pub(super) const MAX_REPLY_BYTES: usize = MAX_VALUE_BYTES;

/// Half a reply is of no use: it cannot be parsed, so its hidden fields could not be removed.
pub(crate) fn too_large() -> ConnectorError {
    let limit = MAX_REPLY_BYTES >> 20;
    ConnectorError::reported(format!("the tool ran, but its reply is over {limit} MiB; ask for less"))
}

/// A JSON value, or several in a row as a list.
pub(super) fn json_values(text: &str) -> Result<Json, serde_json::Error> {
    Json::parse(text).or_else(|error| {
        let values = serde_json::Deserializer::from_str(text).into_iter::<Json>();
        values.collect::<Result<Vec<_>, _>>().map(|values| Json::of(&values)).map_err(|_| error)
    })
}

pub(super) fn looks_structured(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

/// Text of no stated type: an object or a list if it is one, and otherwise a string.
pub(super) fn json_or_text(text: &str) -> Json {
    looks_structured(text).then(|| json_values(text).ok()).flatten().unwrap_or_else(|| Json::of(text))
}

/// An error with its causes, which is where libraries put the useful part.
pub(crate) fn with_causes(error: &dyn Error) -> String {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()) {
        let cause = cause.to_string();
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
}
