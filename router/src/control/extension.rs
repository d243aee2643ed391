//! An approval that extends to like calls, which is never wider than the call that the approver saw.
//!
//! A like call has the same agent, user, trace, scene, tool, operation, policy and approvers, and arguments
//! within the [`Bound`] of the approved ones. Whatever is in doubt goes to the approver again.

use std::collections::BTreeMap;

use reach_policy::as_list;
use reach_schemas::approval::{Approval, ApprovalRequest};
use reach_schemas::{Event, Json, Object};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::pipeline::Call;
use crate::state::{self, Mark, StateError, digest};

#[derive(Serialize, Deserialize)]
struct Extension {
    approval: Json,
    arguments: Bound,
}

/// What may stand in the place of an approved value. It keeps none of the call's text.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Bound {
    /// An id, a path or a note, which is what tells one like call from the next.
    AnyText,
    /// A number of the same sign, and no larger. Not zero either, which often means "all" or "no limit".
    UpTo(f64),
    /// The digest of a switch, of a choice from a list, or of text that the tool does not declare as such.
    Same(String),
    /// No more items, and each within the bound of its place. Not none either, for the same reason as zero.
    List(Vec<Bound>),
    /// Just these fields: one that is left out may have a wider default.
    Fields(BTreeMap<String, Bound>),
}

impl Bound {
    fn of(approved: &Value, schema: &Value) -> Self {
        let is_a_choice =
            ["enum", "const", "anyOf", "oneOf", "allOf", "$ref"].iter().any(|key| schema.get(key).is_some());
        let kinds = as_list(&schema["type"]);
        match (approved, number(approved)) {
            (Value::Object(fields), _) => Self::Fields(
                fields
                    .iter()
                    .map(|(name, value)| (name.clone(), Self::of(value, &schema["properties"][name])))
                    .collect(),
            ),
            (Value::Array(items), _) => {
                Self::List(items.iter().map(|item| Self::of(item, &schema["items"])).collect())
            }
            (_, Some(limit)) if schema.get("enum").is_none() => Self::UpTo(limit),
            (Value::String(_), None) if !is_a_choice && kinds.iter().any(|kind| kind == "string") => {
                Self::AnyText
            }
            _ => Self::Same(digest_of(approved)),
        }
    }

    fn admits(&self, value: &Value) -> bool {
        match self {
            Self::AnyText => value.is_string(),
            Self::UpTo(limit) => number(value).is_some_and(|number| {
                number == *limit || (number * limit.signum() > 0.0 && number.abs() < limit.abs())
            }),
            Self::Same(approved) => *approved == digest_of(value),
            Self::List(bounds) => value.as_array().is_some_and(|items| {
                (bounds.len().min(1)..=bounds.len()).contains(&items.len())
                    && bounds.iter().zip(items).all(|(bound, item)| bound.admits(item))
            }),
            Self::Fields(_) => value.as_object().is_some_and(|fields| self.admits_fields(fields)),
        }
    }

    fn admits_fields(&self, fields: &Object) -> bool {
        let Self::Fields(bounds) = self else { return false };
        bounds.len() == fields.len()
            && fields.iter().all(|(name, value)| bounds.get(name).is_some_and(|bound| bound.admits(value)))
    }
}

/// Many APIs take an amount as text, such as "900.00".
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

fn digest_of(value: &Value) -> String {
    digest(&[&value.to_string()])
}

fn scope(event: &Event, approvers: &[String]) -> String {
    let names = [&event.agent_id, &event.user_id, &event.scene, &event.operation, &event.reach_policy];
    let [agent, user, scene, operation, policy] = names.map(|name| name.as_deref().unwrap_or_default());
    let approvers = approvers.join("\n");
    digest(&["approval", &event.trace_id, &event.tool, agent, user, scene, operation, policy, &approvers])
}

impl Call {
    /// Lets this call's approval cover later like calls, or says why it cannot.
    pub(super) async fn extend(
        &mut self,
        request: &ApprovalRequest,
        approval: Approval,
    ) -> Result<(), String> {
        if self.stored.trace_inferred {
            return Err("its trace is only a guess".into());
        }
        let schema = self.entry.as_ref().ok_or("its tool is gone")?.tool.schema();
        let mut approval = Json::of(&Approval { extended_from: Some(request.action_id.clone()), ..approval });
        self.registry.redactor.json(&mut approval);
        let extension =
            Json::of(&Extension { approval, arguments: Bound::of(&request.args.to_value(), schema) });
        let mark = Mark {
            scope: &scope(&self.event, &request.approvers),
            name: &request.action_id,
            value: extension.get(),
            user_id: request.user_id.as_deref(),
            trace_id: Some(&request.trace_id),
            due_at: state::after(self.core.settings.guards.keep_grants.0),
        };
        let state = self.core.state().map_err(|error| error.to_string())?;
        state.mark(mark).await.map_err(|error| error.to_string())
    }

    /// An earlier approval that covers this call, as its event is to cite it.
    pub(crate) async fn extended_approval(
        &self,
        approvers: &[String],
        args: &Object,
    ) -> Result<Option<Json>, StateError> {
        let marks = self.core.state()?.marks(&scope(&self.event, approvers)).await?;
        let mut extensions = marks.values().filter_map(|mark| serde_json::from_str::<Extension>(mark).ok());
        Ok(extensions
            .find(|extension| extension.arguments.admits_fields(args))
            .map(|extension| extension.approval))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn approved() -> Value {
        json!({"order": "SO-1", "amount": 900, "fee": "12.50", "shift": -5, "currency": "JPY", "force": false,
               "lines": [{"sku": "A", "count": 3}, {"sku": "B", "count": 1}], "undeclared": "x"})
    }

    fn bound() -> Bound {
        let text = json!({"type": "string"});
        let schema = json!({"properties": {
            "order": {"type": ["string", "null"]}, "fee": text, "currency": {"type": "string", "enum": ["JPY", "KWD"]},
            "lines": {"items": {"properties": {"sku": text}}},
        }});
        Bound::of(&approved(), &schema)
    }

    fn admits(name: &str, value: &Value) -> bool {
        let mut args = approved();
        args[name] = value.clone();
        bound().admits(&args)
    }

    #[test]
    fn other_text_and_smaller_numbers_are_alike() {
        let changes = json!({"order": "SO-2", "amount": 0.5, "fee": "3", "shift": -1, "force": false, "lines": [{"sku": "C", "count": 3}]});
        for (name, value) in changes.as_object().unwrap() {
            assert!(admits(name, value), "{name}");
        }
    }

    #[test]
    fn anything_wider_is_not() {
        let line = |count| json!({"sku": "A", "count": count});
        let changes = json!({
            "amount": [9000, 900.01, -1, 0, "9e3", "all", null, [1]], "fee": ["13", "1,000", "NaN"], "shift": [-6, 1, 0],
            "currency": ["KWD"], "force": [true], "undeclared": ["y"], "order": [["SO-1", "SO-2"], null], "new": [1],
            "lines": [[], [line(3), line(3)], [line(1), line(1), line(1)], [{"sku": "A"}]],
        });
        for (name, values) in changes.as_object().unwrap() {
            for value in values.as_array().unwrap() {
                assert!(!admits(name, value), "{name}: {value}");
            }
        }
        let mut without_amount = approved();
        without_amount.as_object_mut().unwrap().remove("amount");
        assert!(!bound().admits(&without_amount));
    }

    #[test]
    fn it_keeps_no_text() {
        let kept = Json::of(&bound());
        assert!(!kept.get().contains("SO-1") && !kept.get().contains("JPY"), "{kept}");
    }
}
