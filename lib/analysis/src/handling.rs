//! What the router changed in a call on its way to the tool.

use reach_schemas::Step;
use reach_schemas::event::ChangeKind;

/// The fields of a call that the router changed in this way.
pub fn changed(step: &Step, kind: ChangeKind) -> impl Iterator<Item = &str> {
    let changes = step.handling.iter().flat_map(|handling| &handling.changes);
    changes.filter(move |change| change.kind == kind).map(|change| change.field.as_str())
}

/// The arguments whose values the router gave, and not the agent.
pub(crate) fn set_by_router(step: &Step) -> impl Iterator<Item = &str> {
    changed(step, ChangeKind::Injected).chain(changed(step, ChangeKind::Defaulted))
}
