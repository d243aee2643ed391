//! What the router changed in a call on its way to the tool.

use reach_schemas::Step;
use reach_schemas::event::ChangeKind;

/// The fields of a call that the router changed in this way.
pub fn changed(step: &Step, kind: ChangeKind) -> impl Iterator<Item = &str> {
    let changes = step.handling.iter().flat_map(|handling| &handling.changes);
    changes.filter(move |change| change.kind == kind).map(|change| change.field.as_str())
}

/// Whether the router gave this argument its value, and not the agent.
pub(crate) fn is_set_by_router(step: &Step, path: &str) -> bool {
    changed(step, ChangeKind::Injected).chain(changed(step, ChangeKind::Defaulted)).any(|field| field == path)
}
