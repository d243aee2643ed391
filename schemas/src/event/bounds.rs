//! Visits every piece of an event that its sender wrote, to redact it or to hold it to the limits.

use super::Event;
use crate::Json;
use crate::limits::{MAX_NAME_BYTES, MAX_VALUE_BYTES};
use crate::text::cut;

/// The sender's content, by how it must be treated.
pub(crate) struct Content<'a> {
    /// Names and ids other than the trace's.
    pub(crate) names: [Option<&'a mut String>; 16],
    /// Free text.
    pub(crate) prose: [Option<&'a mut String>; 2],
    pub(crate) warnings: &'a mut Vec<String>,
    pub(crate) values: [Option<&'a mut Json>; 8],
    pub(crate) extra: &'a mut std::collections::BTreeMap<String, Json>,
}

impl Event {
    /// Names every field, so that a new one cannot be forgotten here.
    pub(crate) fn content(&mut self) -> Content<'_> {
        #[rustfmt::skip]
        let Self {
            trace_id: _, time: _, kind: _, status: _, seq: _, allowed: _, duration_ms: _, receipt: _,
            tool, event_id, code, agent_id, role, scene, user_id, session_id, action_id, parent_id, replay_of,
            source_id, operation, connector, idempotency_key, reach_policy, error, model_output, warnings,
            matched_conditions, input_snapshot, output_snapshot, tokens, decision, attempts, approval, handling,
            extra,
        } = self;
        #[rustfmt::skip]
        let names = [
            Some(tool), event_id.as_mut(), code.as_mut(), agent_id.as_mut(), role.as_mut(), scene.as_mut(),
            user_id.as_mut(), session_id.as_mut(), action_id.as_mut(), parent_id.as_mut(), replay_of.as_mut(),
            source_id.as_mut(), operation.as_mut(), connector.as_mut(), idempotency_key.as_mut(),
            reach_policy.as_mut(),
        ];
        let values = [
            matched_conditions.as_mut(),
            input_snapshot.as_mut(),
            output_snapshot.as_mut(),
            tokens.as_mut().map(|encoded| &mut encoded.json),
            decision.as_mut().map(|encoded| &mut encoded.json),
            attempts.as_mut().map(|encoded| &mut encoded.json),
            approval.as_mut().map(|encoded| &mut encoded.json),
            handling.as_mut().map(|encoded| &mut encoded.json),
        ];
        Content { names, prose: [error.as_mut(), model_output.as_mut()], warnings, values, extra }
    }

    /// Cuts each value that is over its limit, leaving a marker with its full length and hash.
    ///
    /// Redact first: a secret that straddles the cut would no longer be recognised.
    pub fn cut_to_limits(&mut self) {
        let Content { names, prose, warnings, values, extra } = self.content();
        let names = names.into_iter().flatten().map(|name| (name, MAX_NAME_BYTES));
        let prose = prose.into_iter().flatten().chain(warnings).map(|text| (text, MAX_VALUE_BYTES));
        for (text, max_bytes) in names.chain(prose) {
            if let Some(short) = cut(text, max_bytes) {
                *text = short;
            }
        }
        for value in values.into_iter().flatten().chain(extra.values_mut()) {
            if value.get().len() > MAX_VALUE_BYTES
                && let Some(short) = cut(&value.to_text(), MAX_VALUE_BYTES)
            {
                *value = Json::of(&short);
            }
        }
    }
}
