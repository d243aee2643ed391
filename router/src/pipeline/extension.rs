//! An approval that extends to like calls, which is never wider than the call that the approver saw.
//!
//! A like call has the same agent, user, trace, scene, tool, operation, policy and approvers, and arguments
//! within the [`Bound`] of the approved ones. Whatever is in doubt goes to the approver again.

use std::collections::BTreeMap;

use reach_schemas::approval::Approval;
use reach_schemas::json::exact;
use reach_schemas::text::one_line;
use reach_schemas::{Json, Object};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::{Call, CallIdentity};
use super::notes::Notes;
use super::stored::Awaiting;
use crate::error::ControlError;
use crate::state::{self, Mark, StateError, digest};

/// The last words of the names of numbers where less is safer. Any other number may be an account or an id.
const QUANTITIES: &str = "amount cents cost count fee limit price qty quantity size sum total";
const MAX_LISTED_NAMES: usize = 20;

#[derive(Serialize, Deserialize)]
struct Extension {
    approval: Json,
    arguments: Bound,
}

/// What may stand in the place of an approved value. It keeps none of the call's text.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Bound {
    /// Any text, where the approver has named the argument.
    AnyText,
    /// Any number, where the approver has named the argument.
    AnyNumber,
    /// A quantity of the same sign, and no larger. Not zero either, which often means "all" or "no limit".
    UpTo(f64),
    /// The digest of any other value.
    Same(String),
    /// As many items, each within the bound of its place. A shorter list may lack a filter or a `--dry-run`.
    List(Vec<Bound>),
    /// Just these fields: one that is left out may have a wider default.
    Fields(BTreeMap<String, Bound>),
}

/// The bounds of a call's arguments, with the names of those that may differ.
pub(super) struct Bounds {
    arguments: Bound,
    any: Vec<String>,
    smaller: Vec<String>,
}

impl Bounds {
    /// `any` names the arguments that may take any value, as `to` or `lines.sku`.
    pub(super) fn of(approved: &Value, any: &[String]) -> Result<Self, ControlError> {
        let mut bounds = Self { arguments: Bound::AnyText, any: Vec::new(), smaller: Vec::new() };
        bounds.arguments = bounds.bound(approved, "", any);
        match any.iter().find(|name| !bounds.any.contains(name)) {
            None => Ok(bounds),
            Some(name) => Err(ControlError::Invalid(format!(
                "The call has no text or number called `{}`, so nothing was approved.",
                one_line(name, 60)
            ))),
        }
    }

    fn bound(&mut self, approved: &Value, path: &str, any: &[String]) -> Bound {
        let note = |names: &mut Vec<String>, bound| {
            if !names.iter().any(|name| name == path) {
                names.push(path.into());
            }
            bound
        };
        let is_named = any.iter().any(|name| name == path);
        match (approved, approved.as_f64()) {
            (Value::Object(fields), _) => {
                let inner = |name: &str| if path.is_empty() { name.into() } else { format!("{path}.{name}") };
                let bounds =
                    fields.iter().map(|(name, value)| (name.clone(), self.bound(value, &inner(name), any)));
                Bound::Fields(bounds.collect())
            }
            (Value::Array(items), _) => {
                Bound::List(items.iter().map(|item| self.bound(item, path, any)).collect())
            }
            _ if is_named && is_number(approved) => note(&mut self.any, Bound::AnyNumber),
            (Value::String(_), _) if is_named => note(&mut self.any, Bound::AnyText),
            (_, Some(limit)) if is_quantity(path) => note(&mut self.smaller, Bound::UpTo(limit)),
            _ => Bound::Same(digest_of(approved)),
        }
    }

    /// What a like call's arguments may be, in words.
    fn describe(&self) -> String {
        let list = |names: &[String]| {
            let shown = names.iter().take(MAX_LISTED_NAMES).map(|name| format!("`{}`", one_line(name, 60)));
            let more = names.len().checked_sub(MAX_LISTED_NAMES + 1).map(|more| format!("{} more", more + 1));
            shown.chain(more).collect::<Vec<_>>().join(", ")
        };
        let any = (!self.any.is_empty()).then(|| format!("any {}", list(&self.any)));
        let smaller = (!self.smaller.is_empty()).then(|| format!("no larger {}", list(&self.smaller)));
        match any.into_iter().chain(smaller).collect::<Vec<_>>().as_slice() {
            [] => "the same arguments".into(),
            differences => format!("{}, and all else the same", differences.join(", ")),
        }
    }
}

impl Bound {
    fn admits(&self, value: &Value) -> bool {
        match self {
            Self::AnyText => value.is_string() && !is_number(value),
            Self::AnyNumber => is_number(value),
            Self::UpTo(limit) => value.as_f64().is_some_and(|number| {
                number == *limit || (number * limit.signum() > 0.0 && number.abs() < limit.abs())
            }),
            Self::Same(approved) => *approved == digest_of(value),
            Self::List(bounds) => value.as_array().is_some_and(|items| {
                bounds.len() == items.len()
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

fn is_number(value: &Value) -> bool {
    value.is_number() || exact::digits(value).is_some()
}

fn is_quantity(path: &str) -> bool {
    let name = heck::ToSnakeCase::to_snake_case(path.rsplit('.').next().unwrap_or(path));
    let is_quantity = |word: Option<&str>| QUANTITIES.split(' ').any(|quantity| Some(quantity) == word);
    is_quantity(name.rsplit('_').next()) || (name.starts_with("amount_") && !name.ends_with("_id"))
}

fn digest_of(value: &Value) -> String {
    digest(&[&value.to_string()])
}

fn scope(call: &Call, notes: &Notes, approvers: &[String]) -> String {
    let CallIdentity { trace_id, agent, user, scene, .. } = &call.identity;
    let names = [user.as_deref(), scene.as_deref(), notes.operation.as_deref(), notes.policy()];
    let [user, scene, operation, policy] = names.map(Option::unwrap_or_default);
    // The first release kept wider bounds under "approval", and those no longer count.
    digest(&[
        "extension",
        trace_id,
        &notes.tool_name,
        agent,
        user,
        scene,
        operation,
        policy,
        &approvers.join("\n"),
    ])
}

/// Why an approval covers its own call alone.
#[derive(Debug, thiserror::Error)]
pub(super) enum NotExtended {
    #[error("a policy wants each call approved")]
    Forbidden,
    #[error("its trace is only a guess")]
    InferredTrace,
    #[error(transparent)]
    State(#[from] StateError),
}

/// Lets a call's approval cover later like calls, and says which.
pub(super) async fn extend(
    call: &Call,
    notes: &mut Notes,
    awaiting: &Awaiting,
    approval: Approval,
    bounds: Bounds,
) -> Result<String, NotExtended> {
    if awaiting.forbids_extension {
        return Err(NotExtended::Forbidden);
    }
    let (request, arguments) = (&awaiting.request, bounds.describe());
    let trace_id = call.certain_trace().ok_or(NotExtended::InferredTrace)?;
    let mut approval = Json::of(&Approval { extended_from: Some(request.action_id.clone()), ..approval });
    call.registry.redactor.json(&mut approval);
    let extension = Json::of(&Extension { approval, arguments: bounds.arguments });
    let mark = Mark {
        scope: &scope(call, notes, &request.approvers),
        name: &request.action_id,
        value: extension.get(),
        user_id: request.user_id.as_deref(),
        trace_id: Some(trace_id),
        due_at: state::after(call.core.settings.guards.keep_grants.0),
    };
    call.core.state()?.mark(mark).await?;
    notes.extra.insert("extended_to".into(), Json::of(&arguments));
    Ok(format!("Also approved for the rest of this trace: calls to {} with {arguments}.", request.tool))
}

/// An earlier approval that covers this call, as its event is to cite it.
pub(super) async fn extended_approval(
    call: &Call,
    notes: &Notes,
    approvers: &[String],
    args: &Object,
) -> Result<Option<Json>, StateError> {
    let marks = call.core.state()?.marks(&scope(call, notes, approvers)).await?;
    let mut extensions = marks.values().filter_map(|mark| serde_json::from_str::<Extension>(mark).ok());
    Ok(extensions
        .find(|extension| extension.arguments.admits_fields(args))
        .map(|extension| extension.approval))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn approved() -> Value {
        json!({"order": "SO-1", "to": ["ann@shop.test"], "account": 900, "amount": 900, "fee": "12.50", "total": -5,
               "force": false, "lines": [{"sku": "A", "count": 3}, {"sku": "B", "count": 1}]})
    }

    fn bounds() -> Bounds {
        Bounds::of(&approved(), &["order".into(), "lines.sku".into()]).unwrap()
    }

    fn admits(name: &str, value: &Value) -> bool {
        let mut args = approved();
        args[name] = value.clone();
        bounds().arguments.admits(&args)
    }

    #[test]
    fn named_text_and_smaller_quantities_are_alike() {
        let changes = json!({"order": "SO-2", "amount": 0.5, "total": -1, "lines": [{"sku": "C", "count": 2}, {"sku": "D", "count": 1}]});
        for (name, value) in changes.as_object().unwrap() {
            assert!(admits(name, value), "{name}");
        }
        assert_eq!(
            bounds().describe(),
            "any `order`, `lines.sku`, no larger `amount`, `total`, `lines.count`, and all else the same"
        );
    }

    #[test]
    fn anything_wider_is_not() {
        let line = |count| json!({"sku": "A", "count": count});
        let changes = json!({
            "amount": [9000, 900.01, -1, 0, "9", "all", null, [1]], "fee": ["3"], "total": [-6, 1, 0], "account": [300],
            "to": [["eve@other.test"]], "force": [true], "order": [["SO-1", "SO-2"], null, 7], "new": [1],
            "lines": [[], [line(3)], [line(3), line(3)], [line(1), line(1), line(1)], [{"sku": "A"}]],
        });
        for (name, values) in changes.as_object().unwrap() {
            for value in values.as_array().unwrap() {
                assert!(!admits(name, value), "{name}: {value}");
            }
        }
        let mut without_amount = approved();
        without_amount.as_object_mut().unwrap().remove("amount");
        assert!(!bounds().arguments.admits(&without_amount));
    }

    #[test]
    fn it_keeps_no_text() {
        let kept = Json::of(&bounds().arguments);
        assert!(!kept.get().contains("SO-1") && !kept.get().contains("ann@"), "{kept}");
    }
}
