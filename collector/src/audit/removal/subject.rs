//! Which rows are about a user, a trace or a text.

use std::collections::BTreeSet;

use reach_schemas::audit::Subject;
use reach_schemas::limits::MAX_NAME_BYTES;
use reach_schemas::text::{ascii_escaped, json_escaped};

use super::RemovalError;
use crate::audit::sql::{Params, belongs_to};
use crate::store::threads::repeats_messages;

/// The identity, the payload and the own messages of a row, as one text.
const ERASABLE: &str = r"concat(user_id, '\n', session_id, '\n', payload, '\n', messages)";

/// Refuses an empty subject, which would mean everyone or no one, and an empty reason.
pub(super) fn check(subject: Option<&Subject>, reason: Option<&str>) -> Result<(), RemovalError> {
    for (field, text) in [("the user, trace or text", subject.map(Subject::text)), ("the reason", reason)] {
        if text.is_some_and(|text| text.trim().is_empty() || text.len() > MAX_NAME_BYTES) {
            return Err(RemovalError::BadLength { field });
        }
    }
    Ok(())
}

pub(super) fn is_about(subject: &Subject, params: &mut Params) -> String {
    match subject {
        Subject::User(user) => belongs_to("user_id", &params.text(user)),
        Subject::Trace(trace) => format!("trace_id = {}", params.text(trace)),
        Subject::Match(text) => {
            let repeats_it = repeats_messages(&occurs_in("messages", text, params));
            format!("({} OR {repeats_it})", mentions(text, params))
        }
    }
}

/// A SQL predicate for the rows whose approver is the subject.
pub(super) fn is_approver(subject: &Subject, params: &mut Params) -> String {
    match subject {
        Subject::User(user) => format!("approver = {}", params.text(user)),
        Subject::Trace(_) => "0".into(),
        Subject::Match(text) => format!("positionCaseInsensitiveUTF8(approver, {}) > 0", params.text(text)),
    }
}

/// A SQL predicate for the rows that hold a text themselves.
pub(super) fn mentions(text: &str, params: &mut Params) -> String {
    occurs_in(ERASABLE, text, params)
}

fn occurs_in(column: &str, text: &str, params: &mut Params) -> String {
    format!("multiSearchAnyCaseInsensitiveUTF8({column}, {})", params.list(&spellings(text)))
}

/// A payload is JSON as its sender wrote it, so a text may be in it escaped, or within JSON in a string.
fn spellings(text: &str) -> Vec<String> {
    let plain = json_escaped(text);
    // Escapes hide the case of a letter from ClickHouse.
    let by_case = [&plain, &plain.to_lowercase(), &plain.to_uppercase()].map(|text| ascii_escaped(text));
    let once: Vec<_> = by_case.into_iter().chain([plain.replace('/', "\\/"), plain]).collect();
    let twice: Vec<_> = once.iter().map(|text| json_escaped(text)).collect();
    BTreeSet::from_iter([text.into()].into_iter().chain(once).chain(twice)).into_iter().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_sought_in_each_spelling_that_json_allows() {
        assert_eq!(super::spellings("张三"), [r"\\u5f20\\u4e09", r"\u5f20\u4e09", "张三"]);
    }
}
